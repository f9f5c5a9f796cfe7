"""The covariance that needs the model to be right only about its estimates."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.errors import DataError, ModelError
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import FREQUENCIES, Data
from mlejax.modelling.model import Model
from mlejax.modelling.tables import Column, read_column
from mlejax.replication.batches import over_items
from mlejax.replication.fitter import Fitter
from mlejax.solving.solution import Solution
from mlejax.tracing.program import Array, static

FEW_CLUSTERS = 30
# A coefficient that fits one row or cluster exactly leaves it no score, and so no variance but rounding.
_ROUNDING = 1e-14  # of the model's own variance


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sandwich:
    """How the terms' scores are gathered: HC0, or summed by cluster and scaled by G / (G - 1)."""

    clusters: Array | None  # the number of each row's
    count: int = static()  # of the clusters
    frequencies: str | None = static()  # the column that says how many observations a row stands for

    @classmethod
    def of(cls, model: Model, data: Data, problem: Problem, cluster: Any = None) -> "Sandwich":
        """`cluster` names a column, or has a label for each of the user's rows."""
        if not (shape := problem.density.result_types.shape):
            raise ModelError(
                "Robust standard errors need a score for each observation, but logpdf returns their sum. "
                "Return one term for each row."
            )
        frequencies = FREQUENCIES if FREQUENCIES in data.weights else model.counts
        if model.parts and any(part.counts for part in model.parts.models.values()):
            raise ModelError("Robust standard errors are not available for a joint fit that has a histogram.")
        if cluster is None:
            return cls(None, 0, frequencies)
        labels = _labels(data, cluster)
        if labels.values.shape != shape:
            raise DataError(
                f"cluster must have one label for each of the {shape[0]} rows, not the shape "
                f"{labels.values.shape}."
            )
        import pandas as pd

        clusters, names = pd.factorize(labels.values)
        if len(names) < 2:
            raise DataError("All the rows are in one cluster, which says nothing of how clusters vary.")
        return cls(clusters, len(names), frequencies)

    def meat(self, problem: Problem, free: jax.Array, response: jax.Array) -> jax.Array:
        """The variance of the score in free coordinates."""
        scores = jax.jacfwd(problem.terms)(free, response)
        if self.clusters is not None:
            totals = jax.ops.segment_sum(scores, self.clusters, self.count)
            return totals.T @ totals * (self.count / (self.count - 1))
        if self.frequencies is None:
            return scores.T @ scores
        return scores.T @ (scores / jnp.maximum(problem.columns(response)[self.frequencies], 1)[:, None])

    def applied(self, fitter: Fitter, solution: Solution) -> Solution:
        """With this covariance. The part of the old one that has no meaning stays, and goes on saying so."""
        shared = (self, fitter.problem, fitter.responses)
        meat = over_items(_meat, (), fitter.plan, shared, fitter.rows, solution.free)
        inside = ~solution.pinned
        is_open = inside[:, :, None] & inside[:, None, :]
        with np.errstate(all="ignore"):
            bread = np.where(is_open, solution.cov - solution.doubt, 0.0)
            doubt = solution.doubt + _ROUNDING * bread
            cov = bread @ np.where(is_open, meat, 0.0) @ bread + doubt
        return solution._replace(cov=np.where(is_open, cov, solution.cov), doubt=doubt)

    def describe(self) -> str:
        if self.clusters is None:
            return "Standard errors are robust, from the sandwich estimator."
        caution = " With so few, they tend to be too small." * (self.count < FEW_CLUSTERS)
        return f"Standard errors are robust to dependence within each of {self.count:,} clusters.{caution}"


def _labels(data: Data, cluster: Any) -> Column:
    if data.parts and isinstance(cluster, str):  # a label in two data sets is one cluster
        return Column(np.concatenate([_labels(part, cluster).values for part in data.parts.values()]))
    name = cluster if isinstance(cluster, str) else "cluster"
    data.table.require_same_order(cluster, name)
    labels = data.table[name] if isinstance(cluster, str) else read_column(cluster, name)
    if not isinstance(cluster, str) and labels.values.shape[:1] != (data.rows,):
        labels = data.table.fitted_to_rows(labels, name)
    if labels.is_missing.any():
        raise DataError(f"The cluster is missing in {data.table.rows_named(labels.is_missing)}.")
    return labels


def _meat(
    sandwich: Sandwich, problem: Problem, responses: jax.Array, row: jax.Array, free: jax.Array
) -> jax.Array:
    return sandwich.meat(problem, free, responses[row])
