"""The profile likelihood at chosen values: fits in which some quantities are held there.

A held quantity is one more equality constraint. So this serves every kind of fit, where the search of
`profile_search` serves regular ones many times faster.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.inference.quantities import Quantities
from mlejax.likelihood.conditions import BARRIER_STIFFNESS, Constraint
from mlejax.likelihood.problem import Softness
from mlejax.modelling.domains import Interval
from mlejax.modelling.layout import Values
from mlejax.replication.fitter import Fitter
from mlejax.solving.constrained import scaled_normals
from mlejax.solving.hardening import at_level, harden
from mlejax.solving.solution import Outcome, Solution, overwrite, select
from mlejax.solving.spectra import diagonal, gap_of, outer, times
from mlejax.solving.starts import candidate_starts
from mlejax.solving.surroundings import inland, noise_at, reach_of

_LEVELS = 10.0 ** -np.arange(1, 8)
_LEAST_RESOLUTION = 1e-7
_NOISELESS = 1e-10
_GUESSES = (8, 9, 16, 30)  # of the candidate starts: at the middle of the data, and spread over them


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
    strides: np.ndarray  # about a standard error of each coordinate
    start: np.ndarray  # the summit, unless another point is better to set out from
    centre: np.ndarray  # the quantities' values there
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
        every = Constraint(jax.tree_util.Partial(_against_zero, quantities), (True,) * len(bounds))
        conditions = replace(problem.conditions, constraints=(*problem.conditions.constraints, every))
        reach, own = reach_of(fitter, summit), np.zeros((count, len(problem.conditions.is_equality)))
        switches = np.zeros((count, len(problem.is_wall)))
        if problem.conditions.constraints:
            own = fitter.gauge(inland(fitter, fitter.evaluate(summit.free)), reach)[0].constraints
        if rounding.any():
            spread = np.sqrt(summit.cov.diagonal(axis1=1, axis2=2))
            far = np.where(problem.layout.is_logarithmic, np.minimum(3 * spread, 1.0), 3 * spread)
            switches = rounding[:, None] * fitter.gauge(summit.free, far)[0].switches
        sizes = np.hstack([own, np.zeros((count, len(bounds)))])
        softness = Softness(np.ones(count), switches, sizes, 0 * sizes)
        fitter = replace(fitter, problem=replace(problem, conditions=conditions), softness=softness)

        cov, columns = _working_covariance(summit, reach), targets + own.shape[1]
        strides = np.sqrt(cov.diagonal(axis1=1, axis2=2))
        holder = cls(fitter, summit, columns, bounds[targets], strides, summit.free, np.zeros(0), np.zeros(0))
        centre, jacobian = holder.values_at(summit.free)
        return replace(holder, centre=centre, spread=jacobian @ cov @ jacobian.swapaxes(1, 2))

    def __getitem__(self, positions: Any) -> Self:
        rest = (getattr(self, field.name) for field in fields(self)[1:])
        return type(self)(self.fitter[positions], *select(tuple(rest), positions))

    def values_at(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The quantities and their Jacobian."""
        values, jacobian, _ = self.fitter.margins(points)
        runs = np.arange(len(points))[:, None]
        return values[runs, self.targets], jacobian[runs, self.targets]

    @property
    def scale(self) -> np.ndarray:
        return np.sqrt(self.spread.diagonal(axis1=1, axis2=2))

    def fit(self, values: np.ndarray, starts: np.ndarray) -> HeldFit:
        """What the data left undecided at the summit may matter here, so other values of it are tried too."""
        best, summit = self._fit(values, starts), self.summit

        def try_too(some: np.ndarray, which: np.ndarray, others: np.ndarray) -> HeldFit:
            other = self[some]._fit(values[some], np.where(which[some], others, starts[some]))
            is_better = other.arrived & (other.drop < np.nan_to_num(best.drop[some], nan=np.inf) - 1e-4)
            return overwrite(best, some[is_better], select(other, is_better))

        # Far along a log coordinate, rounding noise can hide a slope that now leads back.
        is_far = self.fitter.problem.layout.is_logarithmic & ((best.free - summit.foot) * summit.heading > 0)
        if len(some := np.flatnonzero(is_far.any(axis=1) & ~(best.noise < _NOISELESS))):
            best = try_too(some, is_far, summit.foot[some])

        is_undecided = (
            _is_doubtful(summit) & (summit.heading == 0) & ~summit.blamed.any(axis=1, keepdims=True)
        )
        some = np.flatnonzero(is_undecided.any(axis=1) & ~summit.binding.any(axis=1) & ~(best.drop < 1e-6))
        if len(some):
            problem, samples = self.fitter.problem, np.asarray(self.fitter.responses)[self.fitter.rows[some]]
            guesses = problem.into_basis(
                candidate_starts(problem.layout, samples if samples.size else np.ones((len(some), 1)))
            )
            for k in _GUESSES:
                best = try_too(some, is_undecided, guesses[:, k])
        return best

    def _fit(self, values: np.ndarray, starts: np.ndarray) -> HeldFit:
        hard = self.fitter.softened(None)
        if self.summit.pinned.any():  # from right at an end, the way back is too flat to find
            is_at_end = self.summit.pinned & (self.summit.heading == 0)
            starts = np.where(is_at_end, inland(hard, hard.evaluate(starts), 1e-4), starts)
        origins = self.values_at(starts)[0]
        softness, is_held = self._springs(values, origins)
        levels = _LEVELS if softness.switches.any() else _LEVELS[::2]
        summit = self.summit._replace(resolution=np.maximum(self.summit.resolution, _LEAST_RESOLUTION))
        found, before, reached = harden(self.fitter, softness, starts, levels.tolist(), summit)
        there, ends = hard.evaluate(found.free), self.values_at(found.free)[0]
        slack, is_met = self._slack(softness, found.free, before)

        # A spring stops short by its pull times the level, and the brake holds back a little gain.
        is_equality = self.fitter.problem.conditions.is_equality
        rest = np.sum(slack**2 * is_equality, axis=1, where=is_met) / levels[-1]
        gap = gap_of(self.fitter.softened(at_level(softness, levels[-1])).evaluate(found.free))
        rest -= np.where((gap > 0) & (gap < 10 * summit.resolution), gap, 0.0)
        drop = summit.loglik - there.loglik + rest

        # Rounding can block the last of the way, over which the drop is as good as a parabola's.
        arrived, shares = (is_met | ~is_held).all(axis=1), (values - ends) / (ends - self.centre)
        was_blocked = ~arrived & (np.abs(shares) < 1e-3).all(axis=1)
        drop *= np.where(was_blocked, 1 + 2 * shares.mean(axis=1), 1.0)
        arrived |= was_blocked

        has_overshot = ((values - origins) * (ends - values) > 0).all(axis=1)  # so the aim was within reach
        is_stuck = ~arrived & (has_overshot | ~self._may_stop_short(ends))
        give = BARRIER_STIFFNESS * np.sum(slack.clip(max=0) ** 2 * ~is_equality, axis=1) / levels[-1]
        drop[(reached > levels[-1]) | is_stuck | (arrived & (give > 1e-3))] = np.nan
        drop[~(is_met | is_held).all(axis=1)] = np.inf
        ends = self._unstretched(there, softness.constraints * (is_equality & ~is_held), ends)
        return HeldFit(found.free, ends, drop, arrived, noise_at(hard, there))

    def _slack(
        self, softness: Softness, last: np.ndarray, before: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each margin in units of its size, and whether it is as good as met."""
        sizes = softness.constraints
        margins = np.array([self.fitter.margins(points)[0] for points in (last, before)])
        slack, earlier = np.where(sizes > 0, (margins - softness.targets) / sizes, 0.0)
        # However hard it is pulled on, a spring that can reach its aim closes in as the level falls.
        allowed = np.maximum(1e-6 + 8 * np.spacing(np.abs(softness.targets)) / sizes, 0.2 * np.abs(earlier))
        return slack, self.fitter.problem.conditions.shortfall(slack) <= allowed

    def _unstretched(self, point: Solution, sizes: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The quantities' values with the equalities of these sizes put back where they belong."""
        if not sizes.any():
            return values
        margins, jacobian, _ = self.fitter.margins(point.free)
        reach, weights = reach_of(self.fitter, point), np.where(sizes > 0, 1 / sizes, 0.0)
        step = reach * times(np.linalg.pinv(scaled_normals(jacobian, reach, weights)), weights * margins)
        return values - np.take_along_axis(times(jacobian, step), self.targets, axis=1)

    def _may_stop_short(self, ends: np.ndarray) -> np.ndarray:
        """Only its domain, a constraint or a wall can stop a parameter. Otherwise the fit has failed."""
        assert self.fitter.softness is not None
        problem, softness = self.fitter.problem, self.fitter.softness
        own = len(problem.conditions.is_equality) - len(problem.conditions.constraints[-1].is_equality)
        room = np.abs(self.bounds - ends[..., None]).min(axis=-1)
        is_derived = self.targets >= own + len(problem.layout.names)
        is_tied = not all(isinstance(block.domain, Interval) for block in problem.layout.blocks)
        has_wall = (softness.switches * problem.is_wall).any(axis=1)
        # In a basis, a constraint can be too nearly parallel to a quantity to tell whether it stops it.
        is_constrained = own > 0 and problem.basis is None
        return (is_derived | (room < 1e-2 * self.scale)).any(axis=1) | has_wall | is_constrained | is_tied

    def _springs(self, values: np.ndarray, origins: np.ndarray) -> tuple[Softness, np.ndarray]:
        """The softness that holds the quantities at these values, and which margins are theirs."""
        assert self.fitter.softness is not None
        room = np.abs(self.bounds - values[..., None]).min(axis=-1)
        # A spring that is slack at first would let a nearby start slide away, perhaps to another branch.
        widths = np.fmax(np.abs(values - origins), self.scale / 4)
        widths = np.where(room > 0, np.minimum(widths, room), widths)
        sizes = self.fitter.softness.constraints.copy()
        targets, is_held = np.zeros(sizes.shape), np.zeros(sizes.shape, bool)
        runs = np.arange(len(values))[:, None]
        sizes[runs, self.targets] = np.where(widths > 0, widths, 1.0)
        targets[runs, self.targets], is_held[runs, self.targets] = values, True
        return self.fitter.softness._replace(constraints=sizes, targets=targets), is_held


def _against_zero(quantities: Quantities, params: Values) -> jax.Array:
    return jnp.pad(quantities.at(params)[None], ((0, 1), (0, 0)))


def _is_doubtful(summit: Solution) -> np.ndarray:
    return summit.doubt.diagonal(axis1=1, axis2=2) > 0.01 * summit.cov.diagonal(axis1=1, axis2=2)


def _working_covariance(summit: Solution, reach: np.ndarray) -> np.ndarray:
    """The covariance, with the coordinates' reach where it is singular and their stride where they escape."""
    is_leaving = summit.heading != 0
    cov = np.where(is_leaving[:, :, None] | is_leaving[:, None, :], 0.0, summit.cov)
    variances = np.abs(cov.diagonal(axis1=1, axis2=2))
    is_doubtful = _is_doubtful(summit)
    is_stopped = summit.binding.any(axis=1, keepdims=True) | summit.pinned | (is_doubtful & (variances == 0))
    extra = np.select([is_leaving, is_stopped, is_doubtful], [summit.heading**2 / 4, reach**2, variances])
    # Far along a slope to infinity, a variance can be as large as a float.
    size = np.where(summit.free != 0, np.abs(summit.free), 1.0)
    is_vast = is_doubtful & ~is_leaving & (summit.outcome == Outcome.RUNAWAY)[:, None] & (variances > size**2)
    return (cov + diagonal(extra)) * outer(np.where(is_vast, size / np.sqrt(variances), 1.0))
