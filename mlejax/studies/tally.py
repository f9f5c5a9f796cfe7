"""Sums over replicates, which are all that a study keeps of them."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from mlejax.inference.profile_search import Ending
from mlejax.resampling.fits import Fits
from mlejax.resampling.methods import METHODS
from mlejax.solving.solution import Outcome

_EXAMPLES = 5


class Result(IntEnum):
    """What became of one interval. Those after ABOVE are the causes of having none."""

    COVERED = 0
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


_BY_OUTCOME = np.array([Result.__members__.get(o.status.name, Result.NO_STANDARD_ERROR) for o in Outcome])


class Tally(NamedTuple):
    results: np.ndarray  # counts, by quantity, method and Result
    examples: np.ndarray  # the first replicates with each result, padded with inf
    width: np.ndarray  # sums, by quantity and method
    estimated: np.ndarray  # counts, by quantity
    error: np.ndarray  # sums of estimate - truth, by quantity
    squared_error: np.ndarray
    outcomes: np.ndarray  # counts of the fits, by Outcome

    def merge(self, later: "Tally") -> "Tally":
        examples = np.sort(np.concatenate([self.examples, later.examples], axis=-1))[..., :_EXAMPLES]
        return Tally(*(a + b for a, b in zip(self, later, strict=True)))._replace(examples=examples)


def tally(fits: Fits, indices: range, truth: np.ndarray, methods: Sequence[str], z: float) -> Tally:
    inference = fits.inference
    counts = np.zeros((len(truth), len(methods), len(Result)), int)
    examples, width = np.full((*counts.shape, _EXAMPLES), np.inf), np.zeros(counts.shape[:2])
    outcome, se = inference.solution.outcome, inference.estimates.se
    for m, method in enumerate(methods):
        limits, endings = (part.T for part in METHODS[method].find(fits, z, np.arange(len(truth))).limits)
        lower, upper = np.ascontiguousarray(limits)  # by quantity and replicate
        missing = np.isnan(lower) | np.isnan(upper)
        if inference.fitter.problem.conditions.is_equality.any():  # a point can miss by rounding alone
            rounding = 1e-12 * np.abs(truth).max() * (lower == upper)
            lower, upper = lower - rounding, upper + rounding
        width[:, m] = np.subtract(upper, lower, out=np.zeros_like(upper), where=~missing).sum(axis=1)
        counts[:, m, Result.BELOW] = np.count_nonzero(~missing & (upper < truth[:, None]), axis=1)
        counts[:, m, Result.ABOVE] = np.count_nonzero(~missing & (lower > truth[:, None]), axis=1)
        for q, failed in enumerate(map(np.flatnonzero, missing)):
            causes = _causes(method, outcome[failed], endings[:, q, failed], np.isnan(se[failed, q]))
            for cause in np.unique(causes):
                found = indices.start + failed[causes == cause]
                counts[q, m, cause], examples[q, m, cause, : len(found)] = len(found), found[:_EXAMPLES]
    counts[..., Result.COVERED] = len(indices) - counts.sum(axis=-1)

    estimates = np.ascontiguousarray(inference.estimates.value.T)
    is_arbitrary = (outcome == Outcome.RIDGE) | (outcome == Outcome.RUNAWAY)
    has_estimate = inference.solution.is_summit & np.isfinite(estimates) & ~(is_arbitrary & np.isnan(se.T))
    with np.errstate(over="ignore", invalid="ignore"):
        error = np.where(has_estimate, estimates - truth[:, None], 0.0)
        sums = has_estimate.sum(axis=1), error.sum(axis=1), (error**2).sum(axis=1)
    return Tally(counts, examples, width, *sums, np.bincount(outcome, minlength=len(Outcome)))


def _causes(method: str, outcome: np.ndarray, endings: np.ndarray, has_no_error: np.ndarray) -> np.ndarray:
    """Why these replicates have no interval."""
    cases = {
        Result.UNUSABLE_DRAW: outcome == Outcome.BAD_START,
        Result.BETTER_MAXIMUM: (endings == Ending.BETTER_MAXIMUM).any(axis=0),
        Result.PROFILE_FAILED: (method == "profile")
        & (outcome <= Outcome.RIDGE)
        & ~((outcome == Outcome.WALL) & has_no_error),
    }
    return np.select(list(cases.values()), list(map(int, cases)), _BY_OUTCOME[outcome])
