"""The rule for one panel: 17 nodes near Chebyshev's, on a grid of 128 steps.

A panel's width is a power of 2, so its nodes are exact floats even where the location dwarfs the scale, and
are whole numbers in a sum. Its ends are nodes, so nothing can hide between one panel and the next.
"""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import bernoulli, factorial

DEGREE = 16  # a panel of this many integers is summed term by term
GRID = 128
_WIDTHS = DEGREE * 2.0 ** np.arange(60)


def _nodes(steps: float) -> np.ndarray:
    ideal = np.round(steps * (1 + chebyshev.chebpts2(DEGREE + 1)) / 2)
    return np.clip(ideal, np.arange(DEGREE + 1), steps - np.arange(DEGREE + 1)[::-1]) / steps


NODES = _nodes(GRID)


def _rule(width: float) -> np.ndarray:
    """For the mean over 0, 1, ..., width - 1, which becomes an integral as the width grows."""
    nodes = _nodes(min(width, GRID))
    barycentric = 1 / (nodes[:, None] - nodes + np.eye(DEGREE + 1)).prod(axis=1)
    if width == DEGREE:
        return np.array([nodes, np.where(nodes < 1, 1 / DEGREE, 0.0), 0 * nodes, 0 * nodes, barycentric])
    series = np.linalg.inv(chebyshev.chebvander(2 * nodes - 1, DEGREE))
    weights, derivative = np.zeros(DEGREE + 1), chebyshev.chebint(series, scl=0.5)
    for order, number in enumerate(bernoulli(DEGREE)):  # Euler and Maclaurin's formula is exact here
        change = chebyshev.chebval(1, derivative) - chebyshev.chebval(-1, derivative)
        weights += number / factorial(order) * width**-order * change
        derivative = chebyshev.chebder(derivative, scl=2)
    return np.array([nodes, weights, series[-1], series[-2], barycentric])


@cache
def _rules() -> np.ndarray:
    return np.stack([_rule(width) for width in _WIDTHS], axis=-1)


def rule(width: jax.Array, discrete: bool) -> jax.Array:
    """The nodes as shares of each width, their weights, two gauges of the error, and barycentric weights.

    The gauges give the last two Chebyshev coefficients, which for a smooth integrand far exceed the error.
    """
    if not discrete:
        return jnp.asarray(_rules()[..., -1:])
    return jnp.take(_rules(), jnp.round(jnp.log2(width / DEGREE)).astype(int), axis=-1, mode="clip")


def interpolate(x: jax.Array, barycentric: jax.Array, values: jax.Array, points: jax.Array) -> jax.Array:
    """The polynomial through the nodes, at some points for each row. NaN at a node."""
    pulls = barycentric / (points[:, None] - x)
    return (pulls * values).sum(axis=1) / pulls.sum(axis=1)


def power_of_two(x: jax.Array) -> jax.Array:
    """The largest that does not exceed x, which is positive."""
    return jax.lax.bitcast_convert_type(jax.lax.bitcast_convert_type(x, np.int64) >> 52 << 52, np.float64)


def ceilings(x: jax.Array, height: jax.Array) -> jax.Array:
    """How high a log-kernel may rise in each gap between points, if it is concave there.

    It slopes towards a peak long after its exponential has underflowed, so the slopes either side tell.
    """
    gap = jnp.abs(x[1:] - x[:-1])
    slope = (height[1:] - height[:-1]) / gap
    unknown = jnp.full_like(slope[:1], jnp.nan)
    from_before = height[:-1] + jnp.maximum(jnp.concatenate([unknown, slope[:-1]]), 0) * gap
    from_after = height[1:] - jnp.minimum(jnp.concatenate([slope[1:], unknown]), 0) * gap
    bound = jnp.fmin(from_before, from_after)
    return jnp.maximum(jnp.where(bound < jnp.inf, bound, -jnp.inf), jnp.maximum(height[:-1], height[1:]))
