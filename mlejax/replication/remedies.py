"""Restating a problem whose arithmetic, and not its likelihood, is what went wrong."""

from collections.abc import Callable
from dataclasses import replace

import jax
import numpy as np

from mlejax.likelihood.differentiation import Method
from mlejax.likelihood.problem import Problem
from mlejax.replication.fitter import Fitter
from mlejax.replication.search import Search
from mlejax.solving.solution import Outcome
from mlejax.solving.spectra import root_diagonal

_MOST_INFLATION = 1e8  # of a variance by collinearity; a standard error keeps 8 digits
_ROUNDING = 1e-15  # in an eigenvalue
_MOST_FORWARD_PARAMETERS = 50  # the cost grows with the square


def with_remedies(fitter: Fitter, fit: Callable[[Fitter], Search]) -> tuple[Fitter, Search]:
    """The fitter that does best on these runs, and what it found."""
    found = fit(fitter)
    for remedy in (_forward_mode, _differences, _new_basis):
        with np.errstate(all="ignore"):
            problem = remedy(fitter, found)
        if problem is not None:
            remedied = replace(fitter, problem=problem)
            if _improves(attempt := fit(remedied), found, remedy is _new_basis):
                fitter, found = remedied, attempt
    return fitter, found


def _improves(attempt: Search, found: Search, is_more_exact: bool) -> bool:
    new, old = attempt.best, found.best
    is_level, is_higher = new.loglik > old.loglik - 1e-4, new.loglik > old.loglik + 1e-4
    is_better = new.is_summit & (~old.is_summit | is_higher | (is_level & (new.outcome < old.outcome)))
    is_better |= new.is_regular & is_level & is_more_exact
    is_worse = old.is_summit & ~(new.is_summit & is_level)
    return is_better.sum() > is_worse.sum()


def _forward_mode(fitter: Fitter, found: Search) -> Problem | None:
    """Reverse mode takes NaN from the branch of a where that was not chosen."""
    problem, outcome = fitter.problem, found.best.outcome
    has_where = any(step.name == "select_n" for step in problem.density.graph.steps)
    is_stuck = (outcome == Outcome.STALLED) | (outcome == Outcome.BAD_START)
    if not (has_where and is_stuck.any() and 0 < problem.layout.size <= _MOST_FORWARD_PARAMETERS):
        return None
    # A stall of this kind has a finite value, and no derivatives, just uphill.
    score, free = (
        found.best.score,
        np.where((outcome == Outcome.STALLED)[:, None], found.best.free, found.start),
    )
    uphill = free + np.nan_to_num(1e-3 * np.sign(score) / root_diagonal(found.best.information))
    is_blind = np.isfinite(fitter.logliks(uphill)) & (fitter.evaluate(uphill).outcome == Outcome.BAD_START)
    return replace(problem, method=Method.FORWARD) if (is_stuck & is_blind).any() else None


def _differences(fitter: Fitter, found: Search) -> Problem | None:
    is_wrong = found.best.has_failed & fitter.problem.has_own_derivatives
    is_wrong |= found.best.outcome == Outcome.WRONG_HESSIAN
    return replace(fitter.problem, method=Method.DIFFERENCES) if is_wrong.any() else None


def _new_basis(fitter: Fitter, found: Search) -> Problem | None:
    """Coordinates in which the linear parameters are uncorrelated, for covariates that are far from centred.

    The information squares a design's condition number, so it takes two passes to resolve one. The second
    also tells a design that is nearly singular from one that is, whose ridge is left as it was.
    """
    problem, best, linear = fitter.problem, found.best, fitter.problem.layout.linear
    inflation = (best.curvature * best.cov.diagonal(axis1=1, axis2=2))[:, linear]
    is_suspect = np.where(best.is_regular, (inflation > _MOST_INFLATION).any(axis=1), True)
    is_suspect &= best.outcome != Outcome.BAD_START
    if len(linear) < 2 or not is_suspect.any():
        return None
    first = int(is_suspect.argmax())
    point = (best.free if best.is_regular[first] else found.start)[first : first + 1]

    def information(problem: Problem) -> np.ndarray:
        there = replace(fitter[first : first + 1], problem=problem).evaluate(problem.into_basis(point))
        return there.information[0][np.ix_(linear, linear)]

    matrix = information(problem)
    scale = root_diagonal(matrix)
    values, vectors = np.linalg.eigh(matrix / scale / scale[:, None])
    if np.abs(values).min() > 1 / _MOST_INFLATION or not np.diag(matrix).all():
        return None
    basis = (vectors / np.sqrt(np.maximum(np.abs(values), _ROUNDING))) @ vectors.T / scale[:, None]

    weak = np.count_nonzero(np.abs(values) <= 1 / _MOST_INFLATION)
    values, vectors = np.linalg.eigh(information(replace(problem, basis=jax.device_put(basis))))
    is_singular = np.abs(values) < 1e-11
    if np.count_nonzero(is_singular) >= weak:
        return None
    factors = np.where(is_singular, np.sqrt(_ROUNDING), np.abs(values) ** -0.5)
    return replace(problem, basis=jax.device_put(basis @ (vectors * factors) @ vectors.T))
