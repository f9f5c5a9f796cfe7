"""Slopes for a start. A regression's own is level, and level lines cannot tell crossing components apart."""

from collections.abc import Callable, Mapping

import numpy as np

from mlejax.modelling.model import Model


def designs_of(model: Model, columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The matrix that multiplies each vector of a formula's coefficients, where it has more than a level."""
    designs = {}
    for parameter, formula in model.by_row.items():
        if formula.design and parameter in model.params:
            labels = model.computed[model.column_names[formula.design]].labels
            if labels and len(labels) > 1 and model.params[parameter].labels == labels:
                designs[parameter] = columns[formula.design][:, : len(labels)]
    return designs


def standardised(design: np.ndarray) -> np.ndarray:
    spread = design.std(axis=0)
    return (design - design.mean(axis=0)) / np.where(np.ptp(design, axis=0) > 0, spread, np.inf)


def trend(design: np.ndarray, response: np.ndarray) -> np.ndarray:
    """The least-squares fit about the mean."""
    scaled = standardised(design)
    return scaled @ np.linalg.lstsq(scaled, response - response.mean())[0]


def sloped(
    design: np.ndarray, response: np.ndarray, level_start: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Coefficients that follow the response's trend, whatever the link. NaN if there is none.

    `level_start` gives coefficients for some of the rows. Those for the lower and upper halves of the trend
    say how far the linear predictor rises between them.
    """
    index = trend(design, response)
    halves = np.array_split(np.argsort(index), 2)
    if len(index) < 4 or not np.ptp(index) > 0:
        return np.full(design.shape[1], np.nan)
    low, high = (design[half].mean(axis=0) @ level_start(half) for half in halves)
    left, right = (index[half].mean() for half in halves)
    if not np.isfinite(high - low):
        return np.full(design.shape[1], np.nan)
    sizes = np.abs(design).max(axis=0) + ~design.any(axis=0)
    return np.linalg.lstsq(design / sizes, low + (high - low) * (index - left) / (right - left))[0] / sizes
