"""Restating a problem whose arithmetic, and not its likelihood, is what went wrong."""

from dataclasses import replace
from typing import Any

import numpy as np

from mlejax.likelihood.differentiation import Method
from mlejax.replication.basis import MILD_INFLATION, for_its_design, for_its_peak
from mlejax.replication.candidates import plainest
from mlejax.replication.fitter import Fitter
from mlejax.replication.search import Advice, Search, search
from mlejax.solving.maximise import set_out
from mlejax.solving.solution import Outcome, Solution
from mlejax.solving.surroundings import is_blind, just_uphill, noise_at

_MOST_FORWARD_PARAMETERS = 50  # the cost grows with the square


def search_with_remedies(
    fitter: Fitter, samples: Any, given: np.ndarray, advice: Advice | None = None
) -> tuple[Fitter, Search]:
    """The fitter that does best on these runs, and what `search` finds with it."""
    easy = None if np.isnan(given).any() else set_out(fitter, given)
    if easy and easy.is_regular.all():
        found = Search(easy, given, [easy])
    else:
        start = plainest(fitter[:1], samples, given[:1])[0]
        fitter = for_its_design(fitter, start)
        found = search(fitter, samples, given, advice=advice)
        is_unclear = (
            (found.best.outcome == Outcome.RIDGE) | found.best.has_failed | (found.best.resolution > 1e-6)
        )
        if is_unclear[0] and (rebased := for_its_design(fitter, start, MILD_INFLATION)) is not fitter:
            attempt = search(rebased, samples, given, advice=advice)
            if attempt.best.outcome[0] < Outcome.RIDGE and is_no_worse(attempt.best, found.best):
                fitter, found = rebased, attempt

    for remedy in DERIVATIVE_REMEDIES:
        with np.errstate(all="ignore"):
            remedied = remedy(fitter, found)
        if remedied is not None and is_no_worse(
            (attempt := search(remedied, samples, given, advice=advice)).best, found.best
        ):
            fitter, found = remedied, attempt
    if better := for_its_peak(fitter, found.best):
        rebased, best = better
        start = rebased.problem.into_basis(fitter.problem.out_of_basis(found.start))
        return rebased, Search(best, start, [best])
    return fitter, found


def is_no_worse(new: Solution, old: Solution) -> bool:
    is_level = new.is_summit & (new.loglik > old.loglik - 1e-4) & (new.outcome <= old.outcome)
    holds = np.where(old.is_summit, is_level, new.is_summit)
    return holds.any() and holds.sum() >= old.is_summit.sum()


def _by(fitter: Fitter, method: Method) -> Fitter:
    return replace(fitter, problem=replace(fitter.problem, method=method))


def _forward_mode(fitter: Fitter, found: Search) -> Fitter | None:
    """Reverse mode takes NaN from the branch of a where that was not chosen. And the compiler may round a
    residual afresh for each parameter, which matters where residuals have only a few digits.
    """
    problem, best = fitter.problem, found.best
    is_stuck = best.has_failed | (best.outcome == Outcome.BAD_START)
    if not (is_stuck.any() and 0 < problem.layout.size <= _MOST_FORWARD_PARAMETERS):
        return None
    would_help = best.has_failed & (noise_at(fitter, best) > 1e-7)
    if problem.uses("select_n"):
        would_help |= is_stuck & is_blind(fitter, just_uphill(best))
    return _by(fitter, Method.FORWARD) if would_help.any() else None


def _differences(fitter: Fitter, found: Search) -> Fitter | None:
    has_own_rules = fitter.problem.uses("custom_jvp_call", "custom_vjp_call", "stop_gradient")
    is_suspect = (found.best.outcome == Outcome.WRONG_HESSIAN) | (found.best.has_failed & has_own_rules)
    return _by(fitter, Method.DIFFERENCES) if is_suspect.any() else None


DERIVATIVE_REMEDIES = (_forward_mode, _differences)
