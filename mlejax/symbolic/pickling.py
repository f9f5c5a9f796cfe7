"""Pickling formulas as they are written. sympy would evaluate each node again, and undo a stable form."""

import io
import pickle
from typing import Any

import cloudpickle
import sympy
from sympy import Basic
from sympy.core.function import Application
from sympy.core.relational import Relational
from sympy.functions.elementary.piecewise import ExprCondPair

from mlejax.symbolic.trees import as_written


class KeptAsWritten:
    """A base for classes that hold formulas."""

    def __getstate__(self) -> bytes:
        file = io.BytesIO()
        _Pickler(file).dump(vars(self))
        return file.getvalue()

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ExprCondPair | sympy.Piecewise):
            return _bare, (type(value), *value.args)
        if isinstance(value, sympy.Add | sympy.Mul | sympy.Pow | Relational | Application):
            return as_written, (type(value), *value.args)
        return super().reducer_override(value)


def _bare(kind: type, *args: Basic) -> Basic:
    return Basic.__new__(kind, *args)
