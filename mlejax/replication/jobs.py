"""What the scheduler runs."""

from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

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

    def merge(self, earlier: T, later: T) -> T:
        """A new total. It leaves both as they are, since a checkpoint may be saving one."""


def batches(job: Job[T], indices: range) -> Iterator[range]:
    step = job.step
    return (indices[first : first + step] for first in range(0, len(indices), step))


def counted(job: Job[T], batch: range) -> tuple[int, T]:
    return len(batch), job(batch)
