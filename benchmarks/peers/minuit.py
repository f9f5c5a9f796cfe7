"""iminuit on numba's costs, with its fastest strategy, and one object for every sample."""

import numpy as np
from iminuit import Minuit
from problems import PROBLEMS

from peers.costs import compiled


def steps_to_limits(error):
    """Where `minos` reports that it found no limit, its number is only the standard error."""
    return error.lower if error.lower_valid else -np.inf, error.upper if error.upper_valid else np.inf


def fitter(name, *, with_limits=False, from_moments=False, parallel=False):
    problem, (cost, gradient, prepare), data = PROBLEMS[name], compiled(name, parallel), ()
    minuit = Minuit(lambda p: cost(p, *data), problem.truth, grad=gradient and (lambda p: gradient(p, *data)))
    minuit.errordef, minuit.strategy = Minuit.LIKELIHOOD, 0
    bounded = [(position, ends) for position, ends in enumerate(problem.bounds) if ends != (None, None)]

    def fit_batch(samples):
        nonlocal data
        results = np.full((4 if with_limits else 2, len(samples), len(problem.truth)), np.nan)
        for i, sample in enumerate(samples):
            data = prepare(sample)
            minuit.reset()
            if from_moments:
                minuit.values = problem.guess(sample)
            for position, ends in bounded:
                minuit.limits[position] = ends
            minuit.migrad().hesse()
            results[:2, i] = minuit.values, minuit.errors
            if name == "student_t" and minuit.covariance is not None:  # `errors` fold over at df's bound
                results[1, i] = np.sqrt(np.diag(minuit.covariance))
            if with_limits and minuit.valid:
                steps = [steps_to_limits(error) for error in minuit.minos(cl=0.95).merrors.values()]
                results[2:, i] = results[0, i] + np.transpose(steps)
        return results

    return fit_batch


def wald(name):
    return fitter(name)


def profile(name):
    return fitter(name, with_limits=True)
