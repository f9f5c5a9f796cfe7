"""Tracing a derivative that is not finite back to its row, its parameters and the step that made it.

The density is differentiated twice along one direction that moves every parameter. A NaN in any entry of
the gradient or Hessian shows there too, at the cost of a few columns. In forward mode it stays in its own
row, and so leaves a trail through the graph.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.errors import listing
from mlejax.likelihood.problem import Problem
from mlejax.modelling.layout import Values
from mlejax.modelling.tables import rows_named
from mlejax.tracing.graph import Step
from mlejax.tracing.jaxprs import jax_function

_VALUE, _SECOND, _FIRST = 1, 2, 4  # flags for what is not finite; a larger one is a better lead
_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "**"}
_MOVES = frozenset(
    """broadcast_in_dim concatenate convert_element_type copy dynamic_slice gather pad reshape select_n slice
    squeeze stack transpose""".split()  # noqa: SIM905
)
_NAMES = {"dot_general": "a matrix product", "scan": "a scan", "cond": "a cond", "while": "a while_loop"}


def faulty_derivatives(problem: Problem, response: Any, free: Any) -> str | None:
    """A sentence on where the gradient or Hessian at `free` stops being finite, or None if it does not.

    A NaN that only reverse mode has, from the branch of a `jnp.where` that was not taken, also gives None.
    """
    point = Point(problem, response, free)
    flags = jax.device_get(_flags(point))
    worst = flags[problem.density.graph.outputs[0]].max()
    # The optimiser's own rules are finite in some places where JAX's are not, such as a power of 0.
    if worst <= _VALUE or _is_finite(point):
        return None
    trail = _trail(point, flags)
    first = [link for link in trail if flags[link.slot][link.position] > _VALUE][-1]
    # A fault may begin as a value, as the -inf of log(0) does. Steps that only move numbers make none.
    origins = [link for link in trail if link.step and link.step.name not in _MOVES]
    return (
        f"The {'derivative' if worst >= _FIRST else 'second derivative'} of logpdf with respect to "
        f"{listing(_parameters(point, first))} is not finite{_rows(point, trail, flags)}"
        f"{f', and the fault first arises in {_operation(point, origins[-1])}' if origins else ''}."
    )


def row_values(columns: Values, row: int) -> str:
    """One row's data, such as "x = 0 and X = [1, 2.5]"."""

    def shown(value: np.ndarray) -> str:
        numbers = [f"{x:g}" for x in value.ravel()[:6]] + ["..."] * (value.size > 6)
        return f"[{', '.join(numbers)}]" if value.ndim else numbers[0]

    return listing(f"{name} = {shown(np.asarray(x)[row])}" for name, x in columns.items() if np.ndim(x))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Point:
    problem: Problem
    response: Any
    free: Any

    def values(self, free: jax.Array) -> dict[int, Any]:
        """All that the density computes, by slot."""
        problem, graph = self.problem, self.problem.density.graph
        inputs = problem.density.inputs(problem.params(free), problem.columns(self.response))
        return graph.run(inputs, graph.outputs)

    def floats(self, free: jax.Array) -> dict[int, Any]:
        types = self.problem.density.graph.types
        return {slot: x for slot, x in self.values(free).items() if types[slot].dtype == float}


class Link(NamedTuple):
    """One number that is faulty, and the step that made it, unless it is an input."""

    slot: int
    position: tuple[int, ...]
    step: Step | None


def _trail(point: Point, flags: dict[int, np.ndarray]) -> list[Link]:
    """From the first faulty term, back through faulty operands to a step that has none."""
    graph = point.problem.density.graph
    makers = {slot: step for step in graph.steps for slot in step.outputs}

    def worst(slot: int, row: tuple[int, ...] = ()) -> Link:
        within = flags[slot][row]
        return Link(slot, row + np.unravel_index(within.argmax(), within.shape), makers.get(slot))

    trail = [worst(graph.outputs[0])]
    while step := (link := trail[-1]).step:
        inputs = step.inputs
        if step.name == "select_n":  # only the branch that was taken matters
            inputs = (inputs[1 + int(_at(_value(point, inputs[0]), link.position))],)
        leads = []
        for slot in (slot for slot in inputs if slot in flags and flags[slot].size):
            if step.elementwise:
                leads.append(Link(slot, _broadcast(link.position, flags[slot].shape), makers.get(slot)))
            else:
                row = link.position[:1] if flags[slot].shape[:1] == flags[link.slot].shape[:1] else ()
                leads.append(worst(slot, row if flags[slot][row].any() else ()))
        if not (leads := [lead for lead in leads if flags[lead.slot][lead.position]]):
            break
        trail.append(max(leads, key=lambda lead: flags[lead.slot][lead.position]))
    return trail


def _parameters(point: Point, link: Link) -> list[str]:
    """Those that reach the step's operands. Its result would not do: that is NaN in every direction."""
    slots = link.step.inputs if link.step else (link.slot,)
    is_local = not link.step or link.step.elementwise

    def reaches(coordinate: int) -> bool:
        # A slope of NaN survives being multiplied by 0, as in sqrt(0 * theta).
        direction = np.where(np.arange(len(point.free)) == coordinate, np.nan, 0.0)
        slopes = jax.device_get(_slopes(point, direction, slots))
        return any(np.isnan(_at(slope, link.position) if is_local else slope).any() for slope in slopes)

    reached = np.array([reaches(j) for j in range(len(point.free))])
    return point.problem.layout.owners(reached | ~reached.any())  # a product with False can lose the trail


def _rows(point: Point, trail: list[Link], flags: dict[int, np.ndarray]) -> str:
    """Read from the last array with a row for each observation, which comes before any sum over them."""
    columns = {name: x for name, x in point.problem.columns(point.response).items() if np.ndim(x)}
    lengths = {np.shape(x)[:1] for x in columns.values() or point.problem.density.constants if np.ndim(x)}
    for link in trail:
        faulty = flags[link.slot] > _VALUE
        # A fault in every row may have spread from one, by a mean say.
        if faulty.shape[:1] in lengths and faulty.any() and not faulty.all():
            rows, row = rows_named(faulty), int(link.position[0])
            subject = f"where row {row}" if rows.startswith("rows") else "which"
            return f" in {rows}" + (f", {subject} has {row_values(columns, row)}" if columns else "")
    return ""


def _operation(point: Point, link: Link) -> str:
    """Such as "sqrt(0)" or "1 / 0"."""
    step = link.step
    assert step is not None
    name = jax_function(step) or _NAMES.get(step.name, step.name)
    if not step.elementwise:
        return name
    operands = [f"{_at(_value(point, slot), link.position):g}" for slot in step.inputs]
    if name == "integer_pow":
        name, operands = "pow", [*operands, str(step.params["y"])]
    return f" {_SYMBOLS[name]} ".join(operands) if name in _SYMBOLS else f"{name}({', '.join(operands)})"


def _broadcast(position: tuple[int, ...], shape: tuple[int, ...]) -> tuple[int, ...]:
    """Where an operand of this shape keeps its part in an elementwise result."""
    trailing = position[len(position) - len(shape) :]
    return tuple(min(index, length - 1) for index, length in zip(trailing, shape, strict=True))


def _at(operand: Any, position: tuple[int, ...]) -> Any:
    return np.asarray(operand)[_broadcast(position, np.shape(operand))]


@jax.jit
def _flags(point: Point) -> dict[int, jax.Array]:
    direction = np.random.default_rng(0).uniform(0.5, 1, len(point.free))  # uneven, so that nothing cancels

    def with_slopes(free: jax.Array) -> tuple[dict[int, Any], dict[int, Any]]:
        return jax.jvp(point.floats, (free,), (direction,))

    def flag(*parts: jax.Array) -> jax.Array:
        value, first, second = (~jnp.isfinite(part) for part in parts)
        return (_VALUE * value + _FIRST * first + _SECOND * second).astype(np.int8)

    (values, slopes), (_, curvatures) = jax.jvp(with_slopes, (point.free,), (direction,))
    return jax.tree.map(flag, values, slopes, curvatures)


@jax.jit
def _is_finite(point: Point) -> jax.Array:
    _, gradient, hessian = point.problem.objective(point.response)(point.free)
    return jnp.isfinite(gradient).all() & jnp.isfinite(hessian).all()


@partial(jax.jit, static_argnames="slot")
def _value(point: Point, slot: int) -> jax.Array:
    return point.values(point.free)[slot]


@partial(jax.jit, static_argnames="slots")
def _slopes(point: Point, direction: jax.Array, slots: tuple[int, ...]) -> list[jax.Array]:
    slopes = jax.jvp(point.floats, (point.free,), (direction,))[1]
    return [slopes[slot] for slot in slots if slot in slopes]
