"""The columns that change from one replicate to the next, as one array."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

from mlejax.modelling.layout import Values


@dataclass(frozen=True)
class Packing:
    """One column stays as it is. Several are flattened and joined, with the response first."""

    names: tuple[str, ...]
    shapes: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, names: Sequence[str], columns: Any) -> "Packing":
        return cls(tuple(names), tuple(columns[name].shape for name in names))

    def pack(self, columns: Any) -> Any:
        parts = [columns[name] for name in self.names]
        if len(parts) == 1:
            return parts[0]
        library = np if all(isinstance(part, np.ndarray) for part in parts) else jnp
        return library.concatenate([np.zeros(0), *(part.ravel() for part in parts)])

    def unpack(self, packed: Any) -> Values:
        """Any leading axes are kept."""
        if len(self.names) == 1 or packed is None:
            return dict.fromkeys(self.names, packed)
        columns, first = {}, 0
        for name, shape in zip(self.names, self.shapes, strict=True):
            last = first + math.prod(shape)
            columns[name], first = packed[..., first:last].reshape(packed.shape[:-1] + shape), last
        return columns
