"""A response that comes from one of several models, with no record of which."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.compose import distribution, parts
from mlejax.compose.building import latent_of, made_from, observed_like, require_single
from mlejax.compose.renaming import renamed
from mlejax.errors import ModelError, listing
from mlejax.families.tails import Tails
from mlejax.modelling.domains import Integers, Interval, Unsized, simplex
from mlejax.modelling.frozen import FrozenMapping
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Mixing, Model, altered
from mlejax.special.logs import log_add_exp, log_flat_at_zero
from mlejax.variates.rejection import Dims, open_uniform


def mixture(*components: Model) -> Model:
    """Each row comes from one of the components, with the probabilities `weights`.

    The components' parameters are numbered, as `mean_1`, `sd_1`, `mean_2` and `sd_2`, and `weights` is last.
    """
    for component in components:
        require_single(component)
        if component.response is None:
            raise ModelError(f"ml.mixture needs a response, but {component.name} has no data argument.")
        if component.independent is False:
            raise ModelError(f"ml.mixture needs independent rows, but {component.name} says they are not.")
    if len(components) < 2:
        raise ModelError("ml.mixture needs two or more models, as in ml.mixture(normal, normal).")
    if any(_way_seen(component) != _way_seen(components[0]) for component in components):
        raise ModelError(
            "The components are not all censored or binned in the same way, but they share one response. Mix "
            "the plain models and wrap the mixture, as in ml.censored(ml.mixture(a, b), event=...)."
        )
    return observed_like(components[0], _mixed(_numbered([latent_of(each) for each in components])))


def _mixed(components: Sequence[Model]) -> Model:
    count, response, support = len(components), str(components[0].response), _support(components)

    def mixed(values: Values, logs: Sequence[jax.Array]) -> jax.Array:
        weights = jnp.asarray(values["weights"])
        terms = (log_flat_at_zero(weights[..., j]) + log for j, log in enumerate(logs))
        return reduce(log_add_exp, jnp.broadcast_arrays(*terms))

    def logpdf(values: Values) -> jax.Array:
        return mixed(values, [parts.log_density(each, support, values) for each in components])

    def tails(values: Values) -> Tails:
        each_one = (distribution.log_tails(each, values[response], values) for each in components)
        lower, upper = zip(*each_one, strict=True)
        return mixed(values, lower), mixed(values, upper)

    def mean(values: Values) -> jax.Array:
        weights = jnp.asarray(values["weights"])
        weights = weights if _is_scalar(support) else weights[..., None, :]
        means = jnp.stack(jnp.broadcast_arrays(*(parts.mean(each, values) for each in components)), axis=-1)
        return jnp.where(weights == 0, 0.0, weights * means).sum(axis=-1)

    def sample(key: jax.Array, dims: Dims, values: Values) -> jax.Array:
        first, *keys = jax.random.split(key, count + 1)
        edges = jnp.cumsum(jnp.asarray(values["weights"]), axis=-1)[..., :-1]
        which = (open_uniform(first, dims)[..., None] > edges).sum(axis=-1)
        draws = [distribution.draw(c, own, dims, values) for c, own in zip(components, keys, strict=True)]
        which = which.reshape(which.shape + (1,) * (draws[0].ndim - which.ndim))
        return jnp.select([which == j for j in range(count)], draws)

    def start(columns: Values) -> Values:
        """Each component's, as if it were alone. The search takes them from different rows."""
        starts = (parts.start(each, columns) for each in components)
        return reduce(dict.__or__, starts, {"weights": np.full(count, 1 / count)})

    functions = {
        "logpdf": logpdf,
        **(parts.tail_functions(tails) if _is_scalar(support) else {}),
        "mean": mean,
        "sample": sample if all(map(parts.can_draw, components)) else None,
        "start": start,
    }
    own = Mixing("weights", tuple(tuple(each.params) for each in components))
    whole = made_from(
        components,
        f"mixture({', '.join(each.name for each in components)})",
        {name: domain for each in components for name, domain in each.params.items()}
        | {"weights": simplex(count)},
        functions,
        support=support,
        by_row=FrozenMapping({name: item for each in components for name, item in each.by_row.items()}),
        mixings=(own, *(mixing for each in components for mixing in each.mixings)),
    )
    return parts.with_shared_rules(whole, components)


def _way_seen(model: Model) -> Any:
    """How it is censored or binned, and by which columns, whatever its response is called."""
    if (observation := model.observation) is None:
        return None
    latent = observation.latent.column_names
    columns = {name: column for name, column in model.column_names.items() if name not in latent}
    blank: Any = None
    return replace(observation, latent=blank, outcomes=()), columns


def _numbered(components: Sequence[Model]) -> list[Model]:
    """With numbers on their parameters, one response, and no argument that stands for two columns."""
    leader = _leader(components)
    response = str(leader.response)
    column, numbered = leader.column_names[response], []
    taken = {response: None, "weights": None} | {
        f"{name}_{j}": None for j, each in enumerate(components, 1) for name in each.params
    }
    columns: dict[str, str | None] = dict(taken)
    for j, each in enumerate(components, 1):
        names = {name: f"{name}_{j}" for name in each.params} | {str(each.response): response}
        for argument, read in _covariates(each).items():
            is_free = columns.setdefault(argument, read) == read
            names[argument] = argument if is_free else f"{argument} of component {j}"
        reading = FrozenMapping({**each.column_names, str(each.response): column})
        numbered.append(renamed(altered(each, column_names=reading), names))
    return numbered


def _leader(components: Sequence[Model]) -> Model:
    """The one whose response column all will read. A column that was chosen outranks an argument's name."""

    def column(model: Model) -> str:
        return model.column_names[str(model.response)]

    chosen = [each for each in components if column(each) != each.response or each.by_row]
    if len(columns := dict.fromkeys(map(column, chosen))) > 1:
        raise ModelError(
            f"The components must share one response, but they read {listing(map(repr, columns))}. Give each "
            "the same one, in its formula or with model.columns(...)."
        )
    covariates = {read for each in components for read in _covariates(each).values()}
    return min(chosen or components, key=lambda each: column(each) in covariates)


def _covariates(model: Model) -> dict[str, str]:
    return {argument: read for argument, read in model.column_names.items() if argument != model.response}


def _is_scalar(support: Any) -> bool:
    return (
        support is None or isinstance(support, Integers) or (type(support) is Interval and not support.shape)
    )


def _support(components: Sequence[Model]) -> Any:
    supports = [each.support for each in components]
    if len({isinstance(support, Integers) for support in supports}) > 1:
        counts = next(each for each in components if isinstance(each.support, Integers))
        other = next(each for each in components if not isinstance(each.support, Integers))
        raise ModelError(
            f"{counts.name} gives probabilities of counts, which cannot be added to a density, and "
            + (
                f"{other.name} does not say which it gives. For counts, give it support=ml.integers()."
                if other.support is None
                else f"{other.name} is a density on {other.support}. Mix models of one kind."
            )
        )
    if all(map(_is_scalar, supports)):
        return None if None in supports else parts.hull(supports)
    if any(support != supports[0] for support in supports) and not all(
        isinstance(support, Unsized) and each.name == components[0].name
        for each, support in zip(components, supports, strict=True)
    ):
        raise ModelError(
            "Components whose response is a vector or a category must all have the same support, but theirs "
            f"are {listing(map(str, supports))}."
        )
    return supports[0]
