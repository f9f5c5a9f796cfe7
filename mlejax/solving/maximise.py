"""A fit from a start, whatever it meets on the way."""

import numpy as np

from mlejax.solving.newton import MOST_ITERATIONS
from mlejax.solving.runs import Runs
from mlejax.solving.smooth import climb, explain
from mlejax.solving.softening import soft_maximum
from mlejax.solving.solution import Solution, amend, overwrite, select
from mlejax.solving.surroundings import noise_at, reach_of

_ITERATIONS_AMONG_SWITCHES = 100  # at a kink, Newton's method would zigzag for as long as it was let


def maximise(runs: Runs, starts: np.ndarray, trusted_iterations: int = 0) -> Solution:
    stops = set_out(runs, starts, trusted_iterations)
    return see_through(runs, starts, stops, stops.has_failed)


def set_out(runs: Runs, starts: np.ndarray, trusted_iterations: int = 0) -> Solution:
    """All that a regular fit needs."""
    with np.errstate(all="ignore"):
        if runs.problem.conditions.constraints:
            return _constrained(runs, starts)
        maxiter = _ITERATIONS_AMONG_SWITCHES if len(runs.problem.is_wall) else MOST_ITERATIONS
        return climb(runs, starts, trusted_iterations, maxiter=maxiter)


def see_through(runs: Runs, starts: np.ndarray, stops: Solution, which: np.ndarray) -> Solution:
    """The costlier methods, for some of the runs that failed."""
    if runs.problem.conditions.constraints:
        return stops
    first = [_past_switches] if len(runs.problem.is_wall) else []
    with np.errstate(all="ignore"):
        return amend(stops, which, lambda some: explain(runs[some], starts[some], select(stops, some), first))


def _past_switches(runs: Runs, starts: np.ndarray, stops: Solution) -> Solution:
    reach = reach_of(runs, stops)
    is_stuck = runs.gauge(stops.free, reach)[1].any(axis=1) & (noise_at(runs, stops) < 1e-2)
    # A barrier needs room, so begin a little way back towards the start.
    back = starts - stops.free
    points = stops.free + 0.1 * back / np.max(np.abs(back) / reach, axis=1, keepdims=True, initial=1.0)
    points = np.where(np.isfinite(runs.evaluate(points).loglik)[:, None], points, stops.free)

    for rounding in (1.0, 1e-3):  # wide rounding can merge this peak into a lower one
        if len(some := np.flatnonzero(is_stuck)):
            found = _unless_smooth(runs[some], soft_maximum(runs[some], points[some], rounding))
            is_higher = found.is_summit & (found.loglik > stops.loglik[some] - 1e-6)
            stops = overwrite(stops, some[is_higher], select(found, is_higher))
            is_stuck[some[is_higher]] = False
    return stops


def _unless_smooth(runs: Runs, found: Solution) -> Solution:
    """Where no switch was to blame after all, the plain climb has the last word."""
    is_smooth = found.is_summit & ~found.blamed.any(axis=1)
    return amend(found, is_smooth, lambda some: climb(runs[some], found.free[some]))


def _constrained(runs: Runs, starts: np.ndarray) -> Solution:
    """Inequalities that hold by themselves change nothing, so the first attempt goes without them."""
    found = soft_maximum(runs, starts, rounding=0.0, inequalities=False)
    has_inequalities, has_switches = (
        not runs.problem.conditions.is_equality.all(),
        len(runs.problem.is_wall) > 0,
    )
    for rounding in [0.0] * has_inequalities + [1.0] * has_switches:
        if len(left := np.flatnonzero(~found.is_summit)):
            found = overwrite(found, left, soft_maximum(runs[left], starts[left], rounding))
    return found
