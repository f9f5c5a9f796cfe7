"""Tabulating the density of each distinct row, or saying why that cannot be done."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np

from mlejax.errors import DataError, ModelError
from mlejax.likelihood.problem import Problem
from mlejax.modelling.domains import Integers
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model
from mlejax.simulation.rows import RowDensities, row_densities
from mlejax.variates.cells import MOST_CELLS, Cells, TooManyCellsError
from mlejax.variates.table import NotNormalisedError, QuantileTable, normalised_cells, tabulate

_MOST_CONTINUOUS_ROWS = 20_000
_MOST_DISCRETE_ROWS = 200_000
_GIVE_A_SAMPLER = "Give the model a sample function; ml.variates has the usual distributions."


class NeedsSamplerError(ModelError):
    """The model may be sound, but its rows cannot be tabulated."""


class Tabulation(NamedTuple):
    rows: RowDensities
    classes: np.ndarray  # the number of each row's density
    cells: Cells
    table: QuantileTable


def tabulate_rows(model: Model, problem: Problem, rows: int, params: Values, refusal: str) -> Tabulation:
    """`refusal` opens each error's message, by saying what cannot be done."""
    if model.support is None:
        raise NeedsSamplerError(
            f"{refusal}: the model needs a support, such as support=ml.real() or ml.integers(), or a sample "
            "function."
        )
    densities = row_densities(model, problem, rows, params)
    if densities is None:
        raise NeedsSamplerError(
            f"{refusal} from the density alone. That needs a response of one number for each row, and logpdf "
            f"to return one term for each row, not their sum. {_GIVE_A_SAMPLER}"
        )

    def require_independence(first: Any, second: Any) -> None:
        if not (densities.are_independent(first, second) if model.independent is None else model.independent):
            raise NeedsSamplerError(
                f"{refusal} row by row. The rows are not independent: a term of logpdf depends on the "
                f"response in other rows. {_GIVE_A_SAMPLER}"
            )

    probes, probe_terms = densities.likely_probes()
    require_independence(probes[0], probes[:2][-1])

    classes = densities.classes(probe_terms)
    examples = np.unique(classes, return_index=True)[1]
    most = _MOST_DISCRETE_ROWS if isinstance(model.support, Integers) else _MOST_CONTINUOUS_ROWS
    if len(examples) > most:
        raise DataError(
            f"{refusal} from the density alone. The data have {len(examples):,} distinct rows, and at most "
            f"{most:,} can be tabulated. {_GIVE_A_SAMPLER}"
        )
    family = densities.densities(classes)
    try:
        cells = normalised_cells(family, densities.landmarks(examples))
    except TooManyCellsError:
        raise NeedsSamplerError(
            f"{refusal} from the density alone. Its table would have over {MOST_CELLS:,} cells. "
            f"{_GIVE_A_SAMPLER}"
        ) from None
    except NotNormalisedError as error:
        cause = _not_normalised(model, error.integral, examples[error.which], len(examples))
        raise ModelError(f"{refusal}: {cause}") from None
    table = tabulate(family, cells, classes)
    # The probes may all have had no density. Real draws cannot.
    require_independence(*(np.asarray(_quantile(table, np.full(rows, share))) for share in (0.3, 0.8)))
    return Tabulation(densities, classes, cells, table)


_quantile = jax.jit(QuantileTable.quantile)


def _not_normalised(model: Model, integral: float, row: int, distinct_rows: int) -> str:
    verb = "sums" if isinstance(model.support, Integers) else "integrates"
    where = f" in row {row}" if distinct_rows > 1 else ""
    total = f"{integral:.6g}" if math.isfinite(integral) and integral < 1e100 else "infinity"
    return (
        f"over {model.response} in {model.support}, exp(logpdf) {verb} to {total}{where}, not 1. Check that "
        "logpdf returns the log of a density, with all its constants, that the support is right, and that "
        f"{model.response!r} is the response. The term of a censored or weighted row is not a density. If "
        "rows depend on each other, say independent=False and give a sample function."
    )
