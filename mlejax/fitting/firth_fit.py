"""A fit by Firth's bias reduction: where it differs from maximum likelihood, and what it refuses."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from mlejax.display.report import Report
from mlejax.errors import ModelError
from mlejax.fitting.derived import Derived
from mlejax.fitting.diagnosis import explain_no_firth
from mlejax.fitting.information import information
from mlejax.fitting.intervals import DerivedInterval, Intervals
from mlejax.fitting.predictions import Prediction
from mlejax.fitting.result import Fit
from mlejax.fitting.significance import HypothesisTest
from mlejax.fitting.summary import summary
from mlejax.fitting.trace import Trace
from mlejax.inference.firth import PenalisedInference, TiltedInference, reduce_bias
from mlejax.inference.intervals import read_method
from mlejax.likelihood.conditions import Conditions
from mlejax.resampling.methods import METHODS
from mlejax.solving.solution import Outcome
from mlejax.studies.study import CoverageStudy

_OTHERWISE = "Use a fit that has no bias=."
_SAME_PENALTY = "Both fits have the Jeffreys penalty of the whole model."


@dataclass(frozen=True, repr=False, eq=False)
class FirthFit(Fit):
    """Made by `fit(..., bias="firth")`. In the canonical case, its request has Jeffreys' penalty."""

    _likeliest: Fit  # the maximum-likelihood fit

    @classmethod
    def of(cls, plain: Fit) -> "FirthFit":
        inference, (start,), (is_irregular,) = reduce_bias(plain.model, plain._data, plain._inference)
        if inference.solution.outcome[0] != Outcome.INTERIOR:
            raise explain_no_firth(plain._inference, is_irregular)
        request = plain._request._replace(penalty=inference.fitter.problem.conditions.penalty)
        peaks = [inference.solution]
        if isinstance(inference, PenalisedInference) and inference.rival.is_summit[0]:
            peaks.append(inference.rival)
        return cls((), request, inference, start, peaks, False, plain)

    @property
    def bias(self) -> str:
        return "firth"

    @cached_property
    def df(self) -> float:
        return float(self._problem.layout.size)

    def information(self, kind: str = "observed") -> np.ndarray:
        """The "expected" is Fisher's own, with no penalty. The "observed" is that behind `cov`."""
        if kind == "observed" and self._is_tilted and len(self.names) == self.df:
            se = self._table.se
            return np.linalg.inv(self.corr) / se / se[:, None]
        problem = self._problem if kind == "observed" else replace(self._problem, conditions=Conditions())
        return information(kind, self.model, self._data, problem, self._param_arrays)

    @cached_property
    def trace(self) -> Trace:
        """The path up the adjusted log-likelihood."""
        inference = self._inference
        fitter = inference.tilted if isinstance(inference, TiltedInference) else inference.fitter
        return Trace.of(fitter, self._start, inference.solution, list(self.model.params))

    def confint(self, level: float = 0.95, method: str | None = None, **options: Any) -> Intervals:
        """By "profile", which is the default, or "wald"."""
        return super().confint(level, _read_method(method), **options)

    def derive(self, function: Callable[[Mapping[str, Any]], Any], name: str | None = None) -> Derived:
        derived = super().derive(function, name)
        note = "This is a function of Firth's estimates. Unless it is linear, its own bias remains."
        return replace(_FirthDerived(**_fields(derived)), _messages=(note,))

    def predict(self, data: Any = None, *, method: str = "wald", **options: Any) -> Prediction:
        return super().predict(data, method=_read_method(method), **options)

    def test(self, hypothesis: Any, method: str | None = None) -> HypothesisTest:
        """The null fit keeps this model's penalty. With none, only Wald's test depends on the estimator."""
        if self._is_tilted and method != "wald":
            result = self._likeliest.test(hypothesis, method)
            note = "This is the plain likelihood's test, which does not use Firth's estimates."
        else:
            result = super().test(hypothesis, method)
            note = "It is at Firth's estimates." if self._is_tilted else _SAME_PENALTY
        return replace(result, notes=(*result.notes, note))

    def coverage(self, **options: Any) -> CoverageStudy:
        """`ml.coverage` at the estimates, of Firth's method beside maximum likelihood's profile."""
        return super().coverage(**{"methods": ("profile", "firth"), "penalty": None} | options)

    def robust(self, cluster: Any = None) -> NoReturn:
        raise ModelError(
            "Firth's adjustment takes the model at its word, and where outcomes are nearly separated a "
            f"sandwich is far too small. {_OTHERWISE}"
        )

    def bootstrap(self, *arguments: Any, **options: Any) -> NoReturn:
        raise ModelError(f"The bootstrap refits by maximum likelihood, not by Firth's method. {_OTHERWISE}")

    def goodness_of_fit(self, *arguments: Any, **options: Any) -> NoReturn:
        raise ModelError(f"Goodness of fit refits by maximum likelihood, not by Firth's method. {_OTHERWISE}")

    @property
    def _is_tilted(self) -> bool:
        return isinstance(self._inference, TiltedInference)

    def _report(self) -> Report:
        return summary(self, "Firth's bias-reduced", self._remarks())

    def _remarks(self) -> list[str]:
        remarks = [
            "The estimates have no bias of order 1/n, on this scale. The log-likelihood is taken at them. "
            "Wald limits can cover badly here, so prefer fit.confint()."
            if self._is_tilted
            else f"The log-likelihood and the errors include Jeffreys' term, log det(I) / 2 = "
            f"{-self.penalty:.4f}. AIC and BIC leave it out."
        ]
        if (outcome := self._likeliest._outcome) != Outcome.INTERIOR:
            remarks.append(
                f"Maximum likelihood has the status {outcome.status} here, so the size of some estimates "
                "comes from the adjustment. Only fit.confint() shows how lopsided their uncertainty is."
            )
        return remarks


@dataclass(frozen=True, repr=False, eq=False)
class _FirthDerived(Derived):
    def confint(self, level: float = 0.95, method: str | None = None, **options: Any) -> DerivedInterval:
        return super().confint(level, _read_method(method), **options)


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _read_method(method: str | None) -> str:
    if method in (None, "firth", "profile"):
        return "profile"
    if read_method(method, METHODS) != "wald":
        raise ModelError(
            f"{METHODS[method].title} intervals rest on maximum-likelihood estimates, and these are Firth's. "
            'Use method="profile" or "wald", or a fit that has no bias=.'
        )
    return "wald"
