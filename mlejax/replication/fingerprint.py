"""A digest of what a user asked for, which is the same in every process, folder and run."""

import dataclasses
import dis
import hashlib
import importlib
import re
import sys
from bisect import bisect_left
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property, partial
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import jax
import numpy as np

from mlejax.errors import DataError
from mlejax.modelling.frozen import FrozenMapping
from mlejax.modelling.tables import Table, read_column
from mlejax.replication.libraries import home_of, installed_name, is_installed
from mlejax.tracing.graph import Graph

# These vary with the layout of the source, and with whether an import was in the same notebook cell.
_PADDING = {"NOP", "EXTENDED_ARG", "PUSH_NULL", "PRECALL", "RESUME", "NOT_TAKEN"}
_JUMPS = {*dis.hasjrel, *dis.hasjabs}


def fingerprint(value: Any) -> str:
    return _Walk().digest(value).hex()


class _Walk:
    def __init__(self) -> None:
        self.known: dict[int, tuple[Any, bytes]] = {}  # each value is kept, so that its id is not reused
        self.dummies: dict[Any, int] = {}

    def digest(self, value: Any) -> bytes:
        if isinstance(value, np.generic) and value.dtype.kind in "biufSU" and value.dtype != np.longdouble:
            value = value.item()
        if type(value) is int and abs(value) < 2**53:
            value = float(value)
        if value is None or type(value) in (bool, int, float, complex, str, bytes):
            return hashlib.sha256(ascii(value).encode()).digest()
        if id(value) not in self.known:
            self.known[id(value)] = value, self.digest("(a cycle)")
            kind, *parts = self.describe(value)
            total = hashlib.sha256(self.digest(kind))
            for part in parts:
                total.update(part if isinstance(part, memoryview) else self.digest(part))
            self.known[id(value)] = value, total.digest()
        return self.known[id(value)][1]

    def describe(self, value: Any) -> tuple[Any, ...]:
        """The kind of a value, and then its parts."""
        if type(value) in (list, tuple):
            return "sequence", *value
        if type(value) in (dict, MappingProxyType) or isinstance(value, FrozenMapping):
            return "mapping", *value.items()
        if type(value) in (set, frozenset):
            return "set", *sorted(map(self.digest, value))
        if isinstance(value, np.ndarray | jax.Array):
            return _array(value)
        if isinstance(value, ModuleType):
            return ("installed", value.__name__) if is_installed(value) else ("module", _contents(value))
        if value is np.random.mtrand._rand:  # every frozen SciPy distribution holds it
            return ("global generator",)
        if isinstance(value, CodeType):
            return _code(value)
        if isinstance(value, MethodType):
            return "method", value.__func__, value.__self__
        if isinstance(value, partial):
            return "partial", value.func, value.args, value.keywords
        if table := _table(value):
            return table
        if name := installed_name(value):
            return "installed", name
        if isinstance(value, FunctionType):
            return _function(value)
        if isinstance(value, type):
            return _class(value)
        if getattr(value, "is_Dummy", None) is True:  # sympy numbers these at random
            return "dummy", self.dummies.setdefault(value, len(self.dummies)), value.assumptions0
        return _object(value)


def _array(value: Any) -> tuple[Any, ...]:
    if isinstance(value, np.ma.MaskedArray):
        return "masked", value.filled(), np.ma.getmaskarray(value)
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    array = np.asarray(value)
    content = array.tolist() if array.dtype.hasobject else memoryview(array.tobytes())
    return "array", array.shape, str(array.dtype), content


def _table(value: Any) -> tuple[Any, ...] | None:
    """By its values, since a library lays the same ones out in many ways."""
    import narwhals as nw

    if isinstance(value, Table):
        return "table", {name: _column(column) for name, column in value.columns.items()}, value.kept
    if nw.dependencies.is_pandas_dataframe(value):
        return "frame", value.index.to_numpy(), [(name, _column(column)) for name, column in value.items()]
    if nw.dependencies.is_pandas_series(value):
        return "series", value.index.to_numpy(), _column(value)
    if nw.dependencies.is_polars_dataframe(value) or nw.dependencies.is_pyarrow_table(value):
        return "frame", Table.of(value, [])
    if nw.dependencies.is_polars_series(value) or nw.dependencies.is_pyarrow_chunked_array(value):
        return "series", _column(value)
    return None


def _column(values: Any) -> Any:
    try:
        return tuple(read_column(values, ""))
    except DataError:  # no model reads it, but a user's function might
        return list(values) if hasattr(values, "__len__") else values


def _function(function: FunctionType) -> tuple[Any, ...]:
    code, scope = function.__code__, function.__globals__
    held: dict[str, Any] = {"(defaults)": (function.__defaults__, function.__kwdefaults__)}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable has no value yet
            held[name] = cell.cell_contents
    if is_installed(sys.modules.get(scope.get("__name__", ""))):
        return "closure", scope["__name__"], code.co_qualname, code.co_name == "<lambda>" and code, held

    steps = list(all_steps(code))
    for step in steps:
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in scope:
            held[step.argval] = scope[step.argval]
        elif step.opname == "IMPORT_NAME":
            with suppress(ImportError, ValueError):
                held[f"(import {step.argval})"] = importlib.import_module(step.argval)
    names = {step.argval for step in steps if step.opcode in dis.hasname}
    return "function", code, {name: _used(item, names) for name, item in held.items()}, _contents(function)


def _used(value: Any, names: Collection[str]) -> Any:
    """Of a user's module, only what a function with these names in it can read."""
    if not isinstance(value, ModuleType) or is_installed(value):
        return value
    contents = _contents(value)
    return {name: _used(contents[name], {*names} - {name}) for name in contents if name in names}


def _contents(value: Any) -> dict[str, Any]:
    """Its attributes, without Python's own records of where and how it was defined."""
    return {
        name: item
        for name, item in sorted(vars(value).items())
        if name != "_abc_impl" and (not name.startswith("__") or isinstance(item, FunctionType))
    }


def all_steps(code: CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        yield step
        if isinstance(step.argval, CodeType):
            yield from all_steps(step.argval)


def _code(code: CodeType) -> tuple[Any, ...]:
    """Its instructions, with no file, line or docstring."""
    steps = [
        part for step in dis.get_instructions(code) if step.opname not in _PADDING for part in _split(step)
    ]
    offsets = [step.offset for step in steps]

    def operand(step: dis.Instruction) -> Any:
        if step.opcode in dis.hasconst:
            return code.co_consts[step.arg or 0]
        return bisect_left(offsets, step.argval) if step.opcode in _JUMPS else step.argval

    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return (
        "code",
        arguments,
        [(s.opname.replace("LOAD_METHOD", "LOAD_ATTR").removesuffix("_BORROW"), operand(s)) for s in steps],
    )


def _split(step: dis.Instruction) -> list[dis.Instruction]:
    """From Python 3.13, two steps on local variables are joined if they are on one line."""
    names = re.findall("(?:LOAD|STORE)_FAST", step.opname)
    if len(names) < 2:
        return [step]
    return [
        step._replace(opname=name, argval=variable) for name, variable in zip(names, step.argval, strict=True)
    ]


def _class(kind: type) -> tuple[Any, ...]:
    # A class that `exec` made says that it is a builtin.
    if is_installed(home_of(kind)) and kind.__module__ != "builtins":
        return "installed", f"{kind.__module__}:{kind.__qualname__}"
    return "class", kind.__name__, kind.__bases__, _contents(kind)


def _object(value: Any) -> tuple[Any, ...]:
    kind = type(value)
    if isinstance(value, Graph):  # inside a Fit, which also has the model that it was traced from
        return "graph", [step.name for step in value.steps], repr(value.literals)
    if kind.__name__ == "Term" and kind.__module__.startswith("formulaic."):  # which keeps its own hash
        return "term", str(value)
    if isinstance(value, property):
        return "property", value.fget
    if isinstance(value, cached_property):
        return "property", value.func
    if isinstance(value, classmethod | staticmethod):
        return kind.__name__, value.__func__
    has_rules = isinstance(value, jax.custom_jvp | jax.custom_vjp)
    if hasattr(value, "__wrapped__") and is_installed(home_of(kind)) and not has_rules:
        return "wrapped", value.__wrapped__  # by jit, or a cache
    if dataclasses.is_dataclass(value) and hasattr(value, "__dict__"):
        return "object", kind, _state(value, vars(value))
    try:
        recipe = value.__reduce_ex__(4)
    except Exception:  # a lock or an open file, say
        return "opaque", kind.__name__
    if isinstance(recipe, str):
        return "installed", recipe
    make, arguments, state, items, pairs = (*recipe, None, None, None)[:5]
    state = _state(value, state) if type(state) is dict else state
    return "reduced", make, arguments, state, list(items or ()), list(pairs or ())


def _state(value: Any, attributes: dict[str, Any]) -> dict[str, Any]:
    """Without caches. Nor fields at their defaults, so that a later release can add one."""
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    unset = [field.name for field in fields if _is_default(attributes.get(field.name), field)]
    return {
        name: attributes[name]
        for name in sorted(attributes, key=str)
        if name not in ("__doc__", "__module__", "__annotations__", *unset)
        and not isinstance(getattr(type(value), str(name), None), cached_property)
    }


def _is_default(item: Any, field: dataclasses.Field[Any]) -> bool:
    if field.default_factory is dict:
        return isinstance(item, dict | FrozenMapping) and not item
    is_plain = item is None or isinstance(item, int | float | str) or (type(item) is tuple and not item)
    return is_plain and type(item) is type(field.default) and item == field.default
