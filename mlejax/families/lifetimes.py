"""Families of positive amounts, such as lifetimes."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln, logit, ndtri

from mlejax import variates
from mlejax.families.family import POSITIVE, REAL, Family, Start
from mlejax.families.symmetric import LOG_ROOT_TWO_PI
from mlejax.families.tails import Tails, gamma_tails, hazard_tails, normal_tails, odds_tails
from mlejax.special.asymptotic import log_half_erfcx
from mlejax.special.logs import log_abs_diff_exp, log_add_exp, softplus, times_log
from mlejax.variates.rejection import Dims


class Exponential(Family):
    def logpdf(self, x: Array, scale: Array) -> Array:
        return -x / scale - jnp.log(scale)

    def tails(self, x: Array, scale: Array) -> Tails:
        return hazard_tails(jnp.log(x) - jnp.log(scale))

    def quantile(self, probability: Array, scale: Array) -> Array:
        return -scale * jnp.log1p(-probability)

    def start(self, x: np.ndarray) -> Start:
        return {"scale": x.mean()}


class Gamma(Family):
    def logpdf(self, x: Array, scale: Array, shape: Array) -> Array:
        return times_log(shape - 1, jnp.log(x)) - x / scale - (shape * jnp.log(scale) + gammaln(shape))

    def mean(self, scale: Array, shape: Array) -> Array:
        return scale * shape

    def tails(self, x: Array, scale: Array, shape: Array) -> Tails:
        return gamma_tails(shape, x / scale)

    def sample(self, key: Array, dims: Dims, scale: Array, shape: Array) -> Array:
        return variates.gamma(key, dims, shape, scale)

    def start(self, x: np.ndarray) -> Start:
        gap = -np.log(x / x.mean()).mean()
        shape = (1 + np.sqrt(1 + 4 * gap / 3)) / (4 * gap)  # Thom's approximation to the estimate
        return {"scale": x.mean() / shape, "shape": shape}


class Weibull(Family):
    def logpdf(self, x: Array, scale: Array, shape: Array) -> Array:
        log_ratio = jnp.log(x) - jnp.log(scale)
        return jnp.log(shape / scale) + times_log(shape - 1, log_ratio) - jnp.exp(shape * log_ratio)

    def mean(self, scale: Array, shape: Array) -> Array:
        return scale * jnp.exp(gammaln(1 + 1 / shape))

    def tails(self, x: Array, scale: Array, shape: Array) -> Tails:
        return hazard_tails(shape * (jnp.log(x) - jnp.log(scale)))

    def quantile(self, probability: Array, scale: Array, shape: Array) -> Array:
        return scale * (-jnp.log1p(-probability)) ** (1 / shape)

    def start(self, x: np.ndarray) -> Start:
        shape = math.pi / math.sqrt(6) / np.log(x).std()
        return {"scale": x.max() * np.mean((x / x.max()) ** shape) ** (1 / shape), "shape": shape}


class Lognormal(Family):
    def logpdf(self, x: Array, meanlog: Array, sdlog: Array) -> Array:
        return -(((jnp.log(x) - meanlog) / sdlog) ** 2) / 2 - jnp.log(x) - (jnp.log(sdlog) + LOG_ROOT_TWO_PI)

    def mean(self, meanlog: Array, sdlog: Array) -> Array:
        return jnp.exp(meanlog + sdlog**2 / 2)

    def tails(self, x: Array, meanlog: Array, sdlog: Array) -> Tails:
        return normal_tails((jnp.log(x) - meanlog) / sdlog)

    def quantile(self, probability: Array, meanlog: Array, sdlog: Array) -> Array:
        return jnp.exp(meanlog + sdlog * ndtri(probability))

    def start(self, x: np.ndarray) -> Start:
        return {"meanlog": np.log(x).mean(), "sdlog": np.log(x).std()}


class Loglogistic(Family):
    def logpdf(self, x: Array, scale: Array, shape: Array) -> Array:
        log_ratio = jnp.log(x) - jnp.log(scale)
        return jnp.log(shape / scale) + times_log(shape - 1, log_ratio) - 2 * softplus(1, shape * log_ratio)

    def mean(self, scale: Array, shape: Array) -> Array:
        return jnp.where(shape > 1, scale / jnp.sinc(1 / shape), jnp.inf)

    def tails(self, x: Array, scale: Array, shape: Array) -> Tails:
        return odds_tails(shape * (jnp.log(x) - jnp.log(scale)))

    def quantile(self, probability: Array, scale: Array, shape: Array) -> Array:
        return scale * jnp.exp(logit(probability) / shape)

    def start(self, x: np.ndarray) -> Start:
        return {"scale": np.median(x), "shape": math.pi / math.sqrt(3) / np.log(x).std()}


class InverseGaussian(Family):
    def logpdf(self, x: Array, mean: Array, shape: Array) -> Array:
        exponent = shape / mean * (1 - x / (2 * mean)) - shape / 2 / x  # multiplied out, for its statistics
        return exponent - 1.5 * jnp.log(x) + (jnp.log(shape) / 2 - LOG_ROOT_TWO_PI)

    def tails(self, x: Array, mean: Array, shape: Array) -> Tails:
        """Each is a sum or difference of two normal tails. Their common factor cancels from the odds."""
        root = jnp.sqrt(shape / 2) / jnp.sqrt(x)
        z = root * (x - mean) / mean
        left, right, reflected = log_half_erfcx(jnp.stack([-z, z, z + 2 * root]))
        return odds_tails(log_add_exp(left, reflected) - log_abs_diff_exp(right, reflected))

    def sample(self, key: Array, dims: Dims, mean: Array, shape: Array) -> Array:
        """By the method of Michael, Schucany and Haas (1976), from the larger root, which does not cancel."""
        normal_key, choice_key = jax.random.split(key)
        half = variates.normal(normal_key, dims) ** 2 * mean / (2 * shape)
        root = 1 + half + jnp.sqrt(half * (half + 2))
        return mean * jnp.where(variates.uniform(choice_key, dims) * (1 + root) < 1, root, 1 / root)

    def start(self, x: np.ndarray) -> Start:
        mean = x.mean()
        return {"mean": mean, "shape": 1 / np.mean((x / mean - 1) ** 2 / x)}


exponential = Exponential(POSITIVE, ["x"], scale=POSITIVE).model("exponential")
gamma = Gamma(POSITIVE, ["x"], scale=POSITIVE, shape=POSITIVE).model("gamma")
weibull = Weibull(POSITIVE, ["x"], scale=POSITIVE, shape=POSITIVE).model("weibull")
lognormal = Lognormal(POSITIVE, meanlog=REAL, sdlog=POSITIVE).model("lognormal")
loglogistic = Loglogistic(POSITIVE, ["x"], scale=POSITIVE, shape=POSITIVE).model("loglogistic")
inverse_gaussian = InverseGaussian(POSITIVE, mean=POSITIVE, shape=POSITIVE).model("inverse_gaussian")
