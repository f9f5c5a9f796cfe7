"""Limits at which an adjusted likelihood root reaches z.

The search moves along the profile in units of the plain root, on which scale any adjusted one is nearly a
straight line of slope 1. Both roots are signed to grow towards the limit that is wanted. An adjustment can be
so large that this limit is on the other side of the estimate, where the plain root is negative.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mlejax.inference.profile import Limits
from mlejax.inference.profile_search import Ending
from mlejax.inference.profiler import Profiler, Task
from mlejax.solving.solution import Solution, amend, either, overwrite, select

_GAP = 0.05  # nearer to the estimate than this, r* is 0/0, and is read from a line across the gap
_MOST_POINTS, _MOST_MISSES = 30, 3
_LONGEST_MOVE = 4.0


class Station(NamedTuple):
    """Points on the profiles of some tasks."""

    value: np.ndarray  # of the quantity
    root: np.ndarray
    point: Solution


Adjustment = Callable[[Task, Station], np.ndarray]  # gives the adjusted roots, with NaN where there is none


class Mark(NamedTuple):
    root: np.ndarray
    excess: np.ndarray  # of the adjusted root over z
    value: np.ndarray


class Search(NamedTuple):
    aim: np.ndarray
    last: Mark
    inside: Mark  # the furthest point known to be within the limit
    outside: Mark
    misses: np.ndarray
    limits: Limits


def adjusted_limits(
    profiler: Profiler, tasks: Task, adjust: Adjustment, tolerance: float, ending_of_none: Ending
) -> Limits:
    """`tolerance` is for the adjusted root. The last argument is the ending where that cannot be had."""
    zero = np.zeros(len(tasks.row))
    unknown, inside, outside = (
        Mark(zero + root, zero + np.nan, zero + np.nan) for root in (0, -np.inf, np.inf)
    )
    unfinished = Limits(zero + np.nan, np.full(len(zero), Ending.UNFINISHED))
    search = Search(np.maximum(tasks.z, _GAP), unknown, inside, outside, zero, unfinished)
    for _ in range(_MOST_POINTS):
        if not len(left := np.flatnonzero(search.limits.ending == Ending.UNFINISHED)):
            break
        going = select(search, left)
        here, ending = _visit(profiler, select(tasks, left), going.aim, adjust)
        search = overwrite(search, left, _take_stock(going, here, ending, tolerance, ending_of_none))
    return search.limits


def _visit(profiler: Profiler, tasks: Task, aim: np.ndarray, adjust: Adjustment) -> tuple[Mark, np.ndarray]:
    """Where the profile stops short of the aim, at an end, the mark is there."""
    (value, ending), free = profiler.reach(tasks._replace(side=tasks.side * np.sign(aim), z=np.abs(aim)))
    point = profiler.fitter[tasks.row].evaluate(free)
    root = np.sign(aim) * np.sqrt(2 * np.maximum(profiler.solution.loglik[tasks.row] - point.loglik, 0.0))
    has_moved, station = np.abs(root) > _GAP / 2, Station(value, root, point)
    adjusted = amend(
        np.full(len(aim), np.nan),
        (ending < Ending.FAILED) & has_moved,
        lambda some: adjust(*select((tasks, station), some)),
    )
    is_blocked = profiler.is_at_wall(tasks) & (ending == Ending.OWN_END) & ~has_moved
    value = np.where(is_blocked, profiler.estimates.value[tasks.row, tasks.target], value)
    return Mark(root, adjusted - tasks.z, value), ending


def _take_stock(
    search: Search, here: Mark, ending: np.ndarray, tolerance: float, ending_of_none: Ending
) -> Search:
    """Narrows the bracket, sees whether the search has ended, and aims again by the secant."""
    last, is_known = search.last, np.isfinite(here.excess)
    inside = either(here.excess <= 0, here, search.inside)
    outside = either(here.excess > 0, here, search.outside)
    width = outside.root - inside.root

    slope = np.nan_to_num((here.excess - last.excess) / (here.root - last.root), nan=1.0)
    # Before there is a bracket, a simulated root's noise must not throw the search far.
    slope = np.where(np.isfinite(width), slope, np.clip(slope, 0.4, 2.5))
    secant = here.root - np.clip(here.excess / slope, -_LONGEST_MOVE, _LONGEST_MOVE)
    is_closing = (
        np.isinf(width) | (np.abs(here.excess) < np.abs(last.excess) / 2) | (here.excess * last.excess < 0)
    )
    is_sound = (secant > inside.root) & (secant < outside.root) & is_closing
    aim = np.where(is_sound, secant, (inside.root + outside.root) / 2)
    aim = np.where(is_known, aim, (last.root + search.aim) / 2)
    aim = np.where(np.abs(aim) < _GAP, np.where(outside.root > 1.01 * _GAP, _GAP, -_GAP), aim)

    is_pinched = (width < tolerance) | ((inside.root > -1.01 * _GAP) & (outside.root < 1.01 * _GAP))
    share = inside.excess / (inside.excess - outside.excess)
    between = inside.value + share * (outside.value - inside.value)
    is_at_end = (ending == Ending.OWN_END) | (ending == Ending.RANGE_END)
    misses = search.misses + ~is_known
    cases = [
        (ending >= Ending.FAILED, np.nan, ending),
        (is_at_end & (search.aim > 0) & ~(here.excess > 0), here.value, ending),
        (is_at_end & (search.aim < 0) & ~(here.excess < 0), np.nan, ending_of_none),  # no value is inside
        (np.abs(here.excess) < tolerance, here.value, ending),
        (is_pinched, between, Ending.CROSSED),
        (misses > _MOST_MISSES, np.nan, ending_of_none),
    ]
    conditions, values, endings = zip(*cases, strict=True)
    limits = Limits(np.select(conditions, values, np.nan), np.select(conditions, endings, Ending.UNFINISHED))
    return Search(aim, either(is_known, here, last), inside, outside, misses, limits)
