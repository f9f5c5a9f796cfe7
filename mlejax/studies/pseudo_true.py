"""The values that a wrong model's estimates aim at: those that maximise its expected log-likelihood.

A pool is many data sets of the study's own design, fitted as one by their mean log-likelihood. So this holds
for dependent rows, censoring, weights and constraints alike. The pools' spread gives the error.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.errors import ModelError
from mlejax.inference.intervals import Inference
from mlejax.inference.quantities import Quantities
from mlejax.likelihood.packing import Packing
from mlejax.likelihood.problem import Problem
from mlejax.modelling.layout import Values
from mlejax.replication.batches import Plan
from mlejax.replication.fitter import Fitter
from mlejax.replication.labels import relabelled
from mlejax.replication.remedies import search_with_remedies
from mlejax.replication.replicates import Replicates
from mlejax.replication.scheduler import Scheduler
from mlejax.resampling.experiment import Experiment
from mlejax.simulation.sampler import DensitySampler
from mlejax.simulation.source import Source
from mlejax.solving.solution import Outcome, Solution, join, select
from mlejax.studies.cell import Cell
from mlejax.tracing.program import Array, trace
from mlejax.variates.rejection import open_uniform

_ROWS_IN_A_POOL, _SMALLEST_POOL, _LARGEST_POOL = 2**16, 8, 2**13
_FEWEST_POOLS, _WANTED_DATA_SETS, _MOST_ROWS = 16, 2**14, 2**25
_SCOUTS, _MOST_SCOUTS = 16, 2**14  # single data sets, whose fits are tried as starts
_STREAM = 2**63 - 1  # the pools are the same for every seed, so the targets are too
_ONE_AT_A_TIME = Plan(lanes=1, blocks=1)
_AT_AN_END = 0.25  # of the pools; half of them end there if the pseudo-true value only just does
_ROUGHEST = 0.2  # standard errors
_UNSETTLED = 0.2  # the relative error of a standard error
_RANKS = np.array([10, 100, 1000])  # of the most influential terms, from which a tail is extrapolated

_params = jax.jit(Problem.params)


class Pools(NamedTuple):
    """A row for each."""

    free: np.ndarray  # in the layout's coordinates
    value: np.ndarray  # of each quantity
    se: np.ndarray  # that the fitted model would give it in one data set
    tail: np.ndarray  # the summed influence on each of the terms between each two of `_RANKS`
    outcome: np.ndarray


class PseudoTruth(NamedTuple):
    """The arrays are by quantity, and NaN if there is no maximum."""

    values: Values  # of the parameters, finite, to start fits from
    value: np.ndarray
    error: np.ndarray  # Monte Carlo
    se: np.ndarray


def pseudo_truth(cell: Cell, replicates: Replicates, scheduler: Scheduler) -> PseudoTruth:
    """`cell.values` may say which of a mixture's components is which, and is NaN where it does not."""
    job = PoolJob.of(cell, None, replicates)
    start, regular = _scouted(job)
    rows = job.size * (cell.design.rows or 1)
    count = max(_FEWEST_POOLS, min(_WANTED_DATA_SETS // job.size, _MOST_ROWS // rows))
    pools = scheduler.total(replace(job, start=start), range(count), lambda _: None)
    pools = select(pools, pools.outcome != Outcome.BAD_START)
    is_inside = np.isin(pools.outcome, [Outcome.INTERIOR, Outcome.KINK])
    is_found = is_inside | np.isin(pools.outcome, [Outcome.BOUNDARY, Outcome.RUNAWAY])
    centre = error = se = np.full(len(job.quantities.bounds), np.nan)
    near = regular
    if is_found.sum() >= max(_FEWEST_POOLS / 2, 0.9 * len(is_found)):
        found = _trusted(select(pools, is_found), job, max(_ROUGHEST, 3 / np.sqrt(count * job.size)))
        if not np.isnan(found[0]).all():
            centre, error, se = found
            near = pools.free[is_inside].mean(axis=0) if is_inside.mean() > 1 - _AT_AN_END else regular
    return PseudoTruth(jax.device_get(_params(job.problem, near)), centre, error, se)


def _trusted(pools: Pools, job: "PoolJob", roughest: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each quantity's value, the error of that, and its standard error in one data set.

    The value is NaN if its error is over `roughest` standard errors.
    """
    (centre, error), (se, error_of_se) = _mean_and_error(pools.value), _mean_and_error(pools.se)
    error += _unseen(pools.tail)
    is_derived = np.arange(len(se)) >= len(job.problem.layout.names)
    is_rough = (error > roughest * se) | (is_derived & (error_of_se > se / 2))  # the last is at a pole
    for end in job.quantities.bounds.T:
        is_there = (pools.value == end).mean(axis=0) >= _AT_AN_END
        centre, error = np.where(is_there, end, centre), np.where(is_there, 0.0, error)
        is_rough &= ~is_there
    # Where the scale itself does not settle, as a normal's for Cauchy data, it is no yardstick for the rest.
    is_rough |= np.any(is_rough & ~is_derived & (error_of_se > _UNSETTLED * se))
    return np.where(is_rough, np.nan, centre), error, se


def _mean_and_error(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values = np.ma.masked_invalid(values)
    error = values.std(axis=0, ddof=1) / np.sqrt(len(values))
    return values.mean(axis=0).filled(np.nan), error.filled(np.nan)


def _unseen(tails: np.ndarray) -> np.ndarray:
    """The influence of terms that are too rare for any pool to have drawn, which no spread of theirs shows.

    In a Pareto tail, the sum of the k largest is a power of k. If that is over 1/2 the variance is finite,
    and the spread is the whole error.
    """
    outer, inner = np.median(tails, axis=0).T
    with np.errstate(all="ignore"):
        power = np.log10(inner / outer).clip(min=0)
        unseen = outer / (_RANKS[1] ** power - _RANKS[0] ** power) / len(tails) ** power
    return np.where((outer > 0) & (power <= 0.5), unseen, 0.0)


@jax.jit
def _tail(
    problem: Problem, quantities: Quantities, response: jax.Array, free: Array, cov: Array
) -> jax.Array:
    scores = jax.jacfwd(problem.terms)(free, response)
    influences = jnp.abs(jax.jacfwd(quantities, argnums=1)(problem, free) @ cov @ scores.T)
    if len(scores) < _RANKS[-1]:
        return jnp.zeros((len(influences), 2))
    return jnp.diff(jax.lax.top_k(influences, int(_RANKS[-1]))[0].cumsum(axis=1)[:, _RANKS - 1])


@dataclass(frozen=True, eq=False)
class PoolJob:
    """A `Job` whose replicates are pools."""

    cell: Cell
    start: Any  # in the layout's coordinates
    replicates: Replicates
    problem: Problem
    pooled: Problem
    quantities: Quantities
    size: int  # the data sets in a pool
    step = 1

    @classmethod
    def of(cls, cell: Cell, start: Any, replicates: Replicates | None = None) -> "PoolJob":
        replicates = replicates or cell.replicates()
        problem = cell.problem(replicates)
        size = int(np.clip(_ROWS_IN_A_POOL // (cell.design.rows or 1), _SMALLEST_POOL, _LARGEST_POOL))
        quantities = Quantities.of(cell.analysis.model, problem.layout, cell.analysis.derived)
        return cls(cell, start, replicates, problem, _pooled(problem, size), quantities, size)

    @property
    def recipe(self) -> Callable[[], "PoolJob"]:
        return partial(PoolJob.of, self.cell, self.start)

    def __call__(self, indices: range) -> Pools:
        return join([self._fit(index) for index in indices])

    def merge(self, earlier: Pools, later: Pools) -> Pools:
        return join([earlier, later])

    def draw(self, index: int) -> tuple[Fitter, np.ndarray] | None:
        """A pool's fitter, and numbers to guess starts from. Data sets that cannot be fitted are left out."""
        rows = self.cell.design.rows or 1
        strata = np.random.default_rng(index).permuted(np.tile(np.arange(self.size), (rows, 1)), axis=1).T
        responses, usable = jax.device_get(_draw(self.replicates.source, np.uint32(index), strata))
        if not usable.any():
            return None
        responses = responses[np.resize(np.flatnonzero(usable), self.size)]
        pool = self.pooled.packing.pack(self.problem.packing.unpack(responses))
        solver, samples = self.cell.analysis.solver, self.replicates.samples(responses[:1])
        return Fitter(
            self.pooled, jax.device_put(pool[None]), _ONE_AT_A_TIME, solver, np.zeros(1, int)
        ), samples

    def _fit(self, index: int) -> Pools:
        if (drawn := self.draw(index)) is None:
            unknown = np.full((1, len(self.quantities.bounds)), np.nan)
            tail = np.dstack([unknown, unknown])
            return Pools(np.nan * self.start[None], unknown, unknown, tail, np.array([Outcome.BAD_START]))
        fitter, found = search_with_remedies(*drawn, self.start[None])
        estimates = Inference(fitter, found.best, self.quantities).estimates
        free = fitter.problem.out_of_basis(found.best.free)
        tail = _tail(
            fitter.problem, self.quantities, fitter.responses[0], found.best.free[0], found.best.cov[0]
        )
        return Pools(
            free, estimates.value, estimates.se, np.asarray(tail)[None], found.best.outcome.astype(int)
        )


def _scouted(job: PoolJob) -> tuple[np.ndarray, np.ndarray]:
    """A start for every pool, and the fit of a single data set that suits a pool best."""
    model, given = job.cell.analysis.model, job.problem.layout.free(job.cell.values)
    drawn = next(filter(None, map(job.draw, range(_FEWEST_POOLS))), None)
    if drawn is None or not len(points := _single_fits(job)):
        raise ModelError(
            f"Hardly any data set that the generator draws can be fitted by {model.name}, whose support is "
            f"{model.support}. Use a generator whose values that model can take."
        )
    fitter, samples = drawn
    heights = fitter[np.zeros(len(points), int)].evaluate(points).loglik
    best = points[np.argmax(np.where(np.isnan(heights), -np.inf, heights))]
    start = best if np.isfinite(heights).any() else np.nan * best
    fitter, found = search_with_remedies(fitter, samples, start[None])
    peak, _ = relabelled(model, fitter, found.best, np.where(np.isfinite(given), given, np.nan))
    is_clear = peak.outcome[0] == Outcome.INTERIOR
    return fitter.problem.out_of_basis(peak.free)[0] if is_clear else start, best


def _single_fits(job: PoolJob) -> np.ndarray:
    """Where searches end for a few data sets: those that are regular, if any is."""
    replicates, solver = replace(job.replicates, seed=_STREAM), job.cell.analysis.solver
    experiment = Experiment(replicates, job.problem, job.quantities, np.zeros(0), solver, None)
    step, found = min(_SCOUTS, replicates.plan.capacity), list[Solution]()
    for first in range(0, _MOST_SCOUTS, step):
        if sum(len(each.free) for each in found) >= _SCOUTS:
            break
        found += filter(None, [experiment.searched(range(first, first + step))])
    if not found:
        return np.zeros(0)
    fits = select(join(found), slice(_SCOUTS))
    is_regular = fits.outcome == Outcome.INTERIOR
    return fits.free[is_regular if is_regular.any() else fits.outcome != Outcome.BAD_START]


def _pooled(problem: Problem, size: int) -> Problem:
    """The mean log-likelihood of this many data sets."""
    names = problem.packing.names

    def terms(params: Values, columns: Values) -> jax.Array:
        each = jax.vmap(lambda own: problem.density(params, columns | own))
        return each({name: columns[name] for name in names}).ravel() / size

    shapes = tuple((size, *shape) for shape in problem.packing.shapes)
    drawn = {name: jax.ShapeDtypeStruct(shape, float) for name, shape in zip(names, shapes, strict=True)}
    density = trace(terms, problem.fixed, problem.covariates | drawn)
    return replace(problem, density=density, packing=Packing(names, shapes))


@dataclass(frozen=True)
class _Stratified:
    """A Latin hypercube: over a pool, each row takes each part of its distribution once."""

    sampler: DensitySampler
    strata: Array
    count: int

    def __call__(self, key: jax.Array) -> jax.Array:
        return self.sampler.table.quantile((self.strata + open_uniform(key, self.strata.shape)) / self.count)


@jax.jit
def _draw(source: Source, index: jax.Array, strata: jax.Array) -> tuple[jax.Array, jax.Array]:
    def one(key: jax.Array, own: jax.Array) -> tuple[jax.Array, jax.Array]:
        sampler: Any = source.sampler
        sampler = _Stratified(sampler, own, len(strata)) if isinstance(sampler, DensitySampler) else sampler
        return replace(source, sampler=sampler)(key)

    key = jax.random.fold_in(jax.random.key(_STREAM - 1, impl="threefry2x32"), index)
    return jax.vmap(one)(jax.random.split(key, len(strata)), strata)
