"""The one fitter: for a single data set and for a batch of replicates alike."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.likelihood.problem import Problem
from mlejax.replication.batches import LANES, Plan, over_items, overwrite, select
from mlejax.solving.newton import MOST_ITERATIONS, Haste
from mlejax.solving.solve import Outcome, Solution, solve
from mlejax.solving.starts import CANDIDATES, candidate_starts

SAME_MAXIMUM = 1e-6  # log-likelihoods closer than this belong to one maximum
_ROUNDS = (slice(0, 4), slice(4, 16))  # of candidates, in the order of their likelihoods


@dataclass(frozen=True)
class Fitter:
    """`responses` holds a batch on the device. Its methods take the `rows` of that batch to work on."""

    problem: Problem
    responses: Any
    plan: Plan
    solver: str

    def solve(
        self, rows: np.ndarray, starts: np.ndarray, maxiter: int = MOST_ITERATIONS, plain_first: bool = True
    ) -> Solution:
        """Easy fits pay for no hard one: those that need the trust region, and the last few of a block, are
        called off and run again together. A fit takes the same steps whichever pass finishes it.
        """
        lanes = self.plan.lanes
        crowded = 1 < lanes < len(rows)
        limits = np.array([maxiter, lanes // 8 * crowded, plain_first and crowded])
        shared = (self.problem, self.responses, limits)
        solution, _ = over_items(_solve, (self.solver, False, lanes > 1), self.plan, shared, rows, starts)
        hard = np.flatnonzero((solution.outcome == Outcome.UNFINISHED) & (solution.iterations < maxiter))
        if len(hard):
            solution = overwrite(
                solution, hard, self.solve(rows[hard], starts[hard], maxiter, plain_first=False)
            )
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

    def search(self, rows: np.ndarray, samples: np.ndarray, given: np.ndarray) -> tuple[Solution, np.ndarray]:
        """The best maximum from the most likely candidate starts, and the start that led to it.

        `given` holds each row's starting coordinates, with NaN where there is none.
        """
        if not np.isnan(given).any():
            return self.solve(rows, given), given
        candidates = candidate_starts(self.problem.layout, samples)
        candidates = np.where(np.isnan(given[:, None]), candidates, given[:, None])
        logliks = self.logliks(np.repeat(rows, CANDIDATES), np.concatenate(candidates)).reshape(len(rows), -1)
        ranked = np.take_along_axis(candidates, _ranking(logliks)[..., None], axis=1)

        best = self._best_of(rows, ranked[:, _ROUNDS[0]])
        again = np.flatnonzero(best[0].outcome != Outcome.INTERIOR)
        if len(again):
            starts = np.hstack([best[1][again, None], ranked[again, _ROUNDS[1]]])
            best = overwrite(best, again, self._best_of(rows[again], starts))
        return best

    def _best_of(self, rows: np.ndarray, starts: np.ndarray) -> tuple[Solution, np.ndarray]:
        tries = starts.shape[1]
        starts = np.concatenate(starts)
        solutions = self.solve(np.repeat(rows, tries), starts)
        # A run that found no maximum may be climbing an infinite spike, so its height counts for nothing.
        is_maximum, loglik = solutions.is_maximum.reshape(-1, tries), solutions.loglik.reshape(-1, tries)
        merit = np.where(is_maximum | ~is_maximum.any(axis=1, keepdims=True), loglik, -np.inf)
        first_best = (merit >= merit.max(axis=1, keepdims=True) - SAME_MAXIMUM).argmax(axis=1)
        return select((solutions, starts), np.arange(len(rows)) * tries + first_best)


def _ranking(logliks: np.ndarray) -> np.ndarray:
    """Each row's candidates from the most likely down, with repeats and impossible ones last."""
    logliks = np.where(np.isfinite(logliks), logliks, -np.inf)
    order = np.argsort(-logliks, axis=1, kind="stable")
    ordered = np.take_along_axis(logliks, order, axis=1)
    is_useless = np.isinf(ordered)
    is_useless[:, 1:] |= ordered[:, 1:] == ordered[:, :-1]
    return np.take_along_axis(order, np.argsort(is_useless, axis=1, kind="stable"), axis=1)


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
