"""Intervals, one above another."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mlejax.display.report import percent
from mlejax.errors import ModelError
from mlejax.fitting.result import Fit
from mlejax.plot.style import (
    GREY,
    Axes,
    axes,
    caution_of,
    chosen,
    finish,
    literal,
    marker,
    method_title,
    series,
    short,
)

if TYPE_CHECKING:
    import pandas as pd

_MOST_ROWS = 200


def forest(
    *results: Any,
    names: str | Sequence[str] | None = None,
    reference: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Estimates with their intervals. An arrow is an infinite limit.

    Args:
        results: Intervals of parameters, derived quantities or groups, or predictions. A fit stands for its
            `confint()`. Several are drawn side by side, and one mapping gives them labels.
        names: The parameters to show. All share one axis, so choose those that share a unit.
        reference: A value to mark, such as 0.
        ax: Where to draw. The default is a new figure.
    """
    is_labelled = (
        len(results) == 1 and isinstance(results[0], Mapping) and not hasattr(results[0], "to_frame")
    )
    given = list(results[0].values()) if is_labelled else results
    if not given:
        raise ModelError("forest needs intervals to draw, as in ml.plot.forest(fit.confint()).")
    tables, kinds = zip(*map(_table, given), strict=True)
    wanted = chosen(names, list(dict.fromkeys(name for table in tables for name in table["parameter"])))
    tables = tuple(table[table["parameter"].isin(wanted)] for table in tables)
    has_several = len(wanted) > 1
    row_labels = [
        [
            ", ".join(filter(None, [key, name * (has_several or not key)]))
            for key, name in table[["key", "parameter"]].values
        ]
        for table in tables
    ]
    rows = {label: k for k, label in enumerate(dict.fromkeys(label for each in row_labels for label in each))}
    if len(rows) > _MOST_ROWS:
        raise ValueError(
            f"A forest plot shows up to {_MOST_ROWS} rows, not {len(rows):,}. Choose some with names=."
        )

    numbers = np.concatenate(
        [table[["estimate", "lower", "upper"]].to_numpy(float).ravel() for table in tables]
    )
    numbers = np.append(numbers[np.isfinite(numbers)], [] if reference is None else reference)
    low, high = (numbers.min(), numbers.max()) if len(numbers) else (0.0, 0.0)
    margin = 0.08 * (high - low or abs(high) or 1.0)

    ax = axes(ax, max(2.4, 1.3 + len(rows) * (0.16 + 0.14 * len(tables))))
    labels = list(results[0]) if is_labelled else kinds
    for j, (table, own) in enumerate(zip(tables, row_labels, strict=True)):
        heights = np.array([rows[label] for label in own]) + 0.7 * ((j + 0.5) / len(tables) - 0.5)
        label = literal(short(labels[j])) if len(tables) > 1 or is_labelled else None
        _draw(ax, table, heights, (low - margin, high + margin), j, label)
    if reference is not None:
        ax.axvline(reference, color=GREY, linestyle=":", linewidth=1)
    ax.set_yticks(range(len(rows)), [literal(short(label)) for label in rows])
    ax.set(xlim=(low - 1.3 * margin, high + 1.3 * margin), ylim=(len(rows) - 0.5, -0.5))
    cautions = dict.fromkeys(caution_of(each) for each in given if _is_fit(each))
    title = f"{kinds[0] if len(set(kinds)) == 1 else 'Confidence'} intervals"
    return finish(ax, "estimate and interval", "quantity", title, ". ".join(filter(None, cautions)))


def _is_fit(result: Any) -> bool:
    return isinstance(result, Fit) or getattr(result, "result", None) == "Fit"


def _table(result: Any) -> tuple["pd.DataFrame", str]:
    """The rows, with a `key` that tells apart those of one parameter, and what kind of intervals they are."""
    source: Any = result.confint() if isinstance(result, Fit) else getattr(result, "intervals", result)
    table: Any = source.to_frame() if hasattr(source, "to_frame") else {}
    # A group's label keeps its name. The result's own column, which is later, is then such as "fit_n".
    own = {re.sub("^(fit_)+", "", str(name)): name for name in table}
    if not {"estimate", "lower", "upper"} <= own.keys():
        raise ModelError(f"forest draws fits and intervals, but was given a {type(result).__name__}.")
    keys = table.columns[: table.columns.get_loc(own.get("n", own.get("parameter", own["estimate"])))]
    rows = table[[own["estimate"], own["lower"], own["upper"]]].set_axis(
        ["estimate", "lower", "upper"], axis=1
    )
    rows["parameter"] = table[own["parameter"]] if "parameter" in own else source.name
    rows["key"] = [", ".join(f"{key} {table[key].iloc[k]}" for key in keys) for k in range(len(table))]
    if hasattr(source, "method"):
        is_robust = isinstance(result, Fit) and result._inference.sandwich
        return rows, f"{percent(source.level)} {'robust ' * bool(is_robust)}{method_title(source.method)}"
    return rows, "95% percentile" if hasattr(source, "draws") else "95% Wald"


def _draw(
    ax: Axes, table: "pd.DataFrame", heights: np.ndarray, ends: tuple[float, float], position: int, label: Any
) -> None:
    estimate, lower, upper = table[["estimate", "lower", "upper"]].to_numpy(float).T
    colour = series(position)["color"]
    start, stop = (np.clip(np.where(np.isnan(limit), estimate, limit), *ends) for limit in (lower, upper))
    ax.hlines(heights, start, stop, color=colour, linewidth=1.6)
    ax.plot(estimate, heights, marker(position), color=colour, label=label)
    for limit, end, arrow in ((lower, ends[0], "<"), (upper, ends[1], ">")):
        ax.plot(limit, heights, "|", color=colour, markersize=7)
        ax.plot(np.where(np.isinf(limit), end, np.nan), heights, arrow, color=colour)
    for k in np.flatnonzero(np.isnan(lower) | np.isnan(upper)):
        text = "no interval" if np.isnan([lower[k], upper[k]]).all() else "a limit is missing"
        place = (np.clip(np.nan_to_num(estimate[k], nan=ends[0]), *ends), heights[k])
        side = 1 if place[0] < np.mean(ends) else -1
        align = "left" if side > 0 else "right"
        ax.annotate(text, place, (7 * side, 3), textcoords="offset points", ha=align, fontsize="small")
