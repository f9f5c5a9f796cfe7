"""Responses with weights, over which a sum is an expectation at any nearby parameter values."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import ndtr

from mlejax.likelihood.problem import Problem
from mlejax.modelling.domains import Integers
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model
from mlejax.simulation.tabulation import tabulate_rows
from mlejax.tracing.program import Array
from mlejax.variates.table import QuantileTable

_REACH = 5.7  # on the normal scale. Further out, a table's error in probability is as large as the tail


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Nodes:
    """A rule of quadrature for each of some independent rows. The first axis runs over its nodes."""

    responses: Array
    log_widths: Array
    ends: tuple[float, float] | None = field(default=None, metadata={"static": True})  # None for counts

    @classmethod
    def of(
        cls,
        model: Model,
        problem: Problem,
        rows: int,
        params: Values,
        count: int,
        refusal: str,
        reach: float = _REACH,
    ) -> "Nodes":
        """At most `count`, at quantiles that are evenly spaced on the normal scale.

        The trapezoid rule converges geometrically there. It raises what `tabulate_rows` does.
        """
        densities, _, _, table = tabulate_rows(model, problem, rows, params, refusal)
        scores = normal_scores(count, reach)
        x = np.asarray(_quantiles(table, np.repeat(ndtr(scores)[:, None], rows, axis=1)))
        with np.errstate(divide="ignore"):
            if isinstance(model.support, Integers):
                x, widths = _for_counts(x, model.support)
                return jax.device_put(cls(x, np.log(widths)))
            log_masses = np.log((scores[1] - scores[0]) / np.sqrt(2 * np.pi)) - scores[:, None] ** 2 / 2
        heights = densities.terms(x)
        # Far in a tail, a node can round onto an end of the support. It moves inwards, with no weight.
        is_usable = np.isfinite(heights)
        x, log_widths = (
            np.where(is_usable, x, x[count // 2]),
            np.where(is_usable, log_masses - heights, -np.inf),
        )
        return jax.device_put(cls(x, log_widths, (densities.support.lower, densities.support.upper)))

    def masses(self, problem: Problem, free: jax.Array) -> jax.Array:
        """Each node's probability. A row's add up to 1 for as long as its nodes serve."""
        terms = jax.vmap(problem.terms, (None, 0))(free, self.responses)
        return jnp.nan_to_num(jnp.exp(terms + self.log_widths), nan=0.0)


def normal_scores(count: int, reach: float = _REACH) -> np.ndarray:
    return np.linspace(-reach, reach, count)


def _for_counts(quantiles: np.ndarray, support: Integers) -> tuple[np.ndarray, np.ndarray]:
    """Every value, if that is few enough. Otherwise each quantile stands for the values nearest to it."""
    count, rows = quantiles.shape
    if support.upper - support.lower < count:
        x = np.repeat(np.arange(support.lower, support.upper + 1.0)[:, None], rows, axis=1)
        return x, np.ones(x.shape)
    every = np.minimum(quantiles[0] + np.arange(count)[:, None], support.upper)
    x = np.where(quantiles[-1] <= every[-1], every, quantiles)
    padded = np.vstack([x[:1] - 1, x, x[-1:] + 1])
    return x, (padded[2:] - padded[:-2]) / 2


_quantiles = jax.jit(jax.vmap(QuantileTable.quantile, (None, 0)))
