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
        """As with fits, the slow searches are cut short and run again together."""
        fitter, count = self.fitter, len(self.solution.outcome)
        tasks = [part.ravel() for part in np.meshgrid(np.arange(count), targets, [-1.0, 1.0], indexing="ij")]
        solutions = jax.device_put(select(self.solution, np.arange(len(fitter.responses)) % count))
        limits = Limits(np.full(len(tasks[0]), np.nan), np.full(len(tasks[0]), Ending.UNFINISHED))
        for budget in _BUDGETS if fitter.plan.lanes > 1 else _BUDGETS[-1:]:
            if len(left := np.flatnonzero(limits.ending == Ending.UNFINISHED)):
                shared = (
                    fitter.problem,
                    self.quantities,
                    fitter.responses,
                    solutions,
                    np.float64(z),
                    np.int64(budget),
                )
                limits = overwrite(
                    limits, left, over_items(profile_limit, (), fitter.plan, shared, *select(tasks, left))
                )
        return Limits(*(part.reshape(count, len(targets), 2) for part in limits))
