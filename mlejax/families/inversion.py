"""Quantiles that have no closed form, by inverting the log of the odds, F / (1 - F)."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import logit

LogOdds = Callable[[jax.Array, dict[str, jax.Array]], jax.Array]

_LARGEST_COUNT = 2.0**53


def smooth_quantile(
    log_odds: LogOdds, lower: float, upper: float, probability: jax.Array, given: dict[str, jax.Array]
) -> jax.Array:
    is_inside = (probability > 0) & (probability < 1)
    x = _root(log_odds, lower, upper, logit(jnp.where(is_inside, probability, 0.5)), given)
    return jnp.where(is_inside, x, jnp.where(probability > 0, upper, lower))


def count_quantile(
    log_odds: LogOdds, lower: float, upper: Any, probability: jax.Array, given: dict[str, jax.Array]
) -> jax.Array:
    """The least count whose distribution function reaches the probability."""
    probability, given = lax.stop_gradient((probability, given))
    # Rounding must not take the quantile of F(k) to k + 1.
    slack = 1e-12 * jnp.minimum(probability, 1 - probability) + 2e-16 * probability
    count = _bisect(log_odds, lower - 1, _LARGEST_COUNT, logit(probability - slack), given)
    return jnp.where(probability == 0, lower, jnp.where(probability == 1, upper, jnp.abs(jnp.round(count))))


def _bisect(
    log_odds: LogOdds, lower: float, upper: float, target: jax.Array, given: dict[str, jax.Array]
) -> jax.Array:
    """The least float above `lower` that reaches the target.

    Halving the number of floats between the ends finds it in 64 steps at any scale, and needs no first guess.
    """

    def halve(_: int, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        low, high, at_high = state
        middle = (low >> 1) + (high >> 1) + ((low | high) & 1)  # their sum could overflow
        value = log_odds(_float_of(middle), given)
        is_short = value < target
        return (
            jnp.where(is_short, middle, low),
            jnp.where(is_short, high, middle),
            jnp.where(is_short, at_high, value),
        )

    shape = jnp.broadcast_shapes(target.shape, *(value.shape for value in given.values()))
    ends = (_rank_of(jnp.full(shape, end, float)) for end in (lower, upper))
    _, high, at_high = lax.fori_loop(0, 64, halve, (*ends, jnp.zeros(shape)))
    return jnp.where(jnp.isnan(at_high), jnp.nan, _float_of(high))


@partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2))
def _root(
    log_odds: LogOdds, lower: float, upper: float, target: jax.Array, given: dict[str, jax.Array]
) -> jax.Array:
    return _bisect(log_odds, lower, upper, target, given)


@_root.defjvp
def _root_rule(log_odds: LogOdds, lower: float, upper: float, point: Any, tangents: Any) -> Any:
    """By implicit differentiation of log_odds(x, given) = target."""
    (_, given), (target_move, given_move) = point, tangents
    x = _root(log_odds, lower, upper, *point)
    _, move = jax.linearize(log_odds, x, given)
    slope = move(jnp.ones_like(x), jax.tree.map(jnp.zeros_like, given))
    return x, (target_move - move(jnp.zeros_like(x), given_move)) / slope


def _rank_of(x: jax.Array) -> jax.Array:
    """Consecutive floats have consecutive ranks."""
    rank = lax.bitcast_convert_type(jnp.abs(x), jnp.int64)
    return jnp.where(x < 0, -rank, rank)


def _float_of(rank: jax.Array) -> jax.Array:
    size = lax.bitcast_convert_type(jnp.abs(rank), jnp.float64)
    return jnp.where(rank < 0, -size, size)
