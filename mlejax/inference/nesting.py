"""The point of a larger model whose terms equal a smaller fit's, row by row, if there is one."""

from collections.abc import Iterable

import numpy as np
from scipy import optimize

from mlejax.inference.neighbourhood import CLOSE, Neighbourhood
from mlejax.inference.restrictions import unit_rows
from mlejax.solving.spectra import root_diagonal

_MOST_ITERATIONS, _MOST_HALVINGS = 400, 25
_LONGEST_STEP = 2.0  # of a coordinate that has no units
_EXACT = 1e-10


def embed(around: Neighbourhood, terms: np.ndarray, starts: Iterable[np.ndarray]) -> np.ndarray | None:
    for start in starts:
        free, distance = _nearest(around, terms, start)
        if distance < CLOSE:
            return free
    return None


def restrictions_of(scores: np.ndarray, smaller: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """The normals of a smaller model within a larger one, from each term's scores under both."""
    tangents = np.linalg.lstsq(scores / scale, unit_rows(smaller.T).T, rcond=1e-12)[0]
    return np.linalg.svd(tangents)[0][:, smaller.shape[1] :].T * scale


def _nearest(around: Neighbourhood, terms: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, float]:
    """Gauss and Newton's method, whose steps towards an end keep their length as the residuals fade."""
    is_equality = around.problem.conditions.is_equality
    reach = np.where(around.problem.layout.is_logarithmic, _LONGEST_STEP, np.inf)
    units = around.scale(around.inland)
    stiffness = 1 / root_diagonal(np.diag(np.sum((around.margins(around.inland)[1] / units) ** 2, axis=1)))

    def residuals(free: np.ndarray) -> np.ndarray:
        margins = around.margins(free)[0]
        broken = stiffness * np.where(is_equality, margins, np.minimum(margins, 0))
        return np.append(around.residuals(around.terms(free), terms), broken)

    here = residuals(free)
    for _ in range(_MOST_ITERATIONS):
        distance, (margins, normals) = np.linalg.norm(here), around.margins(free)
        slopes = np.vstack(
            [around.scores(free), (stiffness * (is_equality | (margins < 0)))[:, None] * normals]
        )
        if not (distance > _EXACT and np.isfinite(distance) and np.isfinite(slopes).all()):
            break
        scale = root_diagonal(slopes.T @ slopes) / distance
        bounds = (-reach * scale, reach * scale)
        step = optimize.lsq_linear(slopes / (scale * distance), -here / distance, bounds, "bvls").x / scale
        for trial in (free + step / 2**k for k in range(_MOST_HALVINGS)):
            if np.linalg.norm(there := residuals(trial)) < (1 - 1e-6) * distance:
                free, here = trial, there
                break
        else:
            break
    return free, float(np.linalg.norm(here))
