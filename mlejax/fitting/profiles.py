"""Profile curves and two-parameter confidence regions, as data."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mlejax.display.report import Printable, Report, frame, percent
from mlejax.errors import FitWarning, ModelError, listing, suggestion, whole_number
from mlejax.fitting.derived import name_of
from mlejax.fitting.intervals import ending_names
from mlejax.inference.curves import contour, default_values, profile_drops
from mlejax.inference.intervals import Inference
from mlejax.inference.quantities import Quantities
from mlejax.inference.wald import critical_value
from mlejax.modelling.frozen import frozen
from mlejax.modelling.model import Model
from mlejax.solving.solution import Outcome

if TYPE_CHECKING:
    import pandas as pd

Quantity = str | Callable[[Mapping[str, Any]], Any]

_MOST_POINTS = 10_000
_HIGHER = (
    "found a higher likelihood than the fit's, so the fit is only a local maximum. Fit again from there."
)


@dataclass(frozen=True, repr=False, eq=False)
class Profile(Printable):
    """The log-likelihood at each of `values`, maximised over everything else.

    It is -inf at a value that is impossible, and NaN where the fit failed.
    """

    name: str
    estimate: float
    values: np.ndarray
    loglik: np.ndarray
    maximum: float
    notes: Sequence[str]

    @classmethod
    def compute(cls, inference: Inference, name: str, target: int, values: Any, points: int) -> "Profile":
        _require_summit(inference)
        with np.errstate(all="ignore"):
            if values is None:
                values = default_values(inference, target, whole_number("points", points, 2, _MOST_POINTS))
            values = np.atleast_1d(np.array(values, float))
            if values.ndim > 1 or not 0 < len(values) <= _MOST_POINTS or not np.isfinite(values).all():
                raise ValueError(f"values must be a list of 1 to {_MOST_POINTS:,} finite numbers.")
            drops = profile_drops(inference, target, values)
        notes = []
        if failed := np.isnan(drops).sum():
            notes.append(f"The profile could not be found at {failed} of the values, so NaN is shown there.")
        if (drops < -1e-3).any():
            notes.append(f"At {name} = {values[np.nanargmin(drops)]:.6g} the profile {_HIGHER}")
        _warn(notes)
        maximum, estimate = float(inference.solution.loglik[0]), float(inference.estimates.value[0, target])
        return cls(name, estimate, frozen(values), frozen(maximum - drops), maximum, notes)

    @property
    def root(self) -> np.ndarray:
        """The signed root of twice the drop, which is a straight line where Wald intervals are exact."""
        return np.sign(self.values - self.estimate) * np.sqrt(2 * np.maximum(self.maximum - self.loglik, 0))

    def to_frame(self) -> "pd.DataFrame":
        return frame({"parameter": self.name, "value": self.values, "loglik": self.loglik, "root": self.root})

    def _report(self) -> Report:
        columns = zip(self.values, self.loglik, self.root, strict=True)
        rows = [[f"{value:.6g}", f"{loglik:.4f}", f"{root:.3f}"] for value, loglik, root in columns]
        heading = [f"Profile likelihood of {self.name}"]
        return Report(heading, [self.name, "loglik", "signed root"], rows, self.notes, labels=0)


@dataclass(frozen=True, repr=False, eq=False)
class Region(Printable):
    """The outline of a confidence region for two quantities, with everything else maximised over.

    `points` has the shape (count, 2) and runs anticlockwise. `endings` says what each point is.
    """

    names: tuple[str, str]
    estimate: np.ndarray
    points: np.ndarray
    endings: np.ndarray
    level: float
    notes: Sequence[str]

    @classmethod
    def compute(
        cls, inference: Inference, names: tuple[str, str], targets: np.ndarray, level: float, points: int
    ) -> "Region":
        _require_summit(inference)
        critical_value(level)
        count = whole_number("points", points, 4, _MOST_POINTS)
        if (
            inference.solution.outcome[0] == Outcome.WALL
            and np.isnan(inference.estimates.se[0, targets]).any()
        ):
            raise ModelError(
                "Chi-square theory gives no region for a parameter where the support meets the data."
            )
        with np.errstate(all="ignore"):
            limits = contour(inference, targets, math.sqrt(-2 * math.log1p(-level)), count)
        endings = ending_names(limits.ending, np.abs(limits.value).max(axis=1))
        notes = []
        if failed := np.count_nonzero(endings == "failed"):
            notes.append(f"The outline could not be found in {failed} directions, so NaN is shown there.")
        if (endings == "better_maximum").any():
            notes.append(f"The search for the outline {_HIGHER}")
        _warn(notes)
        notes += ["The region is open in some directions."] * bool((endings == "unbounded").any())
        estimate = frozen(inference.estimates.value[0, targets])
        return cls(names, estimate, frozen(limits.value), endings, float(level), notes)

    def to_frame(self) -> "pd.DataFrame":
        table = frame(dict(zip(self.names, self.points.T, strict=True)))
        table.insert(2, "ending", self.endings, allow_duplicates=True)
        return table

    def _report(self) -> Report:
        rows = [[end, f"{x:.6g}", f"{y:.6g}"] for end, (x, y) in zip(self.endings, self.points, strict=True)]
        heading = f"Outline of the {percent(self.level)} profile-likelihood region"
        return Report([heading], ["ending", *self.names], rows, self.notes)


def locate(model: Model, inference: Inference, *wanted: Quantity) -> tuple[Inference, list[str], np.ndarray]:
    """An inference that has these scalars among its quantities, with their names and positions."""
    layout, names = inference.fitter.problem.layout, []
    functions: dict[str, Callable[..., Any]] = {}
    for position, quantity in enumerate(wanted):
        if callable(quantity):
            name = name_of(quantity)
            name += f" {position + 1}" * (name in (*layout.names, *functions))
            functions[name] = quantity
        elif (
            name := quantity if quantity in layout.names else str(quantity).replace(" ", "")
        ) not in layout.names:
            raise ModelError(
                f"{quantity!r} is neither a function of the parameters nor one of the estimated scalars, "
                f"{listing(layout.names, 12)}.{suggestion(quantity, layout.names)}"
            )
        names.append(name)
    quantities = Quantities.of(model, layout, functions)
    if any(program.result_types.shape for program in quantities.derived):
        raise ModelError("A function to profile must return one number, not an array.")
    every = [*layout.names, *functions]
    return replace(inference, quantities=quantities), names, np.array([every.index(name) for name in names])


def _require_summit(inference: Inference) -> None:
    if not inference.solution.is_summit[0]:
        raise ModelError("This fit found no maximum, so there is nothing to measure a profile from.")


def _warn(notes: list[str]) -> None:
    if notes:
        warnings.warn(" ".join(notes), FitWarning, stacklevel=4)
