"""Ways to a gradient and Hessian, for the densities on which the usual one is missing or wrong."""

from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp

from mlejax.errors import ModelError
from mlejax.likelihood.derivatives import Expansion, expand
from mlejax.modelling.layout import Layout, Values
from mlejax.tracing.program import Program

T = TypeVar("T")


class Method(IntEnum):
    """From the fastest to the most tolerant."""

    REVERSE = 0
    FORWARD = 1  # passes through while_loop, and takes no NaN from the branch of a where that was not chosen
    DIFFERENCES = 2  # of the exact gradient


def differentiate(
    method: Method,
    density: Program,
    layout: Layout,
    to_params: Callable[[jax.Array], Values],
    x: jax.Array,
    columns: Values,
    whole_predictors: bool = False,
) -> Expansion:
    """The sum of `density(to_params(x), columns)` and its derivatives, by the first method that JAX can."""
    return _first(method, lambda way: _by(way, density, layout, to_params, x, columns, whole_predictors))[1]


def first_that_works(
    method: Method, layout: Layout, density: Program, fixed: Values, columns: Values
) -> Method:
    return _first(method, lambda way: _trial.trace(way, layout, density, fixed, columns))[0]


@partial(jax.jit, static_argnums=(0, 1))
def _trial(method: Method, layout: Layout, density: Program, fixed: Values, columns: Values) -> Expansion:
    to_params = partial(layout.params, fixed=fixed)
    return _by(method, density, layout, to_params, jnp.zeros(layout.size), columns, False)


def _first(method: Method, attempt: Callable[[Method], T]) -> tuple[Method, T]:
    for way in list(Method)[method:]:
        try:
            return way, attempt(way)
        except (NotImplementedError, TypeError, ValueError) as error:
            cause = str(error).strip().partition("\n")[0]
    raise ModelError(
        f"JAX cannot differentiate logpdf in its parameters ({cause}). Inside a scan or a cond, use "
        "ml.special for gammainc and betainc. Otherwise write that part another way, give it a derivative "
        "with jax.custom_jvp, or hold the parameter with fixed=."
    )


def _by(
    method: Method,
    density: Program,
    layout: Layout,
    to_params: Callable[[jax.Array], Values],
    x: jax.Array,
    columns: Values,
    whole_predictors: bool,
) -> Expansion:
    def total(x: jax.Array) -> jax.Array:
        return density(to_params(x), columns).sum()

    if method == Method.REVERSE:
        return expand(density, layout, to_params, x, columns, whole_predictors)
    if method == Method.FORWARD:
        return Expansion(total(x), jax.jacfwd(total)(x), jax.jacfwd(jax.jacfwd(total))(x))
    return Expansion(*jax.value_and_grad(total)(x), _differences(jax.grad(total), x))


def _differences(gradient: Callable[[jax.Array], jax.Array], x: jax.Array) -> jax.Array:
    """Central differences. The first passes only find steps of 1e-4 standard errors, whatever the units."""

    def refine(_: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        steps = (x + state[0]) - x
        ahead, behind = jnp.split(
            jax.lax.map(gradient, x + jnp.vstack([jnp.diag(steps), -jnp.diag(steps)])), 2
        )
        hessian = (ahead - behind) / (2 * steps[:, None])
        ideal = jnp.nan_to_num(1e-4 / jnp.sqrt(jnp.abs(jnp.diag(hessian))), nan=0.0)
        return jnp.clip(ideal, jnp.maximum(1e-6 * steps, 64 * jnp.spacing(jnp.abs(x))), 30 * steps), hessian

    first = jnp.where(x == 0, 1e-5, 1e-5 * jnp.abs(x))
    _, hessian = jax.lax.fori_loop(0, 3, refine, (first, jnp.zeros((len(x), len(x)))))
    return (hessian + hessian.T) / 2
