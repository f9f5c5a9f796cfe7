"""A sum over many rows, taken a block at a time.

A block's temporaries stay in the cache, where whole columns would each be as large as the data. And the same
compiled program can sum a sample of the rows, from which a start is cheap to find.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.likelihood.weighting import weighted
from mlejax.modelling.layout import Values
from mlejax.tracing.graph import Graph, Step
from mlejax.tracing.program import Array, Program, static

T = TypeVar("T")

FEWEST_ROWS = 2**15
_NUMBERS = 2**15  # in a block's widest array
_FEWEST_SAMPLED, _SAMPLED_EACH = 2**13, 100  # rows, in all and for each parameter
_KEPT = "(kept)"  # no argument has such a name
_GOLDEN = (5**0.5 - 1) / 2
# These leave each row in its place, if their results still have the axis of rows.
_ROW_BY_ROW = frozenset(
    """broadcast_in_dim concatenate convert_element_type dot_general reduce_and reduce_max reduce_min
    reduce_or reduce_prod reduce_sum slice split squeeze stack transpose unstack""".split()  # noqa: SIM905
)


def block_rows(density: Program, rows: int) -> int:
    widest = max(math.prod(slot.shape) for slot in density.graph.types) // rows
    return int(np.clip(1 << (_NUMBERS // max(widest, 1)).bit_length(), 2**9, 2**12))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Blocks:
    used: Array  # how many rows are summed: all, or else a sample that is spread through them
    whole: Graph = static()
    part: Graph = static()  # the same density, for one block

    @classmethod
    def of(cls, whole: Program, part: Program, rows: int) -> "Blocks | None":
        """If the two do the same to each row, and nothing passes from one row to another."""
        a, b = whole.graph, part.graph
        is_same = (
            whole.result_types.shape == (rows,)
            and [(step.name, step.inputs) for step in a.steps]
            == [(step.name, step.inputs) for step in b.steps]
            and repr(a.literals) == repr(b.literals)
            and all(np.array_equal(*pair) for pair in zip(whole.constants, part.constants, strict=True))
        )
        is_apart = is_same and all(_keeps_rows_apart(step, a, b, rows) for step in a.steps)
        return cls(np.int32(rows), a, b) if is_apart else None

    def sampled(self, parameters: int) -> "Blocks | None":
        count = -(-max(_FEWEST_SAMPLED, _SAMPLED_EACH * parameters) // self._size) * self._size
        return replace(self, used=np.int32(count)) if 4 * count <= self._rows else None

    def total(
        self, function: Callable[[Program, Values], T], density: Program, columns: Values, zero: T
    ) -> T:
        """The sum of `function(density, columns)` over the blocks."""
        rows, size = self._rows, self._size
        part = weighted(replace(density, graph=self.part), columns, _KEPT, size)
        long = {name: x for name, x in columns.items() if x.ndim}

        def add(number: jax.Array, total: T) -> T:
            first = jnp.minimum(number * size, rows - size)  # the last overlaps the one before
            positions = first + jnp.arange(size)

            def in_order() -> Values:
                return {name: jax.lax.dynamic_slice_in_dim(x, first, size) for name, x in long.items()}

            def spread() -> Values:
                return {name: x[self._spread(positions)] for name, x in long.items()}

            block = jax.lax.cond(self.used == rows, in_order, spread)
            kept = (positions >= number * size).astype(float)
            return jax.tree.map(jnp.add, total, function(part, columns | block | {_KEPT: kept}))

        return jax.lax.fori_loop(0, -(-self.used // size), add, zero)

    @property
    def sample(self) -> np.ndarray:
        """The rows that are summed, if they are not all."""
        return self._spread(np.arange(self.used))

    def _spread(self, positions: Array) -> Array:
        """By steps of the golden ratio, which keep in step with no pattern in the rows."""
        return (positions * _GOLDEN % 1 * self._rows).astype(int)

    @property
    def _rows(self) -> int:
        return self.whole.types[self.whole.outputs[0]].shape[0]

    @property
    def _size(self) -> int:
        return self.part.types[self.part.outputs[0]].shape[0]


def _keeps_rows_apart(step: Step, whole: Graph, part: Graph, rows: int) -> bool:
    def row_axes(slot: int) -> list[int]:
        pairs = zip(whole.types[slot].shape, part.types[slot].shape, strict=True)
        return [long for long, short in pairs if long != short]

    given, made = ([row_axes(slot) for slot in slots] for slots in (step.inputs, step.outputs))
    if not any(given + made):
        return True
    if not all(axes == [rows] for axes in made):
        return False
    if step.name == "gather":  # as of a parameter for each group
        return not given[0]
    if step.name == "reshape":
        return all(whole.types[slot].shape[0] == rows for slot in (step.inputs[0], *step.outputs))
    return step.elementwise or step.name in _ROW_BY_ROW
