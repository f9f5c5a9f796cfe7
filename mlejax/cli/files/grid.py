"""The cells of a text file or a sheet, before any is known to be a title, a name or a number."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

import numpy as np

TEXT = np.dtypes.StringDType()
SAMPLE = 200  # rows that are looked at one by one


@dataclass(frozen=True)
class Grid:
    cells: np.ndarray  # of every row in turn, without the spaces around them
    widths: np.ndarray
    numbering: Callable[[], Sequence[int]]  # the line or sheet row at which each row starts
    unit: str = "line"
    delimiter: str | None = None
    is_typed: np.ndarray | None = None  # the cells that a sheet holds as numbers
    has_quoted_labels: bool = False  # every line starts with a quote

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.widths) - self.widths

    @cached_property
    def numbers(self) -> Sequence[int]:
        return self.numbering()

    def filled_rows(self) -> np.ndarray:
        filled_so_far = np.concatenate([[0], np.cumsum(self.cells != "")])
        return np.flatnonzero(filled_so_far[self.starts + self.widths] > filled_so_far[self.starts])

    def row(self, row: int) -> list[str]:
        return self.cells[self.starts[row] : self.starts[row] + self.widths[row]].tolist()

    def column(self, position: int, rows: np.ndarray) -> np.ndarray:
        return self.cells[self.starts[rows] + position]

    def place(self, row: int) -> str:
        return f"{self.unit} {self.numbers[row]}"

    def quoted(self, row: int) -> str:
        """The start of a sentence about a row: "Line 3, 'a, b',"."""
        return f"{self.place(row).capitalize()}, {shown(' | '.join(filter(None, self.row(row))))},"

    def skip_to(self, row: int) -> str:
        return f"--skip {self.numbers[row] - 1}"


def flattened(rows: Iterable[list[str]]) -> tuple[np.ndarray, np.ndarray]:
    """Cells and widths. Rows go in batches, since Python's strings take several times NumPy's room."""
    rows, cells = iter(rows), [np.array([], TEXT)]
    widths: list[int] = []
    while batch := list(islice(rows, 500)):
        widths += map(len, batch)
        cells.append(np.array(list(map(str.strip, chain.from_iterable(batch))), TEXT))
    return np.concatenate(cells), np.array(widths, np.intp)


def shown(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")
