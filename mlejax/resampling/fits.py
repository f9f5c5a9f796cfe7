"""What an interval method is given, and what it gives back."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np

from mlejax.inference.intervals import Inference
from mlejax.inference.profile import Limits
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import Data
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model
from mlejax.resampling.experiment import Experiment, coordinates_of
from mlejax.simulation.source import make_source

_PILOT = 64


@dataclass(frozen=True)
class Simulator:
    """Draws data from the fitted model on one design, at any parameter values, and fits them."""

    experiment: Experiment  # at values near those that will be asked for
    values: Values
    censoring: Any
    start: str  # of each refit: "auto", "truth" or "search"
    shared: dict[Any, Any] = field(default_factory=dict)  # work that all of a study's batches can reuse

    @cached_property
    def settled_start(self) -> str:
        return self.experiment.choose_start(self.start, _PILOT).start

    def at(self, values: Values, seed: int) -> Experiment:
        """The same experiment with another truth, which compiles nothing new."""
        base, problem = self.experiment.replicates, self.experiment.problem
        fixed = jax.device_get(problem.fixed)
        source, _ = make_source(base.model, base.design.unweighted(), values, fixed, self.censoring)
        replicates = replace(base, source=source, seed=seed)
        return replace(self.experiment, replicates=replicates, truth=coordinates_of(problem, values))


@dataclass(frozen=True)
class Fits:
    """A user's one fit, or a batch of a study's. A `row` is a fit's position in it."""

    model: Model
    inference: Inference
    simulator: Callable[[], Simulator]  # made only when a method wants it, since it may be refused
    data_set: Callable[[int], Data]  # of a row, with any weights
    seed: Callable[[int], int]  # of a row
    resamples: int | None  # simulated data sets for each fit; None leaves it to the method
    shared: dict[Any, Any] = field(default_factory=dict)  # work that several methods or levels can reuse

    def __len__(self) -> int:
        return len(self.inference.solution.outcome)

    @property
    def is_simulated(self) -> bool:
        """Whether they are a study's. A user's fit does not fill a batch."""
        return len(self.inference.fitter.responses) == self.inference.fitter.plan.capacity

    def values(self, free: np.ndarray) -> Values:
        """The parameters at a point in the fits' coordinates."""
        return jax.device_get(_params(self.inference.fitter.problem, free))


_params = jax.jit(Problem.params)


class Found(NamedTuple):
    """The arrays have an axis for the fits, and then one for the quantities that were asked for."""

    limits: Limits
    estimates: np.ndarray | None = None  # if the method has its own
    notes: tuple[str, ...] = ()  # for a user who has one fit


class Method(NamedTuple):
    title: str  # in prose, before "intervals"
    find: Callable[[Fits, float, np.ndarray], Found]  # from the fits, z and the quantities' positions
    trusts_model: bool = True  # so that a robust fit refuses it
    follows_profile: bool = False
    at_once: float = math.inf  # the most replicates that a study takes at a time, if each takes long
