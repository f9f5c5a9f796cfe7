"""A density whose terms are each multiplied by a weight."""

from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache

import jax
from jax import lax

from mlejax.errors import ModelError
from mlejax.special.logs import times_log
from mlejax.tracing.graph import Call, Graph
from mlejax.tracing.program import Program


class Weighing(Call):
    """The step that multiplies the terms, its second input, by the weights."""


def weighted(density: Program, columns: Collection[str], name: str, rows: int) -> Program:
    """The program that takes one more column than these, of this name."""
    if (shape := density.result_types.shape) != (rows,):
        raise ModelError(
            f"Weights need logpdf to return one term for each of the {rows} rows, but it returns "
            + (f"{shape[0]}." if shape else "their sum. Leave the sum out.")
        )
    later = sum(other > name for other in columns)  # JAX flattens a mapping in the order of its keys
    return replace(density, graph=_weighted(density.graph, len(density.graph.arguments) - later))


@lru_cache(maxsize=256)
def _weighted(graph: Graph, position: int) -> Graph:
    (terms,), weights, result = graph.outputs, len(graph.types), len(graph.types) + 1
    column = jax.ShapeDtypeStruct(graph.types[terms].shape, float)
    return replace(
        graph,
        types=(*graph.types, column, column),
        arguments=(*graph.arguments[:position], weights, *graph.arguments[position:]),
        steps=(*graph.steps, Weighing(lax.mul_p, (weights, terms), (result,), times_log, {}, True)),
        outputs=(result,),
    )
