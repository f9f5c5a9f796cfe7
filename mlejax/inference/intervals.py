"""The interval methods by name, for the fits of one `Fitter`."""

from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np

from mlejax.errors import listing, suggestion
from mlejax.inference.profile import Limits, profile_limit
from mlejax.inference.profile_search import MOST_ITERATIONS, Ending
from mlejax.inference.quantities import Quantities
from mlejax.inference.wald import Estimates, estimate, wald_limits
from mlejax.replication.batches import over_items, overwrite, select
from mlejax.replication.fitter import Fitter
from mlejax.solving.solve import Solution

METHODS = {"wald": "Wald", "profile": "profile"}  # and their names in prose
_BUDGETS = (6, 20, 80, MOST_ITERATIONS)


def read_method(method: object) -> str:
    if not isinstance(method, str) or method not in METHODS:
        raise ValueError(
            f"There is no interval method {method!r}; there are {listing(map(repr, METHODS))}."
            f"{suggestion(method, METHODS)}"
        )
    return method


@dataclass(frozen=True)
class Inference:
    """Results are NumPy arrays, with one axis for the solutions and the next for the quantities."""

    fitter: Fitter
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
        return self._profile(z, targets)

    def _profile(self, z: float, targets: np.ndarray) -> Limits:
        count = len(self.solution.outcome)
        row, target, side = (
            part.ravel() for part in np.meshgrid(np.arange(count), targets, [-1.0, 1.0], indexing="ij")
        )
        bounds = self.quantities.bounds[target]
        limits = self._search(z, row, target, side, bounds)

        # A tail probability spans more powers of ten than a linear scale can. If its range is guessed from
        # its value and the profile then crosses, that is the limit whether or not the guess was right.
        is_lost = (limits.ending == Ending.FAILED) | (limits.ending == Ending.UNFINISHED)
        again = np.flatnonzero(is_lost & np.isinf(bounds).all(axis=1) & self.solution.is_maximum[row])
        if len(again):
            value = self.estimates.value[row[again], target[again]][:, None]
            guess = np.select([value < 0, value < 1], [[-np.inf, 0.0], [0.0, 1.0]], [0.0, np.inf])
            retried = self._search(z, row[again], target[again], side[again], guess)
            crossed = retried.ending == Ending.CROSSED
            limits = overwrite(limits, again[crossed], select(retried, crossed))
        return Limits(*(part.reshape(count, len(targets), 2) for part in limits))

    def _search(self, z: float, *tasks: np.ndarray) -> Limits:
        """As with fits, the slow searches are cut short and run again together."""
        fitter = self.fitter
        padded = select(self.solution, np.arange(len(fitter.responses)) % len(self.solution.outcome))
        shared = (fitter.problem, self.quantities, fitter.responses, jax.device_put(padded), np.float64(z))
        limits = Limits(np.full(len(tasks[0]), np.nan), np.full(len(tasks[0]), Ending.UNFINISHED))
        for budget in _BUDGETS if fitter.plan.lanes > 1 else _BUDGETS[-1:]:
            if len(left := np.flatnonzero(limits.ending == Ending.UNFINISHED)):
                found = over_items(
                    profile_limit, (), fitter.plan, (*shared, np.int64(budget)), *select(tasks, left)
                )
                limits = overwrite(limits, left, found)
        return limits
