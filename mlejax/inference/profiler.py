"""Profile limits for a batch of fits: by the spring where a fit is regular, and otherwise by held fits."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from mlejax.inference.footholds import facing
from mlejax.inference.held import Holder
from mlejax.inference.profile import Limits, profile_limit
from mlejax.inference.profile_search import MOST_ITERATIONS, Ending
from mlejax.inference.quantities import Quantities
from mlejax.inference.rays import along_rays
from mlejax.inference.wald import Estimates
from mlejax.replication.batches import over_items
from mlejax.replication.fitter import Fitter
from mlejax.solving.solution import Outcome, Solution, amend, overwrite, select
from mlejax.solving.surroundings import noise_at

_BUDGETS = (6, 20, 80, MOST_ITERATIONS)


class Task(NamedTuple):
    """Limits that are wanted."""

    row: np.ndarray
    target: np.ndarray
    side: np.ndarray  # -1 for the lower, +1 for the upper
    bounds: np.ndarray


@dataclass(frozen=True)
class Profiler:
    fitter: Fitter
    solution: Solution
    quantities: Quantities
    estimates: Estimates

    def holder(self, rows: np.ndarray, targets: np.ndarray, rounding: bool = False) -> Holder:
        """For fits of these rows that hold the quantities at the positions `targets`."""
        summit = select(self.solution, rows)
        is_rough = summit.blamed.any(axis=1) | rounding
        return Holder.of(self.fitter[rows], summit, self.quantities, targets, is_rough)

    def limits(self, z: float, targets: np.ndarray) -> Limits:
        solution, problem = self.solution, self.fitter.problem
        count = len(solution.outcome)
        grid = np.meshgrid(np.arange(count), targets, [-1.0, 1.0], indexing="ij")
        row, target, side = (part.ravel() for part in grid)
        tasks = Task(row, target, side, self.quantities.bounds[target])
        limits = Limits(np.full(len(row), np.nan), np.full(len(row), Ending.FAILED))

        is_plain = solution.is_regular & (solution.resolution == 0) & (not problem.conditions.constraints)
        is_quick = is_plain[row] & ~self.estimates.is_still[row, target]
        limits = amend(limits, is_quick, lambda some: self._by_spring(z, select(tasks, some)))
        if problem.conditions.is_equality.any():
            is_determined = (solution.outcome[row] == Outcome.INTERIOR) & (
                self.estimates.se[row, target] == 0
            )
            point = self.estimates.value[row, target][is_determined]
            limits = overwrite(limits, is_determined, Limits(point, Ending.OWN_END))
        is_left = solution.is_summit[row] & limits.is_lost
        if is_left.any():
            # Chi-square theory fails for whatever sits where the support meets the data.
            is_left &= (solution.outcome[row] != Outcome.WALL) | ~np.isnan(self.estimates.se[row, target])
        for rounding in (False, True) if len(problem.is_wall) else (False,):
            if len(left := np.flatnonzero(is_left)):
                found = self._by_holding(z, select(tasks, left), rounding)
                is_news = ~found.is_lost
                limits = overwrite(limits, left[is_news], select(found, is_news))
                is_left[left[is_news]] = False
        return _snapped(Limits(*(part.reshape(count, len(targets), 2) for part in limits)))

    def _by_holding(self, z: float, tasks: Task, rounding: bool) -> Limits:
        end = np.where(tasks.side > 0, tasks.bounds[:, 1], tasks.bounds[:, 0])

        def walk(some: np.ndarray) -> Limits:
            row, target, side, _ = select(tasks, some)
            estimates = select(self.estimates, (row, target))
            holder = facing(self.holder(row, target[:, None], rounding), estimates, side, z**2 / 8)
            value, ending = along_rays(holder, side[:, None] * holder.scale, z, np.ones((len(row), 1), bool))
            return Limits(np.where(ending == Ending.RANGE_END, end[some], value[:, 0]), ending)

        at_the_end = Limits(end, np.full(len(end), Ending.RANGE_END))
        return amend(at_the_end, self.estimates.value[tasks.row, tasks.target] != end, walk)

    def _by_spring(self, z: float, tasks: Task) -> Limits:
        limits = self._search(z, tasks)
        # Only a function can stop short of its range. A parameter that seems to has been blocked.
        is_blocked = (limits.ending == Ending.OWN_END) & (tasks.target < len(self.quantities.layout.names))
        limits = overwrite(limits, is_blocked, Limits(np.nan, Ending.FAILED))
        # A tail probability spans more powers of ten than a linear scale can. If its range is guessed from
        # its value and the profile then crosses, that is the limit whether or not the guess was right.
        if len(again := np.flatnonzero(limits.is_lost & np.isinf(tasks.bounds).all(axis=1))):
            value = self.estimates.value[tasks.row[again], tasks.target[again]][:, None]
            guess = np.select([value < 0, value < 1], [[-np.inf, 0.0], [0.0, 1.0]], [0.0, np.inf])
            retried = self._search(z, select(tasks, again)._replace(bounds=guess))
            crossed = retried.ending == Ending.CROSSED
            limits = overwrite(limits, again[crossed], select(retried, crossed))
        return limits

    def _search(self, z: float, tasks: Task) -> Limits:
        """As with fits, the slow searches are cut short and run again together."""
        fitter = self.fitter
        solution = self.solution.essentials()._replace(doubt=None)
        padded = select(solution, np.arange(len(fitter.responses)) % len(solution.outcome))
        shared = (fitter.problem, self.quantities, fitter.responses, jax.device_put(padded), np.float64(z))
        limits = Limits(np.full(len(tasks.row), np.nan), np.full(len(tasks.row), Ending.UNFINISHED))
        for budget in _BUDGETS if fitter.plan.lanes > 1 else _BUDGETS[-1:]:
            if len(left := np.flatnonzero(limits.ending == Ending.UNFINISHED)):
                found, points = over_items(
                    profile_limit, (), fitter.plan, (*shared, np.int64(budget)), *select(tasks, left)
                )
                limits = overwrite(limits, left, self._unless_noise(found, tasks.row[left], points))
        return limits

    def _unless_noise(self, limits: Limits, rows: np.ndarray, points: np.ndarray) -> Limits:
        """A higher likelihood that is only rounding noise is no better maximum."""

        is_log = self.fitter.problem.layout.is_logarithmic

        def judge(some: np.ndarray) -> np.ndarray:
            fitter = self.fitter[rows[some]]
            there = fitter.evaluate(points[some])
            is_real = there.loglik - self.solution.loglik[rows[some]] > 100 * noise_at(fitter, there)
            travel = np.abs(there.free - self.solution.free[rows[some]])[:, is_log]
            is_real &= (travel < 12).all(axis=1)  # further out, even the noise may have been rounded away
            return np.where(is_real, Ending.BETTER_MAXIMUM, Ending.FAILED)

        return limits._replace(ending=amend(limits.ending, limits.ending == Ending.BETTER_MAXIMUM, judge))


def _snapped(limits: Limits) -> Limits:
    """An edge is only approached, so a square would end at 1e-13, and leave out a true 0.

    One that is a round number to within the search's accuracy is taken to be that number.
    """
    values = limits.value.copy()
    for *interval, side in np.argwhere(limits.ending == Ending.OWN_END):
        edge, other = values[*interval, side], values[*interval, 1 - side]
        width = abs(other - edge) if np.isfinite(other) else max(abs(edge), 1e-6)
        for candidate in (0.0, float(f"{edge:.3g}")):
            if abs(candidate - edge) < 1e-5 * width:
                values[*interval, side] = candidate
                break
    return limits._replace(value=values)
