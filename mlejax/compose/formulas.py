"""The columns that a regression formula computes, by way of formulaic."""

import builtins
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from formulaic import SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.transforms import TRANSFORMS
from formulaic.utils.stateful_transforms import stateful_transform

from mlejax.compose.formula_text import (
    factors,
    first_line,
    is_lookup,
    is_offset,
    refuse_sums_of_booleans,
    variables,
)
from mlejax.errors import DataError
from mlejax.modelling.domains import Labels
from mlejax.modelling.readers import Computed
from mlejax.modelling.tables import Column, Table, common_length

_PROBE_ROWS, _MOST_KNOTS = 200, 20


@stateful_transform
def _natural_spline(x: Any, df: int = 1, knots: Any = None, _state: Any = None) -> Any:
    """It spans the same curves as R's ns."""
    if knots is None and df == 1:
        return x - _state.setdefault("centre", np.mean(x))
    if knots is None:
        knots = _state.setdefault("inner", np.quantile(x, np.linspace(0, 1, df + 1)[1:-1]).tolist())
    return TRANSFORMS["cr"](x, knots=knots, constraints="center", _state=_state.setdefault("spline", {}))


_FUNCTIONS = {"offset": lambda x: x, "ns": _natural_spline, "factor": TRANSFORMS["C"], "sqrt": np.sqrt}


@dataclass(frozen=True)
class Terms(Computed):
    """One side of a formula, which remembers the levels and knots of the first table that it meets."""

    side: SimpleFormula
    scope: Mapping[str, Any]  # the caller's variables that it names
    spec: Any = None
    learnt_from: Mapping[str, bool] | None = None  # the columns, and whether each was a factor
    first_frame: Any = None  # those columns

    @classmethod
    def of(cls, side: SimpleFormula, scope: Mapping[str, Any]) -> Self:
        code = " ".join(factor.expr for factor in factors(side) if not is_lookup(factor))
        return cls(
            side, {name: scope[name] for name in sorted(set(re.findall(r"\w+", code))) if name in scope}
        )

    def sources(self, table: Table) -> list[str]:
        if self.learnt_from is not None:
            return list(self.learnt_from)
        names = []
        for factor in factors(self.side):
            known = () if is_lookup(factor) else {*self.scope, *_FUNCTIONS, *TRANSFORMS, *vars(builtins)}
            names += [name for name in variables(factor) if name in table or name not in known]
        return list(dict.fromkeys(names))

    def matrix(self, table: Table) -> tuple[Self, np.ndarray]:
        frame, kinds = self._frame(table)
        if self.spec is None:
            self._refuse_outside_columns(frame)
            refuse_sums_of_booleans(self.side, [name for name in frame if frame[name].dtype == bool])
        elif not (self._only_looks_up or frame.equals(self.first_frame)):
            self._require_rows_apart()
        spec, numbers = self._evaluate(frame)
        learnt = self if self.spec else replace(self, spec=spec, learnt_from=kinds)
        if not (is_finite := np.isfinite(numbers)).all():
            column = is_finite.all(axis=0).argmin()
            is_bad = ~is_finite[:, column]
            raise DataError(
                f"{learnt.names[column]} is {numbers[is_bad, column][0]} in {table.rows_named(is_bad)}. "
                "Correct such rows, or change the formula."
            )
        return learnt, numbers

    def holding(self, sources: Table) -> Self:
        return replace(self, first_frame=self._frame(sources)[0]) if self.first_frame is None else self

    @property
    def basis(self) -> str:
        outside = {name: item for name, item in self.scope.items() if name not in (self.learnt_from or ())}
        if self.spec is None:
            return repr(outside)
        levels = [state.levels for state in self.spec.factor_contrasts.values()]
        return repr((outside, levels, list(self.spec.transform_state.values())))

    @property
    def _only_looks_up(self) -> bool:
        return all(is_lookup(factor) or factor.expr == "1" for factor in factors(self.side))

    def _frame(self, table: Table) -> tuple[pd.DataFrame, Mapping[str, bool]]:
        """The columns that it reads, and whether each is a factor. Any code in a term is given copies."""
        columns = {name: table[name] for name in self.sources(table)}
        rows = common_length({name: column.values for name, column in columns.items()})
        if rows is None:
            raise DataError(f"The formula {self.side} reads no column of the data that has rows.")
        kinds = self.learnt_from or {name: c.is_text or c.levels is not None for name, c in columns.items()}
        series = {name: _series(table, name, columns[name], kinds[name], rows) for name in columns}
        return pd.DataFrame(series, copy=not self._only_looks_up), kinds

    def _evaluate(self, frame: pd.DataFrame) -> tuple[Any, np.ndarray]:
        # A variable that happens to be called C or log does not hide the function.
        scope = _FUNCTIONS | {
            name: item for name, item in self.scope.items() if name not in (*_FUNCTIONS, *TRANSFORMS)
        }
        with _plain_errors(self.side):
            if self.spec is None:
                matrix = self.side.get_model_matrix(frame, context=scope, output="numpy", na_action="ignore")
            else:
                matrix = self.spec.get_model_matrix(frame, context=scope)
            return matrix.model_spec, np.asarray(matrix, float)

    def _refuse_outside_columns(self, frame: pd.DataFrame) -> None:
        """They would not follow the rows that are dropped, grouped or predicted."""
        for name in (name for factor in factors(self.side) for name in variables(factor)):
            shape = getattr(self.scope.get(name), "shape", None)  # which of NumPy itself is a function
            if name not in frame and isinstance(shape, tuple) and shape >= (max(len(frame), _MOST_KNOTS),):
                raise DataError(
                    f"The formula reads the array {name} from outside the data. Make it a column."
                )

    def _require_rows_apart(self) -> None:
        """A term such as x - x.mean() would mean something else among other rows."""
        probe = self.first_frame[:: 1 + len(self.first_frame) // _PROBE_ROWS]
        whole = self._evaluate(probe)[1]
        order = np.argsort(whole.sum(axis=1))
        for rows in (order[:1], order[-1:], order[: len(order) // 2 + 1]):
            alone, rounding = self._evaluate(probe.iloc[rows])[1], 1e-12 * np.abs(whole).max(axis=0)
            differs = ~np.isclose(alone, whole[rows], rtol=1e-9, atol=rounding).all(axis=0)
            if differs.any():
                raise DataError(
                    f"{self.names[differs.argmax()]} depends on the other rows, so it would mean something "
                    "else in new data. Use center() or scale(), which remember their constants, or write the "
                    "number in."
                )

    @property
    def names(self) -> list[str]:
        """Of the matrix's columns. A whole number is one level, whatever type of column held it."""
        return [re.sub(r"(?<=\d)\.0\]", "]", name) for name in self.spec.column_names]


class Response(Terms):
    """The left of a formula, where it is more than a column's name."""

    @property
    def labels(self) -> Labels | None:
        return tuple(self.names) if self.spec and len(self.names) > 1 else None

    def compute(self, table: Table) -> tuple[Self, Column]:
        learnt, matrix = self.matrix(table)
        return learnt, Column(matrix[:, 0] if matrix.shape[1] == 1 else matrix)


class Design(Terms):
    """The right of a formula. If it has offsets, their sum is the matrix's last column."""

    @cached_property
    def has_offset(self) -> bool:
        return any(map(is_offset, self.side))

    @property
    def labels(self) -> Labels | None:
        return self.spec and tuple(np.array(self.names, object)[~self._offsets])

    def compute(self, table: Table) -> tuple[Self, Column]:
        learnt, matrix = self.matrix(table)
        if self.spec is None:
            _require_contrasts(learnt.spec)
        if self.has_offset:
            matrix = np.column_stack([matrix[:, ~learnt._offsets], matrix[:, learnt._offsets].sum(axis=1)])
        return learnt, Column(matrix)

    @property
    def _offsets(self) -> np.ndarray:
        positions = [
            i for term, indices in self.spec.term_indices.items() if is_offset(term) for i in indices
        ]
        return np.isin(np.arange(len(self.names)), positions)


def _series(table: Table, name: str, column: Column, is_factor: bool, rows: int) -> Any:
    """The same for any library's table. Numbers are float64, in which a power cannot overflow."""
    table.require_present(column, name)
    if column.values.ndim > 1:
        raise DataError(f"Column {name!r} is a matrix. A formula takes each of its columns under a name.")
    values = np.broadcast_to(column.values, rows)
    if is_factor:
        if column.is_text and column.levels is None:
            table.refuse_numbers_as_text(column, name)
        return pd.Categorical(values, column.levels_in_use(), ordered=column.is_ordered)
    is_ready = values.dtype == bool or (values.dtype == float and np.isfinite(values).all())
    return values if is_ready else np.broadcast_to(table.finite_numbers(column, name), rows)


def _require_contrasts(spec: Any) -> None:
    for factor, state in spec.factor_contrasts.items():
        if any(isinstance(level, float) and abs(level) > 2**53 for level in state.levels):
            raise DataError(f"The levels of {factor} are too long to tell apart as numbers. Make them text.")
        if len(state.levels) < 2:
            raise DataError(
                f"{factor} has only the level {state.levels[0]!r}, so it has no effect to estimate."
            )


@contextmanager
def _plain_errors(side: SimpleFormula) -> Iterator[None]:
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            # formulaic would only warn, and code the row as the reference level.
            warnings.simplefilter("error", DataMismatchWarning)
            yield
    except DataMismatchWarning as warning:
        levels = re.search(r"\{(.*)\}", str(warning))
        raise DataError(
            f"A factor in {side} has the level {levels and levels[1]}, which the model has not seen, and so "
            "has no coefficient for."
        ) from None
    except (FormulaicError, TypeError, ValueError) as error:
        hint = " A power is written **." * ("'xor'" in str(error))
        raise DataError(f"The formula {side} cannot be worked out: {first_line(error)}{hint}") from None
