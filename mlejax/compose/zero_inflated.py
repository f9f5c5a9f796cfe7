"""Counts with zeros from a second source."""

import jax
import jax.numpy as jnp

from mlejax.compose import distribution, parts
from mlejax.compose.building import beneath_observation, made_from, scalar_support
from mlejax.errors import ModelError
from mlejax.families.tails import Tails
from mlejax.modelling.domains import Integers, unit
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model
from mlejax.special.logs import log1p_flat, log_add_exp, log_flat_at_zero
from mlejax.variates.rejection import Dims, open_uniform

_ROUNDING = 4e-16  # in a probability


@beneath_observation
def zero_inflated(model: Model) -> Model:
    """A count that is 0 with the probability `zero`, and otherwise comes from the model.

    If the model cannot give 0 itself, as after `ml.truncated(model, lower=1)`, this is a hurdle model.
    """
    own, response = _counts(model), str(model.response)
    support = parts.hull([own, Integers(0, 0)])
    if "zero" in model.params:
        raise ModelError("The model already has a parameter called 'zero', which ml.zero_inflated would add.")

    def mixed(values: Values, holds_zero: jax.Array, log_probability: jax.Array) -> jax.Array:
        """The log-probability of a set of counts, from the model's own."""
        structural = jnp.where(holds_zero, log_flat_at_zero(values["zero"]), -jnp.inf)
        return log_add_exp(*jnp.broadcast_arrays(structural, log1p_flat(-values["zero"]) + log_probability))

    def logpdf(values: Values) -> jax.Array:
        return mixed(values, values[response] == 0, parts.log_density(model, support, values))

    def tails(values: Values) -> Tails:
        x = values[response]
        lower, upper = distribution.log_tails(model, x, values)
        return mixed(values, x >= 0, lower), mixed(values, x < 0, upper)

    def quantile(probability: jax.Array, values: Values) -> jax.Array:
        zero = values["zero"]

        def own_quantile(mass: jax.Array) -> jax.Array:
            # Rounding must not take the quantile of F(k) to k + 1.
            share = jnp.where(probability == 1, 1.0, (mass - _ROUNDING) / (1 - zero))
            return distribution.quantile(model, jnp.clip(share, 0, 1), values)

        count = jnp.where(probability <= zero, 0.0, jnp.maximum(own_quantile(probability - zero), 0))
        if own.lower < 0:
            count = jnp.where((negative := own_quantile(probability)) < 0, negative, count)
        return jnp.where(unit().contains(probability), count, jnp.nan)

    def sample(key: jax.Array, dims: Dims, values: Values) -> jax.Array:
        first, second = jax.random.split(key)
        is_structural = open_uniform(first, dims) < values["zero"]
        return jnp.where(is_structural, 0.0, distribution.draw(model, second, dims, values))

    def start(columns: Values) -> Values:
        """`zero` is left to the search, since a formula for it can give several maxima."""
        return parts.start(model, columns, columns[response] != 0)

    functions = {
        "logpdf": logpdf,
        **parts.tail_functions(tails),
        "mean": lambda values: (1 - values["zero"]) * parts.mean(model, values),
        "quantile": model.quantile and quantile,
        "sample": sample if parts.can_draw(model) else None,
        "start": start,
    }
    params = {**model.params, "zero": unit()}
    whole = made_from([model], f"zero-inflated {model.name}", params, functions, support=support)
    return parts.loosened(whole)


def _counts(model: Model) -> Integers:
    support = scalar_support(model, "ml.zero_inflated")
    if support is None:
        raise ModelError(
            f"ml.zero_inflated needs to know that {model.name} is for counts. Give it support=ml.integers()."
        )
    if not isinstance(support, Integers):
        raise ModelError(
            f"ml.zero_inflated is for counts, but {model.name} is a density on {support}. A density gives "
            "no exact zeros, so the likelihood falls into two parts: fit ml.families.bernoulli to whether "
            "each row is 0, and this model to the other rows."
        )
    return support
