"""Cutting densities into cells, each with its probability and a polynomial for its quantile function.

A cell's density is interpolated at Chebyshev points and integrated. The inverse of that integral is
interpolated at every second point and checked at the others. A cell that fails is halved.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from mlejax.variates.survey import Densities, Points, just_inside

DEGREE = 6
MOST_CELLS = 2**23
_TOLERANCE = 1e-9  # on the error in probability, for each cell
_NEGLIGIBLE = 1e-13
_LISTED = 32  # a run of at most this many integers gets a cell for each

_CHEBYSHEV_POINTS = chebyshev.chebpts2(2 * DEGREE + 1)
_NODES = (_CHEBYSHEV_POINTS + 1) / 2
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_CHEBYSHEV_POINTS, 2 * DEGREE))
_TO_INTEGRALS = chebyshev.chebval(_CHEBYSHEV_POINTS, chebyshev.chebint(_TO_SERIES, lbnd=-1, scl=0.5))


class TooManyCellsError(Exception):
    pass


class Cells(NamedTuple):
    which: np.ndarray
    mass: np.ndarray
    error: np.ndarray  # how far the mass may be out
    quantile: np.ndarray  # coefficients of x, from the constant up, in the share of the cell's mass below x

    def take(self, selection: np.ndarray) -> "Cells":
        return Cells(*(part[selection] for part in self))


def join(pieces: list[Cells]) -> Cells:
    return Cells(*map(np.concatenate, zip(*pieces, strict=True)))


def cut(densities: Densities, points: Points) -> Cells:
    """Cells for all the mass between surveyed points. Discrete cells hold left <= k < right."""
    which, left, height = points
    is_last = np.append(np.diff(which) != 0, True)
    right = np.where(is_last, left + densities.discrete, np.roll(left, -1))
    bound = np.exp(np.where(is_last, height, np.maximum(height, np.roll(height, -1)))) * (right - left)
    which, left, right = (part[bound > _NEGLIGIBLE] for part in (which, left, right))

    pieces = [_atoms(which[:0], left[:0], left[:0])] if densities.discrete else _end_masses(densities, points)
    while len(which):
        if len(which) + sum(len(piece.mass) for piece in pieces) > MOST_CELLS:
            raise TooManyCellsError
        if densities.discrete:
            short = right - left <= _LISTED
            pieces.append(_list_integers(densities, which[short], left[short], right[short]))
            which, left, right = which[~short], left[~short], right[~short]
        cells, good = _interpolate(densities, which, left, right)
        pieces.append(cells.take(good & (cells.mass > _NEGLIGIBLE)))
        which, left, right = which[~good], left[~good], right[~good]
        middle = left + (np.floor if densities.discrete else np.asarray)((right - left) / 2)
        which, left, right = np.tile(which, 2), np.append(left, middle), np.append(middle, right)
    return join(pieces)


def _atoms(which: np.ndarray, x: np.ndarray, mass: np.ndarray) -> Cells:
    quantile = np.zeros((len(x), DEGREE + 1))
    quantile[:, 0] = x
    return Cells(which, mass, np.zeros(len(x)), quantile).take(mass > _NEGLIGIBLE)


def _end_masses(densities: Densities, points: Points) -> list[Cells]:
    """The mass closer to an end than any float, which a pole can make large. It follows a power law."""
    which = np.unique(points.which)
    pieces = [_atoms(which[:0], np.empty(0), np.empty(0))]
    for end, inwards in ((densities.lower, 1), (densities.upper, -1)):
        if np.isfinite(end):
            gap = just_inside(end, inwards) - end
            mass, _ = power_law(densities, which, end, np.full(len(which), gap))
            pieces.append(_atoms(which, np.full(len(which), end + gap), mass))
    return pieces


def power_law(
    densities: Densities, which: np.ndarray, end: float, gap: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mass within a tiny gap of an end, and the power of the gap that it grows by."""
    near, far = (densities.log_density(which, end + k * gap) for k in (1, 2))
    power = 1 + (far - near) / np.log(2)
    sliver = np.exp(near + np.log(np.abs(gap)))
    return np.where(sliver > _NEGLIGIBLE, np.where(power > 1e-9, sliver / power, np.inf), 0.0), power


def _list_integers(densities: Densities, which: np.ndarray, left: np.ndarray, right: np.ndarray) -> Cells:
    counts = (right - left).astype(int)
    if counts.sum() > 2 * MOST_CELLS:
        raise TooManyCellsError
    k = np.repeat(left, counts) + (np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts))
    which = np.repeat(which, counts)
    return _atoms(which, k, np.exp(densities.log_density(which, k)))


def _interpolate(
    densities: Densities, which: np.ndarray, left: np.ndarray, right: np.ndarray
) -> tuple[Cells, np.ndarray]:
    """A cell for each range, and whether it is accurate enough to keep."""
    width = right - left
    start = left - 0.5 * densities.discrete
    x = start[:, None] + width[:, None] * _NODES
    owners = np.repeat(which, len(_NODES))
    if densities.discrete:
        log_density = _smoothed_log_mass(densities, owners, x, left[:, None], right[:, None])
    else:
        log_density = densities.log_density(owners, densities.snap(x).ravel()).reshape(x.shape)
    scaled = np.exp(log_density + np.log(width)[:, None])  # the density of the position within the cell

    integrals = scaled @ _TO_INTEGRALS
    mass, ceiling = integrals[:, -1], scaled.max(axis=1)
    shares = integrals / mass[:, None]
    position = _polynomials_through(shares[:, ::2], _NODES[::2])
    missed = np.polynomial.polynomial.polyval(shares[:, 1::2].T, position.T, tensor=False).T - _NODES[1::2]
    mass_error = np.abs(scaled @ _TO_SERIES[-2:].T).sum(axis=1)
    error = np.maximum(mass_error, np.abs(missed).max(axis=1) * ceiling)

    # No cell can do better than the spacing of floats, or than the rounding in a density that keeps it
    # splitting, as log-gammas of huge counts do.
    floats = np.maximum(np.spacing(np.maximum(np.abs(left), np.abs(right))), np.finfo(float).tiny) / width
    crowding = np.maximum(1, np.bincount(which)[which] / 512) ** 2
    tolerance = _TOLERANCE * crowding + 4 * ceiling * floats * (not densities.discrete)
    accurate = error <= tolerance
    slight = (ceiling <= tolerance) | np.isinf(ceiling)
    position[~accurate] = np.eye(DEGREE + 1)[1]  # where the mass is slight, its shape does not matter

    quantile = position * width[:, None]
    quantile[:, 0] += start
    return Cells(which, np.where(np.isinf(ceiling), np.inf, mass), mass_error, quantile), accurate | slight


def _smoothed_log_mass(
    densities: Densities, owners: np.ndarray, x: np.ndarray, left: np.ndarray, right: np.ndarray
) -> np.ndarray:
    """A smooth density whose integral from k - 1/2 to k + 1/2 is the mass at k, to third order."""
    k = np.clip(np.round(x), left + 1, right - 2)
    below, at, above = (
        densities.log_density(owners, (k + shift).ravel()).reshape(k.shape) for shift in (-1, 0, 1)
    )
    slope, bend, offset = (above - below) / 2, above - 2 * at + below, x - k
    smooth = at + slope * offset + bend * offset**2 / 2 - (bend + slope**2) / 24
    # Where the masses jump, they are far from smooth, and the cell must split until it is listed.
    is_smooth = np.abs(slope) + np.abs(bend) < 0.5
    return np.where(is_smooth, smooth, np.maximum.reduce([below, at, above]) - np.arange(x.shape[1]) % 2)


def _polynomials_through(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each row of x, the coefficients of the polynomial through (x, y), by divided differences."""
    x, coefficients = x.T, np.repeat(y[:, None], len(x), axis=1)
    for order in range(1, len(y)):
        coefficients[order:] = (coefficients[order:] - coefficients[order - 1 : -1]) / (
            x[order:] - x[:-order]
        )
    for order in reversed(range(len(y) - 1)):
        coefficients[order:-1] -= x[order] * coefficients[order + 1 :]
    return coefficients.T
