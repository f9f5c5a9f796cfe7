"""A sigma that was left real can jump to an equal maximum at -sigma. The start's sign was meant."""

import numpy as np

from mlejax.replication.contest import SAME_MAXIMUM
from mlejax.replication.fitter import Fitter
from mlejax.solving.maximise import maximise
from mlejax.solving.solution import Solution, either, overwrite, select

_MOST_TRIED = 16  # coordinates


def with_signs(fitter: Fitter, solution: Solution, given: np.ndarray) -> Solution:
    problem = fitter.problem
    is_flipped = ~problem.layout.is_logarithmic & (problem.out_of_basis(solution.free) * given < 0)
    is_flipped &= solution.is_regular[:, None]
    for j in np.flatnonzero(is_flipped.any(axis=0))[:_MOST_TRIED]:
        signs = np.where(np.arange(given.shape[1]) == j, -1, 1)
        mirrored = problem.into_basis(signs * problem.out_of_basis(solution.free))
        is_level = is_flipped[:, j] & (np.abs(fitter.logliks(mirrored) - solution.loglik) < SAME_MAXIMUM)
        if len(some := np.flatnonzero(is_level)):
            found, old = maximise(fitter[some], mirrored[some]), select(solution, some)
            is_equal = found.is_regular & (np.abs(found.loglik - old.loglik) < SAME_MAXIMUM)
            solution = overwrite(solution, some, either(is_equal, found, old))
    return solution
