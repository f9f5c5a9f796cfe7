"""A single fit's log-density terms, for the checks that read them."""

import math

import jax
import numpy as np

from mlejax.devices import fetched
from mlejax.errors import ModelError
from mlejax.likelihood.blocks import FEWEST_ROWS
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import Data
from mlejax.modelling.independence import rows_are_independent
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model
from mlejax.replication.fitter import Fitter

_FIRST = 2**10  # rows


def evaluate(fitter: Fitter, free: np.ndarray) -> tuple[np.ndarray, Values]:
    """A single fit's terms and parameters at a point."""
    return fetched(_evaluate(fitter.problem, fitter.responses, free))


def has_negative_term(fitter: Fitter, free: np.ndarray) -> bool:
    """Or NaN. With many rows the first few nearly always tell, and the compiler works out only those."""
    has_many = math.prod(fitter.problem.density.result_types.shape) > FEWEST_ROWS
    if has_many and not (np.asarray(_first_terms(fitter.problem, fitter.responses, free)) >= 0).all():
        return True
    return not (evaluate(fitter, free)[0] >= 0).all()


def require_independent_rows(model: Model, data: Data, fitter: Fitter, free: np.ndarray) -> None:
    """As weights do."""
    is_independent = model.independent
    if is_independent is None and model.response:
        response = data.columns[model.response]

        def terms(values: np.ndarray) -> np.ndarray:
            packed = fitter.problem.packing.pack({**data.columns, model.response: values})
            return np.asarray(_evaluate(fitter.problem, packed[None], free)[0])

        is_independent = rows_are_independent(terms, response, np.roll(response, 1, axis=0))
    if is_independent is False:
        raise ModelError(
            "Weights need independent rows, but a term of logpdf depends on the response in other rows. Give "
            "lagged or averaged responses as columns of their own."
        )


@jax.jit
def _evaluate(problem: Problem, responses: jax.Array, free: jax.Array) -> tuple[jax.Array, Values]:
    return problem.terms(free, responses[0]), problem.params(free)


@jax.jit
def _first_terms(problem: Problem, responses: jax.Array, free: jax.Array) -> jax.Array:
    return problem.terms(free, responses[0])[:_FIRST]
