"""The logs of both tails of the gamma and beta distributions.

The tail on x's side of the centre is a probability of the Poisson or binomial kind, times a continued
fraction. The other tail is its complement. Only forward mode may differentiate these: see `forward.py`.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.special.fractions import Term, continued_fraction
from mlejax.special.gamma import poisson_constant, poisson_kernel

Tails = tuple[jax.Array, jax.Array]  # lower and upper

_LEAST_COMPLEMENT = 1e-10  # rounding leaves it five digits. Only a shape under 1e-9 gets here


@jax.jit
def gamma_tails(a: jax.Array, x: jax.Array) -> Tails:
    """With d = x^a e^-x / Gamma(a + 1) and g = |a + 1 - x|,

    P = d (1 + x / (g + 1 x / (g + 1 + 2 x / (g + 2 + ...))))             for x < a + 1,
    Q = d a / (g + 2 + 1 (a - 1) / (g + 4 + 2 (a - 2) / (g + 6 + ...)))   otherwise.
    """
    is_valid = (a >= 0) & (x >= 0)
    none_below, none_above = is_valid & ((x == 0) | (a == np.inf)), is_valid & ((x == np.inf) | (a == 0))
    a, x = _inside(a, np.inf), _inside(x, np.inf)
    is_lower = x - a < 1
    first = jnp.where(is_lower, a - x + 1, x - a + 1)

    def term(n: jax.Array) -> Term:
        return Term(
            numerator=n * jnp.where(is_lower, x, a - n),
            denominator=first + jnp.where(is_lower, n, 2 * n),
            size=n * jnp.where(is_lower, x, jnp.abs(a - n) + 1),
        )

    fraction = continued_fraction(first, term)
    factor = jnp.where(is_lower, jnp.log1p(x / fraction), jnp.log(a) - jnp.log(fraction))
    near = poisson_kernel(a, x - a, jnp.log(x)) + poisson_constant(a) + factor
    return _both(near, is_lower, is_valid, none_below, none_above)


@jax.jit
def beta_tails(a: jax.Array, b: jax.Array, x: jax.Array) -> Tails:
    """By the even part of the usual continued fraction, in which x near 1 causes no cancellation."""
    is_valid = (a >= 0) & (b >= 0) & (x >= 0) & (x <= 1)
    none_below = is_valid & ((x == 0) | (x < 1) & ((a == np.inf) | (b == 0)))
    none_above = is_valid & ((x == 1) | (x > 0) & ((b == np.inf) | (a == 0)))
    a, b, x = _inside(a, np.inf), _inside(b, np.inf), _inside(x, 1.0)
    y, total = 1 - x, a + b
    excess, log_total = b * x - a * y, jnp.log(total)
    constants = poisson_constant(jnp.stack(jnp.broadcast_arrays(a, b, total)))  # stacked, to compile once
    log_binomial = (  # x^a y^b (a + b)! / (a! b!), as a ratio of Poisson probabilities
        poisson_kernel(a, excess, log_total + jnp.log(x))
        + poisson_kernel(b, -excess, log_total + jnp.log1p(-x))
        - poisson_kernel(total, jnp.zeros(()), log_total)
        + (constants[0] + constants[1] - constants[2])
    )

    # The upper tail is the lower tail of the mirror image.
    is_lower = x * (b + 1) < y * (a + 1)
    a, b, x, y = (jnp.where(is_lower, *pair) for pair in ((a, b), (b, a), (x, y), (y, x)))
    gap = a * y - b * x + 1

    def term(n: jax.Array) -> Term:
        # A factor of a is taken out of the whole fraction, so that a small a does not cancel.
        scaled = x / (a + (2 * n - 1))
        factor = n * jnp.where(n == 1, 1.0, a + (n - 1)) * scaled * ((total + (n - 1)) * scaled)
        return Term(
            numerator=factor * (b - n),
            denominator=n + n * (b - n) * scaled + (a + n) / (a + (2 * n + 1)) * (gap + n * (1 + y)),
            size=factor * (jnp.abs(b - n) + 1),
        )

    near = log_binomial - jnp.log1p(a / b) - jnp.log(continued_fraction(gap / (a + 1), term))
    return _both(near, is_lower, is_valid, none_below, none_above)


def _inside(x: jax.Array, upper: float) -> jax.Array:
    """NaN unless 0 < x < upper, so that the continued fraction spends no time on it."""
    return jnp.where((x > 0) & (x < upper), x, np.nan)


def _both(
    near: jax.Array, is_lower: jax.Array, is_valid: jax.Array, none_below: jax.Array, none_above: jax.Array
) -> Tails:
    """The tails from the near one. At an end they are constants, and so have derivatives of 0."""
    far = jnp.where(near > -math.log(2), jnp.log(-jnp.expm1(near)), jnp.log1p(-jnp.exp(near)))
    far *= jnp.where(near < -_LEAST_COMPLEMENT, 1.0, np.nan)
    is_inside = is_valid & ~none_below & ~none_above

    def tail(inside: jax.Array, is_empty: jax.Array, is_full: jax.Array) -> jax.Array:
        at_end = jnp.where(is_empty == is_full, np.nan, jnp.where(is_empty, -np.inf, 0.0))
        return jnp.where(is_inside, inside, at_end)

    return (
        tail(jnp.where(is_lower, near, far), none_below, none_above),
        tail(jnp.where(is_lower, far, near), none_above, none_below),
    )
