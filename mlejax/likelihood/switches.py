"""Kinks and walls: the places where a density switches formula as its parameters move.

Newton's method cannot settle on either. It can on a softened density, in which each kink is rounded and
each wall, beyond which the data are impossible, repels. The softening is then taken away by degrees.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.likelihood.derivatives import estimated_slots
from mlejax.modelling.layout import Layout, Values
from mlejax.tracing.graph import Graph, Step, takes_first
from mlejax.tracing.program import Program

_COMPARISONS = {"gt": 1.0, "ge": 1.0, "lt": -1.0, "le": -1.0}  # the sign of left - right where each is true
_MOST_SWITCHES = 64  # more take minutes to compile, and are the cases of a special function such as betaln
_IMPOSSIBLE = 1e5  # a drop in a row's log-density that stands for minus infinity


class Switch(NamedTuple):
    step: Step
    comparison: Step | None  # the one that the step is, or that it turns into a number

    @property
    def is_wall(self) -> bool:
        """Whether it may be one. That depends on what lies beyond it, row by row."""
        return self.step is self.comparison


def find_switches(program: Program, layout: Layout) -> tuple[Switch, ...]:
    return _find(program.graph, tuple(estimated_slots(program, layout)))


@lru_cache(maxsize=256)
def _find(graph: Graph, parameters: tuple[int, ...]) -> tuple[Switch, ...]:
    def is_float(slot: int) -> bool:
        return graph.types[slot].dtype == float

    moving = graph.downstream(parameters)
    comparisons, switches = {}, []
    for step in graph.steps:
        if moving.isdisjoint(step.inputs):
            continue
        first, result = step.inputs[0], step.outputs[0]
        is_choice = step.name == "select_n" and first in moving and graph.types[first].dtype == bool
        if step.name in _COMPARISONS and is_float(first):
            comparisons[result] = step
            switches.append(Switch(step, step))
        elif step.name == "convert_element_type" and first in comparisons and is_float(result):
            switches.append(Switch(step, comparisons[first]))
        elif (step.name in ("abs", "max", "min", "sign") and is_float(first)) or (
            is_choice and is_float(result)
        ):
            switches.append(Switch(step, None))
    return tuple(switches) if len(switches) <= _MOST_SWITCHES else ()


def has_thresholds(program: Program, layout: Layout) -> bool:
    """Whether rows change formula as a parameter passes them, as at a knot. Each row can then make a peak."""
    graph = program.graph
    moving = graph.downstream(estimated_slots(program, layout))

    def is_threshold(step: Step) -> bool:
        still = [slot for slot in step.inputs if slot not in moving]
        if step.name in ("max", "min"):
            return any(graph.literals.get(slot) == 0 or graph.types[slot].shape for slot in still)
        return step.name in _COMPARISONS and any(graph.types[slot].shape for slot in still)

    steps = (switch.step for switch in find_switches(program, layout))
    return any(graph.types[step.outputs[0]].shape and is_threshold(step) for step in steps)


def gauge_switches(
    program: Program, layout: Layout, points: Sequence[Values], columns: Values
) -> tuple[jax.Array, jax.Array]:
    """Each switch's size in its own units, and whether it is thrown between the first point and another."""
    sizes, thrown = [], []
    runs = [program.inputs(params, columns) for params in points]
    for switch in find_switches(program, layout):
        runs = [program.graph.run(values, switch.step.outputs) for values in runs]
        amounts, sides = (jnp.stack(part) for part in zip(*(_state(switch, v) for v in runs), strict=True))
        amounts = jnp.where(jnp.abs(amounts) < 1e100, amounts, jnp.nan)
        spread = jnp.nanmean(jnp.abs(amounts[0] - jnp.nanmean(amounts[0])))
        size = spread + jnp.nan_to_num(jnp.nanmean(jnp.abs(amounts[1:] - amounts[0])))
        sizes.append(jnp.where(size > 0, size, 1.0))
        thrown.append(jnp.any(sides != sides[0]))
    return jnp.array(sizes, float), jnp.array(thrown, bool)


def _state(switch: Switch, values: dict[int, Any]) -> tuple[Any, Any]:
    """What the softening of a switch is measured against, and which way it points."""
    step = switch.step
    operands = [values[slot] for slot in step.inputs]
    if switch.comparison or step.name == "sign":
        margin = _margin(switch.comparison, values) if switch.comparison else operands[0]
        return margin, margin > 0
    if step.name in ("max", "min"):
        return values[step.outputs[0]], takes_first(step.name, *operands)
    return values[step.outputs[0]], operands[0] > 0


def _margin(comparison: Step, values: dict[int, Any]) -> jax.Array:
    left, right = (values[slot] for slot in comparison.inputs)
    return _COMPARISONS[comparison.name] * jnp.subtract(left, right)


def softened(
    program: Program, layout: Layout, level: jax.Array, sizes: jax.Array, params: Values, columns: Values
) -> jax.Array:
    """The terms, with kinks rounded over `level * sizes`. A switch whose size is 0 is left as it is."""
    graph, (output,) = program.graph, program.graph.outputs
    switches = {switch.step: (switch, sizes[k]) for k, switch in enumerate(find_switches(program, layout))}
    inputs = program.inputs(params, columns)
    hard = graph.run(inputs, [output, *(step.outputs[0] for step in switches)])

    def is_fatal(comparison: Step) -> jax.Array:
        (slot,) = comparison.outputs
        fatal = graph.run(inputs | {slot: ~hard[slot]}, [output])[output] < hard[output] - _IMPOSSIBLE
        return fatal if fatal.shape == hard[slot].shape else fatal.any()

    def apply(step: Step, *operands: Any) -> list[Any]:
        results = step.apply(*operands)
        switch, size = switches.get(step, (None, 0.0))
        if switch is None or switch.is_wall:
            return results
        width, is_soft = level * jnp.where(size > 0, size, 1.0), size > 0
        if switch.comparison:
            is_soft &= ~is_fatal(switch.comparison)
            soft = (1 + _soft_sign(_margin(switch.comparison, hard), width)) / 2
        elif step.name == "sign":
            soft = _soft_sign(operands[0], width)
        else:
            soft = results[0] + _rounding(step, operands, results[0], width)
        return [jnp.where(is_soft, soft, results[0])]

    terms = graph.run(inputs, [output], apply)[output]
    for step, (switch, size) in switches.items():
        if switch.is_wall:
            margin = _margin(step, hard)
            repels = is_fatal(step) & (size > 0) & jnp.isfinite(margin)
            distance = jnp.abs(jnp.where(repels, margin, 1.0)) / jnp.where(size > 0, size, 1.0) + 1e-15
            push = jnp.where(repels, level * jnp.log1p(1 / distance), 0.0)
            terms -= push if push.shape == terms.shape else push.sum() / np.prod(terms.shape)
    return jnp.where(jnp.isfinite(hard[output]), terms, -jnp.inf)  # rounding must open no way through a wall


def _soft_sign(u: jax.Array, width: jax.Array) -> jax.Array:
    """Times u, this is sqrt(u² + width²) - width, which is convex like |u|."""
    u = jnp.where(jnp.abs(u) < 1e100, u, 1e100 * jnp.sign(u))
    return u / (jnp.sqrt(u * u + width * width) + width)


def _rounding(step: Step, operands: Sequence[Any], chosen: jax.Array, width: jax.Array) -> jax.Array:
    """What takes a result halfway to the formula not chosen where they meet, and never beyond width / 2."""
    if step.name == "abs":
        other = -chosen
    elif step.name == "select_n":
        other = jnp.where(operands[0], operands[1], operands[2])
    else:
        other = jnp.where(takes_first(step.name, *operands), operands[1], operands[0])
    gap = jnp.where(jnp.abs(other - chosen) < 1e100, other - chosen, 0.0)
    distance = jnp.abs(gap) if step.name == "select_n" else gap if step.name == "min" else -gap
    root = jnp.sqrt(gap * gap + width * width)
    return gap / 2 * width * (1 + width / (root + distance)) / (root + width)  # gap (1 - |soft sign|) / 2
