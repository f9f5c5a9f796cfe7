"""Saving a result as JSON or CSV, and reading the JSON back."""

import csv
import json
import os
from pathlib import Path
from typing import Any

import mlejax
from mlejax.errors import DataError
from mlejax.sharing.records import from_record, kind_of, to_record
from mlejax.sharing.saved import Saved

FORMAT, VERSION = "mlejax", 1


def save(result: Any, path: str | os.PathLike[str], /, **attached: Any) -> None:
    """Writes any result as JSON, which `ml.load` reads. A path that ends in .csv gets only its table.

    Args:
        result: A fit, intervals, a study, a bootstrap, a test, a comparison and so on.
        path: The file, which is replaced if it exists.
        attached: More results to keep in the same JSON, such as `intervals=fit.confint()`.
    """
    if Path(path).suffix.lower() != ".csv":
        Path(path).write_bytes(f"{as_json(result, **attached)}\n".encode())
    elif attached:
        raise ValueError("A CSV file holds one table. Save each result by itself, or all of them as JSON.")
    else:
        Path(path).write_bytes(as_csv(result).encode("utf-8-sig", "backslashreplace"))  # Excel needs the mark


def load(path: str | os.PathLike[str]) -> Saved:
    """Reads what `ml.save` or `mlejax --json` wrote. Nothing in the file is run."""
    try:
        record = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not JSON, or is cut short: {error}.") from None
    if not (isinstance(record, dict) and record.get("format") == FORMAT):
        raise DataError(f"{path} is JSON, but not a result that mlejax saved.")
    if isinstance(version := record.get("version"), int) and version > VERSION:
        raise DataError(f"{path} has format {version}, which is newer than this release's. Upgrade mlejax.")
    try:
        return from_record(record)
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise DataError(f"{path} is damaged: {fault}.") from None


def as_json(result: Any, /, **attached: Any) -> str:
    """One object, with a line for each key."""
    header = {"format": FORMAT, "version": VERSION, "written_by": mlejax.__version__}
    record = header | to_record(result, attached)
    lines = (f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in record.items())
    return "{\n" + ",\n".join(lines) + "\n}"


def as_csv(result: Any) -> str:
    kind_of(result)
    table = result.to_frame().astype(object).map(_inert).rename(columns=_inert)
    return table.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\r\n")


def _inert(cell: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, even in quotes."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
