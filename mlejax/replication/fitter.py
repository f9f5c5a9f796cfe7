"""The one fitter: for a single data set and for a batch of replicates alike."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np

from mlejax.likelihood.problem import Problem
from mlejax.replication.batches import LANES, Plan, over_items, overwrite, select
from mlejax.solving.newton import MOST_ITERATIONS, Haste
from mlejax.solving.solve import Outcome, Solution, solve
from mlejax.solving.verification import is_confirmed


@dataclass(frozen=True)
class Fitter:
    """`responses` holds a batch on the device. Its methods take the `rows` of that batch to work on."""

    problem: Problem
    responses: Any
    plan: Plan
    solver: str

    def solve(self, rows: np.ndarray, starts: np.ndarray, trusted_iterations: int = 0) -> Solution:
        """Maxima are verified, unless found so quickly that they lie beside a start known to be sound."""
        solution = self._iterate(rows, starts, MOST_ITERATIONS)
        doubted = np.flatnonzero(solution.is_maximum & (solution.iterations > trusted_iterations))
        if not len(doubted):
            return solution
        evaluate = partial(self.evaluate, rows[doubted])
        refuted = doubted[~is_confirmed(self.problem.layout, select(solution, doubted), evaluate)]
        return solution._replace(outcome=overwrite(solution.outcome, refuted, Outcome.ROUGH))

    def evaluate(self, rows: np.ndarray, points: np.ndarray) -> Solution:
        """The log-likelihood and its derivatives, by a first iteration, which compiles nothing new."""
        return replace(self, solver="newton")._iterate(rows, points, 1)

    def _iterate(
        self, rows: np.ndarray, starts: np.ndarray, maxiter: int, plain_first: bool = True
    ) -> Solution:
        """Easy fits pay for no hard one: those that need the trust region, and the last few of a block, are
        called off and run again together. A fit takes the same steps whichever pass finishes it.
        """
        lanes = self.plan.lanes
        crowded = 1 < lanes < len(rows)
        limits = np.array([maxiter, lanes // 8 * crowded, plain_first and (crowded or maxiter == 1)])
        shared = (self.problem, self.responses, limits)
        solution, _ = over_items(_solve, (self.solver, False, lanes > 1), self.plan, shared, rows, starts)
        hard = np.flatnonzero((solution.outcome == Outcome.UNFINISHED) & (solution.iterations < maxiter))
        if len(hard):
            solution = overwrite(solution, hard, self._iterate(rows[hard], starts[hard], maxiter, False))
        return solution

    def path(self, start: np.ndarray) -> np.ndarray:
        """The first row's fit as coordinates and log-likelihood for each iteration, padded with NaN."""
        shared = (self.problem, self.responses, np.array([MOST_ITERATIONS, 0, 0]))
        _, paths = over_items(
            _solve, (self.solver, True, False), Plan(1, 1), shared, np.zeros(1, int), start[None]
        )
        return paths[0]

    def logliks(self, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        return over_items(_loglik, (), self.plan, (self.problem, self.responses), rows, points)


def _solve(
    solver: str,
    keep_path: bool,
    in_lanes: bool,
    problem: Problem,
    responses: jax.Array,
    limits: jax.Array,
    row: jax.Array,
    start: jax.Array,
) -> tuple[Solution, jax.Array | None]:
    maxiter, stragglers, plain_only = limits

    def keep_going(running: jax.Array) -> jax.Array:
        return running & (jax.lax.psum(running.astype(int), LANES) > stragglers) if in_lanes else running

    return solve(
        solver, keep_path, problem, responses[row], start, maxiter, Haste(plain_only > 0, keep_going)
    )


def _loglik(problem: Problem, responses: jax.Array, row: jax.Array, free: jax.Array) -> jax.Array:
    return -problem.objective(responses[row])(free).value  # the compiler drops the derivatives
