"""The command as a process: its streams, its errors and its exit code."""

import gc
import json
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from typing import Any, NoReturn

import typer

from mlejax.cli.answers import Answer, Code
from mlejax.cli.commands import app
from mlejax.cli.model_file import fault_in_model_file
from mlejax.cli.wording import in_options, tell
from mlejax.errors import FitWarning

_SHOW_CURSOR = b"\x1b[?25h\n"


def run() -> NoReturn:
    signal.signal(signal.SIGINT, _stop)
    # From here on only the answer reaches the real standard output, whatever a model or a library prints.
    out = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="backslashreplace")
    os.dup2(2, 1)
    with redirect_stdout(out):
        code = main(sys.argv[1:])
    with suppress(OSError):
        out.close()
    gc.freeze()  # or Python would spend half a second on collections as it exits
    sys.exit(code)


def main(arguments: Sequence[str]) -> int:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for category in (FitWarning, DeprecationWarning, PendingDeprecationWarning, ResourceWarning):
            warnings.simplefilter("ignore", category)  # a result prints its own warnings
        try:
            answer = app(list(arguments) or ["--help"], "mlejax", standalone_mode=False)
        except Exception as error:
            answer = _refusal(error, "--json" in arguments)
    for message in dict.fromkeys(str(each.message) for each in caught):
        tell(f"Warning: {message}")
    if not isinstance(answer, Answer):
        return int(answer)  # after --help, say
    try:
        print(answer.text, end="\n" * bool(answer.text), flush=True)
    except BrokenPipeError:
        return Code.CLOSED_PIPE
    except OSError as error:
        tell(f"Error: The output cannot be written: {error.strerror}.")
        return Code.FAILED
    return answer.code


def _refusal(error: Exception, as_json: bool) -> Answer:
    code = Code.BAD_INPUT
    if isinstance(error, typer.TyperException):
        message = f"{error.format_message().removesuffix('.')}. See --help."
    elif fault := fault_in_model_file(error):
        message = fault
    elif isinstance(error, ValueError):
        message = in_options(str(error))
    elif isinstance(error, OSError):
        message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
    else:
        code, message = Code.FAILED, f"mlejax failed with {type(error).__name__}: {error}"
    tell(f"Error: {message}")
    return Answer(json.dumps({"status": "error", "error": message}) if as_json else "", code)


def _stop(number: int, frame: Any) -> None:
    """KeyboardInterrupt would wait for a study's threads, and a garbage collector's callback can lose it."""
    if os.isatty(2):
        os.write(2, _SHOW_CURSOR)  # which a progress bar hides
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
