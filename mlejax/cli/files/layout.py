"""The table in a grid: its names, its rows, and the checks that each row is one of data."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mlejax.cli.files import headers
from mlejax.cli.files.grid import SAMPLE, Grid
from mlejax.cli.files.values import Cells
from mlejax.errors import DataError

_SUMMARY = re.compile(
    r"((grand|sub)[ -]?)?(totals?|totale|totaal|sum|summe|suma|gesamt|mean|avg|average|median|mittelwert"
    r"|moyenne|st(d|andard)?\.? ?dev\w*)\b.*",
    re.IGNORECASE,
)
_SHORT_SUMMARY = re.compile(r"(sd|se|sem|n|min|max|count)\W*", re.IGNORECASE)  # or a place, or a name
_FEWEST_SUMMED = 6  # fewer values may add up to the next by chance


@dataclass(frozen=True)
class GridTable:
    grid: Grid
    rows: np.ndarray
    columns: tuple[str, ...]
    positions: tuple[int, ...]  # of the columns in the grid
    decimal: str | None
    names_place: str  # that of a header which has a title above it

    def values(self, position: int, as_numbers: bool) -> np.ndarray:
        grid, own = self.grid, self.positions[position]

        def neighbours() -> list[str]:
            others = np.array([other for other in self.positions if other != own], np.intp)
            cells = (grid.starts[self.rows[:SAMPLE], None] + others).ravel()
            return grid.cells[cells if grid.is_typed is None else cells[~grid.is_typed[cells]]].tolist()

        values = Cells(
            self.columns[position],
            grid.column(own, self.rows),
            lambda row: grid.place(self.rows[row]),
            self.decimal,
            grid.delimiter,
            neighbours,
            None if grid.is_typed is None else grid.is_typed[grid.starts[self.rows] + own],
        ).values(as_numbers)
        if values.dtype.kind in "if" and _ends_with_its_sum(values):
            raise DataError(
                f"{grid.quoted(self.rows[-1])} is the sum of column {self.columns[position]!r} above it. "
                "Delete it if it is a total, or move it up if it is data."
            )
        return values

    def places(self, rows: Sequence[int]) -> list[str]:
        return [self.grid.place(self.rows[row]) for row in rows]


def table(grid: Grid, skip: int | None, header: bool | None, decimal: str | None) -> GridTable:
    rows = grid.filled_rows()
    if not len(rows):
        raise DataError(f"It has nothing below --skip {skip}." if skip else "It is empty.")
    top, has_header = headers.located(grid, rows, skip, header)
    first, rows = rows[top], rows[top + has_header :]
    if not len(rows):
        raise DataError(f"It has a header in {grid.place(first)}, but no rows of data.")
    width = int(np.bincount(grid.widths[rows]).argmax())
    names = _names(grid, first, rows, width, header) if has_header else [""] * width
    if len(uneven := rows[grid.widths[rows] != width]):
        raise _uneven(grid, uneven[0], rows[grid.widths[rows] == width][0], is_top=uneven[0] == rows[0])
    positions = tuple(at for at, name in enumerate(names) if name or (grid.column(at, rows) != "").any())
    if has_header:
        _refuse_repeated_header(grid, rows, names)
    _refuse_summary(grid, rows)
    columns = tuple(names[at] or ("x" if len(positions) == 1 else f"column{at + 1}") for at in positions)
    return GridTable(grid, rows, columns, positions, decimal, grid.place(first) if top else "")


def _names(grid: Grid, header: int, rows: np.ndarray, width: int, is_declared: bool | None) -> list[str]:
    """One for each cell of a row, and empty where the header gives none."""
    names = grid.row(header)
    if names[0] == "#" and len(names) == width + 1:  # as NumPy writes a header
        names = names[1:]
    names[0] = names[0].removeprefix("# ")
    even = rows[grid.widths[rows] == width]
    is_too_wide = any((grid.column(at, even) != "").any() for at in range(len(names), width))
    if not is_too_wide and not any(names[width:]):
        return (names + [""] * width)[:width]
    if len(names) == width - 1 and len(even) == len(rows):
        if (is_declared or grid.has_quoted_labels) and len(set(grid.column(0, rows).tolist())) == len(rows):
            return ["", *names]
        raise DataError(
            f"{grid.quoted(header)} has one cell fewer than the rows below it. If it is a title, give "
            f"{grid.skip_to(rows[0])}. If the rows start with unique row names, as from R, give --header. "
            "Otherwise name every column, or give the right --delimiter."
        )
    raise _uneven(grid, rows[grid.widths[rows] != len(names)][0], header, is_top=False, title=header)


def _uneven(grid: Grid, row: int, other: int, is_top: bool, title: int | None = None) -> DataError:
    title = row if is_top else title
    cells = f"{grid.widths[row]} cell{'s' * int(grid.widths[row] != 1)}"
    cure = "" if title is None else f" If {grid.place(title)} is a title, give --skip {grid.numbers[title]}."
    return DataError(
        f"{grid.quoted(row)} has {cells}, but {grid.place(other)} has {grid.widths[other]}. Correct it, "
        f"delete it if it is a note, or give the right --delimiter.{cure}"
    )


def _refuse_repeated_header(grid: Grid, rows: np.ndarray, names: list[str]) -> None:
    for position, name in enumerate(names):
        if name:
            rows = rows[grid.column(position, rows) == name]
    if len(rows) and not all(name[:1].isdigit() for name in names if name):
        raise DataError(f"{grid.quoted(rows[0])} repeats the header. Delete it.")


def _refuse_summary(grid: Grid, rows: np.ndarray) -> None:
    for before, row in pairwise(rows[-13:]):
        position, label = next((at, cell) for at, cell in enumerate(grid.row(row)) if cell)
        # A label that recurs is a level, as in a table of cholesterol.
        is_summary = _SUMMARY.fullmatch(label) or (row > before + 1 and _SHORT_SUMMARY.fullmatch(label))
        if is_summary and (grid.column(position, rows) == label).sum() == 1:
            raise DataError(
                f"{grid.quoted(row)} looks like a summary of the rows above it. Delete it, or give it "
                "another label if it is data."
            )


def _ends_with_its_sum(values: np.ndarray) -> bool:
    above = values[:-1][np.isfinite(values[:-1])].astype(np.float64)
    with np.errstate(all="ignore"):
        is_sum = np.isclose(values[-1], above.sum(), rtol=1e-12, atol=0)
    return bool(
        is_sum and np.count_nonzero(above) >= _FEWEST_SUMMED and abs(values[-1]) > np.abs(above).max()
    )
