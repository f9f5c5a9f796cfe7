"""Profile limits for a batch of fits: by the spring where a fit is regular, and otherwise by held fits."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from mlejax.inference.footholds import facing
from mlejax.inference.held import Holder
from mlejax.inference.profile import Limits, Reached, profile_limit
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
    z: np.ndarray  # the root of twice the drop there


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

    def tasks(self, rows: np.ndarray, targets: np.ndarray, z: float) -> Task:
        """In the order of an array by row, quantity and side."""
        row, target, side = (part.ravel() for part in np.meshgrid(rows, targets, [-1.0, 1.0], indexing="ij"))
        return Task(row, target, side, self.quantities.bounds[target], np.full(len(row), z))

    def limits(self, z: float, targets: np.ndarray) -> Limits:
        tasks = self.tasks(np.arange(len(self.solution.outcome)), targets, z)
        # Chi-square theory fails for whatever sits where the support meets the data.
        limits = amend(
            self._blank(tasks, Ending.FAILED).limits,
            ~self.is_at_wall(tasks),
            lambda some: self.reach(select(tasks, some)).limits,
        )
        return by_quantity(limits, len(self.solution.outcome))

    def is_at_wall(self, tasks: Task) -> np.ndarray:
        has_no_error = np.isnan(self.estimates.se[tasks.row, tasks.target])
        return (self.solution.outcome[tasks.row] == Outcome.WALL) & has_no_error

    def reach(self, tasks: Task) -> Reached:
        """Follows each profile to its own z."""
        solution, problem, (row, target, *_) = self.solution, self.fitter.problem, tasks
        is_plain = solution.is_regular & (solution.resolution == 0) & (not problem.conditions.constraints)
        is_quick = is_plain[row] & ~self.estimates.is_still[row, target]
        reached = self._blank(tasks, Ending.FAILED)
        reached = amend(reached, is_quick, lambda some: self._by_spring(select(tasks, some)))
        if problem.conditions.is_equality.any():
            is_determined = (solution.outcome[row] == Outcome.INTERIOR) & (
                self.estimates.se[row, target] == 0
            )
            point = Limits(self.estimates.value[row, target][is_determined], Ending.OWN_END)
            reached = reached._replace(limits=overwrite(reached.limits, is_determined, point))
        is_left = solution.is_summit[row] & reached.limits.is_lost
        for rounding in (False, True) if len(problem.is_wall) else (False,):
            if len(left := np.flatnonzero(is_left)):
                found = self._by_holding(select(tasks, left), rounding)
                is_news = ~found.limits.is_lost
                reached = overwrite(reached, left[is_news], select(found, is_news))
                is_left[left[is_news]] = False
        return reached

    def _blank(self, tasks: Task, ending: Ending, value: Any = np.nan) -> Reached:
        count = len(tasks.row)
        return Reached(Limits(np.full(count, value), np.full(count, ending)), self.solution.free[tasks.row])

    def _by_holding(self, tasks: Task, rounding: bool) -> Reached:
        end = np.where(tasks.side > 0, tasks.bounds[:, 1], tasks.bounds[:, 0])

        def walk(some: np.ndarray) -> Reached:
            row, target, side, _, z = select(tasks, some)
            estimates = select(self.estimates, (row, target))
            holder = facing(self.holder(row, target[:, None], rounding), estimates, side, z**2 / 8)
            directions = side[:, None] * holder.scale
            (value, ending), free = along_rays(holder, directions, z, np.ones((len(row), 1), bool))
            return Reached(Limits(np.where(ending == Ending.RANGE_END, end[some], value[:, 0]), ending), free)

        at_the_end = self._blank(tasks, Ending.RANGE_END, end)
        return amend(at_the_end, self.estimates.value[tasks.row, tasks.target] != end, walk)

    def _by_spring(self, tasks: Task) -> Reached:
        limits, free = self._search(tasks)
        # Only a function can stop short of its range. A parameter that seems to has been blocked.
        is_blocked = (limits.ending == Ending.OWN_END) & (tasks.target < len(self.quantities.layout.names))
        reached = Reached(overwrite(limits, is_blocked, Limits(np.nan, Ending.FAILED)), free)
        # A tail probability spans more powers of ten than a linear scale can. If its range is guessed from
        # its value and the profile then crosses, that is the limit whether or not the guess was right.
        if len(again := np.flatnonzero(reached.limits.is_lost & np.isinf(tasks.bounds).all(axis=1))):
            value = self.estimates.value[tasks.row[again], tasks.target[again]][:, None]
            guess = np.select([value < 0, value < 1], [[-np.inf, 0.0], [0.0, 1.0]], [0.0, np.inf])
            retried = self._search(select(tasks, again)._replace(bounds=guess))
            crossed = retried.limits.ending == Ending.CROSSED
            reached = overwrite(reached, again[crossed], select(retried, crossed))
        return reached

    def _search(self, tasks: Task) -> Reached:
        """As with fits, the slow searches are cut short and run again together."""
        fitter = self.fitter
        solution = self.solution.essentials()._replace(doubt=None)
        padded = select(solution, np.arange(len(fitter.responses)) % len(solution.outcome))
        shared = (fitter.problem, self.quantities, fitter.responses, jax.device_put(padded))
        reached = self._blank(tasks, Ending.UNFINISHED)
        for budget in _BUDGETS if fitter.plan.lanes > 1 else _BUDGETS[-1:]:
            if len(left := np.flatnonzero(reached.limits.ending == Ending.UNFINISHED)):
                found, points = over_items(
                    profile_limit, (), fitter.plan, (*shared, np.int64(budget)), *select(tasks, left)
                )
                found = self._unless_noise(found, tasks.row[left], points)
                reached = overwrite(reached, left, Reached(found, points))
        return reached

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


def by_quantity(limits: Limits, rows: int) -> Limits:
    """From a list in the order of `Profiler.tasks`, for this many fits."""
    return _snapped(Limits(*(part.reshape(rows, len(part) // (2 * rows), 2) for part in limits)))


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
