"""Users' tables, whichever library made them, as NumPy columns."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mlejax.devices import aligned_copy
from mlejax.errors import DataError, listing, suggestion

_MOST_CODES = 5  # numbers written as text that can pass for the names of levels
_MOST_PLACES = 5
_PLAIN_LEVELS = ("string", "integer", "floating", "boolean", "mixed-integer-float", "empty")


class Column(NamedTuple):
    """Missing numbers are NaN, and missing text is None."""

    values: np.ndarray
    levels: tuple[Any, ...] | None = None  # of a categorical column
    is_ordered: bool = False  # someone chose the levels' order

    @property
    def is_text(self) -> bool:
        return self.values.dtype == object

    @property
    def is_missing(self) -> np.ndarray:
        if self.is_text:
            return np.equal(self.values, np.array(None))
        return self.values != self.values

    def copied(self) -> "Column":
        return self._replace(values=self.values.copy())

    def written(self) -> Any:
        """In a form that `read_column` reads as this."""
        if self.levels is None:
            return self.values.copy()
        import pandas as pd

        return pd.Categorical(self.values, self.levels if self.is_ordered else None, self.is_ordered)

    def levels_in_use(self) -> list[Any]:
        import pandas as pd

        found = {level for level in pd.unique(self.values.ravel()).tolist() if not pd.isna(level)}
        if self.levels and self.is_ordered:
            return [level for level in self.levels if level in found]
        return sorted(found, key=lambda level: (isinstance(level, str), level))


@dataclass(frozen=True)
class Table:
    """Some rows of the user's columns. Messages number them as the user does."""

    columns: dict[Any, Any]  # each is replaced by its `Column` when it is first read
    kept: np.ndarray | None = None  # their positions, or None for all
    places: Callable[[list[int]], list[str]] | None = None  # of rows in a file, such as "line 7"
    _index: list[Any] = field(default_factory=list)  # that of the first pandas column to be read

    @classmethod
    def of(cls, data: Any, required: list[str]) -> "Table":
        """`required` names the columns that a bare array, or no data at all, would have to fill."""
        return data if isinstance(data, Table) else cls(dict(_columns(data, required)))

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __iter__(self) -> Iterator[Any]:
        return iter(self.columns)

    def __getitem__(self, name: str) -> Column:
        if name not in self:
            raise DataError(self.lacks(name))
        self.require_same_order(self.columns[name], name)
        self.columns[name] = read_column(self.columns[name], name)
        return self.fitted_to_rows(self.columns[name], name)

    def require_same_order(self, values: Any, name: str) -> None:
        """pandas would match a Series to the rows by its index, and so its users do not look at the order."""
        native = values.to_native() if hasattr(values, "to_native") else values
        index: Any = getattr(native, "index", None)
        if not hasattr(index, "equals"):
            return
        self._index[:] = self._index or [index]
        (first,) = self._index
        if len(first) == len(index) and not index.equals(first) and index.isin(first).all():
            raise DataError(
                f"{name!r} has the same pandas index as the other data, but in another order. Put them in "
                "one table to match them by index, or use .to_numpy() to match them by position."
            )

    def fitted_to_rows(self, column: Column, name: str) -> Column:
        if self.kept is None or not column.values.ndim:
            return column
        if len(column.values) <= self.kept[-1]:
            raise DataError(f"Column {name!r} has only {len(column.values)} rows, fewer than the data.")
        return column._replace(values=column.values[self.kept])

    def only(self, chosen: np.ndarray) -> "Table":
        positions = np.flatnonzero(chosen) if self.kept is None else self.kept[chosen]
        return self if chosen.all() else replace(self, kept=positions)

    def lacks(self, name: str) -> str:
        have = listing(map(repr, self), 12) or "none"
        return f"The data have no column {name!r}; they have {have}.{suggestion(name, self)}"

    def rows_named(self, mask: np.ndarray) -> str:
        if self.places is None:
            return rows_named(mask, self.kept)
        rows = np.flatnonzero(in_any_entry(mask))
        rows = rows if self.kept is None else self.kept[rows]
        named = rows[:_MOST_PLACES].tolist()
        return listing(self.places(named) + [f"{len(rows) - len(named):,} more"] * (len(rows) > len(named)))

    def require_present(self, column: Column, name: str) -> None:
        if (missing := column.is_missing).any():
            raise DataError(
                f"Column {name!r} is missing (NaN) in {self.rows_named(missing)}. Correct such rows, or let "
                'ml.fit leave them out with missing="drop".'
            )

    def refuse_numbers_as_text(self, column: Column, name: str) -> None:
        """One stray "?" turns a column of numbers into text, which a formula would take for a factor."""
        levels = column.levels_in_use()
        words = [level for level in levels if not _reads_as_number(level)]
        if len(levels) - len(words) > max(_MOST_CODES, 2 * len(words)):
            example = (words or levels)[0]
            raise DataError(
                f"Column {name!r} is mostly numbers but holds text, such as {example!r} in "
                f"{self.rows_named(column.values == example)}. Convert it to numbers, or if it is a factor, "
                "to a categorical column."
            )

    def numbers(self, column: Column, name: str) -> np.ndarray:
        """A copy in float64, which may hold NaN and infinities."""
        if column.is_text:
            items = column.values.ravel().tolist()
            texts = [position for position, item in enumerate(items) if isinstance(item, str | bytes)]
            # One stray word turns a whole column into text, and it is the one to show.
            shown = next((place for place in texts if not _reads_as_number(items[place])), texts[0])
            where = np.arange(len(items)).reshape(column.values.shape) == shown
            raise DataError(
                f"Column {name!r} holds text, such as {items[shown]!r} in {self.rows_named(where)}. "
                "Convert it to numbers, and code categories as integers."
            )
        if column.values.dtype.kind not in "biuf":
            raise DataError(
                f"Column {name!r} holds {column.values.dtype} values. Convert them to real numbers."
            )
        return aligned_copy(column.values)

    def finite_numbers(self, column: Column, name: str) -> np.ndarray:
        numbers = self.numbers(column, name)
        if not np.isfinite(numbers).all():
            self.require_present(column, name)
            where = self.rows_named(np.isinf(numbers))
            raise DataError(f"Column {name!r} is infinite in {where}. Drop or correct such rows.")
        return numbers


def rows_named(mask: np.ndarray, numbers: np.ndarray | None = None) -> str:
    """ "row 3" or "rows 3, 5 and 8", for the rows in which a mask is anywhere true."""
    rows = np.flatnonzero(in_any_entry(mask))
    rows = rows if numbers is None else numbers[rows]
    return f"{'rows' if len(rows) > 1 else 'row'} {listing(rows)} (counting from 0)"


def in_any_entry(mask: np.ndarray) -> Any:
    mask = np.atleast_1d(mask)
    return np.any(mask.reshape(len(mask), -1), axis=1)


def common_length(columns: Mapping[str, np.ndarray]) -> int | None:
    lengths = {name: len(values) for name, values in columns.items() if values.ndim}
    if len(set(lengths.values())) > 1:
        counts = listing(f"{name!r} has {length}" for name, length in lengths.items())
        raise DataError(f"The columns must have equal lengths, but {counts}.")
    return next(iter(lengths.values()), None)


def read_column(values: Any, name: str) -> Column:
    if isinstance(values, Column):
        return values
    values, levels, is_ordered = _with_levels(values)
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"Column {name!r} has rows of different lengths.") from None
    if np.ma.is_masked(values):
        array = np.ma.filled(values.astype(float), np.nan)
    if array.size == 0:
        raise DataError(f"Column {name!r} is empty: there are no data to fit.")
    if array.dtype.kind in "OUST":
        array = _from_objects(np.asarray(values, dtype=object), name)
    return Column(array, levels, is_ordered)


def _columns(data: Any, required: list[str]) -> Mapping[Any, Any]:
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


def _with_levels(values: Any) -> tuple[Any, tuple[Any, ...] | None, bool]:
    """The values, their levels if they are categorical, and whether someone chose the levels' order."""
    if isinstance(values, np.ndarray | list | tuple | Real):
        return values, None, False
    import narwhals

    series = narwhals.from_native(values, series_only=True, pass_through=True)
    is_series = isinstance(series, narwhals.Series)
    native = series.to_native() if is_series else values
    dtype: Any = getattr(native, "dtype", getattr(native, "type", None))
    if hasattr(dtype, "ordered") and hasattr(dtype, "categories"):  # pandas sorts them unless it is told
        is_ordered, levels = dtype.ordered or not dtype.categories.is_monotonic_increasing, dtype.categories
        if levels.inferred_type not in _PLAIN_LEVELS:  # such as the intervals of pandas.cut
            values, levels = getattr(native, "cat", native).rename_categories(str), map(str, levels)
        return values, tuple(levels), is_ordered
    if hasattr(getattr(dtype, "pyarrow_dtype", dtype), "index_type"):
        # Straight to NumPy, an Arrow dictionary would give a null the value of its first level.
        column = (series.to_arrow() if is_series else native).to_pandas()
        return column, tuple(column.cat.categories), column.cat.ordered
    if is_series and isinstance(series.dtype, narwhals.Enum):
        return values, tuple(series.dtype.categories), True
    return values, () if is_series and series.dtype == narwhals.Categorical else None, False


def _from_objects(objects: np.ndarray, name: str) -> np.ndarray:
    """Numbers, unless there is text among them."""
    import pandas as pd

    if pd.api.types.infer_dtype(objects.ravel(), skipna=False) == "string":
        return objects
    is_missing = pd.isna(objects)
    items = np.where(is_missing, np.nan, objects).ravel().tolist()
    kinds = set(map(type, items))
    if any(issubclass(kind, str | bytes) for kind in kinds):
        return np.where(is_missing, np.array(None), objects)
    for position, item in enumerate(items):
        if not isinstance(item, Real | np.bool_):
            if not _reads_as_number(item):
                raise DataError(
                    f"Column {name!r} holds {type(item).__name__} values. Convert them to numbers."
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
