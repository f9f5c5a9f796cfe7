"""A scheme of censoring, laid on a design: from a draw of the latent response to what would be recorded."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.compose.censored import EVENT, Censoring
from mlejax.compose.truncated import Limit
from mlejax.errors import DataError, ModelError
from mlejax.modelling.data import Data, bind
from mlejax.modelling.domains import Integers
from mlejax.modelling.layout import read_all_values, read_values
from mlejax.modelling.model import Model
from mlejax.modelling.tables import Column
from mlejax.simulation.sampler import Sampler, make_sampler
from mlejax.simulation.schemes import CensoringScheme
from mlejax.tracing.program import Array, static
from mlejax.variates.continuous import exponential

_MOST_ROUNDS = 200  # after which a row is censored at its entry
_CERTAIN = 50.0  # a cumulative hazard that no draw passes


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Fixed:
    times: Array

    def __call__(self, key: jax.Array) -> jax.Array:
        return self.times


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Random:
    """A row that was censored before its entry would not be in the data, so such a time is drawn again."""

    sampler: Sampler
    lowest: Array
    highest: Array

    def __call__(self, key: jax.Array) -> jax.Array:
        def is_early(times: jax.Array) -> jax.Array:
            return (times < self.lowest) | (times > self.highest)

        def again(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            rounds, times = state
            fresh = self.sampler(jax.random.fold_in(later_key, rounds))
            return rounds + 1, jnp.where(is_early(times), fresh, times)

        key, later_key = jax.random.split(key)
        first = jnp.uint32(0), self.sampler(key)
        return jax.lax.while_loop(lambda s: is_early(s[1]).any() & (s[0] < _MOST_ROUNDS), again, first)[1]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Resampled:
    times: Array  # in the order that they are met, and last an infinite one
    hazards: Array  # cumulative
    at_entry: Array  # each row's, since its time cannot come before that

    def __call__(self, key: jax.Array) -> jax.Array:
        return self.times[
            jnp.searchsorted(self.hazards, self.at_entry + exponential(key, self.at_entry.shape))
        ]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Censor:
    times: Any  # from a key to a time for each row, or to a row of visits for each
    lowest: Array  # the values that each row can record
    highest: Array
    side: str | None = static()
    is_discrete: bool = static()

    def __call__(self, key: jax.Array, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The response and the other outcome, packed, and the rows in which x is seen."""
        times = jnp.floor(self.times(key)) if self.is_discrete else self.times(key)
        if times.ndim == 2:
            is_before = (times < x[:, None]) & (times >= self.lowest[:, None])
            lower = jnp.where(is_before, times, -jnp.inf).max(axis=1)
            upper = jnp.where(times >= x[:, None], times, jnp.inf).min(axis=1)
            return jnp.concatenate([lower, upper]), jnp.zeros(x.shape, bool)
        times = jnp.clip(times, self.lowest, self.highest)
        is_seen = x > times if self.side == "left" else x <= times
        other = is_seen.astype(float) if self.side else jnp.where(is_seen, x, jnp.inf)
        return jnp.concatenate([jnp.where(is_seen, x, times), other]), is_seen


def make_censor(model: Model, design: Data, scheme: CensoringScheme | None) -> Censor:
    observation = model.observation
    assert isinstance(observation, Censoring)
    if scheme is None:
        example = "ml.censoring(at=6.0)" if observation.side else "ml.censoring(visits=[1, 2, 4])"
        raise ModelError(
            f"{model.name} does not say how rows come to be censored, so it cannot be simulated by itself. "
            f'Give a scheme, such as generator={example}, or at="followup" for a column of times, or '
            "at=(model, params) for random ones. For a fit, ml.censoring(resample=True) copies the data's."
        )
    if (response := model.column_names[str(model.response)]) in model.computed and not scheme.resample:
        raise ModelError(
            f"The response is {response}, but the censoring times would not be transformed with it. Make it "
            "a column, and give times on its scale, or use a model of the time itself, such as the lognormal."
        )
    lowest, highest = _limits(model, design)
    times: Any
    if scheme.resample:
        times = _reverse_kaplan_meier(model, design, observation.side)
    elif scheme.random:
        entry = (-np.inf, highest) if observation.side == "left" else (lowest, np.inf)
        times = _Random(_sampler_of(*scheme.random, design), *entry)
    elif scheme.visits is not None:
        if observation.side:
            raise ModelError("visits give intervals, so the model must be ml.censored(model, upper=...).")
        visits = scheme.visits if scheme.visits.ndim == 1 else _by_row(design, scheme.visits, "visits")
        times = _Fixed(np.atleast_2d(visits))
    elif isinstance(scheme.at, str):
        design.table.require_present(column := design.table[scheme.at], scheme.at)
        times = _Fixed(_by_row(design, design.table.numbers(column, scheme.at), scheme.at, is_fitted=True))
    else:
        assert scheme.at is not None
        times = _Fixed(_by_row(design, scheme.at, "at"))
    return jax.device_put(
        Censor(times, lowest, highest, observation.side, isinstance(model.support, Integers))
    )


def _by_row(design: Data, times: np.ndarray, name: str, is_fitted: bool = False) -> np.ndarray:
    """An array may follow the user's rows, of which a fit has left some out or repeated some."""
    if times.ndim and len(times) != design.rows and not is_fitted:
        times = design.table.fitted_to_rows(Column(times), name).values
    if times.ndim and len(times) != design.rows:
        raise DataError(
            f"{name!r} has {len(times)} rows of censoring times, but {design.rows} are simulated."
        )
    return times


def _limits(model: Model, data: Data) -> tuple[np.ndarray, np.ndarray]:
    support: Any = model.support
    ends = (support.lower, support.upper) if support else (-np.inf, np.inf)
    lowest, highest = (np.full(data.rows or 0, end, float) for end in ends)
    for argument, coding in model.codings.items():
        if not (isinstance(coding, Limit) and coding.binds):
            continue
        if coding.open_end < 0:
            lowest = np.maximum(lowest, data.columns[argument])
        else:
            highest = np.minimum(highest, data.columns[argument])
    return (np.ceil(lowest), np.floor(highest)) if isinstance(support, Integers) else (lowest, highest)


def _sampler_of(model: Model, params: Any, design: Data) -> Sampler:
    if model.observation:
        raise ModelError(f"The censoring times need a model that is not itself censored, as {model.name} is.")
    model, covariates = bind(model, design.table, with_response=False, values=params)
    if covariates.rows not in (None, design.rows):
        raise DataError(
            f"The censoring model's data have {covariates.rows} rows, but {design.rows} are simulated."
        )
    truth = read_all_values(model.params, params, "The censoring model's params")
    free = read_values(model.params, None, "fixed")
    return make_sampler(model, replace(covariates, rows=design.rows), truth, free)[0]


def _reverse_kaplan_meier(model: Model, design: Data, side: str | None) -> _Resampled:
    """At a tie the event comes first. Beyond the last censored time, nothing is censored."""
    if side is None:
        raise ModelError("resample=True is for a model with event=. For intervals, give visits=.")
    if model.column_names[EVENT] not in design.table:
        raise DataError(
            f"resample=True needs data with the times and the column {model.column_names[EVENT]!r}. Use it "
            "with fit.coverage or fit.simulate, or give those columns in data=."
        )
    _, seen = bind(model, design.table)
    sign, end = (1, 0) if side == "right" else (-1, 1)
    x, is_event = sign * seen.columns[model.response or ""], seen.columns[EVENT] == 1
    times, censored = np.unique(x[~is_event], return_counts=True)
    entered = np.searchsorted(np.sort(sign * _limits(model, seen)[end]), times, "right")
    at_risk = entered - np.searchsorted(np.sort(x), times, "right") + censored
    with np.errstate(divide="ignore"):
        hazards = np.cumsum(np.minimum(-np.log1p(-censored / at_risk), _CERTAIN))
    at_entry = np.append(0, hazards)[np.searchsorted(times, sign * _limits(model, design)[end])]
    return _Resampled(sign * np.append(times, np.inf), np.append(hazards, np.inf), at_entry)
