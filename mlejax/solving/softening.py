"""Maxima at a kink, against a wall or under constraints, as the limit of those of softened problems."""

import numpy as np

from mlejax.likelihood.problem import Softness
from mlejax.solving.constrained import settle
from mlejax.solving.hardening import at_level, harden
from mlejax.solving.runs import Runs
from mlejax.solving.smooth import climb, explain
from mlejax.solving.solution import Outcome, Solution, amend, either, select
from mlejax.solving.spectra import diagonal
from mlejax.solving.surroundings import inland, reach_of

_SOFTEST = 1e-1
_LEVELS = 10.0 ** -np.arange(2, 10)  # the verdict is reached at the first
_MOST_GAUGINGS = 6


def soft_maximum(runs: Runs, starts: np.ndarray, rounding: float, inequalities: bool = True) -> Solution:
    """`rounding` multiplies the sizes of the switches. Without `inequalities`, only equalities hold."""
    is_enforced = runs.problem.conditions.is_equality | inequalities

    def gauge(points: np.ndarray, last: Softness | None = None) -> Softness:
        # Between kinks there is no curvature to set a scale, except that of the rounding.
        rounded = last and at_level(last._replace(constraints=0 * last.constraints), _SOFTEST)
        here = runs.softened(rounded).evaluate(points)
        softness = runs.gauge(inland(runs, here), reach_of(runs, here))[0]
        return softness._replace(
            switches=softness.switches * rounding, constraints=softness.constraints * is_enforced
        )

    # Sizes measured at a poor start can be far out, so each fit measures again until they hold.
    free, softness, is_unsure = starts, gauge(starts), np.ones(len(starts), bool)
    for _ in range(_MOST_GAUGINGS):
        moved = harden(runs, softness, free, [_SOFTEST]).found.free
        before, free = np.hstack(softness[1:3]), np.where(is_unsure[:, None], moved, free)
        softness = either(is_unsure, gauge(free, softness), softness)
        is_unsure &= (np.abs(np.log(np.hstack(softness[1:3]) / before)) > 2).any(axis=1)
        if not is_unsure.any():
            break

    soft = runs.softened(at_level(softness, _LEVELS[0]))
    wide = explain(soft, starts, climb(soft, free))
    return amend(wide, wide.is_summit, lambda some: _sharpen(runs[some], *select((softness, wide), some)))


def _sharpen(runs: Runs, softness: Softness, wide: Solution) -> Solution:
    sharp, _, reached = harden(runs, softness, wide.free, _LEVELS.tolist(), wide)
    hard = runs.evaluate(sharp.free)

    def stiffened_by(switches: np.ndarray) -> np.ndarray:
        """Curvature that is due to these switches alone grows as the level falls, if they are in use."""
        if not (softness.switches * switches).any():
            return np.zeros(hard.free.shape, bool)
        alone = softness._replace(switches=softness.switches * switches, constraints=0 * softness.constraints)
        curvature = runs.softened(at_level(alone, _LEVELS[-1])).evaluate(sharp.free).curvature
        return np.abs(curvature - hard.curvature) > 100 * np.abs(wide.curvature)

    is_wall = runs.problem.is_wall
    at_wall, at_kink = stiffened_by(is_wall), stiffened_by(~is_wall)
    if not softness.constraints.any():  # a flat top between two kinks, as for the median of an even sample
        is_flat = (np.abs(hard.curvature) < 1e-6 * wide.curvature) & wide.is_regular[:, None]
        at_kink |= is_flat & ~at_wall & ~sharp.pinned & (softness.switches * ~is_wall).any(axis=1)[:, None]

    found = wide._replace(
        free=sharp.free,
        score=np.select([wide.heading != 0, sharp.pinned], [wide.score, sharp.score], hard.score),
        pinned=sharp.pinned | (wide.pinned & (wide.heading != 0)),
        blamed=at_wall | at_kink,
    )
    found = settle(runs, found, softness.constraints)
    is_regular, has_kink = found.is_regular, at_kink.any(axis=1)
    found = found._replace(doubt=found.doubt + diagonal(1e8 * at_wall * reach_of(runs, hard) ** 2))
    # No information matrix holds at a kink. The softened one still gives profiles their scale.
    found = either(has_kink, found._replace(cov=wide.cov, doubt=wide.cov + wide.doubt), found)
    found = found.judged(Outcome.KINK, is_regular & has_kink)
    found = found.judged(Outcome.WALL, is_regular & at_wall.any(axis=1))
    # The last levels are too stiff for a verdict, and have little left to change.
    return found.judged(Outcome.STALLED, found.is_summit & (reached > 2e-6))
