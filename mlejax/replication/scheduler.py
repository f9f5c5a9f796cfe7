"""Where a study's batches run, and what is kept of them on the way."""

from collections.abc import Callable
from contextlib import closing, nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

from mlejax.replication.checkpoint import Checkpoint, Stage
from mlejax.replication.executors import Runner, read_executor
from mlejax.replication.jobs import Job
from mlejax.replication.replicates import read_seed

__all__ = ["Job", "Scheduler"]

T = TypeVar("T")


@dataclass
class Scheduler:
    seed: int
    runner: Runner
    checkpoint: Checkpoint | None

    @classmethod
    def open(cls, study: Any, seed: int | None, executor: Any, checkpoint: Any) -> "Scheduler":
        """`study` holds all that the user asked for that changes the results, but for the seed.

        If it is a mapping, a checkpoint of another study is refused with the names of the parts that differ.
        """
        runner = read_executor(executor)
        if checkpoint is None:
            return cls(read_seed(seed), runner, None)
        kept = Checkpoint.open(checkpoint, study, seed)
        return cls(kept.seed, runner, kept)

    def total(self, job: Job[T], indices: range, advance: Callable[[int], None]) -> T:
        """The results of these replicates, merged in order. A checkpoint knows each call by its turn."""
        stage = self.checkpoint.next_stage(job, indices) if self.checkpoint else Stage(indices)
        done, total = stage.done, stage.total
        if done:
            advance(done)
        if done == len(indices):
            return total
        recording = self.checkpoint.recording() if self.checkpoint else nullcontext(lambda stage: None)
        with closing(self.runner(job, indices[done:])) as results, recording as record:
            for count, part in results:
                done, total = done + count, job.merge(total, part) if done else part
                record(stage._replace(done=done, total=total))
                advance(count)
        return total
