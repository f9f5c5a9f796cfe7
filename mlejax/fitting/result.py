"""The result of a fit."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from mlejax.display.report import Printable, Report
from mlejax.errors import ModelError, listing
from mlejax.fitting.derived import Derived, name_of
from mlejax.fitting.diagnosis import describe_derivatives
from mlejax.fitting.estimates import EstimateTable
from mlejax.fitting.information import degrees_of_freedom, information
from mlejax.fitting.intervals import Intervals, IntervalTable
from mlejax.fitting.maxima import Maxima, describe, other_maxima
from mlejax.fitting.profiles import Profile, Quantity, Region, locate
from mlejax.fitting.trace import Trace
from mlejax.inference.intervals import Inference
from mlejax.inference.quantities import Quantities
from mlejax.inference.wald import covariance
from mlejax.likelihood.conditions import Conditions
from mlejax.likelihood.density import trace_density
from mlejax.likelihood.likelihood import evaluate
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import Data
from mlejax.modelling.frozen import FrozenMapping, frozen
from mlejax.modelling.layout import Values, label
from mlejax.modelling.model import Model
from mlejax.solving.solution import Outcome, Solution, Status, join, select
from mlejax.studies.coverage import coverage
from mlejax.studies.simulate import simulate
from mlejax.studies.study import CoverageStudy
from mlejax.tracing.program import Program

if TYPE_CHECKING:
    import pandas as pd


class Request(NamedTuple):
    """What a fit was given."""

    data: Data
    constraints: Any
    penalty: Any
    has_start: bool


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Printable):
    """Estimates and their uncertainty. Print it for a summary, and look at `status` before trusting it."""

    model: Model
    messages: tuple[str, ...]  # what was warned of
    _request: Request
    _inference: Inference
    _start: np.ndarray
    _attempts: list[Solution]

    @property
    def status(self) -> Status:
        return self._outcome.status

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What else is worth knowing: other maxima, and how the derivatives were had."""
        notes = describe(self._inference.solution, self._others, join(self._attempts))
        if self._request.has_start and self._attempts[0].loglik[0] < self.loglik - 1e-4:
            notes.append("The given start led to no maximum. This fit is higher, and came from another.")
        response = self._data.columns.get(self.model.response or "")
        return (*notes, *describe_derivatives(self._problem, response))

    @cached_property
    def maxima(self) -> Maxima:
        """This maximum, and any others that the search came upon."""
        return Maxima.of(self._inference, self._others)

    @cached_property
    def params(self) -> Mapping[str, Any]:
        """Each parameter's value, in its own shape. Fixed ones are included."""
        return self._by_name(self._fixed, self._table.value)

    @cached_property
    def se(self) -> Mapping[str, Any]:
        """Standard errors from the observed information. NaN where fixed, or where they have no meaning."""
        return self._by_name({name: value * np.nan for name, value in self._fixed.items()}, self._table.se)

    @property
    def names(self) -> tuple[str, ...]:
        """The scalars that were estimated, in the order of `cov`."""
        return self._problem.layout.names

    @cached_property
    def cov(self) -> np.ndarray:
        inference = self._inference
        return frozen(covariance(self._problem, inference.quantities, select(inference.solution, 0)))

    @property
    def corr(self) -> np.ndarray:
        se = np.sqrt(np.diag(self.cov))
        with np.errstate(invalid="ignore"):
            return frozen(self.cov / se / se[:, None])

    def information(self, kind: str = "observed") -> np.ndarray:
        """Minus the Hessian at the estimates, or the "expected" information, in the order of `names`."""
        return information(kind, self.model, self._data, self._problem, self._param_arrays)

    @property
    def loglik(self) -> float:
        """What was maximised, and so less any penalty."""
        return float(self._inference.solution.loglik[0])

    @property
    def penalty(self) -> float:
        """Its value at the estimates."""
        penalty = self._problem.conditions.penalty
        return 0.0 if penalty is None else -float(evaluate(penalty, self._param_arrays, {}).sum())

    @cached_property
    def df(self) -> float:
        """The parameters that AIC and BIC count: one fewer for each equality, and fewer for a penalty."""
        return degrees_of_freedom(self._inference, self._param_arrays, self.cov)

    @property
    def nobs(self) -> int | None:
        """None for a function that has no data argument and returns a scalar."""
        return next(iter(self._problem.density.result_types.shape), self._data.rows)

    @property
    def aic(self) -> float:
        return 2 * self.df - 2 * (self.loglik + self.penalty)

    @property
    def bic(self) -> float:
        return math.log(self.nobs or math.nan) * self.df - 2 * (self.loglik + self.penalty)

    @cached_property
    def trace(self) -> Trace:
        """The optimiser's path, from the start to the estimates."""
        return Trace.of(
            self._inference.fitter, self._start, self._inference.solution, list(self.model.params)
        )

    def confint(self, level: float = 0.95, method: str | None = None) -> Intervals:
        """Profile-likelihood intervals, or with `method="wald"` the estimates ± z standard errors."""
        table = IntervalTable.compute(self._inference, self.names, 0, level, method, self._others)
        return Intervals(table, self._problem.layout)

    def derive(self, function: Callable[[Mapping[str, Any]], Any], name: str | None = None) -> Derived:
        """Inference for a smooth JAX function of `params`, such as `lambda p: p["a"] / p["b"]`."""
        name = name or name_of(function)
        quantities = Quantities.of(self.model, self._problem.layout, {name: function})
        return Derived(name, self.messages, replace(self._inference, quantities=quantities), self._others)

    def profile(self, quantity: Quantity, values: Any = None, *, points: int = 41) -> Profile:
        """The profile likelihood of one of `names`, or of a function of `params`.

        Without `values`, that many `points` span its 99.5% interval.
        """
        inference, (name,), (target,) = locate(self.model, self._inference, quantity)
        return Profile.compute(inference, name, target, values, points)

    def region(self, first: Quantity, second: Quantity, level: float = 0.95, *, points: int = 60) -> Region:
        """The outline of the profile-likelihood region for two of `names`, or functions of `params`."""
        inference, (x, y), targets = locate(self.model, self._inference, first, second)
        if x == y:
            raise ModelError(f"A region needs two different quantities, not {x} twice.")
        return Region.compute(inference, (x, y), targets, level, points)

    def coverage(self, **options: Any) -> CoverageStudy:
        """`ml.coverage` at the estimates, with this fit's design, for Wald and profile intervals.

        It takes the options of `ml.coverage`. `n` changes the sample size if there are no covariates.
        """
        fixed = {
            label(name, index): value[index]
            for name, value in self._fixed.items()
            for index in (np.ndindex(value.shape) if np.isnan(value).any() else [()])
            if not np.isnan(value[index]).any()
        }
        settings: dict[str, Any] = {
            "methods": ("wald", "profile"),
            "fixed": fixed,
            "constraints": self._request.constraints,
            "penalty": self._request.penalty,
            "solver": self._inference.fitter.solver,
        }
        return coverage(self.model, self.params, **settings | self._design(options))

    def simulate(self, replicates: int = 1, **options: Any) -> list[dict[str, np.ndarray]]:
        """A list of new data sets, drawn at the estimates. It takes the options of `ml.simulate`."""
        return simulate(self.model, self.params, replicates=replicates, **self._design(options))

    def to_frame(self) -> "pd.DataFrame":
        """A row for each of `names`, with its standard error and 95% Wald limits."""
        return self._table.to_frame()

    @property
    def _problem(self) -> Problem:
        return self._inference.fitter.problem

    @property
    def _data(self) -> Data:
        return self._request.data

    @property
    def _outcome(self) -> Outcome:
        return Outcome(self._inference.solution.outcome[0])

    @cached_property
    def _others(self) -> Solution:
        return other_maxima(self._inference.solution, join(self._attempts))

    @cached_property
    def _fixed(self) -> Values:
        fixed = jax.device_get(self._problem.fixed)
        return {name: fixed[name] for name in self.model.params}

    @property
    def _param_arrays(self) -> Values:
        return {name: np.asarray(value) for name, value in self.params.items()}

    @property
    def _table(self) -> EstimateTable:
        return EstimateTable(self.names, self._inference.estimates.value[0], self._inference.estimates.se[0])

    def _by_name(self, rest: Values, scalars: np.ndarray) -> Mapping[str, Any]:
        values = self._problem.layout.with_scalars(rest, scalars)
        return FrozenMapping({name: frozen(value) for name, value in values.items()})

    def _design(self, options: dict[str, Any]) -> dict[str, Any]:
        """The options, with this fit's covariates and size unless they give others."""
        if self.status in (Status.NO_FINITE_MLE, Status.NOT_CONVERGED):
            raise ModelError("This fit found no finite maximum, so it has no estimates to simulate from.")
        params, columns = self._param_arrays, dict(self._data.columns)

        def values(density: Program, conditions: Conditions) -> np.ndarray:
            return np.append(evaluate(density, params, columns), conditions.values(params))

        conditions = Conditions.of(self.model, self._request.constraints, self._request.penalty)
        then = values(self._problem.density, self._problem.conditions)
        if not np.array_equal(
            then, values(trace_density(self.model, self._data), conditions), equal_nan=True
        ):
            raise ModelError(
                "A value that logpdf, a constraint or the penalty reads from outside itself has changed "
                "since this fit, so simulating would use another model. Restore the value, or fit again."
            )
        if "data" in options:
            return options
        columns = self._data.as_given()
        covariates = {
            self.model.column_names[name]: x for name, x in columns.items() if name != self.model.response
        }
        return {"n": self.nobs or 1, "data": covariates or None} | options

    def _report(self) -> Report:
        observations = f" to {self.nobs:,} observation{'s' * (self.nobs != 1)}" if self.nobs else ""
        subject = f" of {self.model.name}" if self.model.name.isidentifier() else ""
        criteria = f"Log-likelihood {self.loglik:.4f}   AIC {self.aic:.2f}"
        criteria += f"   BIC {self.bic:.2f}" * bool(self.nobs)
        if self._outcome == Outcome.UNBOUNDED:
            criteria = "The log-likelihood has no upper bound."
        fixed = [
            f"{label(name, index)} = {value[index]:.6g}"
            for name, value in self._fixed.items()
            for index in self.model.params[name].indices
            if not np.isnan(value[index])
        ]
        notes = [criteria] + [f"Fixed: {listing(fixed, 12)}"] * bool(fixed)
        if count := len(self._problem.conditions.is_equality):
            notes.append(f"Under {count} constraint{'s' * (count > 1)}, which the standard errors respect.")
        if self._problem.conditions.penalty:
            notes.append(
                f"The log-likelihood and the errors include a penalty of {self.penalty:.4f}. AIC and BIC "
                f"leave it out, and count {self.df:.2f} effective parameters."
            )
        notes += [*self.messages, *self.notes]
        return self._table.report(
            [f"Maximum-likelihood fit{subject}{observations}", f"Status: {self.status}"], notes
        )
