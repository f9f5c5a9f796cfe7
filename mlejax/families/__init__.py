"""Named distributions, each an `ml.Model` with the response `x`: `ml.fit(ml.families.gamma, x)`.

The first parameter is the mean, location or scale that a regression should act on.
"""

from mlejax.families.angles import von_mises
from mlejax.families.categories import categorical, ordinal, ordinal_cloglog, ordinal_probit
from mlejax.families.counts import geometric, negative_binomial, poisson
from mlejax.families.extremes import gev, gpd, gumbel, pareto
from mlejax.families.lifetimes import exponential, gamma, inverse_gaussian, loglogistic, lognormal, weibull
from mlejax.families.proportions import bernoulli, beta, beta_binomial, binomial
from mlejax.families.symmetric import cauchy, laplace, logistic, normal, student_t
from mlejax.families.vectors import multivariate_normal

__all__ = [
    "bernoulli",
    "beta",
    "beta_binomial",
    "binomial",
    "categorical",
    "cauchy",
    "exponential",
    "gamma",
    "geometric",
    "gev",
    "gpd",
    "gumbel",
    "inverse_gaussian",
    "laplace",
    "logistic",
    "loglogistic",
    "lognormal",
    "multivariate_normal",
    "negative_binomial",
    "normal",
    "ordinal",
    "ordinal_cloglog",
    "ordinal_probit",
    "pareto",
    "poisson",
    "student_t",
    "von_mises",
    "weibull",
]
