"""The data's probabilities and quantiles against the fit's."""

from collections.abc import Callable

import numpy as np
from scipy.special import betaincinv, expit, logit

from mlejax.fitting.result import Fit
from mlejax.plot.bins import extent, grid
from mlejax.plot.densities import name_ticks
from mlejax.plot.sample import Sample
from mlejax.plot.style import BLUE, INK, PALE, Axes, axes, finish

_MOST_POINTS = 1_000


def cdf(fit: Fit, *, part: str | None = None, ax: Axes | None = None) -> Axes:
    """The fitted distribution function beside the data's: Kaplan and Meier's or Turnbull's, if censored."""
    sample = Sample.of(fit, part).pooled()
    empirical, (low, high) = sample.empirical, extent(sample)
    x = grid(sample, low, high, 256)
    fitted = sample.curves.cdf(x, sample.params)

    # Within a cell the data do not say where the mass lies, so a straight line crosses it.
    corners = np.column_stack([empirical.lower, empirical.upper])
    heights = np.column_stack([empirical.cumulative - empirical.mass, empirical.cumulative])
    shown = _thinned(heights.mean(axis=1))
    corners = np.concatenate(
        [[min(x[0], corners[0, 0])], corners[shown].ravel(), [max(x[-1], corners[-1, 1])]]
    )
    heights = np.concatenate([[0], heights[shown].ravel(), [1]])

    ax = axes(ax)
    ax.plot(
        np.where(np.isfinite(corners), corners, np.nan), heights, color=INK, linewidth=1, label=empirical.name
    )
    steps = "steps-post" if sample.is_count and x[-1] - x[0] < len(x) else "default"
    ax.plot(x, fitted, color=BLUE, linestyle="--", linewidth=2, drawstyle=steps, label=sample.curve_name)
    ax.set_ylim(-0.02, 1.02)
    name_ticks(ax, sample)
    if len(x) > 1:
        ax.set_xlim(x[0] - 0.5 * sample.is_count, x[-1] + 0.5 * sample.is_count)
    title = f"{sample.name}: distribution function"
    return finish(ax, sample.label, "cumulative probability", title, sample.caution)


def qq(fit: Fit, *, part: str | None = None, ax: Axes | None = None) -> Axes:
    """The data's quantiles against the fit's. With covariates, quantile residuals against the normal's."""
    sample = Sample.of(fit, part).alike()
    values, probabilities = sample.empirical.positions()
    shown = _thinned(probabilities)

    def quantile(probability: np.ndarray) -> np.ndarray:
        return sample.curves.quantile(probability, sample.params)

    ax = _scatter(ax, sample, quantile(probabilities[shown]), values[shown], quantile)
    x = "standard normal quantile" if sample.is_residual else "fitted quantile"
    y = f"{sample.label}, as the number of its level" if sample.levels else sample.label
    return finish(ax, x, y, f"{sample.name}: Q-Q plot", sample.caution)


def pp(fit: Fit, *, part: str | None = None, ax: Axes | None = None) -> Axes:
    """The fitted probability at each value against the data's."""
    sample = Sample.of(fit, part).alike()
    values, probabilities = sample.empirical.positions()
    shown = _thinned(probabilities)
    fitted = sample.curves.cdf(values[shown], sample.params)
    if sample.is_count:  # its own step is taken at the middle too
        is_point = np.isin(
            values[shown], sample.empirical.upper[sample.empirical.lower == sample.empirical.upper]
        )
        fitted = fitted - is_point * sample.curves.density(values[shown], sample.params) / 2

    ax = _scatter(ax, sample, probabilities[shown], fitted, np.asarray)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    x = f"cumulative probability of {sample.label}, from the data"
    return finish(ax, x, "fitted cumulative probability", f"{sample.name}: P-P plot", sample.caution)


def _scatter(
    ax: Axes | None, sample: Sample, x: np.ndarray, y: np.ndarray, scale: Callable[[np.ndarray], np.ndarray]
) -> Axes:
    """With the line of equality. `scale` maps probabilities onto the axes."""
    ax = axes(ax)
    if (n := sample.size) and n > 1:
        ranks = 0.5 + n * expit(np.linspace(-1, 1, 80) * logit(1 - 0.5 / n))
        low, high = (scale(betaincinv(ranks, n + 1 - ranks, tail)) for tail in (0.025, 0.975))
        label = "95% pointwise band, were the parameters known"
        ax.fill_between(scale((ranks - 0.5) / n), low, high, color=PALE, linewidth=0, label=label)
    ends = [np.min(x, where=np.isfinite(x), initial=np.inf), np.max(x, where=np.isfinite(x), initial=-np.inf)]
    ax.plot(ends, ends, color=INK, linewidth=1, linestyle="--", label="equality")
    ax.plot(x, y, "o", color=BLUE, markersize=3.5, markerfacecolor="none", label=sample.empirical.name)
    return ax


def _thinned(probabilities: np.ndarray) -> np.ndarray:
    """The positions to draw. Half are spread evenly in the log-odds, to keep the extremes."""
    if len(probabilities) <= _MOST_POINTS:
        return np.arange(len(probabilities))
    first, last = np.clip(probabilities[[0, -1]], 1e-15, 1 - 1e-15)
    even = np.linspace(first, last, _MOST_POINTS // 2)
    wanted = np.append(even, expit(np.linspace(logit(first), logit(last), _MOST_POINTS // 2)))
    return np.unique(np.append(0, np.searchsorted(probabilities[:-1], wanted)))
