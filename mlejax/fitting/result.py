"""The result of a fit."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from mlejax.devices import fetched
from mlejax.display.report import Printable, Report
from mlejax.errors import ModelError
from mlejax.fitting.bootstrap import Bootstrap
from mlejax.fitting.derived import Derived, name_of
from mlejax.fitting.diagnosis import describe_derivatives
from mlejax.fitting.estimates import EstimateTable
from mlejax.fitting.information import degrees_of_freedom, information
from mlejax.fitting.intervals import Intervals, IntervalTable
from mlejax.fitting.maxima import Maxima, describe, other_maxima
from mlejax.fitting.predictions import Prediction, Question, require_rows_apart
from mlejax.fitting.profiles import Profile, Quantity, Region, locate
from mlejax.fitting.redrawing import (
    as_fits,
    quantile_residuals,
    require_same_model,
    study_options,
    test_goodness,
    with_design,
)
from mlejax.fitting.request import Request
from mlejax.fitting.significance import HypothesisTest
from mlejax.fitting.summary import summary
from mlejax.fitting.trace import Trace
from mlejax.inference.intervals import Inference
from mlejax.inference.quantities import Quantities
from mlejax.inference.sandwich import Sandwich
from mlejax.inference.wald import covariance
from mlejax.likelihood.likelihood import evaluate
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import SAMPLING_WEIGHTS, Data
from mlejax.modelling.frozen import frozen
from mlejax.modelling.layout import ByName, Values
from mlejax.modelling.model import Model
from mlejax.modelling.weights import observations
from mlejax.solving.solution import Outcome, Solution, Status, join, select
from mlejax.studies.coverage import coverage
from mlejax.studies.goodness import GoodnessOfFit
from mlejax.studies.simulate import simulate
from mlejax.studies.study import CoverageStudy

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Printable):
    """Estimates and their uncertainty. Print it for a summary, and look at `status` before trusting it."""

    messages: tuple[str, ...]  # what was warned of
    _request: Request
    _inference: Inference
    _start: np.ndarray
    _attempts: list[Solution]
    _has_start: bool

    @property
    def model(self) -> Model:
        """With the sizes and the factors' levels that the data gave it."""
        return self._request.model

    @property
    def status(self) -> Status:
        return self._outcome.status

    @property
    def bias(self) -> str | None:
        """How the estimates' bias was reduced: "firth", or None for maximum likelihood."""
        return None

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What else is worth knowing: other maxima, and how the derivatives were had."""
        notes = describe(self._inference.solution, self._others, join(self._attempts))
        if self._has_start and self._attempts[0].loglik[0] < self.loglik - 1e-4:
            notes.append("The given start led to no maximum. This fit is higher, and came from another.")
        response = self._problem.packing.pack(self._data.columns)
        return (*notes, *describe_derivatives(self._problem, response))

    @cached_property
    def maxima(self) -> Maxima:
        """This maximum, and any others that the search came upon."""
        return Maxima.of(self._plain, self._others)

    @cached_property
    def params(self) -> Mapping[str, Any]:
        """Each parameter's value, in its own shape. Fixed ones are included."""
        return self._by_name(self._fixed, self._table.value)

    @cached_property
    def se(self) -> Mapping[str, Any]:
        """Standard errors from `cov`. NaN where fixed, or where they have no meaning."""
        return self._by_name({name: value * np.nan for name, value in self._fixed.items()}, self._table.se)

    @property
    def names(self) -> tuple[str, ...]:
        """The scalars that were estimated, in the order of `cov`."""
        return self._problem.layout.names

    @cached_property
    def cov(self) -> np.ndarray:
        """The inverse of the observed information, or the sandwich if the fit is robust."""
        return self._covariance(self._inference)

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
        return degrees_of_freedom(self._inference, self._param_arrays, partial(self._covariance, self._plain))

    @property
    def nobs(self) -> int | None:
        """The rows, or the sum of their frequencies. None for a scalar function with no data argument."""
        terms = next(iter(self._problem.density.result_types.shape), self._data.rows)
        counts = observations(self.model, self._data)
        return terms if counts is None else int(counts.sum())

    @property
    def aic(self) -> float:
        """NaN with sampling weights, whose log-likelihood is no data's own. So is `bic`."""
        return 2 * self.df + self._deviance

    @property
    def bic(self) -> float:
        return math.log(self.nobs or math.nan) * self.df + self._deviance

    @cached_property
    def trace(self) -> Trace:
        """The optimiser's path, from the start to the estimates."""
        return Trace.of(
            self._inference.fitter, self._start, self._inference.solution, list(self.model.params)
        )

    def confint(
        self,
        level: float = 0.95,
        method: str | None = None,
        *,
        replicates: int | None = None,
        seed: int | None = None,
        generator: Any = None,
    ) -> Intervals:
        """Confidence intervals for the parameters.

        Args:
            level: Their nominal coverage.
            method: "profile" by default, or "wald" for a robust fit. In small samples "rstar" and
                "calibrated" cover better. "percentile" and "bca" are the parametric bootstrap's.
            replicates: How many data sets a method that simulates draws at a time.
            seed: For those. With no seed one is drawn, and the result reports it.
            generator: How simulated data are censored, as in `ml.simulate`.
        """
        fits = as_fits(self, self._inference, replicates, seed, generator)
        table = IntervalTable.compute(fits, self.names, 0, level, method, self._others)
        return Intervals(table, self._problem.layout)

    def robust(self, cluster: Any = None) -> "Fit":
        """The same fit with a sandwich covariance, which allows for a wrong distribution.

        `cluster` is a column's name, or a label for each row. Rows that share one may be dependent.
        """
        sandwich = Sandwich.of(self.model, self._data, self._problem, cluster)
        return replace(self, _inference=replace(self._inference, sandwich=sandwich))

    def bootstrap(
        self,
        kind: str = "parametric",
        cluster: Any = None,
        replicates: int = 1999,
        seed: int | None = None,
        *,
        generator: Any = None,
    ) -> Bootstrap:
        """Fits the model again to many data sets like this one.

        Args:
            kind: "parametric" draws them from the fit, and "rows" resamples the data's rows.
            cluster: A column's name, or a label for each row. Rows that share one are resampled together.
            replicates: How many data sets.
            seed: With no seed one is drawn, and the result reports it.
            generator: How simulated data are censored, as in `ml.simulate`.
        """
        return Bootstrap.of(self, kind, cluster, replicates, seed, generator)

    def derive(self, function: Callable[[Mapping[str, Any]], Any], name: str | None = None) -> Derived:
        """Inference for a smooth JAX function of `params`, such as `lambda p: p["a"] / p["b"]`."""
        name = name or name_of(function)
        quantities = Quantities.of(self.model, self._problem.layout, {name: function})
        inference = replace(self._inference, quantities=quantities)
        return Derived(name, self.messages, inference, self._others, partial(as_fits, self))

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

    def predict(
        self,
        data: Any = None,
        *,
        parameter: str | None = None,
        quantile: Any = None,
        survival: Any = None,
        level: float = 0.95,
        method: str = "wald",
        replicates: int | None = None,
        seed: int | None = None,
        generator: Any = None,
    ) -> Prediction:
        """The response's mean in each row of `data`, or of the fit's own data, with intervals.

        Args:
            data: New rows, which need no response.
            parameter: Predicts this parameter instead.
            quantile: Predicts the quantile at this probability instead, or at each of several.
            survival: Predicts the chance of a response above this value instead, or above each of several.
            level: The intervals' coverage.
            method: "wald", on a scale that keeps the limits possible, or any other of `confint`'s.
            replicates: As in `confint`, like `seed` and `generator`.
        """
        require_same_model(self)
        if data is not None and parameter is None:
            require_rows_apart(self.model, self._data, self._param_arrays)
        options = {"parameter": parameter, "quantile": quantile, "survival": survival}
        asked = {option: value for option, value in options.items() if value is not None}
        question = Question.of(self.model, self._data if data is None else data, asked, self._param_arrays)
        fits_of = partial(as_fits, self, replicates=replicates, seed=seed, generator=generator)
        return question.answer(self._inference, fits_of, self._others, level, method, self.messages)

    def test(self, hypothesis: Any, method: str | None = None) -> HypothesisTest:
        """Tests values by name, a function of equalities, or coefficients or a formula's term against 0.

        `method` is "lr", "wald" or "score". The default is "lr", or "wald" for a robust fit.
        """
        from mlejax.fitting.hypotheses import test_hypothesis  # which makes fits of its own

        return test_hypothesis(self, hypothesis, method)

    def goodness_of_fit(
        self, replicates: int = 1999, *, seed: int | None = None, generator: Any = None
    ) -> GoodnessOfFit:
        """Kolmogorov-Smirnov, Anderson-Darling and chi-square tests, by a bootstrap with refitting.

        A censored model needs a `generator`, as in `ml.simulate`.
        """
        return test_goodness(self, replicates, seed, generator)

    def residuals(self, seed: int | None = None) -> np.ndarray:
        """Quantile residuals, one for each row that was fitted: standard normal if the model is right.

        That of a count or a censored value is drawn from the range that it could have.
        """
        return quantile_residuals(self, seed)

    def coverage(self, **options: Any) -> CoverageStudy:
        """`ml.coverage` at the estimates, with this fit's design, for Wald and its own intervals.

        It takes the options of `ml.coverage`. `n` changes the sample size if there are no covariates.
        """
        truth = options.pop("truth", self.params)
        return coverage(self.model, truth, **study_options(self, options))

    def simulate(self, replicates: int = 1, **options: Any) -> list[dict[str, np.ndarray]]:
        """A list of new data sets, drawn at the estimates. It takes the options of `ml.simulate`."""
        return simulate(self.model, self.params, replicates=replicates, **with_design(self, options))

    def to_frame(self) -> "pd.DataFrame":
        """A row for each of `names`, with its standard error and 95% Wald limits."""
        return self._table.to_frame()

    @property
    def _problem(self) -> Problem:
        return self._inference.fitter.problem

    @property
    def _plain(self) -> Inference:
        return replace(self._inference, sandwich=None) if self._inference.sandwich else self._inference

    @property
    def _deviance(self) -> float:
        return math.nan if SAMPLING_WEIGHTS in self._data.weights else -2 * (self.loglik + self.penalty)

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
        fixed = fetched(self._problem.fixed)
        return {name: fixed[name] for name in self.model.params}

    @property
    def _param_arrays(self) -> Values:
        return {name: np.asarray(value) for name, value in self.params.items()}

    @property
    def _table(self) -> EstimateTable:
        return EstimateTable(self.names, self._inference.estimates.value[0], self._inference.estimates.se[0])

    def _covariance(self, inference: Inference) -> np.ndarray:
        return frozen(covariance(self._problem, inference.quantities, select(inference.with_covariance, 0)))

    def _by_name(self, rest: Values, scalars: np.ndarray) -> Mapping[str, Any]:
        values = self._problem.layout.with_scalars(rest, scalars)
        return ByName(self.model.params, {name: frozen(value) for name, value in values.items()})

    def _report(self) -> Report:
        return summary(self)
