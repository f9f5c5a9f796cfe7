"""`Fit.test` on a batch of replicates at once.

One replicate is tested in full, which shows whether the theory holds, and the edges that the hypothesis lies
on. Those whose fits end as its did need only a statistic. Any other is left to be tested in full too.
"""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mlejax.errors import DataError, FitWarning, ModelError
from mlejax.fitting.hypotheses import Posed
from mlejax.fitting.information import information
from mlejax.inference import chi_bar
from mlejax.inference.intervals import Inference
from mlejax.inference.quantities import Quantities
from mlejax.inference.restrictions import (
    Directions,
    is_positive_definite,
    kept_orthogonal,
    likelihood_ratio,
    margins_covariance,
    score_statistic,
    wald_statistic,
)
from mlejax.inference.sandwich import Sandwich
from mlejax.inference.score_moments import Slopes, expected_informations, slopes_at
from mlejax.inference.wald import covariance
from mlejax.likelihood.problem import Problem
from mlejax.replication.batches import over_items
from mlejax.replication.fitter import Fitter
from mlejax.replication.labels import has_other_labels
from mlejax.resampling.experiment import Experiment
from mlejax.solving.solution import Outcome, Solution, select
from mlejax.solving.spectra import root_diagonal, times

_NODES = (96, 1024)  # the second is for counts that take many values


class Statistics(NamedTuple):
    statistic: np.ndarray
    p_value: np.ndarray
    is_settled: np.ndarray  # and otherwise the replicate needs the full test


@dataclass(frozen=True, eq=False)
class BatchTrial:
    exemplar: Posed  # the replicate that was tested in full
    experiment: Experiment

    @cached_property
    def under_null(self) -> Experiment:
        """The same replicates, fitted under the hypothesis."""
        null = self.exemplar.null.fit._inference
        problem = null.fitter.problem
        start = problem.out_of_basis(null.solution.free)[0]
        return replace(
            self.experiment, problem=problem, quantities=null.quantities, truth=start, sandwich=None
        )

    def run(self, methods: tuple[str, ...], fits: Inference, null: Inference) -> list[Statistics]:
        posed, outcome, weights = self.exemplar, fits.solution.outcome, self._weights
        points, is_alike = self._points(fits, null), self._ends_alike(null.solution)
        is_alike &= np.isin(outcome, [Outcome.INTERIOR, Outcome.BOUNDARY, Outcome.KINK, Outcome.RUNAWAY])
        for row in np.flatnonzero(is_alike) if posed.fit.model.mixings else ():
            one = slice(row, row + 1)
            is_alike[row] = not has_other_labels(
                posed.fit.model, fits.fitter[one], select(fits.solution, one), points[row]
            )
        found = []
        for method in methods:
            is_kinked = self._is_kinked(method, fits.solution, null.solution)
            statistic, is_settled = np.full(len(outcome), np.nan), is_alike & ~is_kinked & self.can_do(method)
            if is_settled.any() and method == "lr":
                edges = len(posed.geometry.edges)
                statistic, is_inverted = likelihood_ratio(
                    fits.solution, null.solution, posed.null.error, edges
                )
                is_settled &= ~is_inverted
            elif is_settled.any() and method == "wald":
                statistic = self._wald(fits)
            elif is_settled.any():
                statistic[is_settled] = self._score(
                    fits.fitter[is_settled], *select((points, fits.solution), is_settled)
                )
                is_settled &= np.isfinite(statistic)
            statistic = np.where(is_settled, statistic, np.nan)
            p_value = chi_bar.p_value(statistic, posed.df, weights)
            found.append(Statistics(statistic, p_value, is_settled | is_kinked))
        return found

    def can_do(self, method: str) -> bool:
        """Whether the method's statistic can be had for a batch."""
        posed, conditions = self.exemplar, self._problem.conditions
        if len(posed.geometry.edges) > 1 or len(posed.geometry.strays):
            return False
        if method != "score":
            return True
        is_curved = bool(conditions.constraints) and len(posed.geometry.edges) > 0 and posed.df > 1
        is_awkward = conditions.penalty or is_curved or posed.around.is_collinear(posed.null.point.free)
        return not is_awkward and self._nodes is not None

    @property
    def _problem(self) -> Problem:
        return self.experiment.problem

    @property
    def _weights(self) -> np.ndarray:
        return chi_bar.mixture_weights(np.eye(min(len(self.exemplar.geometry.edges), 1)))

    def _is_kinked(self, method: str, fit: Solution, null: Solution) -> np.ndarray:
        """So that the method has no p-value."""
        differentiated = {"lr": [], "wald": [fit], "score": [null]}[method]
        solutions = [fit, null] if self._problem.conditions.penalty else differentiated
        return np.any([each.outcome == Outcome.KINK for each in solutions], axis=0)

    def _ends_alike(self, null: Solution) -> np.ndarray:
        own = self.exemplar.null.fit._inference.solution
        if own.outcome[0] == Outcome.BOUNDARY:
            is_same = np.hstack([null.pinned == own.pinned, null.binding == own.binding]).all(axis=1)
            return is_same & (null.outcome == Outcome.BOUNDARY)
        return np.isin(null.outcome, [Outcome.INTERIOR, Outcome.KINK])

    def _points(self, fits: Inference, null: Inference) -> np.ndarray:
        """The null fits in the larger model's coordinates. An end is stood for as in the exemplar."""
        posed, problem = self.exemplar, self._problem
        point = posed.around.problem.out_of_basis(posed.null.point.free)
        own = null.fitter.problem
        points = np.tile(point, (len(fits.fitter.rows), 1))
        points[:, _positions(own, problem)] = own.out_of_basis(null.solution.free)
        return problem.into_basis(np.where(posed.null.point.ends, point, points))

    def _wald(self, fits: Inference) -> np.ndarray:
        shared = (self._problem, Quantities((), self._problem.layout))
        cov = over_items(covariance, (), fits.fitter.plan, shared, fits.with_covariance.essentials())
        plan, value = fits.fitter.plan, fits.estimates.value
        padded = np.resize(value, (plan.capacity, value.shape[1]))  # so that every batch has one shape
        margins, jacobian = select(self.exemplar.hypothesis.margins(padded), slice(len(value)))
        return wald_statistic(margins, margins_covariance(jacobian, cov), self.exemplar.df)

    def _score(self, fitter: Fitter, points: np.ndarray, fitted: Solution) -> np.ndarray:
        sandwich, counts = self.experiment.sandwich, self.exemplar.fit.model.counts
        slopes = slopes_at(fitter, points, sandwich or Sandwich(None, 0, counts))
        directions = self._directions(fitter, points, slopes)
        if sandwich:
            matrix = kept_orthogonal(slopes.observed, fitted, self._problem.layout.is_logarithmic)
        else:
            matrix = self._information(points, slopes, directions)
        efficient = directions.efficient(matrix)
        variance = efficient.mT @ (slopes.outer if sandwich else matrix) @ efficient
        edges = self.exemplar.geometry.edges @ self._rebasing
        return score_statistic(times(efficient.mT, slopes.score), variance, edges @ efficient)

    def _directions(self, fitter: Fitter, points: np.ndarray, slopes: Slopes) -> Directions:
        """Values that are held make the same ones everywhere. Equalities have normals that turn."""
        posed = self.exemplar
        if not self.under_null.problem.conditions.is_equality.any():
            return Directions(*(np.linalg.solve(self._rebasing, part) for part in posed.geometry.directions))
        padded = np.resize(slopes.scalars, (fitter.plan.capacity, slopes.scalars.shape[1]))
        restrictions = posed.hypothesis.margins(padded)[1][: len(points)] @ slopes.jacobian
        equalities = fitter.margins(points)[1][:, self._problem.conditions.is_equality]
        each = map(Directions.of, np.nan_to_num(restrictions), equalities, root_diagonal(slopes.observed))
        blank = Directions(*(np.nan * part for part in posed.geometry.directions))
        alike = (
            own
            if own.tested.shape == blank.tested.shape and own.nuisance.shape == blank.nuisance.shape
            else blank
            for own in each
        )
        return Directions(*map(np.stack, zip(*alike, strict=True)))

    def _information(self, points: np.ndarray, slopes: Slopes, directions: Directions) -> np.ndarray:
        """The kind that the full test would take, or NaN where that is in doubt."""
        moves, posed = np.concatenate(directions, axis=-1), self.exemplar

        def is_usable(matrix: np.ndarray) -> np.ndarray:
            return is_positive_definite(moves.mT @ matrix @ moves)[:, None, None]

        if self._nodes:
            matrix = self._expected(points, self._nodes)
            return np.where(is_usable(matrix), matrix, np.nan)
        counts = posed.around.counts
        is_plain = len(counts) > points.shape[1] and not (posed.fit.model.parts and (counts != 1).any())
        outer = slopes.outer * (1 if is_plain else np.nan)
        if "observed" not in posed.trial("score").kinds_of_information:
            return outer
        return np.where(is_usable(slopes.observed), slopes.observed, outer)

    @cached_property
    def _rebasing(self) -> np.ndarray:
        """From the batch's coordinates to those of the exemplar, whose fit may have chosen another basis."""
        out = self._problem.out_of_basis(np.eye(self._problem.layout.size))
        return self.exemplar.around.problem.into_basis(out).T

    @cached_property
    def _nodes(self) -> int | None:
        """How many give the expected information: 0 if the full test has none, and None if no number does."""
        fit, around, free = self.exemplar.fit, self.exemplar.around, self.exemplar.null.point.free
        if fit._inference.sandwich:
            return 0
        params = fit._problem.layout.with_scalars(fit._fixed, around.scalars(free)[0])
        try:
            with warnings.catch_warnings(action="ignore", category=FitWarning):
                information("expected", fit.model, fit._data, fit._problem, params)
        except (ModelError, DataError):
            return 0
        point = np.linalg.solve(self._rebasing, free)[None]
        return next((count for count in _NODES if np.isfinite(self._expected(point, count)).all()), None)

    def _expected(self, points: np.ndarray, nodes: int) -> np.ndarray:
        fit = self.exemplar.fit
        return expected_informations(fit.model, self._problem, fit._data.rows or 1, points, nodes)


def _positions(smaller: Problem, larger: Problem) -> np.ndarray:
    """Of one problem's free coordinates among those of another, which fixes less."""

    def coordinates(problem: Problem) -> list[tuple[str, int]]:
        blocks = problem.layout.blocks
        return [(b.name, entry) for b in blocks for entry in b.entries or range(len(b.free_domain.axes))]

    return np.array([coordinates(larger).index(each) for each in coordinates(smaller)], int)
