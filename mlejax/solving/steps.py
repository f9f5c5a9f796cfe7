"""The linear algebra of one step: Newton's, and the best one within a trust region."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

_LEAST_PIVOT = 1e-12  # relative to the diagonal; below it an inverse has fewer than four digits
_MOST_SWEPT = 6  # above this size LAPACK is faster, even one matrix at a time


class Inverse(NamedTuple):
    matrix: jax.Array
    log_determinant: jax.Array
    definite: jax.Array  # the others mean nothing without this


def invert(hessian: jax.Array) -> Inverse:
    size = len(hessian)
    if size <= _MOST_SWEPT:
        matrix, pivots = _sweep(hessian)
    else:
        factor = jnp.linalg.cholesky(hessian)
        matrix, pivots = jax.scipy.linalg.cho_solve((factor, True), jnp.eye(size)), jnp.diag(factor) ** 2
    definite = jnp.all(pivots > _LEAST_PIVOT * jnp.abs(jnp.diag(hessian))) & jnp.isfinite(matrix).all()
    return Inverse(matrix, jnp.log(pivots).sum(), definite)


def _sweep(matrix: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The inverse and the pivots, by sweeping each row in turn. Unlike LAPACK, it vectorises."""
    size = len(matrix)

    pivots = []
    for k, is_k in enumerate(np.eye(size, dtype=bool)):
        pivots.append(matrix[k, k])
        row = jnp.where(is_k, -1.0, matrix[k])
        matrix = jnp.where(is_k[:, None] | is_k, 0.0, matrix) - jnp.outer(row / pivots[k], row)
    return jax.lax.optimization_barrier((-matrix, jnp.array(pivots)))  # or each use would sweep again


def bounded_step(gradient: jax.Array, hessian: jax.Array, scale: jax.Array, radius: jax.Array) -> jax.Array:
    """The step s that minimises the quadratic model subject to |scale * s| <= radius.

    In the scaled Hessian's eigenbasis it is -g / (curvature + shift), for the shift that makes it fit.
    """
    # LAPACK reads by columns. Given the transpose, XLA makes no reordered copy in every iteration.
    curvatures, directions = jnp.linalg.eigh((hessian / jnp.outer(scale, scale)).T, symmetrize_input=False)
    slopes = directions.T @ (gradient / scale)
    shifted = curvatures - jnp.minimum(curvatures[0], 0.0) + 1e-15 * jnp.abs(curvatures).max() + 1e-150

    def refine(_: jax.Array, shift: jax.Array) -> jax.Array:
        # Newton's method on 1/length, which is nearly linear in the shift, rises to the root from below.
        step = slopes / (shifted + shift)
        length = jnp.linalg.norm(step)
        rise = (length / radius - 1) / jnp.sum((step / length) ** 2 / (shifted + shift))
        return jnp.where(length > radius, shift + rise, shift)

    shift = jax.lax.fori_loop(0, 8, refine, jnp.maximum(jnp.max(jnp.abs(slopes) / radius - shifted), 0.0))
    step = -slopes / (shifted + shift)
    # At a saddle the slope may give no reason to move, but the negative curvature does.
    spare = jnp.sqrt(jnp.maximum(radius**2 - jnp.sum(step[1:] ** 2), 0.0))
    is_saddle = curvatures[0] < -1e-13 * jnp.abs(curvatures).max()
    step = step.at[0].set(jnp.where(is_saddle, jnp.where(slopes[0] > 0, -spare, spare), step[0]))
    return directions @ step / scale
