"""`scipy.optimize` on numba's costs, and a Hessian by differences."""

import numpy as np
from problems import PROBLEMS
from scipy.optimize import minimize
from statsmodels.tools.numdiff import approx_fprime, approx_hess

from peers.costs import compiled


def fitter(name):
    problem, (cost, gradient, prepare) = PROBLEMS[name], compiled(name)

    def fit(sample):
        data = prepare(sample)
        found = minimize(cost, problem.truth, data, "L-BFGS-B", gradient, bounds=problem.bounds).x
        hessian = (
            approx_fprime(found, gradient, args=data) if gradient else approx_hess(found, cost, args=data)
        )
        return found, np.sqrt(np.diag(np.linalg.inv(hessian)))

    return lambda samples: np.stack([fit(sample) for sample in samples], axis=1)
