"""Any model's tails, quantiles, mean and draws: from its own functions, or else from its density.

Each takes the model's parameters and data in one mapping, and gives a result for each row. What comes from
a density is NaN unless that density integrates to 1.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp

from mlejax.compose.building import call, with_response
from mlejax.compose.integrals import Density, require_support
from mlejax.compose.inversion import search
from mlejax.compose.masking import seamless_where, stand_in
from mlejax.families.tails import Tails
from mlejax.modelling.domains import Integers
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model
from mlejax.special.logs import log_abs_diff_exp, log_add_exp, without_slope
from mlejax.variates.rejection import Dims, open_uniform

_NARROW = 1e-3  # an interval's share of its tail, below which a difference of tails has lost digits
_TAIL_ERROR = 1e-10


def log_tails(model: Model, x: Any, values: Values) -> Tails:
    """The logs of P(X <= x) and P(X > x)."""
    x = jnp.asarray(x, float)
    if bool(model.logcdf) != bool(model.logsf):  # the density may lack mass, as a cure model's does
        own = _own_tail(model, "logcdf" if model.logcdf else "logsf", x, values)
        other = log_abs_diff_exp(*jnp.broadcast_arrays(0.0, own))
        return (own, other) if model.logcdf else (other, own)
    tails = log_between(model, -math.inf, x, values), log_between(model, x, math.inf, values)
    # An integral's rounding can pass 1.
    below, above = (tail - _excess(tail) for tail in tails)
    return below, above


def log_between(model: Model, lower: Any, upper: Any, values: Values) -> jax.Array:
    """The log of P(lower < X <= upper). Either end may be infinite, and one that always is, a float."""
    no_lower, no_upper = _is(lower, -math.inf), _is(upper, math.inf)
    if no_lower and no_upper:
        return jnp.zeros(())
    if between := getattr(model.logcdf, "between", None):  # a truncated model's, with fewer tails to read
        return between(lower, upper, values)
    if no_lower and model.logcdf:
        return _own_tail(model, "logcdf", upper, values)
    if no_upper and model.logsf:
        return _own_tail(model, "logsf", lower, values)
    if model.logcdf and model.logsf:
        return _difference_of_tails(model, lower, upper, values)
    return _integrated(model, lower, upper, values)


def quantile(model: Model, probability: jax.Array, values: Values) -> jax.Array:
    """`probability` has an entry for each row."""
    if model.quantile:
        return call(model, "quantile", probability, values)
    support, probability = require_support(model), jnp.asarray(probability, float)
    if probability.ndim > 1:
        return jax.lax.map(lambda each: quantile(model, each, values), probability)
    density = Density.of(model, values, probability)
    is_inside, is_low = (probability > 0) & (probability < 1), probability <= 0.5
    sign = jnp.where(is_low, 1.0, -1.0)
    target = jnp.log(jnp.where(is_inside, jnp.where(is_low, probability, 1 - probability), 0.5))

    def excess(x: jax.Array) -> jax.Array:
        """In the log of the smaller tail, which keeps its digits."""
        if model.logcdf and model.logsf:
            tail = jnp.where(is_low, *log_tails(model, x, values))
        else:
            tail = density.log_mass(jnp.where(is_low, -jnp.inf, x), jnp.where(is_low, x, jnp.inf))
        return sign * (tail - target)

    def slope(x: jax.Array, value: jax.Array) -> jax.Array:
        return jnp.exp(density(x) - target - sign * value)

    peak, width = density.peak_and_width()
    if isinstance(support, Integers):
        slack = 1e-10 + 2e-16 / jnp.exp(target) * ~is_low  # or rounding takes the quantile of F(k) to k + 1
        x = jax.lax.stop_gradient(search(lambda x: excess(x) + slack, slope, support, peak, width))
    else:
        x = jax.lax.custom_root(
            excess,
            peak,
            lambda function, start: search(function, slope, support, start, width),
            lambda linear, change: change / linear(jnp.ones_like(change)),
        )
    end = jnp.where(probability == 0, support.lower, jnp.where(probability == 1, support.upper, jnp.nan))
    return jnp.where(is_inside, x, end)


def mean(model: Model, rows: int, values: Values) -> jax.Array:
    """NaN where it does not exist."""
    if model.mean:
        return call(model, "mean", values)
    return Density.of(model, values, jax.ShapeDtypeStruct((rows,), float)).mean()


def draw(model: Model, key: jax.Array, dims: Dims, values: Values) -> jax.Array:
    if model.sample:
        return call(model, "sample", key, dims, values)
    return quantile(model, open_uniform(key, dims), values)


@without_slope
def _excess(log_probability: jax.Array) -> jax.Array:
    return jnp.maximum(log_probability, 0.0)


def _is(end: Any, value: float) -> bool:
    return isinstance(end, float) and end == value


def _integrated(model: Model, lower: Any, upper: Any, values: Values) -> jax.Array:
    shape = jnp.broadcast_shapes(jnp.shape(lower), jnp.shape(upper))
    if len(shape) > 1:
        both = jnp.broadcast_arrays(lower, upper)
        return jax.lax.map(lambda ends: _integrated(model, ends[0], ends[1], values), both)
    return Density.of(model, values, lower, upper).log_mass(lower, upper)


def _own_tail(model: Model, role: str, x: Any, values: Values) -> jax.Array:
    """A user's function is given only values inside the support, and whole numbers for counts."""
    support: Any = model.support
    x = jnp.asarray(x, float)
    first, last = (support.lower, support.upper) if support else (-math.inf, math.inf)
    if isinstance(support, Integers):
        x, first = jnp.floor(x), first - 1
    is_below, is_above = x <= first, x >= last
    inside = stand_in(x, ~(is_below | is_above), support)
    inside = inside if model.trusts_sampler else jnp.atleast_1d(inside)  # a user's expects a column
    tail = call(model, role, with_response(model, values, inside))
    is_none, is_all = (is_below, is_above) if role == "logcdf" else (is_above, is_below)
    return jnp.where(is_none, -jnp.inf, jnp.where(is_all, 0.0, tail))


def _difference_of_tails(model: Model, lower: Any, upper: Any, values: Values) -> jax.Array:
    def tails(x: Any) -> list[jax.Array]:
        found = (_own_tail(model, role, x, values) for role in ("logcdf", "logsf"))
        return [seamless_where(jnp.isneginf, tail)(-jnp.inf, tail) for tail in found]  # log 0 has no slope

    (below_lower, above_lower), (below_upper, above_upper) = tails(lower), tails(upper)
    on_the_left = seamless_where(jnp.less, below_upper, above_lower)
    whole, rest = on_the_left(below_upper, above_lower), on_the_left(below_lower, above_upper)
    mass = log_abs_diff_exp(whole, rest)
    if not isinstance(model.support, Integers):
        narrow = _narrow_mass(model, lower, upper, values)
        mass = seamless_where(_is_better, narrow, mass, whole)(narrow, mass)
    return jnp.where(lower < upper, mass, -jnp.inf)


def _narrow_mass(model: Model, lower: Any, upper: Any, values: Values) -> jax.Array:
    """By Gauss's rule of two points."""
    width = jnp.asarray(upper - lower)
    is_finite = (width > 0) & (width < jnp.inf)
    support: Any = model.support

    def scalar_or_column(x: jax.Array) -> jax.Array:
        return call(model, "logpdf", with_response(model, values, x))

    density = (
        scalar_or_column if model.trusts_sampler else Density.of(model, values)
    )  # a user's expects a column
    nodes = (lower + width * (0.5 + side / math.sqrt(12)) for side in (-1, 1))
    heights = (density(stand_in(x, is_finite, support)) for x in nodes)
    return log_add_exp(*heights) + jnp.log(jnp.where(is_finite, width / 2, jnp.nan))


def _is_better(narrow: jax.Array, difference: jax.Array, tail: jax.Array) -> jax.Array:
    """Where the difference cancels, and agrees to within that, as it would not across a pole or a wall."""
    share, narrow_share = jnp.exp(difference - tail), jnp.exp(narrow - tail)
    agrees = jnp.abs(narrow_share - share) < _TAIL_ERROR * (1 - tail)
    return (share < _NARROW) & agrees & (narrow > -jnp.inf)
