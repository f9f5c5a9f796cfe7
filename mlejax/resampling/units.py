"""What a resample draws with replacement: single observations, or clusters of rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mlejax.errors import DataError
from mlejax.modelling.data import Data
from mlejax.modelling.model import Model
from mlejax.modelling.parts import qualified
from mlejax.modelling.weights import observations


class Part(NamedTuple):
    """One data set of a joint model, or the whole of any other."""

    rows: np.ndarray  # among all the terms
    columns: tuple[str, ...]  # those that have rows
    is_histogram: bool  # whose bins must stay where they are

    @classmethod
    def all_of(cls, model: Model, data: Data) -> list["Part"]:
        if not model.parts:
            names = tuple(name for name, values in data.columns.items() if values.ndim)
            return [cls(np.arange(data.rows or 0), names, bool(model.counts))]
        parts, first = [], 0
        for name, own in model.parts.models.items():
            ((rows, names, is_histogram),) = cls.all_of(own, data.part(name))
            parts.append(cls(first + rows, tuple(qualified(name, each) for each in names), is_histogram))
            first += len(rows)
        return parts


@dataclass(frozen=True, eq=False)
class Units:
    of_row: np.ndarray  # each row's unit
    sizes: np.ndarray  # the identical observations that each stands for; 1 for a cluster
    strata: list[np.ndarray]  # the units that are drawn among each other
    parts: list[Part]
    are_rows: bool  # that count alike, so that a resample is a plain table of as many rows

    @classmethod
    def of(cls, model: Model, data: Data, clusters: np.ndarray | None) -> "Units":
        """A joint model's parts are resampled apart, unless a cluster reaches into two."""
        parts, counts = Part.all_of(model, data), observations(model, data)
        of_row = np.arange(data.rows or 0) if clusters is None else np.asarray(clusters)
        sizes = counts if clusters is None and counts is not None else np.ones(of_row.max() + 1)
        strata = [np.unique(of_row[part.rows]) for part in parts]
        if sum(map(len, strata)) > len(sizes):
            strata = [np.arange(len(sizes))]
        if any(sizes[each].sum() < 2 for each in strata):
            unit = "observation" if clusters is None else "cluster"
            raise DataError(f"A data set has a single {unit}, so resampling says nothing of how they vary.")
        are_rows = clusters is None and not (data.weights or any(part.is_histogram for part in parts))
        return cls(of_row, sizes, strata, parts, are_rows)

    def draw(self, seed: int, indices: range) -> tuple[np.ndarray, np.ndarray | None]:
        """For each replicate, the row that stands in each place, and the factor on its term if not 1."""
        if self.are_rows:
            return self._picks(seed, indices), None
        factors = (self._counts(seed, indices) / np.maximum(self.sizes, 1))[:, self.of_row]
        return self.with_stand_ins(factors > 0), factors

    def with_stand_ins(self, is_drawn: np.ndarray) -> np.ndarray:
        """Rows that were drawn replace the others, which may be impossible at the new estimates."""
        positions = np.tile(np.arange(len(self.of_row)), (len(is_drawn), 1))
        for rows in (part.rows for part in self.parts if not part.is_histogram):
            stays = is_drawn[:, rows]
            turns = np.cumsum(~stays, axis=1) % np.maximum(stays.sum(axis=1, keepdims=True), 1)
            others = np.take_along_axis(np.argsort(~stays, axis=1, kind="stable"), turns, axis=1)
            positions[:, rows] = np.where(stays, rows, rows[others])
        return positions

    def columns(self, data: Data, positions: np.ndarray) -> dict[str, np.ndarray]:
        """Those that have rows, for each row of `positions`."""
        columns: dict[str, np.ndarray] = {}
        for part in self.parts:
            own = positions if len(self.parts) == 1 else positions[:, part.rows] - part.rows[0]
            columns |= {name: data.columns[name][own] for name in part.columns}
        return columns

    def influences(self, by_row: np.ndarray) -> np.ndarray:
        """One observation's or cluster's share of these rows of numbers, less the mean in its stratum."""
        totals = np.zeros((len(self.sizes), by_row.shape[1]))
        np.add.at(totals, self.of_row, by_row)
        each = totals / np.maximum(self.sizes, 1)[:, None]
        for units in self.strata:
            each[units] -= np.average(each[units], axis=0, weights=self.sizes[units])
        return each

    @cached_property
    def _are_single(self) -> bool:
        return bool((self.sizes == 1).all())

    def _picks(self, seed: int, indices: range) -> np.ndarray:
        """Replicate i reads its own stretch of one stream."""
        stream = np.random.PCG64(seed).advance(indices.start * len(self.sizes))
        shares = np.random.Generator(stream).random((len(indices), len(self.sizes)))
        if len(self.strata) == 1:
            return (shares * len(self.sizes)).astype(int)
        return np.hstack([units[(shares[:, units] * len(units)).astype(int)] for units in self.strata])

    def _counts(self, seed: int, indices: range) -> np.ndarray:
        counts = np.zeros((len(indices), len(self.sizes)))
        if self._are_single:
            picks = self._picks(seed, indices) + len(self.sizes) * np.arange(len(indices))[:, None]
            return np.bincount(picks.ravel(), minlength=counts.size).reshape(counts.shape)
        for own, index in zip(counts, indices, strict=True):
            random = np.random.default_rng([seed, index])
            for units in self.strata:
                total = self.sizes[units].sum()
                own[units] = random.multinomial(int(total), self.sizes[units] / total)
        return counts
