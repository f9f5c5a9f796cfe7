"""The replicates of one sample size: drawn, fitted and given their intervals, a batch at a time."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mlejax.inference.intervals import Inference
from mlejax.inference.quantities import Quantities
from mlejax.inference.sandwich import Sandwich
from mlejax.likelihood.problem import Problem
from mlejax.modelling.layout import Values
from mlejax.replication.advised import advised_search
from mlejax.replication.contest import SAME_MAXIMUM
from mlejax.replication.fitter import Fitter
from mlejax.replication.labels import relabelled
from mlejax.replication.remedies import search_with_remedies
from mlejax.replication.replicates import Replicates
from mlejax.replication.search import search
from mlejax.solving.smooth import FEW_ITERATIONS
from mlejax.solving.solution import Outcome, Solution, amend, either

_NEAR_AN_END = 4.0  # where a free coordinate starts when its true value is at the end itself
_PILOT = 64  # replicates; a disagreement in 5% of samples is seen 96 times in 100
_REHEARSAL = 4  # replicates that show whether the problem needs restating


class Choice(NamedTuple):
    start: str
    pilot: int  # replicates on which both starts were tried
    disagreements: int


@dataclass(frozen=True)
class Experiment:
    replicates: Replicates
    problem: Problem
    quantities: Quantities
    truth: np.ndarray  # the layout's coordinates, to start from
    solver: str
    sandwich: Sandwich | None

    @classmethod
    def of(
        cls,
        replicates: Replicates,
        problem: Problem,
        quantities: Quantities,
        truth: Values,
        solver: str,
        sandwich: Sandwich | None,
        count: int = _REHEARSAL,
    ) -> "Experiment":
        first = coordinates_of(problem, truth)
        return cls(replicates, problem, quantities, first, solver, sandwich)._rehearsed(count)

    def choose_start(self, start: str, count: int) -> Choice:
        """What "auto" comes to: the truth, unless a search disagrees with it on some first replicates."""
        pilot = min(_PILOT, count) if start == "auto" else 0
        disagreements = sum(map(self._disagreements, self.replicates.batches(pilot)))
        return Choice("search" if start == "search" or disagreements else "truth", pilot, disagreements)

    def _rehearsed(self, count: int) -> "Experiment":
        """With the problem restated as `fit` would, for collinear covariates or wrong derivatives."""
        fitter, usable = self._draw(next(self.replicates.batches(min(count, _REHEARSAL))))
        if not usable.any():
            return self
        starts = np.tile(self.truth, (usable.sum(), 1))
        fitter, _ = search_with_remedies(fitter[usable], self._samples(fitter), starts)
        return replace(self, problem=fitter.problem)

    def fit(self, indices: range, start: str) -> Inference:
        """A replicate whose draw cannot be fitted keeps its place, with the outcome BAD_START."""
        fitter, usable = self._draw(indices)

        def fit_usable(some: np.ndarray | slice) -> Solution:
            solution = self._from_truth(fitter[some])
            if start == "truth":  # another model's draws can be impossible there, and yet have a fit
                is_barred = solution.outcome == Outcome.BAD_START
                solution = amend(solution, is_barred, lambda barred: self._search(fitter[some][barred]))
            else:
                searched = self._search(fitter[some])
                # Where both reach one height, keep the truth's labels, even in a mixture that a user wrote.
                solution = either(_agree(solution, searched), solution, searched)
            return relabelled(self.replicates.model, fitter[some], solution, self.truth)[0]

        if usable.all():
            return Inference(fitter, fit_usable(slice(None)), self.quantities, self.sandwich)
        blank = fitter.evaluate(np.full((len(indices), len(self.truth)), np.nan)).judged(Outcome.BAD_START)
        return Inference(fitter, amend(blank, usable, fit_usable), self.quantities, self.sandwich)

    def searched(self, indices: range) -> Solution | None:
        """The fits of those replicates that can be fitted, with no use of the truth."""
        fitter, usable = self._draw(indices)
        return self._search(fitter[usable]) if usable.any() else None

    def _disagreements(self, indices: range) -> int:
        """How many of these replicates a search fits differently from a start at the truth."""
        fitter, usable = self._draw(indices)
        if not usable.any():
            return 0
        return int(np.sum(~_agree(self._from_truth(fitter[usable]), self._search(fitter[usable]))))

    def _draw(self, indices: range) -> tuple[Fitter, np.ndarray]:
        responses, usable = self.replicates.draw(indices)
        return Fitter(
            self.problem, responses, self.replicates.plan, self.solver, np.arange(len(indices))
        ), usable

    def _from_truth(self, fitter: Fitter) -> Solution:
        starts = np.tile(self.truth, (len(fitter.rows), 1))
        return search(fitter, self._samples(fitter), starts, FEW_ITERATIONS).best

    def _samples(self, fitter: Fitter) -> np.ndarray:
        """The numbers that starts are guessed from."""
        return self.replicates.samples(np.asarray(fitter.responses))

    def _search(self, fitter: Fitter) -> Solution:
        data_sets = list(map(self.replicates.data_set, np.asarray(fitter.responses)[fitter.rows]))
        return advised_search(fitter, self._samples(fitter), self.replicates.model, data_sets)[1].best


def coordinates_of(problem: Problem, truth: Values) -> np.ndarray:
    """In the layout, to start from."""
    return np.nan_to_num(problem.layout.free(truth), posinf=_NEAR_AN_END, neginf=-_NEAR_AN_END)


def _agree(a: Solution, b: Solution) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        same_height = np.abs(a.loglik - b.loglik) <= 100 * SAME_MAXIMUM + 1e-12 * np.abs(a.loglik)
    return (a.is_summit & b.is_summit & same_height) | ~(a.is_summit | b.is_summit)
