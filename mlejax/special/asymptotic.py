"""The logs of erfc and of Bessel's I0 and I1, with two accurate derivatives however large the argument.

Each branch is given an argument that it can take, or its NaN would reach the gradient.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erfc, i0e, i1e

from mlejax.special.gamma import polynomial

_TERMS = np.arange(1, 15)  # beyond each threshold below, this many give 1e-16
_FAR_ERFC, _SMALL_BESSEL, _FAR_BESSEL = 10.0, 1.0, 30.0


def log_half_erfc(z: jax.Array) -> jax.Array:
    """log(erfc(z) / 2), which is the log of a normal tail, and is accurate near 0 too."""
    is_far, is_left = z > _FAR_ERFC, z < 0
    tail = erfc(jnp.where(is_left, -z, z)) / 2
    near = jnp.where(is_left, jnp.log1p(-tail), jnp.log(jnp.where(is_left | is_far, 1.0, tail)))
    far = jnp.where(is_far, z, _FAR_ERFC)
    series = _log_series(0.5 - _TERMS, jnp.square(1 / far))
    return jnp.where(is_far, series - far * far - jnp.log(2 * math.sqrt(math.pi) * far), near)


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


def _log_series(ratios: np.ndarray, u: jax.Array) -> jax.Array:
    """log(1 + c1 u + c2 u² + ...), from the ratio of each coefficient to the one before."""
    return jnp.log1p(u * polynomial(np.cumprod(ratios)[::-1].tolist(), u))
