"""Ridges: maxima that are not single points."""

import numpy as np

from mlejax.solving.runs import Runs
from mlejax.solving.solution import Outcome, Solution, amend, either, select
from mlejax.solving.spectra import FLAT, Spectrum, irregular, root_diagonal, times, unpinned

_POLISHES = 4
_NEARLY_FLAT = 1e-7  # beside a curved ridge, its eigenvalue is as large as the distance from it


def find_ridges(runs: Runs, starts: np.ndarray, stops: Solution) -> Solution:
    """The information must be singular, and fits from either side must end apart but at the same height."""
    crest = runs.evaluate(stops.free)
    for _ in range(_POLISHES):
        step = times(_spectrum(runs, crest).inverse(_NEARLY_FLAT), unpinned(crest)[0])
        previous, crest = crest, runs.evaluate(crest.free + step)
    spectrum, score = _spectrum(runs, crest), unpinned(crest)[0]
    is_settled = np.abs(crest.curvature - previous.curvature) <= 0.01 * _scale(runs, crest) ** 2
    is_crest = (
        (crest.loglik > stops.loglik - 1e-6)
        & (np.abs(spectrum.values[:, 0]) <= FLAT)
        & (
            np.sum(score * times(spectrum.weighted(1 / np.maximum(spectrum.values, FLAT)), score), axis=1)
            < 1e-9
        )
        & is_settled.all(axis=1)
    )
    ridges = crest._replace(cov=spectrum.inverse(), doubt=spectrum.doubt(), iterations=stops.iterations)
    return amend(stops, is_crest, lambda some: _walk(runs[some], select(ridges, some), select(stops, some)))


def _walk(runs: Runs, ridges: Solution, stops: Solution) -> Solution:
    spectrum, scale = _spectrum(runs, ridges), _scale(runs, ridges)
    along = times(spectrum.vectors, (np.abs(spectrum.values) <= FLAT) * irregular(scale.shape[1]))
    longest_log = np.max(np.abs(along) * runs.problem.layout.is_logarithmic, axis=1, keepdims=True)
    along *= np.minimum(1.0, 0.3 / longest_log)
    is_level, is_higher = np.zeros(len(along), bool), np.zeros(len(along), bool)
    for step in (along, -along):
        found = runs.optimise(ridges.free + step, maxiter=100)
        rise = (found.loglik - ridges.loglik) / (1e-9 + 1e-13 * np.abs(ridges.loglik))
        distances = np.linalg.norm([scale * (found.free - ridges.free), scale * step], axis=2)
        is_level |= (np.abs(rise) < 1) & (distances[0] > distances[1] / 10)
        is_higher |= rise > 1e3
    return either(is_level & ~is_higher, ridges.judged(Outcome.RIDGE), stops)


def _scale(runs: Runs, point: Solution) -> np.ndarray:
    """Roots of the curvatures. A coordinate that has none to speak of is measured by its own size."""
    is_log = runs.problem.layout.is_logarithmic
    size = np.where(is_log, 1.0, np.maximum(np.abs(point.free), 1.0))
    is_idle = ~point.pinned & (np.abs(point.curvature) * size**2 < np.where(is_log, 1e-13, 1e-20))
    return np.where(is_idle, 1 / size, root_diagonal(point.information))


def _spectrum(runs: Runs, point: Solution) -> Spectrum:
    return Spectrum.of(unpinned(point)[1], _scale(runs, point))
