"""Simulating from a fit: its design and settings, as a study takes them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from mlejax.errors import ModelError, whole_number
from mlejax.inference.discrepancies import between, normal_scores
from mlejax.inference.intervals import Inference
from mlejax.inference.transforms import trace_ranges
from mlejax.likelihood.conditions import Conditions
from mlejax.likelihood.likelihood import evaluate
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import FREQUENCIES, SAMPLING_WEIGHTS, Data
from mlejax.modelling.layout import Values, named_values
from mlejax.modelling.weights import one_row_each, origins
from mlejax.replication.replicates import Replicates, read_designs, read_seed
from mlejax.resampling.experiment import Experiment
from mlejax.resampling.fits import Fits, Simulator
from mlejax.simulation.schemes import CensoringScheme
from mlejax.solving.solution import WITHOUT_ESTIMATES, Status
from mlejax.studies.goodness import GoodnessOfFit, goodness_of_fit
from mlejax.studies.sampler_check import check_any_sampler
from mlejax.tracing.program import Program

if TYPE_CHECKING:
    from mlejax.fitting.result import Fit

_MOST_REPLICATES = 10**7  # whose statistics are all kept


def require_same_model(fit: "Fit") -> None:
    params, columns = fit._param_arrays, fit._data.columns_and_weights

    def values(density: Program, conditions: Conditions) -> np.ndarray:
        return np.append(evaluate(density, params, columns), conditions.values(params))

    conditions = Conditions.of(fit.model, fit._request.constraints, fit._request.penalty)
    then = values(fit._problem.density, fit._problem.conditions)
    now = values(Problem.of(fit.model, fit._data, fit._fixed).density, conditions)
    if not np.array_equal(then, now, equal_nan=True):
        raise ModelError(
            "A value that logpdf, a constraint or the penalty reads from outside itself has changed "
            "since this fit, so this would use another model. Restore the value, or fit again."
        )


def with_design(fit: "Fit", options: dict[str, Any]) -> dict[str, Any]:
    """The options, with the fit's covariates and size unless they give others."""
    _require_estimates(fit)
    if "data" in options:
        if SAMPLING_WEIGHTS in fit._data.weights and "sampling_weights" not in options:
            raise ModelError("This fit has sampling weights. Give another design its own, or None.")
        return options
    return {"data": _resizable(_design(fit)) if "n" in options else _design(fit)} | options


def _design(fit: "Fit") -> Data:
    design = one_row_each(fit._data).without(fit.model.outcomes)
    return replace(design, rows=design.rows or 1)


def study_options(fit: "Fit", options: dict[str, Any]) -> dict[str, Any]:
    """Likewise, with the way in which it was fitted."""
    sandwich = fit._inference.sandwich
    settings: dict[str, Any] = {
        "methods": ("wald",) if sandwich else ("wald", "profile"),
        "robust": bool(sandwich),
        "fixed": named_values(fit.model.params, fit._fixed),
        "constraints": fit._request.constraints,
        "penalty": fit._request.penalty,
        "solver": fit._inference.fitter.solver,
    }
    if sandwich and sandwich.clusters is not None and "cluster" not in options:
        if "data" in options or "n" in options:
            raise ModelError("This fit has clusters. For another design, say what they are with cluster=.")
        clusters = sandwich.clusters
        settings["cluster"] = clusters[origins(fit._data)] if FREQUENCIES in fit._data.weights else clusters
    return settings | with_design(fit, options)


def test_goodness(fit: "Fit", replicates: int, seed: int | None, generator: Any) -> GoodnessOfFit:
    count, sandwich = whole_number("replicates", replicates, 1, _MOST_REPLICATES), fit._inference.sandwich
    if SAMPLING_WEIGHTS in fit._data.weights or (sandwich and sandwich.clusters is not None):
        raise ModelError(
            "Goodness of fit simulates independent rows that count alike, so it would ignore this fit's "
            "sampling weights or clusters."
        )
    data = one_row_each(fit._data)
    trace_ranges(fit.model, data.unweighted(), "Goodness of fit")  # which refuses what has no tails
    _require_estimates(fit)
    experiment = _experiment(fit, fit._plain, fit._param_arrays, read_seed(seed), generator)
    estimate = fit._problem.out_of_basis(fit._inference.solution.free)[0]
    notes = ["This tests the model itself, which the robust errors do not assume."] * bool(sandwich)
    return goodness_of_fit(experiment, data, estimate, count, notes)


def as_fits(
    fit: "Fit",
    inference: Inference,
    replicates: int | None = None,
    seed: int | None = None,
    generator: Any = None,
) -> Fits:
    """The fit as the interval methods take it, with the quantities of this inference."""
    count = None if replicates is None else whole_number("replicates", replicates, 1, _MOST_REPLICATES)
    drawn = read_seed(seed)

    @cache
    def simulator() -> Simulator:
        require_same_model(fit)
        # An estimate that is infinite has a finite point on its way, where its fit paused.
        has_run_away = fit.status == Status.NO_FINITE_MLE
        params = fits.values(inference.solution.free[0]) if has_run_away else fit._param_arrays
        return Simulator(_experiment(fit, inference, params, drawn, generator), params, generator, "auto")

    fits = Fits(fit.model, inference, simulator, lambda _: fit._data, lambda _: drawn, count)
    return fits


def _experiment(fit: "Fit", inference: Inference, params: Values, seed: int, generator: Any) -> Experiment:
    if not isinstance(generator, CensoringScheme | Mapping | None):
        raise ModelError(
            "Here the fit itself draws the data, so generator can only say how they are censored."
        )
    model, (design,) = read_designs(fit.model, None, _design(fit), params)
    source = Replicates.of(model, design, params, fit._fixed, seed, generator=generator)
    check_any_sampler(source, params, fit._fixed)
    problem = replace(source.problem.weighted(design.weights), conditions=fit._problem.conditions)
    return Experiment.of(source, problem, inference.quantities, params, inference.fitter.solver, None)


def quantile_residuals(fit: "Fit", seed: int | None) -> np.ndarray:
    _require_estimates(fit)
    if fit.model.counts:
        raise ModelError(
            "A histogram has no single observations, and so no residuals. See goodness_of_fit()."
        )
    ranges = trace_ranges(fit.model, fit._data.unweighted(), "A quantile residual")
    low, high = map(np.asarray, evaluate(ranges, fit._param_arrays, dict(fit._data.columns)))
    shares = np.random.default_rng(read_seed(seed)).uniform(1e-300, 1, low.shape[1])
    return normal_scores(between(low, high, shares))


def _require_estimates(fit: "Fit") -> None:
    if fit.status in WITHOUT_ESTIMATES:
        raise ModelError(
            "This fit found no finite maximum, so it has no estimates to simulate from or check."
        )
    require_same_model(fit)


def _resizable(design: Data) -> Data:
    """With no number of rows, unless covariates or weights set it."""
    if design.parts:
        return replace(design, parts={name: _resizable(part) for name, part in design.parts.items()})
    is_set = design.weights or any(column.ndim for column in design.columns.values())
    return design if is_set else replace(design, rows=None)
