"""Continued fractions, elementwise, each taken as deep as it needs."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

_TOLERANCE = 1e-18  # below rounding, since derivatives converge later than the value
_MOST_TERMS = 20_000  # terms grow as the cube root of a shape, and this reaches a shape of 1e9


class Term(NamedTuple):
    numerator: jax.Array
    denominator: jax.Array
    # A bound on the numerator for nearby arguments. A numerator of 0, as at a whole-number shape, ends
    # the fraction but not its derivatives.
    size: jax.Array


def continued_fraction(first: jax.Array, term: Callable[[jax.Array], Term]) -> jax.Array:
    """first + a_1 / (b_1 + a_2 / (b_2 + ...)), or NaN where that does not converge.

    It is summed from its far end, which damps rounding errors and leaves one number to differentiate.
    """
    depth = _depth(lax.stop_gradient(first), lambda n: lax.stop_gradient(term(n)))

    def add_term(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        n, rest = state
        numerator, denominator, _ = term(n)
        return n - 1, jnp.where(n <= depth, numerator / (denominator + rest), 0.0)

    start = jnp.max(depth, initial=0.0), jnp.zeros(first.shape)
    _, rest = lax.while_loop(lambda state: state[0] > 0, add_term, start)
    return (first + rest) * jnp.where(depth > 0, 1.0, np.nan)  # a product, so the derivatives are NaN too


class _Search(NamedTuple):
    n: jax.Array
    ratio: jax.Array  # of the last two convergents' denominators
    change: jax.Array  # between the last two convergents
    bound: jax.Array  # on that change, for nearby arguments
    total: jax.Array
    depth: jax.Array  # 0 until it is found


def _depth(first: jax.Array, term: Callable[[jax.Array], Term]) -> jax.Array:
    """How many terms each element needs, by Steed's recurrence for the convergents. 0 if there is no end."""

    def is_running(search: _Search) -> jax.Array:
        return (search.n < _MOST_TERMS) & jnp.any((search.depth == 0) & jnp.isfinite(search.total))

    def advance(search: _Search) -> _Search:
        n = search.n + 1
        numerator, denominator, size = term(n)
        ratio = 1 / (denominator + numerator * search.ratio)
        shrink = jnp.where(n == 1, ratio, -ratio * search.ratio)
        change, bound = search.change * numerator * shrink, search.bound * size * jnp.abs(shrink)
        is_found = (search.depth == 0) & (bound < _TOLERANCE * jnp.abs(search.total))
        # Two more terms, because one that is negligible in x or x² is not so in its derivatives.
        depth = jnp.where(is_found, n + 2, search.depth)
        return _Search(n, ratio, change, bound, search.total + change, depth)

    zeros, ones = jnp.zeros(first.shape), jnp.ones(first.shape)
    return lax.while_loop(is_running, advance, _Search(jnp.zeros(()), zeros, ones, ones, first, zeros)).depth
