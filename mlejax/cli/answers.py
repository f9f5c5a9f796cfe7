"""What a command prints and writes."""

import os
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from mlejax.cli.options import Output
from mlejax.cli.wording import in_options, tell
from mlejax.display.report import Report
from mlejax.sharing.files import as_json, save


class Code(IntEnum):
    OK = 0
    FAILED = 1  # which is also Python's own
    BAD_INPUT = 2
    DOUBTFUL = 3
    CLOSED_PIPE = 141


class Answer(NamedTuple):
    text: str
    code: Code


def answer(
    output: Output,
    result: Any,
    attached: dict[str, Any],
    *,
    is_doubtful: bool,
    shown: Sequence[Any],
    tabled: Any = None,
    remarks: Sequence[str] = (),
) -> Answer:
    """JSON holds the `result` and those `attached`, text those `shown`, and a CSV file the one `tabled`."""
    if output.save is not None and Path(output.save).suffix.lower() == ".csv":
        save(result if tabled is None else tabled, output.save)
    elif output.save is not None:
        save(result, output.save, **attached)
    code, remarks = Code.DOUBTFUL if is_doubtful else Code.OK, [in_options(each) for each in remarks]
    if output.json:
        for message in getattr(attached.get("fit", result), "messages", ()):
            tell(f"Warning: {message}")
        for remark in remarks:
            tell(f"Note: {remark}")
        return Answer(as_json(result, **attached), code)
    reports: list[Report] = [each._report() for each in shown]
    reports[0] = replace(reports[0], notes=[*reports[0].notes, *remarks])
    texts = (replace(each, notes=[in_options(note) for note in each.notes]).text() for each in reports)
    return Answer("\n\n".join(texts), code)


def require_writable(output: Output, data: str | None, model: str | None) -> None:
    """Before the work, and so that no input is lost. `data` is "-" for standard input."""
    inputs = []
    with suppress(OSError, AttributeError):
        inputs.append(os.fstat(sys.stdin.fileno()) if data == "-" else os.stat(data or ""))
    is_piped = any(stat.S_ISFIFO(each.st_mode) for each in inputs)
    with suppress(OSError):
        inputs.append(os.stat(model or ""))
    wanted = {"--save": (output.save, (".json", ".csv")), "--report": (output.report, (".html", ".htm"))}
    for option, (text, suffixes) in wanted.items():
        if text is None:
            continue
        path = Path(os.path.realpath(text))
        if path.exists() and any(os.path.samestat(path.stat(), each) for each in inputs):
            fault = "is an input, which would be lost"
        elif Path(text).suffix.lower() not in suffixes:
            fault = f"must end in {' or '.join(suffixes)}"
        elif path.exists() and is_piped and path.suffix.lower() == ".csv":
            fault = "exists, and may be the data that were piped in. Remove it, or choose another name"
        elif path.is_dir():
            fault = "is a folder"
        elif not path.parent.is_dir():
            fault = "is in a folder that does not exist"
        elif not os.access(path if path.exists() else path.parent, os.W_OK):
            fault = "cannot be written: permission is denied"
        else:
            continue
        raise ValueError(f"{option} {text!r} {fault}.")
