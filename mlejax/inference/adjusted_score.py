"""Firth's adjustment to the score of independent rows, by quadrature.

With l a row's log-density and I the expected information, the adjustment is the sum over the rows of

    E[l' tr(I^-1 (l' l'^T + l''))] / 2,

which is -I times the first-order bias (Firth 1993). It needs two derivatives, and no array of three indices.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from mlejax.likelihood.problem import Problem
from mlejax.modelling.domains import Domain
from mlejax.simulation.nodes import Nodes
from mlejax.tracing.program import Array

_FAR_TAIL = 1e-10  # the mass of a node


class Adjusted(NamedTuple):
    """All in the problem's coordinates."""

    loglik: Array
    score: Array
    adjustment: Array
    information: Array  # the expected
    axes: Array  # columns that are one standard error long, and uncorrelated
    error: Array  # by how much the nodes miss expectations that are known
    tail: Array  # what the far tails add to the bias, in standard errors


def adjusted_score(
    problem: Problem, nodes: Nodes, counts: jax.Array, responses: jax.Array, row: jax.Array, free: jax.Array
) -> Adjusted:
    """`problem` is unweighted, and each row stands for `counts`. Forward mode keeps a NaN in its own node."""

    def terms(free: jax.Array) -> jax.Array:  # the data come first
        return jax.vmap(problem.terms, (None, 0))(free, jnp.vstack([responses[row], nodes.responses]))

    heights, slopes = terms(free), jax.jacfwd(terms)(free)
    masses = jnp.nan_to_num(jnp.exp(heights[1:] + nodes.log_widths), nan=0.0)
    weights, scores = masses * counts, jnp.where(masses[..., None] > 0, slopes[1:], 0.0)
    information = jnp.einsum("kn,knr,kns->rs", weights, scores, scores)
    axes = solve_triangular(jnp.linalg.cholesky(information), jnp.eye(len(free)), lower=True).T
    whitened = scores @ axes
    traces = jnp.where(masses > 0, (whitened**2).sum(axis=-1) + _bend(terms, free, axes)[1:], 0.0)
    adjustment = jnp.einsum("kn,knr->r", weights * traces, scores) / 2

    # The mass is 1, and by Bartlett's identities the scores and the traces have mean 0.
    means = jnp.einsum("kn,knr->nr", masses, whitened)
    misses = (
        jnp.abs(masses.sum(axis=0) - 1).max(),
        jnp.sqrt(counts @ (means**2).sum(axis=1)),
        jnp.abs(jnp.sum(weights * traces)) / len(free),
    )
    return Adjusted(
        counts @ heights[0],
        counts @ slopes[0],
        adjustment - information @ _bias_of_scale(problem, free, axes),
        information,
        axes,
        jnp.array(misses).max(),
        jnp.sum(jnp.abs(weights * traces) * jnp.abs(whitened).max(axis=-1), where=masses < _FAR_TAIL),
    )


def _bend(function: Callable[[jax.Array], jax.Array], point: jax.Array, axes: jax.Array) -> jax.Array:
    """tr(axes axes' Hessian) for each of the function's values."""

    def along(axis: jax.Array) -> jax.Array:
        return jax.jvp(lambda x: jax.jvp(function, (x,), (axis,))[1], (point,), (axis,))[1]

    return jax.vmap(along)(axes.T).sum(axis=0)


def _bias_of_scale(problem: Problem, free: jax.Array, axes: jax.Array) -> jax.Array:
    """The bias that the curved map to the user's parameters adds, as a move in the coordinates."""
    layout, basis = problem.layout, jnp.eye(len(free))
    if problem.basis is not None:
        basis = basis.at[np.ix_(layout.linear, layout.linear)].set(problem.basis)
    point, axes, moves = basis @ free, basis @ axes, jnp.zeros(len(free))
    for block in layout.blocks:
        if layout.is_logarithmic[own := block.coordinates].any():
            moves = moves.at[own].set(_bias_in(block.free_domain, point[own], axes[own]))
    return moves if problem.basis is None else jnp.linalg.solve(basis, moves)


def _bias_in(domain: Domain, point: jax.Array, axes: jax.Array) -> jax.Array:
    def scalars(point: jax.Array) -> jax.Array:
        return domain.to_scalars(domain.constrain(point))

    jacobian, bias = jax.jacfwd(scalars)(point), _bend(scalars, point, axes) / 2
    units = jnp.abs(jacobian).max(axis=1)
    jacobian, bias = jacobian / units[:, None], bias / units
    return jnp.linalg.solve(jacobian.T @ jacobian, jacobian.T @ bias)  # a simplex has an equation to spare
