"""Quantiles by a search that sets out from the peak, so that no tail is read far beyond them."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from mlejax.modelling.domains import Integers, Interval

Function = Callable[[jax.Array], jax.Array]

_MOST_STEPS = 400
_NEWTON_STEPS = 24  # after which only halving is trusted
_TOLERANCE = 1e-12  # in the log of a probability


class _Search(NamedTuple):
    steps: jax.Array
    is_open: jax.Array
    x: jax.Array
    short: jax.Array  # the highest x that is known to fall short, or else the support's end
    enough: jax.Array
    stride: jax.Array  # how far to go towards an end, as a factor


def search(
    excess: Function,
    slope: Callable[[jax.Array, jax.Array], jax.Array],
    support: Interval | Integers,
    peak: jax.Array,
    width: jax.Array,
) -> jax.Array:
    """The least x at which a rising `excess` reaches 0. `slope` is its derivative, given x and its value."""
    is_discrete = isinstance(support, Integers)
    first, last = support.lower - is_discrete, support.upper

    def step(state: _Search) -> _Search:
        x, value = state.x, excess(state.x)
        is_short = value < 0
        short, enough = jnp.where(is_short, x, state.short), jnp.where(is_short, state.enough, x)
        end = jnp.where(is_short, enough, short)
        is_bracketed = (short > first) & (enough < last)
        outwards = x + jnp.sign(end - x) * width * state.stride
        further = jnp.where(jnp.isinf(end), outwards, end + (x - end) / state.stride)
        following = jnp.where(is_bracketed, short / 2 + enough / 2, further)
        if is_discrete:
            following = jnp.clip(jnp.round(following), short + 1, enough - 1)
            is_found, found = enough - short <= 1, enough
        else:
            newton = x - value / slope(x, value)
            is_sound = (short < newton) & (newton < enough) & (state.steps < _NEWTON_STEPS)
            is_sound &= is_bracketed | (jnp.abs(newton - x) < jnp.abs(further - x))
            following = jnp.where(is_sound, newton, following)
            following = jnp.where(following == end, x / 2 + end / 2, following)
            is_found = (jnp.abs(value) < _TOLERANCE) | (newton == x) & jnp.isfinite(slope(x, value))
            is_found, found = is_found | (following <= short) | (following >= enough), x
        is_found, found = is_found | jnp.isnan(value), jnp.where(jnp.isnan(value), jnp.nan, found)
        x = jnp.where(state.is_open, jnp.where(is_found, found, following), x)
        stride = state.stride * jnp.clip(state.stride**0.25, 2, 1e4)
        return _Search(state.steps + 1, state.is_open & ~is_found, x, short, enough, stride)

    ends = (jnp.full(peak.shape, end, float) for end in (first, last, 2.0))
    start = _Search(jnp.zeros((), int), jnp.ones(peak.shape, bool), peak, *ends)
    state = jax.lax.while_loop(lambda s: s.is_open.any() & (s.steps < _MOST_STEPS), step, start)
    return jnp.where(state.is_open, jnp.nan, state.x)
