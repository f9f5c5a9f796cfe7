"""A cell's replicates, fitted and given the intervals of each method."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from mlejax.inference.wald import critical_value
from mlejax.modelling.data import Data
from mlejax.resampling.experiment import Experiment
from mlejax.resampling.fits import Fits, Simulator
from mlejax.resampling.methods import METHODS
from mlejax.solving.solution import Outcome
from mlejax.studies.cell import Cell
from mlejax.studies.own_intervals import OwnIntervals
from mlejax.studies.results import Result, by_status, merged
from mlejax.studies.tally import Intervals, Tally, causes_of, tally

_OWN_AT_ONCE = 256  # replicates, for a user's function


class Comparison(NamedTuple):
    """The intervals that a study compares."""

    methods: Mapping[str, str | Callable[..., Any]]  # by label
    levels: tuple[float, ...]
    resamples: int
    is_robust: bool  # so that "wald" too has the sandwich covariance
    keep: bool


@dataclass(frozen=True, eq=False)
class IntervalJob:
    """A `Job` for the scheduler."""

    cell: Cell
    comparison: Comparison
    targets: np.ndarray
    experiment: Experiment
    _users_turn: Any = field(default_factory=threading.Lock)  # a user's function need not be safe in threads

    @classmethod
    def of(cls, cell: Cell, comparison: Comparison, targets: np.ndarray) -> "IntervalJob":
        return cls(cell, comparison, targets, cell.experiment())

    @property
    def step(self) -> int:
        capacity = self.experiment.replicates.plan.capacity
        steps = (
            _OWN_AT_ONCE if callable(method) else METHODS[method].at_once
            for method in self.comparison.methods.values()
        )
        return int(min(capacity, *steps))

    @property
    def recipe(self) -> Callable[[], "IntervalJob"]:
        return partial(IntervalJob.of, self.cell, self.comparison, self.targets)

    def __call__(self, indices: range) -> Tally:
        comparison = self.comparison
        usual = with_sandwich = self._fits(indices)
        if usual.inference.sandwich and not comparison.is_robust:
            usual = replace(usual, inference=replace(usual.inference, sandwich=None), shared={})
        found = []
        for label, method in comparison.methods.items():
            if callable(method):
                own = OwnIntervals(label, method, usual, list(map(str, self.cell.analysis.derived)))
                found.append([self._own(own, level, indices) for level in comparison.levels])
            else:
                fits = usual if method == "wald" or METHODS[method].trusts_model else with_sandwich
                found.append([self._built_in(method, fits, level) for level in comparison.levels])
        return tally(usual.inference, found, indices.start, self.targets, comparison.keep)

    def merge(self, earlier: Tally, later: Tally) -> Tally:
        return merged(earlier, later)

    def _built_in(self, method: str, fits: Fits, level: float) -> Intervals:
        found = METHODS[method].find(fits, critical_value(level), np.arange(len(self.targets)))
        lower, upper = np.ascontiguousarray(found.limits.value.T)
        inference = fits.shared.get("sandwich", fits.inference) if method == "sandwich" else fits.inference
        se, causes = inference.estimates.se, np.zeros(lower.shape, np.int8)
        if (missing := np.isnan(lower) | np.isnan(upper)).any():
            q, row = np.nonzero(missing)
            outcome, endings = inference.solution.outcome[row], found.limits.ending[row, q]
            causes[q, row] = causes_of(
                method, outcome, endings, np.isnan(se[row, q]), self.cell.is_misspecified
            )
        estimates, se = (None, se) if found.estimates is None else (found.estimates.T, np.nan * se)
        return Intervals(lower, upper, causes, estimates, se.T, np.full(len(lower), len(fits)))

    def _own(self, own: OwnIntervals, level: float, indices: range) -> Intervals:
        with self._users_turn:
            (lower, upper), offered = own.limits(level, indices)
        inference = own.fits.inference
        outcome = inference.solution.outcome
        causes = by_status(outcome, Result.NOT_RETURNED, self.cell.is_misspecified)
        causes = np.where(outcome == Outcome.BAD_START, causes, Result.NOT_RETURNED)
        return Intervals(lower, upper, causes, None, inference.estimates.se.T, offered)

    @cached_property
    def _simulator(self) -> Simulator:
        return self.cell.simulator(self.experiment)

    def _fits(self, indices: range) -> Fits:
        cell, replicates = self.cell, self.experiment.replicates
        inference = self.experiment.fit(indices, cell.analysis.start)

        def data_set(row: int) -> Data:
            return replicates.data_set(np.asarray(inference.fitter.responses)[row])

        def seed(row: int) -> int:
            return int(np.random.SeedSequence([cell.seed, indices[row]]).generate_state(1, np.uint64)[0] >> 1)

        model = cell.analysis.model
        return Fits(model, inference, lambda: self._simulator, data_set, seed, self.comparison.resamples)
