"""Regression formulas, read by formulaic: their text, and the columns that they compute."""

import ast
import builtins
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.transforms import TRANSFORMS
from formulaic.utils.stateful_transforms import stateful_transform

from mlejax.errors import DataError, ModelError
from mlejax.modelling.domains import Labels
from mlejax.modelling.readers import Computed
from mlejax.modelling.tables import Column, Table, common_length

_QUOTED = re.compile(r"""`([^`]*)`|\bQ\(['"](.*?)['"]\)""")


@stateful_transform
def _natural_spline(x: Any, df: int = 1, knots: Any = None, _state: Any = None) -> Any:
    """It spans the same curves as R's ns."""
    if knots is None:
        knots = _state.setdefault("inner", np.quantile(x, np.linspace(0, 1, df + 1)[1:-1]).tolist())
    return TRANSFORMS["cr"](x, knots=knots, constraints="center", _state=_state.setdefault("spline", {}))


_FUNCTIONS = {"offset": lambda x: x, "ns": _natural_spline, "factor": TRANSFORMS["C"], "sqrt": np.sqrt}


def parse(text: Any) -> tuple[SimpleFormula | None, SimpleFormula]:
    """The two sides of a formula, of which the left may be absent."""
    if not isinstance(text, str):
        raise ModelError(f'A formula is text, such as "y ~ x + group", not {text!r}.')
    try:
        formula: Any = Formula(text, _context={"__formulaic_variables_available__": ["."]})
    except (FormulaicError, SyntaxError) as error:
        hint = " Random effects are not supported." * ("|" in text)
        raise ModelError(f"The formula {text!r} cannot be read: {_first_line(error)}{hint}") from None
    left, right = (None, formula) if isinstance(formula, SimpleFormula) else (formula.lhs, formula.rhs)
    if not isinstance(right, SimpleFormula) or not isinstance(left, SimpleFormula | None):
        raise ModelError(
            f"The formula {text!r} has several parts. Give each parameter its own, in formulas=."
        )
    if any(factor.expr == "." for term in right for factor in term.factors):
        raise ModelError(f"The formula {text!r} has a dot. Name the columns that it stands for.")
    return left, right


def plain_names(side: SimpleFormula) -> list[str] | None:
    """The columns, if that is all that this side has."""
    factors = [term.factors[0] for term in side if len(term.factors) == 1]
    is_plain = len(factors) == len(side) and all(map(_is_lookup, factors))
    return [factor.expr for factor in factors] if is_plain else None


@dataclass(frozen=True)
class Terms(Computed):
    """One side of a formula, which remembers the levels and knots of the first table that it meets."""

    side: SimpleFormula
    scope: Mapping[str, Any]  # the caller's variables that it names
    spec: Any = None
    learnt_from: Mapping[str, bool] | None = None  # the columns, and whether each was a factor

    @classmethod
    def of(cls, side: SimpleFormula, scope: Mapping[str, Any]) -> Self:
        words = set(re.findall(r"\w+", str(side)))
        return cls(side, {name: scope[name] for name in words if name in scope})

    def sources(self, table: Table) -> list[str]:
        if self.learnt_from is not None:
            return list(self.learnt_from)
        names = []
        for factor in (factor for term in self.side for factor in term.factors):
            known = () if _is_lookup(factor) else {*self.scope, *_FUNCTIONS, *TRANSFORMS, *vars(builtins)}
            names += [name for name in _variables(factor) if name in table or name not in known]
        return list(dict.fromkeys(names))

    def matrix(self, table: Table) -> tuple[Self, np.ndarray]:
        columns = {name: table[name] for name in self.sources(table)}
        rows = common_length({name: column.values for name, column in columns.items()})
        if rows is None:
            raise DataError(f"The formula {self.side} reads no column of the data that has rows.")
        kinds = self.learnt_from or {name: c.is_text or c.levels is not None for name, c in columns.items()}
        frame = pd.DataFrame(
            {name: _series(table, name, columns[name], kinds[name], rows) for name in columns}
        )
        # A variable that happens to be called C or log does not hide the function.
        scope = _FUNCTIONS | {
            name: item for name, item in self.scope.items() if name not in (*_FUNCTIONS, *TRANSFORMS)
        }
        with _plain_errors(self.side):
            if self.spec is None:
                matrix = self.side.get_model_matrix(frame, context=scope, output="numpy", na_action="ignore")
            else:
                matrix = self.spec.get_model_matrix(frame, context=scope)
            numbers = np.array(matrix, float)
        learnt = replace(self, spec=matrix.model_spec, learnt_from=kinds)
        for name, values in zip(learnt.names, numbers.T, strict=True):
            if not (is_finite := np.isfinite(values)).all():
                raise DataError(
                    f"{name} is {values[~is_finite][0]} in {table.rows_named(~is_finite)}. Correct such "
                    "rows, or change the formula."
                )
        return learnt, numbers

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

    @property
    def has_offset(self) -> bool:
        return any(map(_is_offset, self.side))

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
            i for term, indices in self.spec.term_indices.items() if _is_offset(term) for i in indices
        ]
        return np.isin(np.arange(len(self.names)), positions)


def _is_lookup(factor: Any) -> bool:
    return factor.eval_method.value == "lookup"


def _is_offset(term: Any) -> bool:
    return len(term.factors) == 1 and term.factors[0].expr.startswith("offset(")


def _variables(factor: Any) -> list[str]:
    """formulaic's own list leaves out those inside a spline."""
    if _is_lookup(factor):
        return [factor.expr]
    quoted = [ticked or called for ticked, called in _QUOTED.findall(factor.expr)]
    nodes = list(ast.walk(ast.parse(_QUOTED.sub("(0)", factor.expr).strip())))
    functions = {node.func for node in nodes if isinstance(node, ast.Call)}
    return quoted + [node.id for node in nodes if isinstance(node, ast.Name) and node not in functions]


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
    return values if values.dtype == bool else np.broadcast_to(table.finite_numbers(column, name), rows)


def _require_contrasts(spec: Any) -> None:
    for factor, state in spec.factor_contrasts.items():
        if len(state.levels) < 2:
            raise DataError(
                f"{factor} has only the level {state.levels[0]!r}, so it has no effect to estimate."
            )


@contextmanager
def _plain_errors(side: SimpleFormula) -> Iterator[None]:
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter(
                "error", DataMismatchWarning
            )  # formulaic would code the row as the reference
            yield
    except DataMismatchWarning as warning:
        levels = re.search(r"\{(.*)\}", str(warning))
        raise DataError(
            f"A factor in {side} has the level {levels and levels[1]}, which the model has not seen, and so "
            "has no coefficient for."
        ) from None
    except (FormulaicError, TypeError, ValueError) as error:
        hint = " A power is written **." * ("'xor'" in str(error))
        raise DataError(f"The formula {side} cannot be worked out: {_first_line(error)}{hint}") from None


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
