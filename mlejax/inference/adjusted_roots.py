"""The root of Firth's adjusted score, for each of a batch of data sets."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np

from mlejax.errors import DataError, ModelError
from mlejax.inference.adjusted_score import Adjusted, adjusted_score
from mlejax.inference.wide_nodes import widened
from mlejax.likelihood.problem import Problem
from mlejax.modelling.domains import Interval
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model
from mlejax.replication.batches import Plan, over_items
from mlejax.simulation.nodes import Nodes
from mlejax.solving.solution import overwrite, select

REFUSAL = "Firth's adjustment cannot be computed"
NODE_COUNTS = (64, 256, 2048)
_MOST_NUMBERS = 2**26  # scores at the nodes
# Errors of the nodes: wanted for one fit and in a study, allowed of new nodes, and borne on the way.
_EXACT, _SHARED, _WORST, _ROUGH = 1e-8, 1e-6, 1e-3, 1e-2
_REACH = 7.0  # third moments need far tails, and nodes that a table misplaces there are caught
_MOST_TAIL = 0.01
_MOST_STEPS, _MOST_HALVINGS = 60, 12
_NUDGE = 1e-4  # standard errors, for differences


class Roots(NamedTuple):
    free: np.ndarray
    adjustment: np.ndarray  # NaN where no root was found
    shift: np.ndarray  # the bias, in standard errors
    is_irregular: np.ndarray  # the expectations do not exist, or break Bartlett's identities


@dataclass(frozen=True)
class Equations:
    """The adjusted scores of data sets that share a design."""

    model: Model
    problem: Problem  # with no weights
    counts: np.ndarray  # the observations that each row stands for
    responses: Any
    values: Callable[[np.ndarray], Values]  # the parameters at a point
    nodes: Nodes | None = None

    def __call__(self, rows: np.ndarray, points: np.ndarray) -> Adjusted:
        assert self.nodes
        size, is_single = points.shape[1], len(self.responses) == 1
        plan = Plan(1, 4) if is_single else Plan.for_replicates(self.nodes.responses.size, size)
        shared = (self.problem, self.nodes, self.counts, self.responses)
        return over_items(adjusted_score, (), plan, shared, rows, points)

    def nodes_at(self, point: np.ndarray, count: int) -> Nodes:
        return Nodes.of(
            self.model, self.problem, len(self.counts), self.values(point), count, REFUSAL, _REACH
        )

    def masses(self, nodes: Nodes, point: np.ndarray) -> np.ndarray:
        return np.asarray(_masses(nodes, self.problem, point))

    def laid_at(self, point: np.ndarray) -> tuple["Equations", float]:
        """With the fewest nodes that are exact there, or else the best, and their error."""
        best, least = self, np.inf
        for nodes in self._rules(point):
            there = (laid := replace(self, nodes=nodes))(np.zeros(1, int), point[None])
            if there.error[0] < least / 3 and there.tail[0] < _MOST_TAIL:
                best, least = laid, there.error[0]
            if least < _EXACT:
                break
        return best, least

    def _rules(self, point: np.ndarray) -> Iterator[Nodes]:
        """Wide nodes serve further, but only those at quantiles can follow a density that jumps."""
        support, fewest = self.model.support, self.nodes_at(point, NODE_COUNTS[0])
        for count in NODE_COUNTS:
            if isinstance(support, Interval):
                yield widened(fewest, self.masses(fewest, point), support, count)
            yield (nodes := fewest if count == NODE_COUNTS[0] else self.nodes_at(point, count))
            if len(nodes.responses) < count or 8 * nodes.responses.size * len(point) > _MOST_NUMBERS:
                return


_masses = jax.jit(Nodes.masses)


def find_roots(equations: Equations, starts: np.ndarray) -> Roots:
    """Nodes are laid for the first data set that has no root yet, and serve all the others that they can."""
    count = len(starts)
    wanted = _EXACT if count == 1 else _SHARED
    roots = Roots(starts.copy(), np.full(starts.shape, np.nan), np.zeros(count), np.zeros(count, bool))
    steps, is_open = np.zeros(count, int), np.isfinite(starts).all(axis=1)
    while len(rows := np.flatnonzero(is_open)):
        first = rows[0]
        try:
            laid, floor = equations.laid_at(roots.free[first])
        except (ModelError, DataError):  # it has run to where the density cannot be tabulated
            laid, floor = equations, np.nan
        if not floor < _WORST:
            is_open[first], roots.is_irregular[first] = False, floor >= _WORST and not steps[first]
            continue
        roots.free[rows], there, is_root, taken = _iterate(laid, rows, roots.free[rows], steps[rows])
        is_found = is_root & (there.error <= max(wanted, 3 * floor))
        roots.adjustment[rows[is_found]] = there.adjustment[is_found]
        roots.shift[rows] = np.linalg.norm(_times(there.axes.mT, there.adjustment), axis=1)
        steps[rows] = taken + (rows == first)
        is_open[rows] = ~is_found & (steps[rows] < _MOST_STEPS)
    return roots


def _iterate(
    equations: Equations, rows: np.ndarray, points: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, Adjusted, np.ndarray, np.ndarray]:
    """Fisher scoring while that is quick, and then Newton's method, for as long as the nodes serve."""
    is_logarithmic = equations.problem.layout.is_logarithmic
    here = equations(rows, points)
    last, is_slow, is_root = np.full(len(rows), np.inf), np.zeros(len(rows), bool), np.zeros(len(rows), bool)
    while True:
        residual = _whitened(here.axes, here)
        size = np.linalg.norm(residual, axis=1)
        # The residual also vanishes on the way to an end of a domain, where the step in its log does not.
        is_inland = np.abs(_times(here.axes, residual)[:, is_logarithmic]).max(axis=1, initial=0) < 1e-3
        is_rounding = is_slow & (size < 1e-4) & (size > last / 1.1)
        is_root |= ((size < 1e-10) | is_rounding) & is_inland
        is_going = ~is_root & np.isfinite(size) & (here.error < _ROUGH) & (steps < _MOST_STEPS)
        if not len(some := np.flatnonzero(is_going)):
            return points, here, is_root, steps
        is_slow[some] |= size[some] > last[some] / 8
        last[some] = size[some]
        if len(slow := some[is_slow[some]]):
            residual[slow] = _newton_steps(equations, rows[slow], points[slow], select(here, slow))
        points[some], there, has_moved = _advance(
            equations, rows[some], points[some], select(here, some), residual[some]
        )
        here, steps[some] = overwrite(here, some, there), np.where(has_moved, steps[some] + 1, _MOST_STEPS)


def _whitened(axes: np.ndarray, at: Adjusted) -> np.ndarray:
    return _times(axes.mT, at.score + at.adjustment)


def _newton_steps(equations: Equations, rows: np.ndarray, points: np.ndarray, here: Adjusted) -> np.ndarray:
    """By differences, which spare a third derivative. Damping turns them away from a root that repels."""
    count, size = points.shape
    nearby = (points[:, None] + _NUDGE * here.axes.mT).reshape(-1, size)
    there = _whitened(np.repeat(here.axes, size, axis=0), equations(np.repeat(rows, size), nearby))
    residual = _whitened(here.axes, here)
    matrix = (residual[:, None] - there.reshape(count, size, size)).mT / _NUDGE
    matrix = np.where(np.isfinite(matrix).all(axis=(1, 2), keepdims=True), matrix, np.eye(size))
    least = np.linalg.eigvals(matrix).real.min(axis=1)
    damping = np.where(least < 0.01, 0.2 - 2 * least, 0.0)[:, None, None] * np.eye(size)
    return np.linalg.solve(matrix + damping, residual[..., None])[..., 0]


def _advance(
    equations: Equations, rows: np.ndarray, points: np.ndarray, here: Adjusted, whitened: np.ndarray
) -> tuple[np.ndarray, Adjusted, np.ndarray]:
    """A step that is a few standard errors at most, by the information at both of its ends."""
    radius, step = 1 + points.shape[1] ** 0.5, _times(here.axes, whitened)
    in_logs = np.abs(step[:, equations.problem.layout.is_logarithmic]).max(axis=1, initial=1.0)
    step /= np.maximum(np.linalg.norm(whitened, axis=1) / radius, in_logs)[:, None]
    has_moved = np.zeros(len(rows), bool)
    for _ in range(_MOST_HALVINGS):
        if len(left := np.flatnonzero(~has_moved)):
            there = equations(rows[left], points[left] + step[left])
            is_sound = np.isfinite(_whitened(there.axes, there)).all(axis=1)
            is_sound &= np.vecdot(step[left], _times(there.information, step[left])) < 4 * radius**2
            is_sound &= there.loglik > here.loglik[left] - 4 * radius**2 - np.abs(
                np.vecdot(step[left], here.score[left])
            )
            here, has_moved[left] = overwrite(here, left[is_sound], select(there, is_sound)), is_sound
            step[~has_moved] /= 2
    return points + step * has_moved[:, None], here, has_moved


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.vecdot(matrices, vectors[:, None])
