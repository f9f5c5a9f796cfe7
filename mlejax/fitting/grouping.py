"""Which group each of a table's rows is in, and what the groups are called."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mlejax.errors import DataError, listing
from mlejax.modelling.tables import Table, common_length, rows_named

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Grouping:
    """Groups are numbered in the order of their labels."""

    numbers: np.ndarray  # of each row's group, or -1 where a label is missing
    labels: "pd.DataFrame"  # a row for each group, in the names and types that the user gave

    @classmethod
    def of(cls, table: Table, by: Any, missing: str) -> "Grouping":
        import pandas as pd

        coded = {name: _coded(values, name) for name, values in _columns(table, by).items()}
        numbers = np.zeros(common_length({name: codes for name, (codes, _) in coded.items()}) or 0, int)
        for name, (codes, _) in coded.items():
            if missing != "drop" and (codes < 0).any():
                raise DataError(
                    f"The group label {name!r} is missing in {rows_named(codes < 0)}. Correct such rows, or "
                    'leave them out with missing="drop".'
                )
        has_label = np.all([codes >= 0 for codes, _ in coded.values()], axis=0)
        rows = np.flatnonzero(has_label)
        if not len(rows):
            raise DataError("No row has a group label, so there are no data to fit.")
        for codes, levels in coded.values():
            combined = numbers[rows] * len(levels) + codes[rows]
            _, firsts, numbers[rows] = np.unique(combined, return_index=True, return_inverse=True)
        numbers[~has_label] = -1
        labels = {name: levels.take(codes[rows[firsts]]) for name, (codes, levels) in coded.items()}
        return cls(numbers, pd.DataFrame(labels))

    @cached_property
    def keys(self) -> list[Any]:
        """A label for each group, or a tuple of them if there are several columns."""
        return self._index.tolist()

    def number_of(self, key: Any) -> int:
        import pandas as pd

        parts = key if isinstance(key, tuple) and self._index.nlevels > 1 else (key,)
        if len(parts) == self._index.nlevels:
            try:
                exact = tuple(
                    pd.Timestamp(part) if pd.api.types.is_datetime64_dtype(dtype) else part
                    for part, dtype in zip(parts, self.labels.dtypes, strict=True)
                )
                number = self._index.get_loc(exact if len(exact) > 1 else exact[0])
                if isinstance(number, int | np.integer):
                    return int(number)
            except (KeyError, TypeError, ValueError, pd.errors.InvalidIndexError):
                pass
        raise KeyError(f"There is no group {key!r}. The groups are {listing(map(repr, self.keys), 4)}.")

    def named(self, numbers: np.ndarray, most: int = 4) -> str:
        """Some of the groups, as prose."""
        keys = (self.keys[number] for number in numbers)
        return listing((f"({', '.join(map(str, k))})" if isinstance(k, tuple) else k for k in keys), most)

    def frame(self, each: int, columns: Mapping[str, Any]) -> "pd.DataFrame":
        """The labels, in `each` rows for a group, and then these columns. A label's column keeps its name."""
        table = self.labels.take(np.repeat(np.arange(len(self.labels)), each)).reset_index(drop=True)
        for name, values in columns.items():
            while name in table:
                name = f"fit_{name}"
            table[name] = values
        return table

    @cached_property
    def _index(self) -> "pd.Index":
        return self.labels.set_index(list(self.labels)).index


def _columns(table: Table, by: Any) -> dict[Any, Any]:
    if isinstance(by, list | tuple) and not by:
        raise DataError("by is empty. Give a column's name, a list of names, or a label for each row.")
    names = [by] if isinstance(by, str) else by
    # Labels repeat, unless each row is a group. Names do not, and at least one is spelt right.
    is_text = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    if is_text and len(set(names)) == len(names) and (len(names) == 1 or any(n in table for n in names)):
        for name in names:
            if name not in table:
                raise DataError(table.lacks(name))
        return {name: table.columns[name] for name in names}
    for column, name in ((next(iter(table.columns.values()), None), ""), (by, "by")):
        table.require_same_order(column, name)
    name = getattr(by, "name", None)
    return {name if isinstance(name, str) and name else "group": by}


def _native(values: Any) -> Any:
    import narwhals

    return narwhals.to_native(values, pass_through=True)


def _coded(values: Any, name: Any) -> tuple[np.ndarray, "pd.Index"]:
    """Each row's position among the sorted labels, or -1 for none, and those labels."""
    import narwhals
    import pandas as pd

    values = _native(values)
    if type(values).__module__.startswith("pyarrow") and not hasattr(values, "chunks"):
        import pyarrow

        values = pyarrow.chunked_array([values])
    series = narwhals.from_native(values, series_only=True, pass_through=True)
    present: Any = slice(None)
    if isinstance(series, narwhals.Series) and not isinstance(values, pd.Series):
        # Beside a null, long whole numbers would become floats, and some of them equal.
        present, known = ~series.is_null().to_numpy(), series.drop_nulls()
        try:
            labels = known.to_pandas()
        except ImportError:  # polars needs pyarrow for that
            labels = pd.Series(known.to_list())
    elif isinstance(values, Mapping | set) or np.ndim(values := _as_array(values)) != 1:
        raise DataError(
            f"{name!r} must have one label for each row. To group by several columns, list their names."
        )
    else:
        labels = pd.Series(values)
    codes = np.full(len(values), -1)
    try:
        codes[present], levels = labels.factorize(sort=True)
    except TypeError as error:
        raise DataError(f"The labels in {name!r} cannot be sorted into groups: {error}.") from None
    return codes, levels


def _as_array(values: Any) -> Any:
    """A list goes through pandas, since NumPy would turn a NaN among words into the word "nan"."""
    import pandas as pd

    if isinstance(values, list | tuple):
        is_nested = bool(values) and not isinstance(values[0], tuple) and np.ndim(values[0]) > 0
        if is_nested:
            return None
        has_gaps = any(item is None for item in values)
        return pd.Series(values, dtype=object).convert_dtypes() if has_gaps else pd.Series(values)
    return values if hasattr(values, "factorize") or np.ma.isMaskedArray(values) else np.asarray(values)
