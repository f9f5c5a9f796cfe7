"""A sheet of a workbook as a grid."""

import io
import re
import zipfile
import zlib
from typing import Any
from xml.etree import ElementTree

import numpy as np

from mlejax.cli.files.grid import SAMPLE, Grid, flattened
from mlejax.cli.files.values import UNCALCULATED, is_value
from mlejax.errors import DataError, listing, suggestion

_DAMAGED = (zipfile.BadZipFile, zlib.error, NotImplementedError, ElementTree.ParseError)
_FORMULA = re.compile(
    rb'<c r="([A-Z]+)(\d+)"([^>]*)>\s*<f[^>]*?(?:/>|>[^<]*</f>)\s*(?:<v ?/>|<v>([^<]*)</v>)?\s*</c>'
)


def read(data: bytes, sheet: str | None, skip: int | None) -> Grid:
    import python_calamine

    try:
        book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        name = _only_sheet(book) if sheet is None else _named_sheet(book, sheet)
        rows, formulas = _rows(book, name), _uncalculated(data, name)
    except (python_calamine.CalamineError, *_DAMAGED):
        raise DataError(
            "It is an archive, or a workbook that is damaged or has a password. Save it as xlsx or CSV."
        ) from None
    for row, column in formulas:
        rows += [[] for _ in range(row + 1 - len(rows))]
        rows[row] += [""] * (column + 1 - len(rows[row]))
        rows[row][column] = UNCALCULATED
    skip, width = skip or 0, max(map(len, rows), default=0)
    rows = [row + [""] * (width - len(row)) for row in rows[skip:]]
    margin = next((column for column in range(width) if any(row[column] != "" for row in rows)), 0)
    cells, widths = flattened(list(map(_text, row[margin:])) for row in rows)
    is_typed = np.array([type(cell) in (int, float) for row in rows for cell in row[margin:]], bool)
    return Grid(cells, widths, lambda: range(skip + 1, skip + 1 + len(rows)), "row", is_typed=is_typed)


def _rows(book: Any, name: str, most: int | None = None) -> list[list[Any]]:
    """From the first row and column of the sheet, or the first few from where its cells start."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    return sheet.to_python(skip_empty_area=most is not None, nrows=most, preserve_errors=True)


def _holds_values(rows: list[list[Any]]) -> bool:
    """Unlike a sheet that is empty, or has only notes."""
    return any(is_value(_text(cell).strip()) for row in rows for cell in row)


def _only_sheet(book: Any) -> str:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    names = [
        sheet.name
        for sheet in book.sheets_metadata
        if (sheet.typ, sheet.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    ]
    if len(names) > 1:
        names = [name for name in names if _holds_values(_rows(book, name, SAMPLE))] or names
    if len(names) > 1:
        raise DataError(f"It has the sheets {listing(map(repr, names), 12)}. Choose one with --sheet.")
    if not names:
        raise DataError("It is empty.")
    return names[0]


def _named_sheet(book: Any, sheet: str) -> str:
    names = book.sheet_names
    for name in names:  # Excel does not tell them apart by case either
        if name.strip().casefold() == sheet.strip().casefold():
            return name
    have = listing(map(repr, names), 12)
    raise DataError(f"It has no --sheet {sheet!r}, only {have}.{suggestion(sheet, names)}")


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, bool):
        return str(cell).upper()
    return str(getattr(cell, "value", cell))  # an error, such as #DIV/0!, has a value


def _uncalculated(data: bytes, sheet: str) -> list[tuple[int, int]]:
    """Formulas that no spreadsheet has worked out, which the reader gives as empty or 0."""
    if not data.startswith(b"PK"):  # xls
        return []
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            entry = next(entry for entry in book.iterfind(".//{*}sheet") if entry.get("name") == sheet)
            link = next(value for key, value in entry.items() if key.endswith("}id"))
            target = next(entry.attrib["Target"] for entry in links if entry.get("Id") == link)
            formulas = _FORMULA.findall(archive.read(target[1:] if target[0] == "/" else f"xl/{target}"))
    except KeyError:  # ods
        return []
    is_stale = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    all_zero = is_stale and all(value == b"0" for *_, value in formulas)
    return [
        (int(row) - 1, sum(26**place * (letter - 64) for place, letter in enumerate(reversed(letters))) - 1)
        for letters, row, attributes, value in formulas
        if all_zero or not (value or b't="str"' in attributes)
    ]
