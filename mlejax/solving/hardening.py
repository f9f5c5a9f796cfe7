"""Following the maximum of a softened problem as the softness is taken away."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlejax.likelihood.problem import Softness
from mlejax.solving.runs import Runs
from mlejax.solving.solution import Outcome, Solution, amend
from mlejax.solving.spectra import unpinned

_ITERATIONS_PER_LEVEL = 200


class Hardened(NamedTuple):
    found: Solution  # at the last level
    before: np.ndarray  # the point at the level before
    reached: np.ndarray  # the last level at which the maximum was certainly in hand


def at_level(softness: Softness, level: float) -> Softness:
    return softness._replace(level=np.full(len(softness.level), level))


def harden(
    runs: Runs,
    softness: Softness,
    starts: np.ndarray,
    levels: Sequence[float],
    summit: Solution | None = None,
) -> Hardened:
    """The maximum moves in proportion to the level, so the last two foretell the next.

    Whatever is levelling off is braked at the resolution of a nearby `summit`, or so many steps would carry
    it into rounding noise.
    """
    resolution, brake = np.zeros(len(starts)), np.zeros(starts.shape)
    if summit is not None:
        e_folds = np.where(summit.heading != 0, 3 / summit.heading, 0.0)  # in a unit of each coordinate
        resolution = summit.resolution
        brake = 30 * resolution[:, None] * np.where(runs.problem.layout.is_logarithmic, 1.0, e_folds**2)

    path, reached, kept_up = [starts], np.full(len(starts), np.inf), np.ones(len(starts), bool)
    for stage, level in enumerate(levels):
        guess = path[-1]
        if stage > 1:
            share = (level - levels[stage - 1]) / (levels[stage - 1] - levels[stage - 2])
            guess = guess + share * (path[-1] - path[-2])
        found = _solve(
            runs.softened(at_level(softness, level)),
            guess,
            path[-1],
            np.maximum(1e-4 * level, resolution / 10),
            brake,
        )
        path.append(found.free)
        slopes = np.nan_to_num(unpinned(found)[0] ** 2 / np.abs(found.curvature)).sum(axis=1)
        kept_up = found.is_regular | (kept_up & np.isfinite(found.loglik) & (slopes < 1e-4))
        reached[kept_up] = level
    return Hardened(found, path[-2], reached)


def _solve(runs: Runs, guess: np.ndarray, safe: np.ndarray, tol: np.ndarray, brake: np.ndarray) -> Solution:
    def solve(some: np.ndarray, starts: np.ndarray) -> Solution:
        return runs[some].optimise(
            starts[some], maxiter=_ITERATIONS_PER_LEVEL, tol=tol[some], certify=False, brake=brake[some]
        )

    found = solve(np.arange(len(guess)), guess)
    return amend(found, found.outcome == Outcome.BAD_START, lambda some: solve(some, safe))
