"""A cell's replicates, each fitted and tested."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mlejax.errors import DataError, ModelError
from mlejax.fitting.batch_trial import BatchTrial
from mlejax.fitting.fit import fit_request
from mlejax.fitting.hypotheses import Posed
from mlejax.fitting.null_hypothesis import Hypothesis
from mlejax.fitting.request import Request
from mlejax.fitting.result import Fit
from mlejax.modelling.layout import named_values
from mlejax.resampling.experiment import Experiment
from mlejax.solving.solution import Outcome
from mlejax.studies.cell import Cell
from mlejax.studies.rejections import Rejections, count_rejections
from mlejax.studies.results import Result, by_status, merged

_TRIED, _MOST_DRAWN = 16, 4096  # replicates, in search of one whose test is regular
_IN_FULL = threading.Lock()  # the full test catches warnings, which no two threads may do at once


class Testing(NamedTuple):
    hypothesis: Any
    methods: tuple[str, ...]
    alphas: tuple[float, ...]
    keep: bool
    exemplar: int = 0  # the replicate that the others are judged by
    null_start: str = "truth"


@dataclass(frozen=True, eq=False)
class PowerJob:
    """A `Job` for the scheduler."""

    cell: Cell
    testing: Testing
    batch: BatchTrial

    @classmethod
    def of(cls, cell: Cell, testing: Testing) -> "PowerJob":
        experiment = cell.experiment()
        ((_, response),) = _usable(experiment, range(testing.exemplar, testing.exemplar + 1))
        with _IN_FULL:
            batch = BatchTrial(Posed.of(_fit(cell, experiment, response), testing.hypothesis), experiment)
            for method in testing.methods:
                batch.can_do(method)
        return cls(cell, testing, batch)

    @property
    def step(self) -> int:
        capacity = self.batch.experiment.replicates.plan.capacity
        return capacity if all(map(self.batch.can_do, self.testing.methods)) else min(capacity, 8)

    @property
    def recipe(self) -> Callable[[], "PowerJob"]:
        return partial(PowerJob.of, self.cell, self.testing)

    def __call__(self, indices: range) -> Rejections:
        testing, batch = self.testing, self.batch
        fits = batch.experiment.fit(indices, self.cell.analysis.start)
        with np.errstate(all="ignore"):
            found = batch.run(testing.methods, fits, batch.under_null.fit(indices, testing.null_start))
        statistic, p_value, is_settled = map(np.array, zip(*found, strict=True))
        outcome = fits.solution.outcome
        causes = np.tile(by_status(outcome, Result.NO_P_VALUE, self.cell.is_misspecified), (len(found), 1))
        for row in np.flatnonzero(~is_settled.all(axis=0) & (outcome < Outcome.RIDGE)):
            left = np.flatnonzero(~is_settled[:, row])
            with _IN_FULL:
                tested = self._in_full(
                    np.asarray(fits.fitter.responses)[row], [testing.methods[m] for m in left]
                )
                statistic[left, row], p_value[left, row], causes[left, row] = zip(*tested, strict=True)
        return count_rejections(
            statistic, p_value, causes, outcome, indices.start, testing.alphas, testing.keep
        )

    def merge(self, earlier: Rejections, later: Rejections) -> Rejections:
        return merged(earlier, later)

    def _in_full(self, response: np.ndarray, methods: list[str]) -> Iterator[tuple[float, float, Result]]:
        """Each method's statistic and p-value, and the cause if there is none."""
        posed = None
        for method in methods:
            try:
                posed = posed or Posed.of(
                    _fit(self.cell, self.batch.experiment, response), self.testing.hypothesis
                )
                test = posed.test(method)
                yield test.statistic, test.p_value, Result.NO_P_VALUE
            except (ModelError, DataError):
                yield np.nan, np.nan, Result.REFUSED


class Exemplar(NamedTuple):
    replicate: int
    posed: Posed
    refusals: dict[str, ValueError]  # by method


def find_exemplar(cell: Cell, experiment: Experiment, hypothesis: Any, methods: tuple[str, ...]) -> Exemplar:
    """The first replicate whose test is regular, or else the least irregular. What all refuse is raised."""
    found: list[tuple[tuple[int, ...], Exemplar]] = []
    errors: list[ValueError] = []
    drawn = (
        each for batch in experiment.replicates.batches(_MOST_DRAWN) for each in _usable(experiment, batch)
    )
    for _, (index, response) in zip(range(_TRIED), drawn, strict=False):
        try:
            fit = _fit(cell, experiment, response)
        except (ModelError, DataError) as error:
            errors.append(error)
            continue
        with np.errstate(all="ignore"):
            Hypothesis.of(fit, hypothesis)  # one that is wrongly written is so for every replicate
        try:
            posed = Posed.of(fit, hypothesis)
        except (ModelError, DataError) as error:
            errors.insert(0, error)
            continue
        refusals, has_p_value = dict[str, ValueError](), False
        for method in methods:
            try:
                has_p_value |= not np.isnan(posed.test(method).p_value)
            except (ModelError, DataError) as error:
                refusals[method] = error
        if len(refusals) == len(methods):
            errors.insert(0, refusals[methods[0]])
        elif has_p_value:
            flaws = (len(posed.geometry.strays), int(posed.null.fit._outcome > Outcome.KINK))
            found.append((flaws, Exemplar(index, posed, refusals)))
            if not any(flaws):
                break
        else:
            note = posed.test(next(method for method in methods if method not in refusals)).notes[0]
            errors.append(ModelError(f"None of the first replicates can be tested. {note}"))
    if not found:
        raise errors[0] if errors else ModelError("No data set that was drawn can be fitted by the model.")
    return min(found, key=lambda pair: pair[0])[1]


def _usable(experiment: Experiment, indices: range) -> Iterator[tuple[int, np.ndarray]]:
    responses, usable = experiment.replicates.draw(indices)
    return ((indices[row], np.asarray(responses)[row]) for row in np.flatnonzero(usable))


def _fit(cell: Cell, experiment: Experiment, response: np.ndarray) -> Fit:
    """What `ml.fit` makes of a replicate. A mixture starts at the truth, to take its labels."""
    analysis, data = cell.analysis, experiment.replicates.data_set(response)
    model, fixed = analysis.model, analysis.fixed
    estimated = {name: np.where(np.isnan(held), cell.values[name], np.nan) for name, held in fixed.items()}
    start = named_values(model.params, estimated) if model.mixings else None
    settings = (named_values(model.params, fixed), analysis.constraints, analysis.penalty, analysis.solver)
    fit = fit_request(Request(model, data, start, *settings))
    return replace(fit, _inference=replace(fit._inference, sandwich=experiment.sandwich))
