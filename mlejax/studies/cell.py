"""One design and one truth of a study: as the user gave them, and made ready to run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlejax.inference.quantities import Quantities
from mlejax.inference.sandwich import Sandwich
from mlejax.likelihood.conditions import Conditions
from mlejax.modelling.data import Data
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model
from mlejax.replication.replicates import Replicates
from mlejax.resampling.experiment import Experiment
from mlejax.resampling.fits import Fits, Simulator
from mlejax.resampling.methods import METHODS
from mlejax.studies.sampler_check import check_any_sampler
from mlejax.studies.tally import Tally, tally

_FEW = 8  # replicates at a time, when each is itself a simulation


@dataclass(frozen=True, eq=False)
class Cell:
    """Nothing here is traced or on a device, so it can be sent to another process."""

    model: Model
    design: Data
    truth: Values
    fixed: Values
    generator: Any
    derived: Mapping[str, Callable[..., Any]]
    true_quantities: np.ndarray
    constraints: Any
    penalty: Any
    robust: bool
    cluster: Any
    methods: tuple[str, ...]
    z: float
    resamples: int
    solver: str
    start: str
    seed: int
    count: int
    batch_size: int | None

    def prepared(self) -> "CellJob":
        model, design = self.model, self.design
        source = Replicates.of(
            model, design, self.truth, self.fixed, self.seed, self.batch_size, self.generator
        )
        check_any_sampler(source, self.truth, self.fixed)
        conditions = Conditions.of(model, self.constraints, self.penalty)
        problem = replace(source.problem.weighted(design.weights), conditions=conditions)
        sandwich = Sandwich.of(model, design, problem, self.cluster) if self.robust else None
        quantities = Quantities.of(model, problem.layout, self.derived)
        experiment = Experiment.of(source, problem, quantities, self.truth, self.solver, sandwich, self.count)
        return CellJob(self, experiment)


@dataclass(frozen=True, eq=False)
class CellJob:
    """A `Job` for the scheduler."""

    cell: Cell
    experiment: Experiment

    @property
    def step(self) -> int:
        capacity = self.experiment.replicates.plan.capacity
        return min(capacity, _FEW) if any(METHODS[name].refits for name in self.cell.methods) else capacity

    @property
    def recipe(self) -> Callable[[], "CellJob"]:
        return self.cell.prepared

    def __call__(self, indices: range) -> Tally:
        cell = self.cell
        return tally(self._fits(indices), indices, cell.true_quantities, cell.methods, cell.z)

    def merge(self, earlier: Tally, later: Tally) -> Tally:
        return earlier.merge(later)

    def _fits(self, indices: range) -> Fits:
        cell, replicates = self.cell, self.experiment.replicates
        inference = self.experiment.fit(indices, cell.start)
        simulator = Simulator(self.experiment, cell.truth, cell.generator, cell.start)

        def data_set(row: int) -> Data:
            return replicates.data_set(np.asarray(inference.fitter.responses)[row])

        def seed(row: int) -> int:
            return int(np.random.SeedSequence([cell.seed, indices[row]]).generate_state(1, np.uint64)[0] >> 1)

        return Fits(cell.model, inference, lambda: simulator, data_set, seed, cell.resamples)
