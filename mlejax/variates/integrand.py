"""A log-kernel, split into the steps that involve x and the values that they combine it with.

Those values are its partners, such as a linear predictor. The integral is differentiated in them, so its
cost does not grow with the number of coefficients behind each.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.tracing.graph import Graph, Step
from mlejax.tracing.program import static, trace

_MOST_LANDMARKS = 16
_SCALINGS = ("mul", "neg", "broadcast_in_dim", "convert_element_type", "reshape")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge", "max", "min")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Integrand:
    """Its methods take an x with a last axis for the rows, which may have a length of 1."""

    partners: list[Any]
    slots: tuple[int, ...] = static()  # of the partners
    graph: Graph = static()
    lower: float = static()
    upper: float = static()
    discrete: bool = static()
    is_part: bool = field(default=False, metadata={"static": True})  # of a density, so it may have no mass

    @classmethod
    def of(
        cls, log_kernel: Callable[[jax.Array], Any], rows: int, lower: float, upper: float, discrete: bool
    ) -> "Integrand":
        program = trace(
            lambda x: jnp.broadcast_to(log_kernel(x), (rows,)).astype(float),
            jax.ShapeDtypeStruct((rows,), float),
        )
        graph = program.graph
        slots = partner_slots(graph)
        values = graph.run(dict(zip(graph.constants, program.constants, strict=True)), slots)
        return cls([jnp.asarray(values[slot]) for slot in slots], slots, graph, lower, upper, discrete)

    @property
    def rows(self) -> int:
        return self.graph.types[self.graph.arguments[0]].shape[0]

    @cached_property
    def steps(self) -> list[Step]:
        return steps_with_x(self.graph)

    def values(self, x: jax.Array, wanted: Iterable[int]) -> dict[int, Any]:
        """These slots and those before them, for one x a row."""
        known = {**dict(zip(self.slots, self.partners, strict=True)), self.graph.arguments[0]: x}
        return self.graph.run(known, wanted, self._apply)

    def _apply(self, step: Step, *operands: Any) -> list[Any]:
        """Where rows share an x, what depends on it alone is worked out once, as is log(x!)."""
        if step.name in ("sin", "cos") and step.elementwise:
            return [_sine_and_cosine(*operands)[step.name == "cos"]]
        is_plain = step.elementwise and step.name not in ("custom_jvp_call", "select_n")
        if is_plain and all(np.size(operand) == 1 for operand in operands):
            return step.apply(*operands)
        return step.apply(*map(self.in_full, step.inputs, operands))

    def in_full(self, slot: int, value: Any) -> Any:
        shape = self.graph.types[slot].shape
        return value if np.shape(value) == shape else jnp.broadcast_to(value, shape)

    def height(self, x: jax.Array) -> jax.Array:
        """The log-kernel, which is -inf where it is not a number, and outside the support."""
        if x.ndim > 1:
            return jax.vmap(self.height)(x)
        (output,) = self.graph.outputs
        inside = jnp.clip(x, self.lower, self.upper)
        height = self.in_full(output, self.values(inside, [output])[output])
        return jnp.where((inside == x) & ~jnp.isnan(height), height, -jnp.inf)

    def rounding(self, x: jax.Array) -> jax.Array:
        """Roughly the log-kernel's rounding error, from the sizes of the terms that are added to make it."""
        (output,), (argument,) = self.graph.outputs, self.graph.arguments
        values, makers = self.values(x, [output]), {step.outputs[0]: step for step in self.steps}

        def size(slot: int, depth: int) -> Any:
            step = makers.get(slot)
            if step and depth and argument not in step.inputs:
                if step.name in ("add", "sub", "neg"):
                    return sum(size(part, depth - 1) for part in step.inputs)
                if step.name == "mul" and not all(part in makers for part in step.inputs):
                    return math.prod(size(part, depth - 1) for part in step.inputs)
                if step.name == "select_n":
                    sizes = (size(part, depth - 1) for part in step.inputs[1:])
                    return jax.lax.select_n(*jnp.broadcast_arrays(values[step.inputs[0]], *sizes))
            return jnp.abs(values[slot])

        return np.finfo(float).eps * self.in_full(output, size(output, 12))

    def landmarks(self) -> jax.Array:
        """The x at which a line in it meets 0 or a threshold, such as m for x - m, along the first axis."""
        meetings = _meetings(self.graph.arguments[0], self.steps)
        if not meetings:
            return jnp.zeros((0, self.rows))
        lines = [line for line, _ in meetings]

        def at(x: jax.Array) -> list[jax.Array]:
            values = self.values(x, lines)
            return [self.in_full(line, values[line]).astype(float) for line in lines]

        known = {**self.graph.literals, **dict(zip(self.slots, self.partners, strict=True))}
        heights, slopes = jax.jvp(at, (jnp.zeros(self.rows),), (jnp.ones(self.rows),))
        found = [
            self.by_row(((0.0 if level is None else known[level]) - height) / slope)
            for (_, level), height, slope in zip(meetings, heights, slopes, strict=True)
        ]
        return jnp.nan_to_num(jnp.concatenate(found)[:_MOST_LANDMARKS], posinf=0, neginf=0)

    def by_row(self, value: Any) -> jax.Array:
        """Any array as a matrix with a column for each row."""
        value = jnp.asarray(value, float)
        if self.rows in value.shape:
            return jnp.moveaxis(value, value.shape.index(self.rows), -1).reshape(-1, self.rows)
        return jnp.broadcast_to(value.reshape(-1, 1), (value.size, self.rows))

    def channel_shape(self, partner: int) -> tuple[int, ...]:
        """A partner's shape, with 1 for its rows: no row sees another's entry, so all can move at once."""
        slot, types = self.slots[partner], self.graph.types
        is_by_row = all(
            (step.elementwise or step.name in ("concatenate", "stack", "custom_jvp_call"))
            and types[step.outputs[0]].shape.count(self.rows) == 1
            for step in self.steps
            if slot in step.inputs
        )
        return tuple(1 if is_by_row and length == self.rows else length for length in types[slot].shape)

    def channels(self, active: tuple[int, ...]) -> int:
        """How many numbers each row's integral is differentiated in, for these partners."""
        return sum(math.prod(self.channel_shape(partner)) for partner in active)

    def shifted(self, active: tuple[int, ...], shifts: jax.Array) -> "Integrand":
        """The same with one shift added to each channel."""
        partners, first = list(self.partners), 0
        for partner in active:
            shape = self.channel_shape(partner)
            partners[partner] += shifts[first : first + math.prod(shape)].reshape(shape)
            first += math.prod(shape)
        return replace(self, partners=partners)

    def in_channels(self, partner: int, change: jax.Array) -> jax.Array:
        """A change in a partner, as a matrix of channels by rows."""
        is_by_row = self.channel_shape(partner) != change.shape
        return self.by_row(change) if is_by_row else change.reshape(-1, 1)


@jax.custom_jvp
def _sine_and_cosine(angle: jax.Array) -> tuple[jax.Array, jax.Array]:
    """XLA takes these for cheap, and repeats them for each derivative. It stores a quotient."""
    return jnp.sin(angle) / (1 + 0 * angle), jnp.cos(angle) / (1 + 0 * angle)


@_sine_and_cosine.defjvp
def _turn(point: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple:
    sine, cosine = _sine_and_cosine(*point)
    return (sine, cosine), (cosine * tangents[0], -sine * tangents[0])


def _meetings(x: int, steps: list[Step]) -> list[tuple[int, int | None]]:
    """Slots that are lines in x, each with the slot of the level that it meets, or None for 0."""
    with_x = {x, *(slot for step in steps for slot in step.outputs)}
    shifts: dict[int, int | None] = {x: None}  # for each line, the step that last shifted it
    found: list[tuple[int | None, int | None]] = []
    for step in steps:
        lines = [slot for slot in step.inputs if slot in shifts]
        others = [slot for slot in step.inputs if slot not in with_x]
        is_simple = len(lines) == 1 and len(others) == len(step.inputs) - 1
        if is_simple and step.name in ("add", "sub"):
            shifts[step.outputs[0]] = step.outputs[0]
        elif is_simple and (step.name in _SCALINGS or (step.name == "div" and step.inputs[0] in shifts)):
            shifts[step.outputs[0]] = shifts[lines[0]]
        elif is_simple and step.name in _COMPARISONS:
            found.append((lines[0], others[0]))
        elif step.name not in ("add", "sub"):
            found += [(shifts[line], None) for line in lines]
    return [(line, level) for line, level in dict.fromkeys(found) if line is not None]


def steps_with_x(graph: Graph) -> list[Step]:
    """The steps that lead from the graph's argument to its output."""
    with_x, needed, steps = graph.downstream(graph.arguments), set(graph.outputs), []
    for step in reversed(graph.steps):
        if not needed.isdisjoint(step.outputs) and not with_x.isdisjoint(step.inputs):
            needed.update(step.inputs)
            steps.append(step)
    return steps[::-1]


def partner_slots(graph: Graph) -> tuple[int, ...]:
    used = {slot for step in steps_with_x(graph) for slot in step.inputs} | set(graph.outputs)
    return tuple(sorted(used - graph.downstream(graph.arguments) - graph.literals.keys()))
