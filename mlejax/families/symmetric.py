"""Symmetric families on the real line."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logit, ndtri

from mlejax import variates
from mlejax.families.family import POSITIVE, REAL, Family, Start
from mlejax.families.tails import Tails, beta_prime_tails, normal_tails, odds_tails, symmetric_tails
from mlejax.special.asymptotic import log_rising_excess
from mlejax.special.logs import softplus
from mlejax.variates.rejection import Dims

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class Normal(Family):
    def logpdf(self, x: Array, mean: Array, sd: Array) -> Array:
        return -(((x - mean) / sd) ** 2) / 2 - (jnp.log(sd) + LOG_ROOT_TWO_PI)

    def tails(self, x: Array, mean: Array, sd: Array) -> Tails:
        return normal_tails((x - mean) / sd)

    def quantile(self, probability: Array, mean: Array, sd: Array) -> Array:
        return mean + sd * ndtri(probability)

    def sample(self, key: Array, dims: Dims, mean: Array, sd: Array) -> Array:
        return variates.normal(key, dims, mean, sd)

    def start(self, x: np.ndarray) -> Start:
        return {"mean": x.mean(), "sd": x.std()}


class Logistic(Family):
    def logpdf(self, x: Array, loc: Array, scale: Array) -> Array:
        z = (x - loc) / scale
        return -softplus(1, z) - softplus(-1, z) - jnp.log(scale)

    def tails(self, x: Array, loc: Array, scale: Array) -> Tails:
        return odds_tails((x - loc) / scale)

    def quantile(self, probability: Array, loc: Array, scale: Array) -> Array:
        return loc + scale * logit(probability)

    def start(self, x: np.ndarray) -> Start:
        return {"loc": np.median(x), "scale": x.std() * math.sqrt(3) / math.pi}


class Laplace(Family):
    def logpdf(self, x: Array, loc: Array, scale: Array) -> Array:
        return -jnp.abs(x - loc) / scale - jnp.log(2 * scale)

    def tails(self, x: Array, loc: Array, scale: Array) -> Tails:
        z = (x - loc) / scale
        return symmetric_tails(z < 0, jnp.where(z < 0, z, -z) - math.log(2))

    def quantile(self, probability: Array, loc: Array, scale: Array) -> Array:
        is_left = probability < 0.5
        log_outer = jnp.log(2 * jnp.where(is_left, probability, 1 - probability))
        return loc + scale * jnp.where(is_left, log_outer, -log_outer)

    def start(self, x: np.ndarray) -> Start:
        return {"loc": np.median(x), "scale": np.abs(x - np.median(x)).mean()}


class Cauchy(Family):
    def logpdf(self, x: Array, loc: Array, scale: Array) -> Array:
        return -jnp.log1p(((x - loc) / scale) ** 2) - jnp.log(math.pi * scale)

    def mean(self, loc: Array, scale: Array) -> Array:
        return loc + jnp.nan

    def tails(self, x: Array, loc: Array, scale: Array) -> Tails:
        z = (x - loc) / scale
        return symmetric_tails(z < 0, jnp.log(jnp.arctan2(1.0, jnp.where(z < 0, -z, z)) / math.pi))

    def quantile(self, probability: Array, loc: Array, scale: Array) -> Array:
        # tan(pi (p - 1/2)), as a ratio that keeps its digits at the centre and in both tails.
        outer = jnp.where(probability < 0.5, probability, 1 - probability)
        return loc + scale * jnp.sin(math.pi * (probability - 0.5)) / jnp.sin(math.pi * outer)

    def start(self, x: np.ndarray) -> Start:
        return {"scale": np.median(np.abs(x - np.median(x)))}


class StudentT(Family):
    def logpdf(self, x: Array, loc: Array, scale: Array, df: Array) -> Array:
        return _log_t_peak(df) - jnp.log(scale) - (df + 1) / 2 * jnp.log1p(((x - loc) / scale) ** 2 / df)

    def mean(self, loc: Array, scale: Array, df: Array) -> Array:
        return jnp.where(df > 1, loc, jnp.nan)

    def tails(self, x: Array, loc: Array, scale: Array, df: Array) -> Tails:
        z = (x - loc) / scale
        size = jnp.where(z < 0, -z, z)
        # The incomplete beta function sees only z², and so has no slope at 0. The density's series has.
        is_central = z**2 * (1 + 1 / df) < 1e-3
        term = integral = central = jnp.where(is_central, size, 0.0)
        for k in range(1, 6):
            term *= -(df + 2 * k - 1) / (2 * k * df) * central**2
            integral += term / (2 * k + 1)
        near = jnp.log1p(-2 * jnp.exp(_log_t_peak(df)) * integral)
        far, _ = beta_prime_tails(df / 2, jnp.asarray(0.5), df, jnp.where(is_central, 1.0, z) ** 2)
        return symmetric_tails(z < 0, jnp.where(is_central, near, far) - math.log(2))

    def sample(self, key: Array, dims: Dims, loc: Array, scale: Array, df: Array) -> Array:
        return variates.student_t(key, dims, df, loc, scale)

    def start(self, x: np.ndarray) -> Start:
        return {"df": 0.5}  # a narrow peak on one cluster is reached only from heavy tails


def _log_t_peak(df: Array) -> Array:
    return log_rising_excess(2 / df, jnp.asarray(0.5)) - LOG_ROOT_TWO_PI


normal = Normal(REAL, mean=REAL, sd=POSITIVE).model("normal")
logistic = Logistic(REAL, loc=REAL, scale=POSITIVE).model("logistic")
laplace = Laplace(REAL, loc=REAL, scale=POSITIVE).model("laplace")
cauchy = Cauchy(REAL, loc=REAL, scale=POSITIVE).model("cauchy")
student_t = StudentT(REAL, loc=REAL, scale=POSITIVE, df=POSITIVE).model("student_t")
