"""Columns that hold the ends of intervals."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mlejax.compose.building import scalar_support
from mlejax.errors import DataError, ModelError
from mlejax.families.angles import Circle
from mlejax.modelling.domains import Integers, Interval
from mlejax.modelling.model import Model
from mlejax.modelling.readers import Coding
from mlejax.modelling.tables import Column, Table

UPPER = "(upper)"  # no user's argument has such a name
_AS_GOOD_AS_INFINITE = 1e150  # its square overflows

Columns = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class End(Coding):
    """A missing end is an open one."""

    open_end: float
    allows_missing = is_an_end = True

    def read(self, table: Table, column: Column, name: str) -> tuple[Self, np.ndarray]:
        numbers = table.numbers(column, name)
        if numbers.ndim > 1:
            raise DataError(
                f"Column {name!r} must have one number in each row, not the shape {numbers.shape}."
            )
        is_open = np.isnan(numbers) | (np.sign(self.open_end) * numbers >= _AS_GOOD_AS_INFINITE)
        return self, np.where(is_open, self.open_end, numbers)


@dataclass(frozen=True)
class UpperEnd(End):
    lower: str  # the argument that holds the other end

    def check(self, columns: Columns, names: Mapping[str, str], table: Table) -> None:
        lower, upper = np.broadcast_arrays(columns[self.lower], columns[UPPER])
        if (is_reversed := (lower > upper) | (lower == np.inf) | (upper == -np.inf)).any():
            raise DataError(
                f"The ends are reversed in {table.rows_named(is_reversed)}: {names[self.lower]!r} is "
                f"{lower[is_reversed][0]:g} and {names[UPPER]!r} is {upper[is_reversed][0]:g}. The response "
                "holds the lower end. Leave an open end missing, or make it -inf below and inf above."
            )


def ordered_support(model: Model, who: str) -> Interval | Integers | None:
    """The support, if any, of a model whose response can lie above or below an end."""
    if isinstance(support := scalar_support(model, who), Circle):
        raise ModelError(
            f"{who} needs values on a line, but angles have no order. Write the density as an ml.Model with "
            "one turn for its support, such as ml.interval(0, 2 * math.pi)."
        )
    return support


def column_name(option: str, name: Any) -> str:
    if not isinstance(name, str):
        raise ModelError(f"{option} must be the name of a column of the data, not a {type(name).__name__}.")
    return name


def values_within(model: Model, lower: np.ndarray, upper: np.ndarray, share: Any = 0.5) -> np.ndarray:
    """Values to take a start from: a share of the way along each interval, or at its only end."""
    with np.errstate(invalid="ignore"):
        x = np.where(
            np.isinf(lower), upper, np.where(np.isinf(upper), lower, lower + share * (upper - lower))
        )
    support: Any = model.support
    if isinstance(support, Integers):
        x = np.ceil(x)
    is_usable = np.isfinite(x)
    if support and not isinstance(support, Integers):
        is_usable &= (support.lower < x) & (x < support.upper)
    return np.where(is_usable, x, np.quantile(x[is_usable], 0.5, method="lower") if is_usable.any() else 1.0)
