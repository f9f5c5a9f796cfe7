"""Drawing the columns that a model reads, as they would be recorded."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from mlejax.compose.binned import Binning
from mlejax.compose.building import latent_of
from mlejax.compose.censored import Censoring
from mlejax.errors import ModelError
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import Data
from mlejax.modelling.domains import Integers, Interval
from mlejax.modelling.layout import Values, read_values
from mlejax.modelling.model import Model
from mlejax.modelling.parts import qualified
from mlejax.simulation.censors import Censor, make_censor
from mlejax.simulation.histograms import HistogramSampler, histogram_sampler
from mlejax.simulation.sampler import OwnSampler, Sampler, make_sampler
from mlejax.simulation.schemes import CensoringScheme
from mlejax.tracing.program import static
from mlejax.variates.survey import just_inside


class OtherModel(NamedTuple):
    """A model that draws the response in place of the one that is fitted, with its own covariates."""

    model: Model
    design: Data
    values: Values
    censoring: CensoringScheme | None

    @property
    def nothing_fixed(self) -> Values:
        return read_values(self.model.params, None, "fixed")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Source:
    sampler: Sampler | HistogramSampler
    censor: Censor | None
    support: Any = static()  # of the model that is fitted

    def __call__(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The packed outcomes, and whether they can be fitted."""
        if self.censor is None:
            response = self.sampler(key)
            return response, _all_true(self._is_usable(response))
        key, censoring_key = jax.random.split(key)
        latent = self.sampler(key)
        response, is_seen = self.censor(censoring_key, latent)
        is_usable = jnp.where(is_seen, self._is_usable(latent), ~jnp.isnan(latent))
        return response, _all_true(is_usable) & _all_true(~jnp.isnan(response))

    def size(self, design: Data) -> int:
        """The observations in each data set."""
        sampler = self.sampler
        return int(sampler.totals.sum()) if isinstance(sampler, HistogramSampler) else design.rows or 0

    def _is_usable(self, x: jax.Array) -> jax.Array:
        usable, support = jnp.isfinite(x), self.support
        if isinstance(support, Integers | Interval):
            usable &= support.contains(x)
        if isinstance(support, Interval):
            # The last float before an end stands for all the mass beyond it, and has another density.
            usable &= (x != just_inside(support.lower, +1)) & (x != just_inside(support.upper, -1))
        return usable


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class JointSource:
    parts: list[Any]

    def __call__(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        keys = jax.random.split(key, len(self.parts))
        drawn, usable = zip(*(part(own) for part, own in zip(self.parts, keys, strict=True)), strict=True)
        return jnp.concatenate([each.ravel() for each in drawn]), jnp.array(usable).all()

    def size(self, design: Data) -> int:
        return sum(part.size(own) for part, own in zip(self.parts, design.parts.values(), strict=True))


def _all_true(conditions: jax.Array) -> jax.Array:
    """XLA vectorises a sum of floats, and not `all`."""
    return jnp.where(conditions, 0.0, 1.0).sum() == 0


def make_source(
    model: Model, design: Data, truth: Values, fixed: Values, generator: Any = None
) -> tuple[Source | JointSource, Problem]:
    """A source for the design's rows at the true values, and the problem of fitting what it draws."""
    if isinstance(generator, OtherModel):
        return _other_source(model, design, fixed, generator)
    if model.parts:
        return _joint_source(model, design, truth, fixed, generator)
    check_generator(model, generator)
    if model.observation is None:
        sampler, problem = make_sampler(model, design, truth, fixed)
        return Source(sampler, None, model.support), problem
    problem = _problem(model, design, fixed, (design.rows,))
    if isinstance(model.observation, Binning):
        return Source(histogram_sampler(model, design, problem, truth), None, None), problem
    censor = make_censor(model, design, generator)
    sampler, _ = make_sampler(latent_of(model), design, truth, fixed)
    return Source(sampler, censor, model.support), problem


def _problem(model: Model, design: Data, fixed: Values, shape: tuple[Any, ...]) -> Problem:
    drawn: dict[str, Any] = dict.fromkeys(model.outcomes, jax.ShapeDtypeStruct(shape, float))
    return Problem.of(model, replace(design, columns={**design.columns, **drawn}), fixed)


def _other_source(model: Model, design: Data, fixed: Values, other: OtherModel) -> tuple[Source, Problem]:
    check_generator(model, other.censoring)
    source, _ = make_source(other.model, other.design, other.values, other.nothing_fixed)
    assert isinstance(source, Source)
    sampler = source.sampler
    shape = sampler.program.result_types.shape if isinstance(sampler, OwnSampler) else (design.rows,)
    if model.support is not None and shape[1:] != (wanted := getattr(model.support, "shape", ())):
        raise ModelError(
            f"The generator draws rows of the shape {shape[1:]}, but {model.name} takes the shape {wanted}."
        )
    is_censored = isinstance(model.observation, Censoring)
    censor = make_censor(model, design, other.censoring) if is_censored else None
    support = None if model.counts else model.support
    return Source(sampler, censor, support), _problem(model, design, fixed, shape)


def _joint_source(
    model: Model, design: Data, truth: Values, fixed: Values, generator: Any
) -> tuple[JointSource, Problem]:
    parts, sources = model.parts, []
    assert parts
    for name, scheme in parts.by_part(generator, "generator").items():
        own = (parts.own(name, truth), parts.own(name, fixed))
        source, problem = make_source(parts.models[name], design.part(name), *own, scheme)
        sources.append(source)
        for argument, shape in zip(problem.packing.names, problem.packing.shapes, strict=True):
            design = design.with_column(qualified(name, argument), jax.ShapeDtypeStruct(shape, float))
    return JointSource(sources), Problem.of(model, design, fixed)


def check_generator(model: Model, generator: Any) -> None:
    if generator is None:
        return
    if not isinstance(generator, CensoringScheme):
        raise ModelError(
            f"generator must be a scheme such as ml.censoring(at=6.0), not a {type(generator).__name__}. "
            "A study also takes another model, or (model, params)."
        )
    if not isinstance(model.observation, Censoring):
        raise ModelError(
            f"The generator censors the data, but {model.name} would not read that. Use ml.censored on it."
        )
