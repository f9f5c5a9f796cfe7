"""One fit's bootstrap replicates, drawn and fitted. Any quantity can be read from them afterwards."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np

from mlejax.display.progress import progress
from mlejax.inference.intervals import Inference
from mlejax.inference.quantities import Quantities
from mlejax.inference.wald import at_the_edge
from mlejax.likelihood.problem import Problem
from mlejax.modelling.layout import Values
from mlejax.replication.batches import in_parallel, over_items
from mlejax.replication.fitter import Fitter
from mlejax.replication.labels import relabelled_among
from mlejax.replication.signs import with_signs
from mlejax.replication.symmetries import exchangeable, within_half_a_turn
from mlejax.resampling import percentiles
from mlejax.resampling.experiment import Experiment, coordinates_of
from mlejax.resampling.fits import Fits
from mlejax.resampling.resamples import Resamples, require_independent_units, require_rows
from mlejax.resampling.units import Units
from mlejax.solving.solution import Outcome, Solution, either, join, select
from mlejax.solving.spectra import irregular

REPLICATES = 1999  # so that the usual limits are single draws
_PILOT = 64  # whatever the number of replicates, which must not change any of them


class _Kept(NamedTuple):
    """All of a batch that is needed later."""

    points: Solution  # without its matrices
    open_ended: Solution  # those on a ridge or on the way to infinity, in full
    scores: np.ndarray | None  # of the simulated data, at the values that they were drawn from


@dataclass(frozen=True, eq=False)
class Refits:
    description: str  # of the data sets
    seed: int
    fitter: Fitter  # with no data
    kept: _Kept
    acceleration: Callable[[np.ndarray], np.ndarray]  # along each row's direction in the fit's coordinates

    @property
    def outcomes(self) -> np.ndarray:
        return self.kept.points.outcome

    def values(self, quantities: Quantities) -> np.ndarray:
        """A row for each replicate: infinite where it ran away, and NaN where it gave no estimate."""
        points, shared = self.kept.points, (self.fitter.problem, quantities)
        values = np.where(
            points.is_summit[:, None], over_items(_values, (), self.fitter.plan, shared, points), np.nan
        )
        if (is_open := _is_open_ended(points)).any():
            limit, se, _ = Inference(self.fitter, self.kept.open_ended, quantities).estimates
            has_moved = ~np.isclose(limit, values[is_open], rtol=1e-13, atol=0)
            is_at_an_end = (limit[..., None] == quantities.bounds).any(axis=-1)
            values[is_open] = np.where(has_moved | is_at_an_end | ~np.isnan(se), limit, np.nan)
        return values


def parametric(fits: Fits, row: int) -> Refits:
    simulator, values, seed = fits.simulator(), _estimates(fits, row), fits.seed(row)
    experiment = simulator.experiment
    if all(np.array_equal(values[name], simulator.values[name]) for name in values):
        experiment = replace(experiment, replicates=replace(experiment.replicates, seed=seed))
    else:
        experiment = simulator.at(values, seed)

    def in_its_basis(points: np.ndarray) -> np.ndarray:
        return experiment.problem.into_basis(problem.out_of_basis(points))

    def acceleration(directions: np.ndarray) -> np.ndarray:
        """From the skewness of the score in the least favourable direction (Efron, 1987)."""
        assert kept.scores is not None
        scores = kept.scores[np.isfinite(kept.scores).all(axis=1)]
        along = (scores - scores.sum(axis=0) / max(len(scores), 1)) @ in_its_basis(directions).T
        return percentiles.acceleration(along, np.ones(len(along))) * np.sqrt(len(along))

    problem = fits.inference.fitter.problem
    fitter, kept = _run(
        fits, row, experiment, simulator.start, in_its_basis(fits.inference.solution.free[row])
    )
    return Refits("data sets simulated from the fit", seed, fitter, kept, acceleration)


def by_rows(fits: Fits, row: int) -> Refits:
    """Or by the clusters of the fits' sandwich."""
    inference, data, seed = fits.inference, fits.data_set(row), fits.seed(row)
    problem, free = inference.fitter.problem, inference.solution.free[row]
    clusters = inference.sandwich.clusters if inference.sandwich else None
    require_rows(fits.model, problem, clusters is not None)
    units = Units.of(fits.model, data, clusters)
    if "independent units" not in fits.shared:
        points = [fits.values(point) for point in (free, problem.into_basis(_beside(fits, row)))]
        require_independent_units(data, problem, units, points)
        fits.shared["independent units"] = True

    def acceleration(directions: np.ndarray) -> np.ndarray:
        """By the infinitesimal jackknife."""
        scores = np.asarray(_term_scores(problem, free, problem.packing.pack(data.columns)))
        return percentiles.acceleration(units.influences(scores) @ directions.T, units.sizes)

    resamples = Resamples.of_data(fits.model, data, problem, units, seed)
    truth, solver = coordinates_of(problem, _estimates(fits, row)), inference.fitter.solver
    experiment = Experiment(resamples, resamples.problem, inference.quantities, truth, solver, None)
    # Repeated rows make peaks that the data do not have, such as a mixture's spikes, so nothing is searched.
    fitter, kept = _run(fits, row, experiment, "truth", None)
    description = (
        f"resamples of the {units.sizes.sum():,.0f} {'observations' if clusters is None else 'clusters'}"
    )
    return Refits(description, seed, fitter, kept, acceleration)


def _run(
    fits: Fits, row: int, experiment: Experiment, start: str, drawn_at: np.ndarray | None
) -> tuple[Fitter, _Kept]:
    count, replicates = fits.resamples or REPLICATES, experiment.replicates
    start, aligned = experiment.choose_start(start, _PILOT).start, _aligner(fits, row, experiment.truth)

    def refit(indices: range) -> _Kept:
        inference = experiment.fit(indices, start)
        fitter, solution, scores = inference.fitter, inference.solution, None
        if start == "search" and not fits.model.mixings:  # it knows nothing of a start that the fit needed
            near = experiment.fit(indices, "truth").solution
            solution = either(
                near.is_summit & ~(solution.is_summit & (solution.loglik >= near.loglik)), near, solution
            )
        solution = aligned(fitter, solution)
        if drawn_at is not None:
            scores = fitter.evaluate(np.tile(drawn_at, (len(indices), 1))).score
            scores = np.where(solution.outcome[:, None] == Outcome.BAD_START, np.nan, scores)
        points = Solution(*solution[:8])._replace(information=None, cov=None)
        return _Kept(points, select(solution, _is_open_ended(solution)), scores)

    batches = []
    with nullcontext(int) if fits.is_simulated else progress("Refitting", count) as advance:
        run: Any = map if fits.is_simulated or count <= replicates.plan.capacity else in_parallel
        for batch in run(refit, replicates.batches(count)):
            batches.append(batch)
            advance(len(batch.points.outcome))
    fitter = Fitter(experiment.problem, None, replicates.plan, experiment.solver, np.zeros(0, int))
    return fitter, join(batches)


def _aligner(fits: Fits, row: int, target: np.ndarray) -> Callable[[Fitter, Solution], Solution]:
    """Of equal maxima, a refit takes the one with the fit's labels, signs and turn of the circle."""
    model = fits.model
    is_users = bool(model.parts) or not (model.trusts_sampler and model.independent)
    if "exchangeable" not in fits.shared:  # ml.mixture's own components are in their places already
        own = fits.inference.fitter[np.array([row])]
        fits.shared["exchangeable"] = (
            exchangeable(own, _beside(fits, row)) if is_users and not model.mixings else []
        )

    def aligned(fitter: Fitter, solution: Solution) -> Solution:
        solution = relabelled_among(fits.shared["exchangeable"], fitter, solution, target)[0]
        if is_users:
            solution = with_signs(fitter, solution, np.tile(target, (len(fitter.rows), 1)))
        return within_half_a_turn(fitter, solution, target)

    return aligned


def _estimates(fits: Fits, row: int) -> Values:
    """As users see them, and so exactly on any boundary."""
    problem = fits.inference.fitter.problem
    scalars = fits.inference.estimates.value[row, : len(problem.layout.names)]
    values = problem.layout.with_scalars(jax.device_get(problem.fixed), scalars)
    return {name: np.asarray(value) for name, value in values.items()}


def _beside(fits: Fits, row: int) -> np.ndarray:
    """A point near the fit, in the layout's coordinates, at which no parameter hides what it multiplies."""
    problem, solution = fits.inference.fitter.problem, fits.inference.solution
    point = problem.into_basis(coordinates_of(problem, _estimates(fits, row)))
    sizes = np.where(problem.layout.is_logarithmic, 1.0, 1 + np.abs(point))
    reach = np.fmin(np.sqrt(np.abs(solution.cov[row].diagonal())), sizes)
    return problem.out_of_basis(point + 0.1 * reach * irregular(len(point)))


def _is_open_ended(solution: Solution) -> np.ndarray:
    return (solution.outcome == Outcome.RUNAWAY) | (solution.outcome == Outcome.RIDGE)


def _values(problem: Problem, quantities: Quantities, solution: Solution) -> jax.Array:
    return quantities(problem, at_the_edge(solution))


_term_scores = jax.jit(jax.jacfwd(Problem.terms, argnums=1))
