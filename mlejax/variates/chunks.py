"""Many rows' integrals, a few hundred at a time.

A chunk fits a CPU's cache, waits only for its own hardest row, and needs no more memory as the data grow.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import jax
import jax.numpy as jnp
from jax import lax

from mlejax.tracing.graph import Graph, Step
from mlejax.variates.integrand import Integrand
from mlejax.variates.tallies import Expansion

_ON_A_CPU, _ELSEWHERE = 128, 2**16


def in_chunks(integrate: Callable[[Integrand], Expansion], integrand: Integrand, channels: int) -> Expansion:
    """The same as `integrate(integrand)`, but that it gives up at the first chunk with a NaN."""
    rows = integrand.rows
    size = _ON_A_CPU if jax.default_backend() == "cpu" else _ELSEWHERE
    if rows <= 2 * size or not all(map(_takes_any_length, integrand.steps)):
        return integrate(integrand)
    graph = _for_fewer_rows(integrand.graph, rows, size)

    def add_chunk(state: tuple[jax.Array, Expansion]) -> tuple[jax.Array, Expansion]:
        done, results = state
        first = jnp.minimum(done, rows - size)  # the last chunk overlaps the one before
        partners = [
            lax.dynamic_slice_in_dim(p, first, size) if p.size == rows else p for p in integrand.partners
        ]
        found = integrate(replace(integrand, partners=partners, graph=graph))
        results = jax.tree.map(lambda a, b: lax.dynamic_update_slice_in_dim(a, b, first, -1), results, found)
        return jnp.where(jnp.isnan(found.value).any(), rows, done + size), results

    blank = Expansion(*(jnp.full((*[channels] * order, rows), jnp.nan) for order in range(3)))
    return lax.while_loop(lambda state: state[0] < rows, add_chunk, (jnp.zeros((), int), blank))[1]


def _takes_any_length(step: Step) -> bool:
    """A function with a derivative rule of its own was traced for one shape, and takes no other."""
    return step.elementwise and step.name != "custom_jvp_call"


@lru_cache(maxsize=64)
def _for_fewer_rows(graph: Graph, rows: int, size: int) -> Graph:
    """Only its steps with x may be run."""

    def resized(step: Step) -> Step:
        if step.name == "broadcast_in_dim" and graph.types[step.outputs[0]].shape == (rows,):
            return replace(step, params={**step.params, "shape": (size,)})
        return step

    types = (jax.ShapeDtypeStruct((size,), t.dtype) if t.shape == (rows,) else t for t in graph.types)
    return replace(graph, types=tuple(types), steps=tuple(map(resized, graph.steps)))
