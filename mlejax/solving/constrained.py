"""The exact maximum and covariance on the constraints that bind, from a point very near them."""

import numpy as np

from mlejax.solving.runs import Runs
from mlejax.solving.solution import Outcome, Solution, either
from mlejax.solving.spectra import Spectrum, diagonal, outer, times
from mlejax.solving.surroundings import reach_of

_TOUCHING, _VIOLATED = 1e-4, 1e-6  # margins, in units of their sizes


def settle(runs: Runs, near: Solution, sizes: np.ndarray) -> Solution:
    """Pinned and blamed coordinates are held. `sizes` are the margins', and 0 for any that was lifted."""
    is_equality = runs.problem.conditions.is_equality
    margins, jacobian, _ = runs.margins(near.free)
    can_move = scaled_normals(jacobian, reach_of(runs, near), 1 / np.where(sizes > 0, sizes, 1)).any(axis=-1)
    active = (sizes > 0) & can_move & (is_equality | (margins < _TOUCHING * sizes))
    weights = np.where(active, 1 / sizes, 0.0)
    may_move = (near.resolution == 0) & ~near.blamed.any(axis=1)

    found, step = _newton_step(runs, near, weights)
    for _ in range(2 if active.any() else 0):
        moved, step = _newton_step(runs, found._replace(free=found.free + step), weights)
        found = either(may_move & np.isfinite(moved.loglik), moved, found)  # it may end just at the limit

    shortfall = runs.problem.conditions.shortfall(runs.margins(found.free)[0])
    found = found._replace(binding=active & ~is_equality)
    on_an_edge = found.pinned.any(axis=1) | found.binding.any(axis=1)
    found = found.judged(np.where(on_an_edge, Outcome.BOUNDARY, Outcome.INTERIOR), found.is_regular)
    found = found.judged(Outcome.STALLED, ~np.isfinite(found.loglik))
    return found._replace(doubt=found.doubt + near.doubt).judged(
        Outcome.INFEASIBLE, ~(shortfall <= _VIOLATED * sizes + 1e-14 * ~can_move).all(axis=1)
    )


def scaled_normals(jacobian: np.ndarray, reach: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Rows of about unit length, or of 0 for a constraint that a domain already implies."""
    normals = np.nan_to_num(weights[..., None] * jacobian * reach[:, None, :])
    return normals * (np.linalg.norm(normals, axis=-1, keepdims=True) > 1e-9)


def _newton_step(runs: Runs, point: Solution, weights: np.ndarray) -> tuple[Solution, np.ndarray]:
    """The point with its height and covariance, and a step by Lagrange's conditions.

    The covariance inverts the Lagrangian's Hessian within the constraints' tangent space.
    """
    here = runs.evaluate(point.free)
    reach, is_held = reach_of(runs, here), point.pinned | point.blamed
    unit = np.where(is_held, 0.0, reach)
    margins, jacobian, _ = runs.margins(point.free)
    normals = scaled_normals(jacobian, unit, weights)
    correction = np.linalg.pinv(normals, rcond=1e-10)
    multipliers = -weights * times(correction.swapaxes(1, 2), unit * here.score)
    bend = runs.margins(point.free, multipliers)[2]
    lagrangian = np.nan_to_num(here.information - bend) * outer(unit)

    across = correction @ normals
    along = np.eye(unit.shape[1]) - across
    along[np.abs(along) < 1e-14] = 0  # so that what a constraint determines has a variance of exactly 0
    spectrum = Spectrum.of(along @ lagrangian @ along + across + diagonal(is_held * 1.0))
    cov = along @ spectrum.inverse() @ along
    onto = -times(correction, np.where(weights > 0, weights * margins, 0.0))
    step = unit * (onto + times(cov, unit * here.score - times(lagrangian, onto)))

    is_flat = spectrum.doubt().any(axis=(1, 2))
    binding = normals * ~runs.problem.conditions.is_equality[:, None]
    # What an inequality determines is at a boundary, where a standard error of 0 would mislead.
    doubt = along @ spectrum.doubt() @ along + 1e-16 * binding.swapaxes(1, 2) @ binding
    found = point._replace(
        loglik=here.loglik + point.resolution,
        information=here.information,
        cov=cov * outer(reach),
        doubt=doubt * outer(reach),
    )
    found = found.judged(Outcome.RIDGE, found.is_regular & is_flat & ~point.blamed.any(axis=1))
    return found, step
