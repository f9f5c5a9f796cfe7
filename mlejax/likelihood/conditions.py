"""Constraints between parameters, and a penalty on them, as users write them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.errors import ModelError, listing
from mlejax.likelihood.density import as_floats, trace_on_params
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model
from mlejax.tracing.graph import Graph
from mlejax.tracing.program import Program, static

BARRIER_STIFFNESS = 1e8  # beyond its limit, against that of an equality's spring
_SIGNS = {"eq": 1.0, "ge": 1.0, "gt": 1.0, "le": -1.0, "lt": -1.0}
_CONJUNCTIONS = ("and", "reduce_and", "concatenate", "stack", "broadcast_in_dim", "reshape")
_EXAMPLE = 'such as lambda p: p["a"] + p["b"] == 1 or lambda p: p["a"] <= p["b"]'


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Constraint:
    """Two rows of numbers. The first less the second are margins, each of which must be 0, or at least 0."""

    sides: Callable[[Values], jax.Array]
    is_equality: tuple[bool, ...] = static()


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Conditions:
    constraints: tuple[Constraint, ...] = ()
    penalty: Program | None = None  # minus the user's, as a density with no columns

    @classmethod
    def of(cls, model: Model, constraints: Any, penalty: Any) -> "Conditions":
        listed = constraints if isinstance(constraints, list | tuple) else [constraints]
        return cls(
            () if constraints is None else tuple(_constraint(model, *pair) for pair in enumerate(listed)),
            None if penalty is None else _penalty(model, penalty),
        )

    @property
    def is_equality(self) -> np.ndarray:
        return np.array([kind for constraint in self.constraints for kind in constraint.is_equality], bool)

    def named(self, chosen: np.ndarray) -> str:
        """The user's constraints that these margins belong to, in prose."""
        positions = np.repeat(
            np.arange(len(self.constraints)), [len(c.is_equality) for c in self.constraints]
        )
        return listing(f"constraints[{k}]" for k in np.unique(positions[chosen]))

    def shortfall(self, margins: np.ndarray) -> np.ndarray:
        """By how much each margin misses. It is negative for an inequality with room to spare."""
        return np.where(self.is_equality, np.abs(margins), -margins)

    def margins(self, params: Values) -> jax.Array:
        return jnp.subtract(*self._sides(params))

    def magnitudes(self, params: Values) -> jax.Array:
        return jnp.abs(self._sides(params)).max(axis=0)

    def _sides(self, params: Values) -> jax.Array:
        return jnp.hstack([jnp.zeros((2, 0)), *(constraint.sides(params) for constraint in self.constraints)])

    def values(self, params: Values) -> np.ndarray:
        """The margins, and then the penalty's terms."""
        margins = (np.subtract(*constraint.sides(params)) for constraint in self.constraints)
        return np.hstack([[], *margins, self.penalty(params, {}) if self.penalty else []])

    def strain(self, margins: jax.Array, level: jax.Array, sizes: jax.Array) -> jax.Array:
        """What stands in for the constraints, and enforces them as `level` falls. A size of 0 lifts one.

        An equality is a spring. An inequality is a barrier, which turns into a very stiff spring just
        inside the limit, so that a start may lie beyond it.
        """
        slack = jnp.where(sizes > 0, margins, 0.0) / jnp.where(sizes > 0, sizes, 1.0)
        least = level * BARRIER_STIFFNESS**-0.5
        inside, shortfall = jnp.maximum(slack, least), jnp.where(slack < least, 1 - slack / least, 0.0)
        barrier = level * (jnp.log1p(1 / inside) + shortfall + shortfall**2 / 2)
        return jnp.sum(jnp.where(self.is_equality, slack**2 / (2 * level), barrier), where=sizes > 0)


def _penalty(model: Model, function: Any) -> Program:
    if isinstance(function, Program):  # Jeffreys', which a fit hands on to its null fits
        return function
    if not callable(function):
        raise ModelError('penalty must be a function of the parameters, such as lambda p: p["b"] ** 2 / 2.')

    def terms(params: Values, columns: Values) -> jax.Array:
        return -as_floats(function(params)).reshape(-1)

    return trace_on_params(function, "penalty", terms, model, {})


def _constraint(model: Model, position: int, function: Any) -> Constraint:
    role = f"constraints[{position}]"
    if not callable(function):
        kind = "a dictionary in scipy's style" if isinstance(function, Mapping) else repr(function)
        raise ModelError(f"{role} must be a function that returns a comparison, {_EXAMPLE}, not {kind}.")
    program = trace_on_params(function, role, lambda params: jax.tree.leaves(function(params)), model)
    try:
        comparisons = _comparisons(program.graph)
    except LookupError:
        raise ModelError(
            f"{role} must return a comparison of the parameters by ==, <= or >=, {_EXAMPLE}. Several may be "
            "joined by & or returned as a list."
        ) from None
    kinds = [(name == "eq",) * int(np.prod(program.graph.types[slot].shape)) for name, slot in comparisons]
    return Constraint(jax.tree_util.Partial(_sides, program), sum(kinds, ()))


def _comparisons(graph: Graph) -> list[tuple[str, int]]:
    """The names and slots of the comparisons that all have to hold for the result to be true."""
    makers = {slot: step for step in graph.steps for slot in step.outputs}

    def behind(slot: int) -> list[tuple[str, int]]:
        step = makers[slot]
        if step.name in _SIGNS and graph.types[step.inputs[0]].dtype == float:
            return [(step.name, slot)]
        if step.name not in _CONJUNCTIONS:
            raise LookupError
        return [found for source in step.inputs for found in behind(source)]

    if not graph.outputs or any(graph.types[slot].dtype != bool for slot in graph.outputs):
        raise LookupError
    return [found for slot in graph.outputs for found in behind(slot)]


def _sides(program: Program, params: Values) -> jax.Array:
    graph = program.graph
    slots = [slot for _, slot in _comparisons(graph)]
    values, sides = graph.run(program.inputs(params), slots), []
    for step in (step for slot in slots for step in graph.steps if slot in step.outputs):
        pair = jnp.broadcast_arrays(*(values[slot] for slot in step.inputs))
        sides.append(_SIGNS[step.name] * jnp.stack(pair).reshape(2, -1))
    return jnp.hstack(sides)
