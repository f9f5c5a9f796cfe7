"""The data's own distribution: the nonparametric maximum-likelihood estimate, which allows for censoring."""

from dataclasses import dataclass
from typing import Any

import numpy as np

_TOLERANCE = 1e-5  # of Turnbull's algorithm, in the gradient of the mean log-likelihood
_MOST_WORK = 3 * 10**8  # its iterations times the rows


@dataclass(frozen=True)
class Empirical:
    """Masses on disjoint cells (lower, upper], in order. A cell with equal ends is a point."""

    lower: np.ndarray
    upper: np.ndarray
    mass: np.ndarray
    name: str

    @classmethod
    def of(cls, lower: np.ndarray, upper: np.ndarray, weights: np.ndarray) -> "Empirical":
        """From rows that are likewise exact, or known to lie in (lower, upper]."""
        opened = np.where(lower == upper, np.nextafter(lower, -np.inf), lower)
        starts, ends = _innermost(opened, upper)
        first, stop, cells = np.searchsorted(starts, opened), np.searchsorted(ends, upper, "right"), len(ends)
        is_single, name = stop - first == 1, "Kaplan-Meier"
        if (is_single | (stop == cells)).all():
            mass = _product_limit(first, is_single, weights, cells)
        elif (is_single | (first == 0)).all():
            mass = _product_limit(cells - stop, is_single, weights, cells)[::-1]
        else:
            mass, name = _turnbull(first, stop, weights, cells), "Turnbull"
        starts = np.where(np.nextafter(starts, np.inf) == ends, ends, starts)
        has_mass = mass > 0
        return cls(starts[has_mass], ends[has_mass], mass[has_mass], "data" if is_single.all() else name)

    @property
    def cumulative(self) -> np.ndarray:
        """At each cell's upper end."""
        return np.minimum(np.cumsum(self.mass), 1.0)

    @property
    def is_bounded(self) -> np.ndarray:
        return np.isfinite(self.lower) & np.isfinite(self.upper)

    def at_or_below(self, x: np.ndarray) -> np.ndarray:
        """The mass of the bounded cells, with each spread evenly over its width."""
        lower, upper, mass = (values[self.is_bounded] for values in (self.lower, self.upper, self.mass))
        passed = np.searchsorted(upper, x, "right")
        lower, upper = np.append(lower, np.inf)[passed], np.append(upper, np.inf)[passed]
        with np.errstate(all="ignore"):
            share = np.where(x > lower, (x - lower) / (upper - lower), 0.0)
        return np.append(0, np.cumsum(mass))[passed] + share * np.append(mass, 0)[passed]

    def quantile(self, probability: Any) -> np.ndarray:
        """Among the cells' finite ends."""
        ends = np.where(np.isfinite(self.upper), self.upper, self.lower)
        return ends[np.minimum(np.searchsorted(self.cumulative, probability), len(ends) - 1)]

    def positions(self) -> tuple[np.ndarray, np.ndarray]:
        """Values with their probabilities: the middle of a point's step, or the top of a wider cell's."""
        is_point, cumulative = self.lower == self.upper, self.cumulative
        is_known = is_point | (np.arange(len(is_point)) < len(is_point) - 1)
        return self.upper[is_known], (cumulative - is_point * self.mass / 2)[is_known]


def _innermost(lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cells in which mass can lie: from a lower end to an upper one, with no other end between."""
    lowers, uppers = np.unique(lower), np.unique(upper)
    starts, first = np.unique(lowers[np.searchsorted(lowers, uppers) - 1], return_index=True)
    return starts, uppers[first]


def _product_limit(first: np.ndarray, is_single: np.ndarray, weights: np.ndarray, cells: int) -> np.ndarray:
    """Where each row is in its first cell, or else in any from that one on."""
    events = np.bincount(first, weights * is_single, cells)
    leaving = events + np.bincount(first, weights * ~is_single, cells + 1)[1:]
    hazard = events / np.cumsum(leaving[::-1])[::-1]
    return hazard * np.append(1, np.cumprod(1 - hazard)[:-1])


def _turnbull(first: np.ndarray, stop: np.ndarray, weights: np.ndarray, cells: int) -> np.ndarray:
    """The EM algorithm: each row shares its weight among its cells, in proportion to their masses."""
    spans, which = np.unique(first * (cells + 1) + stop, return_inverse=True)
    (first, stop), weights = np.divmod(spans, cells + 1), np.bincount(which, weights) / weights.sum()
    mass = np.full(cells, 1 / cells)
    for _ in range(min(20_000, 100 + _MOST_WORK // len(spans))):
        cumulative = np.append(0, np.cumsum(mass))
        pull = weights / (cumulative[stop] - cumulative[first])
        slope = np.cumsum(np.bincount(first, pull, cells + 1) - np.bincount(stop, pull, cells + 1))[:-1]
        mass = mass * slope
        if slope.max() < 1 + _TOLERANCE:
            break
    return np.where(mass > 1e-3 * weights.min(), mass, 0.0)
