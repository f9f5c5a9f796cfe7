"""log Gamma, digamma and trigamma in plain arithmetic, which vectorises and compiles quickly.

XLA's call the C library for a dozen powers and a sine. These agree with them to about 1e-15, and have no
derivatives.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp

from mlejax.tracing.horner import polynomial

_SHIFT = 10  # from here on, the series below are good to 1e-16
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_SINE = tuple((-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(11))


def log_gamma(x: jax.Array, log: Callable[[jax.Array], jax.Array]) -> jax.Array:
    """Stirling's series further on, less the log of the factors between, scaled so that little cancels."""
    z, turn = _reflected(x)
    is_near = z < _SHIFT
    far = z + _SHIFT * is_near
    inverse = 1 / far
    series = polynomial([b / (2 * k + 2) / (2 * k + 1) for k, b in enumerate(_BERNOULLI)][::-1], inverse**2)
    factors = jnp.where(
        is_near, math.prod(z + k for k in range(_SHIFT)) * (inverse**_SHIFT * math.exp(_SHIFT)), 1.0
    )
    factors *= jnp.where(x > 0, 1.0, math.pi / jnp.abs(_sin_pi(turn)))
    value = (
        (z - 0.5) * (log(far) - 1) + (series * inverse + math.log(2 * math.pi / math.e) / 2) - log(factors)
    )
    return jnp.where(x > 0, value, -value)


def digamma(x: jax.Array, log: Callable[[jax.Array], jax.Array]) -> jax.Array:
    z, turn = _reflected(x)
    far = z + _SHIFT
    series = polynomial([b / (2 * k + 2) for k, b in enumerate(_BERNOULLI)][::-1], 1 / (far * far))
    value = log(far) - (0.5 + series / far) / far - sum(1 / (z + k) for k in range(_SHIFT))
    cotangent = _sin_pi(0.5 - jnp.abs(turn)) / _sin_pi(turn)
    return jnp.where(x > 0, value, jnp.where(turn == 0, jnp.nan, value - math.pi * cotangent))


def trigamma(x: jax.Array) -> jax.Array:
    z, turn = _reflected(x)
    far = z + _SHIFT
    series = polynomial(_BERNOULLI[::-1], 1 / (far * far))
    value = (1 + (0.5 + series / far) / far) / far + sum(1 / (z + k) ** 2 for k in range(_SHIFT))
    return jnp.where(x > 0, value, (math.pi / _sin_pi(turn)) ** 2 - value)


def _reflected(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """x if it is positive and otherwise 1 - x, with its distance from the nearest whole number."""
    return jnp.where(x > 0, x, 1 - x), x - jnp.floor(x + 0.5)


def _sin_pi(turn: jax.Array) -> jax.Array:
    """sin(pi turn), from -1/2 to 1/2."""
    return turn * polynomial(_SINE[::-1], turn * turn)
