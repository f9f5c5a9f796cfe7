"""Fitting from several starts, and keeping the highest summit."""

from typing import Any, NamedTuple

import numpy as np

from mlejax.replication.fitter import Fitter
from mlejax.solving.maximise import maximise
from mlejax.solving.solution import Outcome, Solution, amend, either, select
from mlejax.solving.spectra import irregular
from mlejax.solving.starts import CANDIDATES, candidate_starts

SAME_MAXIMUM = 1e-6  # log-likelihoods closer than this belong to one maximum
_ROUNDS = (slice(0, 4), slice(4, 24), slice(24, CANDIDATES))  # of candidates, from the most likely down
_JOLTS = (0.01, 0.03, 0.1, 0.1, 0.3, 0.3, 1.0, 1.0)  # to a given start, in proportion to its coordinates


class Found(NamedTuple):
    best: Solution
    start: np.ndarray  # that led to it


class Search(NamedTuple):
    best: Solution
    start: np.ndarray
    attempts: list[Solution]  # every one that was made, for whichever run


def search(fitter: Fitter, samples: Any, given: np.ndarray, trusted_iterations: int = 0) -> Search:
    """Each run's best summit. `given` holds starts in the layout's coordinates, with NaN for none.

    Starts are guessed from `samples`, which has a row for each of the fitter's responses.
    """
    log: list[Solution] = []
    if np.isnan(given).any():
        return Search(*_in_rounds(fitter, _ranked_candidates(fitter, samples, given), None, log), log)

    starts = fitter.problem.into_basis(given)
    own = Found(maximise(fitter, starts, trusted_iterations), starts)
    # A start is honoured if it leads to a peak. A plateau or a dead end may just be the start's fault.
    outcome = own.best.outcome
    is_astray = own.best.has_failed | (outcome == Outcome.RIDGE) | (outcome == Outcome.RUNAWAY)

    def rescue(some: np.ndarray) -> Found:
        jolts = np.array(_JOLTS)[:, None] * irregular(len(_JOLTS), given.shape[1])
        is_log, near = fitter.problem.layout.is_logarithmic, given[some, None]
        jolted = fitter.problem.into_basis(np.where(is_log, near + jolts, near * np.exp(jolts)))
        guessed = _ranked_candidates(fitter[some], samples, np.nan * given[some])
        candidates = np.hstack([guessed[:, :2], jolted, guessed[:, 2 : 24 - len(_JOLTS)]])
        return _in_rounds(fitter[some], candidates, select(own, some), log)

    return Search(*amend(own, is_astray, rescue), [own.best, *log])


def _in_rounds(fitter: Fitter, candidates: np.ndarray, found: Found | None, log: list[Solution]) -> Found:
    """A search ends early only while all its runs agree."""
    left, is_rescue = np.arange(len(candidates)), found is not None
    for number, part in enumerate(_ROUNDS):
        starts = candidates[left, part]
        if not starts.size and found:
            break
        count, tries = starts.shape[:2]
        flat = starts.reshape(count * tries, -1)
        attempts = Found(maximise(fitter[np.repeat(left, tries)], flat), flat)
        log.append(attempts.best)
        merit = _merit(fitter, attempts).reshape(count, tries)
        top = merit.max(axis=1)
        winners = select(
            attempts, np.arange(count) * tries + (merit >= top[:, None] - SAME_MAXIMUM).argmax(1)
        )
        if found:
            held = select(found, left)
            # Whatever a given start reached, a rescue must not end lower.
            bar = held.best.loglik - 1e-3 * held.best.has_failed if is_rescue else _merit(fitter, held)
            bar = np.where(held.best.outcome == Outcome.ROUGH, _merit(fitter, held), bar)
            wins = top > bar + (1e-4 if is_rescue else SAME_MAXIMUM)
            winners, top = either(wins, winners, held), np.maximum(top, bar)
        found = (
            amend(found, np.isin(np.arange(len(candidates)), left), lambda _: winners) if found else winners
        )  # noqa: B023

        is_top = merit >= top[:, None] - 1e-3
        has_rival = (~is_top & (merit > -1e200)).any(axis=1)
        is_clear = winners.best.is_summit & (is_top.sum(axis=1) > 1) & ~has_rival
        if number == 0:
            is_clear &= is_rescue | (winners.best.outcome == Outcome.INTERIOR)
        else:
            is_clear |= ~has_rival
        left = left[~is_clear]
    assert found
    return found


def _merit(fitter: Fitter, attempts: Found) -> np.ndarray:
    """The height where that can be believed. Of two that are level, the more regular is ahead."""
    solution, outcome = attempts.best, attempts.best.outcome
    # A run that stalled near its start is at a real height. One that went far may be lost in rounding.
    is_near = (np.abs(solution.free - attempts.start) * fitter.problem.layout.is_logarithmic < 12).all(axis=1)
    is_short = is_near & solution.has_failed & (outcome != Outcome.ROUGH)
    is_short &= not fitter.problem.conditions.constraints
    handicap = np.select([is_short, outcome > Outcome.BOUNDARY], [1e-3, 1e-5], 0.0)
    return np.where(solution.is_summit | is_short, solution.loglik - handicap, -1e300 * (1 + outcome))


def _ranked_candidates(fitter: Fitter, samples: Any, given: np.ndarray) -> np.ndarray:
    """Each run's candidates from the most likely down, with repeats and impossible ones last."""
    candidates = candidate_starts(fitter.problem.layout, np.asarray(samples)[fitter.rows])
    candidates = fitter.problem.into_basis(np.where(np.isnan(given[:, None]), candidates, given[:, None]))
    each = fitter[np.repeat(np.arange(len(given)), CANDIDATES)]
    logliks = each.logliks(np.concatenate(candidates)).reshape(len(given), -1)

    logliks = np.where(np.isfinite(logliks), logliks, -np.inf)
    order = np.argsort(-logliks, axis=1, kind="stable")
    ordered = np.take_along_axis(logliks, order, axis=1)
    is_useless = np.isinf(ordered)
    is_useless[:, 1:] |= ordered[:, 1:] == ordered[:, :-1]
    order = np.take_along_axis(order, np.argsort(is_useless, axis=1, kind="stable"), axis=1)
    return np.take_along_axis(candidates, order[..., None], axis=1)
