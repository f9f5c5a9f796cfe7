"""Delimited text as a grid. DuckDB proposes the delimiter, and `csv`, which skips no row, splits it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from mlejax.cli import file_duckdb
from mlejax.cli.file_grid import SAMPLE, Grid, flattened, shown
from mlejax.cli.file_numbers import is_number
from mlejax.errors import DataError

_NONE = "\0"  # no text holds it
_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "none": _NONE}
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)  # Excel's first line
_SPACED_THOUSANDS = re.compile(r"[-+]?\d{1,3}( \d{3})+([.,]\d+)?")


def read(
    data: bytes, delimiter: str | None, decimal: str | None, skip: int | None, encoding: str | None
) -> Grid:
    text, skipped = _decoded(data, encoding), skip or 0
    if declared := _DECLARED.match(text):
        delimiter, skipped = delimiter or declared[1], max(skipped, 1)
    text = "".join(text.split("\n", min(skipped, len(text) + 1))[skipped:])
    lines = [line[0] for line in islice(re.finditer(r"(?m)^.*\S.*", text), SAMPLE)]
    mark = _named(delimiter) if delimiter is not None else _delimiter(lines, decimal, text, skipped)
    if '\n""\n' in text and not _even_rows("\n".join(lines), mark):
        text = _with_missing_values(text)

    def numbering() -> list[int]:
        reader, starts = _reader(text, mark), [skipped + 1]
        with suppress(csv.Error):  # the last is then the start of the row at fault
            for _ in reader:
                starts.append(skipped + reader.line_num + 1)
        return starts

    try:
        cells, widths = flattened(_reader(text, mark))
    except csv.Error as error:
        raise DataError(
            f"Line {numbering()[-1]} has a quote that is not closed at the end of its cell, or a cell that "
            f"is too long ({str(error)!r}). Correct it, or give the right --delimiter."
        ) from None
    is_quoted = all(line.startswith('"') for line in lines)
    grid = Grid(cells, widths, numbering, delimiter=mark, has_quoted_labels=is_quoted)
    if len(widths) < text.count("\n") + (not text.endswith("\n")):
        _refuse_swallowed_rows(grid, _reader(text, mark), mark)
    return grid


def _decoded(data: bytes, encoding: str | None) -> str:
    cure = (
        "If it is text, give its --encoding: often cp1252 from Windows, or utf-16 for Excel's Unicode text. "
        "The other forms that can be read are xlsx and Parquet."
    )
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding or "utf-8").read().removeprefix("\ufeff")
    except LookupError:
        raise DataError(f"--encoding {encoding!r} is not a known encoding of text.") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise DataError(f"Line {line} is not {encoding or 'UTF-8'} text. {cure}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise DataError(f"Line {line} holds a NUL character, as a binary file does. {cure}")
    return text


def _with_missing_values(text: str) -> str:
    """In a lone column pandas writes one as "", which is no blank row. Below a title, it is."""
    numbers = re.search(r'(?m)^(""\n)*[-+\d.,eE"]*\d"?$', text)
    start = numbers.start() if numbers else len(text)
    return text[:start] + re.sub(r'(?m)^""$', "NA", text[start:])


def _named(delimiter: str) -> str:
    mark = _NAMED.get(delimiter.lower(), delimiter)
    if len(mark) != 1 or mark in '"\r\n':
        raise DataError(f"--delimiter must be one character, tab, space or none, not {delimiter!r}.")
    return mark


def _reader(text: str, delimiter: str, strict: bool = True) -> Any:
    lines: Iterator[str] = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8")  # smaller than a StringIO
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _delimiter(lines: list[str], decimal: str | None, text: str, skipped: int) -> str:
    lines = [line for line in lines if not line.startswith("# ")] or lines
    sample = "\n".join(lines)
    proposed = _sniffed(sample) if re.search(r"[;\t|]", sample) else ","
    # One semicolon in a title is enough for the sniffer, so its answer must do as well as commas.
    best = max(proposed, ",", key=lambda delimiter: _even_rows(sample, delimiter))
    if best != "," and _even_rows(sample, best):
        return best
    if _commas_are_in_numbers(lines, decimal, text, skipped):
        return " " if _has_spaced_columns(lines) else _NONE
    return " " if not _even_rows(sample, ",") and _has_spaced_columns(lines) else ","


def _sniffed(sample: str) -> str:
    """It answers "," if nothing else divides the rows."""
    import duckdb

    # It would count decimal commas as columns, and doubled quotes make it give up.
    plain = re.sub(r'"[^"]*"|,', "_", sample)
    with file_duckdb.opened(plain.encode()) as (connection, path), connection:
        options = "quote = '', comment = '', null_padding = true, strict_mode = false, all_varchar = true"
        try:
            return connection.execute(f"SELECT Delimiter FROM sniff_csv({path}, {options})").fetchone()[0]
        except duckdb.Error:
            return ","


def _even_rows(sample: str, delimiter: str) -> int:
    """How many rows it divides alike, or 0 if it leaves most of them whole."""
    widths: Counter[int] = Counter()
    with suppress(csv.Error):  # reading the whole file will say where
        widths.update(map(len, _reader(sample, delimiter, strict=False)))
    whole = widths.pop(1, 0)
    return max(widths.values(), default=0) if widths.total() >= whole else 0


def _has_spaced_columns(lines: list[str]) -> bool:
    divided = [line.strip() for line in lines if re.search(r"\S[ \t]+\S", line)]
    numeric = [line for line in divided if any(map(is_number, line.split()))]
    return 2 * len(numeric) >= len(lines) > 0 and not all(map(_SPACED_THOUSANDS.fullmatch, numeric))


def _commas_are_in_numbers(lines: list[str], decimal: str | None, text: str, skipped: int) -> bool:
    """Whether 3,5 is one number, and not two. The header says, and otherwise the user must."""
    numeric = [line for line in lines if all(map(is_number, line.split()))]
    example = next((line for line in numeric if "," in line), None)
    if example is None or 2 * len(numeric) < len(lines) or re.search(r",\s", example):
        return False
    if decimal == ",":
        return True
    above = lines[: lines.index(numeric[0])]
    if not above:
        if any("," in line for line in set(lines) - set(numeric)):
            return False
    elif "," not in above[-1]:
        labels = [line.partition(",")[0] for line in numeric]
        if len(labels) == 1 or labels != [str(row + 1) for row in range(len(labels))]:  # not R's row names
            return True
    elif ", " not in above[-1]:  # unlike "weight, kg"
        return False
    number = skipped + text.split("\n").index(example) + 1
    raise DataError(
        f"In line {number}, {shown(example)}, a comma may divide columns or be part of a number. "
        "Say which: --delimiter ',' for columns, --decimal ',' for decimal commas, or --delimiter none "
        "--decimal '.' for thousands."
    )


def _refuse_swallowed_rows(grid: Grid, rows: Iterator[list[str]], delimiter: str) -> None:
    """Two stray quotes, such as ditto marks, make one cell of all the rows between them."""
    for row, cells in enumerate(rows):
        for cell in cells:
            has_whole_rows = "\n" in cell and cell.count(delimiter) >= cell.count("\n") * (len(cells) - 1)
            if has_whole_rows and any(map(is_number, cell.replace(delimiter, " ").split())):
                raise DataError(
                    f"Line {grid.numbers[row]} opens a quote that runs over what look like rows of data: "
                    f"{shown(cell)}. Remove the stray quote."
                )
