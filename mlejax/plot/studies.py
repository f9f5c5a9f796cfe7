"""Pictures of a coverage study."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mlejax.display.report import percent
from mlejax.errors import ModelError, listing
from mlejax.inference.wald import critical_value
from mlejax.plot.style import (
    BLUE,
    GREY,
    INK,
    PALE,
    SKY,
    VERMILION,
    Axes,
    axes,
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

_MOST_LINES = 400  # in a zip plot
_Z = critical_value(0.95)


def coverage(study: Any, names: str | Sequence[str] | None = None, *, ax: Axes | None = None) -> Axes:
    """Coverage against n, with 95% Monte Carlo bands. At a single n, a row for each parameter.

    Args:
        study: The result of `ml.coverage`, or one that was saved.
        names: The parameters to show.
        ax: Where to draw. The default is a new figure.
    """
    table = _table(study)
    table = table[table["parameter"].isin(chosen(names, study.names))]
    low, high = _monte_carlo_limits(table["coverage"], table.get("replicates", study.replicates))
    table = table.assign(
        share=100 * table["coverage"], low=100 * low, high=100 * high, row=_row_labels(table)
    )
    levels, sizes = table["level"].unique(), np.unique(table["n"])
    table["kind"] = table["method"].map(method_title) + (
        table["level"].map(lambda x: f" {percent(x)}") if len(levels) > 1 else ""
    )
    kinds, rows = list(table["kind"].unique()), list(table["row"].unique())

    ax = axes(ax, 4.2 if len(sizes) > 1 else max(2.8, 1.5 + len(rows) * (0.15 + 0.15 * len(kinds))))
    for (row, kind), own in table.sort_values("n", kind="stable").groupby(["row", "kind"], sort=False):
        j, k = kinds.index(kind), rows.index(row)
        if len(sizes) > 1:
            label = literal(short(kind) + f", {short(row)}" * (len(rows) > 1))
            ax.fill_between(
                own["n"], own["low"], own["high"], color=series(j)["color"], alpha=0.15, linewidth=0
            )
            ax.plot(own["n"], own["share"], marker=marker(k), markersize=5, label=label, **series(j))
        else:
            height, colour = k + 0.6 * ((j + 0.5) / len(kinds) - 0.5), series(j)["color"]
            is_new = literal(short(kind)) not in ax.get_legend_handles_labels()[1]
            ax.hlines([height], own["low"], own["high"], color=colour)
            ax.plot(
                own["share"],
                [height],
                marker(j),
                color=colour,
                label=literal(short(kind)) if is_new else None,
            )
    for position, level in enumerate(levels):
        line = ax.axhline if len(sizes) > 1 else ax.axvline
        line(100 * level, color=INK, linestyle=":", linewidth=1.2, label=None if position else "nominal")

    what = f" of {short(rows[0])}" * (len(rows) == 1) + f" at n = {sizes[0]:,}" * (len(sizes) == 1)
    title = f"Coverage{what}, with 95% Monte Carlo limits"
    worst = table["failed"].max()
    caution = f"Up to {100 * worst:.2g}% gave no interval, and count as misses" if worst >= 5e-4 else ""
    if len(sizes) == 1:
        ax.set_yticks(range(len(rows)), [literal(short(row)) for row in rows])
        ax.set_ylim(len(rows) - 0.5, -0.5)
        ax.margins(x=0.25)
        ax.set_xlim(*np.clip(ax.get_xlim(), -2, 102))
        return finish(ax, "coverage (%)", "quantity", title, caution)
    if sizes[-1] >= 8 * sizes[0]:
        ax.set_xscale("log")
    if len(sizes) <= 10:
        ax.set_xticks(sizes, [f"{n:,}" for n in sizes])
        ax.minorticks_off()
    return finish(ax, "sample size n", "coverage (%)", title, caution)


def zipper(
    study: Any,
    name: str | None = None,
    *,
    method: str | None = None,
    n: int | None = None,
    level: float | None = None,
    case: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A zip plot: the replicates' intervals, from those that cover most easily to those that miss by most.

    The study needs `keep=True`. Each of the other options chooses one, where it has several.
    """
    summary = _table(study)
    wanted = {"parameter": name, "method": method, "n": n, "level": level, "case": case}
    keys = {column: _one(summary, column, value) for column, value in wanted.items() if column in summary}
    own, targets = _where(study.results(), keys), _where(study.targets(), keys)
    if own.empty:
        raise ValueError(f"The study has no {keys['method']} intervals for {keys['parameter']}.")
    truth = float(targets["target"].iloc[0])
    estimate, lower, upper = own[["estimate", "lower", "upper"]].to_numpy(float).T
    grade = own["result"].astype(str).map({"covered": 0, "below": 1, "above": 1}).fillna(2).to_numpy()
    with np.errstate(all="ignore"):  # how far the truth is along the way to a limit: |z| / 1.96, for Wald's
        reach = np.nan_to_num((truth - estimate) / (np.where(truth > estimate, upper, lower) - estimate))
    order = np.lexsort([reach, grade])
    centiles = 100 * (np.arange(len(order)) + 0.5) / len(order)
    picked = np.linspace(0, len(order) - 1, min(len(order), _MOST_LINES)).round().astype(int)
    shown, centiles = order[picked], centiles[picked]
    limits = np.concatenate([lower[shown], upper[shown], [truth]])
    low, high = np.quantile(limits[np.isfinite(limits)], [0.005, 0.995])
    margin = 0.08 * (high - low or abs(truth) or 1.0)
    ends = (min(low, truth) - margin, max(high, truth) + margin)

    ax, shares = axes(ax), np.bincount(grade.astype(int), minlength=3) / len(grade)
    for code, colour, word in ((0, SKY, "cover"), (1, VERMILION, "miss")):
        rows = grade[shown] == code
        start, stop = (np.clip(limit[shown][rows], *ends) for limit in (lower, upper))
        ax.hlines(
            centiles[rows], start, stop, color=colour, linewidth=0.8, label=f"{shares[code]:.1%} {word}"
        )
    if shares[2]:
        style: dict[str, Any] = {"facecolor": PALE, "edgecolor": GREY, "hatch": "//", "linewidth": 0}
        ax.axhspan(100 * (1 - shares[2]), 100, label=f"{shares[2]:.1%} give no interval", **style)
    ax.axvline(truth, color=BLUE, linewidth=1.2, label=f"truth, {truth:.5g}")
    ax.axhline(100 * keys["level"], color=INK, linestyle=":", linewidth=1.2, label="nominal coverage")
    ax.set(xlim=ends, ylim=(0, 100))
    title = f"{percent(keys['level'])} {method_title(keys['method'])} intervals"
    title += f" in {len(own):,} replicates at n = {keys['n']:,}"
    finish(ax, short(keys["parameter"]), "centile, by distance from the truth", title)
    ax.get_legend().set_loc("lower right")  # type: ignore[union-attr]
    return ax


def _table(study: Any) -> "pd.DataFrame":
    table = study.to_frame() if hasattr(study, "to_frame") else ()
    if "coverage" not in table or not hasattr(study, "targets"):
        raise ModelError(f"This plot needs the result of ml.coverage, not a {type(study).__name__}.")
    return table


def _row_labels(table: "pd.DataFrame") -> list[str]:
    truths = [name for name in table.columns if name.startswith("true_")]
    return [
        row["parameter"] + "".join(f", {name.removeprefix('true_')} = {row[name]:.10g}" for name in truths)
        for row in table.to_dict("records")
    ]


def _monte_carlo_limits(share: Any, count: Any) -> tuple[Any, Any]:
    """Wilson's, which have a width even at 100%."""
    centre, reach = share * count + _Z**2 / 2, _Z * np.sqrt(count * share * (1 - share) + _Z**2 / 4)
    return (centre - reach) / (count + _Z**2), (centre + reach) / (count + _Z**2)


def _one(table: "pd.DataFrame", column: str, value: Any) -> Any:
    choices, option = table[column].unique().tolist(), "name" if column == "parameter" else column
    if value in choices or (value is None and len(choices) == 1):
        return choices[0] if value is None else value
    raise ValueError(f"Choose one of {listing(map(repr, choices), 12)} with {option}=.")


def _where(table: "pd.DataFrame", keys: dict[str, Any]) -> "pd.DataFrame":
    return table[
        np.all([table[column] == value for column, value in keys.items() if column in table], axis=0)
    ]
