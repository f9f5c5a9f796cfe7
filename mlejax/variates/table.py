"""Quantile tables: built once on the host from densities alone, then read on the device for each draw.

scipy's numerical inversion cannot serve here. It takes one bounded, single-peaked density at a time,
and its table cannot be moved to a device.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.tracing.program import Array, static
from mlejax.variates.cells import Cells, cut, join
from mlejax.variates.survey import Densities, ladder, survey

_INTEGRAL_TOLERANCE = 1e-5  # log-gammas of counts near 1e9 are out by 4e-6
_FINENESS = (1, 16, 1024)
_MOST_POINTS = 2**22  # in a survey that is repeated more finely
_LEAST_CAPACITY = 2**16  # tables are padded, so that most have one shape and share a compilation


@dataclass
class NotNormalisedError(Exception):
    which: int
    integral: float


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class QuantileTable:
    below: Array  # the probability below each cell, within its own distribution
    cells: Array  # one over its probability, then its polynomial
    first: Array  # each row's first cell
    last: Array
    depth: Array  # of the binary search
    reach: Array
    discrete: bool = static()

    def quantile(self, probability: jax.Array) -> jax.Array:
        """One value for each row."""

        def narrow(level: jax.Array, cell: jax.Array) -> jax.Array:
            further = jnp.minimum(cell + (1 << (self.depth - 1 - level)), self.last)
            return jnp.where(_look_up(self.below, further) <= probability, further, cell)

        cell = jax.lax.fori_loop(jnp.int32(0), self.depth, narrow, self.first)
        inverse_mass, *coefficients = (_look_up(column, cell) for column in self.cells)
        share = (probability - _look_up(self.below, cell)) * inverse_mass
        x = coefficients.pop()
        while coefficients:
            x = x * share + coefficients.pop()
        return jnp.clip(jnp.round(x) if self.discrete else x, self.reach[0], self.reach[1])


def _look_up(column: jax.Array, cell: jax.Array) -> jax.Array:
    return column.at[cell].get(mode="promise_in_bounds", wrap_negative_indices=False)


def tabulate(densities: Densities, cells: Cells, which: np.ndarray) -> QuantileTable:
    """A table for rows whose densities are `which`, from those densities' normalised cells."""
    cells = cells.take(np.argsort(cells.which + 1j * cells.quantile[:, 0], kind="stable"))
    counts = np.bincount(cells.which)
    first = np.cumsum(counts) - counts
    mass = cells.mass / np.bincount(cells.which, cells.mass)[cells.which]
    # Taking 1 away at each new distribution keeps the running sum small, and so exact to rounding.
    below = np.cumsum(np.append(0, mass[:-1] - np.diff(cells.which)))
    below -= below[first][cells.which]

    quantile = cells.quantile if cells.quantile[:, 1].any() else cells.quantile[:, :1]
    columns = np.zeros((2 + quantile.shape[1], max(_LEAST_CAPACITY, 1 << (len(mass) - 1).bit_length())))
    columns[:, : len(mass)] = np.vstack([below, 1 / mass, quantile.T])
    first_of_row, last_of_row = first[which].astype(np.int32), (first + counts - 1)[which].astype(np.int32)
    depth = np.int32(int(counts.max() - 1).bit_length())
    reach = np.array(densities.reach)
    table = QuantileTable(
        columns[0], columns[1:], first_of_row, last_of_row, depth, reach, densities.discrete
    )
    return jax.device_put(table)


def normalised_cells(densities: Densities, landmarks: np.ndarray, persist: bool = True) -> Cells:
    """Cells whose masses sum to 1 for each density. That sum is the proof that no peak was missed.

    `landmarks` has some likely places for each density.
    """

    def attempt(which: np.ndarray, effort: int) -> list[Cells]:
        with np.errstate(all="ignore"):
            cells = cut(densities, survey(densities, which, landmarks[which], _FINENESS[effort]))
            integral, error = (
                np.bincount(cells.which, part, len(landmarks)) for part in (cells.mass, cells.error)
            )
            is_one = np.isfinite(integral) & (
                np.abs(integral - 1) <= _INTEGRAL_TOLERANCE + np.minimum(error, 0.01)
            )
        pieces, failed = [cells.take(is_one[cells.which])], which[~is_one[which]]
        hopeless = failed if effort + 1 == len(_FINENESS) or not persist else failed[~(integral[failed] < 1)]
        if len(hopeless):
            raise NotNormalisedError(int(hopeless[0]), float(integral[hopeless[0]]))
        if len(failed):
            # One goes first, so that a density which simply lacks its constant is refused quickly.
            size = max(1, _MOST_POINTS // len(ladder(densities, _FINENESS[effort + 1])))
            for group in np.split(failed, range(1, len(failed), size)):
                pieces += attempt(group, effort + 1)
        return pieces

    return join(attempt(np.arange(len(landmarks)), 0))
