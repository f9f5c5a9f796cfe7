"""Sums over replicates, which are all that a study keeps of them."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from mlejax.inference.intervals import Inference
from mlejax.inference.profile_search import Ending
from mlejax.solving.solve import Outcome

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


class Tally(NamedTuple):
    results: np.ndarray  # counts, by quantity, method and Result
    examples: np.ndarray  # the first replicates with each result, padded with inf
    width: np.ndarray  # sums, by quantity and method
    estimated: np.ndarray  # counts, by quantity
    error: np.ndarray  # sums of estimate - truth, by quantity
    squared_error: np.ndarray

    def merge(self, later: "Tally") -> "Tally":
        examples = np.sort(np.concatenate([self.examples, later.examples], axis=-1))[..., :_EXAMPLES]
        return Tally(*(a + b for a, b in zip(self, later, strict=True)))._replace(examples=examples)


def tally(inference: Inference, indices: range, truth: np.ndarray, methods: Sequence[str], z: float) -> Tally:
    counts = np.zeros((len(truth), len(methods), len(Result)), int)
    examples, width = np.full((*counts.shape, _EXAMPLES), np.inf), np.zeros(counts.shape[:2])
    outcome = inference.solution.outcome
    for m, method in enumerate(methods):
        limits, endings = (part.T for part in inference.limits(method, z, np.arange(len(truth))))
        lower, upper = np.ascontiguousarray(limits)  # by quantity and replicate
        missing = np.isnan(lower) | np.isnan(upper)
        width[:, m] = np.subtract(upper, lower, out=np.zeros_like(upper), where=~missing).sum(axis=1)
        counts[:, m, Result.BELOW] = np.count_nonzero(~missing & (upper < truth[:, None]), axis=1)
        counts[:, m, Result.ABOVE] = np.count_nonzero(~missing & (lower > truth[:, None]), axis=1)
        for q, failed in enumerate(map(np.flatnonzero, missing)):
            causes = _causes(method, outcome[failed], endings[:, q, failed])
            for cause in np.unique(causes):
                found = indices.start + failed[causes == cause]
                counts[q, m, cause], examples[q, m, cause, : len(found)] = len(found), found[:_EXAMPLES]
    counts[..., Result.COVERED] = len(indices) - counts.sum(axis=-1)

    estimates = np.ascontiguousarray(inference.estimates.value.T)
    has_estimate = inference.solution.is_maximum & ~np.isnan(estimates)
    error = np.where(has_estimate, estimates - truth[:, None], 0.0)
    with np.errstate(over="ignore", invalid="ignore"):
        return Tally(
            counts, examples, width, has_estimate.sum(axis=1), error.sum(axis=1), (error**2).sum(axis=1)
        )


def _causes(method: str, outcome: np.ndarray, endings: np.ndarray) -> np.ndarray:
    """Why these replicates have no interval."""
    cases = {
        Result.UNUSABLE_DRAW: outcome == Outcome.BAD_START,
        Result.NOT_CONVERGED: outcome > Outcome.BOUNDARY,
        Result.BETTER_MAXIMUM: (endings == Ending.BETTER_MAXIMUM).any(axis=0),
        Result.PROFILE_FAILED: np.full(len(outcome), method == "profile"),
        Result.BOUNDARY: outcome == Outcome.BOUNDARY,
    }
    return np.select(list(cases.values()), list(map(int, cases)), int(Result.NO_STANDARD_ERROR))
