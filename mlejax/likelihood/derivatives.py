"""The exact value, gradient and Hessian of a sum of log-density terms.

Most densities end in a run of elementwise steps, f(c_1, ..., c_m), whose inputs c_a(x) are a few scalar
parameters or linear predictors. Call those inputs channels. With J_a the Jacobian of channel a,

    Hessian = sum_ab J_a' diag(f_ab) J_b + sum_a f_a . (Hessian of c_a),

which for a linear predictor is X'WX. Jets give f_a and f_ab, and JAX differentiates the channels. The
formula assumes nothing about independence: where there is no such run, the one channel is the result.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.likelihood.jets import CONSTANT, Jet, advance
from mlejax.likelihood.row_sums import totals, weighted_square
from mlejax.modelling.domains import symmetric
from mlejax.modelling.layout import Layout, Values
from mlejax.tracing.graph import Graph, Step
from mlejax.tracing.program import Array, Program

_MOST_CHANNELS = 12  # the jets' compile time grows with the square of this
_SUMS_AND_MOVES = frozenset(
    """add sub neg reduce_sum broadcast_in_dim concatenate convert_element_type dynamic_slice gather reshape
    slice split squeeze transpose unstack""".split()  # noqa: SIM905
)


class Expansion(NamedTuple):
    value: Array
    gradient: Array
    hessian: Array


class Jacobian(NamedTuple):
    """`outer @ inner`. For a linear predictor they are kept apart, which saves a product with every row."""

    outer: Array
    inner: Array | None

    def back(self, matrix: Array) -> Array:
        return matrix if self.inner is None else self.inner.T @ matrix


def estimated_slots(density: Program, layout: Layout) -> list[int]:
    """Where the parameters that are not fixed enter the graph."""
    return [density.graph.arguments[layout.order.index(block.name)] for block in layout.blocks]


def expand(
    density: Program,
    layout: Layout,
    to_params: Callable[[jax.Array], Values],
    x: jax.Array,
    columns: Values,
    whole_predictors: bool = False,
) -> Expansion:
    """The sum of `density(to_params(x), columns)`, with its derivatives in x.

    `whole_predictors` makes a + b t one channel, not two. If x has been chosen so that its terms cancel, as
    for an uncentred t, they then do so row by row, before a sum of squares has lost the digits.
    """
    graph, (output,) = density.graph, density.graph.outputs
    rows = graph.types[output].shape
    params = to_params(x)
    channels, steps = _split(graph, estimated_slots(density, layout), whole_predictors)
    values, active = density.inputs(params, columns), graph.downstream(estimated_slots(density, layout))
    jets = {slot: Jet({a: 1.0}, {}) for a, slot in enumerate(channels)}
    for step in steps:
        values = graph.run(values, step.inputs)
        operands, operand_jets = (
            [values[s] for s in step.inputs],
            [jets.get(s, CONSTANT) for s in step.inputs],
        )
        values[step.outputs[0]], jets[step.outputs[0]] = advance(step, operands, operand_jets)
    terms, jet = graph.run(values, [output])[output], jets.get(output, CONSTANT)

    # Channels that are scalars travel as one vector, and each column by itself.
    scalars = [a for a, slot in enumerate(channels) if graph.types[slot].shape == ()]
    groups = [scalars] * bool(scalars) + [[a] for a in range(len(channels)) if a not in scalars]

    def channel_values(x: jax.Array) -> list[jax.Array]:
        found = graph.run(density.inputs(to_params(x), columns), channels)
        return [jnp.hstack([found[channels[a]] for a in group]) for group in groups]

    def per_row(term: Any) -> jax.Array:
        return jnp.broadcast_to(term, rows)

    def second(a: int, b: int) -> Any:
        return jet.second.get((max(a, b), min(a, b)))

    pairs = [(scalars[j], scalars[k]) for j, k in zip(*np.tril_indices(len(scalars)), strict=True)]
    value, *sums = totals([terms, *map(jet.first.get, scalars), *(second(*pair) for pair in pairs)], rows)
    sums = jax.lax.optimization_barrier(sums)  # or XLA would redo each in every entry that it goes into
    slopes = [
        jnp.array(sums[: len(scalars)]) if group is scalars else per_row(jet.first[group[0]])
        for group in groups
    ]

    def pull_back(x: jax.Array) -> tuple[jax.Array, jax.Array]:
        (gradient,) = jax.vjp(channel_values, x)[1](slopes)
        return gradient, gradient

    hessian, gradient = jax.jacfwd(pull_back, has_aux=True)(x)

    def jacobian(group: list[int]) -> Jacobian:
        product = (
            None if whole_predictors or group is scalars else _as_product(graph, channels[group[0]], active)
        )
        if product is None:
            return Jacobian(whole[groups.index(group)], None)
        design, vector = product
        inner = jax.jacfwd(lambda x: graph.run(density.inputs(to_params(x), columns), [vector])[vector])(x)
        return Jacobian(graph.run(values, [design])[design], inner)

    whole = jax.jacfwd(channel_values)(x) if jet.second else []
    jacobians = list(map(jacobian, groups)) if jet.second else []
    for i, (left, group) in enumerate(zip(jacobians, groups, strict=False)):
        if group is scalars:
            inner = symmetric(jnp.array(sums[len(group) :]), len(group))
            hessian += _product(left.outer.T, _product(inner, left.outer))
            continue
        if (weights := second(group[0], group[0])) is not None:
            hessian += left.back(left.back(weighted_square(left.outer, per_row(weights))).T)
        for right, other in zip(jacobians[:i], groups, strict=False):
            mixed = [second(group[0], b) for b in other]
            if any(term is not None for term in mixed):
                weights = [per_row(0.0 if term is None else term) for term in mixed]
                cross = right.back(left.back(_cross(left.outer, weights, right.outer, other is scalars)).T)
                hessian += cross + cross.T
    return Expansion(value, gradient, hessian)


def _as_product(graph: Graph, slot: int, active: set[int]) -> tuple[int, ...] | None:
    """The slots of a matrix of data and of a vector, if this one is their product."""
    step = next((step for step in graph.steps if slot in step.outputs), None)
    if not (step and step.is_matrix_product):
        return None
    matrix, vector = step.inputs
    is_plain = matrix not in active and len(graph.types[vector].shape) == 1
    return step.inputs if is_plain and graph.types[matrix].dtype == float else None


def _split(graph: Graph, parameters: list[int], whole_predictors: bool) -> tuple[list[int], list[Step]]:
    """The channels' slots, and the elementwise steps that lead from them to the output."""
    (output,) = graph.outputs
    shapes = ((), graph.types[output].shape)
    active = graph.downstream(
        parameters, lambda slot: jax.dtypes.issubdtype(graph.types[slot].dtype, np.inexact)
    )
    kept = _linear_slots(graph, parameters, active) if whole_predictors else set()
    frontier, steps = {output} & active, []
    for step in reversed(graph.steps):
        if step.elementwise and step.outputs[0] in frontier and step.outputs[0] not in kept:
            sources = active.intersection(step.inputs)
            if all(graph.types[slot].shape in shapes for slot in sources):
                frontier = (frontier - {step.outputs[0]}) | sources
                steps.append(step)
    return (sorted(frontier), steps[::-1]) if len(frontier) <= _MOST_CHANNELS else ([output], [])


def _linear_slots(graph: Graph, parameters: list[int], active: set[int]) -> set[int]:
    linear = set(parameters)
    for step in graph.steps:
        sources = [slot for slot in step.inputs if slot in active]
        is_scaling = step.name in ("mul", "div", "dot_general") and len(sources) == 1
        is_linear = step.name in _SUMS_AND_MOVES or (
            is_scaling and (step.name != "div" or step.inputs[0] in active)
        )
        if sources and is_linear and linear.issuperset(sources):
            linear.update(step.outputs)
    return linear


def _cross(left: jax.Array, weights: list[jax.Array], right: jax.Array, is_scalars: bool) -> jax.Array:
    """A column's mixed term with another, X'WZ, or with the scalars, which have a column of weights each."""
    if is_scalars:
        return _product(jnp.stack([each @ left for each in weights], axis=1), right)
    return left.T @ (weights[0][:, None] * right)


def _product(left: jax.Array, right: jax.Array) -> jax.Array:
    """`left @ right` for a short inner axis. Under `vmap`, `@` would call a library for each tiny matrix."""
    return (left[:, :, None] * right).sum(axis=1)
