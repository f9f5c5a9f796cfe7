"""Numbers as people write them, with either decimal mark."""

import re
from contextlib import suppress

import numpy as np

OTHER = {".": ",", ",": "."}
EITHER_WAY = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 and 1.234

_GROUPING = "'\u2019\u00a0\u2009\u202f"  # a plain space may divide columns, so it is not among them
_NUMBER = {
    mark: re.compile(
        rf"[-+\u2212]?(([1-9]\d{{0,2}}([{other}{_GROUPING}]\d{{3}})+([{mark}]\d*)?)"
        rf"|(\d+([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?|(?ai:inf|infinity))"
    )
    for mark, other in OTHER.items()
}
_PLAIN = {
    mark: str.maketrans({mark: ".", "\u2212": "-", **dict.fromkeys(other + _GROUPING)})
    for mark, other in OTHER.items()
}


def is_number(cell: str, marks: str = ".,") -> bool:
    return any(_NUMBER[mark].fullmatch(cell) for mark in marks)


def holds(cells: np.ndarray, character: str) -> np.ndarray:
    return np.strings.find(cells, character) >= 0


def parsed(cells: np.ndarray, mark: str) -> np.ndarray | None:
    """The cells as floats, with this decimal mark, if every one is a number."""
    if not all(is_number(cell, mark) for cell in cells[:20]):
        return None
    if not (holds(cells, OTHER[mark]).any() or holds(cells, "_").any()):  # Python would read 1_2 as 12
        with suppress(ValueError), np.errstate(over="ignore"):
            return (cells if mark == "." else np.strings.replace(cells, ",", ".")).astype(np.float64)
    items = cells.tolist()
    if not all(map(_NUMBER[mark].fullmatch, items)):
        return None
    return np.array([float(item.translate(_PLAIN[mark])) for item in items])


def marks_shown(cells: list[str]) -> set[str]:
    """The decimal marks of those cells that can be read in only one way."""
    return {
        mark
        for cell in cells
        for mark, other in OTHER.items()
        if is_number(cell, mark) and not is_number(cell, other)
    }
