"""The fitted density: over the data's histogram, and at one observation."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from mlejax.errors import ModelError
from mlejax.fitting.result import Fit
from mlejax.modelling.layout import describe_point, read_all_values
from mlejax.plot.bins import edges, extent, grid
from mlejax.plot.sample import Sample
from mlejax.plot.style import (
    BLUE,
    GREY,
    INK,
    PALE,
    VERMILION,
    Axes,
    axes,
    finish,
    literal,
    marker,
    series,
    short,
)

_MOST_TICKS = 1_000  # in a rug
_MOST_DOTS = 100  # beyond which the probabilities of counts are drawn as a line


def density(
    fit: Fit,
    *,
    truth: Any = None,
    bins: Any = None,
    rug: bool = True,
    components: bool = True,
    part: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The data's histogram or counts, with the fitted density.

    Args:
        fit: With covariates, the curve is the mean of the rows' own. If it is censored too, the plot is of
            quantile residuals.
        truth: Another density to draw: values of the parameters, a frozen SciPy distribution, or a function.
        bins: Their number, or their edges.
        rug: Whether to mark each value under the histogram.
        components: Whether to draw those of a mixture.
        part: Which data set of a joint fit.
        ax: Where to draw. The default is a new figure.
    """
    sample = Sample.of(fit, part).pooled()
    cuts = edges(sample, bins)
    x = grid(sample, cuts[0] + 0.5 * sample.is_count, cuts[-1] - 0.5 * sample.is_count)
    fitted = sample.curves.density(x, sample.params)
    true = None if truth is None else _true_density(sample, truth, x)

    ax = axes(ax)
    tallest = draw_histogram(ax, sample, cuts, rug)
    draw_curve(ax, sample, x, fitted, color=BLUE, label=sample.curve_name, zorder=3)
    for j, (share, curve) in enumerate(sample.curves.components(x, sample.params) if components else []):
        label = f"component {j + 1} ({share:.1%})"
        dots: Any = {"marker": marker(j + 1), "markersize": 4, "fillstyle": "none", "linestyle": "none"}
        shown = np.where((curve > 0) | (not sample.is_count), curve, np.nan)
        style = series(1 + j % 4) | (dots if sample.is_count and len(x) <= _MOST_DOTS else {})
        ax.plot(x, shown, linewidth=1.3, label=label, **style)
    if true is not None:
        ax.plot(x, true, color=INK, linestyle=":", linewidth=2, label="true")
    set_height(ax, tallest, fitted, true)
    return finish(ax, sample.label, height_label(sample), f"{sample.name}: data and fit", sample.caution)


def observation(
    fit: Fit,
    row: int = 0,
    *,
    params: Mapping[str, Any] | None = None,
    part: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One observation's likelihood: the height of its density, or the area that a censored one stands for.

    Args:
        fit: The fit whose model and data are drawn.
        row: Its position among the rows that were fitted, from 0.
        params: Values to use in place of some of the estimates.
        part: Which data set of a joint fit.
        ax: Where to draw. The default is a new figure.
    """
    sample = Sample.of(fit, part)
    rows = len(sample.lower)
    if isinstance(row, bool) or not isinstance(row, Integral) or not -rows <= row < rows:
        raise ValueError(f"row must be a position from 0 to {rows - 1:,}, not {row!r}.")
    if sample.model.counts:
        raise ModelError("A histogram has no single observations.")
    values = read_all_values(sample.model.params, params, "params", sample.params)
    curves = sample.curves_of(1.0 * (np.arange(rows) == row % rows))
    log, lower, upper = sample.logliks(values)[row], sample.lower[row], sample.upper[row]
    shown = [*extent(sample), *(end for end in (lower, upper) if np.isfinite(end))]
    x = grid(sample, min(shown), max(shown))
    heights = curves.density(x, values)

    ax, label = axes(ax), f"likelihood {np.exp(log):.4g}, log-likelihood {log:.4g}"
    draw_curve(ax, sample, x, heights, color=BLUE)
    if lower == upper:
        ax.plot([lower, lower, x[0]], [0, np.exp(log), np.exp(log)], color=VERMILION, linestyle="--")
        ax.plot(lower, np.exp(log), "D", color=VERMILION, clip_on=False, label=label)
        seen = f"{sample.label} = " + (short(sample.levels[int(lower)]) if sample.levels else f"{lower:.6g}")
    else:
        is_inside, shading = (x > lower) & (x <= upper), {"color": VERMILION, "label": label}
        if sample.is_count:
            ax.vlines(x[is_inside], 0, heights[is_inside], **shading)
        else:
            inside = np.linspace(max(lower, x[0]), min(upper, x[-1]), 256)
            ax.fill_between(inside, curves.density(inside, values), alpha=0.35, **shading)
        seen = f"{lower:.6g} < " * bool(lower > -np.inf) + sample.label
        seen += f" ≤ {upper:.6g}" * bool(upper < np.inf)
    name_ticks(ax, sample)
    set_height(ax, np.exp(log) * (lower == upper), heights)
    title = f"The likelihood of {seen}, at {describe_point(sample.model.params, values)}"
    return finish(ax, sample.label, height_label(sample), title, sample.caution)


def draw_histogram(ax: Axes, sample: Sample, cuts: np.ndarray, rug: bool) -> float:
    """On the scale of the density, with any censored rows' mass spread as the data suggest.

    Returns the height of the tallest bar.
    """
    empirical = sample.empirical
    reached = np.append(np.nextafter(cuts[0], -np.inf), cuts[1:])
    masses = np.diff(empirical.at_or_below(np.floor(reached) if sample.is_count else reached))
    heights, widths, outside = masses / np.diff(cuts), np.diff(cuts), 1 - masses.sum()
    label = empirical.name + f" ({100 * outside:.2g}% outside the bars)" * bool(outside > 1e-9)
    fill = 0.8 if sample.is_count and (widths == 1).all() else 1.0
    ax.bar(
        cuts[:-1] + widths / 2, heights, fill * widths, color=PALE, edgecolor=GREY, linewidth=0.5, label=label
    )
    if rug and not sample.is_count and not sample.model.counts:
        lower, upper = sample.lower, sample.upper
        _draw_rug(ax, lower[lower == upper], cuts, 0.015, marker="|", markersize=7)
        limits = np.append(lower[np.isinf(upper)], upper[np.isinf(lower)])
        _draw_rug(ax, limits, cuts, 0.05, marker="x", markersize=4, label="censored")
    name_ticks(ax, sample)
    return float(heights.max())


def draw_curve(ax: Axes, sample: Sample, x: np.ndarray, heights: np.ndarray, **style: Any) -> Any:
    is_dotted = sample.is_count and len(x) <= _MOST_DOTS
    kind: Any = {"marker": "o", "markersize": 4.5, "linestyle": "none"} if is_dotted else {"linewidth": 2}
    return ax.plot(x, heights, **kind, **style)[0]


def set_height(ax: Axes, tallest: float, *curves: np.ndarray | None) -> None:
    """A pole or a spike is cut off, or it would flatten all else."""
    heights = np.concatenate([curve[np.isfinite(curve)] for curve in curves if curve is not None] + [[0.0]])
    ceiling = max(2 * tallest, 1.5 * np.quantile(heights, 0.97))
    ax.set_ylim(0, 1.2 * (max(tallest, min(heights.max(), ceiling)) or 1.0))


def height_label(sample: Sample) -> str:
    return "probability" if sample.is_count else "density"


def _draw_rug(ax: Axes, values: np.ndarray, cuts: np.ndarray, height: float, **style: Any) -> None:
    values = np.unique(values[(values >= cuts[0]) & (values <= cuts[-1])])
    if len(values):
        values = values[np.linspace(0, len(values) - 1, min(len(values), _MOST_TICKS)).astype(int)]
        style |= {"color": INK, "linestyle": "none", "markeredgewidth": 0.6}
        ax.plot(values, np.full(len(values), height), transform=ax.get_xaxis_transform(), **style)


def name_ticks(ax: Axes, sample: Sample) -> None:
    if levels := sample.levels:
        slant: Any = {"rotation": 40, "ha": "right"} if sum(map(len, levels)) > 60 else {}
        ax.set_xticks(range(len(levels)), [literal(short(level)) for level in levels], **slant)
    elif sample.is_count:
        ax.locator_params(axis="x", integer=True)


def _true_density(sample: Sample, truth: Any, x: np.ndarray) -> np.ndarray:
    if sample.is_residual:
        raise ModelError("A censored regression is drawn as residuals, whose true density is not known.")
    if isinstance(truth, Mapping):
        return sample.curves.density(x, read_all_values(sample.model.params, truth, "truth"))
    function = getattr(truth, "pmf", getattr(truth, "pdf", truth))
    if not callable(function):
        raise ModelError("truth must be the parameters' values, a frozen SciPy distribution, or a density.")
    return np.broadcast_to(np.asarray(function(x), float), x.shape)
