"""Random variates in float64, for a model's `sample` function.

Each takes `(key, dims, ...)`, with parameters that broadcast to `dims`, and works under `jit` and `vmap`.
Counts come back as floats, and a draw with an invalid parameter is NaN.
"""

from mlejax.variates.continuous import beta, exponential, gamma, normal, student_t, uniform, weibull
from mlejax.variates.discrete import bernoulli, binomial, categorical, negative_binomial, poisson

__all__ = [
    "bernoulli",
    "beta",
    "binomial",
    "categorical",
    "exponential",
    "gamma",
    "negative_binomial",
    "normal",
    "poisson",
    "student_t",
    "uniform",
    "weibull",
]
