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
    """log Gamma(x + step) - log Gamma(x)."""
    use_series = (x >= _LARGE) & (x + step >= _LARGE)
    # Each branch gets arguments that it can take, or its NaN would reach the gradient.
    start, rise = jnp.where(use_series, x, _LARGE), jnp.where(use_series, step, 0.0)
    end = start + rise
    series = (start - 0.5) * jnp.log1p(rise / start) + rise * (jnp.log(end) - 1)
    series += stirling_remainder(end) - stirling_remainder(start)
    return jnp.where(use_series, series, gammaln(x + step) - gammaln(x))


def stirling_remainder(x: jax.Array) -> jax.Array:
    """log Gamma(x) less Stirling's approximation to it, for x of 10 or more."""
    inverse, total = 1 / x, 0.0 * x
    for coefficient in _STIRLING:
        total = total * (inverse * inverse) + coefficient
    return total * inverse
