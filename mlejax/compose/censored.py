"""A model whose response is, in some rows, known only to lie beyond a value or between two."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.compose.building import call, made_from, require_single, with_response
from mlejax.compose.distribution import log_between
from mlejax.compose.ends import UPPER, End, UpperEnd, column_name, ordered_support, values_within
from mlejax.compose.integrals import Density, require_support
from mlejax.compose.masking import stand_in
from mlejax.errors import DataError, ModelError
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model, Observation
from mlejax.modelling.readers import Coding
from mlejax.modelling.tables import Column, Table

EVENT = "(event)"


def censored(
    model: Model, *, event: str | None = None, side: str = "right", upper: str | None = None
) -> Model:
    """The model of a response that is not always seen exactly. Give one of `event` and `upper`.

    As in R's `Surv`, a censored row says that X > x (right), X <= x (left) or x < X <= upper, for counts too.

    Args:
        model: It needs a `support`, or else the `logsf` and `logcdf` that the censoring uses.
        event: The column that is 1 or True where the response is exact, and 0 or False where it is censored.
        side: "right" or "left", for `event`.
        upper: The column of upper ends, with the lower ends in the response. A missing or infinite end is
            open, and equal ends are an exact value.
    """
    require_single(model)
    if model.observation:
        raise ModelError(
            f"{model.name} is already censored or binned. For several kinds of censoring in one data set, "
            "give each row its two ends, and use ml.censored(model, upper=...) once."
        )
    ordered_support(model, "ml.censored")
    if (event is None) == (upper is None):
        raise ModelError(
            'ml.censored needs one column, and not both: event="status" for right or left censoring, or '
            'upper="right" for intervals.'
        )
    if side not in ("right", "left"):
        raise ModelError(f'side must be "right" or "left", not {side!r}. For intervals, use upper=.')
    if upper is None:
        return _one_sided(model, side).columns(**{EVENT: column_name("event", event)})
    if side != "right":
        raise ModelError("side is for event=. With upper=, a missing lower end makes a row left-censored.")
    return _between(model).columns(**{UPPER: column_name("upper", upper)})


@dataclass(frozen=True)
class Censoring(Observation):
    side: str | None  # None for intervals

    def applied_to(self, latent: Model) -> Model:
        return _one_sided(latent, self.side) if self.side else _between(latent)


class _Event(Coding):
    def read(self, table: Table, column: Column, name: str) -> tuple[Self, np.ndarray]:
        numbers = table.finite_numbers(column, name)
        if (is_other := (numbers != 0) & (numbers != 1)).any():
            cure = (
                f"For R's coding of 1 and 2, use {name} == 2."
                if np.isin(numbers, (1, 2)).all()
                else "Compare it with the code of the event."
            )
            raise DataError(
                f"Column {name!r} is {numbers[is_other][0]:g} in {table.rows_named(is_other)}, but must be 1 "
                f"or True for an event, and 0 or False for a censored row. {cure}"
            )
        return self, numbers

    def written(self, numbers: np.ndarray) -> Any:
        return numbers.astype(np.int64) if np.isfinite(numbers).all() else numbers


def _one_sided(model: Model, side: str) -> Model:
    if not (model.logsf if side == "right" else model.logcdf):
        require_support(model)

    def logpdf(values: Values) -> jax.Array:
        x, is_exact = jnp.asarray(values[model.response or ""], float), values[EVENT] != 0
        # An exact row is given an empty interval, which takes no work.
        if side == "right":
            return _terms(model, values, is_exact, jnp.where(is_exact, jnp.inf, x), math.inf)
        return _terms(model, values, is_exact, -math.inf, jnp.where(is_exact, -jnp.inf, x))

    return _observed(model, side, EVENT, logpdf, {EVENT: _Event()})


def _between(model: Model) -> Model:
    response = model.response
    assert response
    if not (model.logcdf and model.logsf):
        require_support(model)

    def logpdf(values: Values) -> jax.Array:
        lower, upper = values[response], values[UPPER]
        return _terms(model, values, lower == upper, lower, upper)

    codings = {response: End(-math.inf), UPPER: UpperEnd(math.inf, response)}
    return _observed(model, None, UPPER, logpdf, codings)


def _terms(model: Model, values: Values, is_exact: jax.Array, lower: Any, upper: Any) -> jax.Array:
    x, support = values[model.response or ""], ordered_support(model, "ml.censored")
    if x.ndim != 1 or is_exact.ndim != 1:
        raise ModelError(f"ml.censored needs one number in each row, but the data have the shape {x.shape}.")
    density = Density.of(model, values, x)
    density.require_independent_rows("ml.censored")
    return jnp.where(
        is_exact, density(stand_in(x, is_exact, support)), log_between(model, lower, upper, values)
    )


def _observed(
    model: Model, side: str | None, argument: str, logpdf: Callable[..., Any], codings: Mapping[str, Coding]
) -> Model:
    response = model.response
    assert response

    def start(columns: Values) -> Any:
        x = values_within(model, columns[response], columns[response if side else UPPER])
        return call(model, "start", with_response(model, columns, x))

    return made_from(
        [model],
        f"censored {model.name}",
        model.params,
        {"logpdf": logpdf, "start": model.start and start},
        column_names={argument: argument},
        codings=codings,
        observation=Censoring(model, (response, argument), None, side),
    )
