"""What is summed over the nodes to give the log of an integral, its gradient and its Hessian.

With s the score of the log-kernel f in its channels, the gradient is E[s] and the Hessian Var[s] + E[f''].
So the kernel is summed against 1, s and s s' + f''. Each score has its value at the peak taken away
first, since the variance of counts near a million would otherwise be lost beside their mean.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.variates.integrand import Integrand


class Expansion(NamedTuple):
    """The derivatives have a first axis for the channels, or for each pair of them."""

    value: jax.Array
    slopes: jax.Array
    bends: jax.Array


class Total(NamedTuple):
    level: jax.Array  # the log of the unit in which the others are counted
    sums: jax.Array
    errors: jax.Array

    def at_least(self, level: jax.Array) -> "Total":
        level = jnp.maximum(level, self.level)
        scale = jnp.exp(self.level - level)
        return Total(level, self.sums * scale, self.errors * scale)

    def where(self, rows: jax.Array, otherwise: "Total") -> "Total":
        return Total(*(jnp.where(rows, *pair) for pair in zip(self, otherwise, strict=True)))


def expand(function: Callable[[jax.Array], jax.Array], channels: int) -> Expansion:
    """A function of a shift in each channel, at no shift. Forward mode keeps a NaN at its own node."""
    origin, directions = jnp.zeros(channels), np.eye(channels)
    if not channels:
        value = function(origin)
        return Expansion(value, value[None][:0], value[None][:0])

    def along(function: Callable) -> Callable:
        return lambda at: jax.vmap(lambda way: jax.jvp(function, (at,), (way,)), out_axes=(None, 0))(
            directions
        )

    (value, slopes), (_, bends) = along(along(function))(origin)
    return Expansion(value, slopes, jnp.concatenate([bends[j, : j + 1] for j in range(channels)]))


def products(left: jax.Array, right: jax.Array) -> jax.Array:
    """For each pair of channels."""
    return jnp.concatenate([left[:0], *(left[j] * right[: j + 1] for j in range(len(left)))])


@dataclass(frozen=True)
class Tallies:
    """Sums lie along a first axis: the mass, the scores, their pairs, and a size for each channel."""

    integrand: Integrand
    active: tuple[int, ...]  # the partners to differentiate in
    centre: jax.Array

    @classmethod
    def about(cls, integrand: Integrand, active: tuple[int, ...], peak: jax.Array) -> "Tallies":
        slopes = expand(
            lambda u: integrand.shifted(active, u).height(peak), integrand.channels(active)
        ).slopes
        return cls(integrand, active, jnp.where(jnp.isfinite(slopes), slopes, 0.0))

    @property
    def channels(self) -> int:
        return len(self.centre)

    @property
    def pairs(self) -> int:
        return self.channels * (self.channels + 1) // 2

    def nothing(self, level: jax.Array) -> Total:
        zeros = jnp.zeros((1 + 2 * self.channels + self.pairs, self.integrand.rows))
        return Total(level, zeros, zeros)

    def at(self, x: jax.Array) -> Expansion:
        """The log-kernel and its centred derivatives, for a matrix of nodes by rows."""
        found = expand(lambda u: self.integrand.shifted(self.active, u).height(x), self.channels)
        return found._replace(slopes=found.slopes - self.centre[:, None])

    def terms(self, kernel: Expansion, level: jax.Array) -> jax.Array:
        """What each node adds, for a weight of 1, in units of exp(level)."""
        height, slopes, bends = kernel
        diagonal = [bends[j * (j + 3) // 2][None] for j in range(self.channels)]
        sizes = slopes**2 + jnp.abs(jnp.concatenate([slopes[:0], *diagonal]))
        factors = jnp.concatenate(
            [jnp.ones_like(height)[None], slopes, products(slopes, slopes) + bends, sizes]
        )
        mass = jnp.exp(height - level)
        return jnp.where(mass > 0, mass * factors, 0.0)

    def relative(self, errors: jax.Array, sums: jax.Array) -> jax.Array:
        """The worst of the errors in some sums, each beside its natural size."""
        mass, count = sums[:1], 1 + self.channels + self.pairs
        # A score that is constant varies only by rounding, and is judged beside its own size.
        roots = jnp.sqrt(jnp.abs(sums[count:]) + mass * (3e-3 * self.centre) ** 2)
        sizes = jnp.concatenate([mass, roots * jnp.sqrt(mass), products(roots, roots)]) + jnp.abs(
            sums[:count]
        )
        ratios = jnp.where(errors[:count] == 0, 0.0, errors[:count] / sizes)
        return jnp.where(jnp.isnan(ratios), jnp.inf, ratios).max(axis=0)

    def log_integral(self, sums: jax.Array, level: jax.Array) -> Expansion:
        """Here `bends` is a whole matrix for each row."""
        means, seconds = jnp.split(sums[1 : 1 + self.channels + self.pairs] / sums[0], [self.channels])
        j, k = np.indices((self.channels,) * 2)
        pair = np.maximum(j, k) * (np.maximum(j, k) + 1) // 2 + np.minimum(j, k)
        return Expansion(
            level + jnp.log(sums[0]), self.centre + means, (seconds - products(means, means))[pair]
        )
