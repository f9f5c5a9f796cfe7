"""The fit under a null hypothesis, and where it lies in the model of the alternative."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import jax
import numpy as np

from mlejax.errors import DataError, ModelError
from mlejax.fitting.fit import fit_request
from mlejax.fitting.null_hypothesis import Hypothesis
from mlejax.fitting.result import Fit
from mlejax.inference.neighbourhood import CLOSE, Neighbourhood, Point
from mlejax.inference.nesting import embed, restrictions_of
from mlejax.likelihood.likelihood import evaluate
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import SAMPLING_WEIGHTS
from mlejax.modelling.domains import Interval
from mlejax.modelling.layout import Values, named_values
from mlejax.modelling.weights import observations
from mlejax.replication.labels import has_other_labels
from mlejax.solving.solution import Outcome, Status

_params_at = jax.jit(Problem.params)


class Null(NamedTuple):
    fit: Fit
    point: Point  # where the model's scores are read
    is_placed: bool  # False if the fit failed, so that the point is only somewhere in the model
    error: float = 0.0  # the distance that was left to an end of a domain


def neighbourhood_of(fit: Fit) -> Neighbourhood:
    counts = np.ones(fit._problem.density.result_types.shape).ravel()
    for weights in (observations(fit.model, fit._data), fit._data.weights.get(SAMPLING_WEIGHTS)):
        if weights is not None and (weights != 1).any():
            counts = counts * weights
    return Neighbourhood(fit._inference.fitter, fit._inference.solution, np.where(counts > 0, counts, 1.0))


def fit_under(fit: Fit, hypothesis: Hypothesis, around: Neighbourhood) -> Null:
    """A value at an end is held there if the density allows it, and otherwise just short of it."""
    inland, layout = around.scalars(around.inland)[0], hypothesis.layout
    is_held = _can_be_fixed(hypothesis)
    target = np.where(is_held, hypothesis.values, inland)
    aim = _free(fit, layout.with_scalars(fit._fixed, target))
    ends = np.where(np.isinf(aim), np.sign(aim), 0).astype(int)
    null, error = None, 0.0
    if ends.any() and np.isfinite(target).all() and not np.isnan(_terms(fit, target)).any():
        with suppress(ModelError, DataError):  # its derivatives may still fail at the very end
            null = _refit(fit, hypothesis, is_held, target)
    if null is None and ends.any():
        near, _, error = around.limit(aim, ends)
        if not error < 10 * CLOSE:
            raise ModelError(
                f"The likelihood has no finite limit at {hypothesis}: the data are impossible there, or the "
                "model or its arithmetic breaks down. Test a value inside the domain, or see fit.confint()."
            )
        target = np.where(is_held, around.scalars(near)[0], target)
    null = null or _refit(fit, hypothesis, is_held, target)
    free = _free(fit, _params(null))
    if not (null._inference.solution.is_summit[0] and np.isfinite(free[ends == 0]).all()):
        return Null(null, around.vantage(aim, ends), False, error)
    if null.status == Status.OK and not ends.any():
        _require_unchanged(around, free, null)
    point = around.vantage(free, ends)
    # An equality can drive a parameter to its end, unseen by the status.
    if null.status in (Status.BOUNDARY, Status.NO_FINITE_MLE) or null._problem.conditions.constraints:
        point = around.vantage(free, np.where(ends, ends, around.ends_at(point.free)))
    return Null(null, point, True, error)


def place(null: Fit, alternative: Fit, around: Neighbourhood) -> Null:
    """Where the alternative's model gives the terms of the null fit."""
    nowhere = Null(null, Point(around.inland, np.zeros(len(around.inland), int)), False)
    if max(null._outcome, alternative._outcome) > Outcome.RUNAWAY:
        return nowhere
    terms = neighbourhood_of(null).terms(null._inference.solution.free[0])
    free = embed(around, terms, _starts(null, alternative, around))
    if free is not None:
        return Null(null, around.vantage(free, around.ends_at(free)), True)
    if null._outcome == Outcome.RUNAWAY:
        return nowhere
    raise ModelError(
        "The models are not nested: no values were found at which the alternative gives the null fit's "
        "log-density in each row. Use ml.compare for such models. If they should be nested, check that both "
        "keep all their constants, and read the same covariates."
    )


def implied_restrictions(null: Null, around: Neighbourhood) -> np.ndarray:
    """The normals of a placed null model. Only one that reached an edge by itself needs them told apart."""
    free, own = null.point.free, neighbourhood_of(null.fit)
    if not (null.is_placed and null.fit.status in (Status.BOUNDARY, Status.NO_FINITE_MLE)):
        return np.eye(len(free))
    summit = own.summit.free[0]
    there = own.vantage(summit, own.ends_at(summit)).free
    return restrictions_of(around.scores(free), own.scores(there) @ own.allowed(there), around.scale(free))


def swaps_labels(fit: Fit, null: Fit) -> bool:
    """Whether the null fit meets its hypothesis by giving one of a mixture's components another's name."""
    inference = fit._inference
    return bool(fit.model.mixings) and has_other_labels(
        fit.model, inference.fitter, inference.solution, _free(fit, _params(null))
    )


def _starts(null: Fit, alternative: Fit, around: Neighbourhood) -> list[np.ndarray]:
    """The estimates, and points that borrow the null fit's values wherever the names agree."""
    layout, inland = alternative._problem.layout, around.scalars(around.inland)[0]
    known = {
        label: null.params[name][index]
        for name, domain in null.model.params.items()
        for index, label in domain.entries(name).items()
    }
    shared, (lower, upper) = (
        np.array([known.get(name, np.nan) for name in layout.names]),
        np.transpose(layout.bounds),
    )
    is_usable, is_real = (lower < shared) & (shared < upper), np.isinf(lower) & np.isinf(upper)

    def borrowing(rest: np.ndarray) -> np.ndarray:
        free = _free(alternative, layout.with_scalars(alternative._fixed, np.where(is_usable, shared, rest)))
        return np.where(np.isfinite(free), free, around.inland)

    return [borrowing(np.where(is_real, 0.0, inland)), around.inland, borrowing(inland)]


def _params(fit: Fit) -> Values:
    """Where the optimiser stopped, which is short of any end."""
    return jax.device_get(_params_at(fit._problem, fit._inference.solution.free[0]))


def _free(fit: Fit, params: Values) -> np.ndarray:
    free = fit._problem.layout.free(params)
    return np.where(np.isfinite(free), fit._problem.into_basis(np.where(np.isfinite(free), free, 0.0)), free)


def _terms(fit: Fit, scalars: np.ndarray) -> np.ndarray:
    params = fit._problem.layout.with_scalars(fit._fixed, scalars)
    return np.asarray(evaluate(fit._problem.density, params, fit._data.columns_and_weights))


def _can_be_fixed(hypothesis: Hypothesis) -> np.ndarray:
    """Part of a parameter whose entries are tied together is held by a constraint instead."""
    is_held, first = hypothesis.is_given, 0
    for block in hypothesis.layout.blocks:
        part = is_held[first : first + len(block.indices)]
        part &= isinstance(block.domain, Interval) or part.all()
        first += len(part)
    return is_held


def _refit(fit: Fit, hypothesis: Hypothesis, is_held: np.ndarray, target: np.ndarray) -> Fit:
    """From the estimates and by a search, since a null fit on a lower peak would exaggerate the evidence."""
    request, layout, domains = fit._request, hypothesis.layout, fit.model.params
    fixed = layout.with_scalars(fit._fixed, np.where(is_held, target, np.nan))
    own = request.constraints
    constraints = [
        *(own if isinstance(own, list | tuple) else [own] * (own is not None)),
        *hypothesis.functions,
    ]
    entries = [(block.name, index) for block in layout.blocks for index in block.indices]
    for j in np.flatnonzero(hypothesis.is_given & ~is_held):
        constraints.append(_equality(*entries[j], float(hypothesis.values[j])))
    request = request._replace(fixed=named_values(domains, fixed), constraints=constraints or None)

    blank = {name: value * np.nan for name, value in fixed.items()}
    warm = named_values(domains, layout.with_scalars(blank, np.where(is_held, np.nan, target)))
    fits, errors = [], []
    for start in (warm, None)[: 1 + bool(warm)]:
        try:
            fits.append(fit_request(request._replace(start=start)))
        except (ModelError, DataError) as error:
            errors.append(error)
    if not fits:
        raise type(errors[0])(f"The model cannot be fitted under {hypothesis}. {errors[0]}")
    fits = [each for each in fits if not swaps_labels(fit, each)] or fits
    best = max(fits, key=lambda each: (each._inference.solution.is_summit[0], each.loglik))
    return next(
        (each for each in fits if each.status == Status.OK and each.loglik > best.loglik - 1e-7), best
    )


def _equality(name: str, index: tuple[int, ...], value: float) -> Callable[[Values], Any]:
    return lambda params: params[name][index] == value


def _require_unchanged(around: Neighbourhood, free: np.ndarray, null: Fit) -> None:
    then = around.fitter.evaluate(free[None]).loglik[0]
    if abs(then - null.loglik) > CLOSE + 1e-9 * abs(then):
        raise ModelError(
            "A value that logpdf or the penalty reads from outside itself has changed since this fit, so the "
            "test would compare different models. Restore the value, or fit again."
        )
