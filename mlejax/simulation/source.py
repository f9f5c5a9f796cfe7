"""Drawing the columns that a model reads, as they would be recorded."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp

from mlejax.compose.binned import Binning
from mlejax.compose.building import latent_of
from mlejax.compose.censored import Censoring
from mlejax.errors import ModelError
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import Data
from mlejax.modelling.domains import Integers, Interval
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model
from mlejax.modelling.parts import qualified
from mlejax.simulation.censors import Censor, make_censor
from mlejax.simulation.histograms import HistogramSampler, histogram_sampler
from mlejax.simulation.sampler import Sampler, make_sampler
from mlejax.simulation.schemes import CensoringScheme
from mlejax.tracing.program import static
from mlejax.variates.survey import just_inside


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Source:
    sampler: Sampler | HistogramSampler
    censor: Censor | None
    support: Any = static()  # of what the sampler draws

    def __call__(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The packed outcomes, and whether they can be fitted."""
        if self.censor is None:
            response = self.sampler(key)
            return response, self._is_usable(response).all()
        key, censoring_key = jax.random.split(key)
        latent = self.sampler(key)
        response, is_seen = self.censor(censoring_key, latent)
        is_usable = jnp.where(is_seen, self._is_usable(latent), ~jnp.isnan(latent))
        return response, is_usable.all() & ~jnp.isnan(response).any()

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


def make_source(
    model: Model, design: Data, truth: Values, fixed: Values, generator: Any = None
) -> tuple[Source | JointSource, Problem]:
    """A source for the design's rows at the true values, and the problem of fitting what it draws."""
    if model.parts:
        return _joint_source(model, design, truth, fixed, generator)
    check_generator(model, generator)
    if model.observation is None:
        sampler, problem = make_sampler(model, design, truth, fixed)
        return Source(sampler, None, model.support), problem
    column: Any = jax.ShapeDtypeStruct((design.rows,), float)
    drawn = replace(design, columns={**design.columns, **dict.fromkeys(model.outcomes, column)})
    if isinstance(model.observation, Binning):
        problem = Problem.of(model, drawn, fixed)
        return Source(histogram_sampler(model, design, problem, truth), None, None), problem
    censor = make_censor(model, design, generator)
    sampler, _ = make_sampler(latent_of(model), design, truth, fixed)
    return Source(sampler, censor, model.support), Problem.of(model, drawn, fixed)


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
            f"generator must be a scheme such as ml.censoring(at=6.0), not a {type(generator).__name__}."
        )
    if not isinstance(model.observation, Censoring):
        raise ModelError(
            f"The generator censors the data, but {model.name} would not read that. Use ml.censored on it."
        )
