"""Do the intervals cover as often as they claim?"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mlejax.errors import ModelError, whole_number
from mlejax.inference.intervals import read_method, require_wald
from mlejax.modelling.model import Model
from mlejax.replication.scheduler import Scheduler
from mlejax.resampling.methods import METHODS
from mlejax.studies.interval_job import Comparison, IntervalJob
from mlejax.studies.options import Options, Ready, condition_notes, read_shares
from mlejax.studies.own_intervals import read_signature
from mlejax.studies.rounds import Effort, run_all
from mlejax.studies.runs import Run
from mlejax.studies.study import CoverageStudy
from mlejax.studies.targets import quantity_names, targets_of

IntervalMethod = str | Callable[..., Any]

_MOST_RESAMPLES = 10**7


def coverage(
    model: Model,
    truth: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    *,
    n: int | Sequence[int] | None = None,
    data: Any = None,
    replicates: int | None = None,
    methods: IntervalMethod | Sequence[IntervalMethod] | Mapping[str, IntervalMethod] = ("wald",),
    level: float | Sequence[float] = 0.95,
    derived: Mapping[str, Callable[..., Any]] | None = None,
    fixed: Mapping[str, Any] | None = None,
    constraints: Callable[..., Any] | Sequence[Callable[..., Any]] | None = None,
    penalty: Callable[..., Any] | None = None,
    sampling_weights: Any = None,
    robust: bool = False,
    cluster: Any = None,
    generator: Any = None,
    start: str = "auto",
    solver: str = "auto",
    seed: int | None = None,
    resamples: int = 999,
    mcse: float | None = None,
    keep: bool = False,
    batch_size: int | None = None,
    executor: Any = None,
    checkpoint: Any = None,
) -> CoverageStudy:
    """Simulates data sets, fits each, and counts the intervals that cover the truth.

    Args:
        model: It needs a `support` or a `sample` function, unless another model is the generator.
        truth: The value of every parameter, or a list of such mappings.
        n: One sample size, or several.
        data: Covariates, held the same in every replicate. Their rows set the sample size.
        replicates: How many data sets to simulate for each size and truth: 10,000 by default. With `mcse`,
            the most.
        methods: Those of `Fit.confint`, "sandwich", and functions `f(data, level)` that return
            `{name: (lower, upper)}`. One, a list, or a mapping from labels to them. All see the same samples.
        level: The intervals' nominal coverage, or several.
        derived: Functions of the parameters, by name, whose intervals are studied too.
        fixed: Parameters that each fit holds at these values. They need no entry in `truth`.
        constraints: As in `fit`, for each fit.
        penalty: Likewise. It is the same in every replicate.
        sampling_weights: As in `fit`. They are the same in every replicate, and make the errors robust.
        robust: Whether each fit's Wald intervals use the sandwich covariance.
        cluster: As in `Fit.robust`. It implies `robust`, unless "sandwich" is among the methods. The model's
            rows are still drawn independently.
        generator: What makes the data. `(model, params)` is another model, and `truth` then holds whichever
            targets are known. A bare model reads its parameters from `truth`, and those that share a name
            with the fitted model's are the targets. Other targets are the pseudo-true values. A censored
            model needs a scheme such as `ml.censoring(at=6.0)`, alone or last in the tuple.
        start: "truth" starts each fit at the true values, and "search" does what `fit` does with no
            start. "auto" tries both on a few replicates, and keeps "truth" only if they agree.
        solver: As in `fit`.
        seed: With no seed one is drawn, and the study reports it.
        resamples: How many data sets a method that simulates draws for each replicate.
        mcse: Runs until the Monte Carlo error of every coverage is at most this.
        keep: Whether to keep each replicate's intervals, for `results()`.
        batch_size: The most replicates that one core or device works on at once. It changes no result.
        executor: A `concurrent.futures.Executor` or a Dask `Client` to run the batches on.
        checkpoint: A file in which progress is saved, and from which the same call resumes.
    """
    options = Options(
        model=model,
        truth=truth,
        effort=Effort.of(replicates, mcse, keep),
        n=n,
        data=data,
        fixed=fixed,
        constraints=constraints,
        penalty=penalty,
        sampling_weights=sampling_weights,
        robust=robust,
        cluster=cluster,
        generator=generator,
        start=start,
        solver=solver,
        batch_size=batch_size,
    )
    question = CoverageQuestion.of(methods, level, derived, resamples)
    scheduler = Scheduler.open(options.identity | question._asdict(), seed, executor, checkpoint)
    return question.answer(options, scheduler)


class CoverageQuestion(NamedTuple):
    methods: dict[str, IntervalMethod]  # by label
    levels: tuple[float, ...]
    derived: Mapping[str, Callable[..., Any]]
    resamples: int

    @classmethod
    def of(
        cls, methods: Any, level: Any = 0.95, derived: Any = None, resamples: Any = 999
    ) -> "CoverageQuestion":
        if not isinstance(derived, Mapping | None):
            raise ModelError(
                'derived must map names to functions, as in {"ratio": lambda p: p["a"] / p["b"]}.'
            )
        return cls(
            _read_methods(methods),
            read_shares("level", level, 0.95),
            derived or {},
            whole_number("resamples", resamples, 1, _MOST_RESAMPLES),
        )

    def answer(self, options: Options, scheduler: Scheduler) -> CoverageStudy:
        (grid, analysis), effort = options.read(self.derived), options.effort
        built_in = [method for method in self.methods.values() if isinstance(method, str)]
        is_robust = bool(options.robust or grid.designs[0].weights)
        is_robust |= options.cluster is not None and "sandwich" not in built_in
        if is_robust and any(METHODS[method].trusts_model for method in built_in):
            require_wald(built_in)
        names, count = quantity_names(analysis), len(grid.designs) * len(grid.cases)
        effort.require_room(count * len(names) * len(self.methods) * len(self.levels))
        comparison = Comparison(self.methods, self.levels, self.resamples, is_robust, effort.keep)
        cells, targets, first = list[Ready](), list[np.ndarray](), effort.first(self.levels)

        def jobs() -> Iterator[IntervalJob]:
            for ready in options.cells(grid, analysis, scheduler, first):
                cells.append(ready)
                targets.append(targets_of(ready, names))
                yield IntervalJob(ready.cell, comparison, targets[-1], ready.experiment)

        totals = run_all(jobs(), count, first, effort, scheduler)
        notes = condition_notes(grid, analysis)
        if sandwich := cells[-1].experiment.sandwich:
            notes.append(("" if is_robust else "For the sandwich intervals: ") + sandwich.describe())
        return CoverageStudy(
            seed=scheduler.seed,
            names=tuple(names),
            methods=tuple(self.methods),
            _titles=tuple(METHODS[key].title if key == each else key for key, each in self.methods.items()),
            _levels=self.levels,
            _targets=tuple(targets),
            _effort=effort,
            _runs=Run.all_of(grid, cells, totals),
            _notes=tuple(notes),
        )


def _read_methods(given: Any) -> dict[str, IntervalMethod]:
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        listed = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
        pairs = [(_name_of(each) if callable(each) else each, each) for each in listed]
    methods: dict[str, IntervalMethod] = {}
    for label, method in pairs:
        if callable(method):
            read_signature(str(label), method)
        else:
            read_method(method, METHODS)
        if methods.setdefault(str(label), method) != method:
            raise ValueError(
                f"Two methods are called {label!r}. Give methods as a mapping, with a label for each."
            )
    if not methods:
        raise ValueError('methods must name at least one interval method, such as ("wald",).')
    return methods


def _name_of(function: Any) -> str:
    name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    return "own" if name == "<lambda>" else name
