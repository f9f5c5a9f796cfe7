"""Data sets made of a table's own rows, in the form that an `Experiment` fits."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from mlejax.errors import ModelError
from mlejax.likelihood.likelihood import evaluate
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import FREQUENCIES, SAMPLING_WEIGHTS, Data
from mlejax.modelling.independence import same_terms
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model
from mlejax.replication.batches import Plan
from mlejax.replication.replicates import Replicates
from mlejax.replication.stacks import ROW_WEIGHT, stackable, stacked
from mlejax.resampling.units import Units

_PROBES = 24  # one row's effect on another escapes them with a chance of 0.1%
_INSTEAD = 'Or use kind="parametric", with a model that can be simulated.'


@dataclass(frozen=True)
class Resamples(Replicates):
    """`design` is the data themselves, and `problem` has their weights."""

    source: Any  # the Units

    @classmethod
    def of_data(cls, model: Model, data: Data, problem: Problem, units: Units, seed: int) -> "Resamples":
        problem = stackable(problem, data.unweighted(), is_padded=not units.are_rows)
        numbers = sum(int(np.prod(shape)) for shape in problem.packing.shapes)
        return cls(model, data, problem, units, seed, Plan.for_replicates(numbers, problem.layout.size))

    def draw(self, indices: range) -> tuple[jax.Array, np.ndarray]:
        positions, factors = self.source.draw(self.seed, indices)
        columns = self.source.columns(self.design, positions)
        if factors is not None:
            columns[ROW_WEIGHT] = factors / self._mean_sampling_weight(factors)
        responses = stacked([columns[name] for name in self.problem.packing.names], self.plan.capacity)
        return jax.device_put(responses), np.ones(len(indices), bool)

    def data_set(self, response: np.ndarray) -> Data:
        """Like enough to the resample to take starts from."""
        return replace(self.design, columns={**self.design.columns, **self.problem.packing.unpack(response)})

    def _mean_sampling_weight(self, factors: np.ndarray) -> Any:
        """A fit makes it 1, which matters beside a penalty."""
        weights = self.design.weights
        if SAMPLING_WEIGHTS not in weights:
            return 1.0
        counts = factors * weights.get(FREQUENCIES, 1.0)
        return (counts @ weights[SAMPLING_WEIGHTS] / counts.sum(axis=1))[:, None]


def require_rows(model: Model, problem: Problem, is_clustered: bool) -> None:
    """What can be told without evaluating the terms."""
    if not any(problem.packing.shapes):
        raise ModelError(
            "There are no rows to resample, because logpdf has no data argument. Take the data as arguments."
        )
    if not problem.density.result_types.shape:
        raise ModelError(
            f"Resampling needs a term for each row, but logpdf returns their sum. Leave it out. {_INSTEAD}"
        )
    if model.independent is False and not is_clustered:
        raise ModelError(
            "The model says that its rows are not independent, so they cannot be resampled one by one. Give "
            f"cluster= if they fall into independent groups. {_INSTEAD}"
        )


def require_independent_units(data: Data, problem: Problem, units: Units, points: list[Values]) -> None:
    """Each row must keep its term when other units are replaced, and a single row wherever it is moved."""
    random, own = np.random.default_rng(0), np.arange(len(units.of_row))
    ones = dict.fromkeys(data.weights, np.ones(len(own)))
    is_clustered = not np.array_equal(units.of_row, own)

    def terms(params: Values, rows: np.ndarray) -> np.ndarray:
        moved = {name: values[0] for name, values in units.columns(data, rows[None]).items()}
        return np.asarray(evaluate(problem.density, params, {**data.columns, **ones, **moved}))

    for params in points:
        before = terms(params, own)
        for _ in range(_PROBES):
            stays = (random.random(len(units.sizes)) < 0.5)[units.of_row]
            (rows,) = units.with_stand_ins(stays[None])
            after = terms(params, rows)
            # One integral that fails makes NaN of the others too, which says nothing.
            counts = (stays | (not is_clustered)) & ~np.isnan(after) & ~np.isnan(before[rows])
            if not same_terms(after[counts], before[rows][counts]):
                others = (
                    "other clusters, or groups rows by the clusters' labels" if is_clustered else "other rows"
                )
                raise ModelError(
                    f"A term of logpdf depends on {others}, as with a lag, a scan, t - t.mean() or a column "
                    "that it closes over, so they cannot be resampled as if they were independent. Give "
                    f"centred or closed-over covariates as columns of their own. {_INSTEAD}"
                )
