"""Ratios of gamma functions, free of the cancellation between large log-gammas."""

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln
from jax.typing import ArrayLike

_LARGE = 10.0  # from here on the series below is good to 1e-16
_STIRLING = (1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)


def log_beta(a: ArrayLike, b: ArrayLike) -> jax.Array:
    """log B(a, b) for positive a and b, accurate in its value and two derivatives."""
    a, b = jnp.asarray(a, float), jnp.asarray(b, float)
    small, large = jnp.where(a < b, a, b), jnp.where(a < b, b, a)
    return gammaln(small) - log_rising(large, small)


def log_rising(x: jax.Array, step: jax.Array) -> jax.Array:
    """log Gamma(x + step) - log Gamma(x), for a positive step."""
    is_large = x >= _LARGE
    # The series gets an argument that it can take, or its NaN would reach the gradient.
    series = log_rising_series(jnp.where(is_large, x, _LARGE), step)
    return jnp.where(is_large, series, gammaln(x + step) - gammaln(x))


def log_rising_series(x: jax.Array, step: jax.Array) -> jax.Array:
    """The same by Stirling's series, where x and x + step are both 10 or more."""
    leading = (x - 0.5) * jnp.log1p(step / x) + step * (jnp.log(x + step) - 1)
    return leading + stirling_remainder(x + step) - stirling_remainder(x)


def stirling_remainder(x: jax.Array) -> jax.Array:
    """log Gamma(x) less Stirling's approximation to it, for x of 10 or more."""
    inverse, total = 1 / x, 0.0 * x
    for coefficient in _STIRLING:
        total = total * (inverse * inverse) + coefficient
    return total * inverse
