"""The profile likelihood at chosen values: fits in which some quantities are held there.

A held quantity is one more equality constraint. So this serves every kind of fit, where the search of
`profile_search` serves regular ones many times faster.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from mlejax.inference.quantities import Quantities
from mlejax.likelihood.conditions import Constraint
from mlejax.likelihood.problem import Softness
from mlejax.replication.fitter import Fitter
from mlejax.solving.hardening import at_level, harden
from mlejax.solving.solution import Solution, select
from mlejax.solving.spectra import diagonal, gap_of
from mlejax.solving.surroundings import noise_at, reach_of

_LEVELS = 10.0 ** -np.arange(1, 8)
_LEAST_RESOLUTION = 1e-7


class HeldFit(NamedTuple):
    free: np.ndarray
    values: np.ndarray  # of the held quantities
    drop: np.ndarray  # in the log-likelihood. NaN if the fit failed, and inf if it broke a constraint
    arrived: np.ndarray  # False where the quantities cannot take such values, and came as near as they could
    noise: np.ndarray  # the rounding error in the drop


@dataclass(frozen=True)
class Holder:
    """A batch of fitted maxima, each with the quantities that are to be held."""

    fitter: Fitter
    summit: Solution
    targets: np.ndarray  # positions among the quantities, a row for each run
    bounds: np.ndarray
    centre: np.ndarray  # their values at the summit
    spread: np.ndarray  # their covariance, or something of that size where they have none

    @classmethod
    def of(
        cls,
        fitter: Fitter,
        summit: Solution,
        quantities: Quantities,
        targets: np.ndarray,
        rounding: np.ndarray,
    ) -> "Holder":
        """`rounding` says which runs expect kinks or walls."""
        problem, count, bounds = fitter.problem, len(targets), quantities.bounds
        every = Constraint(jax.tree_util.Partial(Quantities.at, quantities), (True,) * len(bounds))
        conditions = replace(problem.conditions, constraints=(*problem.conditions.constraints, every))
        reach, own = reach_of(fitter, summit), np.zeros((count, len(problem.conditions.is_equality)))
        switches = np.zeros((count, len(problem.is_wall)))
        if problem.conditions.constraints:
            own = fitter.gauge(summit.free, reach)[0].constraints
        if rounding.any():
            spread = np.sqrt(summit.cov.diagonal(axis1=1, axis2=2))
            far = np.where(problem.layout.is_logarithmic, np.minimum(3 * spread, 1.0), 3 * spread)
            switches = rounding[:, None] * fitter.gauge(summit.free, far)[0].switches
        sizes = np.hstack([own, np.zeros((count, len(bounds)))])
        softness = Softness(np.ones(count), switches, sizes, 0 * sizes)
        fitter = replace(fitter, problem=replace(problem, conditions=conditions), softness=softness)

        columns = targets + own.shape[1]
        values, jacobian, _ = fitter.margins(summit.free, 0 * sizes)
        jacobian = np.take_along_axis(jacobian, columns[..., None], axis=1)
        spread = jacobian @ _working_covariance(summit, reach) @ jacobian.swapaxes(1, 2)
        return cls(fitter, summit, columns, bounds[targets], np.take_along_axis(values, columns, 1), spread)

    def __getitem__(self, positions: Any) -> Self:
        parts = select((self.summit, self.targets, self.bounds, self.centre, self.spread), positions)
        return type(self)(self.fitter[positions], *parts)

    @property
    def scale(self) -> np.ndarray:
        return np.sqrt(self.spread.diagonal(axis1=1, axis2=2))

    def fit(self, values: np.ndarray, starts: np.ndarray) -> HeldFit:
        assert self.fitter.softness is not None
        room = np.abs(self.bounds - values[..., None]).min(axis=-1)
        widths = np.minimum(
            np.maximum(np.abs(values - self.centre), self.scale), np.where(room, room, np.inf)
        )
        sizes, targets = self.fitter.softness.constraints.copy(), 0 * self.fitter.softness.targets
        np.put_along_axis(sizes, self.targets, np.where(widths > 0, widths, 1.0), axis=1)
        np.put_along_axis(targets, self.targets, values, axis=1)
        softness = self.fitter.softness._replace(constraints=sizes, targets=targets)

        levels = _LEVELS if softness.switches.any() else _LEVELS[::2]
        summit = self.summit._replace(resolution=np.maximum(self.summit.resolution, _LEAST_RESOLUTION))
        found, reached = harden(self.fitter, softness, starts, levels.tolist(), summit)

        margins = self.fitter.margins(found.free, 0 * sizes)[0]
        is_equality = self.fitter.problem.conditions.is_equality
        slack = np.where(sizes > 0, (margins - targets) / sizes, 0.0)
        is_met = (
            np.where(is_equality, np.abs(slack), -slack) <= 1e-4 + 8 * np.spacing(np.abs(targets)) / sizes
        )
        is_held = np.zeros(sizes.shape, bool)
        np.put_along_axis(is_held, self.targets, True, axis=1)
        arrived = (is_met | ~is_held).all(axis=1)
        # A spring stops short by its pull times the level, and the rest of the way would cost this much.
        rest = np.sum(slack**2 * is_equality, axis=1, where=is_met) / levels[-1]
        gap = gap_of(self.fitter.softened(at_level(softness, levels[-1])).evaluate(found.free))
        rest -= np.where((gap > 0) & (gap < 10 * summit.resolution), gap, 0.0)  # what the brake held back
        hard = self.fitter.softened(None)
        there = hard.evaluate(found.free)
        drop = self.summit.loglik - there.loglik + rest
        drop = np.where(
            (is_met | is_held).all(axis=1),
            np.where(reached < np.where(arrived, 2e-7, 2e-3), drop, np.nan),
            np.inf,
        )
        return HeldFit(
            found.free,
            np.take_along_axis(margins, self.targets, axis=1),
            drop,
            arrived,
            noise_at(hard, there),
        )


def _working_covariance(summit: Solution, reach: np.ndarray) -> np.ndarray:
    """The covariance, with the coordinates' reach where it is singular and their stride where they escape."""
    is_leaving = summit.heading != 0
    cov = np.where(is_leaving[:, :, None] | is_leaving[:, None, :], 0.0, summit.cov)
    variances = np.abs(cov.diagonal(axis1=1, axis2=2))
    is_doubtful = summit.doubt.diagonal(axis1=1, axis2=2) > 0.01 * variances
    is_stopped = summit.binding.any(axis=1, keepdims=True) | summit.pinned | (is_doubtful & (variances == 0))
    extra = np.select([is_leaving, is_stopped, is_doubtful], [summit.heading**2 / 4, reach**2, variances])
    return cov + diagonal(extra)
