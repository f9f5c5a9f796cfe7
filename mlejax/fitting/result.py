"""The result of a fit."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from mlejax.display.report import Printable, Report
from mlejax.errors import ModelError, listing
from mlejax.fitting.derived import Derived
from mlejax.fitting.estimates import EstimateTable
from mlejax.fitting.intervals import Intervals, IntervalTable
from mlejax.fitting.status import Status
from mlejax.fitting.trace import Trace
from mlejax.inference.intervals import Inference
from mlejax.inference.quantities import Quantities
from mlejax.inference.wald import covariance
from mlejax.likelihood.density import trace_density
from mlejax.likelihood.likelihood import differentiate, evaluate
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import Data
from mlejax.modelling.frozen import FrozenMapping, frozen
from mlejax.modelling.layout import Values, label
from mlejax.modelling.model import Model
from mlejax.replication.batches import select
from mlejax.simulation.information import expected_information
from mlejax.studies.coverage import coverage
from mlejax.studies.simulate import simulate
from mlejax.studies.study import CoverageStudy

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Printable):
    """Estimates and their uncertainty. Print it for a summary, and look at `status` before trusting it."""

    model: Model
    status: Status
    messages: tuple[str, ...]  # what was warned of
    _data: Data
    _inference: Inference
    _start: np.ndarray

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
        if kind == "expected":
            return expected_information(self.model, self._data, self._problem, self._param_arrays)
        if kind != "observed":
            raise ValueError(f'kind must be "observed" or "expected", not {kind!r}.')
        params = self._param_arrays
        return -differentiate(self._problem.density, self._problem.layout, params, dict(self._data.columns))[
            1
        ]

    @property
    def loglik(self) -> float:
        return float(self._inference.solution.loglik[0])

    @property
    def nobs(self) -> int | None:
        """None for a function that has no data argument and returns a scalar."""
        return next(iter(self._problem.density.result_types.shape), self._data.rows)

    @property
    def aic(self) -> float:
        return 2 * self._problem.layout.size - 2 * self.loglik

    @property
    def bic(self) -> float:
        return math.log(self.nobs or math.nan) * self._problem.layout.size - 2 * self.loglik

    @cached_property
    def trace(self) -> Trace:
        """The optimiser's path, from the start to the estimates."""
        return Trace.of(self._inference.fitter, self._start, list(self.model.params))

    def confint(self, level: float = 0.95, method: str | None = None) -> Intervals:
        """Profile-likelihood intervals, or with `method="wald"` the estimates ± z standard errors."""
        table = IntervalTable.compute(self._inference, self.names, 0, level, method)
        estimated = {block.name: np.nan for block in self._problem.layout.blocks}
        return Intervals(table, self._by_name(estimated, table.limits))

    def derive(self, function: Callable[[Mapping[str, Any]], Any], name: str | None = None) -> Derived:
        """Inference for a smooth JAX function of `params`, such as `lambda p: p["a"] / p["b"]`."""
        own_name = getattr(function, "__name__", "")
        name = name or (own_name if own_name.isidentifier() else "derived")
        quantities = Quantities.of(self.model, self._problem.layout, {name: function})
        return Derived(name, self.messages, replace(self._inference, quantities=quantities))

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
        if self.status == Status.NOT_CONVERGED:
            raise ModelError("This fit found no maximum, so it has no estimates to simulate from.")
        point = self._param_arrays, dict(self._data.columns)
        then, now = self._problem.density, trace_density(self.model, self._data)
        if not np.array_equal(evaluate(then, *point), evaluate(now, *point), equal_nan=True):
            raise ModelError(
                "A value that logpdf reads from outside itself has changed since this fit, so simulating "
                "would use another model. Restore the value, or fit again."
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
        criteria = f"Log-likelihood {self.loglik:.4f}   AIC {self.aic:.2f}" + f"   BIC {self.bic:.2f}" * bool(
            self.nobs
        )
        fixed = [
            f"{label(name, index)} = {value[index]:.6g}"
            for name, value in self._fixed.items()
            for index in self.model.params[name].indices
            if not np.isnan(value[index])
        ]
        notes = [criteria] + [f"Fixed: {listing(fixed, 12)}"] * bool(fixed) + list(self.messages)
        return self._table.report(
            [f"Maximum-likelihood fit{subject}{observations}", f"Status: {self.status}"], notes
        )
