"""Logs of the regularised incomplete gamma and beta functions, differentiable in every argument.

At an end of x's range, or where a shape is 0 or infinite, the value is the limit and the derivatives
are 0. An invalid argument gives NaN, with derivatives of 0 so that `jnp.where` can mask it.
"""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from mlejax.special.forward import Function, with_forward_partials
from mlejax.special.tails import beta_tails, gamma_tails


def log_gammainc(a: ArrayLike, x: ArrayLike) -> jax.Array:
    """log P(a, x): the log of the CDF at x of a gamma distribution with shape a and scale 1."""
    return _call(lower_gamma, a, x)


def log_gammaincc(a: ArrayLike, x: ArrayLike) -> jax.Array:
    """log Q(a, x), where Q = 1 - P: the log of that distribution's survival function."""
    return _call(upper_gamma, a, x)


def log_betainc(a: ArrayLike, b: ArrayLike, x: ArrayLike) -> jax.Array:
    """log I_x(a, b): the log of the CDF at x of a beta distribution."""
    return _call(lower_beta, a, b, x)


def log_betaincc(a: ArrayLike, b: ArrayLike, x: ArrayLike) -> jax.Array:
    """log(1 - I_x(a, b)): the log of that distribution's survival function."""
    return _call(upper_beta, a, b, x)


def lower_gamma(a: jax.Array, x: jax.Array) -> jax.Array:
    return gamma_tails(a, x)[0]


def upper_gamma(a: jax.Array, x: jax.Array) -> jax.Array:
    return gamma_tails(a, x)[1]


def lower_beta(a: jax.Array, b: jax.Array, x: jax.Array) -> jax.Array:
    return beta_tails(a, b, x)[0]


def upper_beta(a: jax.Array, b: jax.Array, x: jax.Array) -> jax.Array:
    return beta_tails(a, b, x)[1]


def _call(tail: Function, *arguments: ArrayLike) -> jax.Array:
    # They are not broadcast here, so that the log-gamma of a scalar shape is taken once.
    return with_forward_partials(tail)(*(jnp.asarray(argument, float) for argument in arguments))
