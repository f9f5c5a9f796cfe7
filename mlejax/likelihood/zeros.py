"""0 log 0 is 0, and so are its derivatives.

A probability rounds to 1 once its logit passes 37. JAX's Bernoulli density then has NaN derivatives, and
y log(p) + (1 - y) log(1 - p) is NaN itself, in a row that the model predicts perfectly. So wherever the
data multiply a log by 0, the log is given a harmless argument.
"""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from mlejax.tracing.graph import Call, Graph, Step
from mlejax.tracing.jaxprs import jax_function


def _is_zero(factor: Any) -> jax.Array:
    return jnp.equal(factor, 0)


def _or_one(is_zero: Any, argument: Any, factor: Any) -> jax.Array:
    return jnp.where(is_zero, 1.0, argument)


def _or_zero(is_zero: Any, argument: Any, factor: Any) -> jax.Array:
    return jnp.where(is_zero, 0.0, argument)


_MASKS = {"log": _or_one, "xlogy": _or_one, "log1p": _or_zero, "xlog1py": _or_zero}


@lru_cache(maxsize=256)
def with_zeros_masked(graph: Graph, parameters: int) -> Graph:
    """The parameters are the graph's first arguments."""
    varying = graph.downstream(graph.arguments[:parameters])
    makers = {slot: step for step in graph.steps for slot in step.outputs}
    types = list(graph.types)
    steps: list[Step] = []

    def new_slot(like: jax.ShapeDtypeStruct) -> tuple[int]:
        types.append(like)
        return (len(types) - 1,)

    def applies(factor: int, argument: int) -> bool:
        # A log of one number serves every row, and is better left alone.
        is_by_row = types[factor].shape == types[argument].shape != ()
        return is_by_row and factor not in varying and argument in varying

    def masked(name: str, factor: int, argument: int) -> int:
        which, result = new_slot(jax.ShapeDtypeStruct(types[factor].shape, bool)), new_slot(types[argument])
        steps.append(Call(lax.eq_p, (factor,), which, _is_zero, {}, True))
        steps.append(Call(lax.select_n_p, (*which, argument, factor), result, _MASKS[name], {}, True))
        return result[0]

    def rewritten(step: Step) -> Step:
        if (name := jax_function(step)) in _MASKS and len(step.inputs) == 2 and applies(*step.inputs):
            return replace(step, inputs=(step.inputs[0], masked(name, *step.inputs)))
        for factor, slot in (step.inputs, step.inputs[::-1]) if step.name == "mul" else ():
            log = makers.get(slot)
            if log and log.name in _MASKS and applies(factor, log.inputs[0]):
                argument, result = masked(log.name, factor, log.inputs[0]), new_slot(types[slot])
                steps.append(replace(log, inputs=(argument,), outputs=result))
                return replace(step, inputs=(factor, *result))
        return step

    for step in graph.steps:
        steps.append(rewritten(step))
    return replace(graph, types=tuple(types), steps=tuple(steps)) if len(steps) > len(graph.steps) else graph
