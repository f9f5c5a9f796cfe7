"""Tracing what users wrote: once if it has not changed, in float64, with plain errors."""

import traceback
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import jax
import numpy as np

from mlejax.errors import ModelError
from mlejax.tracing.captures import captured_state
from mlejax.tracing.program import Program, trace

_TRACES_PER_FUNCTION = 64

_USE_JAX = "Use jax.numpy and jax.scipy in place of numpy, scipy and math."
_CAUSES = {
    jax.errors.TracerArrayConversionError: f"passes a JAX value to numpy or scipy. {_USE_JAX}",
    jax.errors.TracerBoolConversionError: (
        "branches on a JAX value with Python's if, while, and, or, min or max. "
        "Use jnp.where(condition, a, b), & and |, jnp.minimum or jnp.maximum."
    ),
    jax.errors.NonConcreteBooleanIndexError: "selects rows with a mask. Use jnp.where(mask, a, b).",
    jax.errors.TracerIntegerConversionError: (
        "uses a JAX value as a Python integer, in range() or as a list index. Index a jnp.array instead."
    ),
    jax.errors.ConcretizationTypeError: (
        f"turns a JAX value into a Python number, as math and float() do. {_USE_JAX}"
    ),
}


@dataclass(frozen=True)
class _Trace:
    result: Program | str  # or why there is none
    captured: dict[str, Hashable]


_traces: WeakKeyDictionary[Callable[..., Any], dict[Hashable, _Trace]] = WeakKeyDictionary()


def trace_user_code(
    function: Callable[..., Any], role: str, call: Callable[..., Any], *examples: Any, variant: Hashable = ()
) -> Program:
    """Traces `call`, which wraps the user's `function`. `variant` tells different wrappers apart.

    The last trace is used again unless something that the function reads, such as a global, has changed.
    """
    if not jax.config.read("jax_enable_x64"):
        raise ModelError(
            "float64 was turned off after mlejax was imported. Set jax_enable_x64 to True again."
        )
    leaves, tree = jax.tree.flatten(examples)
    key = (role, variant, tree, tuple((leaf.shape, leaf.dtype) for leaf in leaves))
    before = captured_state(function)
    traces = {} if before is None else _traces.setdefault(function, {})
    if before is not None and key in traces and traces[key].captured.items() <= before.items():
        result = traces[key].result
    else:
        result, after = _attempt(role, call, examples), captured_state(function)
        if before is not None and after is not None:
            if len(traces) >= _TRACES_PER_FUNCTION:
                traces.clear()
            traces[key] = _Trace(result, _only_read(before, after))
    if isinstance(result, str):
        raise ModelError(result)
    return result


def _attempt(role: str, call: Callable[..., Any], examples: tuple[Any, ...]) -> Program | str:
    try:
        program = trace(call, *examples)
    except Exception as error:
        return _explain(error, role)
    for slot_type in program.graph.types:
        if jax.dtypes.issubdtype(slot_type.dtype, np.floating) and slot_type.dtype != np.float64:
            return (
                f"{role} computes in {slot_type.dtype}, which loses too many digits. Import mlejax before "
                "making any jnp array, and convert the arrays that it uses with np.asarray(a, dtype=float)."
            )
    return replace(program, constants=[_snapshot(constant) for constant in program.constants])


def _only_read(before: dict[str, Hashable], after: dict[str, Hashable]) -> dict[str, Hashable]:
    """Leaves out what the function changes by itself, such as a count of its calls."""
    written = tuple(f"{path}/" for path in before if before[path] != after.get(path))
    return {path: digest for path, digest in before.items() if not f"{path}/".startswith(written)}


def _snapshot(constant: Any) -> jax.Array:
    return constant if isinstance(constant, jax.Array) else jax.device_put(np.array(constant))


def _explain(error: Exception, role: str) -> str:
    if isinstance(error, ModelError):  # from a model made from a model, and already in plain words
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    libraries = (
        "site-packages",
        "dist-packages",
        "/mlejax/tracing/",
        "/mlejax/likelihood/",
        "/mlejax/modelling/",
        "<frozen",
    )
    users = [frame for frame in frames if not any(part in frame.filename for part in libraries)]
    place = f"\n  {users[-1].filename}, line {users[-1].lineno}: {users[-1].line}" if users else ""
    if "pandas" in str(error) or any("/pandas/" in frame.filename for frame in frames):
        return f"{role} mixes pandas with JAX values. Convert each column first, with .to_numpy().{place}"
    for kind, cause in _CAUSES.items():
        if isinstance(error, kind):
            return f"{role} {cause}{place}"
    first_line = str(error).strip().partition("\n")[0]
    return f"{role} raised {type(error).__name__}: {first_line}{place}"
