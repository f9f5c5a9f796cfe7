"""A model from the user's own Python file."""

import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

from mlejax.errors import ModelError, listing, suggestion
from mlejax.modelling.model import Model

_MODULE = "<model file>"  # not "__main__", so that a script's main block is left alone


def path_and_name(text: str) -> tuple[str, str]:
    path, _, name = text.rpartition(":")
    return (path, name) if path and name.isidentifier() else (text, "model")


def load(text: str) -> Any:
    """A `Model` or a function."""
    path, name = path_and_name(text)
    if not Path(path).is_file():
        raise ModelError(f"--model needs FILE.py:NAME, but there is no file {path!r}.")
    folder = str(Path(path).resolve().parent)
    sys.path.insert(0, folder)  # as for a script, which may import its neighbours
    try:
        names = runpy.run_path(path, run_name=_MODULE)
    except SystemExit as stop:
        raise ModelError(fault_in_model_file(stop)) from None
    except SyntaxError as error:
        raise ModelError(f"{error.filename or path}, line {error.lineno}: {error.msg}.") from None
    finally:
        sys.path.remove(folder)
    if name not in names:
        own = [
            key
            for key, item in names.items()
            if isinstance(item, Model) or (callable(item) and getattr(item, "__module__", "") == _MODULE)
        ]
        raise ModelError(
            f"{path} defines no {name!r}. Its models and functions are {listing(own) or 'none'}."
            f"{suggestion(name, own)}"
        )
    if not (isinstance(names[name], Model) or callable(names[name])):
        raise ModelError(
            f"{name} in {path} is a {type(names[name]).__name__}, not an ml.Model or a function."
        )
    return names[name]


def fault_in_model_file(error: BaseException) -> str | None:
    """The error with the last line of the file that it passed through, if there is one."""
    steps = traceback.walk_tb(error.__traceback__)
    own = [(frame, line) for frame, line in steps if frame.f_globals.get("__name__") == _MODULE]
    if not own:
        return None
    place = traceback.StackSummary.extract(iter(own))[-1]
    cause = str(error).strip().partition("\n")[0]
    return f"{place.filename}, line {place.lineno}: {type(error).__name__}: {cause}\n  {place.line}"
