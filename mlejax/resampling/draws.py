"""What one fit's refits say of some quantities, and where the bootstrap can say nothing."""

from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np
from scipy.special import ndtr

from mlejax.errors import listing
from mlejax.inference.intervals import Inference
from mlejax.inference.links import link, unlink
from mlejax.inference.profile import Limits
from mlejax.inference.profile_search import Ending
from mlejax.inference.quantities import Quantities
from mlejax.modelling.domains import Interval
from mlejax.resampling import percentiles
from mlejax.resampling.refits import Refits
from mlejax.solving.solution import Outcome, Solution, Status, select

_MOST_UNKNOWN = 0.05  # of the draws, beyond which the rest give no mean or standard error
_FEW = 5  # draws beyond a limit
_MOST_REPLICATES = 10**7  # that it is worth suggesting
_IRREGULAR = {
    Outcome.BOUNDARY: (
        "The bootstrap is uninformative about {}, because the fit is on a boundary, where refits do not vary "
        'as estimates would. Use method="profile".'
    ),
    Outcome.WALL: (
        "The bootstrap is not valid for {}, because the support meets the data there, and every refit falls "
        'on one side of the estimate. Use method="calibrated".'
    ),
    Outcome.KINK: "The bootstrap is not valid for {}, because the fit is penalised and at a kink.",
    Outcome.RIDGE: "The bootstrap is uninformative about {}, which the data do not identify.",
}
_STILL = 'The bootstrap is uninformative about {}, because the refits hardly differ. Use method="profile".'
_STRAYS = "Correcting the bias of {} would give an impossible value, so NaN is shown."


@dataclass(frozen=True, eq=False)
class Draws:
    """Arrays have an entry for each of the inference's quantities."""

    refits: Refits
    inference: Inference  # with no sandwich
    row: int

    @cached_property
    def values(self) -> np.ndarray:
        return self.refits.values(self.inference.quantities)

    @property
    def estimates(self) -> np.ndarray:
        return self.inference.estimates.value[self.row]

    @cached_property
    def statuses(self) -> dict[Status, int]:
        counts: dict[Status, int] = {}
        for outcome, count in zip(*np.unique(self.refits.outcomes, return_counts=True), strict=True):
            counts[Outcome(outcome).status] = counts.get(Outcome(outcome).status, 0) + int(count)
        return counts

    @property
    def failed(self) -> int:
        return int(np.sum(self.refits.outcomes > Outcome.RIDGE))

    @cached_property
    def unknown(self) -> np.ndarray:
        return np.isnan(self.values).sum(axis=0)

    @cached_property
    def bias(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            mean = np.nansum(self.values - self.estimates, axis=0) / (len(self.values) - self.unknown)
        return np.where(self._has_moments, mean, np.nan)

    @cached_property
    def se(self) -> np.ndarray:
        """Infinite if any draw is."""
        with np.errstate(all="ignore"):
            squares = np.nansum(self._centred**2, axis=0) / (len(self.values) - self.unknown - 1)
        se = np.where(np.isinf(self.values).any(axis=0), np.inf, np.sqrt(squares))
        return np.where(self._has_moments & (len(self.values) > 1), se, np.nan)

    @property
    def cov(self) -> np.ndarray:
        """From the correlations, so that it is a covariance matrix even if some draws are unknown."""
        with np.errstate(all="ignore"):
            centred = np.where(np.isfinite(self._centred), self._centred, 0.0)
            scaled = np.nan_to_num(centred / np.linalg.norm(centred, axis=0))
            se = np.where(np.isfinite(self.se), self.se, np.nan)
            return np.where(np.eye(len(se), dtype=bool), self.se**2, scaled.T @ scaled * se * se[:, None])

    @cached_property
    def corrected(self) -> np.ndarray:
        """The estimate less its bias, on the log or logit scale if its domain has an end."""
        problem, mean = self.inference.fitter.problem, self.estimates + self.bias
        layout, is_constrained = problem.layout, bool(problem.conditions.constraints)
        is_linked = np.zeros(len(mean), bool)
        is_linked[: len(layout.names)] = [
            isinstance(block.domain, Interval) and not is_constrained  # others' entries are tied together
            for block in layout.blocks
            for _ in block.indices
        ]
        linked = self._reflected(mean[:, None], np.arange(len(mean)))[:, 0]
        corrected = np.where(is_linked, linked, self.estimates - self.bias)
        return np.where(np.isfinite(self.bias) & self._is_possible(corrected), corrected, np.nan)

    def limits(self, method: str, z: float, targets: np.ndarray) -> tuple[Limits, list[str]]:
        """By "percentile", "bca" or "basic", with a note on each limit that is NaN for its own reasons."""
        scores = self._scores(method, z, targets)
        limits, is_beyond = self._read(scores, targets)
        with np.errstate(invalid="ignore"):
            is_still = (np.diff(limits) <= self._rounding[targets, None]) & ~is_beyond.any(1, keepdims=True)
        if method == "basic":
            limits, is_beyond = self._reflected(limits, targets)[:, ::-1], is_beyond[:, ::-1]
        cure = 'Use another method, such as "rstar".'
        if is_beyond.any() and (wanted := self.wanted(method, z, targets)) <= _MOST_REPLICATES:
            cure = f"Use {wanted:,.0f} replicates."
        faults = [
            (np.isnan(scores), Ending.INAPPLICABLE, 'BCa cannot be worked out for {}. Use "percentile".'),
            (np.isnan(limits), Ending.FAILED, "Too many refits gave no estimate to settle a limit of {}."),
            (is_beyond, Ending.INAPPLICABLE, f"A limit of {{}} lies beyond all the draws. {cure}"),
            (is_still, Ending.INAPPLICABLE, _STILL),
        ]
        is_constant = self._is_constant[targets, None]
        endings = np.where(np.isinf(limits), Ending.RANGE_END, Ending.CROSSED)
        endings[~self._is_valid[targets]], notes = Ending.INAPPLICABLE, []
        for is_at_fault, ending, note in faults:
            is_new = is_at_fault & ~is_constant & (endings < Ending.FAILED)
            endings[is_new] = ending
            notes += self._naming(note, targets[is_new.any(axis=1)])
        limits = np.select(
            [endings >= Ending.FAILED, is_constant], [np.nan, self.estimates[targets, None]], limits
        )
        return Limits(limits, endings), notes

    def wanted(self, method: str, z: float, targets: np.ndarray) -> float:
        """Enough replicates to leave a few beyond each limit that these do not reach, or 0 if they do."""
        targets = targets[(self._is_valid & ~self._is_constant)[targets]]
        scores = self._scores(method, z, targets)
        with np.errstate(divide="ignore", over="ignore"):
            wanted = np.max(_FEW / ndtr(-np.abs(scores[self._read(scores, targets)[1]])), initial=0)
        return float(f"{wanted:.1g}")

    def doubts(self, targets: np.ndarray) -> list[str]:
        """Why some of these quantities have no bootstrap."""
        irregular = _IRREGULAR.get(Outcome(self._solution.outcome), "")
        has_value = ~np.isnan(self.estimates[targets])
        undefined, targets = targets[~has_value], targets[has_value]
        return [
            *self._naming("There is no bootstrap of {}, which is NaN at the estimates.", undefined),
            *self._naming(irregular, targets[self._is_irregular[targets]]),
            *self._naming(_STILL, targets[(self._is_still & ~self._is_irregular)[targets]]),
        ]

    def doubts_of_moments(self, targets: np.ndarray) -> list[str]:
        cases = {
            "Too many refits gave no estimate of {} for a standard error or a bias.": ~self._has_moments,
            "Some draws of {} are infinite, so the bias cannot be corrected.": self._has_moments
            & ~np.isfinite(self.bias),
            _STRAYS: np.isfinite(self.bias) & np.isnan(self.corrected),
        }
        return [
            each
            for note, holds in cases.items()
            for each in self._naming(note, targets[(holds & self._is_valid)[targets]])
        ]

    def remarks(self, targets: np.ndarray) -> list[str]:
        """What became of the refits that were not regular."""
        notes, count, targets = [], len(self.values), targets[self._is_valid[targets]]
        if set(self.statuses) != {Status.OK}:
            counts = (f"{number:,} {status}" for status, number in self.statuses.items())
            notes.append(f"The refits' statuses are {listing(counts, len(Status))}.")
        if most := self.unknown[targets].max(initial=0):
            extent = "" if set(self.unknown[targets]) <= {0, most} else "Up to "
            notes += self._naming(
                f"{extent}{most:,} of the {count:,} refits gave no estimate of {{}}. Each limit counts them "
                "as lying beyond it, and any standard error or bias comes from the rest.",
                targets[self.unknown[targets] > 0],
            )
        if self.inference.fitter.problem.conditions.penalty:
            notes.append("The penalty was the same in every refit, so any measurement in it counts as exact.")
        if self._solution.outcome == Outcome.BOUNDARY and len(targets):
            notes.append("With the fit on a boundary, the bootstrap of the other quantities is only a guide.")
        return notes

    @cached_property
    def _solution(self) -> Solution:
        return select(self.inference.solution, self.row)

    @property
    def _own_se(self) -> np.ndarray:
        return self.inference.estimates.se[self.row]

    @property
    def _is_constant(self) -> np.ndarray:
        """As an equality makes what it determines."""
        return (self._own_se == 0) & self._hardly_varies

    @cached_property
    def _rounding(self) -> np.ndarray:
        return 1e-6 * np.nan_to_num(self._own_se) + percentiles.tie_width(self.values, self.estimates)

    @cached_property
    def _hardly_varies(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            gaps = np.abs(self.values - self.estimates)
        return ~(gaps > self._rounding + 1e-12 * np.abs(self.estimates)).any(axis=0) & (
            self.unknown < len(gaps)
        )

    @property
    def _is_still(self) -> np.ndarray:
        return self._hardly_varies & ~self._is_constant

    @cached_property
    def _is_irregular(self) -> np.ndarray:
        """A kink in the density itself, as a median has, leaves the bootstrap valid."""
        outcome, conditions = self._solution.outcome, self.inference.fitter.problem.conditions
        if outcome == Outcome.INTERIOR or (outcome == Outcome.KINK and conditions.penalty is None):
            return np.zeros(len(self.estimates), bool)
        return np.isnan(self._own_se)

    @cached_property
    def _is_valid(self) -> np.ndarray:
        return ~(self._is_irregular | self._is_still | np.isnan(self.estimates))

    @cached_property
    def _has_moments(self) -> np.ndarray:
        return self._is_valid & (self.unknown <= _MOST_UNKNOWN * len(self.values))

    @property
    def _centred(self) -> np.ndarray:
        return self.values - self.estimates - self.bias

    @cached_property
    def _median_bias(self) -> np.ndarray:
        return percentiles.median_bias(self.values, self.estimates)

    @cached_property
    def _acceleration(self) -> np.ndarray:
        """A quantity's least favourable direction is the covariance times its gradient."""
        solution, inference = self._solution, self.inference
        slopes = np.asarray(_slopes(inference.quantities, inference.fitter.problem, solution.free))
        is_open = ~solution.pinned & ~solution.pinned[:, None]
        with np.errstate(all="ignore"):
            whole, sure = (slopes @ np.where(is_open, solution.cov - x, 0.0) for x in (0, solution.doubt))
            return self.refits.acceleration(np.where(np.isnan(self._own_se)[:, None], whole, sure))

    def _scores(self, method: str, z: float, targets: np.ndarray) -> np.ndarray:
        """The normal scores of the quantiles that are each one's limits."""
        scores = np.tile([-z, z], (len(targets), 1))
        if method != "bca":
            return scores
        return percentiles.adjusted(scores, self._median_bias[targets], self._acceleration[targets])

    def _read(self, scores: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those quantiles, and whether each lies beyond the draws."""
        count, (lowest, highest) = len(self.values), self.inference.quantities.bounds[targets].T[..., None]
        ranks = percentiles.ranks_of(scores, count)
        limits = percentiles.quantiles(self.values[:, targets], ranks)
        # No further draw could pass one that is at the end of what is possible.
        return limits, ((ranks < 1) & (limits != lowest)) | ((ranks > count) & (limits != highest))

    def _reflected(self, points: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """As far from each estimate on its other side, on a scale that has no ends."""
        lower, upper = self.inference.quantities.bounds[targets].T[..., None]
        with np.errstate(all="ignore"):
            centres = link(self.estimates[targets, None], lower, upper)
            return unlink(2 * centres - link(points, lower, upper), lower, upper)

    def _is_possible(self, corrected: np.ndarray) -> np.ndarray:
        """A derived quantity's domain is not known, so it must stay among its draws."""
        problem = self.inference.fitter.problem
        layout, conditions = problem.layout, problem.conditions
        count = len(layout.names)
        scalars = np.where(np.isfinite(corrected), corrected, self.estimates)[:count]
        params = layout.with_scalars(jax.device_get(problem.fixed), scalars)
        is_met = True
        if conditions.constraints:
            shortfall = conditions.shortfall(np.asarray(conditions.margins(params)))
            is_met = bool((shortfall <= 1e-8 * (1e-3 + np.asarray(conditions.magnitudes(params)))).all())
        is_possible = (self.values <= corrected + self._rounding).any(axis=0)
        is_possible &= (self.values >= corrected - self._rounding).any(axis=0)
        is_possible[:count] = [
            is_met and np.all(block.domain.contains(np.asarray(params[block.name])))
            for block in layout.blocks
            for _ in block.indices
        ]
        return is_possible

    def _naming(self, note: str, targets: np.ndarray) -> list[str]:
        if not len(targets):
            return []
        quantities = self.inference.quantities
        names = quantities.names(["the quantity"] * len(quantities.derived))
        return [note.format(listing(names[target] for target in targets))]


_slopes = jax.jit(jax.jacfwd(Quantities.__call__, argnums=2))
