"""Taking the work that depends on the data alone out of an optimiser's loop."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.tracing import vector_gamma, vector_log
from mlejax.tracing.graph import Step
from mlejax.tracing.program import trace


def hoist(function: Callable[[jax.Array], Any], example: Any) -> Callable[[jax.Array], Any]:
    """The same function, with all that does not depend on its argument computed now, once.

    XLA would repeat `log(x)` and `gammaln(y + 1)` in every iteration of an optimiser. Custom derivative
    rules are dropped, so differentiate first and hoist afterwards.
    """
    program = trace(function, example, inline=("jit", "custom_jvp_call"))
    graph = program.graph
    varying = graph.downstream(graph.arguments)
    invariant = {
        slot for step in graph.steps if step.outputs and step.outputs[0] in varying for slot in step.inputs
    }
    known = graph.run(dict(zip(graph.constants, program.constants, strict=True)), invariant - varying, _apply)
    for step in graph.steps:
        if step.name == "broadcast_in_dim":  # cheaper to repeat than to read from memory
            known.pop(step.outputs[0], None)
    return lambda argument: program.result(
        graph.run({**known, graph.arguments[0]: argument}, graph.outputs, _apply)
    )


def _apply(step: Step, *operands: Any) -> list[Any]:
    logs = vector_log.replacements()
    if step.name == "lgamma" and operands[0].dtype == float:
        return [vector_gamma.log_gamma(operands[0], logs.get("log", jnp.log))]
    if step.name == "digamma":
        return [vector_gamma.digamma(operands[0], logs.get("log", jnp.log))]
    if step.name == "polygamma" and isinstance(operands[0], np.floating) and operands[0] == 1:
        return [vector_gamma.trigamma(operands[1])]
    if step.is_matrix_product and [operand.ndim for operand in operands] == [2, 1]:
        # Under `vmap`, X @ b would have its lanes last, and every step after it would read across them.
        swapped = {**step.params, "dimension_numbers": (((0,), (1,)), ((), ()))}
        return [step.primitive.bind(*operands[::-1], **swapped)]
    faster = logs.get(step.name)
    if faster and np.ndim(operands[0]) and operands[0].dtype == float:
        return [faster(*operands)]
    return step.apply(*operands)
