"""From options to a model."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from mlejax import families
from mlejax.cli import model_file
from mlejax.cli.options import Base, Shape
from mlejax.cli.source import Source
from mlejax.cli.typed_density import typed_model
from mlejax.cli.values import choice, domain, named_domains, number_or_column
from mlejax.compose.censored import censored
from mlejax.compose.mixture import mixture
from mlejax.compose.normalised import normalised
from mlejax.compose.regression import _regression
from mlejax.compose.truncated import truncated
from mlejax.compose.zero_inflated import zero_inflated
from mlejax.errors import ModelError
from mlejax.modelling.domains import real
from mlejax.modelling.model import Model

_TRIALS = "--trials"  # the name of the constant, which no column is likely to have
_ALIASES = {"gaussian": "normal", "norm": "normal", "t": "student_t", "nbinom": "negative_binomial"}


def family_named(name: str) -> Model:
    return getattr(families, choice("--family", _ALIASES.get(name.lower(), name), families.__all__))


def require_one_model(base: Base) -> None:
    """What can be refused before the data are read."""
    given = [each for each in (base.family, base.density, base.log_density, base.model) if each is not None]
    if len(given) != 1:
        raise ModelError("Give one of --family, --density, --log-density and --model.")
    if base.family is not None:
        family_named(base.family)
        _refuse_declarations(base, "A family")


def base_model(base: Base, shape: Shape, source: Source | None, values: Mapping[str, Any]) -> Model:
    """The distribution, reading the response's column. `values` are those given for any parameters."""
    column, left = shape.column, _left_side(shape)
    if base.family is not None:
        model = family_named(base.family)
    elif base.model is not None:
        model = _from_file(base, values)
    else:
        model = typed_model(base, source, column or left.strip("`"), bool(shape.formula))
    if source and not (column or left) and model.response:
        own = model.column_names[model.response]
        if base.family or not (own in source or own in model.computed):
            column = source.only_column()
    if column is not None:
        if model.response is None:
            raise ModelError(f"{model.name} has no data argument to take --column.")
        model = model.columns(**{model.response: column})
    return normalised(model) if base.normalise else model


def shaped(model: Model, shape: Shape) -> Model:
    trials = number_or_column(shape.trials)
    if trials is not None:
        if "trials" not in model.column_names:
            raise ModelError(f"--trials is for a binomial, and {model.name} has no trials.")
        model = model.columns(trials=trials if isinstance(trials, str) else _TRIALS)
    if shape.components > 1:
        model = mixture(*[model] * shape.components)
    limits = [number_or_column(each) for each in (shape.truncate_below, shape.truncate_above)]
    if limits != [None, None]:
        model = truncated(model, *limits)
    if shape.zero_inflated:
        model = zero_inflated(model)
    if shape.event is not None and shape.upper is not None:
        raise ModelError("Give --event for right or left censoring, or --upper for intervals, and not both.")
    if shape.side is not None and shape.event is None:
        raise ModelError("--side says how --event censors, so it needs --event.")
    if shape.event is not None or shape.upper is not None:
        side = choice("--side", shape.side or "right", ("right", "left"))
        model = censored(model, event=shape.event, upper=shape.upper, side=side)
    if shape.link and not shape.formula:
        raise ModelError("--link needs a --formula.")
    return _with_formulas(model, shape.formula, shape.link or []) if shape.formula else model


def constants(shape: Shape) -> dict[str, float]:
    trials = number_or_column(shape.trials)
    return {_TRIALS: trials} if isinstance(trials, float) else {}


def _left_side(shape: Shape) -> str:
    if not shape.formula:
        return ""
    from mlejax.compose.formula_text import parse

    left = parse(shape.formula[0])[0]
    if left and shape.column is not None:
        raise ModelError(f"The first --formula names the response, {left!r}, so leave out --column.")
    return left


def _with_formulas(model: Model, texts: list[str], links: list[str]) -> Model:
    first, further = next(iter(model.params)), {}
    for text in texts[1:]:
        name, tilde, side = text.partition("~")
        if not tilde or name.strip() in further:
            raise ModelError(
                f'Each further --formula needs a parameter of its own, as in "sd ~ a", not {text!r}.'
            )
        further[name.strip()] = side
    pairs = (re.split("[=:]", text, maxsplit=1) for text in links)
    by_name = {pair[0].strip() if len(pair) > 1 else first: pair[-1].strip().lower() for pair in pairs}
    return _regression(model, texts[0], further, by_name, {})  # with no variables of ours in its scope


def _from_file(base: Base, values: Mapping[str, Any]) -> Model:
    found = model_file.load(str(base.model))
    if isinstance(found, Model):
        _refuse_declarations(base, "An ml.Model")
        if found.parts:
            raise ModelError("A joint model reads several tables, so fit it from Python.")
        return found
    params = {name: real(*np.shape(value)) for name, value in values.items() if name.isidentifier()}
    params |= named_domains(base.param)
    if not params:
        raise ModelError("Name the function's parameters, as in --param mu:real --param sigma:positive.")
    in_order = {name: params[name] for name in Model(found, params).signature.names if name in params}
    support = domain("--support", base.support) if base.support else None
    return Model(found, in_order | params, response=base.response, support=support)


def _refuse_declarations(base: Base, subject: str) -> None:
    if base.param or base.support or base.response:
        raise ModelError(
            f"{subject} has its own domains and response, so it takes no --param, --support or --response."
        )
