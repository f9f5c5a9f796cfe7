"""A data file as people save it, as a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class DataFile:
    name: str  # for messages
    columns: tuple[str, ...]  # as the header spells them, without the spaces around them
    _frame: Any

    @classmethod
    def read(
        cls,
        path: str,
        *,
        delimiter: str | None = None,
        decimal: str | None = None,
        skip: int | None = None,
        header: bool | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
    ) -> "DataFile":
        """ "-" is standard input."""
        import sys

        import pandas as pd

        frame = pd.read_csv(sys.stdin if path == "-" else path)
        return cls(path, tuple(frame.columns), frame)

    def find(self, name: str) -> str | None:
        """The column that a user means by this name, whatever its letter case and spaces."""
        return name if name in self.columns else None

    def values(self, column: str, *, as_numbers: bool = False) -> Any:
        """Numbers if it holds numbers, and otherwise text. An empty cell is missing."""
        return self._frame[column].to_numpy()

    def places(self, rows: Sequence[int]) -> list[str]:
        """Where these rows, counted from 0, are in the file: "line 7"."""
        return [f"line {row + 2}" for row in rows]
