"""A traced function as a flat list of steps over numbered slots."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive


@dataclass(frozen=True)
class Step:
    primitive: Primitive
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    settings: Hashable  # `params`, in a form that can be compared
    params: Mapping[str, Any] = field(compare=False)
    elementwise: bool = field(compare=False)

    @property
    def name(self) -> str:
        return self.primitive.name

    @property
    def is_matrix_product(self) -> bool:
        """As `a @ b` is, where a is a matrix."""
        return self.name == "dot_general" and self.params["dimension_numbers"] == (((1,), (0,)), ((), ()))

    def apply(self, *operands: Any) -> list[Any]:
        if self.name in ("max", "min"):
            return [jnp.where(takes_first(self.name, *operands), *operands)]
        result = self.primitive.bind(*operands, **self.primitive.get_bind_params(self.params))
        return list(result) if self.primitive.multiple_results else [result]


class Call(Step):
    """A step that calls the function in its `settings`. Its primitive only names it."""

    settings: Callable[..., Any]

    def apply(self, *operands: Any) -> list[Any]:
        return [self.settings(*operands)]


def takes_first(name: str, first: Any, second: Any) -> jax.Array:
    """Whether "max" or "min" yields its first operand, which counts as the larger at a tie.

    JAX averages the two derivatives at a tie. That spoils the Hessian of any smooth function that
    sorts its arguments, such as `betaln` at a == b.
    """
    return (jnp.greater_equal if name == "max" else jnp.less)(first, second) | jnp.isnan(first)


@dataclass(frozen=True, eq=False)
class Graph:
    """Equal graphs compute the same function of their constants and arguments."""

    types: tuple[jax.ShapeDtypeStruct, ...]  # of each slot
    literals: Mapping[int, Any]
    constants: tuple[int, ...]  # arrays that the function closed over
    arguments: tuple[int, ...]
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]

    @cached_property
    def _identity(self) -> Hashable:
        literals = tuple((slot, repr(value)) for slot, value in self.literals.items())
        return self.types, literals, self.constants, self.arguments, self.steps, self.outputs

    @cached_property
    def _hash(self) -> int:
        return hash(self._identity)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Graph) and self._identity == other._identity)

    def downstream(
        self, slots: Iterable[int], carries: Callable[[int], bool] = lambda slot: True
    ) -> set[int]:
        """These slots and all that depend on them, by way of slots that `carries` admits."""
        reached = set(slots)
        for step in self.steps:
            if not reached.isdisjoint(step.inputs):
                reached.update(filter(carries, step.outputs))
        return reached

    def run(
        self,
        known: Mapping[int, Any],
        wanted: Iterable[int],
        apply: Callable[..., list[Any]] = lambda step, *operands: step.apply(*operands),
    ) -> dict[int, Any]:
        """The known values, with the wanted ones and all that lie on the way to them."""
        values = {**self.literals, **known}
        missing, steps = set(wanted) - values.keys(), []
        for step in reversed(self.steps):
            if not missing.isdisjoint(step.outputs):
                steps.append(step)
                missing.update(slot for slot in step.inputs if slot not in values)
        for step in reversed(steps):
            values.update(
                zip(step.outputs, apply(step, *(values[slot] for slot in step.inputs)), strict=True)
            )
        return values
