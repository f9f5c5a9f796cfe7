"""One likelihood for several independent data sets."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import jax
import jax.numpy as jnp

from mlejax.compose.building import call, made_from, require_single
from mlejax.errors import ModelError, listing, suggestion
from mlejax.modelling.frozen import FrozenMapping
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model, altered
from mlejax.modelling.parts import Parts, qualified
from mlejax.modelling.signature import Signature


def joint(
    models: Mapping[str, Model], *, separate: Sequence[str] = (), rename: Mapping[str, str] | None = None
) -> Model:
    """A model for each of several data sets, which are given as a mapping with the same keys.

    Parameters of one name are shared.

    Args:
        models: By the name of their data set.
        separate: Parameters of which each part has its own, named like `"mean_control"`.
        rename: Other names for some parameters, such as `{"mu": "mean"}`, to share those too. It applies
            after `separate`.
    """
    if not isinstance(models, Mapping) or len(models) < 2 or not all(isinstance(key, str) for key in models):
        raise ModelError('ml.joint needs two or more models by name, as in {"control": a, "treated": b}.')
    for part, model in models.items():
        require_single(model)
        if "." in part:
            raise ModelError(f"A part's name cannot have a dot, as {part!r} does.")
        if model.response is None:
            raise ModelError(f"The model of {part!r} has no data argument to take its data set.")
    parts = Parts(
        FrozenMapping(models),
        _names(models, [separate] if isinstance(separate, str) else separate, rename or {}),
    )

    def logpdf(values: Values) -> jax.Array:
        terms = [
            jnp.asarray(call(model, "logpdf", parts.own(part, values))) for part, model in models.items()
        ]
        for part, each in zip(models, terms, strict=True):
            if each.ndim > 1:
                raise ModelError(
                    f"logpdf of {part!r} must return one term for each row, not the shape {each.shape}."
                )
        return (
            jnp.concatenate(terms)
            if all(each.ndim for each in terms)
            else sum(map(jnp.sum, terms), jnp.zeros(()))
        )

    def start(columns: Values) -> Values:
        """A shared parameter takes the first part's."""
        values: Values = {}
        for part, model in models.items():
            if model.start and not model.mixings:  # a mixture's would be trusted, and it needs a search
                for own, value in call(model, "start", parts.own(part, columns)).items():
                    with suppress(KeyError):
                        values.setdefault(parts.names[part][own], value)
        return values

    outlines = [_outline(part, model) for part, model in models.items()]
    name = f"joint({', '.join(models)})"
    whole = made_from(outlines, name, parts.params, {"logpdf": logpdf, "start": start}, support=None)
    return altered(whole, parts=parts)


def _names(
    models: Mapping[str, Model], separate: Sequence[str], rename: Mapping[str, str]
) -> Mapping[str, Mapping[str, str]]:
    names = {
        part: {own: f"{own}_{part}" if own in separate else own for own in model.params}
        for part, model in models.items()
    }
    for option, given, known in (
        ("separate", separate, {own for each in names.values() for own in each}),
        ("rename", rename, {name for each in names.values() for name in each.values()}),
    ):
        if stray := [name for name in given if name not in known]:
            raise ModelError(
                f"{option} names {stray[0]!r}, but the parameters are {listing(sorted(known), 12)}."
                f"{suggestion(stray[0], known)}"
            )
    return {part: {own: rename.get(name, name) for own, name in each.items()} for part, each in names.items()}


def _outline(part: str, model: Model) -> Model:
    """What the joint model shows of a part: its arguments. Its columns are read by the part itself."""
    arguments = {
        qualified(part, argument): qualified(part, name) for argument, name in model.column_names.items()
    }
    optional = frozenset(qualified(part, argument) for argument in model.signature.optional)
    return altered(
        model,
        response=qualified(part, str(model.response)),
        signature=Signature(tuple(arguments), optional, False),
        column_names=arguments,
        mixings=(),
        **{field: {} for field in ("column_rules", "codings", "computed", "by_row")},
    )
