"""The header is the fullest row of words above the first row of values. What casts doubt on that is refused.

DuckDB's own verdict cannot serve: it passes over rows of data as a title, and sees no title that is padded.
"""

import re
from statistics import mode

import numpy as np

from mlejax.cli.files.grid import SAMPLE, Grid
from mlejax.cli.files.values import is_value
from mlejax.errors import DataError

_NAME = re.compile(r"(?!#[A-Z/0]+[!?])[\W_]*[^\W\d_]")  # unlike "<5", "12 kg", "?" or "#DIV/0!"


def located(grid: Grid, rows: np.ndarray, skip: int | None, header: bool | None) -> tuple[int, bool]:
    """How many of these rows are above the table, and whether the next is a header."""
    head = [grid.row(row) for row in rows[:SAMPLE]]
    has_value, width = [any(map(is_value, cells)) for cells in head], mode(map(len, reversed(head)))
    whole = [k for k, cells in enumerate(head) if len(cells) == width]
    first_data = next((k for k in whole if has_value[k]), whole[0] + 1)
    above = [k for k in range(first_data) if any(map(_NAME.match, head[k])) and not has_value[k]]
    top = max(above, key=lambda k: (not any(head[k][width:]), _filled(head[k]), k), default=0)
    is_data_above = any(is_value(cells[0]) for cells in head[:top])  # ragged, and so to be refused
    top = 0 if skip is not None or header is False or is_data_above else top
    if skip is None:
        _refuse_rival(grid, rows, head, top)
    if header is None and _is_doubtful(head[top], head[top + 1 :]):
        raise DataError(
            f"{grid.quoted(rows[top])} may be a header or data. Say which with --header or --no-header, or "
            f"give --skip {grid.numbers[rows[top]]} if it is a title."
        )
    return top, not has_value[top] if header is None else header


def _filled(cells: list[str]) -> int:
    return 1 + sum(map(bool, cells[1:]))  # R leaves the first name empty


def _is_doubtful(first: list[str], below: list[list[str]]) -> bool:
    if not any(map(is_value, first)):
        names = [name for name, cell in zip(first, (below or [[]])[0], strict=False) if is_value(cell)]
        return not any(map(_NAME.match, first)) or 2 * sum(map(bool, map(_NAME.match, names))) < len(names)
    # pandas names columns 0, 1, 2 and so on.
    is_counting = [cell for cell in first if cell] == [str(k) for k in range(len(first) - (first[0] == ""))]
    return is_counting and bool(below) and (first[0] == "" or not any(row[0].isdigit() for row in below))


def _refuse_rival(grid: Grid, rows: np.ndarray, head: list[list[str]], top: int) -> None:
    """Another full row of words: one that touches the header from above, or that starts a block below it."""
    is_apart = np.diff(rows[: len(head)], prepend=-1) > 1
    is_full = [not any(map(is_value, cells)) and _filled(cells) >= _filled(head[top]) for cells in head]
    rivals = [top] * bool(top and is_full[top - 1] and not is_apart[top] and head[top - 1][0][:1] != "#")
    rivals += [k for k in range(top + 1, len(head) - 1) if is_full[k] and is_apart[k] and not is_apart[k + 1]]
    for k in rivals:
        if k + 1 < len(head) and any(map(is_value, head[k + 1])) and any(map(_NAME.match, head[k])):
            raise DataError(
                f"{grid.quoted(rows[k])} has words where numbers follow. If it is the header, give "
                f"{grid.skip_to(rows[k])}. If it holds units, delete it, and if it is data, correct it."
            )
