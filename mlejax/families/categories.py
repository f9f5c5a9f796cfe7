"""Families for a response that is one of several levels. Their functions take its number, from 0."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from mlejax.errors import DataError, listing
from mlejax.families.family import Start
from mlejax.families.tails import Tails, beyond_ends, hazard_tails, log_between, normal_tails, odds_tails
from mlejax.modelling.domains import Integers, Labels, Ordered, Shift, Simplex, Unsized
from mlejax.modelling.frozen import FrozenMapping
from mlejax.modelling.model import Model, altered
from mlejax.modelling.readers import Coding
from mlejax.modelling.tables import Column, Table
from mlejax.special.logs import log_flat_at_zero, times_log
from mlejax.variates.rejection import Dims, open_uniform

_MOST_LEVELS = 200
_CODES = Unsized(("x",), lambda levels: Integers(0, len(levels) - 1))


@dataclass(frozen=True)
class Levels(Coding):
    needs_order: bool
    levels: tuple[Any, ...] | None = None

    @property
    def labels(self) -> Labels | None:
        return self.levels and tuple(map(_label, self.levels))

    def read(self, table: Table, column: Column, name: str) -> tuple[Self, np.ndarray]:
        import pandas as pd

        table.require_present(column, name)
        if column.values.ndim > 1:
            raise DataError(f"Column {name!r} must hold one level in each row, not a vector.")
        learnt = self if self.levels else replace(self, levels=self._levels_of(column, name))
        codes = pd.Index(learnt.levels, dtype=object).get_indexer(column.values.astype(object))
        if (is_new := codes < 0).any():
            raise DataError(
                f"Column {name!r} is {column.values[is_new][0]!r} in {table.rows_named(is_new)}, which is "
                f"not among the model's levels, {listing(learnt.labels or ())}."
            )
        return learnt, codes.astype(float)

    def written(self, numbers: np.ndarray) -> Any:
        levels = np.array(self.levels, object if isinstance(self.levels and self.levels[0], str) else None)
        is_declared = levels.dtype == object or (levels[1:] < levels[:-1]).any()
        return Column(levels[numbers.astype(int)], self.levels if is_declared else None, True).written()

    def of_size(self, size: int) -> Self:
        return replace(self, levels=tuple(range(size)))

    def _levels_of(self, column: Column, name: str) -> tuple[Any, ...]:
        levels = column.levels_in_use()
        if not 2 <= len(levels) <= _MOST_LEVELS:
            raise DataError(
                f"Column {name!r} must have from 2 to {_MOST_LEVELS} different values, not {len(levels):,}."
            )
        if self.needs_order and column.is_text and not column.is_ordered:
            raise DataError(
                f"The levels of {name!r} ({listing(levels)}) have no order but the alphabet's. Give them "
                "one, as in pd.Categorical(column, [lowest, ..., highest], ordered=True) or a polars Enum, "
                "or code them as numbers."
            )
        return tuple(levels)


def _label(level: Any) -> str:
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)


def _with_levels(model: Model, name: str, needs_order: bool) -> Model:
    model.logpdf.__name__ = name
    return altered(model, trusts_sampler=True, codings=FrozenMapping({"x": Levels(needs_order)}))


def _is_level(x: Any, count: int) -> Array:
    return jnp.asarray(x)[..., None] == jnp.arange(count)


def _unless_no_level(is_level: Array) -> Array:
    return jnp.where(is_level.any(axis=-1), 0.0, -jnp.inf)


def _categorical() -> Model:
    def logpdf(x: Any, p: Any) -> Array:
        p = jnp.asarray(p, float)
        is_level = _is_level(x, p.shape[-1])
        return times_log(is_level * 1.0, log_flat_at_zero(p)).sum(axis=-1) + _unless_no_level(is_level)

    def sample(key: Array, dims: Dims, p: Any) -> Array:
        below = jnp.cumsum(jnp.asarray(p, float), axis=-1)[..., :-1]
        return jnp.sum(open_uniform(key, dims)[..., None] > below, axis=-1, dtype=float)

    model = Model(
        logpdf,
        {"p": Unsized(("x",), lambda levels: Simplex((len(levels),), labels=levels))},
        support=_CODES,
        independent=True,
        sample=sample,
        start=lambda x: {"p": np.bincount(x) / len(x)},
        mean=lambda p: jnp.asarray(p, float),
    )
    return _with_levels(model, "categorical", needs_order=False)


def _ordinal(name: str, tails: Callable[[Array], Tails], inverse: Callable[[Any], Any]) -> Model:
    """P(X <= k) = F(cuts[k] - location), where F has these tails and this inverse."""

    def tails_at(x: Any, location: Any, cuts: Any) -> Tails:
        cuts, x = jnp.asarray(cuts, float), jnp.floor(jnp.asarray(x, float))
        return beyond_ends(x < 0, x >= len(cuts), tails((_is_level(x, len(cuts)) * 1.0) @ cuts - location))

    def logpdf(x: Any, location: Any = 0.0, *, cuts: Any) -> Array:
        between = log_between(tails_at(jnp.asarray(x) - 1, location, cuts), tails_at(x, location, cuts))
        return between + _unless_no_level(_is_level(x, len(cuts) + 1))

    def quantile(probability: Any, location: Any = 0.0, *, cuts: Any) -> Array:
        below = jnp.exp(tails(jnp.asarray(cuts, float) - jnp.asarray(location)[..., None])[0])
        return jnp.sum(jnp.asarray(probability)[..., None] > below, axis=-1, dtype=float)

    def chances(location: Any = 0.0, *, cuts: Any) -> Array:
        return jnp.exp(logpdf(jnp.arange(len(cuts) + 1), jnp.asarray(location)[..., None], cuts=cuts))

    def start(x: np.ndarray) -> Start:
        return {"cuts": inverse(np.cumsum(np.bincount(x))[:-1] / len(x))}

    def sized(levels: Labels) -> Ordered:
        return Ordered((len(levels) - 1,), labels=tuple(map("|".join, pairwise(levels))))

    model = Model(
        logpdf,
        {"location": Shift(-np.inf, np.inf), "cuts": Unsized(("x",), sized)},
        support=_CODES,
        independent=True,
        start=start,
        logcdf=lambda x, location=0.0, *, cuts: tails_at(x, location, cuts)[0],
        logsf=lambda x, location=0.0, *, cuts: tails_at(x, location, cuts)[1],
        quantile=quantile,
        mean=chances,
    )
    return _with_levels(model, name, needs_order=True)


categorical = _categorical()
ordinal = _ordinal("ordinal", odds_tails, special.logit)
ordinal_probit = _ordinal("ordinal_probit", normal_tails, special.ndtri)
ordinal_cloglog = _ordinal("ordinal_cloglog", hazard_tails, lambda p: np.log(-np.log1p(-p)))
