"""A column of cells as numbers, truth values or text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from mlejax.cli.files.grid import shown
from mlejax.cli.files.numbers import EITHER_WAY, OTHER, holds, is_number, marks_shown, parsed
from mlejax.errors import DataError

MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"})
UNCALCULATED = "#FORMULA?"  # stands for a formula that was saved without its value
# Among words these may be levels.
_MISSING_NUMBERS = MISSING | {"na", "NAN", "N/a", "Null", "None", ".", "\\N"}
_MOST_LEVELS = 100  # more are labels, which may differ by case alone
_GENOTYPE = re.compile(r"(([a-z])\2)+")  # AA and Aa are meant to differ
_TRUTH = {"true": 1.0, "false": 0.0}
# These may be levels, unless a number is wanted.
_YES_AND_NO = dict.fromkeys(["t", "yes", "wahr", "vrai"], 1.0) | dict.fromkeys(
    ["f", "no", "falsch", "faux"], 0.0
)
_NO_SYMBOLS = str.maketrans("", "", "%$€£¥ ")


def is_value(cell: str) -> bool:
    """Whether it is something that no one would call a column."""
    return cell != "" and (is_number(cell) or cell.lower() in _TRUTH or cell in {*MISSING, UNCALCULATED})


@dataclass(frozen=True)
class Cells:
    name: str
    texts: np.ndarray
    place: Callable[[int], str]
    decimal: str | None  # as the user gave it
    delimiter: str | None = None
    neighbours: Callable[[], list[str]] = list  # some cells of the other columns
    is_typed: np.ndarray | None = None  # held as numbers by the file, so that no mark is in doubt

    def values(self, as_numbers: bool) -> np.ndarray:
        is_present = ~_is_among(self.texts, _MISSING_NUMBERS)
        is_typed = np.zeros_like(is_present) if self.is_typed is None else self.is_typed
        rows = np.flatnonzero(is_present & ~is_typed)
        written = self if len(rows) == len(self.texts) else self._only(rows)
        numbers = np.full(len(self.texts), np.nan)
        numbers[is_typed] = self.texts[is_typed].astype(np.float64)
        if (read := written._numbers()) is not None:
            numbers[rows] = read
            return self._whole_if_possible(numbers)
        counts = Counter(written.texts.tolist())
        if UNCALCULATED in counts:
            place = self.place(self.texts.tolist().index(UNCALCULATED))
            raise DataError(
                f"Column {self.name!r} has a formula with no value in {place}. Open the workbook in a "
                "spreadsheet, calculate it and save it."
            )
        truth = _TRUTH | _YES_AND_NO if as_numbers else _TRUTH
        if not is_typed.any() and all(text.lower() in truth for text in counts):
            numbers[rows] = [truth[text.lower()] for text in written.texts.tolist()]
            return numbers.astype(bool) if is_present.all() else numbers
        numeric = sum(count for text, count in counts.items() if is_number(text.translate(_NO_SYMBOLS)))
        if as_numbers or 2 * (numeric + is_typed.sum()) > is_present.sum():
            raise written._stray()
        return self._words()

    def _only(self, rows: np.ndarray) -> "Cells":
        return replace(self, texts=self.texts[rows], place=lambda row: self.place(int(rows[row])))

    def _cell(self, row: int) -> str:
        return f"{shown(self.texts[row])} in {self.place(row)}"

    def _numbers(self) -> np.ndarray | None:
        if self.decimal:
            return parsed(self.texts, self.decimal)
        mark, numbers = ".", parsed(self.texts, ".")
        if numbers is None:
            mark, numbers = ",", parsed(self.texts, ",")
        if numbers is None:
            return None
        is_marked = {character: holds(self.texts, character) for character in OTHER}
        for character in OTHER:  # the reading is in doubt if every cell with some mark is like 1,234
            rows = np.flatnonzero(is_marked[character])
            if not len(rows) or not EITHER_WAY.fullmatch(self.texts[rows[0]]):
                continue
            if not is_marked[OTHER[character]].any() and self._is_decimal(character):
                as_decimal = numbers if character == mark else parsed(self.texts, character)
                return numbers if as_decimal is None else as_decimal
            if all(map(EITHER_WAY.fullmatch, self.texts[rows].tolist())):
                raise DataError(
                    f"Column {self.name!r} holds {self._cell(rows[0])}, where {character!r} may mark "
                    f"decimals or thousands. Give --decimal '{character}' for decimals, or "
                    f"--decimal '{OTHER[character]}' for thousands."
                )
        return numbers

    def _is_decimal(self, mark: str) -> bool:
        """Whether the rest of the file shows that this mark, in a cell like 1,234, is a decimal one."""
        if others := marks_shown(self.neighbours()):
            return others == {mark}
        if mark == "," or self.delimiter == ";":
            return False
        is_hundreds = np.strings.isdigit(self.texts) & (np.strings.str_len(self.texts) == 3)  # 980 and 1.020
        return (self.delimiter == "," and bool(self.neighbours())) or not is_hundreds.any()

    def _whole_if_possible(self, numbers: np.ndarray) -> np.ndarray:
        if not (np.isfinite(numbers).all() and (numbers == np.rint(numbers)).all()):
            return numbers
        if np.abs(numbers).max() < 2**53:
            return numbers.astype(np.int64)
        with suppress(ValueError, OverflowError):  # long labels, which floats would merge
            return self.texts.astype(np.int64)
        return numbers

    def _stray(self) -> DataError:
        texts = self.texts.tolist()

        def first_unread(marks: str) -> int | None:
            return next((row for row, text in enumerate(texts) if not is_number(text, marks)), None)

        if (row := first_unread(".,")) is not None:
            cure = "Correct the cell, or leave it empty if it is missing. Delete a row that is not data."
            if re.search(r"\d[ \t;|]+[-+]?\d", texts[row]):
                cure = (
                    "If that is several columns, give the --delimiter, such as space. Otherwise correct it."
                )
            return DataError(f"Column {self.name!r} holds {self._cell(row)}, which is not a number. {cure}")
        if self.decimal:
            return DataError(
                f"Column {self.name!r} holds {self._cell(first_unread(self.decimal) or 0)}, which is not a "
                f"number with --decimal '{self.decimal}'."
            )
        point, comma = (self._cell(first_unread(mark) or 0) for mark in ",.")
        return DataError(f"Column {self.name!r} has two decimal marks: {point}, and {comma}. Use only one.")

    def _words(self) -> np.ndarray:
        texts = self.texts.tolist()
        counts = Counter(texts)
        levels = {text: None if text in MISSING else unicodedata.normalize("NFC", text) for text in counts}
        usual: dict[str, str] = {}
        for text, _ in counts.most_common() if len(counts) <= _MOST_LEVELS else ():
            if levels[text] is None:
                continue
            plain = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
            other = usual.setdefault(plain, text)
            if levels[text] != levels[other] and not _GENOTYPE.fullmatch(plain):
                raise DataError(
                    f"Column {self.name!r} holds {self._cell(texts.index(text))}, but {shown(other)} "
                    "elsewhere, and they would be two levels. Spell them alike, or clearly apart."
                )
        return np.array([levels[text] for text in texts], object)


def _is_among(texts: np.ndarray, words: frozenset[str]) -> np.ndarray:
    return np.fromiter(map(words.__contains__, texts.tolist()), bool, len(texts))
