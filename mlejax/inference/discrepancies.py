"""How far observations are from a fitted distribution, by their probability integral transforms.

A transform u = F(x) is held as log u and log(1 - u), on a first axis of two, so that an outlier keeps its
size. The observations are on the last axis.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri_exp

_GOLDEN = (5**0.5 - 1) / 2


def between(low: np.ndarray, high: np.ndarray, share: Any) -> np.ndarray:
    """A count or a censored value stands for a range of transforms. This is a share of the way along it."""
    return np.logaddexp(low + np.log1p(-share), high + np.log(share))


def spread_evenly(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Like random shares, but with no noise: neighbours fill their ranges by steps of the golden ratio."""
    middle = between(low, high, 0.5)
    ranks = np.argsort(np.argsort(middle[0] - middle[1], kind="stable"))
    return between(low, high, (0.5 + _GOLDEN * ranks) % 1)


def normal_scores(transforms: np.ndarray) -> np.ndarray:
    below, above = transforms
    return np.where(below < above, 1, -1) * ndtri_exp(np.minimum(below, above))


def kolmogorov_smirnov(transforms: np.ndarray) -> np.ndarray:
    u = np.sort(np.exp(transforms[0]))
    n = u.shape[-1]
    return np.abs(u - (np.arange(n) + 0.5) / n).max(axis=-1) + 0.5 / n


def anderson_darling(transforms: np.ndarray) -> np.ndarray:
    logs, n = np.sort(transforms).sum(axis=0), transforms.shape[-1]
    return -n - logs @ (2 * np.arange(n) + 1) / n


def class_count(n: int) -> int:
    """2 n^0.4, as Moore advises, but with at least 5 expected in each where there are 10 in all."""
    return max(2, min(round(2 * n**0.4), n // 5))


def equal_classes(transforms: np.ndarray) -> np.ndarray:
    """The chi-square of classes that are equally likely."""
    u = np.exp(transforms[0])
    count = class_count(u.shape[-1])
    return pearson(in_classes(u, np.arange(1, count) / count), np.array(u.shape[-1] / count))


def in_classes(x: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """How many are in each class, which includes its upper edge."""
    reached = np.stack([np.sum(x <= edge, axis=-1) for edge in edges], axis=-1)
    return np.diff(reached, prepend=0, append=x.shape[-1])


def pearson(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(observed == expected, 0.0, (observed - expected) ** 2 / expected).sum(axis=-1)
