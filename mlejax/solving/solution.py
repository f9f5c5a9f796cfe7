"""Where a batch of fits stopped."""

from collections.abc import Callable, Sequence
from enum import IntEnum, StrEnum
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from mlejax.tracing.program import Array

T = TypeVar("T")


class Status(StrEnum):
    OK = "ok"
    BOUNDARY = "boundary"
    SUPPORT_BOUNDARY = "support_boundary"
    NO_FINITE_MLE = "no_finite_mle"
    NOT_IDENTIFIED = "not_identified"
    NON_SMOOTH = "non_smooth"
    NOT_CONVERGED = "not_converged"


WITHOUT_ESTIMATES = (Status.NO_FINITE_MLE, Status.NOT_CONVERGED)


class Outcome(IntEnum):
    """From the best to the worst."""

    INTERIOR = 0
    BOUNDARY = 1
    KINK = 2
    WALL = 3  # beyond which the data are impossible
    RUNAWAY = 4  # the log-likelihood levels off on the way to infinity
    RIDGE = 5  # which is also how a runaway looks from far along it
    UNBOUNDED = 6
    STALLED = 7  # no more gain, but no maximum either
    WRONG_HESSIAN = 8  # the gradient vanishes, but does not change as the Hessian says
    ROUGH = 9  # it looked like a maximum, but its neighbours disagree
    UNFINISHED = 10  # out of iterations
    INFEASIBLE = 11  # the constraints could not be met
    BAD_START = 12  # the log-likelihood or a derivative is not finite there

    @property
    def status(self) -> Status:
        return _STATUSES.get(self, Status.NOT_CONVERGED)


_STATUSES = {
    Outcome.INTERIOR: Status.OK,
    Outcome.BOUNDARY: Status.BOUNDARY,
    Outcome.KINK: Status.NON_SMOOTH,
    Outcome.WALL: Status.SUPPORT_BOUNDARY,
    Outcome.RIDGE: Status.NOT_IDENTIFIED,
    Outcome.RUNAWAY: Status.NO_FINITE_MLE,
    Outcome.UNBOUNDED: Status.NO_FINITE_MLE,
}


class Solution(NamedTuple):
    """The optimiser fills in the first eight fields, and the diagnosis of an irregular fit the rest."""

    free: Array
    loglik: Array
    score: Array
    information: Array
    cov: Array  # a pinned coordinate has no covariance with the others, and a huge variance
    pinned: Array  # at an end of its domain
    outcome: Array
    iterations: Array
    doubt: Array = None  # the part of the covariance that has no meaning
    heading: Array = None  # a stride towards infinity, or towards an end
    foot: Array = None  # a point on that slope at which a little was still to gain
    blamed: Array = None  # the coordinates at a kink or a wall, or on an infinite spike
    binding: Array = None  # the margins of inequalities that are 0
    resolution: Array = None  # the gain below which rounding may take over; 0 for a clean maximum

    def completed(self, margins: int) -> "Solution":
        count, size = self.free.shape
        return self._replace(
            doubt=np.zeros(self.cov.shape),
            heading=np.zeros((count, size)),
            foot=np.zeros((count, size)),
            blamed=np.zeros((count, size), bool),
            binding=np.zeros((count, margins), bool),
            resolution=np.zeros(count),
        )

    def essentials(self) -> "Solution":
        """All that the kernels for intervals read, since the rest would take time to send."""
        return Solution(*self[:8], self.doubt if self.doubt.any() else None)._replace(information=None)

    def judged(self, outcome: Any, where: Any = True) -> "Solution":
        return self._replace(outcome=np.where(where, outcome, self.outcome))

    @property
    def curvature(self) -> Array:
        return self.information.diagonal(axis1=-2, axis2=-1)

    @property
    def is_regular(self) -> Array:
        return self.outcome <= Outcome.BOUNDARY

    @property
    def is_summit(self) -> Array:
        """Whether its height is a maximum, or the limit of the log-likelihood on the way to infinity."""
        return self.outcome <= Outcome.RIDGE

    @property
    def has_failed(self) -> Array:
        """Whether it set out, and found nothing that has a name."""
        return (self.outcome >= Outcome.STALLED) & (self.outcome <= Outcome.UNFINISHED)


def select(tree: T, positions: Any) -> T:
    return jax.tree.map(lambda leaf: leaf[positions], tree)


def join(batches: Sequence[T]) -> T:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *batches)


def overwrite(tree: T, positions: np.ndarray, part: Any) -> T:
    def write(leaf: np.ndarray, values: np.ndarray) -> np.ndarray:
        leaf = leaf.copy()
        leaf[positions] = values
        return leaf

    return jax.tree.map(write, tree, part)


def amend(tree: T, mask: np.ndarray, compute: Callable[[np.ndarray], T]) -> T:
    """A batch with some of its members replaced. `compute` is given their positions, if there are any."""
    positions = np.flatnonzero(mask)
    return overwrite(tree, positions, compute(positions)) if len(positions) else tree


def either(mask: Array, if_true: T, if_false: T) -> T:
    return amend(if_false, mask, lambda positions: select(if_true, positions))
