"""One design and one truth of a study: as the user gave them, and made ready to run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mlejax.inference.quantities import Quantities
from mlejax.inference.sandwich import Sandwich
from mlejax.likelihood.conditions import Conditions
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import Data
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model
from mlejax.replication.replicates import Replicates
from mlejax.resampling.experiment import Experiment
from mlejax.resampling.fits import Simulator
from mlejax.simulation.source import OtherModel, make_source
from mlejax.studies.sampler_check import check_any_sampler


class Analysis(NamedTuple):
    """What is done with each data set."""

    model: Model
    fixed: Values
    derived: Mapping[str, Callable[..., Any]]
    constraints: Any
    penalty: Any
    cluster: Any
    has_sandwich: bool
    solver: str
    start: str


@dataclass(frozen=True, eq=False)
class Cell:
    """Nothing here is traced or on a device, so it can be sent to another process."""

    analysis: Analysis
    design: Data
    values: Values  # of the fitted model: the truth, or the pseudo-true values if another draws the data
    generator: Any
    seed: int
    batch_size: int | None

    @property
    def is_misspecified(self) -> bool:
        return isinstance(self.generator, OtherModel)

    def replicates(self) -> Replicates:
        model, fixed = self.analysis.model, self.analysis.fixed
        return Replicates.of(
            model, self.design, self.values, fixed, self.seed, self.batch_size, self.generator
        )

    def check_sampler(self, replicates: Replicates) -> None:
        if not isinstance(other := self.generator, OtherModel):
            check_any_sampler(replicates, self.values, self.analysis.fixed)
        elif not other.model.trusts_sampler and (other.model.sample or other.model.quantile):
            own = Replicates.of(other.model, other.design, other.values, other.nothing_fixed, self.seed)
            check_any_sampler(own, other.values, other.nothing_fixed)

    def problem(self, replicates: Replicates) -> Problem:
        analysis = self.analysis
        conditions = Conditions.of(analysis.model, analysis.constraints, analysis.penalty)
        return replace(replicates.problem.weighted(self.design.weights), conditions=conditions)

    def experiment(self, replicates: Replicates | None = None) -> Experiment:
        analysis, replicates = self.analysis, replicates or self.replicates()
        model, problem, sandwich = analysis.model, self.problem(replicates), None
        if analysis.has_sandwich:
            sandwich = Sandwich.of(model, self.design, problem, analysis.cluster)
        quantities = Quantities.of(model, problem.layout, analysis.derived)
        return Experiment.of(replicates, problem, quantities, self.values, analysis.solver, sandwich)

    def simulator(self, experiment: Experiment) -> Simulator:
        """For the methods that draw from the fitted model, whichever model drew the study's data."""
        model, fixed = self.analysis.model, self.analysis.fixed
        values = {name: np.where(np.isnan(held), self.values[name], held) for name, held in fixed.items()}
        censoring = self.generator.censoring if self.is_misspecified else self.generator
        source, _ = make_source(model, self.design.unweighted(), values, fixed, censoring)
        replicates = replace(experiment.replicates, source=source)
        if self.is_misspecified:
            check_any_sampler(replicates, values, fixed)
        return Simulator(replace(experiment, replicates=replicates), values, censoring, self.analysis.start)
