"""The interval methods by name, for the fits of one `Fitter`."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlejax.errors import ModelError, listing, suggestion
from mlejax.inference.profile import Limits
from mlejax.inference.profile_search import Ending
from mlejax.inference.profiler import Profiler
from mlejax.inference.quantities import Quantities
from mlejax.inference.sandwich import Sandwich
from mlejax.inference.wald import Estimates, estimate, limit_of, wald_limits
from mlejax.replication.batches import over_items
from mlejax.replication.fitter import Fitter
from mlejax.solving.solution import Outcome, Solution, amend, select

METHODS = {"wald": "Wald", "profile": "profile"}  # and their names in prose


def read_method(method: object, known: Collection[str] = tuple(METHODS)) -> str:
    if not isinstance(method, str) or method not in known:
        raise ValueError(
            f"There is no interval method {method!r}; there are {listing(map(repr, known), len(known))}."
            f"{suggestion(method, known)}"
        )
    return method


def require_wald(methods: Iterable[str]) -> None:
    """For a fit whose covariance is a sandwich."""
    if set(methods) != {"wald"}:
        raise ModelError(
            "This method takes the model at its word, so it would ignore the robust covariance or the "
            'sampling weights. Use method="wald", or for an interval, "rows_bca".'
        )


@dataclass(frozen=True)
class Inference:
    """Results are NumPy arrays, with one axis for the solutions and the next for the quantities."""

    fitter: Fitter
    solution: Solution
    quantities: Quantities
    sandwich: Sandwich | None = None

    @cached_property
    def with_covariance(self) -> Solution:
        """The solution, whose `cov` is the one that standard errors come from."""
        return self.sandwich.applied(self.fitter, self.solution) if self.sandwich else self.solution

    @cached_property
    def estimates(self) -> Estimates:
        found = self._estimate(self.with_covariance)

        def in_the_limit(rows: np.ndarray) -> Estimates:
            solution, (here, se, is_still) = select((self.with_covariance, found), rows)
            next_, *beyond = (
                self._estimate(solution._replace(free=solution.free + k * solution.heading))
                for k in (1, 1e3, 1e100, 1e200)
            )
            with np.errstate(all="ignore"):
                # An error that is still changing belongs to where the climb paused, and not to the limit.
                is_bent = _is_geometric(solution, self.fitter)
                is_steady = (np.abs(next_.se / se - 1) < 0.02) | (is_bent & (se > 0))
                value = np.where(is_steady, here, limit_of(here, *(point.value for point in beyond)))
            return Estimates(value, np.where(is_steady, se, np.nan), is_still)

        return amend(found, self.solution.outcome == Outcome.RUNAWAY, in_the_limit)

    def _estimate(self, solution: Solution) -> Estimates:
        solution = solution.essentials()
        return over_items(estimate, (), self.fitter.plan, (self.fitter.problem, self.quantities), solution)

    @property
    def profiler(self) -> Profiler:
        if self.sandwich:
            require_wald(["profile"])
        return Profiler(self.fitter, self.solution, self.quantities, self.estimates)

    def limits(self, method: str, z: float, targets: np.ndarray) -> Limits:
        if method == "wald":
            value = wald_limits(self.estimates.value[:, targets], self.estimates.se[:, targets], z)
            return Limits(value, np.where(np.isnan(value), Ending.FAILED, Ending.CROSSED))
        with np.errstate(all="ignore"):
            return self.profiler.limits(z, targets)


def _is_geometric(solution: Solution, fitter: Fitter) -> np.ndarray:
    """Whether a linear coordinate grows by a factor at each stride, so that the valley bends."""
    is_long = np.abs(solution.heading) > np.abs(solution.free) / 2
    return is_long[:, fitter.problem.layout.linear].any(axis=1, keepdims=True)
