"""The chi-bar-square distribution: that of a test whose null hypothesis lies on edges of the model."""

from typing import Any

import numpy as np
from scipy import optimize, special

from mlejax.solving.spectra import outer, root_diagonal

MOST_EXACT_EDGES = 3
DRAWS = 50_000


def p_value(statistic: Any, df: int, weights: Any = (1.0,)) -> np.ndarray:
    """The upper tail of a mixture of chi-squares, whose last weight is that of `df` degrees of freedom."""
    statistic, weights = np.asarray(statistic, float)[..., None], np.asarray(weights)
    dfs = df - np.arange(weights.shape[-1])[::-1]
    tails = np.where(dfs > 0, special.chdtrc(np.maximum(dfs, 1), statistic), 0.0)
    return np.where(statistic[..., 0] <= 0, 1.0, np.sum(weights * tails, axis=-1))


def mixture_weights(cov: np.ndarray) -> np.ndarray:
    """The chances that 0, 1, 2 ... estimates lie off their edges, from their covariance without the edges."""
    count = len(cov)
    if count < 2:
        return np.full(count + 1, 1 / (count + 1))
    if count > MOST_EXACT_EDGES:
        return _simulated_weights(_correlation(cov))
    none, every = _orthant(np.linalg.inv(_correlation(cov))), _orthant(cov)
    # The even weights add up to a half, and so do the odd ones.
    return np.array([none, 0.5, every] if count == 2 else [none, 0.5 - every, 0.5 - none, every])


def beyond_edges(estimate: np.ndarray, cov: np.ndarray) -> Any:
    """The squared distance, in standard errors, to the nearest point that has no negative entry.

    With fewer than two entries, there may be leading axes.
    """
    if estimate.shape[-1] < 2:
        return np.sum((np.minimum(estimate, 0) / root_diagonal(cov)) ** 2, axis=-1)
    if (estimate >= 0).all():
        return 0.0
    whiten = np.linalg.inv(np.linalg.cholesky(_correlation(cov)))
    return optimize.nnls(whiten, whiten @ (estimate / root_diagonal(cov)))[1] ** 2


def _correlation(cov: np.ndarray) -> np.ndarray:
    return cov / outer(root_diagonal(cov))


def _orthant(cov: np.ndarray) -> float:
    """The chance that two or three centred normals are all positive."""
    angles = np.arcsin(_correlation(cov)[np.triu_indices(len(cov), 1)])
    return (1 + 2 * angles.sum() / np.pi) / 2 ** len(cov)


def _simulated_weights(correlation: np.ndarray) -> np.ndarray:
    whiten, count = np.linalg.inv(np.linalg.cholesky(correlation)), len(correlation)
    draws = np.random.default_rng(0).normal(size=(DRAWS, count))
    inside = [np.count_nonzero(optimize.nnls(whiten, draw)[0]) for draw in draws]
    weights = np.bincount(inside, minlength=count + 1).astype(float)
    for parity in (0, 1):
        weights[parity::2] /= 2 * max(weights[parity::2].sum(), 1)
    return weights
