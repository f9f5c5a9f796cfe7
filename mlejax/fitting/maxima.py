"""The distinct maxima that a search came upon."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from mlejax.display.report import Printable, Report, frame
from mlejax.inference.intervals import Inference
from mlejax.solving.solution import Outcome, Solution, join, select

if TYPE_CHECKING:
    import pandas as pd

_SAME_HEIGHT = 1e-4
_SAME_PLACE = 0.1  # in standard errors


@dataclass(frozen=True, repr=False, eq=False)
class Maxima(Printable):
    """The fit's own comes first, and then the rest from the highest down. `values` has a row for each."""

    names: Sequence[str]
    values: np.ndarray
    loglik: np.ndarray
    status: Sequence[str]

    @classmethod
    def of(cls, inference: Inference, others: Solution) -> "Maxima":
        solution = join([inference.solution, others])
        values = replace(inference, solution=solution).estimates.value
        status = [Outcome(outcome).status for outcome in solution.outcome]
        return cls(inference.fitter.problem.layout.names, values, solution.loglik, status)

    def __len__(self) -> int:
        return len(self.loglik)

    def to_frame(self) -> "pd.DataFrame":
        table = frame(dict(zip(self.names, self.values.T, strict=True)))
        table.insert(0, "status", list(map(str, self.status)), allow_duplicates=True)
        table.insert(0, "loglik", self.loglik, allow_duplicates=True)
        return table

    def _report(self) -> Report:
        rows = [
            [status, f"{loglik:.4f}", *(f"{value:.6g}" for value in values)]
            for status, loglik, values in zip(self.status, self.loglik, self.values, strict=True)
        ]
        return Report(["Distinct maxima that were found"], ["status", "loglik", *self.names], rows)


def other_maxima(best: Solution, attempts: Solution) -> Solution:
    """One of each that differs from the best, from the highest down."""
    peaks = select(attempts, attempts.outcome <= Outcome.WALL)
    peaks = join([best, select(peaks, np.argsort(-peaks.loglik, kind="stable"))])
    kept = [0]
    for k in range(1, len(peaks.loglik)):
        steps = np.where(peaks.pinned[k], 0.0, peaks.free[kept] - peaks.free[k])
        # Only curvature can tell a second maximum of the same height from a flat top.
        is_apart = np.sum(steps @ peaks.information[k] * steps, axis=1) > _SAME_PLACE**2
        is_apart &= peaks.is_regular[kept] & peaks.is_regular[k] & ~peaks.doubt[k].any()
        if (is_apart | (np.abs(peaks.loglik[kept] - peaks.loglik[k]) > _SAME_HEIGHT)).all():
            kept.append(k)
    return select(peaks, np.array(kept[1:], int))


def describe(best: Solution, others: Solution, attempts: Solution) -> list[str]:
    if not best.is_summit[0]:
        return []
    drops = best.loglik[0] - others.loglik
    level, lower = np.count_nonzero(drops <= _SAME_HEIGHT), drops[drops > _SAME_HEIGHT]
    kinds = [f"{level} as high as this one, as when components trade labels"] * bool(level)
    kinds += [f"{len(lower)} lower, the nearest by {lower[0]:.3g} in log-likelihood"] if len(lower) else []
    notes = [f"The search found other maxima: {'; and '.join(kinds)}. See fit.maxima."] * bool(kinds)
    is_spike, is_endless = attempts.outcome == Outcome.UNBOUNDED, attempts.blamed.any(axis=1)
    if (is_spike & is_endless).any():
        notes.append("From some starts the likelihood grows without bound. Such spikes were passed over.")
    if (rise := attempts.loglik[is_spike & ~is_endless].max(initial=-np.inf) - best.loglik[0]) > 0:
        notes.append(
            f"A peak that is higher by {rise:.3g} in log-likelihood was passed over as spurious: one of its "
            "components is a narrow spike on a few rows, and gains no more than chance would give it."
        )
    return notes
