"""Fitting from several starts, and keeping the highest summit."""

from typing import Any, NamedTuple

import numpy as np

from mlejax.replication.fitter import Fitter
from mlejax.solving.maximise import maximise
from mlejax.solving.solution import Outcome, Solution, amend, either, overwrite, select
from mlejax.solving.spectra import irregular
from mlejax.solving.starts import CANDIDATES, candidate_starts

SAME_MAXIMUM = 1e-6  # log-likelihoods closer than this belong to one maximum
_ROUNDS = (slice(0, 4), slice(4, 24), slice(24, CANDIDATES))  # of candidates, from the most likely down
_JOLTS = (0.01, 0.03, 0.1, 0.1, 0.3, 0.3, 1.0, 1.0)  # to a given start, in proportion to its coordinates
_NO_HEIGHT = -1e300


class Search(NamedTuple):
    best: Solution
    start: np.ndarray  # that led to it
    attempts: list[Solution]  # every one that was made, for whichever run


class Entry(NamedTuple):
    solution: Solution
    start: np.ndarray
    merit: np.ndarray


def search(fitter: Fitter, samples: Any, given: np.ndarray, trusted_iterations: int = 0) -> Search:
    """Each run's best summit. `given` holds starts in the layout's coordinates, with NaN for none.

    Starts are guessed from `samples`, which has a row for each of the fitter's responses.
    """
    attempts: list[Solution] = []
    if np.isnan(given).any():
        best = _in_rounds(fitter, _ranked_candidates(fitter, samples, given), None, attempts)
        return Search(best.solution, best.start, attempts)

    starts = fitter.problem.into_basis(given)
    own = maximise(fitter, starts, trusted_iterations)
    attempts.append(own)

    def rescue(some: np.ndarray) -> tuple[Solution, np.ndarray]:
        jolts = np.array(_JOLTS)[:, None] * irregular(len(_JOLTS), given.shape[1])
        is_log, near = fitter.problem.layout.is_logarithmic, given[some, None]
        jolted = fitter.problem.into_basis(np.where(is_log, near + jolts, near * np.exp(jolts)))
        guessed = _ranked_candidates(fitter[some], samples, np.nan * given[some])
        candidates = np.hstack([guessed[:, :2], jolted, guessed[:, 2 : _ROUNDS[1].stop - len(_JOLTS)]])
        held = _entry(fitter, select(own, some), starts[some])
        found = _in_rounds(fitter[some], candidates, held, attempts)
        # A height that is real is not given up for a lower one, and one that was rounding noise has a limit.
        is_lower = (found.solution.loglik < held.solution.loglik - 0.05) & (found.solution.resolution == 0)
        return either(is_lower, held, found)[:2]

    # A start is honoured if it leads to a peak. A plateau or a dead end may just be the start's fault.
    is_astray = own.has_failed | (own.outcome == Outcome.RIDGE) | (own.outcome == Outcome.RUNAWAY)
    return Search(*amend((own, starts), is_astray, rescue), attempts)


def _in_rounds(fitter: Fitter, candidates: np.ndarray, best: Entry | None, attempts: list[Solution]) -> Entry:
    """A search ends after one round if that agrees on a regular maximum, and after two unless it saw several."""
    left, is_rescue = np.arange(len(candidates)), best is not None
    for number, part in enumerate(_ROUNDS):
        count, tries = (starts := candidates[left, part]).shape[:2]
        if not count * tries:
            break
        starts = starts.reshape(count * tries, -1)
        entries = _entry(fitter, maximise(fitter[np.repeat(left, tries)], starts), starts)
        attempts.append(entries.solution)

        merit = entries.merit.reshape(count, tries)
        first_best = (merit >= merit.max(axis=1, keepdims=True) - SAME_MAXIMUM).argmax(axis=1)
        winners = select(entries, np.arange(count) * tries + first_best)
        if best is None:
            best = winners
        wins = winners.merit > best.merit[left] + SAME_MAXIMUM
        best = overwrite(best, left[wins], select(winners, wins))

        leader = select(best, left)
        resolution = leader.solution.resolution[:, None] + entries.solution.resolution.reshape(count, tries)
        is_level = merit >= leader.merit[:, None] - 1e-3 - resolution
        has_rival = (~is_level & entries.solution.is_summit.reshape(count, tries)).any(axis=1)
        is_sure = leader.solution.is_summit if is_rescue else leader.solution.outcome == Outcome.INTERIOR
        left = left[has_rival | ((number == 0) & ~(is_sure & (is_level.sum(axis=1) > 1)))]
    assert best is not None
    return best


def _entry(fitter: Fitter, solution: Solution, starts: np.ndarray) -> Entry:
    """The merit is the height, where that can be believed. Of two that are level, the more regular leads."""
    outcome = solution.outcome
    # A run that stalled near its start is at a real height. One that went far may be lost in rounding.
    is_near = (np.abs(solution.free - starts) * fitter.problem.layout.is_logarithmic < 12).all(axis=1)
    is_short = is_near & solution.has_failed & (outcome != Outcome.ROUGH)
    is_short &= not fitter.problem.conditions.constraints
    handicap = np.where(is_short, 0.05, solution.resolution + 1e-5 * outcome * (outcome > Outcome.BOUNDARY))
    height = solution.loglik - handicap
    return Entry(
        solution, starts, np.where(solution.is_summit | is_short, height, _NO_HEIGHT * (1 + outcome))
    )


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
