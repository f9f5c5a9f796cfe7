"""The arithmetic of bootstrap limits. Draws are in rows, with NaN for one that is unknown."""

import numpy as np
from scipy.special import ndtr, ndtri

_TIE = 1e-6  # of the draws' spread; refits of one data set in another order agree far better


def ranks_of(scores: np.ndarray, count: int) -> np.ndarray:
    """Which of this many ordered draws, from 1, lies at each normal score."""
    return np.round((count + 1) * ndtr(scores), 9)


def quantiles(draws: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """A lower and an upper limit for each column, interpolated on the normal scale as R's boot does.

    Unknown draws count against each limit, so it holds whatever they are. It is NaN if they could decide it.
    """
    count, ordered = len(draws), np.sort(draws, axis=0).T  # with NaN last
    ranks = np.clip(np.nan_to_num(ranks), 1, count)
    unknown = np.isnan(ordered).sum(axis=1, keepdims=True) * np.array([1, 0])

    def at(whole: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places = whole.astype(int) - 1 - unknown
        values = np.take_along_axis(ordered, np.maximum(places, 0), axis=1)
        return np.where(places < 0, np.nan, values), ndtri(whole / (count + 1))

    (low, start), (high, end) = at(np.floor(ranks)), at(np.ceil(ranks))
    with np.errstate(invalid="ignore"):
        between = low + (high - low) * (ndtri(ranks / (count + 1)) - start) / (end - start)
        return np.select([low == high, np.isinf(low) | np.isinf(high)], [low, low + high], between)


def tie_width(draws: np.ndarray, estimates: np.ndarray) -> np.ndarray:
    """How near to its estimate a draw is the same number, but for the optimiser's rounding."""
    with np.errstate(invalid="ignore"):
        gaps = np.nan_to_num(np.abs(draws - estimates), nan=0.0, posinf=0.0)
    return _TIE * np.quantile(gaps, 0.9, axis=0) + 1e-14 * np.abs(estimates)


def median_bias(draws: np.ndarray, estimates: np.ndarray) -> np.ndarray:
    """BCa's z0. Half the draws that tie with the estimate count as below it."""
    width = tie_width(draws, estimates)
    below = (draws < estimates - width).sum(axis=0) + (draws <= estimates + width).sum(axis=0)
    with np.errstate(invalid="ignore"):
        return ndtri(below / (2 * (~np.isnan(draws)).sum(axis=0)))


def acceleration(influences: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A sixth of the skewness of a sum of independent terms, of which each row stands for a count."""
    with np.errstate(invalid="ignore", divide="ignore"):
        scaled = influences / np.abs(influences).max(axis=0, initial=0.0)
        return counts @ scaled**3 / (6 * (counts @ scaled**2) ** 1.5)


def adjusted(scores: np.ndarray, z0: np.ndarray, a: np.ndarray) -> np.ndarray:
    """The normal scores at which BCa reads its limits. Past the formula's pole they are infinite."""
    with np.errstate(invalid="ignore", divide="ignore"):
        shifted = z0[:, None] + scores
        moved = z0[:, None] + shifted / np.maximum(1 - a[:, None] * shifted, 0.0)
    return np.where(np.isinf(shifted), shifted, moved)
