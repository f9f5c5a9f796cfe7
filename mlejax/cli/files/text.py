"""Delimited text as a grid. DuckDB finds the delimiter, and `csv`, which skips no row, splits it."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from mlejax.cli.files import database
from mlejax.cli.files.grid import SAMPLE, Grid, flattened, shown
from mlejax.cli.files.numbers import is_number
from mlejax.errors import DataError

_NONE = "\0"  # no text holds it
_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "none": _NONE}
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)  # Excel's first line
_COMMA_NUMBER = re.compile(
    r"(?m)(?:^|(?<=[;|\t ]))[-+]?(\d{1,3}(\.\d{3})+|\d+),\d+([eE][-+]?\d+)?(?=$|[;|\t ])"
)


def read(
    data: bytes, delimiter: str | None, decimal: str | None, skip: int | None, encoding: str | None
) -> Grid:
    text, skipped = _decoded(data, encoding), skip or 0
    if declared := _DECLARED.match(text):
        delimiter, skipped = delimiter or declared[1], max(skipped, 1)
    text = "".join(text.split("\n", min(skipped, len(text) + 1))[skipped:])
    lines = [line[0] for line in islice(re.finditer(r"(?m)^.*\S.*", text), SAMPLE)]
    mark = _named(delimiter) if delimiter is not None else _delimiter(lines, decimal)
    if delimiter is None and decimal is None:
        _refuse_doubtful_commas(lines, mark, text, skipped)
    if mark == _NONE and '\n""\n' in text:
        text = _with_missing_values(text)

    def numbering() -> list[int]:
        reader, starts = _reader(text, mark), [skipped + 1]
        with suppress(csv.Error):  # the last is then the start of the row at fault
            for _ in reader:
                starts.append(skipped + reader.line_num + 1)
        return starts

    try:
        cells, widths = flattened(_reader(text, mark))
    except csv.Error:
        raise DataError(
            f"Line {numbering()[-1]} has a quote that is not closed at the end of its cell, or a cell that "
            "is too long. Correct it, or give the right --delimiter, such as space."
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


def _reader(text: str, delimiter: str) -> Any:
    lines: Iterator[str] = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8")  # smaller than a StringIO
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)


def _delimiter(lines: list[str], decimal: str | None) -> str:
    """DuckDB's choice. It is not shown commas that may be decimal ones, which it would count as columns."""
    import duckdb

    sample = _COMMA_NUMBER.sub("0", re.sub(r'"[^"]*"', "_", "\n".join(lines)))
    options = "quote = '', comment = '', null_padding = true, strict_mode = false, all_varchar = true"
    with database.opened(sample.encode()) as (connection, path), connection:
        try:
            (mark,) = connection.execute(f"SELECT Delimiter FROM sniff_csv({path}, {options})").fetchone()
        except duckdb.Error:
            raise DataError("Its columns could not be made out. Give the --delimiter.") from None
    return mark if mark in (sample.rpartition("\n")[2] if mark == decimal else sample) else _NONE


def _refuse_doubtful_commas(lines: list[str], mark: str, text: str, skipped: int) -> None:
    """Only a header says whether 3,5 is one number or two, and "weight, kg" does not."""
    example = next(filter(_COMMA_NUMBER.fullmatch, lines), None)
    words = [line for line in lines if not is_number(line.strip())]
    is_settled = words and (mark != "," or len(words) > len(lines) / 2 or ", " not in words[-1])
    if example and not is_settled:
        raise DataError(
            f"In line {skipped + text.splitlines().index(example) + 1}, {shown(example)}, a comma may divide "
            "columns or be part of a number. Say which: --delimiter ',' for columns, --decimal ',' for "
            "decimal commas, or --delimiter none --decimal '.' for thousands."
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
