"""The lie of the land around a point that need not be a maximum."""

import numpy as np

from mlejax.solving.runs import Runs
from mlejax.solving.solution import Outcome, Solution
from mlejax.solving.spectra import irregular, root_diagonal, times


def reach_of(runs: Runs, point: Solution) -> np.ndarray:
    """How far each coordinate can go alone before the log-likelihood bends, or else changes, by about 1."""
    curvature, slope = np.abs(point.curvature), np.abs(point.score)
    reach = np.where(curvature > 1e-12 * slope**2, curvature**-0.5, 1 / slope)
    size = np.where(point.free == 0, 1.0, np.abs(point.free))
    linear = np.where((reach > 0) & (reach < 1e12 * np.maximum(size, 1.0)), reach, size)
    return np.where(runs.problem.layout.is_logarithmic, np.fmin(reach, 1.0), linear)


def inland(runs: Runs, point: Solution, slope: float = 1.0) -> np.ndarray:
    """The point, with log coordinates that are nearly at an end brought back to have this slope."""
    own, curvature = np.abs(point.score), np.abs(point.curvature)
    is_fading = (own > 0) & (own < slope / 100) & (curvature > own / 4) & (curvature < 5 * own)
    way_back = -np.sign(point.score * point.curvature) * np.log(slope / own) * own / curvature
    return point.free + np.where(is_fading & runs.problem.layout.is_logarithmic, way_back, 0.0)


def noise_at(runs: Runs, points: Solution) -> np.ndarray:
    """The rounding error in the log-likelihood, from steps so short that nothing else can show."""
    count, size = points.free.shape
    steps = (points.free + 1e-6 * reach_of(runs, points) * irregular(3, 1, size)) - points.free
    found = runs[np.tile(np.arange(count), 3)].evaluate(np.concatenate(points.free + steps))
    expected = points.loglik + np.sum(steps * (points.score - times(points.information, steps) / 2), axis=-1)
    errors = np.abs(found.loglik.reshape(3, count) - expected)
    return np.max(errors, axis=0, where=np.isfinite(errors), initial=0.0)


def just_uphill(points: Solution) -> np.ndarray:
    return points.free + np.nan_to_num(1e-3 * np.sign(points.score) / root_diagonal(points.information))


def is_blind(runs: Runs, points: np.ndarray) -> np.ndarray:
    """Where the log-likelihood is finite, and its derivatives are not."""
    return np.isfinite(runs.logliks(points)) & (runs.evaluate(points).outcome == Outcome.BAD_START)
