"""The one fitter: for a single data set and for a batch of replicates alike."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import numpy as np

from mlejax.likelihood.problem import Problem, Softness
from mlejax.replication.batches import LANES, Plan, over_items
from mlejax.solving.newton import Haste
from mlejax.solving.solution import Outcome, Solution, amend, select
from mlejax.solving.solve import Effort, solve
from mlejax.solving.spectra import irregular


@dataclass(frozen=True)
class Fitter:
    """The `Runs` of the solving layer. `responses` holds a batch on the device, and each run has a row.

    With no `softness`, a run sees the density as it is, and no constraints.
    """

    problem: Problem
    responses: Any
    plan: Plan
    solver: str
    rows: np.ndarray
    softness: Softness | None = None

    def __getitem__(self, positions: Any) -> Self:
        return replace(self, rows=self.rows[positions], softness=select(self.softness, positions))

    def softened(self, softness: Softness | None) -> Self:
        return replace(self, softness=softness)

    def optimise(self, starts: np.ndarray, **effort: Any) -> Solution:
        solver = self.solver if self.softness is None and "tol" not in effort else "newton"
        stops = self._iterate(solver, starts, self._efforts(effort), plain_first=True)
        return stops.completed(len(self.problem.conditions.is_equality))

    def evaluate(self, points: np.ndarray) -> Solution:
        """The log-likelihood and its derivatives, by a first iteration, which compiles nothing new."""
        return self.optimise(points, maxiter=1, tol=0.0)

    def path(self, start: np.ndarray) -> np.ndarray:
        """The first run as coordinates and log-likelihood for each iteration, padded with NaN."""
        first, shared = self[:1], (self.problem, self.responses, np.zeros(2, int))
        items = (first.rows, start[None], first._softness, first._efforts({}))
        return over_items(_solve, (self.solver, True, False), Plan(1, 1), shared, *items)[1][0]

    def logliks(self, points: np.ndarray) -> np.ndarray:
        return over_items(_loglik, (), self.plan, (self.problem, self.responses), self.rows, points)

    def at_points(self, program: Callable[..., Any], points: np.ndarray) -> Any:
        """`program(params, columns)` at each run's point, on that run's data. It must be a pytree."""
        shared = (program, self.problem, self.responses)
        return over_items(_at_point, (), self.plan, shared, self.rows, points)

    def gauge(self, points: np.ndarray, reach: np.ndarray) -> tuple[Softness, np.ndarray]:
        moves = irregular(2, points.shape[1])
        around = points[:, None] + reach[:, None] * np.vstack([0 * moves[:1], moves, -moves])
        return over_items(_gauge, (), self.plan, (self.problem, self.responses), self.rows, around)

    def margins(
        self, points: np.ndarray, weights: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        count, size = points.shape
        if not self.problem.conditions.constraints:
            return np.zeros((count, 0)), np.zeros((count, 0, size)), np.zeros((count, size, size))
        if weights is None:
            weights = np.zeros((count, len(self.problem.conditions.is_equality)))
        return over_items(_margins, (), self.plan, (self.problem,), points, weights)

    @property
    def _softness(self) -> Softness | None:
        """A problem with constraints is always softened, if by nothing, so that it compiles once."""
        margins, count = len(self.problem.conditions.is_equality), len(self.rows)
        if self.softness is None:
            lifted = np.zeros((count, margins))
            return Softness(np.ones(count), lifted[:, :0], lifted, lifted) if margins else None
        switches = self.softness.switches
        return self.softness._replace(switches=switches if switches.any() else switches[:, :0])

    def _efforts(self, effort: dict[str, Any]) -> np.ndarray:
        """A row for each run, since one array is quicker to send. Only softened runs have brakes."""
        *settings, brake = Effort(**effort)
        brakes = 0 if self._softness is None else self.problem.layout.size
        efforts = np.empty((len(self.rows), len(settings) + brakes))
        for column, setting in enumerate(settings):
            efforts[:, column] = setting
        efforts[:, len(settings) :] = 0.0 if brake is None else brake
        return efforts

    def _iterate(self, solver: str, starts: np.ndarray, efforts: np.ndarray, plain_first: bool) -> Solution:
        """Easy fits pay for no hard one: those that need the trust region, and the last few of a block, are
        called off and run again together. A fit takes the same steps whichever pass finishes it.
        """
        lanes, maxiter = self.plan.lanes, efforts[:, 0]
        crowded = 1 < lanes < len(self.rows)
        haste = np.array([lanes // 8 * crowded, plain_first and (crowded or maxiter[0] == 1)])
        shared, items = (self.problem, self.responses, haste), (self.rows, starts, self._softness, efforts)
        stops, _ = over_items(_solve, (solver, False, lanes > 1), self.plan, shared, *items)
        is_hard = (stops.outcome == Outcome.UNFINISHED) & (stops.iterations < maxiter)
        return amend(
            stops, is_hard, lambda hard: self[hard]._iterate(solver, starts[hard], efforts[hard], False)
        )


def _solve(
    solver: str,
    keep_path: bool,
    in_lanes: bool,
    problem: Problem,
    responses: jax.Array,
    haste: jax.Array,
    row: jax.Array,
    start: jax.Array,
    softness: Softness | None,
    effort: jax.Array,
) -> tuple[Solution, jax.Array | None]:
    stragglers, plain_only = haste

    def keep_going(running: jax.Array) -> jax.Array:
        return running & (jax.lax.psum(running.astype(int), LANES) > stragglers) if in_lanes else running

    count = len(Effort._fields) - 1
    settings = (
        Effort(*effort[:count])._replace(brake=None if softness is None else effort[count:]),
        Haste(plain_only > 0, keep_going),
    )
    return solve(solver, keep_path, problem, responses[row], start, softness, *settings)


def _loglik(problem: Problem, responses: jax.Array, row: jax.Array, free: jax.Array) -> jax.Array:
    return -problem.objective(responses[row])(free).value  # the compiler drops the derivatives


def _at_point(
    program: Callable[..., Any],
    problem: Problem,
    responses: jax.Array,
    row: jax.Array,
    free: jax.Array,
) -> Any:
    return program(problem.params(free), problem.columns(responses[row]))


def _gauge(
    problem: Problem, responses: jax.Array, row: jax.Array, points: jax.Array
) -> tuple[Softness, jax.Array]:
    return problem.gauge(responses[row], points)


def _margins(problem: Problem, free: jax.Array, weights: jax.Array) -> tuple[jax.Array, ...]:
    bend = jax.hessian(lambda free: weights @ problem.margins(free))(free)
    return problem.margins(free), jax.jacfwd(problem.margins)(free), bend
