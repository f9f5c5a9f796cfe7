"""What can be told of a log-density's rows while it is being traced."""

import math
from collections.abc import Callable
from dataclasses import replace

import jax
import numpy as np

from mlejax.modelling.independence import rows_are_independent
from mlejax.tracing.graph import Graph
from mlejax.tracing.program import trace
from mlejax.variates.integrand import Integrand, partner_slots


def rows_are_alike(at: Callable[[jax.Array], jax.Array], graph: Graph, rows: int) -> bool:
    """Whether the response meets no column, and a single row would give the same formula."""
    makers = {slot: step for step in graph.steps for slot in step.outputs}

    def is_column(slot: int) -> bool:
        step = makers.get(slot)
        is_repeated = step and (step.elementwise or step.name == "broadcast_in_dim")
        return any(map(is_column, step.inputs)) if step and is_repeated else rows in graph.types[slot].shape

    if any(map(is_column, partner_slots(graph))):
        return False
    try:
        single = trace(at, jax.ShapeDtypeStruct((1,), float))
    except (TypeError, ValueError, IndexError):
        return False
    return single.result_types.shape == (1,) and _sizes_used(single.graph) == _sizes_used(graph)


def _sizes_used(graph: Graph) -> tuple[set[str], list[tuple[int, ...]]]:
    """Where the number of rows would show, if the kernel took len(y) or summed an array of y's shape."""
    with_response = graph.downstream(graph.arguments)
    steps = [step for step in graph.steps if not step.elementwise and with_response.isdisjoint(step.inputs)]
    shapes = [
        graph.types[slot].shape for step in steps if step.name != "broadcast_in_dim" for slot in step.inputs
    ]
    return set(map(repr, graph.literals.values())), shapes


def has_independent_rows(integrand: Integrand) -> bool:
    """Certain for an elementwise kernel. Any other is tried with made-up numbers, and again after a fit."""
    if all(step.elementwise for step in integrand.steps):
        return True
    random = np.random.default_rng(0)
    partners = [random.uniform(0.2, 0.8, part.shape).astype(part.dtype) for part in integrand.partners]
    made_up = replace(integrand, partners=partners, lower=-math.inf, upper=math.inf)
    pure = random.uniform([[0.1], [0.5]], [[0.5], [0.9]], (2, integrand.rows))
    pure = np.floor(4 * pure) if integrand.discrete else pure
    with jax.ensure_compile_time_eval():
        return rows_are_independent(lambda x: np.asarray(_heights(made_up, x[None]))[0], *pure)


_heights = jax.jit(Integrand.height)
