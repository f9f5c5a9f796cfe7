"""What became of a replicate's interval or test."""

from enum import IntEnum
from typing import Any

import numpy as np

from mlejax.solving.solution import Outcome, join

EXAMPLES = 5


class Result(IntEnum):
    """Those after ABOVE are the causes of having no answer. Checkpoints hold these numbers."""

    COVERED = 0  # or, of a test, that it has a p-value
    BELOW = 1
    ABOVE = 2
    BOUNDARY = 3
    NOT_CONVERGED = 4
    UNUSABLE_DRAW = 5
    PROFILE_FAILED = 6
    BETTER_MAXIMUM = 7
    NO_STANDARD_ERROR = 8
    SUPPORT_BOUNDARY = 9
    NO_FINITE_MLE = 10
    NOT_IDENTIFIED = 11
    NON_SMOOTH = 12
    OUTSIDE_SUPPORT = 13
    INAPPLICABLE = 14
    NO_LIMIT = 15
    NOT_RETURNED = 16
    NO_P_VALUE = 17
    REFUSED = 18


CAUSES = {
    Result.BOUNDARY: "the estimate was on the boundary",
    Result.SUPPORT_BOUNDARY: "the estimate was where the support meets the data",
    Result.NO_FINITE_MLE: "there was no finite maximum",
    Result.NOT_IDENTIFIED: "the maximum was a ridge",
    Result.NON_SMOOTH: "the maximum was at a kink",
    Result.NOT_CONVERGED: "the fit found no maximum",
    Result.UNUSABLE_DRAW: "a draw overflowed or rounded onto an end of the support",
    Result.OUTSIDE_SUPPORT: "the generator drew a value that the fitted model cannot take",
    Result.PROFILE_FAILED: "the profile could not be followed to a limit",
    Result.BETTER_MAXIMUM: "the profile found a higher maximum than the fit",
    Result.NO_STANDARD_ERROR: "a derived quantity had no finite value and slope",
    Result.INAPPLICABLE: "the method's conditions did not hold",
    Result.NO_LIMIT: "the method could not find a limit",
    Result.NOT_RETURNED: "the function returned none",
    Result.NO_P_VALUE: "the test's theory did not hold",
    Result.REFUSED: "fit.test refuses such data",
}


def by_status(outcome: np.ndarray, if_ok: Result, is_misspecified: bool) -> np.ndarray:
    """The fits' statuses as causes."""
    causes = np.array([Result.__members__.get(each.status.name, if_ok) for each in Outcome])
    causes[Outcome.BAD_START] = Result.OUTSIDE_SUPPORT if is_misspecified else Result.UNUSABLE_DRAW
    return causes[outcome]


def counted(results: np.ndarray, first: int) -> tuple[np.ndarray, np.ndarray]:
    """Along the last axis: the count of each Result, and the first replicates of each cause, or inf."""
    counts = np.zeros((*results.shape[:-1], len(Result)), int)
    examples = np.full((*counts.shape, EXAMPLES), np.inf)
    for row in np.ndindex(results.shape[:-1]):
        counts[row] = np.bincount(results[row], minlength=len(Result))
        for cause in np.flatnonzero(counts[row][Result.BOUNDARY :]) + Result.BOUNDARY:
            found = np.flatnonzero(results[row] == cause)[:EXAMPLES]
            examples[row][cause, : len(found)] = first + found
    return counts, examples


def merged(earlier: Any, later: Any) -> Any:
    """Totals whose fields are sums, but for the `examples` and what is `kept`."""
    sums = {
        name: getattr(earlier, name) + getattr(later, name)
        for name in earlier._fields
        if name not in ("examples", "kept")
    }
    examples = np.sort(np.concatenate([earlier.examples, later.examples], axis=-1))[..., :EXAMPLES]
    return earlier._replace(**sums, examples=examples, kept=earlier.kept and join([earlier.kept, later.kept]))
