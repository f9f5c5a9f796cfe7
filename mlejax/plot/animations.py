"""The optimiser's path, one iteration to a frame."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mlejax.errors import ModelError, listing
from mlejax.fitting.result import Fit
from mlejax.modelling.layout import Values
from mlejax.plot.bins import edges, grid
from mlejax.plot.densities import draw_curve, draw_histogram, height_label, set_height
from mlejax.plot.likelihoods import draw_surface, names_of
from mlejax.plot.sample import Sample
from mlejax.plot.style import BLUE, INK, PALE, VERMILION, caution_of, finish, literal, short

if TYPE_CHECKING:
    from matplotlib.animation import FuncAnimation
    from matplotlib.figure import Figure

_MOST_FRAMES = 120
_PAUSE = 2  # seconds on the last frame, before a loop starts again
_FARTHEST = 6  # widths of the data, to which the axis is stretched to show a poor start


@dataclass(frozen=True, repr=False, eq=False)
class Animation:
    """Save it as a GIF, or leave it as the last value in a notebook's cell to play it."""

    figure: "Figure"
    iterations: tuple[int, ...]  # the one that each frame shows
    fps: float
    _draw: Callable[[int], None]

    def frame(self, position: int) -> "Figure":
        """The figure, showing this frame."""
        self._draw(self.iterations[position])
        return self.figure

    def save(self, path: str | os.PathLike[str], dpi: float = 90) -> None:
        if Path(path).suffix.lower() != ".gif":
            raise ValueError(f"An animation is saved as a GIF, so its path must end in .gif, unlike {path}.")
        if not Path(path).parent.is_dir():
            raise FileNotFoundError(f"The folder {Path(path).parent} does not exist.")
        self._movie(round(_PAUSE * self.fps)).save(Path(path), writer="pillow", dpi=dpi)

    def _repr_html_(self) -> str:
        return self._movie(0).to_jshtml(default_mode="once")

    def __repr__(self) -> str:
        return f'Animation of {len(self.iterations)} frames. Write it to a file with .save("name.gif").'

    def _movie(self, repeats: int) -> "FuncAnimation":
        from matplotlib.animation import FuncAnimation

        frames = [*self.iterations, *self.iterations[-1:] * repeats]
        draw: Any = self._draw
        return FuncAnimation(self.figure, draw, frames, interval=1000 / self.fps)


def animate_density(fit: Fit, *, bins: Any = None, part: str | None = None, fps: float = 3) -> Animation:
    """The fitted density moving onto the data, beside the falling negative log-likelihood."""
    sample = Sample.of(fit, part)
    if sample.is_censored and sample.rows_differ:
        raise ModelError("A censored regression has no one histogram to move onto. Use animate_path.")
    iterations, costs, cuts = _iterations(fit, fps), -fit.trace.loglik, edges(sample, bins)

    def params(iteration: int) -> Values:
        values = {name: np.asarray(path[iteration]) for name, path in fit.trace.params.items()}
        return fit.model.parts.own(str(part), values) if fit.model.parts else values

    reach = _FARTHEST * (cuts[-1] - cuts[0])
    wide = grid(sample, cuts[0] - reach, cuts[-1] + reach, 1024)
    at_start = sample.curves.density(wide, params(0))
    shown = [cuts[0] + 0.5 * sample.is_count, cuts[-1] - 0.5 * sample.is_count]
    shown += [wide[at_start.argmax()]] * bool(at_start.any())
    x = grid(sample, min(shown), max(shown), 1024)
    curves = {iteration: sample.curves.density(x, params(iteration)) for iteration in iterations}

    figure = _figure(9.6)
    left, right = figure.subplots(1, 2, width_ratios=[3, 2])
    set_height(left, draw_histogram(left, sample, cuts, rug=True), curves[iterations[-1]])
    curve = draw_curve(left, sample, x, curves[0], color=BLUE, label="density")
    finish(left, sample.label, height_label(sample), "", sample.caution)
    left.get_legend().set_loc("upper right")
    right.plot(costs, color=PALE)
    (trail,) = right.plot([], [], "o-", color=VERMILION, markersize=3.5)
    right.locator_params(axis="x", integer=True)
    if 0 < 30 * costs.min() < costs.max():
        right.set_yscale("log")
    finish(right, "iteration", "negative log-likelihood", "")

    def draw(iteration: int) -> None:
        curve.set_ydata(curves[iteration])
        trail.set_data(np.arange(iteration + 1), costs[: iteration + 1])

    return _animation(figure, fit, fit.names, iterations, fps, draw)


def animate_path(
    fit: Fit, first: str | None = None, second: str | None = None, *, fps: float = 3
) -> Animation:
    """The path of two parameters across the contours of the log-likelihood.

    The names may be left out if the fit has only two. Any others are held at their estimates in the contours.
    """
    names = names_of(fit, first, second)
    if names[0] == names[1]:
        raise ModelError(f"A path needs two different parameters, not {names[0]} twice.")
    iterations, positions = _iterations(fit, fps), [fit.names.index(name) for name in names]
    path = np.array([fit.trace._scalars[name] for name in names])
    se = np.nan_to_num(fit._plain.estimates.se[0, positions], posinf=0)
    low, high = (
        np.minimum(path.min(axis=1), path[:, -1] - 4 * se),
        np.maximum(path.max(axis=1), path[:, -1] + 4 * se),
    )
    margin = 0.1 * np.where(high > low, high - low, np.abs(high) + 1)

    figure = _figure(6.8)
    ax = figure.subplots()
    draw_surface(ax, fit, names, np.column_stack([low - margin, high + margin]))
    ax.plot(*path[:, 0], "s", color=INK, markerfacecolor="white", markersize=8, label="start")
    ax.plot(*path[:, -1], "+", color=INK, markersize=12, label="end")
    (trail,) = ax.plot([], [], "o-", color=BLUE, markersize=3.5, label="path")
    (point,) = ax.plot([], [], "D", color=VERMILION, markersize=7)
    title = "Contours: log-likelihood below its top" + ", with the others at their estimates" * (
        len(fit.names) > 2
    )
    finish(ax, short(names[0]), short(names[1]), title, caution_of(fit))
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small", frameon=False)

    def draw(iteration: int) -> None:
        trail.set_data(*path[:, : iteration + 1])
        point.set_data(*path[:, iteration, None])

    return _animation(figure, fit, names, iterations, fps, draw)


def _iterations(fit: Fit, fps: float) -> tuple[int, ...]:
    if not (isinstance(fps, Real) and 0.1 <= fps <= 50):
        raise ValueError(f"fps must be from 0.1 to 50 frames a second, not {fps!r}.")
    count = len(fit.trace)
    return tuple(np.linspace(0, count - 1, min(count, _MOST_FRAMES)).round().astype(int).tolist())


def _figure(width: float) -> "Figure":
    """Not pyplot's, which a notebook would show as a still as well."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, 4.4), layout="constrained")


def _animation(
    figure: "Figure",
    fit: Fit,
    names: Any,
    iterations: tuple[int, ...],
    fps: float,
    draw: Callable[[int], None],
) -> Animation:
    heading, trace = figure.suptitle("", x=0.02, ha="left", fontsize="medium"), fit.trace

    def draw_all(iteration: int) -> None:
        draw(iteration)
        values = listing((f"{short(name)} = {trace._scalars[name][iteration]:.5g}" for name in names), 5)
        cost = f"negative log-likelihood {-trace.loglik[iteration]:.7g}"
        heading.set_text(f"Iteration {iteration} of {len(trace) - 1}, {cost}\n{literal(values)}")

    draw_all(0)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # so that the axes keep still, and each frame is drawn only once
    return Animation(figure, iterations, float(fps), draw_all)
