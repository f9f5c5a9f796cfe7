"""The log-likelihood over one or two parameters."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mlejax.display.report import figures, percent
from mlejax.errors import ModelError, listing
from mlejax.fitting.profiles import Quantity, locate
from mlejax.fitting.result import Fit
from mlejax.inference.wald import covariance, critical_value
from mlejax.plot.slices import estimates_of, loglik_at, surface
from mlejax.plot.style import (
    BLUE,
    GREY,
    INK,
    VERMILION,
    Axes,
    axes,
    caution_of,
    finish,
    require_fit,
    series,
    short,
)
from mlejax.solving.solution import WITHOUT_ESTIMATES, Outcome, select

_POINTS = 81


def profile(
    fit: Fit,
    quantity: Quantity | None = None,
    values: Any = None,
    *,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The profile log-likelihood, with the estimate, the cut-off and the Wald parabola.

    Args:
        fit: Its other parameters are maximised over at each value.
        quantity: One of its `names`, or a function of its `params`. It may be left out if there is one name.
        values: Where to find it, or the two ends of a range. By default they span the 99.5% interval.
        level: The coverage of the interval that the cut-off gives.
        ax: Where to draw. The default is a new figure.
    """
    (quantity,) = quantities_of(fit, quantity)
    z = critical_value(level)
    curve = fit.profile(quantity, _spread(values), points=_POINTS)
    inference, _, (target,) = locate(fit.model, fit._plain, quantity)
    se = inference.estimates.se[0, target]
    is_at_wall = fit._outcome == Outcome.WALL and np.isnan(se)  # where chi-square theory fails

    ax, order = axes(ax), np.argsort(curve.values)
    peak = (curve.estimate, curve.maximum)
    _draw(ax, curve.values[order], curve.loglik[order], "profile", peak, se)
    if not is_at_wall:
        lower, upper = inference.limits("profile", z, np.array([target])).value[0, 0]
        ends = figures([lower, upper], upper - lower)
        label = "cut-off" if np.isnan([lower, upper]).any() else f"interval, {ends[0]} to {ends[1]}"
        _draw_cut_off(ax, curve.maximum - z**2 / 2, f"{percent(level)} {label}")
    name = short(curve.name)
    return finish(ax, name, _height(fit), f"Profile likelihood of {name}", _caution(fit))


def loglik(
    fit: Fit, name: str | None = None, values: Any = None, *, level: float = 0.95, ax: Axes | None = None
) -> Axes:
    """Like `profile`, but with the other parameters held at their estimates. It needs no maximum."""
    (name,) = names_of(fit, name)
    position, z = fit.names.index(name), critical_value(level)
    estimate, is_regular = estimates_of(fit)[position], fit._outcome == Outcome.INTERIOR
    curvature = fit.information()[position, position] if is_regular else np.nan
    se = curvature**-0.5 if curvature > 0 else np.nan
    if values is None:
        reach = 3.5 * se if np.isfinite(se) else abs(estimate) or 1.0
        values = np.clip([estimate - reach, estimate + reach], *fit._problem.layout.bounds[position])
    x = np.sort(np.atleast_1d(np.asarray(_spread(values, 4 * _POINTS), float)))
    if x.ndim > 1 or not len(x) or not np.isfinite(x).all():
        raise ValueError("values must be a list of finite numbers.")
    *heights, top = loglik_at(fit, [name], np.append(x, estimate)[:, None])

    ax, has_others = axes(ax), len(fit.names) > 1
    has_estimate = fit.status not in WITHOUT_ESTIMATES
    _draw(ax, x, np.array(heights), "log-likelihood", (estimate, top), se, has_estimate)
    if has_estimate and fit._outcome != Outcome.WALL:
        _draw_cut_off(
            ax, top - z**2 / 2, f"{percent(level)} cut-off" + ", were the others known" * has_others
        )
    title = f"Log-likelihood of {short(name)}" + ", with the others held at their estimates" * has_others
    return finish(ax, short(name), _height(fit), title, _caution(fit))


def contours(
    fit: Fit,
    first: Quantity | None = None,
    second: Quantity | None = None,
    *,
    levels: float | Sequence[float] = (0.5, 0.95, 0.99),
    wald: float | None = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Contours of the profile likelihood of two quantities, which are their joint confidence regions.

    Args:
        fit: Its other parameters are maximised over.
        first: As in `profile`. With `second`, it may be left out if the fit has two names.
        second: The vertical one.
        levels: The regions' coverage.
        wald: The coverage of a Wald ellipse to draw beside them, or None.
        ax: Where to draw. The default is a new figure.
    """
    pair = quantities_of(fit, first, second)
    if fit._problem.layout.size - fit._problem.conditions.is_equality.sum() < 2:
        raise ModelError("A region needs two parameters that can move apart, and this fit has fewer.")
    regions = [fit.region(pair[0], pair[1], float(level), points=90) for level in np.unique(levels)]
    inference, (x, y), targets = locate(fit.model, fit._plain, *pair)
    estimate = inference.estimates.value[0, targets]

    ax = axes(ax)
    for j, region in enumerate(regions):
        outline = np.where(np.isfinite(region.points), region.points, np.nan)
        label = f"{percent(region.level)} region" + ", which is open" * bool(np.isinf(region.points).any())
        ax.plot(*np.vstack([outline, outline[:1]]).T, linewidth=1.8, label=label, **series(j))
    if wald is not None and np.isfinite(inference.estimates.se[0, targets]).all():
        critical_value(wald)
        cov = covariance(fit._problem, inference.quantities, select(inference.with_covariance, 0))
        se, angles = np.sqrt(np.diag(cov)[targets]), np.linspace(0, 2 * np.pi, 121)
        lag = np.arccos(np.clip(cov[targets[0], targets[1]] / (se.prod() or np.inf), -1, 1))
        reach = math.sqrt(-2 * math.log1p(-wald)) * se[:, None] * np.cos([angles, angles - lag])
        label = f"{percent(wald)} Wald ellipse"
        ax.plot(*(estimate[:, None] + reach), color=INK, linestyle=":", linewidth=1.3, label=label)
    ax.plot(*estimate, "+", color=INK, markersize=10, label="estimate")
    ax.margins(0.12)
    if len(fit.names) == 2 and {x, y} == set(fit.names) and fit.df == 2:
        draw_surface(ax, fit, [x, y], np.array([ax.get_xlim(), ax.get_ylim()]))
    return finish(
        ax, short(x), short(y), "Joint confidence regions, from the profile likelihood", _caution(fit)
    )


def draw_surface(ax: Axes, fit: Fit, names: Sequence[str], box: np.ndarray) -> None:
    """Faint contours, each labelled with its fall from the top. Those double, since it steepens."""
    x, y, heights = surface(fit, names, box)
    ax.set(xlim=box[0], ylim=box[1])
    if not np.isfinite(heights).any():
        return
    top = np.fmax(
        np.nanmax(heights), loglik_at(fit, names, estimates_of(fit)[[*map(fit.names.index, names)]])
    )
    drops = top - heights
    deepest = max(np.nanquantile(drops, 0.97), 4)
    ladder = np.outer(10.0 ** np.arange(300), [1, 2, 5]).ravel()
    ladder = ladder[ladder <= deepest]
    levels = ladder[:: -(-len(ladder) // 14)]
    lines = ax.contour(x, y, np.log1p(drops), np.log1p(levels), colors=GREY, linewidths=0.5, zorder=1)
    ax.clabel(lines, fmt=lambda level: f"\N{MINUS SIGN}{np.expm1(level):.6g}", fontsize="x-small")


def quantities_of(fit: Fit, *given: Any) -> tuple[Any, ...]:
    """Those that were given, or else all the fit's names if it has just so many."""
    require_fit(fit)
    if None not in given:
        return given
    if len(fit.names) != len(given) or any(given):
        count = "one" if len(given) == 1 else "two"
        raise ModelError(f"Say which {count} of {listing(fit.names, 12)} to plot.")
    return fit.names


def names_of(fit: Fit, *given: Any) -> list[str]:
    """Likewise, where a function will not do."""
    if any(map(callable, given)):
        raise ModelError("This plot takes parameters by name. ml.plot.profile takes a function of them.")
    wanted = quantities_of(fit, *given)
    return locate(fit.model, fit._plain, *wanted)[1]


def _spread(values: Any, points: int = _POINTS) -> Any:
    return np.linspace(values[0], values[1], points) if np.shape(values) == (2,) else values


def _draw(
    ax: Axes,
    x: np.ndarray,
    heights: np.ndarray,
    label: str,
    peak: tuple[float, float],
    se: float,
    is_estimate: bool = True,
) -> None:
    estimate, top = peak
    heights = np.where(np.isfinite(heights), heights, np.nan)
    ax.plot(x, heights, color=BLUE, linewidth=2, label=label)
    if se > 0:
        ax.plot(
            x, top - ((x - estimate) / se) ** 2 / 2, color=VERMILION, linestyle="--", label="Wald parabola"
        )
    ax.plot(
        estimate,
        top,
        "o",
        color=INK,
        label=f"{'estimate' if is_estimate else 'where it stopped'}, {estimate:.5g}",
    )
    highest = np.max(heights, where=np.isfinite(heights), initial=top)
    depth = max(highest - np.min(heights, where=np.isfinite(heights), initial=top), 3)
    if np.isfinite(highest + depth):
        ax.set_ylim(highest - 1.1 * depth, highest + 0.08 * depth)
    ax.ticklabel_format(axis="y", useOffset=False)


def _draw_cut_off(ax: Axes, height: float, label: str) -> None:
    ax.axhline(height, color=INK, linestyle=":", linewidth=1.2, label=label)
    ax.set_ylim(bottom=min(ax.get_ylim()[0], height - 0.5))


def _height(fit: Fit) -> str:
    return "penalised log-likelihood" if fit._problem.conditions.penalty else "log-likelihood"


def _caution(fit: Fit) -> str:
    robust = "These limits assume the model, and ignore the robust errors" * bool(fit._inference.sandwich)
    return ". ".join(filter(None, [caution_of(fit), robust]))
