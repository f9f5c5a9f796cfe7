"""A fit's log-likelihood as one or two parameters move, with the others held at their estimates."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.errors import ModelError, listing
from mlejax.fitting.result import Fit
from mlejax.likelihood.problem import Problem
from mlejax.modelling.domains import Simplex
from mlejax.modelling.layout import Values
from mlejax.plot.sample import where_stopped

_MOST_TERMS = 10**8  # in a whole surface


def estimates_of(fit: Fit) -> np.ndarray:
    """In the order of `names`, and finite."""
    return np.concatenate(fit._problem.layout.scalars(where_stopped(fit)))


def loglik_at(fit: Fit, names: Sequence[str], points: np.ndarray) -> np.ndarray:
    """Less any penalty, and NaN where impossible. `points` has a last axis for the names."""
    layout = fit._problem.layout
    tied = [name for block in layout.blocks if isinstance(block.domain, Simplex) for name in block.names]
    if fit._problem.conditions.is_equality.any():
        tied = list(names)
    if stuck := [name for name in names if name in tied]:
        raise ModelError(f"{listing(stuck)} cannot move while the other parameters are held. Plot a profile.")
    scalars = np.tile(estimates_of(fit), (points[..., 0].size, 1))
    scalars[:, [fit.names.index(name) for name in names]] = points.reshape(-1, len(names))
    lanes = max(1, min(64, 20_000 // (fit._data.rows or 1)))
    heights, params = jax.device_get(_heights(fit._problem, fit._data.columns_and_weights, scalars, lanes))
    is_possible = np.isfinite(heights)
    for name, domain in fit.model.params.items():
        is_possible &= np.reshape(domain.contains(params[name]), (len(heights), -1)).all(axis=1)
    return np.where(is_possible, heights, np.nan).reshape(points.shape[:-1])


def surface(fit: Fit, names: Sequence[str], box: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A grid over the box, which has a row of two ends for each name, and the log-likelihood on it."""
    count = int(np.clip(np.sqrt(_MOST_TERMS / (fit._data.rows or 1)), 16, 150))
    x, y = np.meshgrid(*(np.linspace(low, high, count) for low, high in box))
    return x, y, loglik_at(fit, names, np.stack([x, y], axis=-1))


@partial(jax.jit, static_argnames="lanes")
def _heights(problem: Problem, columns: Values, scalars: jax.Array, lanes: int) -> tuple[jax.Array, Values]:
    def at(point: jax.Array) -> tuple[jax.Array, Values]:
        params, conditions = problem.layout.with_scalars(problem.fixed, point), problem.conditions
        height = problem.density(params, columns).sum()
        height += conditions.penalty(params, {}).sum() if conditions.penalty else 0.0
        return jnp.where((conditions.margins(params) >= -1e-9).all(), height, jnp.nan), params

    return jax.lax.map(at, scalars, batch_size=lanes)
