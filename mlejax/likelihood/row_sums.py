"""Sums over the rows, each in the form that XLA runs fastest."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.modelling.domains import symmetric

_MOST_PRODUCTS = 2**18  # entries in a table of products of columns that still fits the cache
_LONG = 2048  # rows, which leave few lanes to share such a table
_NARROW = 6  # columns, too few to repay a call of the library


def totals(terms: list[Any], rows: tuple[int, ...]) -> list[Any]:
    """Of each term, which may be a column, a scalar that all rows share, or None for 0."""

    def total(term: Any) -> Any:
        if term is None:
            return 0.0
        return next(sums) if rows and np.ndim(term) else math.prod(rows) * term

    sums = iter(_sums([jnp.broadcast_to(term, rows) for term in terms if rows and np.ndim(term)]))
    return list(map(total, terms))


def weighted_square(design: jax.Array, weights: jax.Array) -> jax.Array:
    """X'WX. The products of a small X's columns are shared, making a whole batch one matrix product."""
    rows, size = design.shape
    j, k = np.tril_indices(size)
    if rows < _LONG and rows * len(j) <= _MOST_PRODUCTS:
        return symmetric(weights @ (design[:, j] * design[:, k]), size)
    if size > _NARROW:
        return design.T @ (weights[:, None] * design)
    columns = jnp.unstack(design, axis=1)
    products = [weights * columns[a] * columns[b] for a, b in zip(j, k, strict=True)]
    return symmetric(jnp.stack(_sums(products)), size)


def _sums(columns: list[jax.Array]) -> list[jax.Array]:
    """In one pass, shared work stays in registers. But from jax 0.12, XLA does not vectorise such a pass."""
    if not columns or jax.__version_info__ >= (0, 12):
        return [column.sum() for column in columns]
    zeros = [np.zeros(())] * len(columns)
    return jax.lax.reduce(columns, zeros, lambda a, b: list(map(jax.lax.add, a, b)), [0])
