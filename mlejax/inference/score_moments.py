"""What a score test needs at the null fit, for a batch of data sets, in free coordinates."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.errors import DataError, ModelError
from mlejax.inference.quantities import Quantities
from mlejax.inference.sandwich import Sandwich
from mlejax.likelihood.differentiation import differentiate
from mlejax.likelihood.problem import Problem
from mlejax.modelling.model import Model
from mlejax.replication.batches import Plan, over_items
from mlejax.replication.fitter import Fitter
from mlejax.simulation.nodes import Nodes
from mlejax.tracing.program import Array

_MOST_LAYINGS = 64
_EXACT = 1e-8  # of a row's mass
_NUMBERS_IN_A_BLOCK = 2**15

_params = jax.jit(Problem.params)


class Slopes(NamedTuple):
    scalars: Array  # the values of the layout's names
    jacobian: Array  # of those
    score: Array
    outer: Array  # the scores' products, or a sandwich's meat
    observed: Array  # the information on the user's scale, carried to these coordinates


def slopes_at(fitter: Fitter, points: np.ndarray, sandwich: Sandwich) -> Slopes:
    return over_items(
        _slopes, (), fitter.plan, (sandwich, fitter.problem, fitter.responses), fitter.rows, points
    )


def _slopes(
    sandwich: Sandwich, problem: Problem, responses: jax.Array, row: jax.Array, free: jax.Array
) -> Slopes:
    layout, response = problem.layout, responses[row]
    named: Callable[[jax.Array], jax.Array] = partial(Quantities((), layout), problem)
    scalars, jacobian = named(free), jax.jacfwd(named)(free)
    to_params, columns = partial(layout.with_scalars, problem.fixed), problem.columns(response)
    _, _, hessian = differentiate(problem.method, problem.density, layout, to_params, scalars, columns)
    score = jax.jacfwd(lambda free: problem.terms(free, response).sum())(free)
    has_terms = problem.density.result_types.shape != ()
    outer = sandwich.meat(problem, free, response) if has_terms else jnp.nan * jnp.outer(score, score)
    return Slopes(scalars, jacobian, score, outer, -jacobian.T @ hessian @ jacobian)


def expected_informations(
    model: Model, problem: Problem, rows: int, points: np.ndarray, count: int
) -> np.ndarray:
    """At each point, by quadrature over independent rows with `count` nodes. NaN where that is not exact.

    Nodes that are laid at one point serve those near it. They are laid again at the first that is left.
    """
    size = points.shape[1]
    matrices, left = np.full((len(points), size, size), np.nan), np.arange(len(points))
    plan = Plan(lanes=1 << (max(_NUMBERS_IN_A_BLOCK // (count * rows), 1).bit_length() - 1), blocks=64)
    for _ in range(_MOST_LAYINGS):
        if not len(left):
            break
        is_exact = np.zeros(len(left), bool)
        with suppress(ModelError, DataError):
            nodes = Nodes.of(
                model, problem, rows, jax.device_get(_params(problem, points[left[0]])), count, ""
            )
            found, is_exact = over_items(_expected, (), plan, (problem, nodes), points[left])
            matrices[left[is_exact]] = found[is_exact]
        left = left[1:][~is_exact[1:]]
    return matrices


def _expected(problem: Problem, nodes: Nodes, free: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The information, and whether each row's masses add up to 1 and its score has mean 0."""
    masses = nodes.masses(problem, free)
    scores = jax.vmap(jax.jacfwd(problem.terms), (None, 0))(free, nodes.responses)
    scores = jnp.where(masses[..., None] > 0, scores, 0.0)
    information = jnp.einsum("kr,kra,krb->ab", masses, scores, scores)
    bias = jnp.sum(jnp.einsum("kr,kra->ra", masses, scores) ** 2, axis=0)
    is_centred = (bias <= (1e3 * _EXACT) ** 2 * jnp.diag(information)).all()
    return information, is_centred & (jnp.abs(masses.sum(axis=0) - 1) < _EXACT).all()
