"""Indices that are out of range. NumPy raises an error for one, but JAX quietly takes the nearest entry."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

from mlejax.errors import ModelError
from mlejax.tracing.graph import Graph
from mlejax.tracing.program import Program


def check_indices(program: Program, role: str, *arguments: Any) -> None:
    """Checks each index that these arguments settle. An argument that is only a shape settles none."""
    graph, inputs = program.graph, program.inputs(*arguments)
    known = {slot: value for slot, value in inputs.items() if not isinstance(value, jax.ShapeDtypeStruct)}
    unknown = graph.downstream(inputs.keys() - known.keys())
    lookups = [lookup for lookup in _lookups(graph) if lookup[0] not in unknown]
    if not lookups:
        return
    values = _evaluate(graph, tuple(slot for slot, *_ in lookups), known)
    for value, (_, position, length, highest) in zip(jax.device_get(values), lookups, strict=True):
        index = value if position is None else value[..., position]
        if np.size(index) and (index.min() < 0 or index.max() > highest):
            entry = f"entry {index.max()}" if index.max() > highest else "an entry before the first"
            raise ModelError(
                f"{role} takes {entry} of an axis of length {length}. Indices count from 0, so codes "
                f"for groups must run from 0 to {length - 1}; check those, and the parameters' shapes."
            )


def _lookups(graph: Graph) -> Iterator[tuple[int, int | None, int, int]]:
    """Each index's slot, its position along that slot's last axis, the indexed length, and its limit."""
    for step in graph.steps:
        if step.name == "dynamic_slice":
            shape = graph.types[step.inputs[0]].shape
            for slot, length, size in zip(step.inputs[1:], shape, step.params["slice_sizes"], strict=True):
                yield slot, None, length, length - size
        elif step.name == "gather" and step.params["mode"] == jax.lax.GatherScatterMode.PROMISE_IN_BOUNDS:
            shape = graph.types[step.inputs[0]].shape
            for position, axis in enumerate(step.params["dimension_numbers"].start_index_map):
                yield step.inputs[1], position, shape[axis], shape[axis] - step.params["slice_sizes"][axis]


@partial(jax.jit, static_argnums=(0, 1))
def _evaluate(graph: Graph, wanted: tuple[int, ...], known: dict[int, Any]) -> list[jax.Array]:
    values = graph.run(known, wanted)
    return [values[slot] for slot in wanted]
