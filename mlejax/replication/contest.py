"""Runs from several starts, compared."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mlejax.likelihood.switches import has_thresholds
from mlejax.replication.fitter import Fitter
from mlejax.solving.maximise import see_through, set_out
from mlejax.solving.solution import Outcome, Solution, overwrite, select

SAME_MAXIMUM = 1e-6  # log-likelihoods closer than this belong to one maximum
_LEVEL = 1e-3  # as close as two runs that stopped short of one summit need be
_CLOSE = 5.0  # a lower maximum this near in log-likelihood hints at more, and at a higher one
_NO_HEIGHT = -1e300

Discount = Callable[[Fitter, np.ndarray], np.ndarray]  # of a height that may be spurious, at each run's point


class Entry(NamedTuple):
    solution: Solution
    start: np.ndarray
    merit: np.ndarray

    @classmethod
    def of(cls, fitter: Fitter, solution: Solution, starts: np.ndarray) -> "Entry":
        """The merit is the height, if that can be believed. Of two that are level, the more regular leads."""
        outcome, problem = solution.outcome, fitter.problem
        # A run that stalled near its start is at a real height. One that went far may be lost in rounding.
        is_near = (np.abs(solution.free - starts) * problem.layout.is_logarithmic < 12).all(axis=1)
        is_short = (
            is_near & solution.has_failed & (outcome != Outcome.ROUGH) & (not problem.conditions.constraints)
        )
        handicap = np.where(is_short, 0.05, solution.resolution + 1e-5 * outcome * ~solution.is_regular)
        merit = np.where(
            solution.is_summit | is_short, solution.loglik - handicap, _NO_HEIGHT * (1 + outcome)
        )
        return cls(solution, starts, merit)


@dataclass
class Contest:
    """The best entry so far for each of a fitter's runs."""

    fitter: Fitter
    best: Any = None
    discount: Discount | None = None
    attempts: list[Solution] = field(default_factory=list)

    def enter(self, which: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Tries each run's starts, if it is one of `which`.

        Says for each whether the best summit has now been reached twice, and whether it has a close rival.
        """
        agrees, has_rival = np.zeros((2, len(which)), bool)
        runs, tries = np.flatnonzero(which), starts.shape[1]
        if not len(runs) * tries:
            return agrees, has_rival
        starts = starts[runs].reshape(len(runs) * tries, -1)
        entries = Entry.of(self.fitter, self._maximise(runs, tries, starts), starts)
        self.attempts.append(entries.solution)
        if self.discount:
            discounts = self.discount(self.fitter[np.repeat(runs, tries)], entries.solution.free)
            entries = entries._replace(merit=entries.merit - discounts)

        merit = entries.merit.reshape(len(runs), tries)
        first_best = (merit >= merit.max(axis=1, keepdims=True) - SAME_MAXIMUM).argmax(axis=1)
        winners = select(entries, np.arange(len(runs)) * tries + first_best)
        earlier = np.full(len(runs), -np.inf)
        if self.best is None:
            self.best = winners
        else:
            wins, earlier = (
                winners.merit > self.best.merit[runs] + SAME_MAXIMUM,
                self.best.solution.loglik[runs],
            )
            self.best = overwrite(self.best, runs[wins], select(winners, wins))

        # With no summit in sight, a spike says more than a stall does.
        is_spike = entries.solution.outcome.reshape(merit.shape) == Outcome.UNBOUNDED
        says_more = self.best.solution.has_failed[runs] & is_spike.any(axis=1)
        spikes = select(entries, (np.arange(len(runs)) * tries + is_spike.argmax(axis=1))[says_more])
        self.best = overwrite(
            self.best, runs[says_more], spikes._replace(merit=self.best.merit[runs[says_more]])
        )

        leader, found = select(self.best.solution, runs), entries.solution
        with np.errstate(invalid="ignore"):
            drops = leader.loglik[:, None] - np.column_stack([found.loglik.reshape(merit.shape), earlier])
        level = (
            _LEVEL + leader.resolution[:, None] + found.resolution.reshape(merit.shape).max(axis=1)[:, None]
        )
        close = np.where(leader.outcome == Outcome.INTERIOR, _CLOSE, np.inf)[:, None]
        is_rival = found.is_summit.reshape(merit.shape) & (drops[:, :-1] > level) & (drops[:, :-1] < close)
        agrees[runs] = leader.is_summit & ((np.abs(drops) <= level).sum(axis=1) > 1)
        has_rival[runs] = is_rival.any(axis=1)
        return agrees, has_rival

    def _maximise(self, runs: np.ndarray, tries: int, starts: np.ndarray) -> Solution:
        """A climb that failed below a known summit is not worth a diagnosis, unless a kink held it back."""
        fitter = self.fitter[np.repeat(runs, tries)]
        stops = set_out(fitter, starts)
        bar = np.where(stops.is_regular, stops.loglik + _LEVEL, -np.inf).reshape(-1, tries).max(axis=1)
        is_kinked = has_thresholds(fitter.problem.density, fitter.problem.layout)
        if self.best is not None:
            known = select(self.best.solution, runs)
            bar = np.maximum(
                bar, np.where(known.is_summit, known.loglik + known.resolution + _LEVEL, -np.inf)
            )
            is_kinked |= known.is_summit & known.blamed.any(axis=1)
        is_promising = stops.loglik > np.repeat(bar - _CLOSE * is_kinked, tries)
        return see_through(fitter, starts, stops, stops.has_failed & is_promising)
