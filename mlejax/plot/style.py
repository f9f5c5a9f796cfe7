"""What all plots share. Series differ in their dashes or markers too, so that none needs its colour."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from mlejax.display.report import visible
from mlejax.errors import ModelError, listing, suggestion
from mlejax.fitting.result import Fit
from mlejax.solving.solution import WITHOUT_ESTIMATES, Status

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
else:
    Axes: TypeAlias = Any  # matplotlib is slow to import, so that waits for the first plot

# From Okabe and Ito's palette for colour blindness.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"
INK, GREY, PALE = "#222222", "#777777", "#D9D9D9"

_COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, INK, SKY)
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
_MARKERS = "os^DvPX*"
_LONGEST_NAME = 48


def series(position: int) -> dict[str, Any]:
    return {"color": _COLOURS[position % len(_COLOURS)], "linestyle": _DASHES[position % len(_DASHES)]}


def marker(position: int) -> str:
    return _MARKERS[position % len(_MARKERS)]


def axes(ax: Axes | None, height: float = 4.2) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(6.4, height), layout="constrained")[1]


def short(name: object) -> str:
    text = str(name)
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 16]}…{text[-15:]}"


def method_title(method: str) -> str:
    return short({"wald": "Wald", "rstar": "r*", "bca": "BCa"}.get(method, method))


def literal(text: str) -> str:
    """matplotlib reads text between dollar signs as mathematics, and hides a label that starts with _."""
    return " " * text.startswith("_") + visible(text).replace("$", r"\$")


def finish(ax: Axes, x: str, y: str, title: str, caution: str = "") -> Axes:
    ax.set_xlabel(literal(x))
    ax.set_ylabel(literal(y))
    # A name stays on one line with its value.
    wrapped = (textwrap.wrap(visible(line).replace(" = ", "\0=\0"), 60) for line in (title, caution))
    lines = [line.replace("\0", " ") for each in wrapped for line in each]
    ax.set_title("\n".join(map(literal, lines)), loc="left", fontsize="medium")
    ax.spines[["top", "right"]].set_visible(False)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small", framealpha=0.85, edgecolor="none")
    return ax


def caution_of(fit: Fit) -> str:
    """A picture is often shown without its table, so it carries the status."""
    if fit.status in WITHOUT_ESTIMATES:
        return f"Status {fit.status}: drawn where the fit stopped"
    return "" if fit.status == Status.OK else f"Status {fit.status}"


def require_fit(fit: object) -> None:
    if not isinstance(fit, Fit):
        raise ModelError(f"This plot needs the result of ml.fit, not a {type(fit).__name__}.")


def chosen(wanted: str | Sequence[str] | None, names: Sequence[str]) -> list[str]:
    """The names that were asked for. That of a vector stands for all its entries."""
    if wanted is None:
        return list(names)
    found = []
    for each in [wanted] if isinstance(wanted, str) else wanted:
        entries = [name for name in names if name == each or name.startswith((f"{each}[", f"{each}:"))]
        if not entries:
            raise ValueError(f"There is no {each!r} among {listing(names, 12)}.{suggestion(each, names)}")
        found += [each] if each in names else entries
    return list(dict.fromkeys(found))
