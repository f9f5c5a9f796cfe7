"""A profile likelihood at many values of one quantity, and the contour of one for two."""

from dataclasses import replace

import numpy as np

from mlejax.inference.footholds import facing
from mlejax.inference.held import Holder
from mlejax.inference.intervals import Inference
from mlejax.inference.links import link, link_slope, unlink
from mlejax.inference.profile import Limits
from mlejax.inference.profile_search import Ending
from mlejax.inference.rays import along_rays
from mlejax.solving.solution import Outcome, overwrite, select
from mlejax.solving.spectra import outer

_DEFAULT_ROOT = 2.807  # the default values span a 99.5% interval


def default_values(inference: Inference, target: int, count: int) -> np.ndarray:
    """Evenly spaced. A side with no limit, or no estimate, gets as much room as the other suggests."""
    holder = inference.profiler.holder(np.zeros(1, int), np.array([[target]]))
    centre, scale, bounds = holder.centre[0, 0], holder.scale[0, 0], holder.bounds[0, 0]
    limits = inference.limits("profile", _DEFAULT_ROOT, np.array([target])).value[0, 0]
    if np.isinf(inference.estimates.value[0, target]):
        nearer = inference.limits("profile", 0.3, np.array([target])).value[0, 0]
        limits = np.where(np.isfinite(limits), limits, nearer[::-1])
    width = np.max(np.abs(limits - centre), where=np.isfinite(limits), initial=0.0) or scale
    limits = np.where(np.isfinite(limits), limits, centre + 3 * width * np.array([-1, 1]))
    lowest, highest = np.clip(limits, *bounds)
    return np.linspace(lowest, highest, count)


def profile_drops(inference: Inference, target: int, values: np.ndarray) -> np.ndarray:
    """The fall in the log-likelihood at each value: inf where it is impossible, and NaN on a failure.

    Each fit starts from its neighbour's, outwards from the estimate.
    """
    holders = [
        inference.profiler.holder(np.zeros(1, int), np.array([[target]]), way) for way in _ways(inference)
    ]
    estimates, (lower, upper) = select(inference.estimates, ([0], [target])), holders[0].bounds[0, 0]
    drops = np.full(len(values), np.inf)
    for side in (-1, 1):
        faced = [facing(holder, estimates, np.array([side]), np.inf) for holder in holders]
        centre, start = holders[0].centre[0, 0], faced[0].start
        is_mine = (values >= centre if side > 0 else values < centre) & (values >= lower) & (values <= upper)
        order = np.argsort(np.abs(values - faced[0].centre[0, 0]))
        for k in order[is_mine[order]]:
            for holder in faced:
                fit = holder.fit(values[k].reshape(1, 1), start)
                if not np.isnan(fit.drop[0]):
                    break
            drops[k] = fit.drop[0] if fit.arrived[0] or np.isnan(fit.drop[0]) else np.inf
            start = fit.free if np.isfinite(drops[k]) else start
    return drops


def contour(inference: Inference, targets: np.ndarray, z: float, count: int) -> Limits:
    """Where the root reaches z on rays that would cut a Wald ellipse into equal sectors, anticlockwise."""

    sizes = np.full(2, np.nan)
    if inference.solution.outcome[0] == Outcome.BOUNDARY:  # where a slope, and not a curvature, sets the size
        spans = np.diff(inference.limits("profile", z, targets).value[0])[:, 0]
        sizes = np.where(np.isnan(inference.estimates.se[0, targets]) & np.isfinite(spans), spans / z, np.nan)

    def walk(rays: np.ndarray, rounding: bool) -> Limits:
        holder = inference.profiler.holder(
            np.zeros(len(rays), int), np.tile(targets, (len(rays), 1)), rounding
        )
        correlation = np.nan_to_num(holder.spread / outer(holder.scale))[:, 0, 1]
        scale = np.where(np.isnan(sizes), holder.scale, sizes)
        holder = replace(holder, spread=np.nan_to_num(holder.spread * outer(scale / holder.scale)))
        angle, lag = 2 * np.pi * rays / count, np.arccos(np.clip(correlation, -1, 1))
        directions = holder.scale * np.cos([angle, angle - lag]).T
        # Logs straighten most regions, but put an estimate that is at its end infinitely far from the rest.
        is_linked = holder.scale * link_slope(holder.centre, *np.moveaxis(holder.bounds, -1, 0)) < 3
        limits, _ = along_rays(holder, directions, np.full(len(rays), z), is_linked)
        return _to_infinity(holder, limits, is_linked)

    limits = Limits(np.full((count, 2), np.nan), np.full(count, Ending.FAILED))
    for rounding in _ways(inference):
        if len(rays := np.flatnonzero(limits.is_lost)):
            limits = overwrite(limits, rays, walk(rays, rounding))
    return limits


def _to_infinity(holder: Holder, limits: Limits, is_linked: np.ndarray) -> Limits:
    """Where a ray never left the region, its last point is no limit: it goes on to the end of the range."""
    ends = np.moveaxis(np.where(is_linked[..., None], holder.bounds, [-np.inf, np.inf]), -1, 0)
    travel = link(limits.value, *ends) - link(holder.centre, *ends)
    errors = np.abs(travel) / (holder.scale * link_slope(holder.centre, *ends))
    goes_on = (limits.ending == Ending.RANGE_END)[:, None] & (
        errors > 1e-6 * errors.max(axis=1, keepdims=True)
    )
    return limits._replace(value=np.where(goes_on, unlink(travel * np.inf, *ends), limits.value))


def _ways(inference: Inference) -> tuple[bool, ...]:
    """Without rounding any kinks, and then with."""
    return (False, True) if len(inference.fitter.problem.is_wall) else (False,)
