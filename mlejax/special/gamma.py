"""Ratios of gamma functions, free of the cancellation between large log-gammas."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from jax.typing import ArrayLike

from mlejax.special.logs import without_slope
from mlejax.tracing.horner import polynomial

_LARGE = 10.0  # from here on the series below is good to 1e-16
_STIRLING = (1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
_STIRLING_SLOPE = tuple(c * power for c, power in zip(_STIRLING, range(-13, 0, 2), strict=True))
_RISING = (np.poly(-np.arange(1, 10)) / math.factorial(9)).tolist()  # (1 + k) ... (1 + k / 9), from k^9 down


def log_beta(a: ArrayLike, b: ArrayLike) -> jax.Array:
    """log B(a, b) for positive a and b, accurate in its value and two derivatives."""
    a, b = jnp.asarray(a, float), jnp.asarray(b, float)
    small, large = jnp.where(a < b, a, b), jnp.where(a < b, b, a)
    return gammaln(small) - log_rising(large, small)


def log_rising(x: jax.Array, step: jax.Array) -> jax.Array:
    """log |Gamma(x + step) / Gamma(x)|."""
    suits_series = (x >= _LARGE) & (x + step >= _LARGE) & (x + 2 * step >= 0)
    # The series gets arguments that it can take, or its NaN would reach the gradient.
    series = log_rising_series(jnp.where(x >= _LARGE, x, _LARGE), jnp.where(suits_series, step, 0.0))
    return jnp.where(suits_series, series, gammaln(x + step) - gammaln(x))


@without_slope
def gamma_sign(x: jax.Array) -> jax.Array:
    """It is 1 at a pole, where only the reciprocal, 0, has a use."""
    return jnp.where(_is_between_poles(x) & (jnp.floor(x / 2) != jnp.floor(x) / 2), -1.0, 1.0)


@without_slope
def gamma_branch(x: jax.Array) -> jax.Array:
    """What log Gamma(x) has beyond log |Gamma(x)|: 0, or NaN where it is complex."""
    return jnp.where(_is_between_poles(x), jnp.nan, 0.0)


def _is_between_poles(x: jax.Array) -> jax.Array:
    return (x < 0) & (x != jnp.floor(x))


def log_rising_series(x: jax.Array, step: jax.Array) -> jax.Array:
    """The same by Stirling's series, where x and x + step are both 10 or more."""
    leading = (x - 0.5) * jnp.log1p(step / x) + step * (jnp.log(x + step) - 1)
    return leading + stirling_remainder(x + step) - stirling_remainder(x)


def poisson_kernel(k: jax.Array, excess: jax.Array, log_mean: jax.Array) -> jax.Array:
    """With `poisson_constant(k)`, log(mean^k e^-mean / Gamma(k + 1)), where the mean is k + excess.

    For a large k, k log k - k moves from the constant to here, where it cancels without loss. The excess
    keeps the digits of a mean near k, and the log those of a mean near 0.
    """
    relative = excess / k
    is_close = (relative > -0.875) & (relative < 7)
    log_ratio = jnp.where(is_close, jnp.log1p(relative), log_mean - jnp.log(k))
    return jnp.where(k >= _LARGE, k * (log_ratio - relative), k * log_mean - (k + excess))


def poisson_constant(k: jax.Array) -> jax.Array:
    """The part of a log Poisson probability that `poisson_kernel` leaves out."""
    series = 0.5 * jnp.log(2 * math.pi * k) + stirling_remainder(k)
    return -jnp.where(k >= _LARGE, series, _log_factorial(k))


def _log_factorial(k: jax.Array) -> jax.Array:
    """log Gamma(1 + k) for k below 10, as Stirling's series at 10 + k less log (1 + k) ... (9 + k).

    Unlike `gammaln` it keeps its relative accuracy near k = 0, and its derivatives are cheap.
    """
    return log_rising_series(jnp.asarray(_LARGE), k) - jnp.log1p(k * polynomial(_RISING[:-1], k))


@jax.custom_jvp
def stirling_remainder(x: jax.Array) -> jax.Array:
    """log Gamma(x) less Stirling's approximation to it, for x of 10 or more."""
    return stirling_series(1 / x)


def stirling_series(inverse: jax.Array) -> jax.Array:
    """The same, as a function of 1 / x."""
    return polynomial(_STIRLING, inverse * inverse) * inverse


@stirling_remainder.defjvp
def _remainder_rule(point: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[jax.Array, jax.Array]:
    """The series differentiated term by term, which compiles faster than the chain rule through it."""
    inverse = 1 / point[0]
    square = inverse * inverse
    return stirling_remainder(*point), polynomial(_STIRLING_SLOPE, square) * square * tangents[0]
