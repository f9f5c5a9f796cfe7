"""Discrete variates: by inversion at small means, and Hormann's (1993) transformed rejection above."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from mlejax.special.gamma import log_rising_series, stirling_remainder
from mlejax.variates.continuous import gamma
from mlejax.variates.rejection import Dims, open_uniform, until_accepted

_SMALL_MEAN = 10.0  # the rejection methods' constants hold from here up


def bernoulli(key: jax.Array, dims: Dims, p: ArrayLike) -> jax.Array:
    p = _probability(p)
    return jnp.where(jnp.isnan(p), p, open_uniform(key, dims) < p)


def categorical(key: jax.Array, dims: Dims, probabilities: ArrayLike) -> jax.Array:
    """Codes 0, 1, ..., with the categories' probabilities along the last axis."""
    cumulative = jnp.cumsum(_probability(probabilities), axis=-1)
    codes = (open_uniform(key, dims)[..., None] > cumulative[..., :-1]).sum(axis=-1)
    return jnp.where(jnp.abs(cumulative[..., -1] - 1) < 1e-8, codes, jnp.nan)


def poisson(key: jax.Array, dims: Dims, mean: ArrayLike) -> jax.Array:
    mean = jnp.asarray(mean, float)
    small, large = (mean >= 0) & (mean < _SMALL_MEAN), (mean >= _SMALL_MEAN) & jnp.isfinite(mean)
    inversion_key, rejection_key = jax.random.split(key)
    inverted = _invert(inversion_key, dims, small, jnp.exp(-mean), lambda k: mean / (k + 1))

    mode = jnp.floor(mean)
    b = 0.931 + 2.53 * jnp.sqrt(mean)
    height = (1.1239 + 1.1328 / (b - 3.4)) * jnp.exp(-_poisson_log_mass_at_mode(mean, mode))
    hat = _Hat(-0.059 + 0.02483 * b, b, mean + 0.43, height)

    def log_relative_mass(k: jax.Array) -> jax.Array:
        return (k - mode) * jnp.log(mean) - _log_factorial_ratio(k, mode)

    rejected = _transformed_rejection(rejection_key, dims, large, hat, log_relative_mass)
    return jnp.where(small, inverted, rejected)


def binomial(key: jax.Array, dims: Dims, trials: ArrayLike, p: ArrayLike) -> jax.Array:
    n, p = jnp.asarray(trials, float), _probability(p)
    n = jnp.where((n >= 0) & (n == jnp.floor(n)) & jnp.isfinite(n), n, jnp.nan)
    rare = jnp.minimum(p, 1 - p)  # draw the rarer outcome's count
    mean, odds = n * rare, rare / (1 - rare)
    small = mean < _SMALL_MEAN
    inversion_key, rejection_key = jax.random.split(key)
    inverted = _invert(
        inversion_key, dims, small, jnp.exp(n * jnp.log1p(-rare)), lambda k: odds * (n - k) / (k + 1)
    )

    mode, sd = jnp.floor((n + 1) * rare), jnp.sqrt(mean * (1 - rare))
    b = 1.15 + 2.53 * sd
    hat = _Hat(-0.0873 + 0.0248 * b + 0.01 * rare, b, mean + 0.5, (2.83 + 5.1 / b) * sd)

    def log_relative_mass(k: jax.Array) -> jax.Array:
        return (
            (k - mode) * jnp.log(odds) - _log_factorial_ratio(k, mode) - _log_factorial_ratio(n - k, n - mode)
        )

    large = mean >= _SMALL_MEAN
    rejected = _transformed_rejection(rejection_key, dims, large, hat, log_relative_mass)
    count = jnp.where(small, inverted, rejected)
    return jnp.where(p > 0.5, n - count, count)


def negative_binomial(key: jax.Array, dims: Dims, mean: ArrayLike, size: ArrayLike) -> jax.Array:
    """With variance `mean + mean**2 / size`."""
    rate_key, count_key = jax.random.split(key)
    return poisson(count_key, dims, gamma(rate_key, dims, size) * jnp.asarray(mean) / jnp.asarray(size))


def _invert(
    key: jax.Array,
    dims: Dims,
    wanted: jax.Array,
    mass_at_zero: jax.Array,
    ratio: Callable[[jax.Array], jax.Array],
) -> jax.Array:
    """Walks up from 0, spending a uniform on each mass. `ratio(k)` is P(k + 1) / P(k)."""

    def going(left: jax.Array, mass: jax.Array) -> jax.Array:
        return wanted & (left > mass) & (mass > 1e-18)  # rounding could otherwise leave some for ever

    def step(state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        k, count, left, mass = state
        onward = going(left, mass)
        return k + 1, count + onward, jnp.where(onward, left - mass, 0.0), mass * ratio(k)

    start: tuple[jax.Array, ...] = (jnp.zeros(()), jnp.zeros(dims), open_uniform(key, dims), mass_at_zero)
    return jax.lax.while_loop(lambda state: going(*state[2:]).any(), step, start)[1]


class _Hat(NamedTuple):
    """Hormann's a, b and c, and the hat's height relative to the mass at the mode."""

    a: jax.Array
    b: jax.Array
    centre: jax.Array
    height: jax.Array


def _transformed_rejection(
    key: jax.Array,
    dims: Dims,
    wanted: jax.Array,
    hat: _Hat,
    log_relative_mass: Callable[[jax.Array], jax.Array],
) -> jax.Array:
    """`log_relative_mass(k)` is the log of P(k) / P(mode), or NaN outside the support."""

    def propose(u: jax.Array, v: jax.Array) -> tuple[jax.Array, jax.Array]:
        from_edge = jnp.minimum(u, 1 - u)
        k = jnp.floor((2 * hat.a / from_edge + hat.b) * (u - 0.5) + hat.centre)
        return k, jnp.log(v * hat.height / (hat.a / from_edge**2 + hat.b)) <= log_relative_mass(k)

    return until_accepted(key, dims, wanted, propose)


def _log_factorial_ratio(k: jax.Array, m: jax.Array) -> jax.Array:
    """log(k! / m!) for m of 9 or more, by Stirling's series, which neither cancels nor needs a log-gamma."""
    below_nine = jnp.array([math.lgamma(j + 1) - math.lgamma(10) for j in range(10)])[
        k.clip(0, 9).astype(int)
    ]
    return jnp.where(k < 0, jnp.nan, log_rising_series(m + 1, jnp.maximum(k, 9) - m) + below_nine)


def _poisson_log_mass_at_mode(mean: jax.Array, mode: jax.Array) -> jax.Array:
    """By Stirling's series, since `mode * log(mean) - gammaln(mode + 1)` cancels at large means."""
    excess = mean - mode
    return (
        mode * jnp.log1p(excess / mode) - excess - jnp.log(2 * jnp.pi * mode) / 2 - stirling_remainder(mode)
    )


def _probability(p: ArrayLike) -> jax.Array:
    p = jnp.asarray(p, float)
    return jnp.where((p >= 0) & (p <= 1), p, jnp.nan)
