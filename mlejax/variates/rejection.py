"""Rejection sampling for whole arrays."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

Dims = tuple[int, ...]

_MOST_ROUNDS = 200  # a sampler here accepts over half of its proposals, so only NaN lasts this long


def open_uniform(key: jax.Array, dims: Dims) -> jax.Array:
    """Uniform on (0, 1), and never an end, so that its log is finite."""
    return jax.random.uniform(key, dims, float) + 2.0**-53


def until_accepted(
    key: jax.Array,
    dims: Dims,
    wanted: jax.Array,
    propose: Callable[[jax.Array, jax.Array], tuple[jax.Array, jax.Array]],
) -> jax.Array:
    """The first accepted proposal for each wanted entry, and NaN elsewhere.

    `propose` turns two uniforms into a proposal and whether it is accepted.
    """

    def another_round(state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        rounds, draws, waiting = state
        proposals, accepted = propose(*open_uniform(jax.random.fold_in(key, rounds), (2, *dims)))
        return rounds + 1, jnp.where(waiting & accepted, proposals, draws), waiting & ~accepted

    def unfinished(state: tuple[jax.Array, ...]) -> jax.Array:
        rounds, _, waiting = state
        return waiting.any() & (rounds < _MOST_ROUNDS)

    start: tuple[jax.Array, ...] = (jnp.uint32(0), jnp.full(dims, jnp.nan), jnp.broadcast_to(wanted, dims))
    return jax.lax.while_loop(unfinished, another_round, start)[1]
