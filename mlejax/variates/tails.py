"""The rest of an integral, towards infinity or a pole, from the power law that the kernel ends in.

No rule could reach it: 3% of a zeta sum with s = 1.1, or of Beta(2, 0.1), lies beyond what floats resolve.
"""

import jax
import jax.numpy as jnp

from mlejax.variates.panels import DEGREE
from mlejax.variates.scouting import FAR, Outlook
from mlejax.variates.tallies import Expansion, Tallies, products

_LEAST_RATE = 1e-6  # any slower decay may be a divergence, and rounding


def horizon(outlook: Outlook, origin: jax.Array, end: jax.Array, way: jax.Array) -> jax.Array:
    """How far to go before the rest is negligible, or may be taken for a power law that nothing cuts off."""
    closest = jnp.maximum(jnp.abs(origin - end) / FAR, jnp.abs(end) * 2.0**-38)
    limit = jnp.where(jnp.isinf(end), jnp.maximum(FAR, 2.0**10 * jnp.abs(origin)), way * end - closest)
    # Between nearby rungs, a second peak can hide behind the one at the origin.
    nearby = jnp.minimum(8 * jnp.abs(origin), 15 / 16 * jnp.abs(end - origin))
    reach = jnp.maximum(2 * (jnp.where(way > 0, outlook.last, -outlook.first) - way * origin), nearby)
    return way * jnp.minimum(way * origin + reach, limit)


def beyond(
    tallies: Tallies, kernel: Expansion, distances: jax.Array, level: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The sums beyond a panel, for a power of these distances, and their errors. Infinite if it diverges.

    The power is fitted twice, from the panel's start and from its middle.
    """
    height, slopes, bends, distances = (part[..., :: DEGREE // 2, :] for part in (*kernel, distances))
    logs = jnp.log(distances)
    span, log_mass = jnp.abs(logs[2:] - logs[:2]), height + logs
    rate = (log_mass[:2] - log_mass[2:]) / span
    rate_slopes = (slopes[:, :2] - slopes[:, 2:]) / span / rate
    rate_bends = (bends[:, :2] - bends[:, 2:]) / span / rate
    is_nothing = height[2:] == -jnp.inf
    tail = Expansion(
        jnp.where(is_nothing, -jnp.inf, log_mass[2:] - jnp.log(rate)),
        slopes[:, 2:] - rate_slopes,
        bends[:, 2:] - rate_bends + products(rate_slopes, rate_slopes),
    )
    converges = is_nothing[0] | ((rate > _LEAST_RATE) & (span > 0)).all(axis=0)
    terms = jnp.where(converges, tallies.terms(tail, level), jnp.inf)
    # Over a short span, two fits agree whatever the curve.
    return terms[:, 1], jnp.abs(terms[:, 1] - terms[:, 0]) * jnp.fmax(1, 1 / (span[0] * rate[1]))
