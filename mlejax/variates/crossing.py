"""Crossing a seam: the sliver around it, and the mass that it sweeps as it moves.

Where a parameter moves a seam, as m does that of |x - m|, differentiating under the integral misses the mass
that passes from one formula to the other. So a sliver moves with the seam, and the panels either side of it
grow and shrink. That also keeps their nodes away from a point where derivatives may be infinite.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.tracing.graph import Step
from mlejax.variates.seams import margins_at
from mlejax.variates.tallies import Tallies, Total, expand

_MOST_CANCELLATION = 1e6  # between the panels' second derivatives and the sweep's, at a cusp that moves


def cross(
    tallies: Tallies, seams: list[Step], bracket: jax.Array, edges: jax.Array, width: jax.Array, total: Total
) -> Total:
    """The total with a seam's part. `bracket` has the floats either side of it, and `edges` the sliver's."""
    integrand, active, level = tallies.integrand, tallies.active, total.level
    seam, way = bracket.mean(axis=0), jnp.sign(bracket[1] - bracket[0])
    reach = jnp.abs(edges - seam)

    def margins(shifts: jax.Array, x: jax.Array) -> jax.Array:
        return jax.vmap(partial(margins_at, integrand.shifted(active, shifts), seams))(x)

    still = jnp.zeros(tallies.channels)
    here, slopes = jax.jvp(partial(margins, still), (bracket,), (jnp.ones_like(bracket),))
    has_changed = (here[0] < 0) != (here[1] < 0)
    is_cause = has_changed & (jnp.cumsum(has_changed, axis=0) == 1)  # later steps may only follow from it
    slope = jnp.where(is_cause, slopes[0], 0.0).sum(axis=0)

    def parts(shifts: jax.Array) -> jax.Array:
        move = jnp.zeros_like(seam)
        for _ in range(2 * bool(active)):  # each step of the chord method makes one more derivative exact
            (moved,) = margins(shifts, (bracket[0] + move)[None])
            change = jnp.where(is_cause, moved - jax.lax.stop_gradient(moved), 0.0).sum(axis=0)
            move -= change / jnp.where(slope == 0, 1.0, slope)
        x = jnp.stack([edges + move / 2, edges + move, (edges + seam) / 2 + move])
        midway, edge, inner = integrand.shifted(active, shifts).height(x) - shifts @ tallies.centre - level
        is_felt = (edge > -700) & (inner > -700)
        power = (edge - inner) / np.log(2)  # of the distance from the seam, in case it is a pole
        slivers = reach * jnp.exp(edge) / jnp.where(power > -1, 1 + power, jnp.nan)
        sweeps = np.array([[1], [-1]]) * way * move * jnp.exp(midway)
        found = jnp.stack(
            [slivers + sweeps, jnp.abs(power) * slivers, jnp.abs(power) * jnp.exp(edge) / reach]
        )
        return jnp.where(is_felt, found, 0.0).sum(axis=1)

    (mass, pole, steepness), gradient, bends = expand(parts, tallies.channels)
    gradient, bends = gradient[:, 0], bends[:, 0]
    if active:
        push = jax.vmap(lambda channel: jax.jvp(lambda u: margins(u, bracket), (still,), (channel,))[1])
        is_zero = has_changed & (jnp.abs(here) <= 64 * jnp.abs(slopes * (bracket[1] - bracket[0]))).all(
            axis=0
        )
        moves, parts_ways = _movement(jnp.where(is_zero, push(np.eye(tallies.channels)) / slopes, jnp.nan))
        is_cusp = steepness * width**2 > _MOST_CANCELLATION * jnp.maximum(total.sums[0], 1)
        bends = jnp.where(parts_ways | (moves & is_cusp), jnp.nan, bends)
    sums = total.sums + jnp.concatenate([mass[None], gradient, bends, jnp.zeros_like(gradient)])
    # The seam is placed only to a few floats, which matters at a pole.
    errors = total.errors.at[0].add(pole * jnp.abs(bracket[1] - bracket[0]) / reach.min(axis=0))
    return Total(level, sums, errors)


def _movement(speeds: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Whether the seam moves, and whether it is two that part ways, as in |x - a| + |x - b| at a = b.

    `speeds` has axes for the channels, the two sides, the margins and the rows, and is NaN for a margin
    that is not 0 here.
    """
    near, far = speeds.swapaxes(0, 1)
    blur = jnp.nanmax(1e-6 * jnp.abs(near) + 4 * jnp.abs(near - far), axis=1)
    highest, lowest = jnp.nanmax(near, axis=1), jnp.nanmin(near, axis=1)
    return (jnp.maximum(highest, -lowest) > blur).any(axis=0), (highest - lowest > blur).any(axis=0)
