"""A test's statistic and p-value, once the null hypothesis has been fitted."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property

import jax
import numpy as np

from mlejax.errors import DataError, FitWarning, ModelError, listing
from mlejax.fitting.information import information
from mlejax.fitting.null_fit import Null, swaps_labels
from mlejax.fitting.null_hypothesis import Hypothesis
from mlejax.fitting.regularity import (
    Geometry,
    doubts,
    edges_reached,
    require_fixed_support,
    require_identified,
)
from mlejax.fitting.result import Fit
from mlejax.fitting.significance import HypothesisTest
from mlejax.inference import chi_bar
from mlejax.inference.neighbourhood import Neighbourhood, Point
from mlejax.inference.restrictions import (
    greatest_correlation,
    inverse,
    is_positive_definite,
    kept_orthogonal,
    likelihood_ratio,
    margins_covariance,
    score_statistic,
    wald_statistic,
)
from mlejax.inference.sandwich import FEW_CLUSTERS, Sandwich
from mlejax.likelihood.likelihood import score_and_hessian
from mlejax.modelling.layout import Values
from mlejax.solving.solution import Status, select

_UNCORRELATED = 0.05  # its square is about the error that this leaves in a statistic's variance
_BLURRED = 0.05  # standard errors

_meat = jax.jit(Sandwich.meat)


@dataclass
class Trial:
    """One test on its way to a result, gathering notes and reasons for doubt."""

    fit: Fit
    null: Null
    around: Neighbourhood
    geometry: Geometry
    method: str
    df: int
    notes: list[str]
    doubts: list[str] = field(default_factory=list)

    def run(self, title: str, hypothesis: Hypothesis | None = None) -> HypothesisTest:
        require_fixed_support(self.fit, self.null.fit)
        require_identified(self.fit, self.null, self.around)
        self.doubts += doubts(self.fit, self.null.fit, self.method)
        self._judge_strays()
        if hypothesis and self.method != "wald" and swaps_labels(self.fit, self.null.fit):
            self.doubts.append(
                "Under the hypothesis the mixture's components trade places, so it would be tested of "
                "another component. See fit.confint(), or keep them in order with constraints=."
            )
        if (sandwich := self.fit._inference.sandwich) and 0 < sandwich.count <= self.df:
            self.doubts.append(
                f"There are too few clusters, {sandwich.count}, to test {self.df} restrictions."
            )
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

    @property
    def point(self) -> Point:
        return self.null.point

    def _judge_strays(self) -> None:
        """A nuisance parameter on an edge is harmless if its estimate is independent of what is tested."""
        geometry, reached = self.geometry, edges_reached(self.null.fit)
        unexplained = [name for name in reached if name not in geometry.names]
        if not (names := listing(geometry.stray_names or unexplained)):
            return
        is_understood = self.null.is_placed and len(unexplained) <= len(geometry.strays)
        if is_understood and not (self.doubts or self.fit._inference.sandwich):
            moves = np.hstack(geometry.directions)
            cov = inverse(moves.T @ self._information[0] @ moves)
            tested = np.eye(geometry.directions.tested.shape[1], len(cov))
            if greatest_correlation(cov, tested, geometry.strays @ moves) < _UNCORRELATED:
                self.notes.append(
                    f"The null fit has {names} at a boundary or at infinity. That does not affect the "
                    "p-value, being uncorrelated with what is tested."
                )
                return
        self.doubts.append(
            f"The null fit has {names} at a boundary or at infinity, where the hypothesis does not put it. "
            "The statistic's distribution then depends on where the truth lies. Hold it with fixed=, or fit "
            "the simpler model of that limit, and test again."
        )

    def _likelihood_ratio(self) -> tuple[float, np.ndarray]:
        edges, solutions = (
            self.geometry.edges,
            (self.fit._inference.solution, self.null.fit._inference.solution),
        )
        (statistic,), (is_inverted,) = likelihood_ratio(*solutions, self.null.error, len(edges))
        if is_inverted:
            self.doubts.append(
                f"The null fit is higher than the fit, by {-statistic / 2:.4g}, so the fit is not the "
                "highest maximum. Fit again, with a start near the null hypothesis."
            )
        if len(edges) < 2 or self.doubts:
            return statistic, chi_bar.mixture_weights(np.eye(min(len(edges), 1)))
        matrix, notes = self._information
        self.notes += notes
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
        statistic = float(wald_statistic(margins, margins_covariance(jacobian, self.fit.cov), self.df))
        if not np.isfinite(statistic) and not self.doubts:
            self.doubts.append(
                "What is tested has no standard error, or a singular covariance, as with nearly collinear "
                f"covariates. The fit's status is {self.fit.status}."
            )
        return statistic

    def _score(self) -> tuple[float, np.ndarray]:
        if self.point.error > _BLURRED:
            self.doubts.append(
                'The score has no limit at the boundary that rounding lets be seen. Use method="lr".'
            )
        if self.doubts:
            return np.nan, np.ones(1)
        fitter, free, sandwich = self.around.fitter, self.point.free, self.fit._inference.sandwich
        if sandwich:
            fitted, is_log = select(self.fit._inference.solution, 0), fitter.problem.layout.is_logarithmic
            matrix = kept_orthogonal(self._information_of_kind("observed"), fitted, is_log)
            variance = np.asarray(_meat(sandwich, fitter.problem, free, fitter.responses[0]))
            self.notes.append(
                "This is the generalised score test, with the scores' own variance at the null."
            )
        else:
            matrix, notes = self._information
            variance, self.notes = matrix, self.notes + notes
        efficient = self.geometry.directions.efficient(matrix)
        score, variance = self._total_score() @ efficient, efficient.T @ variance @ efficient
        edges = self.geometry.edges @ efficient
        weights = _weights(edges, variance)
        if not (is_positive_definite(variance) and np.isfinite(score).all()):
            self.doubts.append("At the null fit, the score is not finite or its variance is singular.")
        elif np.isfinite(weights).all():
            return float(score_statistic(score, variance, edges)), weights
        return np.nan, weights

    def _total_score(self) -> np.ndarray:
        problem, (params, jacobian) = self.around.problem, self._on_users_scale
        score = np.sqrt(self.around.counts) @ self.around.scores(self.point.free)
        if penalty := problem.conditions.penalty:
            score += score_and_hessian(penalty, problem.layout, params, {}, problem.method)[0] @ jacobian
        return score

    @property
    def kinds_of_information(self) -> tuple[str, ...]:
        """At an end, the Hessian depends on whether a parameter is taken as sd or sd², and so is no guide."""
        return ("expected",) if self.point.ends.any() else ("expected", "observed")

    @cached_property
    def _information(self) -> tuple[np.ndarray, list[str]]:
        """The first kind that can be had at the null fit and is positive definite there, with its notes."""
        directions = np.hstack(self.geometry.directions)
        for kind in self.kinds_of_information:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", FitWarning)
                try:
                    matrix = self._information_of_kind(kind)
                except (ModelError, DataError):
                    continue
            if is_positive_definite(directions.T @ matrix @ directions):
                caveats = [str(each.message) for each in caught if each.category is FitWarning]
                return matrix, [f"It uses the {kind} information at the null fit.", *caveats]
        scores = self.around.scores(self.point.free)
        is_usable = len(scores) > len(self.point.free) and not self.fit._problem.conditions.penalty
        return scores.T @ scores * (1 if is_usable else np.nan), [
            "It uses the outer product of the scores at the null fit, for want of the expected information. "
            "That needs a large sample."
        ] * is_usable

    def _information_of_kind(self, kind: str) -> np.ndarray:
        fit, (params, jacobian) = self.fit, self._on_users_scale
        if self.around.is_collinear(self.point.free):  # only the fit's own Hessian is kept in its basis
            return self.around.curvature(self.point.free) * (1 if kind == "observed" else np.nan)
        return jacobian.T @ information(kind, fit.model, fit._data, fit._problem, params) @ jacobian

    @property
    def _on_users_scale(self) -> tuple[Values, np.ndarray]:
        scalars, jacobian = self.around.scalars(self.point.free)
        return self.fit._problem.layout.with_scalars(self.fit._fixed, scalars), jacobian

    def _distribution(self, weights: np.ndarray) -> list[str]:
        if len(weights) == 1:
            return []
        dfs = listing(range(self.df + 1 - len(weights), self.df + 1), 12)
        return [
            f"The hypothesis is on the boundary, in {listing(dict.fromkeys(self.geometry.names))}. So the "
            f"test is one-sided, and the p-value comes from chi-squares on {dfs} degrees of freedom, with "
            f"the weights {listing((f'{weight:.3g}' for weight in weights), 12)}."
            + f" They were simulated from {chi_bar.DRAWS:,} draws, with a fixed seed."
            * (len(weights) > chi_bar.MOST_EXACT_EDGES + 1)
        ]

    def _assumptions(self) -> list[str]:
        fit, sandwich, notes = self.fit, self.fit._inference.sandwich, []
        if fit.status != Status.OK and not self.doubts:
            notes.append(f"The fit's status is {fit.status}, but this test rests on the model at the null.")
        error = self.point.error if self.method == "score" else self.null.error
        if error > 1e-4 and not self.doubts:
            notes.append(f"Rounding in logpdf blurs the root of the statistic by about {2 * error:.1g}.")
        if sandwich and sandwich.clusters is not None:
            caution = " With so few, the p-value is rough." * (sandwich.count < FEW_CLUSTERS)
            notes.append(f"It allows for dependence within each of {sandwich.count:,} clusters.{caution}")
        elif sandwich and self.method == "wald":
            notes.append("It uses the robust covariance.")
        if fit._problem.conditions.penalty and not fit.bias:
            notes.append(
                "The penalty counts as part of the log-likelihood. That is right for an auxiliary "
                "measurement, but the p-value leaves out any bias from shrinkage."
            )
        return notes


def _weights(edges: np.ndarray, variance: np.ndarray) -> np.ndarray:
    cov = edges @ inverse(variance) @ edges.T
    return chi_bar.mixture_weights(cov) if is_positive_definite(cov) else np.full(len(cov) + 1, np.nan)
