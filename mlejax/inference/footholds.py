"""Where to set out from, and how far to step, when a quantity's slope at the summit is no guide.

A square has no slope at 0, nor has a probability that has rounded to 1. And far along a slope to infinity,
a quantity is either vast or frozen at its limit.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from mlejax.inference.held import Holder
from mlejax.inference.wald import Estimates
from mlejax.solving.solution import either
from mlejax.solving.spectra import Spectrum, irregular


def facing(holder: Holder, estimates: Estimates, side: np.ndarray, most_drop: Any) -> Holder:
    """For one quantity in each run, going down (`side` -1) or up. Its scale is 0 if it cannot go that way."""
    summit, fitter, count = holder.summit, holder.fitter, len(side)
    probes = _probes(holder)
    each, points = holder[np.repeat(np.arange(count), probes.shape[1])], np.concatenate(probes)
    values, heights = each.values_at(points)[0], each.fitter.softened(None).evaluate(points).loglik
    values, centre, scale = values.reshape(count, -1), holder.centre[:, 0], holder.scale[:, 0]
    moves, progress = np.abs(values - centre[:, None]), side[:, None] * (values - estimates.value[:, None])
    leads_on = progress > 1e-9 * np.abs(centre[:, None])

    is_escaping = summit.heading.any(axis=1) & np.isnan(estimates.se)
    is_frozen = is_escaping & (scale < 0.1 * moves[:, 0])
    is_still = is_frozen | (scale <= 1e-3 * np.fmax(moves[:, 1], moves[:, 2]))
    can_move, runs = leads_on.any(axis=1), np.arange(count)
    likeliest = np.where(leads_on, heights.reshape(count, -1).clip(-1e300), -np.inf).argmax(axis=1)
    start = either(is_still & can_move, probes[runs, likeliest], probes[:, 0])
    start = either(is_still | is_escaping, start, summit.free)
    scale = np.where(is_still, 0.3 * np.where(can_move, moves[runs, likeliest], 0.0), scale)
    centre = np.where(scale == 0, estimates.value, centre)

    if (from_foot := is_escaping & leads_on[:, 0]).any():
        foot = fitter.softened(None).evaluate(probes[:, 0])
        slope = holder.values_at(probes[:, 0])[1][:, 0]
        error = np.sqrt(np.einsum("ri,rij,rj->r", slope, Spectrum.of(foot.information).inverse(), slope))
        from_foot &= (summit.loglik - foot.loglik < most_drop) & (error > 0)
        start = either(from_foot, probes[:, 0], start)
        centre, scale = np.where(from_foot, [values[:, 0], 0.2 * error], [centre, scale])
    return replace(holder, start=start, centre=centre[:, None], spread=scale[:, None, None] ** 2)


def _probes(holder: Holder) -> np.ndarray:
    """The foot of any slope to infinity, and then points that are further and further from the summit."""
    summit, is_log = holder.summit, holder.fitter.problem.layout.is_logarithmic
    step = np.where(is_log, np.minimum(holder.strides, 1.0), holder.strides) * irregular(len(is_log))
    foot = np.asarray(either(summit.heading.any(axis=1), summit.foot, summit.free))
    shrunk = [np.where(is_log, foot, share * foot) for share in (0.5, 0.2, 0.05)]
    return np.stack([foot, *(summit.free + k * step for k in (1, -1, 3, -3)), *shrunk], axis=1)
