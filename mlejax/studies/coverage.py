"""Do the intervals cover as often as they claim?"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from mlejax.display.progress import progress
from mlejax.errors import ModelError, listing, whole_number
from mlejax.inference.intervals import read_method, require_wald
from mlejax.inference.quantities import Quantities
from mlejax.inference.wald import critical_value
from mlejax.likelihood.conditions import Conditions
from mlejax.modelling.layout import Layout, Values, read_all_values, read_values
from mlejax.modelling.model import Model, require_model
from mlejax.replication.replicates import MOST_REPLICATES, read_designs
from mlejax.replication.scheduler import Scheduler
from mlejax.resampling.methods import METHODS
from mlejax.solving.solve import choose_solver
from mlejax.studies.cell import Cell, CellJob
from mlejax.studies.study import CoverageStudy, Run

_STARTS = ("auto", "truth", "search")


def coverage(
    model: Model,
    truth: Mapping[str, Any],
    *,
    n: int | Sequence[int] | None = None,
    data: Any = None,
    replicates: int = 10_000,
    methods: str | Sequence[str] = ("wald",),
    level: float = 0.95,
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
    batch_size: int | None = None,
    executor: Any = None,
    checkpoint: Any = None,
) -> CoverageStudy:
    """Simulates data sets from the model, fits each, and counts the intervals that cover the truth.

    Args:
        model: It needs a `support` or a `sample` function.
        truth: The value of every parameter.
        n: One sample size, or several.
        data: Covariates, held the same in every replicate. Their rows set the sample size.
        replicates: How many data sets to simulate, for each size.
        methods: "wald", "profile" or both.
        level: The intervals' nominal coverage.
        derived: Functions of the parameters, by name, whose intervals are studied too.
        fixed: Parameters that each fit holds at these values. They need no entry in `truth`.
        constraints: As in `fit`, for each fit.
        penalty: Likewise. It is the same in every replicate.
        sampling_weights: As in `fit`. They are the same in every replicate, and make the errors robust.
        robust: Whether each fit's Wald intervals use the sandwich covariance.
        cluster: As in `Fit.robust`, which it implies. The model's rows are still drawn independently.
        generator: For a censored model, how the data are censored: `ml.censoring(at=6.0)`, say.
        start: "truth" starts each fit at the true values, and "search" does what `fit` does with no
            start. "auto" tries both on a few replicates, and keeps "truth" only if they agree.
        solver: As in `fit`.
        seed: With no seed one is drawn, and the study reports it.
        batch_size: The most replicates that one core or device works on at once. It changes no result.
    """
    require_model(model)
    z = critical_value(level)
    if isinstance(methods, str) or not isinstance(methods, Iterable):
        methods = [methods]
    methods = list(dict.fromkeys(read_method(method, METHODS) for method in methods))
    if not methods:
        raise ValueError('methods must name at least one interval method, such as ("wald",).')
    if not isinstance(start, str) or start not in _STARTS:
        raise ValueError(f"start must be one of {', '.join(map(repr, _STARTS))}, not {start!r}.")
    count = whole_number("replicates", replicates, 1, MOST_REPLICATES)
    batch_size = None if batch_size is None else whole_number("batch_size", batch_size, 1, MOST_REPLICATES)
    study = [model, truth, n, data, count, methods, level, derived, fixed, constraints, penalty]
    study += [sampling_weights, robust, cluster, generator, start, solver, resamples]
    scheduler = Scheduler.open(study, seed, executor, checkpoint)

    model, designs = read_designs(model, n, data, truth, sampling_weights, generator)
    robust = bool(robust or cluster is not None or designs[0].weights)
    if robust and any(METHODS[method].trusts_model for method in methods):
        require_wald(methods)
    held = read_values(model.params, fixed, "fixed")
    values = read_all_values(model.params, truth, "truth", held)
    layout = Layout.of(model.params, held)
    if not layout.size:
        raise ModelError("Every parameter is fixed, so there is no interval to study.")
    derived = {} if derived is None else derived
    _, names, true_quantities = _quantities(model, layout, values, derived)
    conditions = Conditions.of(model, constraints, penalty)
    solver = choose_solver(solver, layout.size)

    runs = []
    with progress("Simulating", count * len(designs)) as advance:
        for design in designs:
            cell = Cell(
                model,
                design,
                values,
                held,
                generator,
                derived,
                true_quantities,
                constraints,
                penalty,
                robust,
                cluster,
                tuple(methods),
                z,
                resamples,
                solver,
                start,
                scheduler.seed,
                count,
                batch_size,
            )
            experiment = cell.prepared().experiment
            choice, sandwich = experiment.choose_start(start, count), experiment.sandwich
            job = CellJob(replace(cell, start=choice.start), experiment)
            runs.append(Run(experiment.replicates, scheduler.total(job, range(count), advance), *choice))
    return CoverageStudy(
        tuple(names),
        true_quantities,
        tuple(methods),
        float(level),
        count,
        scheduler.seed,
        tuple(runs),
        _notes(conditions, values) + ((sandwich.describe(),) if sandwich else ()),
    )


def _notes(conditions: Conditions, truth: Values) -> tuple[str, ...]:
    margins = conditions.values(truth)[: len(conditions.is_equality)]
    size = max(np.abs(value).max() for value in truth.values())
    broken = conditions.named(conditions.shortfall(margins) > 1e-8 * size)
    notes = [f"The true values break {broken}, so the fitted model is wrong."] * bool(broken)
    if conditions.penalty:
        notes.append("The penalty was the same in every replicate, so any measurement in it was not redrawn.")
    return tuple(notes)


def _quantities(
    model: Model, layout: Layout, truth: Values, derived: Mapping[str, Callable[..., Any]]
) -> tuple[Quantities, list[str], np.ndarray]:
    """What is studied, with its names and true values."""
    if not isinstance(derived, Mapping):
        raise ModelError('derived must map names to functions, as in {"ratio": lambda p: p["a"] / p["b"]}.')
    quantities = Quantities.of(model, layout, derived)
    names = quantities.names([str(name) for name in derived])
    if repeated := [name for name in set(names) if names.count(name) > 1]:
        raise ModelError(
            f"The derived quantity {repeated[0]!r} has the name of a parameter. Give it another."
        )
    values = np.asarray(_quantities_at(quantities, truth))
    if not np.isfinite(values).all():
        raise ModelError(
            f"{listing(np.array(names)[~np.isfinite(values)])} is not finite at the true values."
        )
    return quantities, names, values


_quantities_at = jax.jit(Quantities.at)
