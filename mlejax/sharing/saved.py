"""A result that was read from a file."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mlejax.display.report import Printable, Report
from mlejax.errors import listing
from mlejax.modelling.frozen import FrozenMapping

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Saved(Printable):
    """Made by `ml.load`. It prints as the original did, and has its numbers under the same names."""

    result: str  # the original's class, such as "Fit"
    _fields: Mapping[str, Any]
    _frame: "pd.DataFrame"
    _printed: Report

    def to_frame(self) -> "pd.DataFrame":
        return self._frame.copy()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._fields:
            refit = " To go on from it, use ml.fit(model, data, start=saved.params)." * (self.result == "Fit")
            raise AttributeError(
                f"A saved {self.result} has {listing(self._fields, 30)}, but no {name}. It holds no model or "
                f"data.{refit}"
            )
        value = self._fields[name]
        return value.copy if isinstance(value, type(self._frame)) else value  # a study's tables are methods

    def __getitem__(self, key: Any) -> Any:
        """The limits of saved intervals."""
        if "limits" not in self._fields:
            raise TypeError(f"A saved {self.result} cannot be indexed. It has {listing(self._fields, 30)}.")
        return self._fields["limits"][key]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._fields]

    def _report(self) -> Report:
        return self._printed


class NamedArrays(FrozenMapping[Any]):
    """Values by parameter, which also answer to an entry's name. None in an index is a whole axis."""

    def __init__(self, values: Mapping[str, Any], entries: Mapping[str, Any]) -> None:
        super().__init__(values)
        self.entries = entries

    def __getitem__(self, key: str) -> Any:
        if key in self._items:
            return self._items[key]
        name, index = self.entries[key]
        return self._items[name][tuple(slice(None) if k is None else k for k in index)]
