"""Likelihood-ratio, Wald and score tests."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from mlejax.errors import DataError, FitWarning, ModelError, listing, suggestion
from mlejax.fitting.null_fit import Null, fit_under, implied_restrictions, neighbourhood_of, place
from mlejax.fitting.null_hypothesis import Hypothesis
from mlejax.fitting.regularity import Geometry
from mlejax.fitting.result import Fit
from mlejax.fitting.same_data import require_same_data
from mlejax.fitting.significance import METHODS, HypothesisTest
from mlejax.fitting.trial import Trial
from mlejax.inference.intervals import require_wald
from mlejax.inference.neighbourhood import Neighbourhood
from mlejax.solving.solution import Outcome


class Posed(NamedTuple):
    """A hypothesis fitted to one data set, and ready for any method."""

    fit: Fit
    hypothesis: Hypothesis
    null: Null
    around: Neighbourhood
    geometry: Geometry

    @classmethod
    def of(cls, fit: Fit, given: Any) -> "Posed":
        with np.errstate(all="ignore"):
            hypothesis, around = Hypothesis.of(fit, given), neighbourhood_of(fit)
            null = fit_under(fit, hypothesis, around)
            scalars, jacobian = around.scalars(null.point.free)
            restrictions = np.nan_to_num(hypothesis.margins(scalars)[1] @ jacobian)
            posed = cls(fit, hypothesis, null, around, Geometry.of(around, null.point, restrictions))
        if not posed.df:
            raise ModelError(
                "The hypothesis restricts nothing: the fit's constraints, fixed values or domains already "
                "imply it."
            )
        return posed

    @property
    def df(self) -> int:
        return self.geometry.directions.tested.shape[1]

    def trial(self, method: str) -> Trial:
        notes = list(self.hypothesis.notes)
        return Trial(self.fit, self.null, self.around, self.geometry, method, self.df, notes)

    def test(self, method: str) -> HypothesisTest:
        with np.errstate(all="ignore"):
            return self.trial(method).run(str(self.hypothesis), self.hypothesis)


def test_hypothesis(fit: Fit, hypothesis: Any, method: str | None) -> HypothesisTest:
    """The work of `Fit.test`."""
    method = read_test(method, fit._inference.sandwich is not None)
    return _announced(Posed.of(fit, hypothesis).test(method), 4)


def lr_test(null: Fit, alternative: Fit) -> HypothesisTest:
    """The likelihood-ratio test of a fit against that of a larger model, on the same data.

    The larger model must be able to give the null fit's log-density in every row, if only at an end of a
    domain, as a negative binomial gives a Poisson's. The p-value allows for such a boundary.
    """
    notes = require_same_data({"the null fit": null, "the alternative": alternative}, "lr_test")
    for fit in (null, alternative):
        read_test("lr", fit._inference.sandwich is not None)
        if fit.bias:
            raise ModelError(
                "lr_test compares maxima of the likelihood, and Firth's estimates are not those. Use "
                "fit.test, or fits that have no bias=."
            )
        if fit._problem.conditions.penalty:
            raise ModelError(
                "lr_test cannot tell whether two penalties agree. Use fit.test, which keeps one."
            )
        if not fit._problem.density.result_types.shape:
            raise ModelError(
                "lr_test needs a term for each row to see that the models are nested, but logpdf returns "
                "their sum. Leave the sum out, or use fit.test."
            )
    if null._problem.density.result_types.shape != alternative._problem.density.result_types.shape:
        raise DataError("The two models have different numbers of terms, so lr_test cannot match their rows.")
    # A ridge of the alternative is reported below, and must not pass for a smaller model here.
    if (df := round(alternative.df - null.df)) <= 0 and alternative._outcome != Outcome.RIDGE:
        raise ModelError(
            f"The null fit has {null.df:g} parameters and the alternative {alternative.df:g}, so they are "
            "not nested in this order. Give the smaller first, or use ml.compare if neither is nested."
        )
    with np.errstate(all="ignore"):
        around = neighbourhood_of(alternative)
        placed = place(null, alternative, around)
        geometry = Geometry.of(around, placed.point, implied_restrictions(placed, around))
        if placed.is_placed:
            notes.append(
                f"The log-likelihoods are {null.loglik:.4f} and {alternative.loglik:.4f}. The larger model "
                "can give the null fit, row by row. The test assumes that it contains the rest of the "
                "smaller model too, and that the pair was not chosen by looking at these data."
            )
        trial = Trial(alternative, placed, around, geometry, "lr", df, notes)
        result = trial.run(f"{_title(null)} against {_title(alternative)}")
    return _announced(result, 3)


def read_test(method: object, is_robust: bool) -> str:
    if method is None:
        return "wald" if is_robust else "lr"
    if not isinstance(method, str) or method not in METHODS:
        raise ValueError(
            f"There is no test {method!r}; there are {listing(map(repr, METHODS))}."
            f"{suggestion(method, METHODS)}"
        )
    if is_robust and method == "lr":
        try:
            require_wald([method])
        except ModelError as error:
            raise ModelError(f'{error} fit.test takes that, or method="score".') from None
    return method


def _title(fit: Fit) -> str:
    name = "a model" if "<" in fit.model.name else fit.model.name
    return f"{name} ({fit.df:g} parameter{'s' * bool(fit.df != 1)})"


def _announced(result: HypothesisTest, stacklevel: int) -> HypothesisTest:
    if np.isnan(result.p_value):
        warnings.warn(result.notes[0], FitWarning, stacklevel=stacklevel)
    return result
