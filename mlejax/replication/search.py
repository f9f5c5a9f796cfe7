"""Fitting with no start: several are tried, and the highest maximum is kept."""

import numpy as np

from mlejax.replication.batches import overwrite, select
from mlejax.replication.fitter import Fitter
from mlejax.solving.solve import Outcome, Solution
from mlejax.solving.starts import CANDIDATES, candidate_starts

SAME_MAXIMUM = 1e-6  # log-likelihoods closer than this belong to one maximum
_FIRST_ROUND, _SECOND_ROUND = slice(0, 4), slice(4, 24)  # of candidates, from the most likely down


def search(
    fitter: Fitter, rows: np.ndarray, samples: np.ndarray, given: np.ndarray
) -> tuple[Solution, np.ndarray]:
    """Each row's best maximum, and the start that led to it.

    `given` holds each row's starting coordinates, with NaN where there is none.
    """
    if not np.isnan(given).any():
        return fitter.solve(rows, given), given
    candidates = candidate_starts(fitter.problem.layout, samples)
    candidates = np.where(np.isnan(given[:, None]), candidates, given[:, None])
    logliks = fitter.logliks(np.repeat(rows, CANDIDATES), np.concatenate(candidates))
    ranked = np.take_along_axis(candidates, _ranking(logliks.reshape(len(rows), -1))[..., None], axis=1)

    best, is_clear = _best_of(fitter, rows, ranked[:, _FIRST_ROUND])
    if len(again := np.flatnonzero(~is_clear)):
        starts = np.hstack([best[1][again, None], ranked[again, _SECOND_ROUND]])
        best = overwrite(best, again, _best_of(fitter, rows[again], starts)[0])
    return best


def _best_of(
    fitter: Fitter, rows: np.ndarray, starts: np.ndarray
) -> tuple[tuple[Solution, np.ndarray], np.ndarray]:
    """Each row's best run, and whether that is clear: interior, found twice, and with no rival."""
    tries = starts.shape[1]
    starts = np.concatenate(starts)
    solutions = fitter.solve(np.repeat(rows, tries), starts)
    # A run that stalled near its start is on a kink or a ridge, and its height is real. One that went far
    # is climbing an infinite spike or lost in rounding, and its height counts for nothing.
    is_near = (np.abs(solutions.free - starts) * fitter.problem.layout.is_logarithmic < 12).all(axis=1)
    has_stopped_short = (solutions.outcome == Outcome.STALLED) | (solutions.outcome == Outcome.UNFINISHED)
    counts = (solutions.is_maximum | (has_stopped_short & is_near)).reshape(-1, tries)
    height = (solutions.loglik - np.where(solutions.is_maximum, 0, 1e-3)).reshape(-1, tries)
    merit = np.where(counts | ~counts.any(axis=1, keepdims=True), height, -np.inf)
    is_best = merit >= merit.max(axis=1, keepdims=True) - SAME_MAXIMUM
    best = select((solutions, starts), np.arange(len(rows)) * tries + is_best.argmax(axis=1))
    is_alone = (is_best | ~counts).all(axis=1)
    return best, (best[0].outcome == Outcome.INTERIOR) & (is_best.sum(axis=1) > 1) & is_alone


def _ranking(logliks: np.ndarray) -> np.ndarray:
    """Each row's candidates from the most likely down, with repeats and impossible ones last."""
    logliks = np.where(np.isfinite(logliks), logliks, -np.inf)
    order = np.argsort(-logliks, axis=1, kind="stable")
    ordered = np.take_along_axis(logliks, order, axis=1)
    is_useless = np.isinf(ordered)
    is_useless[:, 1:] |= ordered[:, 1:] == ordered[:, :-1]
    return np.take_along_axis(order, np.argsort(is_useless, axis=1, kind="stable"), axis=1)
