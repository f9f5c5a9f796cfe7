"""What a fit says of rows: a parameter, the mean, a quantile or a chance, with intervals."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.compose import distribution
from mlejax.compose.building import latent_of
from mlejax.display.report import Printable, Report, figures, frame, percent
from mlejax.errors import DataError, ModelError, listing, suggestion
from mlejax.fitting.intervals import IntervalTable, heading_of
from mlejax.inference.intervals import Inference
from mlejax.inference.links import link, link_slope, unlink
from mlejax.inference.quantities import Quantities
from mlejax.inference.wald import critical_value
from mlejax.likelihood.density import trace_density
from mlejax.likelihood.likelihood import evaluate
from mlejax.modelling.data import Data, bind, coding_of
from mlejax.modelling.domains import Domain, Integers, Interval
from mlejax.modelling.frozen import frozen
from mlejax.modelling.independence import same_terms
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model, altered
from mlejax.modelling.settling import sized
from mlejax.resampling.fits import Fits
from mlejax.solving.solution import Solution

if TYPE_CHECKING:
    import pandas as pd

_MOST_SHOWN = 20
_ANYWHERE = (-math.inf, math.inf)


class Target(NamedTuple):
    """What is predicted. Where there is an `inverse`, `function` gives a linear predictor for it to map."""

    name: str
    function: Callable[[Values], Any]  # from parameters and data to a value, or a vector, for each row
    ends: tuple[float, float] = _ANYWHERE
    axis: tuple[str, Any] | None = None  # what a vector's entries are, and their labels
    inverse: Callable[[jax.Array], jax.Array] | None = None


@dataclass(frozen=True, repr=False, eq=False)
class Prediction(Printable):
    """Made by `Fit.predict`. Each array has an entry for each row, or a vector of them."""

    name: str
    value: np.ndarray
    se: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    level: float
    method: str
    _rows: np.ndarray  # their positions in the user's table
    _axis: tuple[str, Any] | None
    _notes: tuple[str, ...]

    def to_frame(self) -> "pd.DataFrame":
        keys = {"row": np.repeat(self._rows, self.value[0].size)}
        if self._axis:
            keys[self._axis[0]] = np.tile(self._axis[1], len(self._rows))
        numbers = {"estimate": self.value, "se": self.se, "lower": self.lower, "upper": self.upper}
        return frame(keys | {name: values.ravel() for name, values in numbers.items()})

    def _report(self) -> Report:
        table = self.to_frame()
        keys = list(table.columns[:-4])
        rows = [
            [*map(str, row[: len(keys)]), *figures(row[-4:], row[-3])]
            for row in table.head(_MOST_SHOWN).itertuples(index=False)
        ]
        more = [f"{len(table) - _MOST_SHOWN:,} more are in to_frame()."] * (len(table) > _MOST_SHOWN)
        return Report(
            [f"Predicted {self.name}, with {percent(self.level)} {heading_of(self.method)} intervals"],
            [*keys, "estimate", "std. error", "lower", "upper"],
            rows,
            [*more, *self._notes],
            len(keys),
        )


@dataclass(frozen=True)
class Question:
    """A target, and the rows in which it is wanted."""

    model: Model
    target: Target
    columns: Values
    rows: np.ndarray  # their positions in the user's table

    @classmethod
    def of(cls, model: Model, data: Any, asked: dict[str, Any], params: Values) -> "Question":
        """`asked` holds the one of `parameter`, `quantile` and `survival` that was given, if any."""
        if len(asked) > 1:
            raise ValueError(f"Ask for one kind of prediction at a time, not {listing(asked)}.")
        if model.parts:
            return cls._of_part(model, data, asked, params)
        model = needed = latent_of(model)
        if "parameter" in asked and model.by_row:  # which needs no number of trials, say
            formulas = {key: name for key, name in model.column_names.items() if name in model.computed}
            needed = altered(model, column_names=formulas or model.column_names)
        design = bind(needed, data, with_response=False)[1]
        columns = {
            name: design.columns[name]
            for name in needed.column_names.keys() & design.columns.keys() - {model.response}
        }
        rows = np.arange(max((len(x) for x in columns.values() if x.ndim), default=1))
        rows = rows if design.table.kept is None else design.table.kept[rows]
        return cls(model, _target(model, len(rows), asked, params | columns), columns, rows)

    @classmethod
    def _of_part(cls, model: Model, data: Any, asked: dict[str, Any], params: Values) -> "Question":
        parts = model.parts
        assert parts
        if not (isinstance(data, Mapping) and len(data) == 1 and set(data) <= set(parts.models)):
            example = f"{{{next(iter(parts.models))!r}: rows}}"
            raise DataError(f"A joint fit predicts for one part at a time: fit.predict({example}).")
        ((name, rows),) = data.items()
        own = cls.of(parts.models[name], rows, asked, parts.own(name, params))

        def function(values: Values) -> Any:
            return own.target.function(parts.own(name, values) | own.columns)

        return cls(model, own.target._replace(function=function), {}, own.rows)

    def answer(
        self,
        inference: Inference,
        as_fits: Callable[[Inference], Fits],
        others: Solution,
        level: float,
        method: str,
        messages: tuple[str, ...],
    ) -> Prediction:
        target, layout = self.target, inference.fitter.problem.layout
        shape = (len(self.rows), len(target.axis[1])) if target.axis else (len(self.rows),)

        def function(params: Values) -> jax.Array:
            return jnp.broadcast_to(target.function({**params, **self.columns}), shape)

        inference = replace(inference, quantities=Quantities.of(self.model, layout, {target.name: function}))
        names = [f"row {row}" for row in np.repeat(self.rows, math.prod(shape[1:]))]
        table = IntervalTable.compute(as_fits(inference), names, len(layout.names), level, method, others)
        value, se, limits = table.estimates, inference.estimates.se[0, len(layout.names) :], table.limits
        se = np.where(np.isfinite(value), se, np.nan)
        if target.inverse:
            value, se, limits = map(np.asarray, _mapped(target.inverse, value, se, limits))
        elif table.method == "wald":
            limits = _within(target.ends, value, se, critical_value(level))
        notes = [*messages, *table.notes]
        if np.isnan(limits).any() and not notes:
            notes.append("NaN marks what does not exist, or has no interval because it moves in steps.")
        value, se, lower, upper = (frozen(x.reshape(shape)) for x in (value, se, *limits.T))
        return Prediction(
            target.name,
            value,
            se,
            lower,
            upper,
            float(level),
            table.method,
            self.rows,
            target.axis,
            tuple(notes),
        )


def require_rows_apart(model: Model, data: Data, params: Values) -> None:
    """A logpdf that takes t - t.mean() would mean something else among other rows."""
    if model.independent or model.parts or not data.rows or data.rows < 2:
        return
    latent = latent_of(model)
    data = data.unweighted().without(data.columns.keys() - latent.column_names.keys())
    if not any(x.ndim for x in data.without(latent.outcomes).columns.values()):
        return
    half = data.take(np.arange((data.rows or 0) // 2))
    whole, part = (
        np.asarray(evaluate(trace_density(latent, each), params, dict(each.columns))) for each in (data, half)
    )
    if whole.ndim and not same_terms(whole[: len(part)], part):
        raise ModelError(
            "A term of logpdf depends on other rows, as with t - t.mean() or a lag, so it would mean "
            "something else in new data. Make such quantities columns of their own."
        )


def _target(model: Model, rows: int, asked: dict[str, Any], values: Values) -> Target:
    support = model.support
    ends = (support.lower, support.upper) if isinstance(support, Interval | Integers) else _ANYWHERE
    if "parameter" in asked:
        return _parameter(model, asked["parameter"])
    if "quantile" in asked:
        points = _points(asked, "quantile", 0, 1)
        return _at_each(
            "quantile", points, rows, ends, lambda p, given: distribution.quantile(model, p, given)
        )
    if "survival" in asked:

        def log_odds(x: jax.Array, given: Values) -> jax.Array:
            return -jnp.subtract(*distribution.log_tails(model, x, given))

        target = _at_each("survival", _points(asked, "survival", *_ANYWHERE), rows, _ANYWHERE, log_odds)
        return target._replace(name="chance of exceeding", inverse=jax.nn.sigmoid)

    assert model.response
    if isinstance(support, Integers) and (levels := coding_of(model, model.response).labels):
        return Target(
            "chance of each level",
            lambda given: distribution.mean(model, rows, given),
            (0, 1),
            ("level", levels),
        )
    if model.mean and model.by_row:  # a mean that is a parameter has that one's interval
        first = _parameter(model, next(iter(model.by_row)))
        if first.inverse and np.array_equal(
            distribution.mean(model, rows, values), first.inverse(first.function(values))
        ):
            return first._replace(name="mean")
    entries = support and not isinstance(support, Integers) and _entries(support)
    return Target("mean", lambda given: distribution.mean(model, rows, given), ends, entries or None)


def _parameter(model: Model, name: Any) -> Target:
    if name not in model.params:
        raise ModelError(
            f"There is no parameter {name!r}; there are {listing(model.params, 12)}."
            f"{suggestion(name, model.params)}"
        )
    formula = model.by_row.get(name)
    domain = sized(model, formula.domain) if formula else model.params[name]
    ends, axis = domain.bounds(domain.indices[0]) if len(domain.shape) < 2 else _ANYWHERE, _entries(domain)
    if formula:
        return Target(name, formula.linear, ends, axis, formula.inverse)
    return Target(name, lambda given: domain.to_scalars(given[name]) if axis else given[name], ends, axis)


def _entries(domain: Domain) -> tuple[str, Any] | None:
    labels = domain.labels or [",".join(map(str, index)) for index in domain.indices]
    return ("entry", labels) if domain.shape else None


def _points(asked: dict[str, Any], option: str, lowest: float, highest: float) -> np.ndarray:
    try:
        points = np.array(asked[option], float)
    except (TypeError, ValueError):
        points = np.array(np.nan)
    if points.ndim > 1 or not points.size or not ((lowest < points) & (points < highest)).all():
        raise ValueError(
            f"{option} must be a number between {lowest:g} and {highest:g}, or a list of them, "
            f"not {asked[option]!r}."
        )
    return points


def _at_each(
    name: str, points: np.ndarray, rows: int, ends: tuple[float, float], function: Callable[..., jax.Array]
) -> Target:
    def at(point: Any, given: Values) -> jax.Array:
        return jnp.broadcast_to(function(jnp.full(rows, point), given), (rows,))

    if not points.ndim:
        return Target(f"{name} {points:g}", lambda given: at(points, given), ends)
    return Target(name, lambda given: jax.vmap(at, (0, None), 1)(points, given), ends, ("at", points))


def _mapped(inverse: Callable[..., Any], value: Any, se: Any, limits: Any) -> tuple[Any, Any, Any]:
    """From a linear predictor's scale."""
    value, move = jax.jvp(inverse, (value,), (se,))
    return value, abs(move), inverse(limits if inverse(1.0) > inverse(0.0) else limits[:, ::-1])


def _within(ends: tuple[float, float], value: np.ndarray, se: np.ndarray, z: float) -> np.ndarray:
    """Wald limits on the log or logit scale, so that they stay between the ends."""
    lower, upper = np.array(ends)
    with np.errstate(all="ignore"):
        reach = z * se * link_slope(value, lower, upper)
        limits = unlink(link(value, lower, upper)[:, None] + reach[:, None] * [-1, 1], lower, upper)
    return np.where((se == 0)[:, None], value[:, None], limits)
