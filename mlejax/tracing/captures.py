"""What a Python function reads from outside itself, so that a change in it is noticed."""

import inspect
import zlib
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from numbers import Number
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import jax
import numpy as np

_LIBRARIES = ("builtins", "jax", "jaxlib", "math", "mlejax", "numpy", "scipy")
_MOST_VALUES = 2_000


def captured_state(function: Callable[..., Any]) -> dict[str, Hashable] | None:
    """A digest of each value that the function can reach, by path. None if one cannot be digested."""
    state: dict[str, Hashable] = {}
    pending: list[tuple[str, Any]] = [("", function)]
    seen: dict[int, Any] = {}
    while pending:
        path, value = pending.pop()
        if value is None or isinstance(value, Number | str | bytes | np.generic):
            state[path] = repr(value)
        elif isinstance(value, np.ndarray | jax.Array) and value.dtype != object:
            array = (
                jax.random.key_data(value)
                if jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
                else value
            )
            state[path] = (value.shape, str(value.dtype), zlib.crc32(np.asarray(array).tobytes()))
        elif _is_library_code(value) or id(value) in seen:
            state[path] = id(value)
        else:
            seen[id(value)] = value
            parts = _parts(value)
            if parts is None or len(state) + len(pending) + len(parts) > _MOST_VALUES:
                return None
            state[path] = value.__code__ if isinstance(value, FunctionType) else (id(type(value)), len(parts))
            pending += [(f"{path}/{name}", part) for name, part in parts.items()]
    return state


def _is_library_code(value: Any) -> bool:
    home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    is_named = hasattr(value, "__name__")  # as a function is, and an object that holds data is not
    is_code = isinstance(value, ModuleType) or (
        callable(value) and is_named and not isinstance(value, MethodType)
    )
    return is_code and isinstance(home, str) and home.partition(".")[0] in _LIBRARIES


def _parts(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, dict):
        return {repr(key): item for key, item in value.items()}
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if isinstance(value, partial):
        return {"function": value.func, "args": value.args, "keywords": value.keywords}
    if isinstance(value, FunctionType):
        scope = value.__globals__
        names = {name: scope[name] for name in _names(value.__code__) if name in scope}
        try:
            names |= inspect.getclosurevars(value).nonlocals
        except ValueError:  # a variable of the enclosing function has no value yet
            return None
        return {
            **names,
            "(defaults)": (value.__defaults__, value.__kwdefaults__),
            "(attributes)": vars(value),
        }
    if isinstance(value, jax.stages.Wrapped) and hasattr(value, "__wrapped__"):
        return {"function": value.__wrapped__}
    return None


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
