"""Whether each term of a density depends on the response in its own row alone."""

from collections.abc import Callable
from typing import Any

import numpy as np

_MIXTURES = 12  # of two responses; one row's effect on another escapes them with a chance of 3%


def rows_are_independent(terms: Callable[[np.ndarray], Any], first: np.ndarray, second: np.ndarray) -> bool:
    """Tried by mixing the rows of two responses at random."""
    random, pure = np.random.default_rng(0), (terms(first), terms(second))
    masks = (random.random(len(first)) < 0.5 for _ in range(_MIXTURES))
    return all(
        same_terms(terms(np.where(mask, first.T, second.T).T), np.where(mask, *pure)) for mask in masks
    )


def same_terms(a: Any, b: Any) -> bool:
    return np.array_equal(a, b) or bool(np.allclose(a, b, rtol=1e-9, atol=1e-9, equal_nan=True))
