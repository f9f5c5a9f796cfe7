"""A rule of quadrature that reaches well beyond a smooth density, and so serves its neighbours too."""

import jax
import numpy as np

from mlejax.inference.links import link, link_slope, unlink
from mlejax.modelling.domains import Interval
from mlejax.simulation.nodes import Nodes

_FAR_TAIL = 1e-10
_MARGIN = 3.0  # times the distance to the far tail


def widened(nodes: Nodes, masses: np.ndarray, support: Interval, count: int) -> Nodes:
    """The trapezoid rule in t, where centre + spread sinh(t) is the response, or its log or logit.

    Only the centre, the spread and the reach come from `nodes`, so errors in their quantiles do no harm.
    """
    below, x = np.cumsum(masses, axis=0), np.asarray(nodes.responses)
    shares = np.array([_FAR_TAIL, 0.2, 0.5, 0.8, 1 - _FAR_TAIL])[:, None, None]
    quantiles = np.take_along_axis(x, np.argmax(below >= shares * below[-1], axis=1), axis=0)
    lower, upper = np.array([support.lower, support.upper])
    low, left, centre, right, high = link(quantiles, lower, upper)
    spread = right - left
    first, last = np.arcsinh(_MARGIN * (np.array([low, high]) - centre) / spread)
    t, step = np.linspace(first, last, count, retstep=True)
    x = unlink(centre + spread * np.sinh(t), lower, upper)
    is_inside = (lower < x) & (x < upper)
    log_widths = np.where(
        is_inside, np.log(step * spread * np.cosh(t) / link_slope(x, lower, upper)), -np.inf
    )
    return jax.device_put(Nodes(np.where(is_inside, x, quantiles[2]), log_widths))
