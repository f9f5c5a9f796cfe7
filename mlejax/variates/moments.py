"""The first two moments of a function of a draw, from densities that have been cut into cells.

The trapezoid rule's error is a series in the square of its step. Extrapolating to a step of 0 gives an
integral (Romberg's method), and to a step of 1 a sum over integers, so one rule serves both. Its nodes are
equally spaced, and so can all be exact floats even where a density is narrow beside its location.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mlejax.variates.cells import Cells, power_law
from mlejax.variates.survey import Densities, just_inside

_STEPS = 16  # in each range
_STRIDES = np.array([1, 2, 4, 8, 16])
_NODES = np.arange(_STEPS + 1)
_TRAPEZOIDS = np.array([(_NODES % stride == 0) * stride / _STEPS for stride in _STRIDES])
_TRAPEZOIDS[:, [0, -1]] /= 2

_TOLERANCE = 1e-9  # for each range; the estimates of error are cautious
_MOST_HALVINGS = 200
_NUMBERS_AT_ONCE = 2**21

Function = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of (which, x), with a row for each point


class Ranges(NamedTuple):
    which: np.ndarray
    left: np.ndarray
    right: np.ndarray

    def take(self, selection: np.ndarray) -> "Ranges":
        return Ranges(*(part[selection] for part in self))


@dataclass
class Moments:
    """Running sums for a vector function s, where each density stands for `counts` draws."""

    counts: np.ndarray
    mass: np.ndarray  # of each density, where s is finite
    means: np.ndarray  # E[s] for each density
    products: np.ndarray  # E[s s'], summed over the draws
    error: np.ndarray  # how far the diagonal of that may be out

    def add(self, which: np.ndarray, weights: np.ndarray, values: np.ndarray) -> None:
        """Adds a row of weighted values for each entry of `which`."""
        weighted = weights[..., None] * values
        np.add.at(self.mass, which, weights.sum(axis=1))
        np.add.at(self.means, which, weighted.sum(axis=1))
        self.products += np.tensordot(self.counts[which, None, None] * weighted, values, ([0, 1], [0, 1]))


@np.errstate(all="ignore")
def moments(densities: Densities, cells: Cells, function: Function, size: int, counts: np.ndarray) -> Moments:
    """The moments of a function that has `size` entries. A range that is not accurate enough is halved."""
    number = len(counts)
    sums = Moments(counts, np.zeros(number), np.zeros((number, size)), np.zeros((size, size)), np.zeros(size))
    ranges = _first_ranges(densities, cells, function, sums)
    at_once = max(1, _NUMBERS_AT_ONCE // (size * len(_NODES)))
    for halvings in range(_MOST_HALVINGS + 1):
        if not len(ranges.which):
            break
        # Rounding in a density, as in log-gammas of huge counts, would keep its ranges splitting.
        tolerance = _TOLERANCE * np.maximum(1, np.bincount(ranges.which) / 512) ** 3
        if halvings == _MOST_HALVINGS:
            tolerance[:] = np.inf
        done = np.zeros(len(ranges.which), bool)
        parts = -(-len(done) // at_once)
        for first in range(parts):  # each takes from every density, since all rows are evaluated together
            part = np.arange(first, len(done), parts)
            done[part] = _add_accurate(densities, function, ranges.take(part), tolerance, sums)
        which, left, right = ranges.take(~done)
        middle = _on_grid(densities, left + (right - left) / 2)
        ranges = Ranges(which.repeat(2), np.c_[left, middle].ravel(), np.c_[middle, right].ravel())
    return sums


def _on_grid(densities: Densities, x: np.ndarray) -> np.ndarray:
    """The nearest edge for a range whose nodes must be floats, or integers."""
    grain = _STEPS * np.maximum(np.spacing(np.abs(x)), 1 if densities.discrete else np.finfo(float).tiny)
    return np.round(x / grain) * grain


def _first_ranges(densities: Densities, cells: Cells, function: Function, sums: Moments) -> Ranges:
    """The cells, with the tails that they neglect, where a function may be large."""
    starts, ends = cells.quantile[:, 0], cells.quantile.sum(axis=1)
    lowest, highest = np.full(len(sums.counts), np.inf), np.full(len(sums.counts), -np.inf)
    np.minimum.at(lowest, cells.which, starts)
    np.maximum.at(highest, cells.which, ends)
    span = highest - lowest + _STEPS * densities.discrete
    which = np.concatenate([cells.which, cells.which, np.tile(np.arange(len(span)), 2)])
    edges = np.concatenate([starts, ends, lowest - span, highest + span])

    if densities.discrete:  # the outermost nodes have half the weight, so they must have no mass
        edges = np.clip(edges, densities.lower - _STEPS, densities.upper + _STEPS)
    else:
        lower = _add_sliver(densities, function, densities.lower, +1, lowest, sums)
        upper = _add_sliver(densities, function, densities.upper, -1, highest, sums)
        edges = np.clip(edges, lower[which], upper[which])
    places = np.unique(which + 1j * _on_grid(densities, edges))  # complex sorts by both
    which, edges = places.real.astype(int), places.imag
    return Ranges(which[1:], edges[:-1], edges[1:]).take(np.diff(which) == 0)


def _add_sliver(
    densities: Densities, function: Function, end: float, inwards: int, nearest: np.ndarray, sums: Moments
) -> np.ndarray:
    """Adds the mass beside an end of the support, where floats run out, and gives the edge of the rest.

    At a pole it follows a power law, so the log of the distance is exponential. A score is linear in that
    log, and so has the moments of two equally likely values.
    """
    if not np.isfinite(end):
        return np.full(len(nearest), -inwards * 1e300)
    least = 2**12 * abs(just_inside(end, inwards) - end)
    edge = _on_grid(densities, end + inwards * np.maximum(least, np.abs(nearest - end) * 2.0**-40))
    which, gap = np.arange(len(edge)), edge - end
    mass, power = power_law(densities, which, end, gap)
    near, far = function(which, edge), function(which, edge + gap)
    values = np.stack([near, near + 2 * (near - far) / np.log(2) / power[:, None]], axis=1)
    known = (mass > 0) & np.isfinite(mass) & np.isfinite(values).all(axis=(1, 2))
    sums.add(which[known], np.outer(mass[known], [0.5, 0.5]), values[known])
    return edge


def _add_accurate(
    densities: Densities, function: Function, ranges: Ranges, tolerance: np.ndarray, sums: Moments
) -> np.ndarray:
    """Adds the ranges that need no halving, and says which they are."""
    which, left, right = ranges
    step = (right - left) / _STEPS
    mass, values = _read(densities, function, which, left[:, None] + step[:, None] * _NODES, right - left)
    target = 1 / step if densities.discrete else np.zeros(1)
    fine, coarse = _weights(target, finest=0) * mass, _weights(target, finest=1) * mass

    def weighted(weights: np.ndarray, power: int) -> np.ndarray:
        return np.einsum("rn,rnj->rj", weights, values**power)

    # Errors are judged beside the range's own part, and beside what has been summed so far for one draw.
    squares, error = weighted(fine, 2), np.abs(weighted(fine - coarse, 2))
    scale = squares + np.diag(sums.products) / sums.counts.sum()
    allowed = tolerance[which, None]
    accurate = np.abs((fine - coarse).sum(axis=1)) <= tolerance[which]
    accurate &= ~(error > allowed * scale).any(axis=1)
    accurate &= ~(np.abs(weighted(fine - coarse, 1)) > allowed * np.sqrt(scale)).any(axis=1)

    middle = _on_grid(densities, left + (right - left) / 2)
    is_finest = (middle <= left) | (middle >= right)
    done = accurate | is_finest
    sums.add(which[done], fine[done], values[done])
    inexact = done & ~(is_finest & densities.discrete)
    sums.error += sums.counts[which[inexact]] @ error[inexact]
    return done


def _read(
    densities: Densities, function: Function, which: np.ndarray, x: np.ndarray, width: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Density times width, and the function, at each node. Both are 0 where either has no value."""
    owners = np.broadcast_to(which[:, None], x.shape)
    inside = (densities.lower <= x) & (x <= densities.upper)
    log_density = np.full(x.shape, -np.inf)
    log_density[inside] = densities.log_density(owners[inside], x[inside])
    mass = np.exp(log_density + np.log(width)[:, None])
    found = function(owners[mass > 0], x[mass > 0])
    values = np.zeros(x.shape + found.shape[1:])
    values[mass > 0] = found
    lost = ~np.isfinite(values**2).all(axis=2)
    mass[lost], values[lost] = 0, 0
    return mass, values


def _weights(target: np.ndarray, finest: int) -> np.ndarray:
    """For each target stride, the trapezoid rules from `finest` on, joined by Lagrange's formula."""
    squares = _STRIDES[finest:] ** 2
    shares = [
        np.prod([(target**2 - other) / (own - other) for other in squares if other != own], axis=0)
        for own in squares
    ]
    return np.transpose(shares) @ _TRAPEZOIDS[finest:]
