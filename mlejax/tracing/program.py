"""Functions frozen into values that pass through `jit`.

A program's graph is static and the arrays that it closed over are its leaves. So two lambdas with the
same arithmetic share one compilation, even over different data.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import jax

from mlejax.tracing.graph import Graph
from mlejax.tracing.jaxprs import read


def static() -> Any:
    """Marks a field of a registered dataclass as part of its structure."""
    return field(metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Program:
    constants: list[Any]
    graph: Graph = static()
    result_tree: Any = static()

    @property
    def result_types(self) -> Any:
        return jax.tree.unflatten(self.result_tree, [self.graph.types[slot] for slot in self.graph.outputs])

    def inputs(self, *arguments: Any) -> dict[int, Any]:
        """The values of the constants' and the arguments' slots."""
        slots = self.graph.constants + self.graph.arguments
        return dict(zip(slots, [*self.constants, *jax.tree.leaves(arguments)], strict=True))

    def result(self, known: dict[int, Any]) -> Any:
        values = self.graph.run(known, self.graph.outputs)
        return jax.tree.unflatten(self.result_tree, [values[slot] for slot in self.graph.outputs])

    def __call__(self, *arguments: Any) -> Any:
        return self.result(self.inputs(*arguments))


def trace(function: Callable[..., Any], *examples: Any, inline: Collection[str] = ("jit",)) -> Program:
    # The wrapper is new each time, so JAX cannot answer from a trace made before a global changed.
    jaxpr, result = jax.make_jaxpr(lambda *arguments: function(*arguments), return_shape=True)(*examples)
    graph, constants = read(jaxpr, inline)
    return Program(constants, graph, jax.tree.structure(result))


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
    known = graph.run(dict(zip(graph.constants, program.constants, strict=True)), invariant - varying)
    for step in graph.steps:
        if step.name == "broadcast_in_dim":  # cheaper to repeat than to read from memory
            known.pop(step.outputs[0], None)
    return lambda argument: program.result({**known, graph.arguments[0]: argument})
