"""Which row of a grid is its header, if any. No row that may be data is taken for a title or a header."""

import re
from statistics import median_high, mode

import numpy as np

from mlejax.cli.file_grid import SAMPLE, Grid
from mlejax.cli.file_numbers import is_number
from mlejax.cli.file_values import is_value
from mlejax.errors import DataError

_WORD = re.compile(r"(?!#[A-Z/0]+[!?])[\W_]*[^\W\d_]")  # unlike "<5", "12 kg", "?" or "#DIV/0!"
_YEAR = re.compile(r"(19|20)\d\d")


def located(grid: Grid, rows: np.ndarray, skip: int | None, header: bool | None) -> tuple[int, bool]:
    """How many of these rows are above the table, and whether the next is a header."""
    head = [grid.row(row) for row in rows[:SAMPLE]]
    top = 0 if skip is not None else _below_title(grid, rows, head, header)
    if skip is None:
        _refuse_later_header(grid, rows[top:], head[top:])
    return top, _is_header(grid, rows[top:], head[top:]) if header is None else header


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _is_wordy(cells: list[str]) -> bool:
    return not any(map(is_value, cells))


def _is_comment(cells: list[str]) -> bool:
    return bool(re.match(r"#+(\s|$)", cells[0])) and not (cells[0] == "#" and any(map(is_number, cells[1:2])))


def _below_title(grid: Grid, rows: np.ndarray, head: list[list[str]], header: bool | None) -> int:
    comments = next((row for row, cells in enumerate(head) if not _is_comment(cells)), 0)
    if header is False:
        return comments
    usual, width = median_high(map(_filled, head)), mode(map(len, reversed(head)))

    def is_data(cells: list[str]) -> bool:
        return not _is_wordy(cells) and 2 * _filled(cells) > usual and not any(cells[width:])

    first_data = next((row for row in range(comments, len(head)) if is_data(head[row])), len(head))
    if first_data == comments:  # the last comment may be a header, as NumPy writes it
        names = head[comments - 1] if comments else []
        names = names[1:] if names[:1] == ["#"] and len(names) > width else names
        return comments - (len(names) == width and _is_wordy(names))

    def fullness(row: int) -> tuple[bool, int, bool]:
        cells = head[row]
        fits = not any(cells[width:])
        is_set_apart = 0 < row == first_data - 1 < len(head) - 1 and (
            rows[row] - rows[row - 1] > 1 == rows[row + 1] - rows[row]
        )
        return fits, _filled(cells) + (cells[0] == ""), is_set_apart  # R leaves the first name empty

    top = max(range(comments, first_data), key=fullness)
    may_be_data = not _is_wordy(head[top]) or any(is_value(cells[0]) for cells in head[comments:top])
    return comments if may_be_data else top


def _is_header(grid: Grid, rows: np.ndarray, head: list[list[str]]) -> bool:
    first, below = head[0], head[1:]
    if _is_wordy(first):
        if _names_the_numbers(first, below[0] if below else []):
            return True
    elif not _may_be_names(first, below):
        return False
    raise DataError(
        f"{grid.quoted(rows[0])} may be a header or data. Say which with --header or --no-header, or give "
        f"--skip {grid.numbers[rows[0]]} if it is a title."
    )


def _names_the_numbers(names: list[str], following: list[str]) -> bool:
    """Unlike a title, or a row of data whose numbers are missing."""
    pairs = list(zip(names, following, strict=False))[names[0] == "" :]  # R leaves the first name empty
    is_named = [bool(_WORD.match(name)) for name, cell in pairs if is_number(cell)]
    return any(map(_WORD.match, names)) and 2 * sum(is_named) >= len(is_named)


def _may_be_names(first: list[str], below: list[list[str]]) -> bool:
    """Whether a row with numbers in it stands out from those below, as "site, 2019, 2020" does."""
    columns = [
        [cells[position] for cells in below if position < len(cells)] for position in range(len(first))
    ]
    if any(
        _WORD.match(cell) and not is_value(cell) and cell not in column
        for cell, column in zip(first, columns, strict=True)
    ):
        return True
    names = [cell for cell in first if cell]
    later = [cell for name, column in zip(first, columns, strict=True) if name for cell in column]
    if len(names) > 1 and all(map(_YEAR.fullmatch, names)):
        return not any(map(_YEAR.fullmatch, later[:1]))
    is_counting = names == [str(position) for position in range(len(names))]  # as pandas names them
    return is_counting and bool(later) and (first[0] == "" or not any(map(str.isdigit, later)))


def _refuse_later_header(grid: Grid, rows: np.ndarray, head: list[list[str]]) -> None:
    """A full row of words, just above numbers, may be the true header or its units."""
    for row in range(1, min(len(head) - 1, 30)):
        cells, following = head[row], head[row + 1]
        is_second = row == 1 and _is_wordy(head[0])
        is_set_apart = rows[row] - rows[row - 1] > 1 == rows[row + 1] - rows[row]
        if (
            (is_second or is_set_apart)
            and cells != head[0]
            and _is_wordy(cells)
            and any(map(_WORD.match, cells))
            and _filled(cells) >= _filled(following)
            and any(cell and is_number(under) for cell, under in zip(cells, following, strict=False))
        ):
            raise DataError(
                f"{grid.quoted(rows[row])} has words where numbers follow. If it is the header, give "
                f"{grid.skip_to(rows[row])}. If it holds units, delete it, and if it is data, correct it."
            )
