"""Where a profile likelihood meets a cut-off along straight rays from the estimate, by held fits."""

from typing import NamedTuple

import numpy as np

from mlejax.inference.held import HeldFit, Holder
from mlejax.inference.links import link, link_slope, unlink
from mlejax.inference.profile import Limits, Reached
from mlejax.inference.profile_search import Ending
from mlejax.solving.solution import either, overwrite, select

_MOST_POINTS = 80
_MOST_MISSES = 6
_LONGEST_LOG_MOVE = 3.0


class Mark(NamedTuple):
    distance: np.ndarray
    root: np.ndarray  # of twice the drop


class Walk(NamedTuple):
    aim: np.ndarray
    last: Mark
    inside: Mark  # the furthest point known to be within the limit
    outside: Mark
    free: np.ndarray  # at the inside point
    trend: np.ndarray  # of the linear coordinates with distance, while the profile is flat
    rise: np.ndarray  # in the drop, over the last move outwards
    levelling: np.ndarray  # the evidence, from moves in a row at which that was small and shrinking
    noise: np.ndarray  # at the last point
    misses: np.ndarray
    ending: np.ndarray


def along_rays(holder: Holder, directions: np.ndarray, z: np.ndarray, is_linked: np.ndarray) -> Reached:
    """The quantities' values where each ray ends. A direction is in their units, and about 1 error long.

    Rays are straight on the log or logit scale of the quantities that are `is_linked`.
    """
    ends = np.moveaxis(np.where(is_linked[..., None], holder.bounds, [-np.inf, np.inf]), -1, 0)
    is_linked = np.isfinite(ends[0]) | np.isfinite(ends[1])
    origin, directions = link(holder.centre, *ends), directions * link_slope(holder.centre, *ends)
    directions = directions / np.max(np.abs(directions) * is_linked, axis=1, keepdims=True, initial=1.0)
    longest = _LONGEST_LOG_MOVE / np.max(np.abs(directions) * is_linked, axis=1)

    zero = np.zeros(len(origin))
    start, unknown = Mark(zero, zero), Mark(zero + np.inf, zero + np.inf)
    ending = np.where(np.isfinite(origin + directions).all(axis=1), Ending.UNFINISHED, Ending.FAILED)
    ending = np.where((directions == 0).all(axis=1), Ending.OWN_END, ending)
    free, is_linear = holder.start, ~holder.fitter.problem.layout.is_logarithmic
    walk = Walk(
        np.minimum(z, longest), start, start, unknown, free, 0 * free, zero, zero, zero + np.inf, zero, ending
    )
    values, points = holder.centre.copy(), free.copy()
    for _ in range(_MOST_POINTS):
        if not len(left := np.flatnonzero(walk.ending == Ending.UNFINISHED)):
            break
        going = select(walk, left)
        aims = unlink(origin[left] + going.aim[:, None] * directions[left], *ends[:, left])
        starts = going.free + is_linear * going.trend * (going.aim - going.inside.distance)[:, None]
        fit = holder[left].fit(aims, starts)
        going = _take_stock(going, fit, z[left], longest[left], holder.summit.resolution[left])
        crossing = unlink(origin[left] + going.aim[:, None] * directions[left], *ends[:, left])
        values[left] = np.where((going.ending == Ending.CROSSED)[:, None], crossing, fit.values)
        walk, points[left] = overwrite(walk, left, going), fit.free
    return Reached(
        Limits(np.where((walk.ending < Ending.FAILED)[:, None], values, np.nan), walk.ending), points
    )


def _take_stock(walk: Walk, fit: HeldFit, z: np.ndarray, longest: np.ndarray, resolution: np.ndarray) -> Walk:
    """Narrows the bracket, sees whether the walk has ended, and aims again by the secant of the root."""
    root = np.sqrt(2 * np.maximum(fit.drop, 0.0))
    is_inside = root < z
    here = Mark(walk.aim, np.where(fit.arrived, root, np.inf))
    inside, outside = either(is_inside, here, walk.inside), either(is_inside, walk.outside, here)
    is_open = np.isinf(outside.distance)

    slope = (here.root - walk.last.root) / (here.distance - walk.last.distance)
    secant = here.distance + (z - here.root) / slope
    is_sound = (secant >= inside.distance) & (secant <= outside.distance) & np.isfinite(walk.last.root)
    # A secant that only nibbles at the bracket gives way to bisection.
    is_sound &= is_open | (np.abs(here.root - z) < np.abs(walk.last.root - z) / 2)
    furthest = here.distance + np.minimum(3 * here.distance, longest)
    fallback = np.where(is_open, furthest, (inside.distance + outside.distance) / 2)
    aim = np.where(is_sound, np.minimum(secant, furthest), fallback)

    noise = 1e-7 + 10 * resolution + fit.noise
    rise = np.abs(here.root**2 - walk.inside.root**2) / 2
    is_level = (rise < 0.05 * (z**2 / 2 - fit.drop)) & (rise < 0.6 * walk.rise + np.minimum(30 * noise, 1e-3))
    # A profile that has only ever been flat may be on a ridge, and must be followed much further, as long
    # as rounding allows.
    is_fading = (fit.noise > 1e-6) & (fit.noise > 5 * walk.noise)
    evidence = np.where((fit.drop > 1e-3) | (walk.rise > 100 * noise) | is_fading, 4, 1)
    levelling = np.where(is_open & is_level & (aim == furthest), walk.levelling + evidence, 0)
    is_near = np.abs(here.root - z) < np.clip(noise, 1e-6, 1e-2)
    is_pinched = outside.distance - inside.distance < 1e-8 * inside.distance
    cases = {
        Ending.BETTER_MAXIMUM: fit.drop < -1e-3 - 10 * noise,
        Ending.OWN_END: (is_inside & ~fit.arrived) | (is_pinched & is_inside & np.isinf(outside.root)),
        Ending.CROSSED: is_near | (is_pinched & (outside.root - inside.root < 1e-2)),
        Ending.FAILED: is_pinched
        & np.isfinite(outside.root),  # a jump means that a fit was left on a wrong branch
        Ending.RANGE_END: levelling >= 8,
    }
    ending = np.select(list(cases.values()), list(map(int, cases)), Ending.UNFINISHED)
    aim = np.where(is_near & ~is_sound, here.distance, aim)
    free = np.where(is_inside[:, None], fit.free, walk.free)
    is_flat = is_open & (fit.drop < 1e-3) & (walk.inside.distance > 0)
    trend = is_flat[:, None] * np.nan_to_num(
        (free - walk.free) / (here.distance - walk.inside.distance)[:, None]
    )
    onward = Walk(aim, here, inside, outside, free, trend, rise, levelling, fit.noise, walk.misses, ending)

    retreat = walk._replace(
        aim=(3 * walk.inside.distance + walk.aim) / 4,
        trend=0 * walk.trend,
        misses=walk.misses + 1,
        ending=np.where(walk.misses >= _MOST_MISSES, Ending.FAILED, walk.ending),
    )
    return either(np.isnan(fit.drop), retreat, onward)
