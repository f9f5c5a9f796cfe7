"""Intervals, one above another."""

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
    tables = [_table(each) for each in given]
    wanted = chosen(names, list(dict.fromkeys(name for table in tables for name in table["parameter"])))
    tables = [table[table["parameter"].isin(wanted)] for table in tables]
    row_labels = [_row_labels(table) for table in tables]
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
    kinds = [_kind(table) for table in tables]
    labels = list(results[0]) if is_labelled else kinds
    for j, (table, own) in enumerate(zip(tables, row_labels, strict=True)):
        heights = np.array([rows[label] for label in own]) + 0.7 * ((j + 0.5) / len(tables) - 0.5)
        label = literal(short(labels[j])) if len(tables) > 1 or is_labelled else None
        _draw(ax, table, heights, (low - margin, high + margin), j, label)
    if reference is not None:
        ax.axvline(reference, color=GREY, linestyle=":", linewidth=1)
    ax.set_yticks(range(len(rows)), [literal(short(label)) for label in rows])
    ax.set(xlim=(low - 1.3 * margin, high + 1.3 * margin), ylim=(len(rows) - 0.5, -0.5))
    cautions = dict.fromkeys(caution_of(each) for each in given if isinstance(each, Fit))
    title = f"{kinds[0] if len(set(kinds)) == 1 else 'Confidence'} intervals"
    return finish(ax, "estimate and interval", "quantity", title, ". ".join(filter(None, cautions)))


def _table(result: Any) -> "pd.DataFrame":
    source: Any = result.confint() if isinstance(result, Fit) else result
    table = source.to_frame() if hasattr(source, "to_frame") else None
    if table is None or not {"estimate", "lower", "upper"} <= set(table.columns):
        raise ModelError(f"forest draws fits and intervals, but was given a {type(result).__name__}.")
    if "parameter" not in table:
        table = table.assign(parameter=source.name, method=source.method, level=source.level)
    return table


def _row_labels(table: "pd.DataFrame") -> list[str]:
    """From the columns before the estimate, such as a group's, that tell the rows apart."""
    keys = [
        name for name in table.columns[: table.columns.get_loc("estimate")] if name not in ("n", "parameter")
    ]
    is_needed = not keys or table["parameter"].nunique() > 1
    return [
        ", ".join([*(f"{key} {row[key]}" for key in keys), *[row["parameter"]] * is_needed])
        for row in table.to_dict("records")
    ]


def _kind(table: "pd.DataFrame") -> str:
    if "method" in table and len(table):
        return f"{percent(table['level'].iloc[0])} {method_title(table['method'].iloc[0])}"
    return "95% percentile" if "bias" in table else "95% Wald"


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
