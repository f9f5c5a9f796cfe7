"""A table's groups, stacked into the batches that one `Fitter` takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlejax.devices import placed, platform
from mlejax.likelihood.packing import Packing
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import FREQUENCIES, SAMPLING_WEIGHTS, Data
from mlejax.replication.batches import Plan
from mlejax.replication.fitter import Fitter

ROW_WEIGHT = "(row weight)"  # 0 in padding, and in a row that a resample leaves out
_MOST_NUMBERS, _MOST_GROUPS = 2**19, 2048  # in a stack
_MOST_LANES = 16  # on a CPU, where real data have more hard fits than a simulation, and each costs a block


@dataclass(frozen=True, eq=False)
class Groups:
    """Data whose sampling weights have a mean of 1 in each group."""

    data: Data
    order: np.ndarray  # the rows, group by group
    firsts: np.ndarray  # where each group begins in that
    sizes: np.ndarray

    @classmethod
    def of(cls, data: Data, numbers: np.ndarray, count: int) -> "Groups":
        """`numbers` has each row's group."""
        sizes = np.bincount(numbers, minlength=count)
        if SAMPLING_WEIGHTS in data.weights:
            weights, counts = (
                data.weights[SAMPLING_WEIGHTS],
                data.weights.get(FREQUENCIES, np.ones(len(numbers))),
            )
            means = np.bincount(numbers, weights * counts)[numbers] / np.bincount(numbers, counts)[numbers]
            data = replace(data, weights={**data.weights, SAMPLING_WEIGHTS: weights / means})
        return cls(data, np.argsort(numbers, kind="stable"), np.cumsum(sizes) - sizes, sizes)

    def __getitem__(self, number: int) -> Data:
        return self.data.take(self.rows(np.array([number]), self.sizes[number])[0])

    def rows(self, numbers: np.ndarray, size: int) -> np.ndarray:
        """Those of each group, begun again as often as it takes to have this many."""
        return self.order[self.firsts[numbers, None] + np.arange(size) % self.sizes[numbers, None]]

    def totals(self, values: np.ndarray) -> np.ndarray:
        numbers = np.repeat(np.arange(len(self.sizes)), self.sizes)
        return np.bincount(numbers, values[self.order], len(self.sizes))


@dataclass(frozen=True, eq=False)
class Stack:
    """Groups of one size, after any padding. Each column that has rows is part of a group's response."""

    numbers: np.ndarray
    fitter: Fitter
    samples: np.ndarray  # to guess starts from
    is_thin: np.ndarray  # the response is constant, or has fewer rows than there are parameters

    @classmethod
    def of(cls, groups: Groups, numbers: np.ndarray, problem: Problem, solver: str) -> "Stack":
        """`problem` is from `stackable`."""
        size, data = problem.packing.shapes[0][0], groups.data
        rows, is_real = groups.rows(numbers, size), np.arange(size) < groups.sizes[numbers, None]
        given = data.columns_and_weights
        columns = [is_real if name == ROW_WEIGHT else given[name][rows] for name in problem.packing.names]
        responses = stacked(columns, capacity(problem))
        plan = Plan.for_replicates(responses[0].size, problem.layout.size)
        if platform() == "cpu":
            plan = plan.narrowed(_MOST_LANES)
        fitter = Fitter(problem, placed(responses), plan, solver, np.arange(len(rows)))
        weights = np.prod([is_real, *(values[rows] for values in data.weights.values())], axis=0)
        samples = _quantiles(columns[0], weights)
        is_thin = (samples[:, 0] == samples[:, -1]) | (groups.sizes[numbers] < problem.layout.size)
        return cls(numbers, fitter, samples, is_thin)


def stackable(problem: Problem, data: Data, is_padded: bool) -> Problem:
    """The problem for these data, with all their rows in its response.

    The covariates stay too, where the search reads their scale, but the response's own take their place.
    """
    padding = {ROW_WEIGHT: np.ones(data.rows or 0)} if is_padded else {}
    columns = {**data.columns, **data.weights, **padding}
    names = dict.fromkeys([*problem.packing.names, *(name for name in columns if columns[name].ndim)])
    return replace(problem.weighted(padding), packing=Packing.of(list(names), columns))


def stacked(columns: Sequence[np.ndarray], count: int) -> np.ndarray:
    """The responses of some data sets, filled out to this many so that any number shares a compilation."""
    used = len(columns[0])
    packed = columns[0] if len(columns) == 1 else np.hstack([each.reshape(used, -1) for each in columns])
    responses = np.zeros((count, *packed.shape[1:]))
    responses[:used] = packed
    return responses


def capacity(problem: Problem) -> int:
    """The most groups in a stack."""
    numbers = sum(int(np.prod(shape)) for shape in problem.packing.shapes) + 16 * problem.layout.size**2
    return max(1, min(_MOST_NUMBERS // numbers, _MOST_GROUPS))


def _quantiles(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """As many as each group has values, evenly spread from its least finite value to its greatest."""
    values = values.reshape(len(values), -1)
    weights = np.repeat(weights, values.shape[1] // weights.shape[1], axis=1) * np.isfinite(values)
    order = np.argsort(np.where(weights > 0, values, np.inf), axis=1)
    values, weights = np.take_along_axis(values, order, 1), np.take_along_axis(weights, order, 1)
    count, size = values.shape
    # With its number added, one search serves every group.
    offsets, totals = np.arange(count)[:, None], weights.cumsum(axis=1)
    shares = totals / np.maximum(totals[:, -1:], 1e-300)
    places = np.searchsorted((offsets + shares).ravel(), offsets + (np.arange(size) + 0.5) / size)
    last = np.maximum(np.count_nonzero(weights, axis=1)[:, None] - 1, 0)
    places = np.minimum(places - offsets * size, last)
    places[:, :1], places[:, -1:] = 0, last
    return np.nan_to_num(np.take_along_axis(values, places, 1), nan=1.0, posinf=1.0, neginf=1.0)
