"""The logs of both tails of a distribution, each accurate whether it is near 0 or far below."""

import math

import jax
import jax.numpy as jnp

from mlejax.special import tails as incomplete
from mlejax.special.asymptotic import log_half_erfc
from mlejax.special.forward import with_forward_partials
from mlejax.special.logs import log_abs_diff_exp, seamless, softplus

Tails = incomplete.Tails

gamma_tails = with_forward_partials(incomplete.gamma_tails)
beta_tails = with_forward_partials(incomplete.beta_tails)


def normal_tails(z: jax.Array) -> Tails:
    return log_half_erfc(-z / math.sqrt(2)), log_half_erfc(z / math.sqrt(2))


def odds_tails(log_odds: jax.Array) -> Tails:
    """From the log of the lower tail over the upper."""
    return -softplus(-1, log_odds), -softplus(1, log_odds)


def hazard_tails(log_hazard: jax.Array) -> Tails:
    """From the log of the cumulative hazard H, where the upper tail is exp(-H)."""
    return _lower_tail(log_hazard), -jnp.exp(log_hazard)


@seamless
def _lower_tail(log_hazard: jax.Array) -> jax.Array:
    is_small = log_hazard < -5
    small = jnp.exp(jnp.where(is_small, log_hazard, -5.0))
    series = log_hazard - small / 2 + small**2 / 24 - small**4 / 2880
    hazard = jnp.exp(jnp.where(is_small | (log_hazard > 7), 7.0, log_hazard))  # exp(-H) is 0 from there on
    return jnp.where(is_small, series, jnp.log1p(-jnp.exp(-hazard)))


def symmetric_tails(is_left: jax.Array, log_outer: jax.Array) -> Tails:
    """From the log of the tail that lies away from the centre."""
    return _swapped(is_left, (jnp.log1p(-jnp.exp(log_outer)), log_outer))


def beta_prime_tails(a: jax.Array, b: jax.Array, top: jax.Array, rest: jax.Array) -> Tails:
    """A beta distribution's tails at top / (top + rest), by its mirror image if that would round to 1."""
    is_mirrored = top > rest
    smaller, larger = _swapped(is_mirrored, (top, rest))
    return _swapped(is_mirrored, beta_tails(*_swapped(is_mirrored, (a, b)), smaller / (smaller + larger)))


def beyond_ends(is_below: jax.Array, is_above: jax.Array, inside: Tails) -> Tails:
    return (
        jnp.where(is_below, -jnp.inf, jnp.where(is_above, 0.0, inside[0])),
        jnp.where(is_below, 0.0, jnp.where(is_above, -jnp.inf, inside[1])),
    )


def log_between(low: Tails, high: Tails) -> jax.Array:
    """log(F(b) - F(a)) as F(b) S(a) - F(a) S(b), which keeps its digits in either tail."""
    return log_abs_diff_exp(high[0] + low[1], low[0] + high[1])


def _swapped(condition: jax.Array, pair: Tails) -> Tails:
    return jnp.where(condition, pair[1], pair[0]), jnp.where(condition, pair[0], pair[1])
