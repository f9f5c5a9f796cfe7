"""Spurious maxima of a mixture, at which one component is a needle on a few rows that happen to lie close.

In a sample of n, some m rows lie close enough to gain g in log-likelihood with a probability of the order of
n exp(-g (m - 1) / m). That is often more than a true component gains, so the highest peak is of no interest.
"""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.compose.building import latent_of
from mlejax.likelihood.density import trace_density
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import FREQUENCIES, SAMPLING_WEIGHTS, Data
from mlejax.modelling.domains import Integers, Interval, Simplex
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model
from mlejax.replication.contest import Discount
from mlejax.tracing.program import Array, Program, static, trace

_FEW_ROWS = 20
# Than the components that would otherwise take its rows: twice its number of rows, but within these limits.
_TIMES_NARROWER = (8, 20)
_RARITY = 5  # minus the log of the probability with which chance exceeds the discount
_CERTAIN = 700.0  # log-odds


def needle_discount(model: Model, problem: Problem, whole: Data) -> Discount | None:
    """How much higher a peak with a needle must be than one without, to be preferred.

    None where no needle can form, since probabilities are at most 1, or where none can be made out.
    """
    if not model.mixings or isinstance(model.support, Integers) or model.counts:
        return None
    latent, name = latent_of(model), model.mixings[0].weights
    alone = _one_at_a_time(model, name)
    if alone is None:
        return None
    data = whole.without(whole.columns.keys() - latent.column_names.keys())
    by_row, weights = latent.by_row.get(name), None
    if by_row:
        weights = trace(
            lambda params, columns: by_row.value(params | columns), problem.fixed, dict(data.columns)
        )
    counts = [data.weights.get(kind, np.ones(data.rows or 1)) for kind in (FREQUENCIES, SAMPLING_WEIGHTS)]
    needles = _Needles(
        trace_density(latent, data),
        weights,
        alone,
        counts,
        name,
        tuple(data.columns),
        str(latent.response),
        model.support,
    )
    return lambda fitter, points: fitter.at_points(needles, points)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Needles:
    """The discount at a point, as a value that passes through `jit`."""

    density: Program
    weights: Program | None  # where they differ by row
    alone: Array
    counts: list[Array]
    name: str = static()  # of the weights
    arguments: tuple[str, ...] = static()
    response: str = static()
    support: Any = static()

    def __call__(self, params: Values, columns: Values) -> jax.Array:
        columns = {argument: columns[argument] for argument in self.arguments}
        logs = jnp.stack([self.density(params | {self.name: each}, columns) for each in self.alone], axis=-1)
        weights = self.weights(params, columns) if self.weights else params[self.name]
        stretch = _log_stretch(self.support, columns[self.response])
        return _chance_gain(logs + stretch[:, None], jnp.log(weights), *self.counts)


def _one_at_a_time(model: Model, name: str) -> np.ndarray | None:
    """The values of the weights, or of their coefficients, that leave each component by itself."""
    domain = model.params.get(name)
    if isinstance(domain, Simplex):
        return np.eye(domain.shape[0])
    if not (domain and domain.labels and domain.labels[0].endswith(":Intercept")):
        return None
    vertices, coefficients = np.eye(domain.shape[0] + 1), np.zeros((domain.shape[0] + 1, *domain.shape))
    coefficients[..., 0] = _CERTAIN * (vertices[:, 1:] - vertices[:, :1])
    return coefficients


def _log_stretch(support: Any, x: jax.Array) -> jax.Array:
    """Widths are measured in log x on a half-line, where a small scale does not make a component narrow."""
    ends = (support.lower, support.upper) if isinstance(support, Interval) and x.ndim == 1 else ()
    return sum((jnp.log(jnp.abs(x - end)) for end in ends if math.isfinite(end)), jnp.zeros(len(x)))


def _chance_gain(
    logs: jax.Array, log_weights: jax.Array, counts: jax.Array, sampling: jax.Array
) -> jax.Array:
    """Of any needles. `logs` has each component's log-density by row, and its entropy is its log width."""
    joint = jnp.where(jnp.isfinite(logs), logs + log_weights, -jnp.inf)
    shares = (counts * sampling)[:, None] * jnp.nan_to_num(jax.nn.softmax(joint))
    totals = jnp.maximum(shares.sum(axis=0), 1e-300)
    # Heavy rows multiply what they gain, and leave a component fewer rows in effect, as Kish counts them.
    leverage = jnp.maximum(sampling @ shares / totals, 1)
    sizes = totals / leverage
    entropies = -jnp.where(shares > 0, shares * logs, 0.0).sum(axis=0) / totals
    without = jnp.where(jnp.eye(len(sizes), dtype=bool), -jnp.inf, joint[:, None])
    hosts = (shares[..., None] * jnp.nan_to_num(jax.nn.softmax(without))).sum(axis=0)
    log_ratios = (hosts * (entropies - entropies[:, None])).sum(axis=1) / totals
    is_narrow = log_ratios > jnp.log(jnp.clip(2 * sizes, *_TIMES_NARROWER))
    m = jnp.maximum(sizes, 2)
    by_chance = leverage * (jnp.log(counts.sum()) + _RARITY) * m / (m - 1)
    return jnp.where(is_narrow & (sizes > 0.5) & (sizes < _FEW_ROWS), by_chance, 0.0).sum()
