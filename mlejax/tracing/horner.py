"""Polynomials as straight-line arithmetic. `jnp.polyval` would make a loop."""

from collections.abc import Sequence

import jax


def polynomial(coefficients: Sequence[float], x: jax.Array) -> jax.Array:
    """By Horner's rule, from the highest power down."""
    total = coefficients[0] * x + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * x + coefficient
    return total
