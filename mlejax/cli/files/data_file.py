"""A data file as people save it, as a table."""

import gzip
import sys
import unicodedata
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from mlejax.cli.files import layout, parquet, sheets, text
from mlejax.errors import DataError, listing, suggestion

_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class _Table(Protocol):
    @property
    def columns(self) -> tuple[str, ...]: ...

    def values(self, position: int, as_numbers: bool) -> np.ndarray: ...

    def places(self, rows: Sequence[int]) -> list[str]: ...


@dataclass(frozen=True)
class DataFile:
    name: str  # for messages
    columns: tuple[str, ...]  # as the header spells them, without the spaces around them
    _table: _Table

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
        """The path "-" is standard input. The contents say whether it is text, a workbook or Parquet."""
        if decimal not in (None, ".", ","):
            raise DataError(f"--decimal must be '.' or ',', not {decimal!r}.")
        if skip is not None and skip < 0:
            raise DataError(f"--skip must be 0 or more, not {skip}.")
        name = "standard input" if path == "-" else path
        try:
            data = _contents(path)
            table: _Table
            if data.startswith(_PARQUET) and b"\0" in data:
                _refuse("Parquet", delimiter=delimiter, skip=skip, sheet=sheet, encoding=encoding)
                table = parquet.read(data, decimal)
            elif data.startswith(_WORKBOOKS):
                _refuse("a workbook", delimiter=delimiter, encoding=encoding)
                table = layout.table(sheets.read(data, sheet, skip), skip, header, decimal)
            else:
                _refuse("text", sheet=sheet)
                if path.lower().removesuffix(".gz").endswith(".tsv") and b"\t" in data:
                    delimiter = delimiter or "tab"
                grid = text.read(data, delimiter, decimal, skip, encoding)
                table = layout.table(grid, skip, header, decimal)
        except DataError as error:
            raise DataError(f"Cannot read {name if path == '-' else repr(name)}. {error}") from None
        return cls(name, table.columns, table)

    def find(self, name: str) -> str | None:
        """The column that a user means by this name, whatever its letter case and spaces."""
        if name.strip() in self.columns:
            return name.strip()
        alike = list(dict.fromkeys(column for column in self.columns if _folded(column) == _folded(name)))
        if len(alike) > 1:
            raise DataError(f"{name!r} could be any of {listing(map(repr, alike))}. Spell it exactly.")
        return alike[0] if alike else None

    def values(self, column: str, *, as_numbers: bool = False) -> Any:
        """Numbers if it holds numbers, and otherwise text. A missing number is NaN, and missing text None."""
        found = self.find(column)
        positions = [position for position, name in enumerate(self.columns) if name == found]
        if not positions:
            raise DataError(self.lacks(column))
        if len(positions) > 1:
            numbers = listing(position + 1 for position in positions)
            raise DataError(f"Columns {numbers} have the same name, {found!r}. Give each its own.")
        return self._table.values(positions[0], as_numbers)

    def lacks(self, column: str) -> str:
        hint = suggestion(column, self.columns)
        if not hint and (place := getattr(self._table, "names_place", "")):
            hint = f" The table was taken to start in {place}. If not, give --skip 0, or the --delimiter."
        elif self.columns[0] in ("x", "column1"):
            hint = " If the first row holds the names, give --header."
        elif len(self.columns) == 1 and column.casefold() in self.columns[0].casefold():
            hint = " If that is several columns, give the --delimiter, such as space."
        return f"There is no column {column!r}, only {listing(map(repr, self.columns), 12)}.{hint}"

    def places(self, rows: Sequence[int]) -> list[str]:
        """Where these rows, counted from 0, are in the file: "line 7"."""
        return self._table.places(rows)


def _contents(path: str) -> bytes:
    if path != "-" and Path(path).is_dir():
        raise DataError("It is a folder. Name a file in it.")
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        return gzip.decompress(data) if data.startswith(_GZIP) else data
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"{getattr(error, 'strerror', None) or error}.") from None


def _refuse(kind: str, **options: object) -> None:
    if given := [f"--{option}" for option, value in options.items() if value is not None]:
        raise DataError(f"It is {kind}, so {listing(given)} cannot apply.")


def _folded(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())
