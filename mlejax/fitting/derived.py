"""A function of a fit's parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mlejax.display.report import Printable, Report
from mlejax.fitting.estimates import EstimateTable
from mlejax.fitting.intervals import DerivedInterval, IntervalTable
from mlejax.inference.intervals import Inference
from mlejax.modelling.frozen import frozen
from mlejax.resampling.fits import Fits
from mlejax.solving.solution import Solution

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Derived(Printable):
    """Made by `Fit.derive`. It may be a scalar or an array."""

    name: str
    _messages: tuple[str, ...]
    _inference: Inference
    _others: Solution  # the search's other maxima
    _as_fits: Callable[..., Fits]

    @property
    def value(self) -> Any:
        return frozen(self._table.value.reshape(self._shape))

    @property
    def se(self) -> Any:
        """By the delta method."""
        return frozen(self._table.se.reshape(self._shape))

    def confint(
        self,
        level: float = 0.95,
        method: str | None = None,
        *,
        replicates: int | None = None,
        seed: int | None = None,
        generator: Any = None,
    ) -> DerivedInterval:
        """As `Fit.confint`. Wald's is the delta method's."""
        fits = self._as_fits(self._inference, replicates, seed, generator)
        table = IntervalTable.compute(fits, self._table.names, self._first, level, method, self._others)
        return DerivedInterval.of(table, self._shape)

    def to_frame(self) -> "pd.DataFrame":
        return self._table.to_frame()

    @property
    def _shape(self) -> tuple[int, ...]:
        return self._inference.quantities.derived[0].result_types.shape

    @property
    def _first(self) -> int:
        return len(self._inference.quantities.layout.names)

    @property
    def _table(self) -> EstimateTable:
        estimates, mine = self._inference.estimates, slice(self._first, None)
        names = self._inference.quantities.names([self.name])
        return EstimateTable(names[mine], estimates.value[0, mine], estimates.se[0, mine])

    def _report(self) -> Report:
        sandwich = self._inference.sandwich
        notes = [*self._messages, *([sandwich.describe()] if sandwich else [])]
        return self._table.report(["Derived quantity, by the delta method"], notes)


def name_of(function: object) -> str:
    name = getattr(function, "__name__", "")
    return name if name.isidentifier() else "derived"
