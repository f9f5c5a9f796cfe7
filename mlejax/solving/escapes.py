"""Fits that never arrive: the log-likelihood levels off on the way to infinity, or rises without bound."""

import numpy as np

from mlejax.solving.runs import Runs
from mlejax.solving.solution import Outcome, Solution, amend, either, overwrite, select
from mlejax.solving.spectra import Spectrum, gap_of, times, unpinned
from mlejax.solving.surroundings import noise_at

_FIRST_GAP, _LAST_GAP = 3e-2, 3e-8  # left to gain
_NARROWING = 15.0  # of the gap, from one rung to the next
_MOST_RUNGS = 10
_DAMPING = 3e-12  # just enough to make a ridge definite, for one may lie beside the slope


def find_runaways(runs: Runs, starts: np.ndarray, stops: Solution) -> Solution:
    """Climbs again, pausing on a ladder of rungs, each much nearer the top than the last.

    Towards a maximum the strides between rungs shrink. Towards infinity they do not, and the information
    drains away. The verdict rests on the last rungs before any rounding noise, and so does the limit.
    """
    bottom, first, second, last = _rungs(runs, starts, _FIRST_GAP)
    earlier, stride = second.free - first.free, last.free - second.free
    growth = last.cov.diagonal(axis1=1, axis2=2) / first.cov.diagonal(axis1=1, axis2=2)
    is_moving = (stride / earlier > 0.5) & (stride**2 * first.curvature > 0.01 * gap_of(first)[:, None])
    is_escaping = is_moving & (stride / earlier > 0.7) & (growth > 3)
    heading = np.where(is_moving, stride, 0.0)
    # A first attempt that turned back and went higher has shown that this slope leads somewhere.
    has_turned = ((stops.free - second.free) * heading < 0).any(axis=1) & (stops.loglik > last.loglik + 1e-3)
    escapes = last.is_regular & is_escaping.any(axis=1) & ~has_turned

    _, ends_below, ends_above = np.array(runs.problem.layout.axes, bool).reshape(-1, 3).T
    is_boundary = (np.where(heading > 0, ends_above, ends_below) | ~is_moving).all(axis=1)
    score, information = unpinned(last)
    spectrum = Spectrum.of(information)
    # A little of the earlier information matters only in the directions from which it has drained.
    propped = Spectrum.of(information + 2e-3 * unpinned(first)[1])
    # The gap is exact where it closes exponentially. Elsewhere the last rise shows by how much it is out.
    factor = (last.loglik - second.loglik) / (gap_of(second) - gap_of(last))
    is_exponential = ~((factor > 1.2) & (gap_of(last) > 1e-12))
    left = gap_of(last) * np.where(is_exponential, 1.0, factor)
    clean_height = np.where(stops.loglik < last.loglik + 10 * left, stops.loglik, -np.inf)
    limit = last._replace(
        free=last.free + times(last.cov, score) * is_exponential[:, None],
        loglik=np.where(is_exponential, last.loglik + left, np.maximum(last.loglik + left, clean_height)),
        score=np.where(is_moving, np.copysign(last.score, heading), last.score),
        cov=spectrum.inverse(),
        pinned=last.pinned | (is_moving & is_boundary[:, None]),
        outcome=np.where(is_boundary, Outcome.BOUNDARY, Outcome.RUNAWAY),
        doubt=spectrum.doubt() + spectrum.inverse() - propped.inverse(),
        heading=heading,
        foot=bottom.free,
        resolution=np.maximum(left, _LAST_GAP / _NARROWING),
    )
    return either(escapes, limit, stops)


def find_runaways_from_the_origin(runs: Runs, starts: np.ndarray, stops: Solution) -> Solution:
    """A start that is already far along the slope sees only a plain, and no ladder can be climbed from it."""
    is_log, first = runs.problem.layout.is_logarithmic, runs.evaluate(starts)
    is_idle = np.abs(first.curvature) * np.where(is_log | (starts == 0), 1.0, starts**2) < 1e-6
    is_singular = np.abs(Spectrum.of(first.information).values).min(axis=1) < 1e-8
    origin = np.where(is_log & ~is_idle, starts, 0.0)
    is_adrift = (is_singular | is_idle.any(axis=1)) & (origin != starts).any(axis=1)
    found = amend(stops, is_adrift, lambda some: find_runaways(runs[some], origin[some], select(stops, some)))
    return either(found.loglik > stops.loglik - 1e-3, found, stops)


def _rungs(runs: Runs, starts: np.ndarray, first_gap: float) -> list[Solution]:
    """The bottom, and the last three that are clear of noise. With fewer, the last is marked STALLED."""
    bottom = runs.optimise(starts, tol=first_gap, certify=False, damping=_DAMPING)
    rungs, counts, climbing = [bottom] * 3, np.ones(len(starts), int), np.flatnonzero(bottom.is_regular)
    met_noise = ~bottom.is_regular & (noise_at(runs, bottom) > first_gap / 100)
    for _ in range(_MOST_RUNGS):
        if not len(climbing):
            break
        below = select(rungs[-1], climbing)
        gap = gap_of(below)
        rung = runs[climbing].optimise(below.free, tol=gap / _NARROWING, certify=False, damping=_DAMPING)
        rise, rounding = rung.loglik - below.loglik, 1e-13 + 1e-14 * np.abs(below.loglik)
        met_noise[climbing] = noise_at(runs[climbing], rung) > gap / _NARROWING / 100 + rounding
        # Losing rank, or being held back by the damping, is as bad as noise.
        met_noise[climbing] |= ~rung.is_regular & (rung.outcome != Outcome.UNFINISHED)
        step = times(rung.cov, unpinned(rung)[0])
        met_noise[climbing] |= _DAMPING * np.sum(rung.curvature * step**2, axis=1) > 0.03 * gap_of(rung)
        is_sound = (
            rung.is_regular
            & ~met_noise[climbing]
            & (rise > gap / 4 - rounding)
            & (rise < 50 * gap + rounding)
        )
        is_sound &= (gap_of(rung) > gap / 20 / _NARROWING) & (rung.pinned == below.pinned).all(axis=1)

        climbing, rung = climbing[is_sound], select(rung, is_sound)
        shifted = [*(select(old, climbing) for old in rungs[1:]), rung]
        rungs = [overwrite(old, climbing, new) for old, new in zip(rungs, shifted, strict=True)]
        counts[climbing] += 1
        climbing = climbing[(gap_of(rung) > _LAST_GAP) | (counts[climbing] < 3)]

    rungs[2] = rungs[2].judged(Outcome.STALLED, counts < 3)
    needs_room = met_noise & (counts < 3) & (first_gap < 10)  # a large sample meets the noise sooner
    return amend([bottom, *rungs], needs_room, lambda some: _rungs(runs[some], starts[some], 30 * first_gap))


def find_needles(runs: Runs, starts: np.ndarray, stops: Solution) -> Solution:
    """A peak narrower than the spacing of floats is an infinite one, as when a scale collapses on a point."""
    is_log = runs.problem.layout.is_logarithmic
    is_needle = ~is_log & (np.abs(stops.curvature) * np.spacing(stops.free) ** 2 > 1e-2)
    is_needle &= stops.loglik[:, None] > -1e9  # and not a scale that is merely far too small
    has_collapsed = is_log & (np.abs(stops.free - starts) > 15)
    blamed = np.where(has_collapsed.any(axis=1, keepdims=True), has_collapsed, is_needle)
    return either(is_needle.any(axis=1), stops._replace(blamed=blamed).judged(Outcome.UNBOUNDED), stops)


def find_overflows(runs: Runs, starts: np.ndarray, stops: Solution) -> Solution:
    """Any other unbounded log-likelihood is followed until a parameter, or the value, is absurd."""
    travel, height = stops.free - starts, stops.loglik[:, None]
    is_sinking = (
        runs.problem.layout.is_logarithmic & (np.abs(travel) > 100) & (stops.score * np.sign(travel) > 0.01)
    )
    blamed = is_sinking | ((height > 1e30) & (np.abs(stops.score * travel) > 1e-3 * height))
    return either(blamed.any(axis=1), stops._replace(blamed=blamed).judged(Outcome.UNBOUNDED), stops)
