"""Fits ranked by an information criterion."""

import math
import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mlejax.display.report import Printable, Report, frame
from mlejax.errors import FitWarning, ModelError, listing, suggestion
from mlejax.fitting.result import Fit
from mlejax.fitting.same_data import require_same_data
from mlejax.modelling.frozen import FrozenMapping
from mlejax.solving.solution import Outcome, Status

if TYPE_CHECKING:
    import pandas as pd

CRITERIA = {"aic": "AIC", "aicc": "AICc", "bic": "BIC"}


class Row(NamedTuple):
    model: str
    status: str
    loglik: float  # of the data, without any penalty
    df: float
    aic: float
    aicc: float
    bic: float
    delta: float = math.nan  # by the criterion that ranks
    weight: float = math.nan

    @classmethod
    def of(cls, name: str, fit: Fit) -> "Row":
        if not _has_maximum(fit):
            loglik = math.inf if fit._outcome == Outcome.UNBOUNDED else math.nan
            return cls(name, str(fit.status), loglik, fit.df, math.nan, math.nan, math.nan)
        spare = (fit.nobs or 0) - fit.df - 1
        aicc = fit.aic + 2 * fit.df * (fit.df + 1) / spare if spare > 0 else math.nan
        return cls(name, str(fit.status), fit.loglik + fit.penalty, fit.df, fit.aic, aicc, fit.bic)


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Printable):
    """Fits in order of merit. One that has no value of the criterion comes last, with NaN for its weight."""

    criterion: str
    fits: Mapping[str, Fit]
    notes: tuple[str, ...]
    _rows: tuple[Row, ...]

    @property
    def best(self) -> Fit:
        if math.isnan(self._rows[0].weight):
            raise ModelError(f"No fit has a value of {CRITERIA[self.criterion]}, so none is the best.")
        return self.fits[self._rows[0].model]

    @property
    def weights(self) -> Mapping[str, float]:
        return FrozenMapping({row.model: row.weight for row in self._rows})

    def to_frame(self) -> "pd.DataFrame":
        return frame(dict(zip(Row._fields, zip(*self._rows, strict=True), strict=True)))

    def _report(self) -> Report:
        name, formats = CRITERIA[self.criterion], (".4f", ".4g", ".2f", ".2f", ".2f", ".2f", ".3f")
        rows = [
            [
                *row[:2],
                *("" if math.isnan(x) else format(x, f) for x, f in zip(row[2:], formats, strict=True)),
            ]
            for row in self._rows
        ]
        columns = ["", "status", "loglik", "df", *CRITERIA.values(), f"{name} - best", "weight"]
        return Report([f"Fits in order of {name}"], columns, rows, self.notes, labels=2)


def compare(*fits: Any, criterion: str = "aic", **named: Fit) -> Comparison:
    """Ranks fits to the same data, whether or not their models are nested.

    Args:
        fits: Fits, which are named after their models, or a list of them, or a mapping from names to them.
        criterion: "aic", "aicc" or "bic". It gives the order, the differences and the weights.
        named: More fits, under these names.
    """
    if not isinstance(criterion, str) or criterion.lower() not in CRITERIA:
        raise ValueError(
            f"criterion must be one of {', '.join(map(repr, CRITERIA))}, not {criterion!r}."
            f"{suggestion(criterion, CRITERIA)}"
        )
    criterion, by_name = criterion.lower(), _by_name(fits, named)
    unchecked = require_same_data(by_name, "compare")
    rows = _ranked([Row.of(name, fit) for name, fit in by_name.items()], criterion)
    if cautions := _cautions(by_name, rows, criterion):
        warnings.warn(" ".join(cautions), FitWarning, stacklevel=2)
    ordered = FrozenMapping({row.model: by_name[row.model] for row in rows})
    return Comparison(criterion, ordered, (*cautions, *_notes(by_name), *unchecked), tuple(rows))


def _by_name(given: tuple[Any, ...], named: Mapping[str, Any]) -> dict[str, Any]:
    pairs = []
    for item in (*given, named):
        if isinstance(item, Mapping):
            pairs += [(str(name), fit) for name, fit in item.items()]
        else:
            pairs += [(_name_of(fit), fit) for fit in (item if isinstance(item, list | tuple) else [item])]
    if not pairs:
        raise ModelError("compare needs fits, as in ml.compare(gamma=first, weibull=second).")
    uses = Counter(name for name, _ in pairs)
    return {name if uses[name] == 1 else f"{name} #{k}": fit for k, (name, fit) in enumerate(pairs, 1)}


def _name_of(fit: Any) -> str:
    if not isinstance(fit, Fit):
        return "one argument"
    return "model" if "<" in fit.model.name else fit.model.name


def _has_maximum(fit: Fit) -> bool:
    return bool(fit._inference.solution.is_summit[0])


def _ranked(rows: list[Row], criterion: str) -> list[Row]:
    values = np.array([getattr(row, criterion) for row in rows])
    deltas = values - np.fmin.reduce(values)
    weights = np.exp(-deltas / 2) / (np.nansum(np.exp(-deltas / 2)) or 1)
    order = np.argsort(values, kind="stable")
    return [rows[k]._replace(delta=float(deltas[k]), weight=float(weights[k])) for k in order]


def _cautions(fits: Mapping[str, Fit], rows: list[Row], criterion: str) -> list[str]:
    """What is warned of, since a program that reads the weights would not see a note."""
    failed = [name for name, fit in fits.items() if not _has_maximum(fit)]
    blank = [row.model for row in rows if math.isnan(row.weight) and row.model not in failed]
    robust = [name for name, fit in fits.items() if fit._inference.sandwich]
    cautions = {
        f"No weight goes to {listing(failed)}, for which no maximum was found.": failed,
        f"No weight goes to {listing(blank)}, which has no {CRITERIA[criterion]}. AICc needs two more "
        "observations than parameters, BIC needs their number, and a lasso leaves df unknown.": blank,
        f"The criteria ignore the robust covariance of {listing(robust)}. They assume that rows are "
        "independent and the model about right, and otherwise tend to favour too large a model. fit.test "
        "allows for the covariance.": robust,
    }
    return [caution for caution, names in cautions.items() if names]


def _notes(fits: Mapping[str, Fit]) -> list[str]:
    irregular = [name for name, fit in fits.items() if _has_maximum(fit) and fit.status != Status.OK]
    penalised = [name for name, fit in fits.items() if fit._problem.conditions.penalty and not fit.bias]
    reduced = [name for name, fit in fits.items() if fit.bias]
    notes = {
        f"The criteria's theory is for regular maxima, so it is rougher for {listing(irregular)}.": irregular,
        f"For {listing(penalised)}, loglik leaves out the penalty, and df is the effective one.": penalised,
        f"For {listing(reduced)}, loglik is at Firth's estimates, and so short of its maximum.": reduced,
    }
    return [note for note, names in notes.items() if names]
