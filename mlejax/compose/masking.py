"""Choosing between formulas row by row, with no harm to the derivatives."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.modelling.domains import Integers, Interval
from mlejax.special.logs import without_slope


def stand_in(x: Any, is_used: Any, support: Interval | Integers | None) -> jax.Array:
    """x, with a value that is used in place of each that is not, where a formula might give NaN."""
    x, is_used = jnp.broadcast_arrays(x, is_used)
    example = jnp.where(is_used, x, -jnp.inf).max()
    return jnp.where(is_used, x, jnp.where(is_used.any(), example, _inner_point(support)))


def _inner_point(support: Interval | Integers | None) -> float:
    if isinstance(support, Integers):
        return float(np.clip(0, support.lower, support.upper))
    lower, upper = (support.lower, support.upper) if support else (-np.inf, np.inf)
    if np.isfinite([lower, upper]).all():
        return (lower + upper) / 2
    return 0.5 if lower < 0.5 < upper else lower + abs(lower) if lower > 0 else upper - abs(upper) - 0.5


def seamless_where(test: Callable[..., jax.Array], *operands: Any) -> Callable[[Any, Any], jax.Array]:
    """`jnp.where(test(*operands), ...)` for formulas that agree where they meet.

    The fitter takes a comparison of parameters, or a choice by a boolean, for a kink. This shows it neither.
    """
    which = without_slope(lambda *numbers: jnp.where(test(*numbers), 0.0, 1.0))(*operands).astype(jnp.int32)
    return lambda yes, no: jax.lax.select_n(*jnp.broadcast_arrays(which, _floats(yes), _floats(no)))


def _floats(value: Any) -> jax.Array:
    return jnp.asarray(value, float)
