"""A model whose parameters follow formulas."""

import inspect
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from mlejax.compose.building import beneath_observation, call, lifted, made_from, require_single
from mlejax.compose.normalised import kernel_of, normalised
from mlejax.compose.predictors import Predictor, example_of
from mlejax.errors import ModelError, listing, suggestion
from mlejax.families.angles import Circle
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model, altered


def regression(
    model: Model,
    formula: str,
    *,
    formulas: Mapping[str, str] | None = None,
    links: Mapping[str, Any] | Any = None,
) -> Model:
    """The model with its first parameter, and any others, following formulas.

    Each such parameter becomes its coefficients, which are named like `"mean:Sex[T.M]"`.

    Args:
        model: A family, or any model whose logpdf can be given a value of the parameter for each row.
        formula: Such as `"Days ~ Eth + Sex"`, for the response and the first parameter. It is run as Python.
        formulas: The right side of a formula for each of some other parameters.
        links: By parameter, or one for the first: "identity", "log", "logit", "probit", "cloglog", "inverse",
            "sqrt", or the inverse link as a JAX function. The default suits the parameter's domain.
    """
    require_single(model)
    caller: Any = inspect.currentframe().f_back  # type: ignore[union-attr]
    return _regression(model, formula, formulas or {}, links, {**caller.f_globals, **caller.f_locals})


@beneath_observation
def _regression(model: Model, formula: str, formulas: Mapping[str, str], links: Any, scope: Values) -> Model:
    from mlejax.compose.formula_text import parse

    if kernel := kernel_of(model):  # normalising last keeps the check of its constant
        kernel = altered(kernel, column_names=model.column_names, computed=model.computed)
        return normalised(_regression(kernel, formula, formulas, links, scope))
    first = next(iter(model.params))
    links = links if isinstance(links, Mapping) else {} if links is None else {first: links}
    left, right = parse(formula)
    sides = {first: right} | _other_sides(model, first, formulas)
    if stray := [name for name in links if name not in sides]:
        raise ModelError(
            f"links names {stray[0]!r}, but there are formulas only for {listing(sides)}."
            f"{suggestion(stray[0], sides)}"
        )
    model = _reading(model, left, scope) if left else model
    made = (Predictor.of(model, name, side, links.get(name), scope) for name, side in sides.items())
    predictors = [predictor for predictor in made if predictor]

    def by_row(values: Values) -> Values:
        return values | {predictor.name: predictor.parameter(values) for predictor in predictors}

    def logpdf(values: Values) -> jax.Array:
        given, is_possible = by_row(values), []
        for predictor in filter(lambda each: each.can_stray, predictors):
            is_inside, given[predictor.name] = predictor.kept_inside(given[predictor.name])
            is_possible.append(is_inside)
        terms = call(model, "logpdf", given)
        _require_same_shape(model, terms, given, predictors)
        for is_inside in is_possible:
            terms = jnp.where(is_inside if jnp.ndim(terms) else is_inside.all(), terms, -jnp.inf)
        return terms

    def start(columns: Values) -> Values:
        slopes: Any = 0.0
        response = str(model.response)
        if isinstance(model.support, Circle) and predictors[0].is_linear:
            slopes, residuals = predictors[0].turning(columns[response], columns)
            columns = columns | {response: residuals}
        values = dict(call(model, "start", columns))
        for predictor in predictors:
            coefficients = predictor.start(values.pop(predictor.name, None), columns)
            if coefficients is not None:
                values[predictor.name] = coefficients + (slopes if predictor.name == first else 0.0)
        return values

    functions = lifted(model, ("logcdf", "logsf", "mean", "quantile", "sample"), by_row)
    designs = {predictor.argument: predictor.design for predictor in predictors if predictor.design}
    return made_from(
        [model],
        f"{model.name} regression",
        {**model.params, **{predictor.name: predictor.coefficients for predictor in predictors}},
        functions | {"logpdf": logpdf, "start": model.start and start},
        reaches=[link for link in links.values() if callable(link)],
        column_names={argument: argument for argument in designs},
        computed=designs,
        by_row={**model.by_row, **{predictor.name: predictor.by_row for predictor in predictors}},
    )


def _other_sides(model: Model, first: str, formulas: Any) -> dict[str, Any]:
    from mlejax.compose.formula_text import parse

    if not isinstance(formulas, Mapping):
        raise ModelError(f'formulas must map parameters to formulas, as in {{"sd": "x"}}, not {formulas!r}.')
    sides = {}
    for name, text in formulas.items():
        if name not in model.params:
            raise ModelError(
                f"formulas names {name!r}, but the parameters are {listing(model.params, 12)}."
                f"{suggestion(name, model.params)}"
            )
        if name == first:
            raise ModelError(f"{name} is the first parameter, so it already follows the main formula.")
        left, sides[name] = parse(text)
        if left not in ("", name):
            raise ModelError(f"The formula for {name} needs no response. Give only what follows the ~.")
    return sides


def _reading(model: Model, left: str, scope: Values) -> Model:
    """The model with this for its response."""
    from mlejax.compose.formula_text import response_parts
    from mlejax.compose.formulas import Response

    if model.response is None:
        raise ModelError(f"The formula has the response {left}, but logpdf has no data argument to take it.")
    has_entries = bool(getattr(example_of(model.support), "shape", ()))
    names, side = response_parts(left, has_entries)
    if side is None:
        return model.columns(**{model.response: names if len(names) > 1 else names[0]})
    model = model.columns(**{model.response: left})
    return altered(model, computed={**model.computed, left: Response.of(side, scope)})


def _require_same_shape(model: Model, terms: Any, given: Values, predictors: list[Predictor]) -> None:
    """A log-likelihood written with sums, such as -n log(sd), would be counted once for each row."""
    if model.independent:
        return
    single = given | {each.name: given[each.name][0] for each in predictors if each.design}
    if jax.eval_shape(lambda: jnp.asarray(call(model, "logpdf", single))).shape != jnp.shape(terms):
        raise ModelError(
            f"logpdf cannot take a value of {listing(each.name for each in predictors)} for each row: its "
            "result changes shape. Write it as one term for each row, with no sums."
        )
