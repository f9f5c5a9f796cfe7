"""How a model's data arguments come from a table, where they are not plain columns of numbers.

A reader learns what it needs, such as a factor's levels, from the first table that it meets. A fit keeps the
readers that have learnt, so that new rows are read in the same way.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mlejax.modelling.domains import Labels
from mlejax.modelling.tables import Column, Table, common_length


class Coding:
    """From a column to the numbers that the density is given. This one takes finite numbers as they are."""

    allows_missing = False
    is_an_end = False  # of a range of the response, and so on its scale
    hint = ""  # for a user whose table lacks the column

    @property
    def labels(self) -> Labels | None:
        """The names of the levels or entries, which settle the size of a parameter."""
        return None

    def read(self, table: Table, column: Column, name: str) -> tuple[Self, np.ndarray]:
        return self, table.finite_numbers(column, name)

    def check(self, columns: Mapping[str, np.ndarray], names: Mapping[str, str], table: Table) -> None:
        """Refuses rows in which this column is at odds with others. Both mappings are by argument."""

    def written(self, numbers: np.ndarray) -> Any:
        """The column that `read` would turn into these."""
        return numbers

    def renamed(self, names: Mapping[str, str]) -> Self:
        """For a model whose arguments have these new names."""
        return self

    def of_size(self, size: int) -> Self:
        """As if it had learnt from a column with this many levels or entries."""
        return self


class Computed(ABC):
    """A column that is worked out from others, unless the table already has one of its name."""

    @property
    def labels(self) -> Labels | None:
        """The names of its entries, if it is a matrix."""
        return None

    @property
    def basis(self) -> str:
        """What it has learnt or been told, as text that is equal only if its entries mean the same."""
        return ""

    @abstractmethod
    def sources(self, table: Table) -> list[str]:
        """The columns that it reads."""

    @abstractmethod
    def compute(self, table: Table) -> tuple[Self, Column]: ...

    def holding(self, sources: Table) -> Self:
        """After `compute`, with what it keeps of the columns taken from these copies, and not the user's."""
        return self

    def written(self, name: str, values: Any) -> dict[str, Any]:
        """Columns from which a table would give these values."""
        return {name: values}


@dataclass(frozen=True)
class Stack(Computed):
    """Several columns side by side."""

    names: tuple[str, ...]

    @property
    def labels(self) -> Labels:
        return tuple(map(str, self.names))

    def sources(self, table: Table) -> list[str]:
        return list(self.names)

    def compute(self, table: Table) -> tuple[Self, Column]:
        columns = {name: table.finite_numbers(table[name], name) for name in self.names}
        common_length(columns)
        return self, Column(np.column_stack(np.broadcast_arrays(*columns.values())))

    def written(self, name: str, values: Any) -> dict[str, Any]:
        return dict(zip(self.names, values.T, strict=True))
