"""Functions that change to a series where the plain formula would lose its value or its two derivatives.

Each branch is given an argument that it can take, or its NaN would reach the gradient.
"""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erfc, gammaln, i0e, i1e

from mlejax.special.gamma import stirling_series
from mlejax.special.logs import seamless, times_log
from mlejax.tracing.horner import polynomial

_TERMS = np.arange(1, 15)  # beyond each threshold below, this many give 1e-16
_FAR_ERFC, _SMALL_BESSEL, _FAR_BESSEL, _SMALL_PRODUCT = 10.0, 1.0, 30.0, 0.05
_SMALL_STEP = 0.1


@seamless
def log_half_erfc(z: jax.Array) -> jax.Array:
    """log(erfc(z) / 2), which is the log of a normal tail, and is accurate near 0 too."""
    is_infinite = jnp.isinf(z)  # as from the log of a time of 0. The limit has no slope
    is_far, is_left = z > _FAR_ERFC, z < 0
    tail = erfc(jnp.where(is_infinite, 100.0, jnp.where(is_left, -z, z))) / 2
    near = jnp.where(is_left, jnp.log1p(-tail), jnp.log(jnp.where(is_left | is_far, 1.0, tail)))
    far = jnp.where(is_far & ~is_infinite, z, _FAR_ERFC)
    return jnp.where(is_far, jnp.where(is_infinite, -jnp.inf, _far_half_erfcx(far) - far * far), near)


@seamless
def log_half_erfcx(z: jax.Array) -> jax.Array:
    """log(exp(z²) erfc(z) / 2): the log of a normal tail over its density, apart from a constant."""
    is_far = z > _FAR_ERFC
    near = jnp.where(is_far, 0.0, z)
    far = _far_half_erfcx(jnp.where(is_far, z, _FAR_ERFC))
    return jnp.where(is_far, far, log_half_erfc(near) + near * near)


def _far_half_erfcx(z: jax.Array) -> jax.Array:
    return _log_series(0.5 - _TERMS, jnp.square(1 / z)) - jnp.log(2 * math.sqrt(math.pi) * z)


def log_bessel_i(order: int, z: jax.Array) -> jax.Array:
    """log(I(z) / z^order) for the order 0 or 1. It is even, and smooth at 0."""
    size = jnp.abs(z)
    is_small, is_far = size < _SMALL_BESSEL, size > _FAR_BESSEL
    small = jnp.where(is_small, z, 0.0)
    middle = jnp.where(is_small | is_far, _SMALL_BESSEL, size)
    far = jnp.where(is_far, size, _FAR_BESSEL)

    rising = _log_series(0.25 / (_TERMS * (_TERMS + order))[:9], small * small) - order * math.log(2)
    scaled = jnp.log(i1e(middle) / middle if order else i0e(middle)) + middle
    hankel = _log_series(((2 * _TERMS - 1) ** 2 - 4 * order) / (8 * _TERMS), 1 / far)
    hankel += far - (0.5 + order) * jnp.log(far) - 0.5 * math.log(2 * math.pi)
    return jnp.where(is_small, rising, jnp.where(is_far, hankel, scaled))


def log1p_over(k: jax.Array, u: jax.Array) -> jax.Array:
    """log(1 + k u) / k, which takes an extreme-value density through its shape of 0."""
    return _over(jnp.log1p, -_TERMS / (_TERMS + 1), k, u)


def expm1_over(k: jax.Array, u: jax.Array) -> jax.Array:
    """(exp(k u) - 1) / k, as in the transformation of Box and Cox."""
    return _over(jnp.expm1, 1 / (_TERMS + 1), k, u)


def log_rising_excess(t: jax.Array, k: jax.Array) -> jax.Array:
    """log of (1 + t) (1 + 2 t) ... (1 + (k - 1) t), for any k of 0 or more. It is smooth down to t = 0.

    With a = 1 / t this is log(Gamma(a + k) / Gamma(a)) - k log a, whose parts cancel when a is large.
    """
    is_small = t < _SMALL_STEP
    small, a = jnp.where(is_small, t, _SMALL_STEP), 1 / jnp.where(is_small, _SMALL_STEP, t)
    series = (k - 0.5) * jnp.log1p(k * small) + (log1p_over(small, k) - k)
    series += stirling_series(small / (1 + k * small)) - stirling_series(small)
    return jnp.where(is_small, series, gammaln(a + k) - gammaln(a) - k * jnp.log(a))


def _over(function: Callable[..., jax.Array], ratios: np.ndarray, k: jax.Array, u: jax.Array) -> jax.Array:
    product = times_log(k, u)
    is_small = jnp.abs(product) < _SMALL_PRODUCT
    series = jnp.where(is_small, u, 0.0) * _power_series(
        (1.0, *np.cumprod(ratios).tolist()), jnp.where(is_small, product, 0.0)
    )
    direct = function(jnp.where(is_small, 0.0, product)) / jnp.where(is_small, 1.0, k)
    return jnp.where(is_small, series, direct)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _power_series(coefficients: tuple[float, ...], u: jax.Array) -> jax.Array:
    return polynomial(coefficients[::-1], u)


@_power_series.defjvp
def _power_series_rule(
    coefficients: tuple[float, ...], point: tuple[jax.Array], tangents: tuple[jax.Array]
) -> tuple[jax.Array, jax.Array]:
    """Term by term, which runs faster than the chain rule through Horner's."""
    slopes = tuple(power * c for power, c in enumerate(coefficients))[1:]
    return _power_series(coefficients, *point), _power_series(slopes, *point) * tangents[0]


def _series(ratios: np.ndarray, u: jax.Array) -> jax.Array:
    """c1 u + c2 u² + ..., from the ratio of each coefficient to the one before, with c0 = 1."""
    return u * polynomial(np.cumprod(ratios)[::-1].tolist(), u)


def _log_series(ratios: np.ndarray, u: jax.Array) -> jax.Array:
    return jnp.log1p(_series(ratios, u))
