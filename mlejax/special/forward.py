"""Derivatives, in any mode, of elementwise functions that only forward mode can differentiate.

Reverse mode cannot pass through a `while_loop`. So the partial derivatives are found in forward mode, and
JAX is given a rule that only multiplies by them. It also keeps out the NaNs of branches not taken.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

Function = Callable[..., Any]
Orders = tuple[tuple[int, ...], ...]  # for each differentiation in turn, the positions of its arguments


def with_forward_partials(function: Function) -> Function:
    """The same function, which JAX can now differentiate in either mode and to any order."""
    wrapped = jax.custom_jvp(function)
    wrapped.defjvp(partial(_rule, function, ()), symbolic_zeros=True)
    return wrapped


def partials(function: Function, orders: Orders, *point: Any) -> Any:
    """For one order, (value, slopes), with a leading axis for the arguments. A second does that to both."""
    wrapped = jax.custom_jvp(lambda *point: _forward(function, orders, *point))
    wrapped.defjvp(partial(_rule, function, orders), symbolic_zeros=True)
    return wrapped(*point)


def _rule(function: Function, orders: Orders, point: Sequence[Any], tangents: Sequence[Any]) -> Any:
    active = tuple(i for i, tangent in enumerate(tangents) if not isinstance(tangent, SymbolicZero))
    value, slopes = partials(function, (*orders, active), *point)
    return value, jax.tree.map(
        lambda slope: sum(slope[k] * tangents[i] for k, i in enumerate(active)), slopes
    )


@partial(jax.jit, static_argnums=(0, 1))
def _forward(function: Function, orders: Orders, *point: Any) -> Any:
    if not orders:
        return function(*point)
    active = orders[-1]

    def moved(*arguments: Any) -> Any:
        given = dict(enumerate(point)) | dict(zip(active, arguments, strict=True))
        return _forward(function, orders[:-1], *given.values())

    def along(direction: jax.Array) -> Any:
        tangents = [jnp.full(jnp.shape(point[i]), direction[k]) for k, i in enumerate(active)]
        return jax.jvp(moved, [point[i] for i in active], tangents)

    return jax.vmap(along, out_axes=(None, 0))(jnp.eye(len(active)))
