"""Drawing a histogram's counts, with its total held."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.compose.binned import COUNTS, histograms
from mlejax.errors import DataError, ModelError
from mlejax.likelihood.likelihood import evaluate
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import Data, bind
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model
from mlejax.tracing.program import Array
from mlejax.variates.discrete import binomial


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class HistogramSampler:
    """Each bin in turn takes a binomial share of what its histogram has left."""

    totals: Array
    shares: Array  # bins by histograms
    places: Array  # of each row, in that matrix

    def __call__(self, key: jax.Array) -> jax.Array:
        def fill(left: jax.Array, bin_: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            counts = binomial(bin_[0], left.shape, left, bin_[1])
            return left - counts, counts

        keys = jax.random.split(key, len(self.shares))
        return jnp.ravel(jax.lax.scan(fill, self.totals, (keys, self.shares))[1])[self.places]


def histogram_sampler(model: Model, design: Data, problem: Problem, truth: Values) -> HistogramSampler:
    if (name := model.column_names[COUNTS]) not in design.table:
        raise DataError(
            f"Simulating a histogram holds its total, so the data need the column {name!r}. Any counts with "
            "the wanted sum will do."
        )
    counts = bind(model, design.table)[1].columns[COUNTS]
    which = histograms(design.columns, model.response or "")
    masses = np.exp(evaluate(problem.density, truth, problem.columns(np.ones(len(which)))))
    if not np.isfinite(masses).all():
        raise ModelError(
            "The bins have no probabilities at these parameters. Check that logpdf is a log-density with all "
            "its constants, and that it has some mass in the range of the bins."
        )
    order = np.argsort(which, kind="stable")
    turn = np.empty(len(which), int)
    turn[order] = np.arange(len(which)) - np.searchsorted(which[order], which[order])
    matrix = np.zeros((turn.max() + 1, which.max() + 1))
    matrix[turn, which] = masses
    remaining = np.cumsum(matrix[::-1], axis=0)[::-1]
    shares = matrix / np.where(remaining > 0, remaining, 1)
    return jax.device_put(
        HistogramSampler(np.bincount(which, counts), shares, turn * matrix.shape[1] + which)
    )
