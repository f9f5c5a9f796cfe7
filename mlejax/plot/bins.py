"""The range that a plot shows, and a histogram's bins."""

from typing import Any

import numpy as np

from mlejax.errors import whole_number
from mlejax.plot.sample import Sample

_FENCE = 4  # widths of the middle 80%, beyond which an outlier would squeeze the rest into a few bins
_MOST_BINS = 80


def extent(sample: Sample) -> tuple[float, float]:
    """That of the data, less any far outliers."""
    ends = np.concatenate([sample.lower, sample.upper])
    ends = ends[np.isfinite(ends)]
    low, high = sample.empirical.quantile([0.1, 0.9])
    reach = max(_FENCE * (high - low), _MOST_BINS * sample.is_count) or np.inf
    kept = ends[(ends >= low - reach) & (ends <= high + reach)]
    return float(kept.min()), float(kept.max())


def grid(sample: Sample, low: float, high: float, points: int = 512) -> np.ndarray:
    """Where to draw a curve: a little beyond these ends, and within the support."""
    margin = 0.08 * (high - low or abs(high) or 1.0)
    support: Any = None if sample.is_residual else sample.model.support
    # With no support, a formula may go on where the distribution does not.
    first, last = (support.lower, support.upper) if support else (0.0 if low >= 0 else -np.inf, np.inf)
    low, high = max(low - margin, min(first, low)), min(high + margin, max(last, high))
    if sample.is_count:
        return np.unique(np.round(np.linspace(np.floor(low), np.ceil(high), points)))
    return np.linspace(low, high, points)


def edges(sample: Sample, bins: Any) -> np.ndarray:
    if np.ndim(bins):
        given = np.asarray(bins, float)
        if given.ndim > 1 or len(given) < 2 or not (np.diff(given) > 0).all() or np.isinf(given).any():
            raise ValueError("bins must be a whole number, or two or more finite edges in increasing order.")
        return given
    if bins is None and sample.model.counts:
        own = np.unique([sample.lower, sample.upper])
        return own[np.isfinite(own)]
    low, high = extent(sample)
    if low == high:
        return low + np.array([-0.5, 0.5]) * (1.0 if sample.is_count else abs(low) / 20 or 1.0)
    count = _bin_count(sample, high - low) if bins is None else whole_number("bins", bins, 1, 10_000)
    if step := 1.0 if sample.is_count else _rounding(sample, high - low):
        # Bins that held different numbers of the possible values would show teeth that are not there.
        if not sample.is_count:  # the least value may be a censored one, which was not rounded
            first = sample.lower[sample.lower == sample.upper].min()
            low = first - step * np.ceil((first - low) / step - 1e-6)
        values = round((high - low) / step) + 1
        each = -(-values // count)
        return low + step * (each * np.arange(-(-values // each) + 1) - 0.5)
    return np.linspace(low, high, count + 1)


def _bin_count(sample: Sample, span: float) -> int:
    """Freedman and Diaconis's, but no fewer than Rice's, which shows two modes better."""
    if sample.is_count and (span < _MOST_BINS or sample.levels):
        return round(span) + 1
    root, spread = sample.weights.sum() ** (1 / 3), np.ptp(sample.empirical.quantile([0.25, 0.75]))
    return int(min(_MOST_BINS, np.ceil(root * max(2, span / (2 * spread or np.inf)))))


def _rounding(sample: Sample, span: float) -> float:
    """The unit in which the exact values were recorded, or 0 if that is too fine to matter."""
    is_exact = sample.lower == sample.upper
    gaps = np.diff(np.unique(sample.lower[is_exact]))
    if len(gaps) < 2 or len(gaps) + 1 == sample.weights[is_exact].sum() or gaps.min() < span / 1000:
        return 0.0
    steps = gaps / gaps.min()
    return float(gaps.min()) if np.allclose(steps, np.round(steps), atol=1e-4) else 0.0
