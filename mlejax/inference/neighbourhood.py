"""One data set's terms around the point that a null hypothesis gives, in the larger model's coordinates.

An end of a domain is infinitely far off in those, so it is stood for by a point just short of it. The scores
there are a multiple of their limit, whether that is in rho, 1 / size or sd², and no test depends on their
scale. Distances are root sums of squares over the terms, and so are counted in standard errors.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.inference.quantities import Quantities
from mlejax.inference.restrictions import Directions, least_eigenvalue, unit_rows
from mlejax.likelihood.problem import Problem
from mlejax.replication.fitter import Fitter
from mlejax.solving.solution import Solution
from mlejax.solving.spectra import Spectrum, root_diagonal

CLOSE = 1e-3  # the distance within which two points count as one, where rounding allows no better
_FARTHEST = 700  # the log of nearly the largest float

Reading = Callable[[np.ndarray, int], np.ndarray]


class Point(NamedTuple):
    free: np.ndarray
    ends: np.ndarray  # -1 or 1 for a coordinate that stands for its lower or upper end, and otherwise 0
    error: float = 0.0  # its distance from what it stands for


@dataclass(frozen=True)
class Neighbourhood:
    fitter: Fitter  # with one run
    summit: Solution
    counts: np.ndarray  # the weight that each term was multiplied by

    @property
    def problem(self) -> Problem:
        return self.fitter.problem

    def terms(self, free: np.ndarray) -> np.ndarray:
        return self._expand(free)[0]

    def scores(self, free: np.ndarray) -> np.ndarray:
        """A row for each term, scaled so that their outer product estimates the information."""
        return self._expand(free)[1] / np.sqrt(self.counts)[:, None]

    def curvature(self, free: np.ndarray) -> np.ndarray:
        return self.fitter.evaluate(free[None]).information[0]

    def scalars(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values of `layout.names`, and their Jacobian."""
        return self._expand(free)[2:]

    def margins(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of the fit's own constraints, and their Jacobian."""
        values, jacobian, _ = self.fitter.margins(free[None])
        return values[0], jacobian[0]

    def directions(self, free: np.ndarray, restrictions: np.ndarray) -> Directions:
        """They are sorted out in the layout's coordinates. In a basis, distinct normals can look parallel."""
        equalities = self.margins(free)[1][self.problem.conditions.is_equality]
        into, scale = self._into_basis, self.scale(free)
        own_scale = np.abs(into.T * scale).max(axis=1)
        return Directions.of(restrictions @ into, equalities @ into, own_scale).rebased(into, scale)

    def is_collinear(self, free: np.ndarray) -> bool:
        """Whether a matrix loses its digits on the user's scale, as for powers of a calendar year."""
        columns = unit_rows(self._into_basis.T * self.scale(free))
        return least_eigenvalue(columns @ columns.T) < 1e-10

    def allowed(self, free: np.ndarray) -> np.ndarray:
        """Columns that span the moves which keep the fit's own equalities."""
        return self.directions(free, np.zeros((0, len(free)))).nuisance

    def residuals(self, terms: np.ndarray, others: np.ndarray) -> np.ndarray:
        return (terms - others) / np.sqrt(self.counts)

    def distance(self, terms: np.ndarray, others: np.ndarray) -> float:
        return float(np.linalg.norm(self.residuals(terms, others)))

    @cached_property
    def inland(self) -> np.ndarray:
        """The estimates, with any that ran to an end brought back to where the terms feel them."""
        pinned, heading, score = self.summit.pinned[0], self.summit.heading[0], self.summit.score[0]
        free, is_logarithmic = np.array(self.summit.free[0]), self.problem.layout.is_logarithmic
        if (linear := heading * ~is_logarithmic).any():
            free = self._until_felt(free, [-linear])
        outwards = np.copysign(np.eye(len(free)), np.where(heading != 0, heading, score))
        terms = self.terms(free)  # a fit that names one end may pass over another
        is_unfelt = np.array(
            [self.distance(self.terms(free + step), terms) < CLOSE for step in outwards], bool
        )
        for step in outwards[is_logarithmic & (pinned | is_unfelt | (np.abs(heading) > 0.1))]:
            free = self._until_felt(free, [-step, step])  # far out, the sign of a score is only rounding
        return free

    def limit(self, free: np.ndarray, ends: np.ndarray) -> Point:
        """`free`, with some coordinates moved so near their ends that the terms have settled."""
        return self._approach(free, ends, 1e-9, lambda free, j: self.terms(free) / np.sqrt(self.counts))

    def vantage(self, free: np.ndarray, ends: np.ndarray) -> Point:
        """Likewise for the scores, which lose their digits sooner than the terms do."""

        def reading(free: np.ndarray, j: int) -> np.ndarray:
            direction = unit_rows(self.scores(free)[:, j]) * np.sqrt(self.counts.sum())
            return np.append(self.terms(free) / np.sqrt(self.counts), direction)

        return self._approach(free, ends, 1e-6, reading)

    def ends_at(self, free: np.ndarray) -> np.ndarray:
        """The coordinates that can go on away from the estimates, and change nothing."""
        ends, terms = np.where(free < self.inland, -1, 1), self.terms(free)
        steps = np.fmin(0.05 / np.linalg.norm(self.scores(free), axis=0), 1e100)
        steps = np.where(self.problem.layout.is_logarithmic, np.minimum(steps, 1.0), steps)
        moved = (self.terms(free + move) for move in np.diag(ends * steps))
        return ends * np.array([self.distance(each, terms) < 5 * CLOSE for each in moved], bool)

    def lost(self, point: Point) -> np.ndarray:
        """The coordinates whose effect on the terms fades away on the way to the point."""
        back, is_end = self.inland - point.free, point.ends != 0
        is_logarithmic, here = self.problem.layout.is_logarithmic, self._effects(point.free)
        is_lost = (here == 0) & ~is_end
        is_lost |= self._effects(point.free + np.where(is_end, 0.0, 1e-3 * back)) > 20 * here
        for j in np.flatnonzero(is_end):
            alone = np.arange(len(back)) == j
            nudge = -4.0 * point.ends[j] if is_logarithmic[j] else 0.3 * back[j]
            if point.error < 0.1:
                is_lost |= ~alone & (self._effects(point.free + alone * nudge) > 20 * here)
            if is_end.sum() > 1:  # one that was lost may have drifted off, and so pass for being at an end
                is_lost[j] |= (
                    self.distance(self.terms(point.free + alone * back), self.terms(point.free)) < CLOSE
                )
        return is_lost

    def confounded(self, point: Point) -> np.ndarray:
        """The coordinates that can be told apart at the estimates, but not at the point."""
        allowed = self.allowed(point.free)
        scores = self.scores(point.free)
        is_remote = (np.sqrt(self.counts) @ scores) ** 2 > 0.99 * self.counts.sum() * np.sum(
            scores**2, axis=0
        )
        here, there = (
            allowed.T @ self._resolution(*each) @ allowed
            for each in ((point.free, point.ends == 0), (self.inland, point.ends == 0))
        )
        # Far from all the data, every row has the same score whatever the model.
        if is_remote.any() or not least_eigenvalue(here) < max(1e-8 * least_eigenvalue(there), 1e-14):
            return np.zeros(len(point.free), bool)
        flat = np.abs(allowed @ Spectrum.of(here).vectors[:, 0]) * self.scale(point.free)
        return flat > 0.01 * flat.max()

    def scale(self, free: np.ndarray) -> np.ndarray:
        """About 1 / se for each coordinate, even at an end."""
        scores = self.scores(free)
        squares, bends = np.sum(scores**2, axis=0), np.abs(self.curvature(free).diagonal())
        return root_diagonal(np.diag(np.where(squares > 1e-14 * bends, squares, bends)))

    def _until_felt(self, free: np.ndarray, steps: list[np.ndarray]) -> np.ndarray:
        """The first point, by the first of these steps to find one, at which the terms differ."""
        terms = self.terms(free)
        points = (free + k * step for step in steps for k in range(1, _FARTHEST // 4))
        return next((each for each in points if 0.1 < self.distance(self.terms(each), terms) < np.inf), free)

    def _approach(self, free: np.ndarray, ends: np.ndarray, within: float, read: Reading) -> Point:
        point, error = np.where(ends, self.inland, free), 0.0
        for j in np.flatnonzero(ends).tolist():
            is_logarithmic, here = self.problem.layout.axes[j].logarithmic, read(point, j)
            last, longest = np.inf, 0.0
            while abs(point[j]) < (_FARTHEST if is_logarithmic else 1e100) and not last < within:
                further = point.copy()
                further[j] += ends[j] * (1.0 if is_logarithmic else max(1.0, 0.2 * abs(point[j])))
                step = float(np.linalg.norm((there := read(further, j)) - here))
                # Steps that had been shrinking grow again when rounding takes over.
                if not np.isfinite(step) or (last < max(CLOSE, min(longest / 20, 0.1)) and step >= last):
                    break
                point, here, last, longest = further, there, step, max(longest, step)
            error += last
        return Point(point, ends, error)

    def _effects(self, free: np.ndarray) -> np.ndarray:
        """A row that is fitted exactly has no slope, but it still bends."""
        return np.linalg.norm(self.scores(free), axis=0) ** 2 + np.abs(self.curvature(free).diagonal())

    def _resolution(self, free: np.ndarray, is_inside: np.ndarray) -> np.ndarray:
        """A matrix that is singular only where the information is, however few the rows."""
        scores, curvature = self.scores(free), self.curvature(free)
        is_short, inside = len(scores) <= len(free), np.ix_(is_inside, is_inside)
        matrix = scores.T @ scores
        if is_short or least_eigenvalue(curvature[inside]) > 1e-12:
            root = root_diagonal(curvature[inside])[:, None]
            values, vectors = Spectrum.of(curvature[inside])
            matrix[inside] += (root**2 * vectors * np.abs(values)) @ (root**2 * vectors).T
        return matrix + is_short * np.diag(matrix.diagonal() * ~is_inside)

    @cached_property
    def _into_basis(self) -> np.ndarray:
        return self.problem.into_basis(np.eye(self.problem.layout.size)).T

    def _expand(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return jax.device_get(_expand(self.problem, self.fitter.responses, self.fitter.rows[0], free))


@jax.jit
def _expand(problem: Problem, responses: jax.Array, row: jax.Array, free: jax.Array) -> tuple[jax.Array, ...]:
    def both(free: jax.Array) -> tuple[jax.Array, jax.Array]:
        return jnp.ravel(problem.terms(free, responses[row])), Quantities((), problem.layout)(problem, free)

    (terms, scalars), (scores, jacobian) = both(free), jax.jacfwd(both)(free)
    return terms, scores, scalars, jacobian
