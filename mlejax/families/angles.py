"""The von Mises family, for angles in radians."""

import math
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from mlejax.families.family import POSITIVE, REAL, Family, Start
from mlejax.families.tails import Tails, odds_tails
from mlejax.modelling.domains import Interval
from mlejax.special.asymptotic import log_bessel_i
from mlejax.special.logs import shifted_exp
from mlejax.variates.rejection import Dims, until_accepted

_TURN = 2 * math.pi
_NODES = 32
_MOST_TURNS, _MOST_SCANNED = 10, 1000  # over a covariate's range; rows
_NEGLIGIBLE = 44.0  # a fall in the log-density


@dataclass(frozen=True, repr=False)
class Circle(Interval):
    """One turn to integrate over, while data may follow either convention. Degrees are still refused."""

    lower: float = -math.pi
    upper: float = math.pi

    def contains(self, value: Any) -> Any:
        return abs(value) <= _TURN

    def __repr__(self) -> str:
        return "of radians from -2 pi to 2 pi"


class VonMises(Family):
    def wrapped(self, x: Array) -> Array:
        return jnp.where(self.support.contains(x), _principal(x), x)

    def logpdf(self, x: Array, mean: Array, concentration: Array) -> Array:
        cosine = jnp.cos(mean) * jnp.cos(x) + jnp.sin(mean) * jnp.sin(x)  # multiplied out, for its statistics
        return concentration * cosine - (log_bessel_i(0, concentration) + math.log(_TURN))

    def tails(self, x: Array, mean: Array, concentration: Array) -> Tails:
        x, mean, concentration = (a[..., None, None] for a in jnp.broadcast_arrays(x, mean, concentration))
        lower, upper = _log_arc(jnp.stack([x * 0 - math.pi, x * 0 + math.pi]), x, mean, concentration)
        return odds_tails(lower - upper)

    def sample(self, key: Array, dims: Dims, mean: Array, concentration: Array) -> Array:
        """By Best and Fisher's (1979) rejection from a wrapped Cauchy, in half-angles so nothing cancels."""
        twice = 2 * concentration
        least = (1 + 1 / (jnp.hypot(1, twice) + twice)) / 2

        def propose(u: Array, v: Array) -> tuple[Array, Array]:
            tangent = jnp.sqrt(least / (least + twice)) * jnp.tan(math.pi * (u - 0.5))
            c = least + twice * tangent**2 / (1 + tangent**2)
            return 2 * jnp.arctan(tangent), v <= c * jnp.exp(1 - c)

        return _principal(mean + until_accepted(key, dims, concentration >= 0, propose))

    def start(self, x: np.ndarray) -> Start:
        """The mean is the estimate itself, in the data's own convention. It recurs at every turn."""
        resultant = np.exp(1j * x).mean()
        mean, length = np.angle(resultant), np.abs(resultant)
        return {
            "mean": mean % _TURN if x.max() > math.pi else mean,
            "concentration": length * (2 - length**2) / (1 - length**2),
        }


def turning_slopes(angles: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Slopes near the highest of a circular regression's many peaks, by each column's periodogram in turn."""
    step = 1 + len(angles) // _MOST_SCANNED
    angles, design, slopes = angles[::step], design[::step], np.zeros(design.shape[1])
    for j in list(np.flatnonzero(np.ptp(design, axis=0))) * 3:
        column = design[:, j]
        most = min(_MOST_TURNS, (len(np.unique(column)) - 1) / 2)  # even steps cannot show more
        turns = np.arange(0, most + 1e-9, 0.05)
        trials = np.column_stack([turns, -turns]).ravel() * _TURN / np.ptp(column)  # the gentlest first
        rest = angles - design @ slopes + slopes[j] * column
        lengths = np.abs(np.exp(1j * (rest - np.outer(trials, column))).mean(axis=1))
        slopes[j] = trials[np.argmax(lengths > lengths.max() - 1e-9)]
    return slopes


def _principal(angle: Array) -> Array:
    return angle - _TURN * jnp.round(angle / _TURN)


def _log_arc(end: Array, x: Array, mean: Array, concentration: Array) -> Array:
    """The log of the density's integral between an end of the circle and x, apart from a constant."""

    def log_kernel(angle: Array) -> Array:
        return -2 * concentration * jnp.sin((angle - mean) / 2) ** 2

    # The nodes are held still, so the parameters' derivatives are integrals too.
    still = lax.stop_gradient(x)
    nodes, weights = _rule(
        *lax.stop_gradient((jnp.minimum(end, x), jnp.maximum(end, x), mean, concentration))
    )
    logs = log_kernel(nodes)
    top = lax.stop_gradient(jnp.where(weights > 0, logs, -jnp.inf).max((-2, -1), keepdims=True))
    total = (weights * shifted_exp(logs, top)).sum((-2, -1), keepdims=True)
    # A sliver of no width gives the two derivatives in x.
    sliver = jnp.where(end < 0, x - still, still - x) * shifted_exp(log_kernel((x + still) / 2), top)
    return (top + jnp.log(total + sliver))[..., 0, 0]


def _rule(lower: Array, upper: Array, mean: Array, concentration: Array) -> tuple[Array, Array]:
    """Gauss's nodes and weights on the three half-turns that an arc can meet, each from its higher end."""
    half_turn = jnp.floor((lower - mean) / math.pi) + np.arange(3.0)[:, None]
    left, right = (jnp.clip(mean + math.pi * k, lower, upper) for k in (half_turn, half_turn + 1))
    falls = half_turn % 2 == 0
    highest = jnp.where(falls, left, right)
    sine = jnp.abs(jnp.sin((highest - mean) / 2))
    last_sine = jnp.sqrt(sine**2 + _NEGLIGIBLE / (2 * concentration))
    reach = jnp.where(last_sine < 1, 2 * (jnp.arcsin(last_sine) - jnp.arcsin(sine)), math.pi)
    half_width = jnp.minimum(right - left, reach) / 2
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    return highest + jnp.where(falls, half_width, -half_width) * (1 + nodes), half_width * weights


von_mises = VonMises(Circle(), ["x", "concentration"], mean=REAL, concentration=POSITIVE).model("von_mises")
