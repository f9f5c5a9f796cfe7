"""A second look at a maximum, from just either side of it.

Far out, a density's log-gammas cancel to rounding noise, and noise has peaks that Newton's method accepts.
Beside a real maximum the value is level, the curvature is the same, and the gradient changes as the Hessian
says. That last test also catches a Hessian that autodiff got wrong.
"""

from collections.abc import Callable

import numpy as np

from mlejax.modelling.layout import Layout
from mlejax.solving.solve import Solution


def is_confirmed(layout: Layout, maxima: Solution, evaluate: Callable[[np.ndarray], Solution]) -> np.ndarray:
    """For a batch of maxima, in NumPy. `evaluate` takes a point for each."""
    pinned, scale = maxima.pinned, np.sqrt(maxima.curvature)
    size = np.maximum(1e-4 / scale, 64 * np.spacing(np.abs(maxima.free)))
    size = np.where(pinned, 1.0, np.where(layout.is_logarithmic, np.minimum(size, 1e-2), size))
    step = size * np.random.default_rng(0).choice([-1, 1], layout.size)
    ahead, behind = evaluate(maxima.free + step), evaluate(maxima.free - step)

    with np.errstate(all="ignore"):
        scaled_step = np.where(pinned, 0.0, scale * step)
        information = np.linalg.inv(maxima.cov * scale[:, :, None] * scale[:, None, :])
        expected, found = information * scaled_step[:, None, :], (behind.score - ahead.score) / 2 / scale
        slopes_agree = np.abs(found - expected.sum(axis=2)) <= 0.1 * np.abs(expected).sum(axis=2)
        curvatures = np.array([ahead.curvature, behind.curvature])
        curvatures_agree = (np.abs(curvatures / maxima.curvature - 1) < 0.2).all(axis=0)

        values = np.array([ahead.loglik, behind.loglik])
        allowed = 1e-2 + 1e-12 * np.abs(maxima.loglik) + np.sum(scaled_step**2, axis=1)
        is_level = np.abs(values - maxima.loglik) <= allowed
    # Rounding can put a pinned coordinate's outer side on the end itself, where there may be no value.
    is_off_the_end = pinned.any(axis=1) & ~np.isfinite(values)
    is_smooth = ((slopes_agree & curvatures_agree) | pinned).all(axis=1) | is_off_the_end.any(axis=0)
    return (is_level | is_off_the_end).all(axis=0) & is_smooth
