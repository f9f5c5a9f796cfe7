"""The replicates of one sample size: drawn, fitted and given their intervals, a batch at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlejax.inference.intervals import Inference
from mlejax.inference.quantities import Quantities
from mlejax.replication.batches import overwrite, select
from mlejax.replication.fitter import Fitter
from mlejax.replication.replicates import Replicates
from mlejax.replication.search import SAME_MAXIMUM, search
from mlejax.solving.given import given_start
from mlejax.solving.solve import Outcome, Solution

PILOT = 64  # replicates; a disagreement in 5% of samples is seen 96 times in 100
_FEW_ITERATIONS = 8  # too few to have strayed from the truth into a density's rounding noise


@dataclass(frozen=True)
class Experiment:
    replicates: Replicates
    quantities: Quantities
    truth: np.ndarray  # the free coordinates to start from
    solver: str

    def fitter(self, responses: Any) -> Fitter:
        return Fitter(self.replicates.problem, responses, self.replicates.plan, self.solver)

    def fit(self, indices: range, start: str) -> Inference:
        """A replicate whose draw cannot be fitted keeps its place, with the outcome BAD_START."""
        responses, usable = self.replicates.draw(indices)
        fitter, rows = self.fitter(responses), np.arange(len(indices))
        solution = self._from_truth(fitter, rows, usable)
        if start == "search" and usable.any():
            searched = self._search(fitter, rows[usable])
            # Where both reach one height, keep the truth's labels for a mixture's components.
            differs = ~_agree(select(solution, usable), searched)
            solution = overwrite(solution, rows[usable][differs], select(searched, differs))
        return Inference(fitter, solution, self.quantities)

    def disagreements(self, indices: range) -> int:
        """How many of these replicates a search fits differently from a start at the truth."""
        responses, usable = self.replicates.draw(indices)
        if not usable.any():
            return 0
        fitter, rows = self.fitter(responses), np.flatnonzero(usable)
        return int(np.sum(~_agree(self._from_truth(fitter, rows, usable[rows]), self._search(fitter, rows))))

    def _from_truth(self, fitter: Fitter, rows: np.ndarray, usable: np.ndarray) -> Solution:
        return fitter.solve(rows, np.where(usable[:, None], self.truth, np.nan), _FEW_ITERATIONS)

    def _search(self, fitter: Fitter, rows: np.ndarray) -> Solution:
        model, design, layout = self.replicates.model, self.replicates.design, fitter.problem.layout
        samples = np.asarray(fitter.responses)[rows]
        given = np.full((len(rows), layout.size), np.nan)
        if model.start is not None and model.response is not None:
            given = np.stack(
                [given_start(model, layout, design.with_column(model.response, x)) for x in samples]
            )
        return search(fitter, rows, samples, given)[0]


def _agree(a: Solution, b: Solution) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        same_height = np.abs(a.loglik - b.loglik) <= 100 * SAME_MAXIMUM + 1e-12 * np.abs(a.loglik)
    both_failed = (a.outcome > Outcome.BOUNDARY) & (b.outcome > Outcome.BOUNDARY)
    return (a.is_maximum & b.is_maximum & same_height) | both_failed
