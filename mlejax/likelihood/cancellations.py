"""The log of a mean or a probability, taken straight from the linear predictor that it came from.

log(exp(z)) costs two slow functions for nothing. And a probability rounds to 1 once its logit passes 37, so
that log(1 - p) is lost in just the row that the model fits worst.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from mlejax.special.logs import softplus, times_log
from mlejax.tracing.graph import Call, Graph, Step
from mlejax.tracing.jaxprs import jax_function, own_function

_LOGS = ("log", "log_flat_at_zero", "xlogy")
_LOGS_OF_ONE_PLUS = ("log1p", "log1p_flat", "xlog1py")


def _log_expit(z: jax.Array) -> jax.Array:
    return -softplus(-1, z)


def _log_complement(z: jax.Array) -> jax.Array:
    return -softplus(1, z)


def _complement(z: jax.Array) -> jax.Array:
    return lax.logistic(-z)


@lru_cache(maxsize=256)
def with_logs_cancelled(graph: Graph, parameters: int) -> Graph:
    """The parameters are the graph's first arguments."""
    varying = graph.downstream(graph.arguments[:parameters])
    makers = {slot: step for step in graph.steps for slot in step.outputs}
    types = list(graph.types)
    steps: list[Step] = []

    def operand(slot: int | None, name: str) -> int | None:
        """The x for which this column is name(x). For "sub", it is 1 - x."""
        step = makers.get(slot) if slot in varying and graph.types[slot].shape else None
        if step is None or graph.types[step.inputs[-1]].dtype != float:
            return None
        if step.name in ("copy", "convert_element_type"):
            return operand(step.inputs[0], name)
        is_match = step.name == name and (name != "sub" or graph.literals.get(step.inputs[0]) == 1)
        return step.inputs[-1] if is_match else None

    def shortcut(name: str, slot: int) -> tuple[Callable[..., Any], int] | None:
        options: list[tuple[Callable[..., Any], int | None]] = []
        if name in _LOGS:
            options = [
                (jnp.asarray, operand(slot, "exp")),
                (_log_expit, operand(slot, "logistic")),
                (_log_complement, operand(operand(slot, "sub"), "logistic")),
            ]
        elif name in _LOGS_OF_ONE_PLUS:
            options = [(_log_complement, operand(operand(slot, "neg"), "logistic"))]
        return next(((function, z) for function, z in options if z is not None), None)

    def rewritten(step: Step) -> Step:
        name = "" if isinstance(step, Call) else own_function(step) or jax_function(step) or step.name
        if name == "sub" and (z := operand(operand(step.outputs[0], "sub"), "logistic")) is not None:
            return Call(lax.logistic_p, (z,), step.outputs, _complement, {}, True)
        if not step.inputs or (found := shortcut(name, step.inputs[-1])) is None:
            return step
        function, z = found
        primitive = lax.copy_p if function is jnp.asarray else lax.logistic_p
        if len(step.inputs) == 1:
            return Call(primitive, (z,), step.outputs, function, {}, True)
        types.append(types[z])
        steps.append(Call(primitive, (z,), (len(types) - 1,), function, {}, True))
        return Call(lax.mul_p, (step.inputs[0], len(types) - 1), step.outputs, times_log, {}, True)

    for step in graph.steps:
        steps.append(rewritten(step))
    return graph if tuple(steps) == graph.steps else replace(graph, types=tuple(types), steps=tuple(steps))
