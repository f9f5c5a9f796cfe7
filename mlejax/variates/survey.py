"""Finding where densities keep their mass, with no hint of their location or scale.

A log-density slopes towards its peak even where the density has long underflowed. So it is read on a
ladder of magnitudes, each local peak is closed in on, and a new ladder is laid outwards from there.
Many densities are surveyed at once, and `which` says whose each point is.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_MOST_PEAKS = 32  # for each density, in each pass
_FLAT = 0.02  # a change in the log-density that is too small to need a point of its own
_TINY = float(np.finfo(float).tiny)


@dataclass(frozen=True)
class Densities:
    """A family of densities on one support."""

    log_density: Callable[[np.ndarray, np.ndarray], np.ndarray]  # of (which, x); -inf where there is none
    lower: float
    upper: float
    discrete: bool

    @property
    def reach(self) -> tuple[float, float]:
        """The outermost values that can be drawn: a continuous density may have a pole at its ends."""
        if self.discrete:
            return max(self.lower, -(2.0**52)), min(self.upper, 2.0**52)
        return max(just_inside(self.lower, +1), -1e300), min(just_inside(self.upper, -1), 1e300)

    def snap(self, x: np.ndarray) -> np.ndarray:
        return np.clip(np.round(x) if self.discrete else x, *self.reach)


def just_inside(end: float, direction: int) -> float:
    """The float next to an end. XLA reads subnormal numbers as 0, so those do not count."""
    return end + direction * max(math.ulp(end), _TINY) if math.isfinite(end) else end


class Points(NamedTuple):
    """Sorted by `which`, then by `x`."""

    which: np.ndarray
    x: np.ndarray
    log_density: np.ndarray

    def take(self, selection: np.ndarray) -> "Points":
        return Points(*(part[selection] for part in self))


def ladder(densities: Densities, fineness: int) -> np.ndarray:
    """Points at every magnitude from 0 and from the support's ends, with `fineness` to a factor of 4."""
    exponents = np.concatenate([np.arange(-40, 40, 2 / fineness), np.arange(-1040, 1000, 20)])
    steps = np.concatenate([[0], 2.0**exponents])
    points = [-steps, steps, densities.lower + steps, densities.upper - steps]
    return np.unique(densities.snap(np.concatenate(points)))


def survey(densities: Densities, which: np.ndarray, landmarks: np.ndarray, fineness: int) -> Points:
    """Points between which each density is monotone, as far as a ladder of this fineness can tell.

    `landmarks` has a row of likely places for each density.
    """
    rungs = ladder(densities, fineness)
    beside = 1 + np.array([[[-1e-9]], [[0]], [[1e-9]]])  # a landmark may be the open end of a support
    x = np.hstack([np.broadcast_to(rungs, (len(which), len(rungs))), *(landmarks * beside)])
    points = _read(densities, which, x)

    outwards = 2.0 ** np.arange(0, 56, 2 / math.sqrt(fineness))
    for _ in range(3):  # the ladder from one peak may reveal another
        peaks = _rough_peaks(densities, points)
        if not len(peaks):
            break
        owner = points.which[peaks]
        top, width = _close_in(densities, points, peaks)
        # Further out than the peak's own magnitude, the first ladder is as fine as this one.
        reach = np.maximum(4 * np.abs(top), 1024 * width)
        offsets = np.minimum(width[:, None] * outwards, reach[:, None])
        around = top[:, None] + np.hstack([-offsets, np.zeros((len(top), 1)), offsets])
        points = _merge(points, _read(densities, owner, around))
    return _thin(points)


def _read(densities: Densities, which: np.ndarray, x: np.ndarray) -> Points:
    """Evaluates each density on its row of x, once at each place."""
    x = np.sort(densities.snap(x), axis=1)
    is_new = np.diff(x, axis=1, prepend=-np.inf) > 0
    which, x = np.broadcast_to(which[:, None], x.shape)[is_new], x[is_new]
    return Points(which, x, densities.log_density(which, x))


def _merge(old: Points, new: Points) -> Points:
    points = Points(*map(np.concatenate, zip(old, new, strict=True)))
    points = points.take(np.argsort(points.which + 1j * points.x, kind="stable"))  # complex sorts by both
    return points.take((np.diff(points.which, prepend=-1) != 0) | (np.diff(points.x, prepend=np.nan) != 0))


def _rises(points: Points) -> tuple[np.ndarray, np.ndarray]:
    """How far each point stands above its left and right neighbours; NaN where it has none."""
    change = np.where(np.diff(points.which) == 0, np.diff(points.log_density), np.nan)
    return np.append(np.nan, change), np.append(-change, np.nan)


def _rough_peaks(densities: Densities, points: Points) -> np.ndarray:
    """The positions of the highest local peaks whose tops are still to be found."""
    left, right = _rises(points)
    peaks = np.flatnonzero((left >= 0) & (right >= 0) & (np.maximum(left, right) > _FLAT))
    peaks = peaks[~_is_resolved(densities, points.x[peaks - 1], points.x[peaks + 1])]
    peaks = peaks[np.lexsort((-points.log_density[peaks], points.which[peaks]))]
    owner = points.which[peaks]
    return peaks[np.arange(len(peaks)) - np.searchsorted(owner, owner) < _MOST_PEAKS]


def _is_resolved(densities: Densities, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return right - left <= (2 if densities.discrete else 8 * np.maximum(np.spacing(np.abs(left)), _TINY))


def _close_in(densities: Densities, points: Points, peaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Narrows each peak's bracket until it is flat, or as narrow as can be. Gives its top and width."""
    bracket = points.x[peaks[:, None] + [-1, 0, 1]]
    fractions = np.arange(8) / 8
    live = np.arange(len(peaks))
    for _ in range(64):
        left, top, right = bracket[live].T[:, :, None]
        x = densities.snap(
            np.hstack([left + (top - left) * fractions, top + (right - top) * fractions, right])
        )
        height = densities.log_density(np.repeat(points.which[peaks[live]], x.shape[1]), x.ravel()).reshape(
            x.shape
        )
        best = np.take_along_axis(x, height.argmax(axis=1)[:, None], axis=1)
        below = np.where(x < best, x, left).max(axis=1)
        above = np.where(x > best, x, right).min(axis=1)
        bracket[live] = np.column_stack([below, best, above])
        spread = height.max(axis=1) - np.where(
            (x >= below[:, None]) & (x <= above[:, None]), height, np.inf
        ).min(1)
        live = live[(spread > _FLAT / 4) & ~_is_resolved(densities, below, above)]
        if not len(live):
            break
    left, top, right = bracket.T
    return top, (right - left) / 2


def _thin(points: Points) -> Points:
    """Drops points inside level stretches, keeping one wherever the height has moved on by `_FLAT`."""
    band = np.floor(points.log_density / (4 * _FLAT))
    same = (np.diff(points.which) == 0) & (band[1:] == band[:-1])
    return points.take(~(np.append(False, same) & np.append(same, False)))
