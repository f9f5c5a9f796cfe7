"""Sums, differences and products of numbers that are held as their logs.

Each function carries its own derivative rule, so its inner choices of formula are not mistaken for kinks.
The log of 0 is given no slope, so that it does no harm as a term of a sum.
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

Pair = tuple[jax.Array, jax.Array]


@jax.custom_jvp
def log_add_exp(a: jax.Array, b: jax.Array) -> jax.Array:
    """log(e^a + e^b). With both its derivatives it takes one exp, where JAX's takes three."""
    return jnp.maximum(a, b) + jnp.log1p(_smaller_ratio(_gap(a, b)))


@log_add_exp.defjvp
def _log_add_exp_rule(point: Pair, tangents: Pair) -> Pair:
    first, second = _shares(_gap(*point))
    return log_add_exp(*point), first * tangents[0] + second * tangents[1]


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def softplus(sign: int, z: jax.Array) -> jax.Array:
    """log(1 + exp(sign z)). The two signs share their exp and their log."""
    return jnp.maximum(sign * z, 0) + jnp.log1p(_smaller_ratio(z))


@softplus.defjvp
def _softplus_rule(sign: int, point: tuple[jax.Array], tangents: tuple[jax.Array]) -> Pair:
    above, below = _shares(*point)
    return softplus(sign, *point), (above if sign > 0 else -below) * tangents[0]


@jax.custom_jvp
def log_abs_diff_exp(a: jax.Array, b: jax.Array) -> jax.Array:
    """log |e^a - e^b|."""
    gap = -jnp.abs(_gap(a, b))
    is_close = gap > -math.log(2)
    return jnp.maximum(a, b) + jnp.where(is_close, jnp.log(-jnp.expm1(gap)), jnp.log1p(-jnp.exp(gap)))


@log_abs_diff_exp.defjvp
def _log_abs_diff_exp_rule(point: Pair, tangents: Pair) -> Pair:
    gap = _gap(*point)
    smaller = _smaller_ratio(gap) / jnp.expm1(-jnp.abs(jnp.where(gap == 0, 1.0, gap)))
    first, second = jnp.where(gap > 0, 1 - smaller, smaller), jnp.where(gap > 0, smaller, 1 - smaller)
    return log_abs_diff_exp(*point), jnp.where(gap == 0, 0.0, first * tangents[0] + second * tangents[1])


@jax.custom_jvp
def log_flat_at_zero(size: jax.Array) -> jax.Array:
    """The log of what an ordinary row may make 0, such as dose / scale or |x - m|."""
    return jnp.log(size)


@log_flat_at_zero.defjvp
def _log_flat_at_zero_rule(point: tuple[jax.Array], tangents: tuple[jax.Array]) -> Pair:
    (size,) = point
    return log_flat_at_zero(size), jnp.where(size == 0, 0.0, tangents[0] / jnp.where(size == 0, 1.0, size))


@jax.custom_jvp
def log1p_flat(u: jax.Array) -> jax.Array:
    """log(1 + u), which likewise has no slope at the log of 0."""
    return jnp.log1p(u)


@log1p_flat.defjvp
def _log1p_flat_rule(point: tuple[jax.Array], tangents: tuple[jax.Array]) -> Pair:
    return log1p_flat(*point), jax.jvp(log_flat_at_zero, (1 + point[0],), tangents)[1]


def _gap(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.where(jnp.isinf(a) & (a == b), 0.0, a - b)


def _smaller_ratio(gap: jax.Array) -> jax.Array:
    return jnp.exp(-jnp.abs(gap))


@jax.custom_jvp
def _shares(gap: jax.Array) -> Pair:
    """The shares of two numbers in their sum, from the log of their ratio."""
    ratio = _smaller_ratio(gap)
    larger = 1 / (1 + ratio)
    return jnp.where(gap > 0, larger, ratio * larger), jnp.where(gap > 0, ratio * larger, larger)


@_shares.defjvp
def _shares_rule(point: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[Pair, Pair]:
    first, second = _shares(*point)
    move = first * second * tangents[0]
    return (first, second), (move, -move)


@jax.custom_jvp
def times_log(power: jax.Array, log: jax.Array) -> jax.Array:
    """The log of a power, from the log of its base. 0^0 is 1, and 0^p does not move with p."""
    return jnp.where(power == 0, 0.0, power * log)


def _times_log_rule(point: Pair, tangents: tuple[Any, Any]) -> Pair:
    (power, log), value = point, times_log(*point)
    slopes = jnp.where(jnp.isinf(log), 0.0, log), power
    moves = (s * t for s, t in zip(slopes, tangents, strict=True) if not isinstance(t, SymbolicZero))
    return value, reduce(jnp.add, moves)


times_log.defjvp(_times_log_rule, symbolic_zeros=True)


@jax.custom_jvp
def gate(is_open: jax.Array, x: jax.Array) -> jax.Array:
    """x, through which derivatives pass only where the gate is open.

    On the way into a branch of a `where`, it keeps out the NaN that the branch makes where it is not taken.
    """
    return jnp.where(is_open, x, x)


gate.defjvp(lambda point, tangents: (gate(*point), jnp.where(point[0], tangents[1], 0.0)))


def without_slope(function: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    """For a sign, or for a shift that is taken off and put back."""

    def rule(point: tuple[jax.Array, ...], tangents: Any) -> Pair:
        value = constant(*point)
        return value, jnp.zeros_like(value)

    constant = jax.custom_jvp(function)
    constant.defjvp(rule)
    return constant


def seamless(function: Callable[[jax.Array], jax.Array]) -> Callable[[jax.Array], jax.Array]:
    """For a smooth function of one number that changes formula, which then shows the fitter no kink."""
    whole = jax.custom_jvp(function)
    whole.defjvp(lambda point, tangents: jax.jvp(function, point, tangents))
    return whole


@without_slope
def sign_of_gap(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.where(a < b, -1.0, 1.0)


@without_slope
def peak(*weights_and_logs: jax.Array) -> jax.Array:
    """The shift that keeps a sum of weight * exp(log) in range: the largest log that has any weight."""
    pairs = zip(weights_and_logs[::2], weights_and_logs[1::2], strict=True)
    largest = reduce(jnp.maximum, (jnp.where(weight == 0, -jnp.inf, log) for weight, log in pairs))
    return jnp.where(jnp.isinf(largest), 0.0, largest)


def shifted_exp(log: jax.Array, shift: jax.Array) -> jax.Array:
    """exp(log - shift). It stays finite, for the sake of a term that has no weight."""
    return jnp.exp(log - _raised_shift(log, shift))


@without_slope
def _raised_shift(log: jax.Array, shift: jax.Array) -> jax.Array:
    return jnp.maximum(shift, log - 300)
