"""Confidence intervals as users get them."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mlejax.display.report import Printable, Report, figures, frame, percent
from mlejax.errors import FitWarning, listing
from mlejax.inference.intervals import METHODS, Inference, read_method
from mlejax.inference.profile_search import Ending
from mlejax.inference.wald import critical_value
from mlejax.modelling.frozen import FrozenMapping

if TYPE_CHECKING:
    import pandas as pd

_SIDES = ("lower", "upper")
_ENDINGS = {
    Ending.RANGE_END: "The profile stays above the cut-off to the end of the range, which is shown as {}.",
    Ending.FAILED: "The profile could not be followed to {}, so NaN is shown.",
    Ending.BETTER_MAXIMUM: (
        "On the way to {} the profile found a higher likelihood than the fit's, so the fit is only a local "
        "maximum. Fit again from other starts."
    ),
}


@dataclass(frozen=True, repr=False, eq=False)
class IntervalTable(Printable):
    """Limits for some scalars, in rows."""

    names: Sequence[str]
    estimates: np.ndarray
    limits: np.ndarray
    method: str
    level: float
    notes: Sequence[str]

    @classmethod
    def compute(
        cls, inference: Inference, names: Sequence[str], first: int, level: float, method: str | None
    ) -> "IntervalTable":
        """For the quantities from position `first` on. Warns of a profile that failed."""
        method, z = read_method("profile" if method is None else method), critical_value(level)
        targets = first + np.arange(len(names))
        limits, endings = (part[0] for part in inference.limits(method, z, targets))
        notes = []
        if not inference.solution.is_maximum[0]:
            notes.append("The fit found no maximum, so there are no intervals.")
        elif method == "profile":
            endings = np.where(endings == Ending.UNFINISHED, Ending.FAILED, endings)
            for ending, note in _ENDINGS.items():
                found = np.argwhere(endings == ending)
                if len(found):
                    notes.append(
                        note.format(listing(f"the {_SIDES[side]} limit of {names[i]}" for i, side in found))
                    )
            if np.isnan(limits).any():
                warnings.warn(" ".join(notes), FitWarning, stacklevel=3)
        return cls(names, inference.estimates.value[0, targets], limits, method, float(level), notes)

    def to_frame(self) -> "pd.DataFrame":
        lower, upper = self.limits.T
        columns = {"parameter": self.names, "estimate": self.estimates, "lower": lower, "upper": upper}
        return frame(columns | {"method": self.method, "level": self.level})

    def _report(self) -> Report:
        rows = [
            [name, *figures([estimate, lower, upper], (float(upper) - float(lower)) / 4)]
            for name, estimate, (lower, upper) in zip(self.names, self.estimates, self.limits, strict=True)
        ]
        kind = "profile-likelihood" if self.method == "profile" else METHODS[self.method]
        return Report(
            [f"{percent(self.level)} {kind} intervals"], ["", "estimate", "lower", "upper"], rows, self.notes
        )


class Intervals(Printable, FrozenMapping[np.ndarray]):
    """From each parameter's name to its limits, an array of the shape `(*shape, 2)`."""

    def __init__(self, table: IntervalTable, by_name: Mapping[str, np.ndarray]) -> None:
        super().__init__(by_name)
        self._table, self.method, self.level = table, table.method, table.level

    def to_frame(self) -> "pd.DataFrame":
        return self._table.to_frame()

    def _report(self) -> Report:
        return self._table._report()


class DerivedInterval(np.ndarray):
    """A derived quantity's limits: an array of the shape `(*shape, 2)` that prints as a table.

    Whatever is computed from it is an ordinary array.
    """

    _table: IntervalTable | None = None
    method: str
    level: float

    @classmethod
    def of(cls, table: IntervalTable, shape: tuple[int, ...]) -> "DerivedInterval":
        interval = table.limits.reshape(*shape, 2).view(cls)
        interval._table, interval.method, interval.level = table, table.method, table.level
        interval.flags.writeable = False
        return interval

    def __array_wrap__(self, array: np.ndarray, context: Any = None, return_scalar: bool = False, /) -> Any:
        return np.asarray(array)[()]

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[index]

    def to_frame(self) -> "pd.DataFrame":
        return frame({"limit": self.ravel()}) if self._table is None else self._table.to_frame()

    def __repr__(self) -> str:
        return repr(np.asarray(self) if self._table is None else self._table)

    __str__ = __repr__

    def _repr_html_(self) -> str | None:
        return None if self._table is None else self._table._repr_html_()
