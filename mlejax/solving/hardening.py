"""Following the maximum of a softened problem as the softness is taken away."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mlejax.likelihood.problem import Softness
from mlejax.solving.runs import Runs
from mlejax.solving.solution import Outcome, Solution, amend, select
from mlejax.solving.spectra import Spectrum, times, unpinned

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
        is_level = amend(found.is_regular, ~found.is_regular, partial(_is_level, runs, found, starts))
        kept_up = found.is_regular | (kept_up & is_level)
        reached[kept_up] = level
    return Hardened(found, path[-2], reached)


def _is_level(runs: Runs, found: Solution, starts: np.ndarray, some: np.ndarray) -> np.ndarray:
    """For runs too stiff or too flat for Newton's own verdict: whether any direction has a slope left."""
    point = select(found, some)
    score, information = unpinned(point)
    spectrum = Spectrum.of(information)
    slopes = np.abs(times(spectrum.vectors.swapaxes(1, 2), score))
    size = np.where(
        runs.problem.layout.is_logarithmic, 1.0, np.maximum(np.abs(starts[some]), np.abs(point.free))
    )
    per_size = np.nan_to_num(slopes / np.linalg.norm(spectrum.vectors / size[..., None], axis=1))
    is_done = np.where(spectrum.values > 1e-13, slopes**2 < 1e-4 * spectrum.values, per_size < 1e-3)
    return np.isfinite(point.loglik) & is_done.all(axis=1)


def _solve(runs: Runs, guess: np.ndarray, safe: np.ndarray, tol: np.ndarray, brake: np.ndarray) -> Solution:
    def solve(some: np.ndarray, starts: np.ndarray) -> Solution:
        return runs[some].optimise(
            starts[some], maxiter=_ITERATIONS_PER_LEVEL, tol=tol[some], certify=False, brake=brake[some]
        )

    found = solve(np.arange(len(guess)), guess)
    return amend(found, found.outcome == Outcome.BAD_START, lambda some: solve(some, safe))
