"""Confidence intervals as users get them."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mlejax.display.report import Printable, Report, figures, frame, percent
from mlejax.errors import FitWarning, listing
from mlejax.inference.intervals import Inference, read_method, require_wald
from mlejax.inference.profile_search import Ending
from mlejax.inference.wald import critical_value
from mlejax.modelling.layout import ByName, Layout
from mlejax.resampling.fits import Fits
from mlejax.resampling.methods import METHODS
from mlejax.solving.solution import Outcome, Solution, select

if TYPE_CHECKING:
    import pandas as pd

_SIDES = ("lower", "upper")
_ENDINGS = {
    "edge": "The profile is still above the cut-off at the edge of what is possible, which is shown as {}.",
    "unbounded": "The profile stays above the cut-off for ever, so infinity is shown as {}.",
    "failed": "The profile could not be followed to {}, so NaN is shown.",
    "better_maximum": (
        "On the way to {} the profile found a higher likelihood than the fit's, so the fit is only a local "
        "maximum. Fit again from other starts."
    ),
}


def heading_of(method: str) -> str:
    return "profile-likelihood" if method == "profile" else METHODS[method].title


def ending_names(endings: np.ndarray, limits: np.ndarray) -> np.ndarray:
    cases = {
        "better_maximum": endings == Ending.BETTER_MAXIMUM,
        "inapplicable": endings == Ending.INAPPLICABLE,
        "failed": endings >= Ending.FAILED,
        "unbounded": np.isinf(limits),
        "edge": endings != Ending.CROSSED,
    }
    return np.select(list(cases.values()), list(cases), "crossed")


@dataclass(frozen=True, repr=False, eq=False)
class IntervalTable(Printable):
    """Limits for some scalars, in rows."""

    names: Sequence[str]
    estimates: np.ndarray
    limits: np.ndarray
    endings: np.ndarray
    method: str
    level: float
    notes: Sequence[str]

    @classmethod
    def compute(
        cls,
        fits: Fits,
        names: Sequence[str],
        first: int,
        level: float,
        method: str | None,
        others: Solution,
    ) -> "IntervalTable":
        """For the quantities from position `first` on. Warns of a profile that failed."""
        inference = fits.inference
        own = "wald" if inference.sandwich else "profile"
        method, z = read_method(own if method is None else method, METHODS), critical_value(level)
        if inference.sandwich and METHODS[method].trusts_model:
            require_wald([method])
        targets = first + np.arange(len(names))
        result = METHODS[method].find(fits, z, targets)
        limits, codes = (part[0] for part in result.limits)
        endings, notes = ending_names(codes, limits), list(result.notes)
        if inference.sandwich:
            notes.append(inference.sandwich.describe())
        if not inference.solution.is_summit[0]:
            notes.append("The fit found no maximum, so there are no intervals.")
        else:
            at_wall = np.isnan(inference.estimates.se[0, targets]) & (
                (inference.solution.outcome == Outcome.WALL) & (method == "profile")
            )
            for ending, note in _ENDINGS.items() if METHODS[method].follows_profile else ():
                found = np.argwhere((endings == ending) & ~at_wall[:, None])
                places = listing(f"the {_SIDES[side]} limit of {names[i]}" for i, side in found)
                notes += [note.format(places)] * len(found[:1])
            if method != "wald" and np.isnan(limits[~at_wall]).any():
                warnings.warn(" ".join(notes), FitWarning, stacklevel=3)
            if at_wall.any():
                notes.append(
                    f"Chi-square theory fails for {listing(np.array(names)[at_wall])}, where the support "
                    'meets the data. Use method="calibrated".'
                )
        if (is_apart := _has_further_piece(inference, others, targets, limits, z)).any():
            notes.append(
                f"Another maximum is within the cut-off but outside the interval for "
                f"{listing(np.array(names)[is_apart])}, so the confidence set has a further piece. "
                "See fit.maxima."
            )
        estimates = inference.estimates.value[:, targets] if result.estimates is None else result.estimates
        return cls(names, estimates[0], limits, endings, method, float(level), notes)

    def to_frame(self) -> "pd.DataFrame":
        lower, upper = self.limits.T
        columns = {"parameter": self.names, "estimate": self.estimates, "lower": lower, "upper": upper}
        endings = dict(zip(("lower_ending", "upper_ending"), self.endings.T, strict=True))
        return frame(columns | {"method": self.method, "level": self.level} | endings)

    def _report(self) -> Report:
        rows = [
            [name, *figures([estimate, lower, upper], (float(upper) - float(lower)) / 4)]
            for name, estimate, (lower, upper) in zip(self.names, self.estimates, self.limits, strict=True)
        ]
        return Report(
            [f"{percent(self.level)} {heading_of(self.method)} intervals"],
            ["", "estimate", "lower", "upper"],
            rows,
            self.notes,
        )


def _has_further_piece(
    inference: Inference, others: Solution, targets: np.ndarray, limits: np.ndarray, z: float
) -> np.ndarray:
    """Maxima of the fit's own height are left out, since they are usually the same fit under other labels."""
    drops = inference.solution.loglik[0] - others.loglik
    rivals = select(others, (drops > 1e-4) & (drops < z**2 / 2))
    if not len(rivals.loglik):
        return np.zeros(len(targets), bool)
    values = replace(inference, solution=rivals, sandwich=None).estimates.value[:, targets]
    return ((values < limits[:, 0]) | (values > limits[:, 1])).any(axis=0)


class Intervals(Printable, ByName):
    """From each parameter's name to its limits, an array of the shape `(*shape, 2)`.

    `endings` says in the same way how each limit came about.
    """

    def __init__(self, table: IntervalTable, layout: Layout) -> None:
        def by_name(fixed: Any, scalars: np.ndarray) -> dict[str, np.ndarray]:
            values = layout.with_scalars({block.name: fixed for block in layout.blocks}, scalars)
            for value in values.values():
                value.flags.writeable = False
            return values

        domains = {block.name: block.domain for block in layout.blocks}
        super().__init__(domains, by_name(np.nan, table.limits.copy()))
        self.endings = ByName(domains, by_name("fixed", table.endings.copy()))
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
    endings: np.ndarray
    method: str
    level: float

    @classmethod
    def of(cls, table: IntervalTable, shape: tuple[int, ...]) -> "DerivedInterval":
        interval = table.limits.reshape(*shape, 2).view(cls)
        interval._table, interval.method, interval.level = table, table.method, table.level
        interval.endings = table.endings.reshape(interval.shape)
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
