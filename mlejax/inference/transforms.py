"""Where each observation lies in its own fitted distribution."""

import math
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp

from mlejax.compose.building import latent_of
from mlejax.compose.censored import EVENT, Censoring
from mlejax.compose.distribution import log_tails
from mlejax.compose.ends import UPPER, ordered_support
from mlejax.errors import ModelError
from mlejax.likelihood.density import trace_on_data
from mlejax.modelling.data import Data
from mlejax.modelling.domains import Integers
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model
from mlejax.tracing.program import Program

_ROLE = "The distribution function"


def trace_ranges(model: Model, data: Data, who: str) -> Program:
    """`(params, columns) -> (low, high)`: the transforms at the two ends of what was seen in each row."""
    if model.parts:
        raise ModelError(f"{who} is for one data set. Fit a part by itself, with its parameters fixed.")
    latent, is_count = latent_of(model), isinstance(ordered_support(model, who), Integers)

    def ranges(params: Values, columns: Values) -> tuple[jax.Array, jax.Array]:
        def at(x: jax.Array) -> jax.Array:
            return jnp.stack(jnp.broadcast_arrays(*log_tails(latent, x, params | columns), x)[:2])

        lower, upper = seen_ends(jnp, model, columns, is_count)
        return at(lower), at(upper)

    return trace_on_data(ranges, _ROLE, ranges, model, data)


def trace_expected_counts(model: Model, data: Data, edges: tuple[float, ...]) -> Program:
    """`(params, columns) -> ` how many rows are expected at or below each edge."""
    rows, has_covariates = data.rows or 1, any(x.ndim for x in data.without(model.outcomes).columns.values())

    def expected(params: Values, columns: Values) -> jax.Array:
        def at(edge: jax.Array) -> jax.Array:
            below, _ = log_tails(model, jnp.full(rows if has_covariates else 1, edge), params | columns)
            return rows * jnp.exp(below).mean()

        return jax.lax.map(at, jnp.array(edges))

    return trace_on_data(expected, _ROLE, expected, model, data)


def seen_ends(library: ModuleType, model: Model, columns: Values, is_count: bool) -> tuple[Any, Any]:
    """The response is known to be above the first, and at most the second."""
    x, observation = columns[str(model.response)], model.observation
    if observation is None:
        return x - 1 if is_count else x, x
    if isinstance(observation, Censoring) and observation.side:
        lower, upper = (x, math.inf) if observation.side == "right" else (-math.inf, x)
        is_exact = columns[EVENT] != 0
    else:
        lower, upper, is_exact = x, columns[UPPER], x == columns[UPPER]
    return library.where(is_exact, x - is_count, lower), library.where(is_exact, x, upper)
