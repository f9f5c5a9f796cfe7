"""Estimates, delta-method standard errors and Wald intervals."""

from numbers import Real
from statistics import NormalDist
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.inference.quantities import Quantities
from mlejax.likelihood.problem import Problem
from mlejax.solving.solution import Solution
from mlejax.tracing.program import Array


class Estimates(NamedTuple):
    value: Array
    se: Array


def critical_value(level: float) -> float:
    """The z for which a standard normal lies within ±z with this probability."""
    if not (isinstance(level, Real) and 0 < level < 1):
        raise ValueError(f"level must be a probability between 0 and 1, such as 0.95, not {level!r}.")
    return -NormalDist().inv_cdf((1 - float(level)) / 2)


def at_the_edge(solution: Solution) -> jax.Array:
    """The free coordinates, with those that are pinned moved right to their end."""
    return jnp.where(solution.pinned & solution.is_summit, jnp.sign(solution.score) * jnp.inf, solution.free)


def estimate(problem: Problem, quantities: Quantities, solution: Solution) -> Estimates:
    value, jacobian = _linearise(problem, quantities, solution)
    return Estimates(value, jnp.sqrt(jnp.maximum(_variances(jacobian, solution.cov), 0.0)))


@jax.jit
def covariance(problem: Problem, quantities: Quantities, solution: Solution) -> jax.Array:
    _, jacobian = _linearise(problem, quantities, solution)
    product = jacobian @ solution.cov @ jacobian.T
    return (product + product.T) / 2


def _linearise(problem: Problem, quantities: Quantities, solution: Solution) -> tuple[jax.Array, jax.Array]:
    """The values and their Jacobian, whose row is NaN where a standard error has no meaning.

    At a boundary, the other parameters' standard errors hold the pinned one there.
    """
    pinned = solution.pinned
    jacobian = jax.jacfwd(lambda free: quantities(problem, free))(solution.free)
    value = quantities(problem, at_the_edge(solution))
    lower, upper = quantities.bounds.T
    is_at_its_end = pinned.any() & ((value == lower) | (value == upper))
    # A derived quantity that moves with a pinned parameter would look more certain than it is.
    is_derived = np.arange(len(value)) >= len(quantities.layout.names)
    leans_on_an_end = is_derived & ((jacobian != 0) & pinned).any(axis=1)
    jacobian = jnp.where(pinned, 0.0, jacobian)
    has_error = solution.is_summit & ~is_at_its_end & ~leans_on_an_end
    if solution.doubt is not None:
        has_error &= _variances(jacobian, solution.doubt) <= 0.01 * _variances(jacobian, solution.cov)
    return value, jnp.where(has_error[:, None], jacobian, jnp.nan)


def _variances(jacobian: jax.Array, cov: jax.Array) -> jax.Array:
    return jnp.sum((jacobian @ cov) * jacobian, axis=1)


def limit_of(behind: np.ndarray, here: np.ndarray, ahead: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Where quantities are going, from their values a stride apart on the way to infinity."""
    before, after = here - behind, ahead - here
    limit = np.where(after == before, here, ahead + after**2 / (before - after))  # of a geometric series
    limit = np.where((after / before > 0.9) | np.isinf(ahead), np.sign(after) * np.inf, limit)
    for end in bounds.T:
        limit = np.where(np.abs(limit - end) < 1e-2 * np.abs(here - end), end, limit)
    return np.where(after * before > 0, np.clip(limit, *bounds.T), here)


def wald_limits(value: np.ndarray, se: np.ndarray, z: float) -> np.ndarray:
    return np.stack([value - z * se, value + z * se], axis=-1)
