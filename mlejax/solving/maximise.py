"""A fit from a start, whatever it meets on the way."""

import numpy as np

from mlejax.solving.hardening import reach_of
from mlejax.solving.newton import MOST_ITERATIONS
from mlejax.solving.runs import Runs
from mlejax.solving.smooth import climb, explain
from mlejax.solving.softening import soft_maximum
from mlejax.solving.solution import Outcome, Solution, amend, either, select

_ITERATIONS_AMONG_SWITCHES = 100  # at a kink, Newton's method would zigzag for as long as it was let


def maximise(runs: Runs, starts: np.ndarray, trusted_iterations: int = 0) -> Solution:
    """Only the fits that need a costlier method go on to it."""
    with np.errstate(all="ignore"):
        if runs.problem.conditions.constraints:
            return _constrained(runs, starts)
        has_switches = len(runs.problem.is_wall) > 0
        maxiter = _ITERATIONS_AMONG_SWITCHES if has_switches else MOST_ITERATIONS
        stops = climb(runs, starts, trusted_iterations, maxiter=maxiter)
        for treat in (_past_switches, explain) if has_switches else (explain,):
            if len(left := np.flatnonzero(stops.has_failed)):
                treated = treat(runs[left], starts[left], select(stops, left))
                stops = amend(stops, stops.has_failed, lambda _: treated)  # noqa: B023
        return stops


def _past_switches(runs: Runs, starts: np.ndarray, stops: Solution) -> Solution:
    reach = reach_of(runs, stops)
    is_stuck = runs.gauge(stops.free, reach)[1].any(axis=1)
    # A barrier needs room, so begin a little way back towards the start.
    back = starts - stops.free
    points = stops.free + 0.1 * back / np.max(np.abs(back) / reach, axis=1, keepdims=True, initial=1.0)
    points = np.where(np.isfinite(runs.evaluate(points).loglik)[:, None], points, stops.free)

    for rounding in (1.0, 1e-3):  # wide rounding can merge this peak into a lower one
        if len(some := np.flatnonzero(is_stuck)):
            found, before = soft_maximum(runs[some], points[some], rounding), select(stops, some)
            is_higher = found.is_summit & (found.loglik > before.loglik - 1e-6)
            found = either(is_higher, found, before)
            # No switch was to blame after all, so the plain climb has the last word.
            found = amend(found, found.is_regular, lambda few: climb(runs[some[few]], found.free[few]))  # noqa: B023
            stops = amend(stops, is_stuck, lambda _: found)  # noqa: B023
            is_stuck[some] = ~is_higher
    return stops


def _constrained(runs: Runs, starts: np.ndarray) -> Solution:
    """Inequalities that hold by themselves change nothing, so the first attempt goes without them."""
    problem = runs.problem
    found = soft_maximum(runs, starts, rounding=0.0, inequalities=False)
    for rounding in [0.0] * (not problem.conditions.is_equality.all()) + [1.0] * (len(problem.is_wall) > 0):
        is_left = ~found.is_summit
        found = amend(found, is_left, lambda some: soft_maximum(runs[some], starts[some], rounding))  # noqa: B023
    return found
