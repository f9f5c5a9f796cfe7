"""Sums over replicates, which are all that a coverage study keeps of them unless it is asked for more."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlejax.inference.intervals import Inference
from mlejax.inference.profile_search import Ending
from mlejax.solving.solution import Outcome
from mlejax.studies.results import Result, by_status, counted


class Intervals(NamedTuple):
    """Of one method at one level, by quantity and replicate."""

    lower: np.ndarray
    upper: np.ndarray
    causes: np.ndarray  # of those that are missing
    estimates: np.ndarray | None  # if the method has its own
    se: np.ndarray
    offered: np.ndarray  # counts, by quantity, since a user's function may leave some out


class KeptIntervals(NamedTuple):
    """By replicate, and then as in a Tally."""

    estimate: np.ndarray
    se: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    result: np.ndarray
    outcome: np.ndarray


class Tally(NamedTuple):
    """The first three axes are the quantity, the method and the level."""

    results: np.ndarray  # counts, by Result
    examples: np.ndarray  # the first replicates with each result
    width: np.ndarray  # sums
    estimated: np.ndarray  # counts
    error: np.ndarray  # sums of estimate - truth
    squared_error: np.ndarray
    offered: np.ndarray  # counts of the replicates for which the method was ready to give the quantity
    outcomes: np.ndarray  # counts of the fits, by Outcome alone
    kept: KeptIntervals | None

    @property
    def successes(self) -> np.ndarray:
        return self.results[..., Result.COVERED]


def tally(
    inference: Inference, found: Sequence[Sequence[Intervals]], first: int, truth: np.ndarray, keep: bool
) -> Tally:
    """`found` is by method and level, for the replicates from `first` on."""
    outcome, shape = inference.solution.outcome, (len(truth), len(found), len(found[0]))
    results, sums = np.zeros((*shape, len(outcome)), np.int8), np.zeros((5, *shape))
    kept = np.zeros((4, *results.shape)) if keep else None
    usual = _usable_estimates(inference)
    usual_errors, has_equalities = (
        _errors(usual, truth),
        inference.fitter.problem.conditions.is_equality.any(),
    )
    for m, k in np.ndindex(shape[1:]):
        lower, upper, causes, estimates, se, offered = found[m][k]
        if kept is not None:
            kept[:, :, m, k] = usual if estimates is None else estimates, se, lower, upper
        missing = np.isnan(lower) | np.isnan(upper)
        if has_equalities:  # a point can miss by rounding alone
            rounding = 1e-12 * np.abs(truth).max(where=np.isfinite(truth), initial=0) * (lower == upper)
            lower, upper = lower - rounding, upper + rounding
        misses = (upper < truth[:, None]).view(np.int8) + 2 * (lower > truth[:, None]).view(np.int8)
        results[:, m, k] = np.where(missing, causes, misses)
        width = np.subtract(upper, lower, out=np.zeros_like(upper), where=~missing & (lower != upper))
        errors = usual_errors if estimates is None else _errors(estimates, truth)
        sums[:, :, m, k] = width.sum(axis=1), *errors, offered
    rows = (
        None if kept is None else KeptIntervals(*(np.moveaxis(x, -1, 0) for x in (*kept, results, outcome)))
    )
    (counts, examples), outcomes = counted(results, first), np.bincount(outcome, minlength=len(Outcome))
    width, estimated, error, squared_error, offered = sums
    return Tally(counts, examples, width, estimated, error, squared_error, offered, outcomes, rows)


def causes_of(
    method: str, outcome: np.ndarray, endings: np.ndarray, has_no_error: np.ndarray, is_misspecified: bool
) -> np.ndarray:
    """Why these replicates have no interval, from the endings of their two limits."""
    causes, is_summit = (
        by_status(outcome, Result.NO_STANDARD_ERROR, is_misspecified),
        outcome <= Outcome.RIDGE,
    )
    if method in ("wald", "sandwich"):
        return causes
    is_inapplicable = (endings == Ending.INAPPLICABLE).any(axis=-1)
    is_barred = is_inapplicable | ((method == "profile") & (outcome == Outcome.WALL) & has_no_error)
    cases = {
        Result.BETTER_MAXIMUM: (endings == Ending.BETTER_MAXIMUM).any(axis=-1),
        Result.INAPPLICABLE: is_inapplicable & (outcome <= Outcome.BOUNDARY),
        Result.PROFILE_FAILED if method == "profile" else Result.NO_LIMIT: is_summit & ~is_barred,
    }
    return np.select(list(cases.values()), list(map(int, cases)), causes)


def _usable_estimates(inference: Inference) -> np.ndarray:
    """By quantity and replicate. NaN where the fit has none, or one that is arbitrary."""
    outcome, (value, se, _) = inference.solution.outcome, inference.estimates
    estimates = np.ascontiguousarray(value.T)
    if (outcome <= Outcome.WALL).all():
        return estimates
    is_arbitrary = ((outcome == Outcome.RIDGE) | (outcome == Outcome.RUNAWAY)) & np.isnan(se.T)
    return np.where(
        inference.solution.is_summit & ~(is_arbitrary & np.isfinite(estimates)), estimates, np.nan
    )


def _errors(estimates: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    has_estimate = np.isfinite(estimates)
    with np.errstate(over="ignore", invalid="ignore"):
        error = np.where(has_estimate, estimates - truth[:, None], 0.0)
        return has_estimate.sum(axis=1), error.sum(axis=1), (error**2).sum(axis=1)
