"""Why a censored, truncated or binned model fails, if its density does not integrate to 1."""

import jax
import numpy as np

from mlejax.compose.integrals import TOTAL_GUARD, TOTAL_TOLERANCE
from mlejax.errors import ModelError
from mlejax.likelihood.problem import Problem
from mlejax.modelling.layout import describe_point
from mlejax.modelling.model import Model
from mlejax.replication.fitter import Fitter
from mlejax.solving.solution import Outcome, Solution
from mlejax.tracing.jaxprs import own_function

_MOST_CHECKED = 8  # parameters


def refuse_a_bad_total(model: Model, fitter: Fitter, solution: Solution, start: np.ndarray) -> None:
    """The likelihood is NaN where the total is not 1, so a fit has no start, or stops against that."""
    problem, has_no_start = fitter.problem, solution.outcome[0] == Outcome.BAD_START
    if not (_total_slots(problem) and (has_no_start or solution.has_failed[0])):
        return
    steps = np.eye(len(start))[:_MOST_CHECKED]
    for free in [start] if has_no_start else solution.free[0] + np.vstack([steps, -steps]):
        logs = np.concatenate([np.ravel(log) for log in _log_totals(problem, fitter.responses[0], free)])
        if len(wrong := logs[(np.abs(logs) >= TOTAL_TOLERANCE) | (np.isnan(logs) & has_no_start)]):
            total = "may be infinite" if np.isnan(wrong[0]) else f"is {np.exp(min(wrong[0], 700)):.6g}"
            point = describe_point(model.params, jax.device_get(problem.params(jax.device_put(free))))
            raise ModelError(
                "Probabilities are found here by integrating the density, whose total over the support must "
                f"be 1, but at {point} it {total}. Check that logpdf returns the log of a density, with "
                "every term, such as log x!, and that the support is right. If it is a kernel, wrap it in "
                "ml.normalised first. If only some parameter values give a density, confine them to those."
            )


def _total_slots(problem: Problem) -> list[int]:
    return [step.inputs[0] for step in problem.density.graph.steps if own_function(step) == TOTAL_GUARD]


@jax.jit
def _log_totals(problem: Problem, response: jax.Array, free: jax.Array) -> list[jax.Array]:
    density, slots = problem.density, _total_slots(problem)
    values = density.graph.run(density.inputs(problem.params(free), problem.columns(response)), slots)
    return [values[slot] for slot in slots]
