"""A model of the counts in a histogram."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.compose.building import call, made_from, require_single, with_response
from mlejax.compose.distribution import log_between
from mlejax.compose.ends import UPPER, Columns, End, UpperEnd, column_name, ordered_support, values_within
from mlejax.compose.integrals import Density, require_support
from mlejax.errors import DataError, ModelError
from mlejax.modelling.domains import Integers
from mlejax.modelling.layout import Values
from mlejax.modelling.model import ColumnRule, Model, Observation
from mlejax.modelling.tables import Table
from mlejax.special.logs import times_log

COUNTS = "(counts)"
_TYPICAL_VALUES = 2_000
_EDGE_ROUNDING = 1e-6  # of a bin's width


def binned(model: Model, *, upper: str, counts: str) -> Model:
    """The model of a histogram, with a row for each bin, given that its values lie in the range it spans.

    Rows with the same covariates are one histogram, whose bins must meet with no gap or overlap.

    Args:
        model: A continuous one. Its response's column holds the lower edges.
        upper: The column of upper edges. A missing or infinite edge is open.
        counts: The column of counts.
    """
    require_single(model)
    if model.observation:
        raise ModelError(f"{model.name} is already censored or binned, and cannot be binned as well.")
    return _binned(model).columns(
        **{UPPER: column_name("upper", upper), COUNTS: column_name("counts", counts)}
    )


@dataclass(frozen=True)
class Binning(Observation):
    def applied_to(self, latent: Model) -> Model:
        return _binned(latent)


def _binned(model: Model) -> Model:
    if isinstance(ordered_support(model, "ml.binned"), Integers):
        raise ModelError(
            "ml.binned is for a continuous response. Fit a table of counts with frequencies=, and with "
            "ml.censored(model, upper=...) if its rows are ranges."
        )
    if not (model.logcdf and model.logsf):
        require_support(model)
    response = model.response
    assert response

    def logpdf(values: Values) -> jax.Array:
        lower, upper = jnp.broadcast_arrays(values[response], values[UPPER])
        Density.of(model, values, lower).require_independent_rows("ml.binned")
        if covariates := _covariates(
            {name: values[name] for name in model.column_names if name in values}, response
        ):
            which = _histograms(jnp, covariates)
            first = jax.ops.segment_min(lower, which, len(which))[which]
            last = jax.ops.segment_max(upper, which, len(which))[which]
        else:
            first, last = lower.min(), upper.max()
        share = log_between(model, lower, upper, values) - log_between(model, first, last, values)
        return times_log(jnp.asarray(values[COUNTS], float), share)

    def start(columns: Values) -> Any:
        counts = columns[COUNTS]
        repeats = np.ceil(counts * (_TYPICAL_VALUES / counts.sum())).astype(int)
        rows = np.repeat(np.arange(len(counts)), repeats)
        columns = {name: x[rows] if x.ndim else x for name, x in columns.items()}
        shares = np.concatenate([(np.arange(count) + 0.5) / count for count in repeats])
        x = values_within(model, columns[response], columns[UPPER], shares)
        return call(model, "start", with_response(model, columns, x))

    return made_from(
        [model],
        f"binned {model.name}",
        model.params,
        {"logpdf": logpdf, "start": model.start and start},
        column_names={UPPER: UPPER, COUNTS: COUNTS},
        codings={response: End(-math.inf), UPPER: _UpperEdge(math.inf, response)},
        column_rules={
            COUNTS: ColumnRule(Integers(0, math.inf), "It counts the values in a bin, as a density does not.")
        },
        observation=Binning(model, (COUNTS,), COUNTS),
    )


def histograms(columns: Columns, response: str) -> np.ndarray:
    """The number of each row's histogram."""
    covariates = _covariates(columns, response)
    return _histograms(np, covariates) if covariates else np.zeros(len(columns[response]), int)


def _covariates(columns: Mapping[str, Any], response: str) -> list[Any]:
    others = (x for name, x in columns.items() if name not in (response, UPPER, COUNTS))
    return [x.reshape(len(x), -1) for x in others if x.ndim]


def _histograms(library: ModuleType, covariates: list[Any]) -> Any:
    matrix = library.hstack(covariates)
    order = library.lexsort(matrix.T)
    ordered = matrix[order]
    is_new = library.concatenate([library.zeros(1, bool), (ordered[1:] != ordered[:-1]).any(axis=1)])
    return library.cumsum(is_new)[library.argsort(order)]


class _UpperEdge(UpperEnd):
    def check(self, columns: Columns, names: Mapping[str, str], table: Table) -> None:
        super().check(columns, names, table)
        lower, upper = columns[self.lower], columns[UPPER]
        if not lower.ndim or upper.shape != lower.shape:
            raise DataError("A histogram needs a row for each bin, with both its edges.")
        if (lower == upper).any():
            raise DataError(f"The bin has no width in {table.rows_named(lower == upper)}.")
        which = histograms(columns, self.lower)
        order = np.lexsort([upper, lower, which])
        before, after = (rows[np.diff(which[order]) == 0] for rows in (order[:-1], order[1:]))
        if not len(before):
            raise DataError(
                "Each histogram has a single bin, which says nothing of the parameters. Rows are one "
                "histogram only if all their covariates are equal. For values that were each recorded as a "
                "range, use ml.censored(model, upper=...), with frequencies= for any counts."
            )
        widths = np.minimum((upper - lower)[before], (upper - lower)[after])
        gaps = lower[after] - upper[before]
        slack = _EDGE_ROUNDING * np.where(np.isfinite(widths), widths, 0)
        for is_bad, fault in ((gaps < -slack, _OVERLAP), (gaps > slack, _GAP)):
            if is_bad.any():
                rows = np.isin(np.arange(len(lower)), [before[is_bad][0], after[is_bad][0]])
                raise DataError(f"The bins in {table.rows_named(rows)} {fault}")
        if COUNTS in columns and not columns[COUNTS].any():
            raise DataError("Every bin has the count 0, so there are no data to fit.")


_OVERLAP = (
    "overlap. Add up the counts of bins that are the same. For overlapping ranges, use "
    "ml.censored(model, upper=...) with frequencies=."
)
_GAP = "have a gap between them. If no value fell there, add that bin with a count of 0."
