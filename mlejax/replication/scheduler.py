"""Where a study's batches run, and what is kept of them on the way."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from mlejax.replication.batches import in_parallel
from mlejax.replication.replicates import read_seed

T = TypeVar("T")


class Job(Protocol[T]):
    """Work on numbered replicates. Its results are pytrees of NumPy arrays."""

    @property
    def step(self) -> int:
        """The most replicates that it takes at a time."""

    @property
    def recipe(self) -> Callable[[], "Job[T]"]:
        """Makes the same job again, in another process."""

    def __call__(self, indices: range) -> T: ...

    def merge(self, earlier: T, later: T) -> T: ...


@dataclass
class Scheduler:
    seed: int

    @classmethod
    def open(cls, study: Any, seed: int | None, executor: Any, checkpoint: Any) -> "Scheduler":
        """`study` holds all that the user asked for that changes the results, but for the seed."""
        return cls(read_seed(seed))

    def total(self, job: Job[T], indices: range, advance: Callable[[int], None]) -> T:
        """The results of these replicates, merged in order."""

        def pieces() -> Iterator[range]:
            return (indices[first : first + job.step] for first in range(0, len(indices), job.step))

        total = None
        for piece, part in zip(pieces(), in_parallel(job, pieces()), strict=True):
            total = part if total is None else job.merge(total, part)
            advance(len(piece))
        assert total is not None
        return total
