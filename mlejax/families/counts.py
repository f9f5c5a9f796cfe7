"""Families of counts that have no upper limit."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln

from mlejax import variates
from mlejax.families.family import COUNTS, POSITIVE, Family, Start
from mlejax.families.tails import Tails, beta_prime_tails, gamma_tails, hazard_tails
from mlejax.special.asymptotic import log_rising_excess
from mlejax.special.logs import log_flat_at_zero, softplus, times_log
from mlejax.variates.rejection import Dims


class Poisson(Family):
    def logpdf(self, x: Array, mean: Array) -> Array:
        return times_log(x, log_flat_at_zero(mean)) - mean - gammaln(x + 1)

    def tails(self, x: Array, mean: Array) -> Tails:
        return gamma_tails(x + 1, mean)[::-1]

    def sample(self, key: Array, dims: Dims, mean: Array) -> Array:
        return variates.poisson(key, dims, mean)

    def start(self, x: np.ndarray) -> Start:
        return {"mean": x.mean()}


class NegativeBinomial(Family):
    def logpdf(self, x: Array, mean: Array, size: Array) -> Array:
        """Written as a correction to the Poisson, so that nothing cancels at a large size."""
        correction = log_rising_excess(1 / size, x) - (x + size) * jnp.log1p(mean / size)
        return times_log(x, log_flat_at_zero(mean)) - gammaln(x + 1) + correction

    def tails(self, x: Array, mean: Array, size: Array) -> Tails:
        return beta_prime_tails(size, x + 1, size, mean)

    def sample(self, key: Array, dims: Dims, mean: Array, size: Array) -> Array:
        return variates.negative_binomial(key, dims, mean, size)

    def start(self, x: np.ndarray) -> Start:
        return {"mean": x.mean(), "size": x.mean() ** 2 / (x.var() - x.mean())}


class Geometric(Family):
    """The number of failures before the first success."""

    def logpdf(self, x: Array, mean: Array) -> Array:
        return times_log(x, -_hazard(mean)) - jnp.log1p(mean)

    def tails(self, x: Array, mean: Array) -> Tails:
        return hazard_tails(jnp.log1p(x) + jnp.log(_hazard(mean)))

    def sample(self, key: Array, dims: Dims, mean: Array) -> Array:
        return jnp.floor(variates.exponential(key, dims) / _hazard(mean))

    def start(self, x: np.ndarray) -> Start:
        return {"mean": x.mean()}


def _hazard(mean: Array) -> Array:
    """log(1 + 1 / mean), the rate of the exponential whose whole part is geometric."""
    return softplus(-1, log_flat_at_zero(mean))


poisson = Poisson(COUNTS, ["mean"], mean=POSITIVE).model("poisson")
negative_binomial = NegativeBinomial(COUNTS, ["mean"], mean=POSITIVE, size=POSITIVE).model(
    "negative_binomial"
)
geometric = Geometric(COUNTS, ["mean"], mean=POSITIVE).model("geometric")
