"""A result as plain JSON data, and back.

docs/saving.md describes the format. Every release must read every earlier version of it, so a record names
the type of each of its fields, and reading needs no knowledge of the result's class.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from mlejax.display.report import Report
from mlejax.errors import ModelError
from mlejax.modelling.frozen import FrozenMapping, frozen
from mlejax.modelling.layout import ByName
from mlejax.sharing.saved import NamedArrays, Saved

if TYPE_CHECKING:
    import pandas as pd

Record = dict[str, Any]

_STUDY = "seed replicates start methods statuses failures"
_BOOTSTRAP = "names seed replicates failed statuses cov se bias corrected draws"
# What is kept of each class, beside its table and its printed form.
_FIELDS = {
    "Fit": "status params se loglik nobs aic bic df penalty bias names cov corr messages notes",
    "Intervals": "method level endings",
    "DerivedInterval": "method level endings",
    "Derived": "name value se",
    "Prediction": "name value se lower upper level method",
    "Profile": "name estimate values loglik root maximum notes",
    "Region": "names estimate points endings level notes",
    "Trace": "params loglik",
    "Maxima": "names values loglik status",
    "HypothesisTest": "hypothesis method statistic df p_value weights notes",
    "GoodnessOfFit": "statistics p_values replicates failed seed notes",
    "Comparison": "criterion weights fits notes",
    "Bootstrap": _BOOTSTRAP,
    "DerivedBootstrap": f"{_BOOTSTRAP} value",
    "GroupFits": "names estimates se loglik status nobs",
    "GroupIntervals": "limits endings method level",
    "CoverageStudy": f"{_STUDY} names level truth targets",
    "PowerStudy": f"{_STUDY} hypothesis",
    "SampleSize": "n goal seed bounds",
}
_OWN_KEYS = ("format", "version", "written_by", "result", "types", "printed", "table")


def to_record(result: Any, attached: Mapping[str, Any] | None = None) -> Record:
    kind, fields = (result.result, result._fields) if isinstance(result, Saved) else _fields_of(result)
    for name, other in (attached or {}).items():
        if name in _OWN_KEYS or (name in fields and not isinstance(fields[name], Saved)):
            raise ValueError(f"A saved {kind} already has {name!r}, so give that result another name.")
        kind_of(other)
    fields = {**fields, **(attached or {}), "table": result.to_frame()}
    types = {name: _type_of(value) for name, value in fields.items()}
    written = {name: _WRITERS[types[name]](value) for name, value in fields.items()}
    entries = {name: _entries(value) for name, value in fields.items()}
    typed = {
        name: {"type": types[name]} | ({"entries": entries[name]} if entries.get(name) else {})
        for name in types
    }
    return {"result": kind, **written, "printed": asdict(report_of(result)), "types": typed}


def from_record(record: Record) -> Saved:
    fields = {}
    for name, about in record["types"].items():
        fields[name] = _READERS[about["type"]](record[name])
        if "entries" in about:
            fields[name] = NamedArrays(fields[name], about["entries"])
    table = fields.pop("table")
    return Saved(str(record["result"]), fields, table, Report(**record["printed"]))


def kind_of(result: Any) -> str:
    if isinstance(result, Saved):
        return result.result
    names = (each.__name__ for each in type(result).__mro__ if each.__module__.startswith("mlejax."))
    kind = next((name for name in names if name in _FIELDS), None)
    if kind is None or getattr(result, "_table", True) is None:
        raise ModelError(
            f"A result of mlejax is needed, such as a fit or a study, not a {type(result).__name__}."
        )
    return kind


def report_of(result: Any) -> Report:
    kind_of(result)
    return (result if hasattr(result, "_report") else result._table)._report()


def _fields_of(result: Any) -> tuple[str, dict[str, Any]]:
    kind = kind_of(result)
    names = _FIELDS[kind].split() + ["results"] * bool(kind.endswith("Study") and result._effort.keep)
    fields = {name: value() if callable(value := getattr(result, name)) else value for name in names}
    if kind == "Fit":
        fields = {"model": result.model.name, **fields, "robust": bool(result._inference.sandwich)}
    if kind == "Intervals":
        fields["limits"] = ByName(result._domains, result)
    if kind == "DerivedInterval":
        fields["limits"] = np.asarray(result)
    return kind, fields | ({"kind": result.kind} if kind.endswith("Bootstrap") else {})


def _type_of(value: Any) -> str:
    if hasattr(value, "to_frame"):
        return "result"
    if hasattr(value, "columns"):
        return "table"
    if isinstance(value, Mapping):
        return f"{_type_of(next(iter(value.values()), 0.0))} by name"
    if isinstance(value, np.ndarray) and value.dtype.kind != "f":
        return "array"
    is_float = isinstance(value, float | np.ndarray) or (
        isinstance(value, tuple) and any(isinstance(each, float) for each in value)
    )
    return "numbers" if is_float else "plain"


def _entries(values: Any) -> dict[str, list[Any]]:
    """Where each labelled entry, such as "mean:age", is in its parameter."""
    if isinstance(values, NamedArrays):
        return dict(values.entries)
    if not isinstance(values, ByName) or hasattr(values, "to_frame"):
        return {}
    entries = {}
    for name, domain in values._domains.items():
        is_stacked = type(values) is not ByName  # as a bootstrap's draws are, with the replicates first
        for index, label in domain.entries(name).items():
            if index:
                entries[label] = [name, [*[None] * is_stacked, *index]]
    return entries


def _write_numbers(value: Any) -> Any:
    """JSON has no NaN or infinity. These spellings are read by JavaScript's Number and Python's float."""
    numbers = np.asarray(value, float)
    if np.isfinite(numbers).all():
        return numbers.tolist()
    cases = [np.isnan(numbers), numbers == math.inf, numbers == -math.inf]
    spellings = [np.array(each, object) for each in (None, "Infinity", "-Infinity")]
    return np.select(cases, spellings, numbers.astype(object)).tolist()


def _read_numbers(value: Any) -> Any:
    return frozen(np.array(value, float))


def _write_plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_write_plain(each) for each in value]
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):
        return _write_numbers(value)
    return value if isinstance(value, bool | int | float | None) else str(value)


def _read_plain(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


def _write_table(table: "pd.DataFrame") -> list[Record]:
    """As a list, since two columns may share a name."""
    columns = []
    for name, column in table.items():
        kind = {"f": "numbers", "M": "times"}.get(column.dtype.kind, "plain")
        values = (
            _write_numbers(column)
            if kind == "numbers"
            else _write_plain(column.astype(object).where(column.notna(), None).tolist())
        )
        zone = {"zone": str(column.dtype.tz)} if hasattr(column.dtype, "tz") else {}
        columns.append({"name": _write_plain(name), "type": kind, **zone, "values": values})
    return columns


def _read_table(columns: list[Record]) -> "pd.DataFrame":
    import pandas as pd

    def read(column: Record) -> Any:
        if column["type"] != "times":
            return _read_numbers(column["values"]) if column["type"] == "numbers" else list(column["values"])
        return pd.to_datetime(column["values"], format="ISO8601", utc=True).tz_convert(column.get("zone"))

    table = pd.DataFrame(dict(enumerate(map(read, columns))))
    return table.set_axis([each["name"] for each in columns], axis=1)


def _with_mappings(codecs: dict[str, Callable[[Any], Any]], kind: Any) -> dict[str, Callable[[Any], Any]]:
    def by_name(codec: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda items: kind({str(name): codec(value) for name, value in items.items()})

    return codecs | {f"{name} by name": by_name(codec) for name, codec in codecs.items()}


_WRITERS = _with_mappings(
    {
        "plain": _write_plain,
        "numbers": _write_numbers,
        "array": lambda array: _write_plain(np.asarray(array).tolist()),
        "table": _write_table,
        "result": to_record,
    },
    dict,
)
_READERS = _with_mappings(
    {
        "plain": _read_plain,
        "numbers": _read_numbers,
        "array": frozen,
        "table": _read_table,
        "result": from_record,
    },
    FrozenMapping,
)
