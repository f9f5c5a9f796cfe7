"""The options that every kind of study takes, and the cells that they make."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING, dataclass, fields, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mlejax.errors import ModelError, suggestion, whole_number
from mlejax.likelihood.conditions import Conditions
from mlejax.modelling.layout import Layout
from mlejax.modelling.model import Model, require_model
from mlejax.replication.replicates import MOST_REPLICATES
from mlejax.replication.scheduler import Scheduler
from mlejax.resampling.experiment import Choice, Experiment
from mlejax.solving.solve import choose_solver
from mlejax.studies.cases import Case, Grid
from mlejax.studies.cell import Analysis, Cell
from mlejax.studies.pseudo_true import PseudoTruth, pseudo_truth
from mlejax.studies.rounds import Effort

_STARTS = ("auto", "truth", "search")


class Ready(NamedTuple):
    """A cell whose start is settled."""

    cell: Cell
    experiment: Experiment
    number: int  # of its case
    case: Case
    pseudo: PseudoTruth | None
    choice: Choice


@dataclass(frozen=True, kw_only=True)
class Options:
    """As the user gave them."""

    model: Model
    truth: Any
    effort: Effort
    n: Any = None
    data: Any = None
    fixed: Any = None
    constraints: Any = None
    penalty: Any = None
    sampling_weights: Any = None
    robust: bool = False
    cluster: Any = None
    generator: Any = None
    start: str = "auto"
    solver: str = "auto"
    batch_size: int | None = None

    @classmethod
    def of(
        cls, caller: str, model: Model, truth: Any, effort: Effort, others: Mapping[str, Any]
    ) -> "Options":
        known = [field.name for field in fields(cls) if field.default is not MISSING]
        if strays := [name for name in others if name not in known]:
            raise TypeError(f"{caller} has no option {strays[0]!r}.{suggestion(strays[0], known)}")
        return cls(model=model, truth=truth, effort=effort, **others)

    def __post_init__(self) -> None:
        require_model(self.model)
        if not isinstance(self.start, str) or self.start not in _STARTS:
            raise ValueError(f"start must be one of {', '.join(map(repr, _STARTS))}, not {self.start!r}.")
        if self.batch_size is not None:
            object.__setattr__(
                self, "batch_size", whole_number("batch_size", self.batch_size, 1, MOST_REPLICATES)
            )

    @property
    def identity(self) -> dict[str, Any]:
        """All that changes a study's results."""
        own = {name: value for name, value in vars(self).items() if name not in ("batch_size", "effort")}
        return own | self.effort._asdict()

    def read(self, derived: Mapping[str, Callable[..., Any]]) -> tuple[Grid, Analysis]:
        grid = Grid.of(
            self.model,
            self.truth,
            self.n,
            self.data,
            self.generator,
            self.fixed,
            self.sampling_weights,
            derived,
        )
        if not (size := Layout.of(grid.model.params, grid.fixed).size):
            raise ModelError("Every parameter is fixed, so there is nothing to study.")
        return grid, Analysis(
            model=grid.model,
            fixed=grid.fixed,
            derived=derived,
            constraints=self.constraints,
            penalty=self.penalty,
            cluster=self.cluster,
            has_sandwich=bool(self.robust or self.cluster is not None or grid.designs[0].weights),
            solver=choose_solver(self.solver, size),
            start=self.start,
        )

    def cells(self, grid: Grid, analysis: Analysis, scheduler: Scheduler, count: int) -> Iterator[Ready]:
        """Size by size. Each has the study's seed, and so the samples that it would have alone."""
        for design in grid.designs:
            for number, case in enumerate(grid.cases):
                generator = grid.generator(design, case)
                cell = Cell(analysis, design, case.truth, generator, scheduler.seed, self.batch_size)
                replicates, pseudo = cell.replicates(), None
                cell.check_sampler(replicates)
                if cell.is_misspecified:
                    pseudo = pseudo_truth(cell, replicates, scheduler)
                    cell = replace(cell, values=pseudo.values)
                experiment = cell.experiment(replicates)
                choice = experiment.choose_start(self.start, count)
                cell = replace(cell, analysis=analysis._replace(start=choice.start))
                yield Ready(cell, experiment, number, case, pseudo, choice)


def read_shares(name: str, given: Any, example: float) -> tuple[float, ...]:
    """One probability, or several."""
    shares = list(given) if isinstance(given, list | tuple) or np.ndim(given) == 1 else [given]
    is_valid = all(isinstance(share, Real) and 0 < float(share) < 1 for share in shares)
    if not (shares and is_valid and len(set(shares)) == len(shares)):
        raise ValueError(
            f"{name} must be a probability between 0 and 1, such as {example}, or a list of different "
            f"ones, not {given!r}."
        )
    return tuple(map(float, shares))


def condition_notes(grid: Grid, analysis: Analysis) -> list[str]:
    conditions, notes = Conditions.of(grid.model, analysis.constraints, analysis.penalty), []
    for case in [] if grid.other else grid.cases:
        margins = conditions.values(case.truth)[: len(conditions.is_equality)]
        size = max(np.abs(value).max() for value in case.truth.values())
        if broken := conditions.named(conditions.shortfall(margins) > 1e-8 * size):
            subject = "Some of the" if len(grid.cases) > 1 else "The"
            notes.append(f"{subject} true values break {broken}, so the fitted model is wrong.")
    if conditions.penalty:
        notes.append("The penalty was the same in every replicate, so any measurement in it was not redrawn.")
    return list(dict.fromkeys(notes))
