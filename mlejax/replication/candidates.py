"""Starts that are worth a run: guesses ranked by their likelihood, jolts to a start, and peaks on a scan."""

from typing import Any

import numpy as np

from mlejax.replication.fitter import Fitter
from mlejax.solving.solution import Solution
from mlejax.solving.spectra import diagonal, irregular, root_diagonal
from mlejax.solving.starts import SCALES, candidate_starts, covariate_starts

_JOLTS = np.array([0.01, 0.03, 0.1, 0.1, 0.3, 0.3, 1.0, 1.0])
_SCAN = (np.arange(256) + 0.5) / 256
_MOST_SCANNED = 12  # coordinates
_PEAKS = 12


def guessed(fitter: Fitter, samples: Any, given: np.ndarray) -> np.ndarray:
    """Each run's guesses from the most likely down, with repeats and impossible ones last.

    The likeliest are often alike, so two that are less so come third and fourth.

    `samples` has a row for each of the fitter's responses, and `given` NaN for what is to be guessed.
    """
    return _ranked(fitter, candidate_starts(fitter.problem.layout, np.asarray(samples)[fitter.rows]), given)


def guessed_by_covariates(fitter: Fitter, samples: Any, given: np.ndarray) -> np.ndarray:
    """Likewise, from the columns and closed-over vectors. There are none if no such vector varies."""
    problem = fitter.problem
    vectors = (
        np.asarray(x, float)
        for x in (*problem.covariates.values(), *problem.density.constants)
        if x.ndim == 1
    )
    covariates = [
        x[:: 1 + len(x) // 10_000] for x in vectors if np.isfinite(x).all() and len(np.unique(x[:10_000])) > 2
    ]
    if not covariates:
        return np.zeros((len(given), 0, given.shape[1]))
    return _ranked(
        fitter, covariate_starts(problem.layout, np.asarray(samples)[fitter.rows], covariates), given
    )


def _ranked(fitter: Fitter, candidates: np.ndarray, given: np.ndarray) -> np.ndarray:
    candidates = fitter.problem.into_basis(np.where(np.isnan(given[:, None]), candidates, given[:, None]))
    logliks = _logliks(fitter, candidates)
    order = np.argsort(-logliks, axis=1, kind="stable")
    ordered = np.take_along_axis(logliks, order, axis=1)
    is_useless = np.isinf(ordered)
    is_useless[:, 1:] |= ordered[:, 1:] == ordered[:, :-1]
    order = np.take_along_axis(order, np.argsort(is_useless, axis=1, kind="stable"), axis=1)
    ranks = np.tile(np.arange(order.shape[1]), (len(order), 1))
    usable = (~is_useless).sum(axis=1, keepdims=True)
    is_promoted = (ranks < 2) | (ranks == usable // 6) | (ranks == 2 * usable // 5)
    order = np.take_along_axis(order, np.argsort(~is_promoted, axis=1, kind="stable"), axis=1)
    return np.take_along_axis(candidates, order[..., None], axis=1)


def likeliest(fitter: Fitter, candidates: np.ndarray) -> np.ndarray:
    """The best along the last axis but one, of points in the layout's coordinates."""
    candidates = fitter.problem.into_basis(candidates)
    best = _logliks(fitter, candidates).argmax(axis=-1)
    return np.take_along_axis(candidates, best[..., None, None], axis=-2)[..., 0, :]


def plainest(fitter: Fitter, samples: Any, given: np.ndarray) -> np.ndarray:
    """Each run's start in the layout's coordinates, filled in with locations of 0 and the likeliest scale.

    The scales are a little askew. At the sample's own, a mixture's like components would seem collinear.
    """
    if not np.isnan(given).any():
        return given
    layout = fitter.problem.layout
    count = SCALES if layout.is_logarithmic.any() else 1
    guesses = candidate_starts(layout, np.asarray(samples)[fitter.rows], count)
    guesses += 0.3 * irregular(layout.size) * layout.is_logarithmic
    guesses = np.where(np.isnan(given[:, None]), guesses, given[:, None])
    best = _logliks(fitter, fitter.problem.into_basis(guesses)).argmax(axis=1) if count > 1 else 0
    return guesses[np.arange(len(guesses)), best]


def jolted(fitter: Fitter, given: np.ndarray) -> np.ndarray:
    """Each run's start, with every parameter changed by from 1% to a factor of 3."""
    jolts, given = _JOLTS[:, None] * irregular(len(_JOLTS), given.shape[1]), given[:, None]
    is_log = fitter.problem.layout.is_logarithmic
    return fitter.problem.into_basis(np.where(is_log, given + jolts, given * np.exp(jolts)))


def scanned(fitter: Fitter, best: np.ndarray, guesses: np.ndarray, is_free: np.ndarray) -> np.ndarray:
    """The highest other peaks on lines through each run's best point, one coordinate at a time.

    A frequency has more peaks than any set of guesses can cover.
    """
    lines = []
    for j in np.flatnonzero(is_free)[:_MOST_SCANNED]:
        axis, here = fitter.problem.layout.axes[j], best[:, j, None]
        low, high = np.quantile(guesses[..., j], [0.1, 0.9], axis=1)[..., None]
        margin = 2.0 if axis.logarithmic else 2 * np.abs(here)
        low, high = np.minimum(low, here - margin), np.maximum(high, here + margin)
        is_share = axis.ends_below and axis.ends_above
        values = np.log(_SCAN / (1 - _SCAN)) + 0 * here if is_share else low + _SCAN * (high - low)
        lines.append(np.where(np.arange(best.shape[1]) == j, values[..., None], best[:, None]))
    points = np.stack(lines, axis=1)
    logliks = _logliks(fitter, points)
    inner = logliks[..., 1:-1]
    is_peak = (inner > logliks[..., :-2]) & (inner > logliks[..., 2:])
    is_own = ((points[:, :, :-2] <= best[:, None, None]) & (best[:, None, None] <= points[:, :, 2:])).all(
        axis=-1
    )
    heights = np.where(is_peak & ~is_own, inner, -np.inf).reshape(len(best), -1)
    order = np.argsort(-heights, axis=1, kind="stable")[:, :_PEAKS, None]
    peaks = np.take_along_axis(points[:, :, 1:-1].reshape(*heights.shape, -1), order, axis=1)
    return np.where(np.isfinite(np.take_along_axis(heights[..., None], order, axis=1)), peaks, np.nan)


def is_shallow(fitter: Fitter, peak: Solution) -> np.ndarray:
    """Whether the log-likelihood flattens out within 20 errors along some coordinate, as no concave one can.

    A peak that rises from a plain may well have others beside it. A log coordinate must show that on both
    sides, since it is usual for one to level off towards an end.
    """
    steps = (
        diagonal(10 / root_diagonal(peak.information))[:, None, :_MOST_SCANNED]
        * np.array([1, -1])[:, None, None]
    )
    points = peak.free[:, None, None] + steps
    with np.errstate(invalid="ignore"):
        far = peak.loglik[:, None, None] - _logliks(fitter, points + steps)
        is_flat, lines = far < 10, np.nonzero(far < 100)  # a parabola would have fallen by 200
        if len(lines[0]):
            is_flat[lines] |= far[lines] < 1.9 * (
                peak.loglik[lines[0]] - fitter[lines[0]].logliks(points[lines])
            )
    is_log = fitter.problem.layout.is_logarithmic[:_MOST_SCANNED]
    return np.where(is_log, is_flat.all(axis=1), is_flat.any(axis=1)).any(axis=1)


def _logliks(fitter: Fitter, points: np.ndarray) -> np.ndarray:
    """`points` has the runs on its first axis and the coordinates on its last."""
    shape = points.shape[:-1]
    each = fitter[np.repeat(np.arange(len(points)), np.prod(shape[1:]))]
    logliks = each.logliks(points.reshape(len(each.rows), -1)).reshape(shape)
    return np.where(np.isfinite(logliks), logliks, -np.inf)
