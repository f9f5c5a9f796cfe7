"""Users' tables and arrays, checked and copied into float64 columns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from mlejax.errors import DataError, listing, suggestion
from mlejax.modelling.domains import Integers, Interval
from mlejax.modelling.model import ColumnRule, Model


@dataclass(frozen=True)
class Data:
    """Columns by the name of the argument that takes them. A 0-d column is a constant."""

    columns: Mapping[str, np.ndarray]
    exact_types: Mapping[str, type]  # of those that arrived as integers or booleans
    rows: int | None  # None when the density closes over its data

    def with_column(self, name: str, values: Any) -> "Data":
        return replace(self, columns={**self.columns, name: values})

    def as_given(self) -> dict[str, np.ndarray]:
        return {
            name: values.astype(self.exact_types.get(name, float)) for name, values in self.columns.items()
        }


def bind(model: Model, data: Any, *, with_response: bool = True) -> Data:
    """The columns that the model reads. A simulation supplies its own response."""
    wanted = {a: column for a, column in model.column_names.items() if with_response or a != model.response}
    required = [a for a in wanted if a not in model.signature.optional or a == model.response]
    if data is not None and not model.column_names:
        raise DataError(f"Data were given, but {model.name} names no argument to take them.")
    table = _table(data, [wanted[argument] for argument in required])

    columns, exact_types = {}, {}
    for argument, column in wanted.items():
        if column in table:
            columns[argument], exact_type = _numbers(table[column], column)
            if exact_type:
                exact_types[argument] = exact_type
        elif argument in required:
            raise DataError(
                f"The data have no column {column!r}; they have {listing(map(repr, table), 12) or 'none'}."
                f"{suggestion(column, table)} To read another column use model.columns({argument}=...). "
                f"If {argument} is a parameter, give it a domain in params."
                + ("" if with_response else f" If it is the response, say response={argument!r}.")
            )
    if model.response in columns:
        columns[model.response] = np.atleast_1d(columns[model.response])
        _check_support(model, columns[model.response], wanted[model.response])
    for argument in model.column_rules.keys() & columns.keys():
        _check_rule(model.column_rules[argument], columns[argument], wanted[argument])
    if isinstance(model.support, Integers) and model.response:
        exact_types.setdefault(model.response, np.int64)
    return Data(columns, exact_types, _common_length({wanted[a]: values for a, values in columns.items()}))


def rows_named(mask: np.ndarray) -> str:
    """ "row 3" or "rows 3, 5 and 8", for the rows in which a mask is anywhere true."""
    rows = np.flatnonzero(np.atleast_1d(mask).reshape(len(np.atleast_1d(mask)), -1).any(axis=1))
    return f"{'rows' if len(rows) > 1 else 'row'} {listing(rows)} (counting from 0)"


def _table(data: Any, required: list[str]) -> Mapping[Any, Any]:
    if isinstance(data, Mapping):
        return data
    if data is None:
        if required:
            raise DataError(
                f"No data were given for {listing(map(repr, required))}. Pass a table or mapping with "
                "those columns. Any that is a parameter needs an entry in params or start."
            )
        return {}
    if isinstance(data, str | bytes) or hasattr(data, "__fspath__"):
        raise DataError("data must be a table, not a file name. Read it first, with pandas.read_csv say.")
    if isinstance(data, np.ndarray) and data.dtype.names:
        return {name: data[name] for name in data.dtype.names}
    if hasattr(data, "columns") or hasattr(data, "collect"):
        import narwhals

        try:
            return narwhals.from_native(data, eager_only=True).to_dict()
        except (TypeError, ValueError) as error:
            raise DataError(f"The table cannot be read: {error}") from None
    if len(required) != 1:
        raise DataError(
            "A bare array can fill one data argument, but the model needs "
            f"{listing(map(repr, required)) or 'none'}. Pass a table, or a mapping from names to columns."
        )
    return {required[0]: data}


def _numbers(values: Any, column: str) -> tuple[np.ndarray, type | None]:
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"Column {column!r} has rows of different lengths.") from None
    if np.ma.is_masked(values):
        array = np.ma.filled(values.astype(float), np.nan)
    if array.size == 0:
        raise DataError(f"Column {column!r} is empty: there are no data to fit.")
    if array.dtype.kind in "OUST":
        array = _from_objects(np.asarray(values, dtype=object), column)
    if array.dtype.kind not in "biuf":
        raise DataError(f"Column {column!r} holds {array.dtype} values. Convert them to real numbers.")

    numbers = np.array(array, dtype=np.float64, order="C")
    if not np.isfinite(numbers).all():
        missing = np.isnan(numbers)
        fault, where = ("missing (NaN)", missing) if missing.any() else ("infinite", np.isinf(numbers))
        raise DataError(f"Column {column!r} is {fault} in {rows_named(where)}. Drop or correct such rows.")
    return numbers, {"b": np.bool_, "i": np.int64, "u": np.int64}.get(array.dtype.kind)


def _from_objects(objects: np.ndarray, column: str) -> np.ndarray:
    items = objects.ravel().tolist()
    texts = [position for position, item in enumerate(items) if isinstance(item, str | bytes)]
    if texts:
        # One stray word turns a whole column into text, and it is the one to show.
        shown = next((position for position in texts if not _reads_as_number(items[position])), texts[0])
        where = np.arange(objects.size).reshape(objects.shape) == shown
        raise DataError(
            f"Column {column!r} holds text, such as {items[shown]!r} in {rows_named(where)}. "
            "Convert it to numbers, and code categories as integers."
        )
    for position, item in enumerate(items):
        if item is None or type(item).__name__ == "NAType":
            items[position] = np.nan
        elif not isinstance(item, Real | np.bool_):
            if not _reads_as_number(item):
                raise DataError(
                    f"Column {column!r} holds {type(item).__name__} values. Convert them to numbers."
                )
            items[position] = float(item)
    array = np.array(items).reshape(objects.shape)
    return array.astype(float) if array.dtype == object else array


def _reads_as_number(item: Any) -> bool:
    try:
        float(item)
    except (TypeError, ValueError):
        return False
    return True


def _common_length(columns: Mapping[str, np.ndarray]) -> int | None:
    lengths = {column: len(values) for column, values in columns.items() if values.ndim}
    if len(set(lengths.values())) > 1:
        counts = listing(f"{column!r} has {length}" for column, length in lengths.items())
        raise DataError(f"The columns must have equal lengths, but {counts}.")
    return next(iter(lengths.values()), None)


def _check_rule(rule: ColumnRule, values: np.ndarray, column: str) -> None:
    outside = ~rule.domain.contains(values) | (rule.excludes_zero & (values == 0))
    if outside.any():
        raise DataError(
            f"Column {column!r} is {values[outside][0]:g} in {rows_named(outside)}. {rule.reason}"
        )


def _check_support(model: Model, response: np.ndarray, column: str) -> None:
    support = model.support
    if support is None:
        return
    shape = () if isinstance(support, Integers) else support.shape
    if (shape or not isinstance(support, Integers | Interval)) and response.shape[1:] != shape:
        raise DataError(
            f"Column {column!r} has rows of shape {response.shape[1:]}, but the support is {support}."
        )
    outside = ~support.contains(response)
    if outside.any():
        raise DataError(
            f"Column {column!r} is outside the support {support} in {rows_named(outside)}: the first such "
            f"value is {response[outside][0]}. Correct the data, or widen the support."
        )
