"""Finite-difference gradients and Hessians, with the step sizes that optimisers usually take."""

from functools import partial
from itertools import combinations_with_replacement

import numdifftools
import numpy as np

EPS = np.finfo(float).eps


def forward(f, x):
    size, here = np.maximum(np.abs(x), 1), f(x)
    gradient = [(f(x + step) - here) / step.sum() for step in np.diag(EPS ** (1 / 2) * size)]
    steps = np.diag(EPS ** (1 / 3) * size)
    ahead = [f(x + step) for step in steps]
    return np.array(gradient), _hessian(
        steps, lambda j, k: f(x + steps[j] + steps[k]) - ahead[j] - ahead[k] + here
    )


def central(f, x, least_size=1.0):
    size = np.maximum(np.abs(x), least_size)
    gradient = [(f(x + step) - f(x - step)) / (2 * step.sum()) for step in np.diag(EPS ** (1 / 3) * size)]
    steps = np.diag(EPS ** (1 / 4) * size)

    def difference(j, k):
        a, b = steps[j], steps[k]
        return (f(x + a + b) - f(x + a - b) - f(x - a + b) + f(x - a - b)) / 4

    return np.array(gradient), _hessian(steps, difference)


def richardson(f, x):
    return numdifftools.Gradient(f)(x), numdifftools.Hessian(f)(x)


def _hessian(steps, difference):
    hessian = np.empty(steps.shape)
    for j, k in combinations_with_replacement(range(len(steps)), 2):
        hessian[j, k] = hessian[k, j] = difference(j, k) / (steps[j, j] * steps[k, k])
    return hessian


METHODS = {
    "forward": forward,
    "central": central,
    "central, relative step": partial(central, least_size=0.0),
    "Richardson": richardson,
}
