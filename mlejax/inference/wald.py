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
from mlejax.solving.spectra import irregular
from mlejax.tracing.program import Array


class Estimates(NamedTuple):
    value: Array
    se: Array
    is_still: Array  # it has no slope to speak of, so the delta method says nothing


def critical_value(level: float) -> float:
    """The z for which a standard normal lies within ±z with this probability."""
    if not (isinstance(level, Real) and 0 < level < 1):
        raise ValueError(f"level must be a probability between 0 and 1, such as 0.95, not {level!r}.")
    return -NormalDist().inv_cdf((1 - float(level)) / 2)


def at_the_edge(solution: Solution) -> jax.Array:
    """The free coordinates, with those that are pinned moved right to their end."""
    return jnp.where(solution.pinned & solution.is_summit, jnp.sign(solution.score) * jnp.inf, solution.free)


def estimate(problem: Problem, quantities: Quantities, solution: Solution) -> Estimates:
    # All the points go through the quantities together, since each call of an integral compiles afresh.
    moves = _probes(solution) if quantities.derived else jnp.zeros((0, len(solution.free)))
    points = jnp.vstack([at_the_edge(solution), solution.free + moves])
    value, probed = jnp.split(jax.vmap(lambda free: quantities(problem, free))(points), [1])
    value, around, afar = value[0], probed[:3], probed[3:]
    jacobian = _jacobian(problem, quantities, solution, value)
    variance = _variances(jacobian, solution.cov)
    if problem.conditions.constraints:  # what an equality determines is left with rounding alone
        variance = jnp.where(variance < 1e-15 * _variances(abs(jacobian), abs(solution.cov)), 0.0, variance)
    se = jnp.sqrt(jnp.maximum(variance, 0.0))
    if not quantities.derived:
        return Estimates(value, se, jnp.zeros(len(value), bool))

    bend = jnp.abs(around[0] - 2 * around[1] + around[2])  # 1e-4 of what it is over a standard error
    is_curved = (se < bend) & (bend > 1e-14 * jnp.abs(value)) & solution.is_regular
    # A quantity that moves in steps, as a count's quantile does, has no slope and is still uncertain.
    jumps = (jnp.abs(afar - around[1]) > 1e-12 * jnp.abs(value)).any(axis=0)
    is_curved |= (se == 0) & jumps & solution.is_regular
    if problem.conditions.constraints:  # a straight step leaves a curved constraint
        is_curved &= se > 0
    return Estimates(value, jnp.where(is_curved, jnp.nan, se), is_curved | (se == 0))


def _probes(solution: Solution) -> jax.Array:
    """Three moves along a short line through the estimate, then strides either way in each coordinate."""
    sd = jnp.sqrt(jnp.diag(solution.cov))
    weights = jnp.where((sd > 0) & ~solution.pinned, irregular(len(sd)) / sd, 0.0)
    step = jnp.where(solution.pinned, 0.0, 0.01 * solution.cov @ weights / len(sd))
    strides = jnp.where((sd > 0)[:, None] & ~solution.pinned, 3 * solution.cov / sd[:, None], 0.0)
    return jnp.vstack([-step, 0 * step, step, strides, -strides])


@jax.jit
def covariance(problem: Problem, quantities: Quantities, solution: Solution) -> jax.Array:
    jacobian = _jacobian(problem, quantities, solution, quantities(problem, at_the_edge(solution)))
    product = jacobian @ solution.cov @ jacobian.T
    return (product + product.T) / 2


def _jacobian(problem: Problem, quantities: Quantities, solution: Solution, value: jax.Array) -> jax.Array:
    """Of the quantities, which have these values. A row is NaN where a standard error has no meaning.

    At a boundary, the other parameters' standard errors hold the pinned one there.
    """
    pinned = solution.pinned
    jacobian = jax.jacfwd(lambda free: quantities(problem, free))(solution.free)
    lower, upper = quantities.bounds.T
    is_at_its_end = pinned.any() & ((value == lower) | (value == upper))
    # A derived quantity that moves with a pinned parameter would look more certain than it is.
    is_derived = np.arange(len(value)) >= len(quantities.layout.names)
    leans_on_an_end = is_derived & ((jacobian != 0) & pinned).any(axis=1)
    jacobian = jnp.where(pinned, 0.0, jacobian)
    has_error = solution.is_summit & ~is_at_its_end & ~leans_on_an_end
    if solution.doubt is not None:
        has_error &= _variances(jacobian, solution.doubt) <= 0.01 * _variances(jacobian, solution.cov)
    return jnp.where(has_error[:, None], jacobian, jnp.nan)


def _variances(jacobian: jax.Array, cov: jax.Array) -> jax.Array:
    return jnp.sum((jacobian @ cov) * jacobian, axis=1)


def limit_of(here: np.ndarray, near: np.ndarray, far: np.ndarray, further: np.ndarray) -> np.ndarray:
    """Where quantities are going, from their values 1e3, 1e100 and 1e200 strides towards infinity.

    One that only drifts, with the error in the heading, is left where it is.
    """
    diverges = np.isinf(further) | (np.abs(further - far) > np.abs(far - here) / 2)
    arrives = np.abs(near - far) < 0.01 * np.abs(here - far)
    return np.select([diverges, arrives], [np.copysign(np.inf, further - here), far], here)


def wald_limits(value: np.ndarray, se: np.ndarray, z: float) -> np.ndarray:
    return np.stack([value - z * se, value + z * se], axis=-1)
