"""How simulated values are censored. A censored model does not say, since its likelihood has no need to."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlejax.errors import ModelError
from mlejax.modelling.model import Model
from mlejax.modelling.tables import Table


@dataclass(frozen=True, eq=False)
class CensoringScheme:
    """What `ml.censoring` returns. One of its fields is set."""

    at: str | np.ndarray | None = None
    random: tuple[Model, Mapping[str, Any]] | None = None
    visits: np.ndarray | None = None
    resample: bool = False

    def rows(self, table: Table) -> int | None:
        """If it has an entry for each."""
        at = table[self.at].values if isinstance(self.at, str) else self.at
        if at is not None and at.ndim:
            return len(at)
        return len(self.visits) if self.visits is not None and self.visits.ndim == 2 else None


def censoring(at: Any = None, *, visits: Any = None, resample: bool = False) -> CensoringScheme:
    """A `generator=` for simulating a censored model. Give one of the arguments.

    Args:
        at: Where values are censored: a number, the name of a column, an array with one for each row, or
            `(model, params)` to draw them at random. An infinite one censors nothing.
        visits: The times at which all rows are inspected, or a matrix with a row of them for each, in which
            NaN is no visit. Each value is known only to lie between two.
        resample: Draws the censoring times from the reverse Kaplan-Meier estimate of the data's own.
    """
    if (at is not None) + (visits is not None) + bool(resample) != 1:
        raise ModelError("ml.censoring takes one of at=, visits= and resample=True.")
    if resample:
        return CensoringScheme(resample=True)
    if visits is not None:
        times = np.atleast_1d(
            _numbers("visits", visits, "a list of times, or a matrix with a row of them", 2)
        )
        return CensoringScheme(visits=times)
    if isinstance(at, str):
        return CensoringScheme(at=at)
    if isinstance(at, tuple) and len(at) == 2 and isinstance(at[0], Model):
        return CensoringScheme(random=at)
    times = _numbers("at", at, "a number, a column's name, a time for each row, or (model, params)", 1)
    if np.isnan(times).any():
        raise ModelError("at has a missing time. Use inf for a row that is never right-censored.")
    return CensoringScheme(at=times)


def _numbers(option: str, given: Any, forms: str, most_axes: int) -> np.ndarray:
    try:
        numbers = np.array(given, float)
    except (TypeError, ValueError):
        numbers = np.zeros(0)
    if not numbers.size or numbers.ndim > most_axes or np.isnan(numbers).all():
        raise ModelError(f"{option} must be {forms}.")
    return numbers
