"""A Parquet file, whose columns come with their types."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlejax.cli.files import database
from mlejax.cli.files.grid import TEXT
from mlejax.cli.files.values import Cells
from mlejax.errors import DataError

_WHOLE = {"tinyint", "smallint", "integer", "bigint", "utinyint", "usmallint", "uinteger", "ubigint"}
_NOT_SCALAR = {"list", "array", "struct", "map", "union", "blob", "variant"}


@dataclass(frozen=True)
class ParquetTable:
    columns: tuple[str, ...]
    relation: Any
    decimal: str | None

    def values(self, position: int, as_numbers: bool) -> np.ndarray:
        name, kind = self.columns[position], self.relation.types[position].id
        if kind in _NOT_SCALAR:
            raise DataError(f"Column {name!r} holds a {kind} in each row, and not one number or word.")
        is_number = kind in _WHOLE or kind in ("boolean", "float", "double")
        cast = "" if is_number else "::VARCHAR"
        cast += "::DOUBLE" * (kind == "decimal")  # by way of its digits, which rounds only once
        fetched = self.relation.project(f"#{position + 1}{cast} AS value").fetchnumpy()["value"]
        values, is_missing = np.ma.getdata(fetched), np.ma.getmaskarray(fetched)
        if values.dtype == object:
            if not as_numbers:
                return np.where(is_missing, np.array(None), values)
            texts = np.strings.strip(np.where(is_missing, "", values).astype(TEXT))
            return Cells(name, texts, lambda row: self.places([row])[0], self.decimal).values(as_numbers)
        if is_missing.any() or values.dtype.kind == "f" or int(values.max()) >= 2**63:
            return np.where(is_missing, np.nan, values.astype(np.float64))
        return values if kind == "boolean" else values.astype(np.int64)

    def places(self, rows: Sequence[int]) -> list[str]:
        return [f"row {row + 1}" for row in rows]


def read(data: bytes, decimal: str | None) -> ParquetTable:
    import duckdb

    with database.opened(data) as (connection, path):
        try:
            connection.execute(f"CREATE TABLE data AS FROM read_parquet({path}, hive_partitioning = false)")
            schema = connection.execute(f"SELECT name, num_children FROM parquet_schema({path})").fetchall()
        except duckdb.Error:
            raise DataError(
                "It starts as Parquet does, but is damaged or cut short. Save it again."
            ) from None
    relation = connection.table("data")
    if not len(relation):
        raise DataError("It has no rows of data.")
    return ParquetTable(_names(schema), relation, decimal)


def _names(schema: list[tuple[str, int | None]]) -> tuple[str, ...]:
    """Those at the top of the schema's tree. DuckDB's own table renames any that differ only by case."""
    names, nested = [], 0
    for name, children in schema[1:]:
        if not nested:
            names.append(name.strip())
        nested += (children or 0) - bool(nested)
    return tuple(names)
