"""Families of maxima, and of excesses over a threshold."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln

from mlejax.families.family import POSITIVE, REAL, Family, Start
from mlejax.families.tails import Tails, beyond_ends, hazard_tails
from mlejax.special.asymptotic import expm1_over, log1p_over


class Gumbel(Family):
    def logpdf(self, x: Array, loc: Array, scale: Array) -> Array:
        z = (x - loc) / scale
        return -z - jnp.exp(-z) - jnp.log(scale)

    def mean(self, loc: Array, scale: Array) -> Array:
        return loc + scale * np.euler_gamma

    def tails(self, x: Array, loc: Array, scale: Array) -> Tails:
        return hazard_tails((loc - x) / scale)[::-1]

    def quantile(self, probability: Array, loc: Array, scale: Array) -> Array:
        return loc - scale * jnp.log(-jnp.log(probability))

    def start(self, x: np.ndarray) -> Start:
        scale = x.std() * math.sqrt(6) / math.pi
        return {"loc": x.min() - scale * np.log(np.exp((x.min() - x) / scale).mean()), "scale": scale}


class GeneralisedExtremeValue(Family):
    start = Gumbel.start  # which leaves the shape to be searched for

    def logpdf(self, x: Array, loc: Array, scale: Array, shape: Array) -> Array:
        is_outside, y = _without_shape((x - loc) / scale, shape)
        return jnp.where(is_outside, -jnp.inf, -(1 + shape) * y - jnp.exp(-y) - jnp.log(scale))

    def mean(self, loc: Array, scale: Array, shape: Array) -> Array:
        is_small = jnp.abs(shape) < 1e-4
        apart = jnp.where(is_small, 0.5, shape)
        series = np.euler_gamma + shape * (0.9890559953279725 + shape * 0.9074790760808863)
        excess = jnp.where(is_small, series, jnp.expm1(gammaln(1 - apart)) / apart)
        return jnp.where(shape < 1, loc + scale * excess, jnp.inf)

    def tails(self, x: Array, loc: Array, scale: Array, shape: Array) -> Tails:
        is_outside, y = _without_shape((x - loc) / scale, shape)
        return beyond_ends(is_outside & (shape > 0), is_outside, hazard_tails(-y)[::-1])

    def quantile(self, probability: Array, loc: Array, scale: Array, shape: Array) -> Array:
        return loc + scale * expm1_over(shape, -jnp.log(-jnp.log(probability)))


class GeneralisedPareto(Family):
    def logpdf(self, x: Array, scale: Array, shape: Array) -> Array:
        is_outside, y = _without_shape(x / scale, shape)
        return jnp.where(is_outside, -jnp.inf, -(1 + shape) * y - jnp.log(scale))

    def mean(self, scale: Array, shape: Array) -> Array:
        return jnp.where(shape < 1, scale / (1 - shape), jnp.inf)

    def tails(self, x: Array, scale: Array, shape: Array) -> Tails:
        is_outside, y = _without_shape(x / scale, shape)
        return beyond_ends(
            jnp.asarray(False), is_outside, hazard_tails(jnp.log(jnp.where(is_outside, 1.0, y)))
        )

    def quantile(self, probability: Array, scale: Array, shape: Array) -> Array:
        return scale * expm1_over(shape, -jnp.log1p(-probability))

    def start(self, x: np.ndarray) -> Start:
        """The highest peak on a grid of shape / scale, given which the shape's estimate has a closed form."""
        ratios = np.expm1(np.arange(-8.1, 30, 0.25)) / x.max()
        thinned = np.sort(x)[:: -1 - x.size // 2000]
        shapes = np.log1p(np.outer(ratios, thinned)).mean(axis=1)
        heights = -np.log(shapes / ratios) - shapes
        peaks = 1 + np.flatnonzero((heights[1:-1] > heights[:-2]) & (heights[1:-1] > heights[2:]))
        if not peaks.size:
            return {"scale": x.mean(), "shape": 0.0}
        best = peaks[heights[peaks].argmax()]
        return {"scale": shapes[best] / ratios[best], "shape": shapes[best]}


class Pareto(Family):
    def logpdf(self, x: Array, scale: Array, shape: Array) -> Array:
        term = jnp.log(shape / scale) - (shape + 1) * (jnp.log(x) - jnp.log(scale))
        return jnp.where(x < scale, -jnp.inf, term)

    def mean(self, scale: Array, shape: Array) -> Array:
        return jnp.where(shape > 1, scale * shape / (shape - 1), jnp.inf)

    def tails(self, x: Array, scale: Array, shape: Array) -> Tails:
        is_below = x <= scale
        hazard = shape * jnp.log1p(jnp.where(is_below, 1.0, (x - scale) / scale))
        lower, _ = hazard_tails(jnp.log(hazard))
        return beyond_ends(is_below, jnp.asarray(False), (lower, -hazard))

    def quantile(self, probability: Array, scale: Array, shape: Array) -> Array:
        return scale * jnp.exp(-jnp.log1p(-probability) / shape)

    def start(self, x: np.ndarray) -> Start:
        shape = 1 / np.log(x / x.min()).mean()
        return {"scale": x.min() / (1 + 1 / (shape * x.size)), "shape": shape}  # just inside the support


def _without_shape(z: Array, shape: Array) -> tuple[Array, Array]:
    """Whether z is beyond the support, and the value that has its probability when the shape is 0."""
    is_outside = shape * z <= -1
    return is_outside, log1p_over(shape, jnp.where(is_outside, 0.0, z))


gumbel = Gumbel(REAL, loc=REAL, scale=POSITIVE).model("gumbel")
gev = GeneralisedExtremeValue(REAL, loc=REAL, scale=POSITIVE, shape=REAL).model("gev")
gpd = GeneralisedPareto(POSITIVE, ["x"], scale=POSITIVE, shape=REAL).model("gpd")
pareto = Pareto(POSITIVE, scale=POSITIVE, shape=POSITIVE).model("pareto")
