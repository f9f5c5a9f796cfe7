"""The interval methods by name, for the fits of one `Fitter`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlejax.errors import listing, suggestion
from mlejax.inference.profile import MOST_POINTS, Ending, Limits, profile_limits
from mlejax.inference.quantities import Quantities
from mlejax.inference.wald import Estimates, estimate, wald_limits
from mlejax.replication.batches import over_items, overwrite, select
from mlejax.replication.fitter import Fitter
from mlejax.solving.solve import Solution

METHODS = {"wald": "Wald", "profile": "profile"}  # and their names in prose
_POINTS_AT_FIRST = 6


def read_method(method: object) -> str:
    if not isinstance(method, str) or method not in METHODS:
        raise ValueError(
            f"There is no interval method {method!r}; there are {listing(map(repr, METHODS))}."
            f"{suggestion(method, METHODS)}"
        )
    return method


@dataclass(frozen=True)
class Inference:
    """Results are NumPy arrays, with a first axis for the rows and a second for the quantities."""

    fitter: Fitter
    rows: np.ndarray
    solution: Solution
    quantities: Quantities

    @cached_property
    def estimates(self) -> Estimates:
        return over_items(
            estimate, (), self.fitter.plan, (self.fitter.problem, self.quantities), self.solution
        )

    def limits(self, method: str, z: float, targets: np.ndarray) -> Limits:
        if method == "wald":
            value = wald_limits(self.estimates.value[:, targets], self.estimates.se[:, targets], z)
            return Limits(value, np.where(np.isnan(value), Ending.FAILED, Ending.CROSSED))
        # As with fits, the slow ones are cut short and run again together.
        alone = self.fitter.plan.lanes == 1
        limits = self._profile(slice(None), z, targets, MOST_POINTS if alone else _POINTS_AT_FIRST)
        slow = np.flatnonzero((limits.ending == Ending.UNFINISHED).any(axis=(1, 2)))
        if len(slow) and not alone:
            limits = overwrite(limits, slow, self._profile(slow, z, targets, MOST_POINTS))
        return limits

    def _profile(self, which: np.ndarray | slice, z: float, targets: np.ndarray, most_points: int) -> Limits:
        fitter = self.fitter
        shared = (
            fitter.problem,
            self.quantities,
            targets,
            np.float64(z),
            np.int64(most_points),
            fitter.responses,
        )
        return over_items(
            profile_limits, (), fitter.plan, shared, self.rows[which], select(self.solution, which)
        )
