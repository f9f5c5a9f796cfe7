"""The result of a test."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mlejax.display.report import Printable, Report, frame

if TYPE_CHECKING:
    import pandas as pd

METHODS = {"lr": "Likelihood-ratio", "wald": "Wald", "score": "Score"}  # and their names in prose


@dataclass(frozen=True, repr=False, eq=False)
class HypothesisTest(Printable):
    """`p_value` is NaN where none can be trusted, and then `notes` say why."""

    hypothesis: str
    method: str
    statistic: float
    df: int  # the number of restrictions
    p_value: float
    weights: tuple[float, ...]  # of the chi-squares in the null distribution, ending with that on `df`
    notes: tuple[str, ...]

    def to_frame(self) -> "pd.DataFrame":
        """One row, so that the frames of several tests can be joined."""
        columns = ("hypothesis", "method", "statistic", "df", "p_value")
        return frame({name: [getattr(self, name)] for name in columns})

    def _report(self) -> Report:
        p_value = "< 1e-300" if self.p_value < 1e-300 else f"{self.p_value:.4g}"
        row = [f"{self.statistic:.6g}", str(self.df), "none" if math.isnan(self.p_value) else p_value]
        heading = f"{METHODS[self.method]} test of {self.hypothesis}"
        return Report([heading], ["statistic", "df", "p-value"], [row], self.notes, labels=0)
