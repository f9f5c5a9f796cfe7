"""A fit's information matrices on the user's scale, and the number of parameters that they imply."""

import math
from collections.abc import Callable

import numpy as np

from mlejax.errors import ModelError
from mlejax.inference.intervals import Inference
from mlejax.likelihood.likelihood import score_and_hessian
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import SAMPLING_WEIGHTS, Data
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model
from mlejax.modelling.weights import one_row_each
from mlejax.simulation.information import expected_information
from mlejax.solving.constrained import scaled_normals
from mlejax.solving.solution import Outcome
from mlejax.solving.spectra import outer, root_diagonal
from mlejax.solving.surroundings import inland, reach_of


def information(kind: str, model: Model, data: Data, problem: Problem, params: Values) -> np.ndarray:
    """With that of any penalty, and without regard to constraints."""
    columns = data.columns_and_weights
    if kind == "expected":
        own = _expected(model, data, problem, params)
    elif kind == "observed":
        _, hessian = score_and_hessian(problem.density, problem.layout, params, columns, problem.method)
        own = -hessian
    else:
        raise ValueError(f'kind must be "observed" or "expected", not {kind!r}.')
    return own + _of_penalty(problem, params)


def _expected(model: Model, data: Data, problem: Problem, params: Values) -> np.ndarray:
    if model.parts:
        raise ModelError("A joint fit has only the observed information.")
    if SAMPLING_WEIGHTS in data.weights or model.observation:
        reason = "how the data were censored" if model.observation else "how the rows were sampled"
        raise ModelError(f"The expected information depends on {reason}. Use the observed information.")
    if data.weights:
        data = one_row_each(data)
        problem = Problem.of(model, data, problem.fixed)
    return expected_information(model, data, problem, params)


def degrees_of_freedom(inference: Inference, params: Values, cov: Callable[[], np.ndarray]) -> float:
    """Less one for each equality and flat direction, and less the share of information due to a penalty."""
    fitter, problem, solution = inference.fitter, inference.fitter.problem, inference.solution
    is_equality, count = problem.conditions.is_equality, float(problem.layout.size)
    if is_equality.any():
        with np.errstate(all="ignore"):
            reach = reach_of(fitter, solution)
            sizes = fitter.gauge(inland(fitter, solution), reach)[0].constraints
        normals = scaled_normals(fitter.margins(solution.free)[1], reach, is_equality / sizes)
        count -= np.linalg.matrix_rank(normals[0], tol=1e-8)
    if solution.outcome[0] == Outcome.RIDGE:
        count -= np.linalg.matrix_rank(
            solution.doubt[0] * outer(root_diagonal(solution.information[0])), rtol=1e-8
        )
    if problem.conditions.penalty is None:
        return count
    if solution.outcome[0] == Outcome.KINK:
        return math.nan
    added = _of_penalty(problem, params)
    return count - float(np.sum(cov() * added, where=added != 0))


def _of_penalty(problem: Problem, params: Values) -> np.ndarray:
    penalty, layout = problem.conditions.penalty, problem.layout
    if penalty is None:
        return np.zeros((len(layout.names),) * 2)
    return -score_and_hessian(penalty, layout, params, {}, problem.method)[1]
