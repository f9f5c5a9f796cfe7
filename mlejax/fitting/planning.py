"""The size and power of tests, and the sample size that reaches a power or a coverage."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mlejax.errors import ModelError, listing
from mlejax.fitting.batch_trial import BatchTrial
from mlejax.fitting.hypotheses import read_test
from mlejax.fitting.null_hypothesis import Hypothesis
from mlejax.fitting.power_job import PowerJob, Testing, find_exemplar
from mlejax.fitting.significance import METHODS
from mlejax.modelling.model import Model
from mlejax.replication.scheduler import Scheduler
from mlejax.studies.coverage import CoverageQuestion
from mlejax.studies.options import Options, Ready, condition_notes, read_shares
from mlejax.studies.rejections import PowerStudy
from mlejax.studies.rounds import Effort, run_all
from mlejax.studies.runs import Run
from mlejax.studies.sized_designs import smallest_size
from mlejax.studies.sizing import SampleSize

_ALARM = 4.0  # Monte Carlo errors of a pseudo-true value


def power(
    model: Model,
    truth: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None,
    hypothesis: Any,
    *,
    methods: str | Sequence[str] | None = None,
    alpha: float | Sequence[float] = 0.05,
    replicates: int | None = None,
    mcse: float | None = None,
    keep: bool = False,
    seed: int | None = None,
    executor: Any = None,
    checkpoint: Any = None,
    **options: Any,
) -> PowerStudy:
    """Simulates data sets, tests the hypothesis on each as `Fit.test` would, and counts the rejections.

    Args:
        model: As in `coverage`.
        truth: The value of every parameter, or a list of such mappings. Where they meet the hypothesis, the
            power is the test's size.
        hypothesis: As in `Fit.test`.
        methods: Any of "lr", "wald" and "score". The default is all that suit the hypothesis and the model.
        alpha: The level at which a p-value rejects, or several.
        replicates: As in `coverage`, like `mcse`, `keep`, `seed`, `executor` and `checkpoint`.
        options: Those of `coverage` that say how data are drawn and fitted: `n`, `data`, `generator`,
            `fixed`, `constraints`, `penalty`, `sampling_weights`, `robust`, `cluster`, `start`, `solver` and
            `batch_size`.
    """
    settings = Options.of("power", model, truth, Effort.of(replicates, mcse, keep), options)
    question = PowerQuestion.of(hypothesis, methods, alpha)
    scheduler = Scheduler.open(settings.identity | question._asdict(), seed, executor, checkpoint)
    return question.answer(settings, scheduler)


def sample_size(
    model: Model,
    truth: Mapping[str, Any] | None = None,
    hypothesis: Any = None,
    *,
    power: float | None = None,
    coverage: float | None = None,
    method: Any = None,
    alpha: float = 0.05,
    level: float = 0.95,
    parameter: str | Sequence[str] | None = None,
    derived: Mapping[str, Callable[..., Any]] | None = None,
    resamples: int = 999,
    smallest: int = 5,
    largest: int = 10_000,
    replicates: int | None = None,
    mcse: float | None = None,
    seed: int | None = None,
    executor: Any = None,
    checkpoint: Any = None,
    **options: Any,
) -> SampleSize:
    """The smallest sample at which a test reaches a power, or an interval a coverage.

    Args:
        model: As in `coverage`.
        truth: The value of every parameter.
        hypothesis: For a power, as in `Fit.test`.
        power: The goal for a test, such as 0.8.
        coverage: The goal for an interval, such as 0.94. It must be under `level`.
        method: One test or one interval method. The default is that of `Fit.test`, or "wald" intervals.
        alpha: The test's level.
        level: The intervals' nominal coverage.
        parameter: The names whose intervals must all reach the goal. The default is all, with any `derived`.
        smallest: The least size to try.
        largest: The greatest.
        replicates: For each size. It and the other arguments are as in `coverage`.
        options: As in `power`, but for `n`. The rows of `data` are repeated, so sizes are multiples of their
            number. Or `data` is a function from n to a table of that many rows.
    """
    settings = Options.of("sample_size", model, truth, Effort.of(replicates, mcse), options)
    goal = coverage if power is None else power
    if (power is None) == (coverage is None) or (power is None) != (hypothesis is None):
        raise ValueError("Give one goal: power=0.8 with a hypothesis, or coverage=0.94 without one.")
    if not (isinstance(goal, Real) and 0 < goal < 1):
        raise ValueError(f"The goal must be a probability between 0 and 1, not {goal!r}.")
    if any(isinstance(each, list | tuple | Mapping) for each in (method, alpha, level)):
        raise ValueError("sample_size takes one method, and one alpha or level.")
    question: PowerQuestion | CoverageQuestion
    if power is None:
        question = CoverageQuestion.of(method or "wald", level, derived, resamples)
        if goal >= level:
            raise ValueError(
                f"Coverage only approaches its level, {level:g}, so no size can be shown to reach {goal:g}. "
                f"Ask for a little less, such as coverage={level - (1 - level) / 5:.6g}."
            )
    else:
        is_robust = settings.robust or settings.cluster is not None or settings.sampling_weights is not None
        question = PowerQuestion.of(hypothesis, read_test(method, is_robust), alpha)
    search = {"goal": goal, "parameter": parameter, "smallest": smallest, "largest": largest}
    scheduler = Scheduler.open(settings.identity | question._asdict() | search, seed, executor, checkpoint)
    limits = (smallest, largest)
    return smallest_size(question.answer, settings, derived or {}, scheduler, float(goal), parameter, limits)


class PowerQuestion(NamedTuple):
    hypothesis: Any
    tests: tuple[str, ...] | None  # None for all that suit
    alphas: tuple[float, ...]

    @classmethod
    def of(cls, hypothesis: Any, methods: Any, alpha: Any) -> "PowerQuestion":
        listed = list(methods) if isinstance(methods, list | tuple) else [methods]
        if not listed:
            raise ValueError(f"methods must name at least one test: {listing(map(repr, METHODS))}.")
        tests = None if methods is None else tuple(dict.fromkeys(read_test(each, False) for each in listed))
        return cls(hypothesis, tests, read_shares("alpha", alpha, 0.05))

    def answer(self, options: Options, scheduler: Scheduler) -> PowerStudy:
        (grid, analysis), effort = options.read({}), options.effort
        if grid.has_targets:
            raise ModelError("With generator=(model, params), a test has no use for truth. Give None for it.")
        usual = tuple(method for method in METHODS if not (analysis.has_sandwich and method == "lr"))
        methods = tuple(read_test(method, analysis.has_sandwich) for method in self.tests or usual)
        count, first = len(grid.designs) * len(grid.cases), effort.first(self.alphas)
        effort.require_room(count * len(methods))
        cells, jobs, notes = list[Ready](), list[PowerJob](), condition_notes(grid, analysis)

        def each_job() -> Iterator[PowerJob]:
            for ready in options.cells(grid, analysis, scheduler, first):
                cells.append(ready)
                wanted = jobs[0].testing.methods if jobs else methods
                jobs.append(self._job(ready, wanted, not (jobs or self.tests), options, first, notes))
                yield jobs[-1]

        totals = run_all(each_job(), count, first, effort, scheduler)
        hypothesis, methods = jobs[0].batch.exemplar.hypothesis, jobs[0].testing.methods
        sandwich = cells[-1].experiment.sandwich
        return PowerStudy(
            seed=scheduler.seed,
            hypothesis=str(hypothesis),
            methods=methods,
            _titles=tuple(METHODS[method] for method in methods),
            _alphas=self.alphas,
            _is_null=tuple(_holds(hypothesis, ready) for ready in cells),
            _effort=effort,
            _runs=Run.all_of(grid, cells, totals),
            _notes=(*hypothesis.notes, *notes, *([sandwich.describe()] if sandwich else [])),
        )

    def _job(
        self,
        ready: Ready,
        methods: tuple[str, ...],
        may_choose: bool,
        options: Options,
        count: int,
        notes: list[str],
    ) -> PowerJob:
        index, posed, refusals = find_exemplar(ready.cell, ready.experiment, self.hypothesis, methods)
        if refusals and not may_choose:
            raise next(iter(refusals.values()))
        batch = BatchTrial(posed, ready.experiment)
        if may_choose:
            notes += [f"There is no {METHODS[method]} test. {error}" for method, error in refusals.items()]
            methods = tuple(method for method in methods if method not in refusals)
            if "score" in methods and batch.can_do(methods[0]) and not batch.can_do("score"):
                notes.append("The score test is slow for this model, so it is run only if methods= names it.")
                methods = methods[:-1]
        start = batch.under_null.choose_start(options.start, count).start
        testing = Testing(self.hypothesis, methods, self.alphas, options.effort.keep, index, start)
        return PowerJob(ready.cell, testing, batch)


def _holds(hypothesis: Hypothesis, ready: Ready) -> bool | None:
    """Whether it is true of the values that the estimates aim at, if there are such."""
    if ready.pseudo is None:
        value = np.concatenate(hypothesis.layout.scalars(ready.cell.values))
        doubt = 1e-12 * np.abs(value)
    elif np.isnan(ready.pseudo.value[hypothesis.is_given | bool(hypothesis.functions)]).any():
        return None
    else:
        _, value, error, se = ready.pseudo
        doubt = _ALARM * error + 1e-3 * np.nan_to_num(se)
    if not hypothesis.functions:  # an infinite value has no margin
        is_met = np.isclose(value, hypothesis.values, rtol=0, atol=doubt)
        return bool(is_met[hypothesis.is_given].all())
    margins, jacobian = hypothesis.margins(value)
    return bool((np.abs(margins) <= np.abs(jacobian) @ doubt).all())
