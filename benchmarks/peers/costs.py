"""Negative log-likelihoods for numba, with gradients where a design matrix makes them pay."""

import math
from functools import cache, partial

import numba
import numpy as np
from numba import prange
from problems import PROBLEMS


def beta(p, n, sum_log, sum_log1m):
    log_beta = math.lgamma(p[0]) + math.lgamma(p[1]) - math.lgamma(p[0] + p[1])
    return n * log_beta - (p[0] - 1) * sum_log - (p[1] - 1) * sum_log1m


def weibull(p, log_x):
    log_scale, shape, total = math.log(p[0]), p[1], 0.0
    for i in prange(len(log_x)):
        z = log_x[i] - log_scale
        total += math.exp(shape * z) - (shape - 1) * z
    return total - len(log_x) * (math.log(shape) - log_scale)


def mixture(p, x):
    first, second, total = p[0] / p[3], (1 - p[0]) / p[4], 0.0
    for value in x:
        u, v = (value - p[1]) / p[3], (value - p[2]) / p[4]
        total -= math.log(first * math.exp(-u * u / 2) + second * math.exp(-v * v / 2))
    return total


def logistic(p, y, design):
    eta = design @ p
    return np.sum(np.log(1 + np.exp(eta)) - y * eta)


def logistic_gradient(p, y, design):
    return (1 / (1 + np.exp(-(design @ p))) - y) @ design


def student_t(p, x):
    loc, df, weight, total = p[0], p[2], 1 / (p[1] ** 2 * p[2]), 0.0
    for i in prange(len(x)):
        total += math.log(1 + weight * (x[i] - loc) ** 2)
    constant = math.lgamma(df / 2) - math.lgamma((df + 1) / 2) - math.log(weight) / 2
    return (df + 1) / 2 * total + len(x) * constant


def gev(p, x):
    loc, slope, power, total = p[0], p[2] / p[1], 1 / p[2], 0.0
    for i in prange(len(x)):
        t = 1 + slope * (x[i] - loc)
        log_t = math.log(max(t, 1e-300))
        total += (1 + power) * log_t + math.exp(-power * log_t) if t > 0 else 1e6
    return total + len(x) * math.log(p[1])


def negative_binomial(p, y, design, exceeding):
    """`exceeding[k]` counts the responses above k, which turns the gamma functions into a few logs."""
    eta, size = design @ p[:-1], p[-1]
    ways = np.sum(exceeding * np.log(size + np.arange(len(exceeding))))
    return np.sum((y + size) * np.log(size + np.exp(eta)) - y * eta) - len(y) * size * math.log(size) - ways


def negative_binomial_gradient(p, y, design, exceeding):
    mean, size = np.exp(design @ p[:-1]), p[-1]
    ratio = (y + size) / (size + mean)
    ways = np.sum(exceeding / (size + np.arange(len(exceeding))))
    by_size = np.sum(np.log(size + mean) + ratio) - len(y) * (math.log(size) + 1) - ways
    return np.append((ratio * mean - y) @ design, by_size)


def maria(p, y, design):
    total = 0.0
    for i in range(len(y)):
        mean = design[i, 0] * p[0] + design[i, 1] * p[1]
        total += mean - y[i] - y[i] * math.log(mean / y[i])
    return total


def count_exceeding(y):
    return len(y) - np.cumsum(np.bincount(y.astype(int)))


# The cost, its gradient, and their arguments from a sample and the design.
COSTS = {
    "beta": (beta, None, lambda x, _: (len(x), np.log(x).sum(), np.log(1 - x).sum())),
    "weibull": (weibull, None, lambda x, _: (np.log(x),)),
    "mixture": (mixture, None, lambda x, _: (x,)),
    "logistic": (logistic, logistic_gradient, lambda y, design: (y, design)),
    "student_t": (student_t, None, lambda x, _: (x,)),
    "gev": (gev, None, lambda x, _: (x,)),
    "negative_binomial": (
        negative_binomial,
        negative_binomial_gradient,
        lambda y, design: (y, design, count_exceeding(y)),
    ),
    "maria": (maria, None, lambda y, design: (y, design)),
}


@cache
def compiled(name, parallel=False):
    cost, gradient, prepare = COSTS[name]
    jit = partial(numba.njit, fastmath=True, error_model="numpy", parallel=parallel)
    return jit(cost), gradient and jit(gradient), lambda sample: prepare(sample, PROBLEMS[name].design)
