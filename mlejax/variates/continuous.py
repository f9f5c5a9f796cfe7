"""Continuous variates."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from mlejax.variates.rejection import Dims, open_uniform, until_accepted


def uniform(key: jax.Array, dims: Dims, lower: ArrayLike = 0.0, upper: ArrayLike = 1.0) -> jax.Array:
    start = jnp.asarray(lower)
    return start + _positive(jnp.asarray(upper) - start) * open_uniform(key, dims)


def normal(key: jax.Array, dims: Dims, mean: ArrayLike = 0.0, sd: ArrayLike = 1.0) -> jax.Array:
    return _positive(sd) * jax.random.normal(key, dims, float) + jnp.asarray(mean)


def exponential(key: jax.Array, dims: Dims, scale: ArrayLike = 1.0) -> jax.Array:
    return -_positive(scale) * jnp.log(open_uniform(key, dims))


def weibull(key: jax.Array, dims: Dims, shape: ArrayLike, scale: ArrayLike = 1.0) -> jax.Array:
    return _positive(scale) * exponential(key, dims) ** (1 / _positive(shape))


def gamma(key: jax.Array, dims: Dims, shape: ArrayLike, scale: ArrayLike = 1.0) -> jax.Array:
    draws, log_factor = _gamma_in_parts(key, dims, shape)
    return _positive(scale) * draws * jnp.exp(log_factor)


def beta(key: jax.Array, dims: Dims, a: ArrayLike, b: ArrayLike) -> jax.Array:
    shapes = jnp.stack([jnp.broadcast_to(_positive(shape), dims) for shape in (a, b)])
    draws, log_factors = _gamma_in_parts(key, (2, *dims), shapes)
    return 1 / (1 + draws[1] / draws[0] * jnp.exp(log_factors[1] - log_factors[0]))


def student_t(
    key: jax.Array, dims: Dims, df: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0
) -> jax.Array:
    numerator_key, denominator_key = jax.random.split(key)
    half = jnp.asarray(df) / 2
    draws, log_factor = _gamma_in_parts(denominator_key, dims, half)
    return normal(numerator_key, dims, 0.0, scale) * jnp.sqrt(half / draws) * jnp.exp(
        -log_factor / 2
    ) + jnp.asarray(loc)


def _gamma_in_parts(key: jax.Array, dims: Dims, shape: ArrayLike) -> tuple[jax.Array, jax.Array]:
    """A standard gamma variate as `draws * exp(log_factor)`, since one of a small shape can underflow.

    Marsaglia and Tsang's (2000) method, with Gamma(a) = Gamma(a + 1) U^(1/a) for a below 1.
    """
    shape = _positive(shape)
    rejection_key, boost_key = jax.random.split(key)
    d = jnp.where(shape < 1, shape + 1, shape) - 1 / 3

    def propose(u: jax.Array, v: jax.Array) -> tuple[jax.Array, jax.Array]:
        z = jnp.sqrt(2) * jax.lax.erf_inv(2 * u - 1)
        t = z / jnp.sqrt(9 * d)
        cube_less_one = t * (3 + t * (3 + t))
        return d + d * cube_less_one, jnp.log(v) < z * z / 2 + d * (3 * jnp.log1p(t) - cube_less_one)

    draws = until_accepted(rejection_key, dims, jnp.isfinite(shape), propose)
    log_factor = jax.lax.cond(
        jnp.any(shape < 1),
        lambda: jnp.where(shape < 1, jnp.log(open_uniform(boost_key, dims)) / shape, 0.0),
        lambda: jnp.zeros(dims),
    )
    return draws, log_factor


def _positive(value: ArrayLike) -> jax.Array:
    value = jnp.asarray(value, float)
    return jnp.where(value > 0, value, jnp.nan)
