"""Why a censored, truncated or binned model has no start, if its density does not integrate to 1."""

import jax
import numpy as np

from mlejax.compose.integrals import TOTAL_GUARD, TOTAL_TOLERANCE
from mlejax.errors import ModelError
from mlejax.likelihood.problem import Problem
from mlejax.modelling.layout import describe_point
from mlejax.modelling.model import Model
from mlejax.replication.fitter import Fitter
from mlejax.tracing.jaxprs import own_function


def explain_bad_total(model: Model, fitter: Fitter, start: np.ndarray) -> ModelError | None:
    problem = fitter.problem
    if not _total_slots(problem):
        return None
    logs = np.concatenate([np.ravel(log) for log in _log_totals(problem, fitter.responses[0], start)])
    if not len(wrong := logs[~(np.abs(logs) < TOTAL_TOLERANCE)]):
        return None
    outcome = "cannot be found, and may be infinite" if np.isnan(wrong[0]) else f"is {np.exp(wrong[0]):.6g}"
    point = describe_point(model.params, jax.device_get(problem.params(start)))
    return ModelError(
        f"The probabilities of {model.name} come from its density, whose total over the support must be 1. "
        f"At {point}, it {outcome}, and no better start was found. Check that logpdf returns the log of a "
        "density, with every term, such as log x!, and that the support is right. If it is a kernel, wrap "
        "it in ml.normalised first. If only some parameter values give a density, give start=."
    )


def _total_slots(problem: Problem) -> list[int]:
    return [step.inputs[0] for step in problem.density.graph.steps if own_function(step) == TOTAL_GUARD]


@jax.jit
def _log_totals(problem: Problem, response: jax.Array, free: jax.Array) -> list[jax.Array]:
    density, slots = problem.density, _total_slots(problem)
    values = density.graph.run(density.inputs(problem.params(free), problem.columns(response)), slots)
    return [values[slot] for slot in slots]
