"""Any model's tails, quantiles, mean and draws: from its own functions, or else from its density.

Each takes the model's parameters and data in one mapping, and gives a result for each row.
"""

from typing import Any

import jax
import jax.numpy as jnp

from mlejax.compose.building import call, scalar_support, with_response
from mlejax.errors import ModelError
from mlejax.families.inversion import count_quantile, smooth_quantile
from mlejax.families.tails import Tails
from mlejax.modelling.domains import Integers, Interval
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model
from mlejax.variates.rejection import Dims, open_uniform


def log_tails(model: Model, x: Any, values: Values) -> Tails:
    """The logs of P(X <= x) and P(X > x)."""
    if not (model.logcdf and model.logsf):
        raise NotImplementedError
    values = with_response(model, values, x)
    return call(model, "logcdf", values), call(model, "logsf", values)


def quantile(model: Model, probability: jax.Array, values: Values) -> jax.Array:
    """`probability` has an entry for each row."""
    if model.quantile:
        return call(model, "quantile", probability, values)
    support = _support(model, "A quantile")
    solve = count_quantile if isinstance(support, Integers) else smooth_quantile

    def log_odds(x: jax.Array, values: Values) -> jax.Array:
        return jnp.subtract(*log_tails(model, x, values))

    return solve(log_odds, support.lower, support.upper, probability, values)


def mean(model: Model, rows: int, values: Values) -> jax.Array:
    if not model.mean:
        raise NotImplementedError
    return call(model, "mean", values)


def draw(model: Model, key: jax.Array, dims: Dims, values: Values) -> jax.Array:
    if model.sample:
        return call(model, "sample", key, dims, values)
    return quantile(model, open_uniform(key, dims), values)


def _support(model: Model, who: str) -> Interval | Integers:
    if (support := scalar_support(model, who)) is None:
        raise ModelError(f"{who} needs the model to have a support, such as support=ml.real().")
    return support
