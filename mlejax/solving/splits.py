"""Starts for a mixture: the rows are split into groups, and each component starts from one of them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from mlejax.modelling.data import Data
from mlejax.modelling.domains import Simplex
from mlejax.modelling.layout import Layout
from mlejax.modelling.model import Mixing, Model
from mlejax.modelling.weights import typical
from mlejax.solving.given import suggested_start
from mlejax.solving.slopes import designs_of, sloped, standardised, trend
from mlejax.solving.starts import plain_starts

_MOST_ROWS = 5_000
_FEWEST_ROWS = 3  # in a group, so that it has a spread

Split = Callable[[np.ndarray, int, Generator], list[np.ndarray]]


@dataclass(frozen=True)
class Splitter:
    model: Model
    layout: Layout
    columns: dict[str, np.ndarray]
    designs: dict[str, np.ndarray]
    pooled: np.ndarray  # the model's start from all the rows

    @classmethod
    def of(cls, model: Model, layout: Layout, data: Data) -> Self:
        data = typical(data)
        if data.rows and data.rows > _MOST_ROWS:
            data = data.take(np.random.default_rng(0).choice(data.rows, _MOST_ROWS, replace=False))
        columns = data.as_given()
        return cls(
            model, layout, columns, designs_of(model, columns), suggested_start(model, layout, columns)
        )

    def starts(self, number: int) -> np.ndarray:
        """The split of this number gives several, which differ in what the components have no start for."""
        random = np.random.default_rng(number)  # the same data must give the same fit
        response = _as_numbers(self.columns[str(self.model.response)], random)
        starts = self._filled(self.pooled, response)
        key = self._key(response, number, random)
        split = _FIRST[number] if number < len(_FIRST) else _LATER[number % len(_LATER)]

        def share_out(mixing: Mixing, rows: np.ndarray) -> None:
            groups = split(key[rows], len(mixing.components), random)
            # Components that are not alike must each try every part of the data.
            groups = [groups[j] for j in random.permutation(len(groups))] if number else groups
            weights = positions(self.layout, [mixing.weights])
            if len(weights) and isinstance(domain := self.model.params[mixing.weights], Simplex):
                starts[:, weights] = domain.unconstrain(np.array([len(group) + 1.0 for group in groups]))
            for names, group in zip(mixing.components, groups, strict=True):
                own, some = positions(self.layout, names), rows[group] if len(group) else rows
                starts[:, own] = self._filled(self._from_rows(some), response[some])[:, own]
                if names[0] in self.designs:
                    self._tilt(starts, names[0], some, response)
                if inner := next((each for each in self.model.mixings if each.weights in names), None):
                    share_out(inner, some)

        share_out(self.model.mixings[0], np.arange(len(response)))
        return starts

    def _key(self, response: np.ndarray, number: int, random: Generator) -> np.ndarray:
        """What rows are split by. In a regression, residuals part parallel lines, and turned ones a cross."""
        if not self.designs or number % 3 == 0:
            return response
        design = np.hstack(list(self.designs.values()))
        residuals = response - response.mean() - trend(design, response)
        if number % 3 == 1:
            return residuals
        index = standardised(design) @ random.normal(size=design.shape[1])
        return np.where(index > np.quantile(index, random.uniform(0.25, 0.75)), residuals, -residuals)

    def _tilt(self, starts: np.ndarray, name: str, rows: np.ndarray, response: np.ndarray) -> None:
        own, design = positions(self.layout, [name]), self.designs[name][rows]
        if len(own) == design.shape[1]:  # none is fixed
            coefficients = sloped(design, response[rows], lambda some: self._from_rows(rows[some])[own])
            starts[:, own] = np.where(np.isnan(coefficients), starts[:, own], coefficients)

    def _from_rows(self, rows: np.ndarray) -> np.ndarray:
        columns = {name: column[rows] if column.ndim else column for name, column in self.columns.items()}
        with suppress(ArithmeticError, LookupError, ValueError):  # a user's start may need more rows
            return suggested_start(self.model, self.layout, columns)
        return np.full(self.layout.size, np.nan)

    def _filled(self, start: np.ndarray, sample: np.ndarray) -> np.ndarray:
        """What a group cannot give, such as the spread of ties, comes from all the rows or a guess."""
        start = np.where(np.isnan(start), self.pooled, start)
        if not np.isnan(self.pooled).any():
            return start[None]
        return np.where(np.isnan(start), plain_starts(self.layout, sample), start)


def positions(layout: Layout, names: Sequence[str]) -> np.ndarray:
    """Of these parameters' free coordinates."""
    spans = (block.coordinates for block in layout.blocks if block.name in names)
    return np.array([j for span in spans for j in range(span.start, span.stop)], int)


def _as_numbers(response: np.ndarray, random: Generator) -> np.ndarray:
    """One for each row: a vector is seen from a random direction, and an open end as the furthest value."""
    response = response.reshape(len(response), -1).astype(float)
    finite = np.append(response[np.isfinite(response)], [0.0] * (not np.isfinite(response).any()))
    response = np.clip(np.nan_to_num(response, nan=finite.min()), finite.min(), finite.max())
    if response.shape[1] == 1:
        return response[:, 0]
    spread = response.std(axis=0)
    return response @ (random.normal(size=len(spread)) / np.where(spread > 0, spread, 1.0))


def _in_order(key: np.ndarray, shares: Sequence[float] | np.ndarray) -> list[np.ndarray]:
    least = min(_FEWEST_ROWS, len(key) // len(shares))
    sizes = least + (len(key) - least * len(shares)) * np.divide(shares, np.sum(shares))
    return np.split(np.argsort(key, kind="stable"), np.cumsum(sizes)[:-1].round().astype(int))


def _by_location(x: np.ndarray, count: int, random: Generator) -> list[np.ndarray]:
    return _in_order(x, np.ones(count))


def _by_spread(x: np.ndarray, count: int, random: Generator) -> list[np.ndarray]:
    return _in_order(np.abs(x - np.median(x)), np.ones(count))


def _at_random_cuts(x: np.ndarray, count: int, random: Generator) -> list[np.ndarray]:
    return _in_order(x, random.exponential(size=count))


def _by_clusters(x: np.ndarray, count: int, random: Generator) -> list[np.ndarray]:
    """Around centres that are drawn far apart, as in k-means++, which finds a small and distant group."""
    centres = [random.choice(x)]
    for _ in range(count - 1):
        distances = np.abs(x[:, None] - centres).min(axis=1)
        chances = (distances / distances.max()) ** 2 if distances.any() else np.ones(len(x))
        centres.append(random.choice(x, p=chances / chances.sum()))
    nearest = np.abs(x[:, None] - np.sort(centres)).argmin(axis=1)
    return _in_order(x, np.maximum(np.bincount(nearest, minlength=count) - _FEWEST_ROWS, 1e-9))


def _on_a_background(x: np.ndarray, count: int, random: Generator) -> list[np.ndarray]:
    """All but one take a stretch each, and the last takes what lies either side of them."""
    stretches = _in_order(x, random.exponential(size=2 * count - 1))
    return [*stretches[1::2], np.concatenate(stretches[::2])]


def _at_random(x: np.ndarray, count: int, random: Generator) -> list[np.ndarray]:
    """A few rows each, since large random groups would all be alike."""
    rows = random.permutation(len(x))[: 2 * _FEWEST_ROWS * count]
    return np.array_split(rows, count)


_FIRST: list[Split] = [_by_location, _by_spread, _by_clusters, _by_clusters]
_LATER: list[Split] = [_on_a_background, _at_random_cuts, _by_clusters, _at_random]
