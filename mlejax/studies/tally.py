"""Sums over replicates, which are all that a study keeps of them."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from mlejax.inference.intervals import Inference
from mlejax.inference.profile import Ending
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
    outcome = inference.solution.outcome[:, None]
    results, widths = [], []
    for method in methods:
        limits, ending = inference.limits(method, z, np.arange(len(truth)))
        lower, upper = limits[..., 0], limits[..., 1]
        missing = np.isnan(lower) | np.isnan(upper)
        cases = {
            Result.UNUSABLE_DRAW: outcome == Outcome.BAD_START,
            Result.NOT_CONVERGED: outcome > Outcome.BOUNDARY,
            Result.BETTER_MAXIMUM: (ending[..., 0] == Ending.BETTER_MAXIMUM)
            | (ending[..., 1] == Ending.BETTER_MAXIMUM),
            Result.PROFILE_FAILED: missing & (method == "profile"),
            Result.BOUNDARY: missing & (outcome == Outcome.BOUNDARY),
            Result.NO_STANDARD_ERROR: missing,
            Result.BELOW: upper < truth,
            Result.ABOVE: lower > truth,
        }
        results.append(np.select(list(cases.values()), list(cases), Result.COVERED))
        widths.append(np.subtract(upper, lower, out=np.zeros_like(upper), where=~missing).sum(axis=0))

    by_replicate = np.stack(results, axis=-1).reshape(len(indices), -1).T
    cell = by_replicate + len(Result) * np.arange(len(by_replicate))[:, None]
    counts = np.bincount(cell.ravel(), minlength=len(Result) * len(cell))
    examples = np.full((len(counts), _EXAMPLES), np.inf)
    for failure in np.flatnonzero(counts * (np.arange(len(counts)) % len(Result) > Result.ABOVE)):
        found = np.flatnonzero(cell[failure // len(Result)] == failure)[:_EXAMPLES]
        examples[failure, : len(found)] = indices.start + found

    has_estimate = (outcome <= Outcome.BOUNDARY) & ~np.isnan(inference.estimates.value)
    error = np.where(has_estimate, inference.estimates.value - truth, 0.0)
    shape = (len(truth), len(methods), len(Result))
    with np.errstate(over="ignore", invalid="ignore"):
        sums = error.sum(axis=0), np.square(error).sum(axis=0)
    return Tally(
        counts.reshape(shape),
        examples.reshape(*shape, -1),
        np.stack(widths, -1),
        has_estimate.sum(axis=0),
        *sums,
    )
