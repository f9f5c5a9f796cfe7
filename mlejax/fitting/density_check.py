"""Catching a density that was given in place of its log."""

from dataclasses import replace

import numpy as np

from mlejax.errors import ModelError
from mlejax.fitting.terms import evaluate, has_negative_term
from mlejax.modelling.data import Data
from mlejax.modelling.model import Model
from mlejax.replication.fitter import Fitter
from mlejax.simulation.rows import row_densities
from mlejax.solving.solution import Outcome, Solution
from mlejax.variates.cells import TooManyCellsError
from mlejax.variates.table import NotNormalisedError, normalised_cells

_USE_THE_LOG = "Return its log: use logpdf or logpmf in place of pdf or pmf."
_MOST_CHECKED = 8  # parameters


def could_be_a_density(fitter: Fitter, loglik: float) -> bool:
    """A total that is negative has a negative term, unless a penalty made it so."""
    return bool(fitter.problem.conditions.penalty) or not loglik < 0


def refuse_a_density(model: Model, data: Data, fitter: Fitter, start: np.ndarray) -> None:
    """A density in place of its log has a maximum near the right one, with wrong standard errors."""
    if model.support is None or data.rows is None or has_negative_term(fitter, start):
        return
    if (rows := row_densities(model, fitter.problem, data.rows, evaluate(fitter, start)[1])) is None:
        return
    if any((np.isfinite(terms) & (terms < 0)).any() for _, terms in rows.probes()):
        return
    classes = rows.classes(rows.likely_probes()[1])
    commonest = np.bincount(classes).argmax()
    densities = rows.densities(classes)
    as_log = replace(
        densities, log_density=lambda which, x: np.log(densities.log_density(which + commonest, x).clip(0))
    )
    try:
        normalised_cells(as_log, rows.landmarks(np.flatnonzero(classes == commonest)[:1]), persist=False)
    except (NotNormalisedError, TooManyCellsError):
        return
    raise ModelError(
        f"logpdf returns a density, not a log-density: it is never negative, and its own integral over "
        f"{model.support} is 1. {_USE_THE_LOG}"
    )


def looks_like_a_density(fitter: Fitter, solution: Solution) -> list[str]:
    """The same mistake, where no integral could show it. A warning, if there is cause for one."""
    free = solution.free
    if not len(free) or solution.loglik < 0 or has_negative_term(fitter, free):
        return []
    is_regular = solution.outcome == Outcome.INTERIOR
    sizes = np.sqrt(np.diag(solution.cov)) if is_regular else np.abs(free) + 1
    steps = np.diag(sizes)[:_MOST_CHECKED]
    # A log-likelihood soon turns negative away from its maximum. A density never does.
    if any(
        (evaluate(fitter, free + k * step)[0] < 0).any()
        for k in (1e3, -1e3, 30, -30, 3, -3)
        for step in steps
    ):
        return []
    if is_regular and fitter.problem.density.result_types.shape:
        scores = [
            (evaluate(fitter, free + 1e-3 * step)[0] - evaluate(fitter, free - 1e-3 * step)[0]) / 2e-3
            for step in steps
        ]
        ratios = np.sum(np.square(scores), axis=1) / (steps**2 @ solution.curvature)
        if np.all((ratios > 1 / 2) & (ratios < 2)):
            return []
    return [
        "logpdf is never negative, even far from the estimate, so it seems to return a density, not a "
        f"log-density. If so, these estimates and standard errors are wrong. {_USE_THE_LOG} "
        "If it returns minus the log-likelihood, as a minimiser would want, change its sign."
    ]
