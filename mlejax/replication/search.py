"""Fitting from several starts, and keeping the highest summit."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mlejax.likelihood.switches import has_thresholds
from mlejax.replication.candidates import guessed, guessed_by_covariates, is_shallow, jolted, scanned
from mlejax.replication.contest import Contest, Discount, Entry
from mlejax.replication.fitter import Fitter
from mlejax.solving.maximise import maximise
from mlejax.solving.solution import Outcome, Solution, amend, either, overwrite, select

_FIRST, _SECOND = 4, 24  # runs after each round
_SECOND_IF_LARGE, _LARGE = 8, 2000  # numbers in the density's largest array
_MOST_SCANS = 3
_ADVISED, _ADVISED_IF_LARGE = (0, 32, 96), (0, 8, 32, 96)  # a model's own starts, after each round


class Advice(NamedTuple):
    """What a model with many maxima can tell a search."""

    starts: Callable[[Fitter, range], np.ndarray]  # those of these numbers for each run, tried before guesses
    discount: Discount | None


class Search(NamedTuple):
    best: Solution
    start: np.ndarray  # that led to it
    attempts: list[Solution]  # every one that was made, for whichever run


def search(
    fitter: Fitter, samples: Any, given: np.ndarray, trusted_iterations: int = 0, advice: Advice | None = None
) -> Search:
    """Each run's best summit. `given` holds starts in the layout's coordinates, with NaN for none.

    Starts are guessed from `samples`, which has a row for each of the fitter's responses.
    """
    if np.isnan(given).any():
        with np.errstate(invalid="ignore"):  # where no start is usable, heights are infinite
            return _from_guesses(fitter, samples, given, advice)

    starts = fitter.problem.into_basis(given)
    own = maximise(fitter, starts, trusted_iterations)
    attempts = [own]

    def rescue(some: np.ndarray) -> tuple[Solution, np.ndarray]:
        held = Entry.of(fitter, select(own, some), starts[some])
        guesses, contest = guessed(fitter[some], samples, np.nan * given[some]), Contest(fitter[some], held)
        others = np.hstack([guesses[:, :2], jolted(fitter, given[some]), guesses[:, 2:]])
        # A slope to infinity is costly to follow, so first see whether anything higher is in sight.
        glances, runs = np.concatenate(others[:, :_FIRST]), fitter[np.repeat(some, _FIRST)]
        heights = runs.optimise(glances, maxiter=50, tol=1e-3, certify=False).loglik
        is_beaten = heights.reshape(-1, _FIRST).max(axis=1) > held.solution.loglik + 1e-3
        is_open = is_beaten | (held.solution.outcome != Outcome.RUNAWAY)
        if advice:
            contest.discount = advice.discount
            _from_advice(contest, is_open, advice)
        has_rival = contest.enter(is_open, others[:, :_FIRST])[1]
        contest.enter(has_rival | ~contest.best.solution.is_summit, others[:, _FIRST:_SECOND])
        attempts.extend(contest.attempts)
        # A height that is real is not given up for a lower one. One that was rounding noise has a limit.
        found = contest.best.solution
        is_lower = (found.loglik < held.solution.loglik - 0.05) & (found.resolution == 0)
        return either(is_lower, held, contest.best)[:2]

    # A start is honoured if it leads to a peak. A plateau or a dead end may just be the start's fault.
    is_astray = own.has_failed | (own.outcome == Outcome.RIDGE) | (own.outcome == Outcome.RUNAWAY)
    return Search(*amend((own, starts), is_astray, rescue), attempts)


def _from_advice(contest: Contest, which: np.ndarray, advice: Advice) -> None:
    """Rounds go on until one reaches its best summit twice. With many rows, a short one may settle it."""
    for first, last in pairwise(_ADVISED_IF_LARGE if _is_large(contest.fitter) else _ADVISED):
        if which.any():
            starts = advice.starts(contest.fitter[which], range(first, last))
            agrees, has_rival = contest.enter(which, _for_all(starts, which))
            is_clear = ~has_rival & (contest.best.solution.outcome == Outcome.INTERIOR)
            which = which & ~(agrees & (is_clear | (last >= _ADVISED[1])))


def _is_large(fitter: Fitter) -> bool:
    return max(math.prod(slot.shape) for slot in fitter.problem.density.graph.types) > _LARGE


def _from_guesses(fitter: Fitter, samples: Any, given: np.ndarray, advice: Advice | None) -> Search:
    """One round is enough if it agrees on a clear peak, and two if they reach their best summit twice."""
    problem, contest, guesses = fitter.problem, Contest(fitter), guessed(fitter, samples, given)
    is_free, everyone = np.isnan(given).any(axis=0), np.ones(len(guesses), bool)
    if advice:
        contest.discount = advice.discount
        _from_advice(contest, everyone, advice)
    agrees, is_rugged = contest.enter(everyone, guesses[:, :_FIRST])
    is_jagged = has_thresholds(problem.density, problem.layout)
    is_rugged |= is_jagged | is_shallow(fitter, contest.best.solution)
    is_plain = agrees & ~is_rugged & (contest.best.solution.outcome == Outcome.INTERIOR)
    is_plain &= not (advice and problem.covariates)  # its starts know nothing of slopes that a user wrote

    second, first_merit = _SECOND_IF_LARGE if _is_large(fitter) else _SECOND, contest.best.merit
    agrees_again, has_rival = contest.enter(~is_plain, guesses[:, _FIRST:second])
    if not is_plain.all():
        others = guessed_by_covariates(fitter[~is_plain], samples, given[~is_plain])[:, : 2 * second]
        agrees_too, has_another = contest.enter(~is_plain, _for_all(others, ~is_plain))
        agrees_again, has_rival = agrees_again | agrees_too, has_rival | has_another
    agrees = agrees_again | (agrees & (contest.best.merit < first_merit + 1e-3))
    is_rugged |= has_rival
    is_doubtful = ~agrees | (is_rugged & (contest.best.solution.outcome != Outcome.INTERIOR))
    is_rugged |= contest.enter(is_jagged | is_doubtful, guesses[:, second:])[1]

    for _ in range(_MOST_SCANS):
        before = contest.best
        is_rugged &= before.solution.is_summit
        if not is_rugged.any():
            break
        peaks = scanned(fitter[is_rugged], before.solution.free[is_rugged], guesses[is_rugged], is_free)
        contest.enter(is_rugged, _for_all(peaks, is_rugged))
        is_rugged &= contest.best.merit > before.merit
    return Search(contest.best.solution, contest.best.start, contest.attempts)


def _for_all(starts: np.ndarray, which: np.ndarray) -> np.ndarray:
    return overwrite(np.zeros((len(which), *starts.shape[1:])), which, starts)
