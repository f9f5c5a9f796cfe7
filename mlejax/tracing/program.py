"""Functions frozen into values that pass through `jit`.

A program's graph is static and the arrays that it closed over are its leaves. So two lambdas with the
same arithmetic share one compilation, even over different data.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import jax

from mlejax.tracing.graph import Graph
from mlejax.tracing.jaxprs import read

Array: TypeAlias = Any  # in a record that holds JAX's arrays inside a kernel, and NumPy's outside


def static() -> Any:
    """Marks a field of a registered dataclass as part of its structure."""
    return field(metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Program:
    constants: list[Any]
    graph: Graph = field(metadata={"static": True})
    result_tree: Any = field(metadata={"static": True})

    @property
    def result_types(self) -> Any:
        return jax.tree.unflatten(self.result_tree, [self.graph.types[slot] for slot in self.graph.outputs])

    def inputs(self, *arguments: Any) -> dict[int, Any]:
        """The values of the constants' and the arguments' slots."""
        slots = self.graph.constants + self.graph.arguments
        return dict(zip(slots, [*self.constants, *jax.tree.leaves(arguments)], strict=True))

    def result(self, values: dict[int, Any]) -> Any:
        return jax.tree.unflatten(self.result_tree, [values[slot] for slot in self.graph.outputs])

    def __call__(self, *arguments: Any) -> Any:
        return self.result(self.graph.run(self.inputs(*arguments), self.graph.outputs))


def trace(function: Callable[..., Any], *examples: Any, inline: Collection[str] = ("jit",)) -> Program:
    # The wrapper is new each time, so JAX cannot answer from a trace made before a global changed.
    jaxpr, result = jax.make_jaxpr(lambda *arguments: function(*arguments), return_shape=True)(*examples)
    graph, constants = read(jaxpr, inline)
    return Program(constants, graph, jax.tree.structure(result))
