"""Logarithms that vectorise on a CPU.

Before jax 0.12, XLA calls the C library for each float64 logarithm. That takes five times as long, and
keeps the whole loop around it from being vectorised. These agree with it to a few units in the last place.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

_ROOT_HALF_BITS = np.float64(math.sqrt(0.5)).view(np.int64)
# The ninth convergent of the continued fraction for atanh(s) / s, as polynomials in s².
_NUMERATOR = (3828825, -6831825, 3738735, -638055, 16384)
_DENOMINATOR = (3828825, -8108100, 5675670, -1455300, 99225)


def replacements() -> dict[str, Callable[[jax.Array], jax.Array]]:
    """By the name of the primitive. They have no derivatives."""
    is_slow = jax.__version_info__ < (0, 12) and jax.default_backend() == "cpu"
    return {"log": log, "log1p": log1p} if is_slow else {}


def log(x: jax.Array) -> jax.Array:
    return _log_of_sum(x, 0.0)


def log1p(x: jax.Array) -> jax.Array:
    total = lax.add(1.0, x)
    return _log_of_sum(total, x - (lax.abs(total) - 1.0))  # without the abs, XLA would simplify this to 0


def _log_of_sum(x: jax.Array, rounding: jax.Array | float) -> jax.Array:
    """log(x + rounding). With x = (1 + f) 2^e and f small, log(1 + f) = 2 atanh(s) for s = f / (f + 2).

    The one division comes last, because XLA stores a quotient but repeats cheaper work for each use.
    """
    bits = lax.bitcast_convert_type(x, np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    f = lax.bitcast_convert_type(bits - (exponent << 52), np.float64) - 1.0
    f += jnp.where(exponent == 0, rounding, 0.0)  # elsewhere it is lost in the result
    above, below = f * f, (f + 2.0) * (f + 2.0)

    def polynomial(coefficients: tuple[int, ...]) -> jax.Array:
        total, power = jnp.asarray(coefficients[-1] / coefficients[0]), jnp.asarray(1.0)
        for coefficient in coefficients[-2::-1]:
            power = lax.mul(power, below)
            total = lax.add(lax.mul(total, above), lax.mul(coefficient / coefficients[0], power))
        return total

    denominator = (f + 2.0) * polynomial(_DENOMINATOR)
    numerator = exponent.astype(float) * math.log(2) * denominator + 2.0 * f * polynomial(_NUMERATOR)
    unusual = jnp.where(x == 0, -np.inf, jnp.where(x > 0, x, np.nan))
    return jnp.where((x > 0) & (x < np.inf), numerator, unusual) / denominator
