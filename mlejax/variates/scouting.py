"""Where an integral's mass lies, found inside a compiled program with no hint of location or scale.

The log-kernel is read on a ladder of magnitudes. The rung with the most mass is closed in on, and the
ladder shows how far from there anything can matter.
"""

import math
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.variates.integrand import Integrand
from mlejax.variates.panels import DEGREE, ceilings

NEGLIGIBLE = 34.0  # the log of the ratio of an integral to a part that can be left out
MOST_LISTED = 1024  # terms of a sum, from its lower end, that are simply added up
FAR = 2.0**40  # beyond this, a difference of log-gammas is all rounding
_MOST_ROUNDING = 1e-4
_MOST_ZOOMS = 32
_REMOTE = -1e9  # a log-probability beside which the log of a peak's shape is lost


class Outlook(NamedTuple):
    """Each has an entry for each row."""

    peak: jax.Array
    width: jax.Array  # over which the log-kernel falls by about 1 or less
    log_mass: jax.Array  # within that width
    first: jax.Array  # all that matters lies between these, but for tails that follow a power law
    last: jax.Array
    rounding: jax.Array
    is_listed: jax.Array  # whether it is a short sum
    is_hopeless: jax.Array
    is_remote: jax.Array  # a part of a density with so little mass, or none, that `log_mass` will do for it
    landmarks: jax.Array  # several for each row, with the log-kernel there
    landmark_heights: jax.Array


@cache
def _ladder(lower: float, upper: float, discrete: bool) -> np.ndarray:
    exponents = [np.arange(-320, 321, 20), np.arange(-40, 40)]
    steps = np.append(0, 2.0 ** np.concatenate(exponents))
    if discrete:  # some rungs are odd, in case the even numbers have no mass
        steps = np.concatenate([steps, np.arange(8), [11, 21, 27, 39, 47, 55, 79, 95, 111, 191, 383, 767]])
    rungs = [lower + steps, upper - steps]
    if lower < 0 < upper and upper - lower > 64:
        rungs += [steps, -steps]
    if math.isfinite(upper - lower):
        half = (upper - lower) / 2
        steps = half * 2.0 ** np.concatenate([np.arange(-40, -4, 3), np.arange(-320, -40, 20)])
        rungs = [*rungs[: 4 * (half > 32)], lower + steps, upper - steps, np.linspace(lower, upper, 33)]
    ladder = np.unique(np.round(np.concatenate(rungs)) if discrete else np.concatenate(rungs))
    return ladder[np.isfinite(ladder) & (lower <= ladder) & (ladder <= upper)]


@jax.jit  # traced once, for the value and for the derivatives
def scout(integrand: Integrand) -> Outlook:
    lower, upper, discrete = integrand.lower, integrand.upper, integrand.discrete
    ladder = _ladder(lower, upper, discrete)
    if discrete:
        ladder = np.concatenate(
            [[lower - 1][: math.isfinite(lower)], ladder, [upper + 1][: math.isfinite(upper)]]
        )
    rungs, log_gaps = ladder[:, None], np.log(np.diff(ladder))[:, None]
    spans = np.log(np.gradient(ladder))[:, None]
    if integrand.is_part:  # where the rungs thin out, the wide gap would draw a heavy tail's start to it
        spans = np.minimum(np.vstack([log_gaps[:1], log_gaps]), np.vstack([log_gaps, log_gaps[-1:]]))
    heights = _without_far_tails(integrand, ladder, _finite(integrand.height(jnp.asarray(rungs))))
    best = jnp.argmax(heights + spans, axis=0)
    peak, left, right = (
        jnp.take(ladder, best + shift, mode="clip") for shift in (0, jnp.where(best, -1, 0), 1)
    )
    top = jnp.take_along_axis(heights, best[None], axis=0)[0]
    is_rising = ((best == 0) & math.isinf(lower)) | ((best == len(ladder) - 1) & math.isinf(upper))
    is_rising &= top > -jnp.inf

    landmarks = jnp.round(integrand.landmarks()) if discrete else integrand.landmarks()
    landmark_heights = _finite(integrand.height(landmarks)) if len(landmarks) else landmarks
    if len(landmarks):  # a narrow support can fall between two rungs
        mark = jnp.take_along_axis(landmarks, jnp.argmax(landmark_heights, axis=0)[None], axis=0)[0]
        is_lost, reach = top == -jnp.inf, jnp.abs(mark) + 1
        peak = jnp.where(is_lost, mark, peak)
        left = jnp.where(is_lost, jnp.maximum(mark - reach, lower), left)
        right = jnp.where(is_lost, jnp.minimum(mark + reach, upper), right)
        top = jnp.where(is_lost, landmark_heights.max(axis=0), top)

    bounds = jnp.where(
        _has_a_bulge(rungs, heights), jnp.inf, ceilings(jnp.asarray(rungs), heights) + log_gaps
    )

    def extent(log_mass: jax.Array) -> tuple[jax.Array, jax.Array]:
        matters = bounds > log_mass - NEGLIGIBLE
        first = jnp.where(matters, rungs[:-1], jnp.inf).min(axis=0)
        last = jnp.where(matters, rungs[1:], -jnp.inf).max(axis=0)
        matters = landmark_heights > log_mass - NEGLIGIBLE
        first = jnp.minimum(first, jnp.where(matters, landmarks, jnp.inf).min(axis=0, initial=jnp.inf))
        last = jnp.maximum(last, jnp.where(matters, landmarks, -jnp.inf).max(axis=0, initial=-jnp.inf))
        return first, last

    is_listed = jnp.zeros(integrand.rows, bool)
    if discrete:  # any one term is a lower bound on a sum
        first, last = extent(top)
        last = jnp.full_like(last, upper) if upper - lower < MOST_LISTED else last
        is_listed = last < lower + MOST_LISTED
    has_mass = top > -jnp.inf
    is_hopeless = is_rising | ~(has_mass | integrand.is_part)
    is_wanted = has_mass & ~is_listed & ~is_hopeless.any()
    peak, top, width = _close_in(integrand, left, peak, right, top, is_wanted)
    log_mass = top + jnp.log(width)
    if not discrete:
        first, last = extent(log_mass)
    rounding = integrand.rounding(peak)
    is_remote = (top < _REMOTE) & integrand.is_part
    is_hopeless |= ~(rounding < _MOST_ROUNDING) & ~is_remote
    verdicts = is_listed & ~is_remote, is_hopeless, is_remote
    return Outlook(peak, width, log_mass, first, last, rounding, *verdicts, landmarks, landmark_heights)


def _finite(heights: jax.Array) -> jax.Array:
    """A pole, or an overflow far out in a tail, says nothing of the mass nearby."""
    return jnp.where(heights < jnp.inf, heights, -jnp.inf)


def _has_a_bulge(rungs: np.ndarray, heights: jax.Array) -> jax.Array:
    """For each gap, whether the log-kernel turns between convex and concave there, as between two peaks."""
    slope = jnp.diff(heights, axis=0) / np.diff(rungs, axis=0)
    least = 0.05 * (jnp.abs(slope[1:]) + jnp.abs(slope[:-1])) + 1 / np.diff(rungs, axis=0)[1:]
    is_convex, is_concave = slope[1:] - slope[:-1] > least, slope[:-1] - slope[1:] > least
    turns = (is_convex[:-1] & is_concave[1:]) | (is_concave[:-1] & is_convex[1:])
    return jnp.pad(turns, ((2, 0), (0, 0))) | jnp.pad(turns, ((0, 2), (0, 0)))


def _without_far_tails(integrand: Integrand, ladder: np.ndarray, heights: jax.Array) -> jax.Array:
    """The furthest rungs are believed only where the mass is still growing on the way to them."""
    ends = [abs(end) for end in (integrand.lower, integrand.upper) if math.isfinite(end)]
    far = FAR * max([1.0, *ends])
    for sign, end in ((-1, integrand.lower), (1, integrand.upper)):
        near = np.flatnonzero(sign * ladder <= 1.5 * far)[::sign]
        if math.isinf(end) and len(near) > 1:
            before, edge = near[-2:]
            growth = math.log(abs(ladder[edge] / ladder[before])) if ladder[before] else 0.0
            is_growing = heights[edge] + growth > heights[before]
            is_believed = is_growing | (heights[near.min() : near.max() + 1].max(axis=0) == -jnp.inf)
            heights = jnp.where((sign * ladder <= 1.5 * far)[:, None] | is_believed, heights, -jnp.inf)
    return heights


def _close_in(
    integrand: Integrand,
    left: jax.Array,
    peak: jax.Array,
    right: jax.Array,
    top: jax.Array,
    wanted: jax.Array,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Narrows each bracket until the log-kernel is nearly level in it. Gives its peak, height and width."""
    shares = np.linspace(0, 1, DEGREE + 1)[:, None]

    def narrow(state: tuple) -> tuple:
        count, is_open, *old = state
        left, peak, right, top, _ = old
        step = (right - left) / DEGREE
        x = left + (right - left) * shares
        x = jnp.round(x) if integrand.discrete else x
        heights = _finite(integrand.height(x))
        best = jnp.take_along_axis(x, jnp.argmax(heights, axis=0)[None], axis=0)[0]
        peak, top = jnp.where(heights.max(axis=0) > top, best, peak), jnp.maximum(heights.max(axis=0), top)
        level = (heights > top - 1).sum(axis=0)  # two level points may only straddle a narrow peak
        finest = jnp.maximum(jnp.abs(peak) * 2.0**-52, float(integrand.discrete))
        width = jnp.maximum(step * jnp.maximum(level - 1, 1), finest)
        new = jnp.maximum(peak - step, left), peak, jnp.minimum(peak + step, right), top, width
        kept = (jnp.where(is_open, *pair) for pair in zip(new, old, strict=True))
        return count + 1, is_open & (level < 3) & (step > finest), *kept

    state = (0, wanted, left, peak, right, top, jnp.ones_like(top))
    *_, peak, _, top, width = jax.lax.while_loop(lambda s: s[1].any() & (s[0] < _MOST_ZOOMS), narrow, state)
    return peak, top, width
