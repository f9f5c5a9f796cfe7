"""Likelihood-ratio, Wald and score tests."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from mlejax.errors import DataError, FitWarning, ModelError, listing, suggestion
from mlejax.fitting.information import information
from mlejax.fitting.null_fit import Null, fit_under, neighbourhood_of, place
from mlejax.fitting.null_hypothesis import Hypothesis
from mlejax.fitting.regularity import Geometry, doubts, require_fixed_support, require_identified
from mlejax.fitting.result import Fit
from mlejax.fitting.same_data import require_same_data
from mlejax.fitting.significance import METHODS, HypothesisTest
from mlejax.inference import chi_bar
from mlejax.inference.intervals import require_wald
from mlejax.inference.neighbourhood import Neighbourhood, Point
from mlejax.inference.restrictions import inverse, is_positive_definite, score_statistic, wald_statistic
from mlejax.inference.sandwich import FEW_CLUSTERS, Sandwich
from mlejax.solving.solution import Outcome, Status

_meat = jax.jit(Sandwich.meat)


def run_test(fit: Fit, hypothesis: Any, method: str | None = None) -> HypothesisTest:
    """The work of `Fit.test`."""
    method = _read_method(fit, method)
    with np.errstate(all="ignore"):
        hypothesis, around = Hypothesis.of(fit, hypothesis), neighbourhood_of(fit)
        null = fit_under(fit, hypothesis, around)
        point = null.point or Point(around.inland, np.zeros(len(around.inland), int))
        scalars, jacobian = around.scalars(point.free)
        geometry = Geometry.of(around, point, np.nan_to_num(hypothesis.margins(scalars)[1] @ jacobian))
        if not (df := geometry.directions.tested.shape[1]):
            raise ModelError(
                "The hypothesis restricts nothing: the fit's own constraints, fixed values or domains already "
                "imply it."
            )
        trial = _Trial(fit, null, around, point, geometry, method, df, list(hypothesis.notes))
        result = trial.run(str(hypothesis), hypothesis)
    return _announced(result, 4)


def lr_test(null: Fit, alternative: Fit) -> HypothesisTest:
    """The likelihood-ratio test of a fit against that of a larger model, on the same data.

    The larger model must be able to give the null fit's log-density in every row, if only at an end of a
    domain, as a negative binomial gives a Poisson's. The p-value allows for such a boundary.
    """
    notes = require_same_data({"the null fit": null, "the alternative": alternative}, "lr_test")
    for fit in (null, alternative):
        _read_method(fit, "lr")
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
            f"The null fit has {null.df:g} parameters and the alternative {alternative.df:g}, so the first is "
            "not nested in the second. Give the smaller model first, or use ml.compare if neither is nested."
        )
    with np.errstate(all="ignore"):
        around = neighbourhood_of(alternative)
        is_comparable = max(null._outcome, alternative._outcome) <= Outcome.RUNAWAY
        placed = place(null, alternative, around) if is_comparable else Null(null, None)
        if is_comparable and placed.point is None and null._outcome != Outcome.RUNAWAY:
            raise ModelError(
                "The models are not nested: no values were found at which the alternative gives the null "
                "fit's log-density in each row. Use ml.compare for such models. If they should be nested, "
                "check that both keep all their constants, and read the same covariates."
            )
        point = placed.point or Point(around.inland, np.zeros(len(around.inland), int))
        geometry = Geometry.of(around, point, np.eye(len(point.free)))
        if null.status == Status.BOUNDARY:
            geometry = geometry._replace(
                stray=[null._problem.conditions.named(null._inference.solution.binding[0])]
                * bool(null._inference.solution.binding.any())
            )
        notes.insert(
            0,
            f"The log-likelihoods are {null.loglik:.4f} and {alternative.loglik:.4f}."
            + " The larger model can give the null fit, row by row. The test assumes that it contains the rest "
            "of the smaller model too, and that the pair was not chosen by looking at these data."
            * (placed.point is not None),
        )
        trial = _Trial(alternative, placed, around, point, geometry, "lr", df, notes)
        result = trial.run(f"{_title(null)} against {_title(alternative)}")
    return _announced(result, 3)


@dataclass
class _Trial:
    """One test on its way to a result, gathering notes and reasons for doubt."""

    fit: Fit
    null: Null
    around: Neighbourhood
    point: Point
    geometry: Geometry
    method: str
    df: int
    notes: list[str]
    doubts: list[str] = field(default_factory=list)

    def run(self, title: str, hypothesis: Hypothesis | None = None) -> HypothesisTest:
        require_fixed_support(self.fit, self.null.fit)
        require_identified(self.fit, self.null, self.around)
        self.doubts += doubts(self.fit, self.null, self.method, self.geometry.stray)
        if self.method == "wald":
            assert hypothesis
            statistic, weights = self._wald(hypothesis), np.ones(1)
        else:
            statistic, weights = self._score() if self.method == "score" else self._likelihood_ratio()
        if not np.isfinite(weights).all() and not self.doubts:
            self.doubts.append("The information at the null fit is singular across its boundaries.")
        p_value = np.nan if self.doubts else float(chi_bar.p_value(statistic, self.df, weights))
        notes = [f"No p-value. {' '.join(self.doubts)}"] if self.doubts else self._distribution(weights)
        notes += self.notes + self._assumptions()
        return HypothesisTest(
            title, self.method, float(statistic), self.df, p_value, tuple(weights.tolist()), tuple(notes)
        )

    def _likelihood_ratio(self) -> tuple[float, np.ndarray]:
        statistic, edges = 2 * (self.fit.loglik - self.null.fit.loglik), self.geometry.edges
        resolutions = sum(each._inference.solution.resolution[0] for each in (self.fit, self.null.fit))
        rounding = 1e-7 + 1e-13 * abs(self.fit.loglik) + 10 * (resolutions + self.point.error)
        if statistic < -rounding and self.null.fit._inference.solution.is_summit[0]:
            self.doubts.append(
                f"The null fit is higher than the fit, by {-statistic / 2:.4g}, so the fit is not the highest "
                "maximum. Fit again, with a start near the null hypothesis."
            )
        elif abs(statistic) < rounding and (statistic < 0 or (len(edges) and self.fit.status != Status.OK)):
            statistic = 0.0
        if len(edges) < 2 or self.doubts:
            return statistic, chi_bar.mixture_weights(np.eye(min(len(edges), 1)))
        matrix = self._information()
        efficient = self.geometry.directions.efficient(matrix)
        return statistic, _weights(edges @ efficient, efficient.T @ matrix @ efficient)

    def _wald(self, hypothesis: Hypothesis) -> float:
        if self.geometry.names or np.isinf(hypothesis.values).any():
            other = '"score"' if self.fit._inference.sandwich else '"lr" or "score"'
            raise ModelError(
                "The hypothesis is on a boundary, where the estimate is not normal and has no standard error "
                f"to go by. Use method={other}."
            )
        margins, jacobian = hypothesis.margins(self.fit._table.value)
        used = (jacobian != 0).any(axis=0)
        cov = jacobian[:, used] @ self.fit.cov[np.ix_(used, used)] @ jacobian[:, used].T
        statistic = float(wald_statistic(margins, cov, self.df))
        if not np.isfinite(statistic) and not self.doubts:
            self.doubts.append(
                "What is tested has no standard error, or a singular covariance, as with too few clusters. "
                f"The fit's status is {self.fit.status}."
            )
        return statistic

    def _score(self) -> tuple[float, np.ndarray]:
        if self.null.point is None or self.doubts:
            return np.nan, np.ones(1)
        fitter, free, sandwich = self.around.fitter, self.point.free, self.fit._inference.sandwich
        if sandwich:
            matrix = self._on_free_scale("observed")
            variance = np.asarray(_meat(sandwich, fitter.problem, free, fitter.responses[0]))
            self.notes.append(
                "This is the generalised score test, with the scores' own variance at the null."
            )
        else:
            matrix = variance = self._information()
        efficient = self.geometry.directions.efficient(matrix)
        score, variance = fitter.evaluate(free[None]).score[0] @ efficient, efficient.T @ variance @ efficient
        edges = self.geometry.edges @ efficient
        weights = _weights(edges, variance)
        if sandwich and sandwich.clusters is not None and sandwich.count <= self.df:
            self.doubts.append(f"{sandwich.count} clusters are too few to test {self.df} restrictions.")
        elif not (is_positive_definite(variance) and np.isfinite(score).all()):
            self.doubts.append("At the null fit, the score is not finite or its variance is singular.")
        elif np.isfinite(weights).all():
            return score_statistic(score, variance, edges), weights
        return np.nan, weights

    def _information(self) -> np.ndarray:
        """The first kind that can be had at the null fit, and is positive definite there."""
        directions = np.hstack(self.geometry.directions)
        # At an end, the Hessian depends on whether a parameter is taken as sd or sd², and the others do not.
        for kind in ("expected", "observed")[: 1 if self.point.ends.any() else 2]:
            with warnings.catch_warnings(record=True) as caveats:
                warnings.simplefilter("always", FitWarning)
                try:
                    matrix = self._on_free_scale(kind)
                except (ModelError, DataError):
                    continue
            if is_positive_definite(directions.T @ matrix @ directions):
                self.notes.append(f"It uses the {kind} information at the null fit.")
                self.notes += [str(each.message) for each in caveats if each.category is FitWarning]
                return matrix
        self.notes.append(
            "It uses the outer product of the scores at the null fit, for want of the expected information. "
            "That needs a large sample."
        )
        scores = self.around.scores(self.point.free)
        is_usable = len(scores) > len(self.point.free) and not self.fit._problem.conditions.penalty
        return scores.T @ scores * (1 if is_usable else np.nan)

    def _on_free_scale(self, kind: str) -> np.ndarray:
        fit, (scalars, jacobian) = self.fit, self.around.scalars(self.point.free)
        params = fit._problem.layout.with_scalars(fit._fixed, scalars)
        return jacobian.T @ information(kind, fit.model, fit._data, fit._problem, params) @ jacobian

    def _distribution(self, weights: np.ndarray) -> list[str]:
        if len(weights) == 1:
            return []
        dfs = listing(range(self.df + 1 - len(weights), self.df + 1), 12)
        return [
            f"The hypothesis is on the boundary, in {listing(dict.fromkeys(self.geometry.names))}. So the test "
            f"is one-sided, and the p-value comes from chi-squares on {dfs} degrees of freedom, with the "
            f"weights {listing((f'{weight:.3g}' for weight in weights), 12)}."
            + f" They were simulated from {chi_bar.DRAWS:,} draws, with a fixed seed."
            * (len(weights) > chi_bar.MOST_EXACT_EDGES + 1)
        ]

    def _assumptions(self) -> list[str]:
        fit, sandwich, notes = self.fit, self.fit._inference.sandwich, []
        if fit.status != Status.OK and not self.doubts:
            notes.append(f"The fit's status is {fit.status}, which this test does not depend on being ok.")
        if sandwich and sandwich.clusters is not None:
            caution = " With so few, the p-value is rough." * (sandwich.count < FEW_CLUSTERS)
            notes.append(f"It allows for dependence within each of {sandwich.count:,} clusters.{caution}")
        elif sandwich and self.method == "wald":
            notes.append("It uses the robust covariance.")
        if fit._problem.conditions.penalty:
            notes.append(
                "The penalty counts as part of the log-likelihood. That is right for an auxiliary "
                "measurement, but the p-value leaves out any bias from shrinkage."
            )
        return notes


def _weights(edges: np.ndarray, variance: np.ndarray) -> np.ndarray:
    cov = edges @ inverse(variance) @ edges.T
    return chi_bar.mixture_weights(cov) if is_positive_definite(cov) else np.full(len(cov) + 1, np.nan)


def _read_method(fit: Fit, method: object) -> str:
    is_robust = fit._inference.sandwich is not None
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
    return f"{name} ({fit.df:g} parameter{'s' * (fit.df != 1)})"


def _announced(result: HypothesisTest, stacklevel: int) -> HypothesisTest:
    if np.isnan(result.p_value):
        warnings.warn(result.notes[0], FitWarning, stacklevel=stacklevel)
    return result


test_hypothesis = run_test
