"""A model whose response is recorded only if it lies within limits."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.compose.building import beneath_observation, call, made_from
from mlejax.compose.distribution import log_between, quantile
from mlejax.compose.ends import Columns, End, ordered_support
from mlejax.compose.integrals import Density
from mlejax.errors import DataError, ModelError
from mlejax.modelling.domains import Integers, Interval
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model
from mlejax.modelling.tables import Column, Table
from mlejax.special.logs import without_slope

_OPEN = {"lower": -math.inf, "upper": math.inf}


@beneath_observation
def truncated(model: Model, lower: Any = None, upper: Any = None) -> Model:
    """The model given that lower <= X <= upper.

    Args:
        model: Any that has a `support`, for counts or a continuous response.
        lower: A number, or the name of a column, in which a missing or infinite entry is no limit.
        upper: Likewise.
    """
    if (support := ordered_support(model, "ml.truncated")) is None:
        raise ModelError(
            "ml.truncated needs to know whether the response is a count, and its range. Give the model a "
            "support, such as support=ml.real(), ml.positive() or ml.integers()."
        )
    if lower is None and upper is None:
        raise ModelError("ml.truncated needs a limit: lower=, upper= or both.")
    truncation = _Truncation(model, support, _read_limit("lower", lower), _read_limit("upper", upper))
    given = {"lower": (truncation.lower, lower), "upper": (truncation.upper, upper)}
    columns = {side: names for side, names in given.items() if isinstance(names[0], str)}
    functions = {
        "logpdf": truncation.logpdf,
        "logcdf": truncation.logcdf,
        "logsf": truncation.logsf,
        "mean": truncation.mean if model.mean and truncation.drops_only_zero else None,
        "start": model.start and (lambda values: call(model, "start", values)),
    }

    def made(functions: Mapping[str, Any]) -> Model:
        result = made_from(
            [model],
            f"truncated {model.name}",
            model.params,
            functions,
            support=truncation.narrowed_support(),
            column_names=dict(columns.values()),
            codings={
                argument: Limit(_OPEN[side], str(argument), model.response or "")
                for side, (argument, _) in columns.items()
            },
            trusts_sampler=True,
        )
        vars(result.logcdf).update(between=truncation.between)
        return result

    without_quantile = made(functions)
    return made(functions | {"quantile": lambda p, values: quantile(without_quantile, p, values)})


@dataclass(frozen=True)
class Limit(End):
    argument: str
    response: str
    binds: bool = True  # as it does not, if another part of a mixture can give a value beyond it

    def read(self, table: Table, column: Column, name: str) -> tuple[Self, np.ndarray]:
        _, numbers = super().read(table, column, name)
        return self, np.where(np.isinf(numbers), self.open_end, numbers)

    def renamed(self, names: Mapping[str, str]) -> Self:
        return replace(self, argument=names[self.argument], response=names[self.response])

    def check(self, columns: Columns, names: Mapping[str, str], table: Table) -> None:
        if self.response not in columns or not self.binds:
            return
        x, limit = np.broadcast_arrays(columns[self.response], columns[self.argument])
        is_lower = self.open_end < 0
        if (is_outside := np.isfinite(x) & (x < limit if is_lower else x > limit)).any():
            raise DataError(
                f"Column {names[self.response]!r} is {'below' if is_lower else 'above'} its truncation limit "
                f"{names[self.argument]!r} in {table.rows_named(is_outside)}: the first such value is "
                f"{x[is_outside][0]:g}, against {limit[is_outside][0]:g}. A truncated sample has no such "
                "rows. If the limit only hid their values, use ml.censored."
            )


def _read_limit(side: str, limit: Any) -> float | str:
    """A number, or the argument that takes a column."""
    if isinstance(limit, str):
        return f"({side} limit {limit})"
    if limit is None:
        return _OPEN[side]
    number = limit.item() if getattr(limit, "shape", None) == () else limit
    if not isinstance(number, Real) or isinstance(number, bool) or math.isnan(number):
        raise ModelError(
            f"{side} must be a number or the name of a column, not "
            f"{number if isinstance(number, Real) else f'a {type(limit).__name__}'}."
        )
    return float(number)


@dataclass(frozen=True)
class _Truncation:
    model: Model
    support: Interval | Integers
    lower: float | str
    upper: float | str

    def narrowed_support(self) -> Interval | Integers:
        lower = max(self.support.lower, -math.inf if isinstance(self.lower, str) else self.lower)
        upper = min(self.support.upper, math.inf if isinstance(self.upper, str) else self.upper)
        if isinstance(self.support, Integers):
            lower, upper = float(np.ceil(lower)), float(np.floor(upper))
        if not lower < upper:
            raise ModelError(
                f"Truncating {self.support} to lower={self.lower} and upper={self.upper} leaves "
                f"{'one value' if lower == upper else 'nothing'}. The limits are inclusive."
            )
        return type(self.support)(lower, upper)

    def logpdf(self, values: Values) -> jax.Array:
        x, (lower, upper) = self._x(values), self._ends(values)
        density = Density.of(self.model, values, x)
        density.require_independent_rows("ml.truncated")
        is_inside = (x > lower if isinstance(self.support, Integers) else x >= lower) & (x <= upper)
        # The guard is added, because a `where` around the term would hide its sufficient statistics.
        return self._given_kept(density(x) + jnp.where(is_inside, 0.0, -jnp.inf), values)

    def logcdf(self, values: Values) -> jax.Array:
        return self.between(-math.inf, self._x(values), values)

    def logsf(self, values: Values) -> jax.Array:
        return self.between(self._x(values), math.inf, values)

    @property
    def drops_only_zero(self) -> bool:
        is_count = isinstance(self.support, Integers) and self.support.lower == 0
        return is_count and (self.lower, self.upper) == (1, math.inf)

    def mean(self, values: Values) -> jax.Array:
        """If it `drops_only_zero`, as in a hurdle model."""
        return call(self.model, "mean", values) * jnp.exp(self._given_kept(jnp.zeros(()), values))

    def between(self, lower: Any, upper: Any, values: Values) -> jax.Array:
        first, last = self._ends(values)
        part = log_between(self.model, _inner(max, lower, first), _inner(min, upper, last), values)
        return self._given_kept(part, values)

    def _given_kept(self, log_probability: jax.Array, values: Values) -> jax.Array:
        kept = log_between(self.model, *self._ends(values), values)
        return log_probability - kept + _nan_if_infinite(kept)

    def _x(self, values: Values) -> jax.Array:
        return jnp.asarray(values[self.model.response or ""], float)

    def _ends(self, values: Values) -> tuple[Any, Any]:
        """As `log_between` takes them, with the lower one left out."""
        lower: Any = values[self.lower] if isinstance(self.lower, str) else self.lower
        upper: Any = values[self.upper] if isinstance(self.upper, str) else self.upper
        is_count = isinstance(self.support, Integers)
        if isinstance(self.lower, str):
            lower = jnp.ceil(lower) - 1 if is_count else lower
        elif lower <= self.support.lower:
            lower = -math.inf
        elif is_count:
            lower = math.ceil(lower) - 1.0
        return lower, math.inf if isinstance(upper, float) and upper >= self.support.upper else upper


def _inner(choose: Callable[[Any, Any], Any], end: Any, limit: Any) -> Any:
    """Floats stay floats, so that an end which is always open is seen to be."""
    if isinstance(end, float) and isinstance(limit, float):
        return choose(end, limit)
    return jnp.maximum(end, limit) if choose is max else jnp.minimum(end, limit)


@without_slope
def _nan_if_infinite(log_kept: jax.Array) -> jax.Array:
    """A kept mass that underflows must not pass for an infinite likelihood."""
    return jnp.where(jnp.isinf(log_kept), jnp.nan, 0.0)
