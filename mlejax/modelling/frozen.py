"""Values that users are handed and cannot change."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

V = TypeVar("V")


class FrozenMapping(Mapping[str, V]):
    """Unlike a mapping proxy, it can be copied and pickled."""

    def __init__(self, items: Mapping[str, V]) -> None:
        self._items = dict(items)

    def __getitem__(self, name: str) -> V:
        return self._items[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __or__(self, other: Mapping[str, V]) -> dict[str, V]:
        return {**self, **other}

    def __repr__(self) -> str:
        return repr(self._items)


def frozen(values: Any) -> Any:
    """A NumPy scalar, or a read-only array."""
    array = np.array(values)
    array.flags.writeable = False
    return array[()]
