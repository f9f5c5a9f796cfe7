"""Fitting from several starts, and keeping the highest summit."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mlejax.likelihood.switches import has_thresholds
from mlejax.replication.candidates import guessed, is_shallow, jolted, scanned
from mlejax.replication.fitter import Fitter
from mlejax.solving.maximise import maximise, see_through, set_out
from mlejax.solving.solution import Outcome, Solution, amend, either, overwrite, select

SAME_MAXIMUM = 1e-6  # log-likelihoods closer than this belong to one maximum
_FIRST, _SECOND = 4, 24  # runs after each round
_SECOND_IF_LARGE, _LARGE = 8, 2000  # numbers in the density's largest array
_MOST_SCANS = 3
_CLOSE = 5.0  # a lower maximum this near in log-likelihood hints at more, and at a higher one
_NO_HEIGHT = -1e300


class Search(NamedTuple):
    best: Solution
    start: np.ndarray  # that led to it
    attempts: list[Solution]  # every one that was made, for whichever run


def search(fitter: Fitter, samples: Any, given: np.ndarray, trusted_iterations: int = 0) -> Search:
    """Each run's best summit. `given` holds starts in the layout's coordinates, with NaN for none.

    Starts are guessed from `samples`, which has a row for each of the fitter's responses.
    """
    if np.isnan(given).any():
        return _from_guesses(fitter, guessed(fitter, samples, given), np.isnan(given).any(axis=0))

    starts = fitter.problem.into_basis(given)
    own = maximise(fitter, starts, trusted_iterations)
    attempts = [own]

    def rescue(some: np.ndarray) -> tuple[Solution, np.ndarray]:
        held = _entry(fitter, select(own, some), starts[some])
        guesses, contest = guessed(fitter[some], samples, np.nan * given[some]), Contest(fitter[some], held)
        others = np.hstack([guesses[:, :2], jolted(fitter, given[some]), guesses[:, 2:]])
        # A slope to infinity is costly to follow, so first see whether anything higher is in sight.
        glances = np.concatenate(others[:, :_FIRST])
        heights = (
            fitter[np.repeat(some, _FIRST)].optimise(glances, maxiter=50, tol=1e-3, certify=False).loglik
        )
        is_beaten = heights.reshape(-1, _FIRST).max(axis=1) > held.solution.loglik + 1e-3
        is_open = is_beaten | (held.solution.outcome != Outcome.RUNAWAY)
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


def _from_guesses(fitter: Fitter, guesses: np.ndarray, is_free: np.ndarray) -> Search:
    """One round is enough if it agrees on a clear peak, and two if they reach their best summit twice."""
    problem, contest = fitter.problem, Contest(fitter)
    agrees, is_rugged = contest.enter(np.ones(len(guesses), bool), guesses[:, :_FIRST])
    is_jagged = has_thresholds(problem.density, problem.layout)
    is_rugged |= is_jagged | is_shallow(fitter, contest.best.solution)
    is_plain = agrees & ~is_rugged & (contest.best.solution.outcome == Outcome.INTERIOR)

    is_large = max(np.prod(slot.shape) for slot in problem.density.graph.types) > _LARGE
    second, first_merit = _SECOND_IF_LARGE if is_large else _SECOND, contest.best.merit
    agrees_again, has_rival = contest.enter(~is_plain, guesses[:, _FIRST:second])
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
        contest.enter(is_rugged, overwrite(np.zeros((len(guesses), *peaks.shape[1:])), is_rugged, peaks))
        is_rugged &= contest.best.merit > before.merit
    return Search(*contest.best[:2], contest.attempts)


class Entry(NamedTuple):
    solution: Solution
    start: np.ndarray
    merit: np.ndarray


@dataclass
class Contest:
    """The best entry so far for each of a fitter's runs."""

    fitter: Fitter
    best: Any = None
    attempts: list[Solution] = field(default_factory=list)

    def enter(self, which: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Tries each run's starts, if it is one of `which`.

        Says for each whether the best summit has now been reached twice, and whether any reached a close rival.
        """
        agrees, has_rival = np.zeros((2, len(which)), bool)
        runs, tries = np.flatnonzero(which), starts.shape[1]
        if not len(runs):
            return agrees, has_rival
        starts = starts[runs].reshape(len(runs) * tries, -1)
        entries = _entry(self.fitter, self._maximise(runs, tries, starts), starts)
        self.attempts.append(entries.solution)

        merit, resolution, is_summit = (
            part.reshape(len(runs), tries)
            for part in (entries.merit, entries.solution.resolution, entries.solution.is_summit)
        )
        first_best = (merit >= merit.max(axis=1, keepdims=True) - SAME_MAXIMUM).argmax(axis=1)
        winners = select(entries, np.arange(len(runs)) * tries + first_best)
        if self.best is None:
            self.best, was_level = winners, np.zeros(len(runs), bool)
        else:
            wins = winners.merit > self.best.merit[runs] + SAME_MAXIMUM
            was_level = self.best.solution.is_summit[runs] & (winners.merit < self.best.merit[runs] + 1e-3)
            self.best = overwrite(self.best, runs[wins], select(winners, wins))

        shortfall = self.best.merit[runs, None] - merit - resolution
        close = np.where(self.best.solution.outcome[runs, None] == Outcome.INTERIOR, _CLOSE, np.inf)
        is_there = np.abs(
            entries.solution.loglik.reshape(merit.shape) - self.best.solution.loglik[runs, None]
        )
        agrees[runs] = (is_there <= 1e-3 + self.best.solution.resolution[runs, None]).sum(
            axis=1
        ) + was_level > 1
        agrees[runs] &= self.best.solution.is_summit[runs]
        has_rival[runs] = (is_summit & (shortfall > 1e-3) & (shortfall < close)).any(axis=1)
        return agrees, has_rival

    def _maximise(self, runs: np.ndarray, tries: int, starts: np.ndarray) -> Solution:
        """A climb that failed below a known summit is not worth a diagnosis, unless a kink held it back."""
        fitter = self.fitter[np.repeat(runs, tries)]
        stops = set_out(fitter, starts)
        bar = np.where(stops.is_regular, stops.loglik + 1e-3, -np.inf).reshape(-1, tries).max(axis=1)
        is_kinked = has_thresholds(fitter.problem.density, fitter.problem.layout)
        if self.best is not None:
            known = select(self.best.solution, runs)
            bar = np.maximum(bar, np.where(known.is_summit, known.loglik + known.resolution + 1e-3, -np.inf))
            is_kinked |= known.is_summit & known.blamed.any(axis=1)
        is_promising = stops.loglik > np.repeat(bar - _CLOSE * is_kinked, tries)
        return see_through(fitter, starts, stops, stops.has_failed & is_promising)


def _entry(fitter: Fitter, solution: Solution, starts: np.ndarray) -> Entry:
    """The merit is the height, where that can be believed. Of two that are level, the more regular leads."""
    outcome = solution.outcome
    # A run that stalled near its start is at a real height. One that went far may be lost in rounding.
    is_near = (np.abs(solution.free - starts) * fitter.problem.layout.is_logarithmic < 12).all(axis=1)
    is_short = is_near & solution.has_failed & (outcome != Outcome.ROUGH)
    is_short &= not fitter.problem.conditions.constraints
    handicap = np.where(is_short, 0.05, solution.resolution + 1e-5 * outcome * (outcome > Outcome.BOUNDARY))
    merit = np.where(solution.is_summit | is_short, solution.loglik - handicap, _NO_HEIGHT * (1 + outcome))
    return Entry(solution, starts, merit)
