"""Estimates, delta-method standard errors and Wald intervals."""

from numbers import Real
from statistics import NormalDist
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.inference.quantities import Quantities
from mlejax.likelihood.problem import Problem
from mlejax.solving.solve import Solution


class Estimates(NamedTuple):
    value: jax.Array
    se: jax.Array
    jacobian: jax.Array  # in the free coordinates, with zeros for those that are pinned


def critical_value(level: float) -> float:
    """The z for which a standard normal lies within ±z with this probability."""
    if not (isinstance(level, Real) and 0 < level < 1):
        raise ValueError(f"level must be a probability between 0 and 1, such as 0.95, not {level!r}.")
    return -NormalDist().inv_cdf((1 - float(level)) / 2)


def at_the_edge(solution: Solution) -> jax.Array:
    """The free coordinates, with those that are pinned moved right to their end."""
    return jnp.where(solution.pinned & solution.is_maximum, jnp.sign(solution.score) * jnp.inf, solution.free)


def estimate(problem: Problem, quantities: Quantities, solution: Solution) -> Estimates:
    """At a boundary, the other parameters' standard errors hold the pinned one there."""
    pinned = solution.pinned
    jacobian = jax.jacfwd(lambda free: quantities(problem, free))(solution.free)
    value = quantities(problem, at_the_edge(solution))
    is_derived = np.arange(len(value)) >= len(quantities.layout.names)
    lower, upper = quantities.bounds.T
    # A derived quantity that moves with a pinned parameter would look more certain than it is.
    moves_with_pinned = ((jacobian != 0) & pinned).any(axis=1)
    jacobian = jnp.where(pinned, 0.0, jacobian)
    no_error = (is_derived & moves_with_pinned) | (pinned.any() & ((value == lower) | (value == upper)))
    variance = jnp.sum((jacobian @ solution.cov) * jacobian, axis=1)
    return Estimates(value, jnp.where(solution.is_maximum & ~no_error, jnp.sqrt(variance), jnp.nan), jacobian)


def wald_limits(value: np.ndarray, se: np.ndarray, z: float) -> np.ndarray:
    return np.stack([value - z * se, value + z * se], axis=-1)
