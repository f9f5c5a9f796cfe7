"""A single fit's log-density terms, for the checks that read them."""

import jax
import numpy as np

from mlejax.likelihood.problem import Problem
from mlejax.modelling.layout import Values
from mlejax.replication.fitter import Fitter


def evaluate(fitter: Fitter, free: np.ndarray) -> tuple[np.ndarray, Values]:
    """A single fit's terms and parameters at a point."""
    return jax.device_get(_evaluate(fitter.problem, fitter.responses, free))


@jax.jit
def _evaluate(problem: Problem, responses: jax.Array, free: jax.Array) -> tuple[jax.Array, Values]:
    return problem.terms(free, responses[0]), problem.params(free)
