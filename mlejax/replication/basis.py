"""Coordinates in which the linear parameters are uncorrelated, for covariates that are far from centred."""

from dataclasses import replace

import jax
import numpy as np

from mlejax.replication.fitter import Fitter
from mlejax.solving.maximise import set_out
from mlejax.solving.solution import Outcome, Solution, select
from mlejax.solving.spectra import Spectrum, irregular, outer, root_diagonal
from mlejax.solving.surroundings import reach_of

MOST_INFLATION = 1e8  # of a variance by collinearity; a standard error then keeps 8 digits
MILD_INFLATION = 1e3  # which can still blur a slope to infinity, or make it look like a ridge
_ROUNDING = 1e-15  # in an eigenvalue


def decorrelated(fitter: Fitter, point: np.ndarray, inflation: float = MOST_INFLATION) -> Fitter | None:
    """The fitter in such coordinates, if its first run needs them at a point in the layout's.

    The information squares a design's condition number, so it takes two passes to resolve one. The second
    also tells a design that is nearly singular from one that is, whose ridge is left as it was.
    """
    if len(fitter.problem.layout.linear) < 2:
        return None
    matrix = _information(fitter, point)
    is_idle = np.diag(matrix) == 0  # as an absent level's coefficient is, which must stay apart
    idle, mixes = np.diag(is_idle), outer(~is_idle) | np.diag(is_idle)
    matrix = matrix + idle
    scale = root_diagonal(matrix)
    values, vectors = np.linalg.eigh(matrix / outer(scale))
    weak = np.count_nonzero(np.abs(values) < 1 / inflation)
    if not weak:
        return None
    basis = mixes * ((vectors / np.sqrt(np.maximum(np.abs(values), _ROUNDING))) @ vectors.T) / scale[:, None]

    stretched, linear = _in_basis(fitter, basis), fitter.problem.layout.linear
    values, vectors = np.linalg.eigh(_information(stretched, point) + idle)
    is_singular = np.abs(values) < 1e-11
    # Where terms cancel, as in a softmax, what was stretched is rounding noise, and differs at every point.
    for nudge in 1e-5 * irregular(2, len(linear)):
        nearby = point.copy()
        nearby[linear] += (
            nudge / scale if fitter.problem.basis is None else fitter.problem.basis @ (nudge / scale)
        )
        again = np.sum(vectors * ((_information(stretched, nearby) + idle) @ vectors), axis=0)
        is_singular |= ~(np.abs(again - values) < 0.01 * np.abs(values))
    if np.count_nonzero(is_singular) >= weak:
        return None
    factors = np.where(is_singular, np.sqrt(_ROUNDING), np.maximum(np.abs(values), 1e-11) ** -0.5)
    basis = mixes * (basis @ (vectors * factors) @ vectors.T)
    return _in_basis(fitter, basis if is_singular.any() else mixes * _triangular(basis))


def _triangular(basis: np.ndarray) -> np.ndarray:
    """The same, turned so that the first coordinate moves only the first parameter, as a rule the intercept.

    A large response then makes only that coordinate large, and the slopes are not left to cancellation.
    """
    return np.linalg.qr(basis[::-1].T).R.T[::-1, ::-1]


def for_its_design(fitter: Fitter, start: np.ndarray, inflation: float = MOST_INFLATION) -> Fitter:
    """Collinearity that is due to the design, and not to the start, is the same at other points."""
    rebased = decorrelated(fitter, start, inflation)
    if rebased is None:
        return fitter
    problem = rebased.problem
    later = rebased[:1].optimise(problem.into_basis(start[None]), maxiter=5, tol=0.0).free[0]
    points = [start, np.where(problem.layout.is_logarithmic, start, start / 2), problem.out_of_basis(later)]
    after = np.array([_information(rebased, point) for point in points])
    sizes = np.abs(np.linalg.eigvalsh(after))
    ranks = (sizes > 1e-4 * sizes.max(axis=1, keepdims=True)).sum(axis=1)
    if (ranks == ranks[0]).all():
        return rebased
    # A mixture's ranks change as its components gain and lose rows, but the basis helps wherever it is.
    before = np.array([_information(fitter, point) for point in points])
    weakest, mended = (np.abs(Spectrum.of(each).values).min(axis=1) for each in (before, after))
    helps = (weakest < 1 / inflation) & (mended > 1e3 * np.maximum(weakest, _ROUNDING))
    return rebased if helps.all() else fitter


def for_its_peak(fitter: Fitter, stops: Solution) -> tuple[Fitter, Solution] | None:
    """For collinearity that only shows where the first run stopped. A true ridge is flat to rounding."""
    linear, first = fitter.problem.layout.linear, select(stops, 0)
    if len(linear) < 2 or not (first.is_regular or first.has_failed or first.outcome == Outcome.RIDGE):
        return None
    if first.is_regular and (first.curvature * np.diag(first.cov))[linear].max() < MOST_INFLATION:
        return None
    points = fitter.problem.out_of_basis(stops.free)
    is_curved = Spectrum.of(first.information[np.ix_(linear, linear)]).values[0] > 10 * _ROUNDING
    rebased = decorrelated(fitter, points[0]) if is_curved else None
    if rebased is None:
        return None
    found = set_out(rebased, rebased.problem.into_basis(points))
    return (rebased, found) if found.is_regular[0] and found.loglik[0] > first.loglik - 1e-4 else None


def _information(fitter: Fitter, point: np.ndarray) -> np.ndarray:
    """Of the linear coordinates. A loss such as the absolute error has none until its kinks are rounded."""
    fitter, linear = fitter[:1], fitter.problem.layout.linear
    points = fitter.problem.into_basis(point[None])
    here = fitter.evaluate(points)
    if np.isfinite(here.loglik[0]) and len(fitter.problem.is_wall) and not here.curvature[0, linear].any():
        with np.errstate(all="ignore"):
            softness = fitter.gauge(
                points, 1e3 * reach_of(fitter, here) * ~fitter.problem.layout.is_logarithmic
            )[0]
        here = fitter.softened(softness._replace(constraints=0 * softness.constraints)).evaluate(points)
    return here.information[0][np.ix_(linear, linear)]


def _in_basis(fitter: Fitter, basis: np.ndarray) -> Fitter:
    if fitter.problem.basis is not None:
        basis = np.asarray(fitter.problem.basis) @ basis
    return replace(fitter, problem=replace(fitter.problem, basis=jax.device_put(basis)))
