"""The table of estimates that a fit and a derived quantity share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mlejax.display.report import Report, figures, frame
from mlejax.inference.wald import critical_value, wald_limits

if TYPE_CHECKING:
    import pandas as pd


class EstimateTable(NamedTuple):
    names: Sequence[str]
    value: np.ndarray
    se: np.ndarray

    @property
    def limits(self) -> np.ndarray:
        return wald_limits(self.value, self.se, critical_value(0.95))

    def to_frame(self) -> "pd.DataFrame":
        lower, upper = self.limits.T
        return frame(
            {"parameter": self.names, "estimate": self.value, "se": self.se, "lower": lower, "upper": upper}
        )

    def report(self, heading: Sequence[str], notes: Sequence[str]) -> Report:
        rows = [
            [name, *figures([value, se, *limits], se)]
            for name, value, se, limits in zip(self.names, self.value, self.se, self.limits, strict=True)
        ]
        return Report(heading, ["", "estimate", "std. error", "Wald 2.5%", "Wald 97.5%"], rows, notes)
