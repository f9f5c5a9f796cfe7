"""Where a fit stopped, in words, with what to try next."""

from enum import StrEnum

import jax
import numpy as np

from mlejax.errors import listing
from mlejax.likelihood.problem import Problem
from mlejax.replication.fitter import Fitter
from mlejax.solving.newton import MOST_ITERATIONS
from mlejax.solving.solve import Outcome, Solution


class Status(StrEnum):
    OK = "ok"
    BOUNDARY = "boundary"
    NOT_CONVERGED = "not_converged"


_CAUSES = {
    Outcome.STALLED: "the optimiser stopped where the log-likelihood has no regular peak",
    Outcome.ROUGH: (
        "where the optimiser stopped, the log-likelihood and its derivatives disagree, as they do when "
        "logpdf has lost its digits to rounding"
    ),
    Outcome.UNFINISHED: f"the log-likelihood was still rising after {MOST_ITERATIONS} iterations",
}


def diagnose(fitter: Fitter, solution: Solution) -> tuple[Status, list[str]]:
    owners = fitter.problem.layout.owners
    if solution.outcome == Outcome.INTERIOR:
        return Status.OK, []
    if solution.outcome == Outcome.BOUNDARY:
        return Status.BOUNDARY, [
            f"The maximum is on the boundary: {listing(owners(solution.pinned))} reached an end of its "
            "domain. There is no standard error there, and the other parameters' errors hold it there. "
            "Use fit.confint() for profile intervals, and fit.coverage() to see how well they do."
        ]
    cause = _CAUSES[solution.outcome]
    return Status.NOT_CONVERGED, [
        f"No maximum was found: {cause}. The trouble is in {listing(owners(_suspects(fitter, solution)))}, "
        "which may be running off to infinity, not be identified by the data, or sit at a kink or an edge of "
        "the support. The values shown are not estimates. Check that the function is a log-likelihood and "
        "not its negative, and that each parameter has its domain. Then centre any covariate that is far "
        "from 0, try another start, or hold a parameter with fixed=."
    ]


def _suspects(fitter: Fitter, solution: Solution) -> np.ndarray:
    """The coordinates along which the log-likelihood is flat, curves the wrong way, or still slopes."""
    if solution.outcome == Outcome.ROUGH:  # rounding takes over as a parameter runs far out
        reach = np.abs(solution.free) * np.where(fitter.problem.layout.is_logarithmic, 1.0, 1e-3)
        return reach >= reach.max() / 2
    curvature = solution.curvature
    information = np.asarray(_information(fitter.problem, fitter.responses, solution.free))
    scale = np.sqrt(np.where(curvature == 0, 1.0, np.abs(curvature)))
    with np.errstate(over="ignore", invalid="ignore"):
        eigenvalues, directions = np.linalg.eigh(np.nan_to_num(information / scale / scale[:, None]))
        slope = np.abs(solution.score) / scale
    suspects = (np.abs(directions[:, eigenvalues < 1e-8]) > 0.1).any(axis=1) | (slope > 1e-3)
    if not suspects.any():  # on the way to infinity, Newton's next step stays long as its gain vanishes
        move = np.abs(solution.cov @ solution.score) / np.maximum(np.abs(solution.free), 1e-300)
        suspects = move >= 0.1 * move.max()
    return suspects & ~solution.pinned if (suspects & ~solution.pinned).any() else np.ones(len(scale), bool)


@jax.jit
def _information(problem: Problem, responses: jax.Array, free: jax.Array) -> jax.Array:
    return problem.objective(responses[0])(free).hessian
