"""Control flow that works on traced values, and under `vmap`."""

from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

T = TypeVar("T")


def choose(condition: jax.Array, if_true: T, if_false: T) -> T:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def first_true(cases: Mapping[Any, jax.Array], otherwise: IntEnum) -> jax.Array:
    """The first code whose condition holds."""
    return jnp.select(list(cases.values()), [int(code) for code in cases], int(otherwise))


def only_if(needed: jax.Array, compute: Callable[[jax.Array], jax.Array], otherwise: jax.Array) -> jax.Array:
    """Under `vmap` a `cond` runs both branches always, but a loop runs only if some lane needs it.

    `compute` is given a 1 that the compiler cannot see through, to keep its work inside the loop.
    """
    return jax.lax.while_loop(
        lambda state: state[0] > 0,
        lambda state: (state[0] - 1, compute(jnp.maximum(state[0], 1))),
        (needed.astype(float), otherwise),
    )[1]
