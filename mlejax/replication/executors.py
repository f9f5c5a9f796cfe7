"""Running a job's batches on threads, on a pool of processes or on a Dask cluster."""

import concurrent.futures
import hashlib
import pickle
import sys
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

from mlejax.replication import worker
from mlejax.replication.batches import in_parallel
from mlejax.replication.jobs import Job, batches, counted
from mlejax.replication.libraries import versions
from mlejax.replication.shipping import pickled

Results: TypeAlias = Generator[tuple[int, Any], None, None]  # of each batch in order, after its size
Runner: TypeAlias = Callable[[Job[Any], range], Results]

_TASK_SECONDS = 0.5  # long beside the cost of a message, and short enough to lose
_MOST_BATCHES = 256  # in a task
_SMALL_RECIPE = 2**16  # bytes, which are not worth leaving out of a task
_UNKNOWN_WORKERS = 32  # for a pool that does not say how many it has
_RECOUNT_SECONDS = 2.0  # since a cluster can grow


def read_executor(executor: Any) -> Runner:
    if executor is None:
        return partial(_on_threads, None)
    if isinstance(executor, ThreadPoolExecutor):
        if isinstance(executor, getattr(concurrent.futures, "InterpreterPoolExecutor", ())):
            raise ValueError("JAX cannot be loaded in a subinterpreter. Use a ProcessPoolExecutor.")
        return partial(_on_threads, executor)
    if isinstance(executor, Executor):
        size = getattr(executor, "_max_workers", None) or getattr(executor, "num_workers", None)
        return Workers(executor.submit, lambda: size or _UNKNOWN_WORKERS)
    distributed = sys.modules.get("distributed")  # whoever has a Client has imported it
    if distributed and isinstance(executor, distributed.Client):
        if executor.asynchronous or executor.status != "running":
            raise ValueError("The Dask Client is closed or asynchronous. Give a running, ordinary one.")
        submit = partial(executor.submit, pure=False)
        return Workers(
            submit, lambda: sum(executor.nthreads().values()), (distributed.KilledWorker, BrokenExecutor)
        )
    raise ValueError(
        "executor must be a concurrent.futures.Executor, such as ProcessPoolExecutor(), or a Dask Client, "
        f"such as Client(cluster), not {executor!r}."
    )


def _on_threads(pool: ThreadPoolExecutor | None, job: Job[Any], indices: range) -> Results:
    yield from in_parallel(partial(counted, job), batches(job, indices), pool)


@dataclass
class Workers:
    """Other processes. Each task is a run of batches, whose results come back unmerged."""

    submit: Callable[..., Any]
    count: Callable[[], int]
    deaths: tuple[type[Exception], ...] = (BrokenExecutor,)

    def __call__(self, job: Job[Any], indices: range) -> Results:
        recipe = pickled(job.recipe)
        whole = worker.Task(versions(), hashlib.sha256(recipe).hexdigest(), recipe, indices)
        pending: deque[tuple[worker.Task, Any]] = deque()
        task, size, recount_at = whole, 1, 0.0
        try:
            while indices or pending:
                if time.monotonic() >= recount_at:
                    count, recount_at = max(self.count(), 1), time.monotonic() + _RECOUNT_SECONDS
                while indices and len(pending) <= 2 * count:
                    fair_share = max(len(indices) // (count * job.step), 1)
                    length = job.step * min(size, fair_share)
                    if len(recipe) > _SMALL_RECIPE and len(pending) >= count:
                        task = replace(whole, recipe=None)
                    task, indices = replace(task, indices=indices[:length]), indices[length:]
                    pending.append((task, self._send(task)))
                sent, future = pending[0]
                if (reply := self._receive(future)) is None:  # from a worker that has yet to meet this job
                    pending = deque(self._with_recipe(*each, recipe) for each in pending)
                    continue
                pending.popleft()
                in_time = _TASK_SECONDS / max(reply.seconds, 1e-6) * len(sent.indices) / job.step
                size = max(1, min(int(in_time), 2 * size, _MOST_BATCHES))
                yield from pickle.loads(reply.results)
        finally:
            for _, future in pending:
                future.cancel()

    def _with_recipe(self, task: worker.Task, future: Any, recipe: bytes) -> tuple[worker.Task, Any]:
        """Sent again if it came back undone. All such go together, so that their workers compile together."""
        is_undone = future.done() and self._receive(future) is None
        return task, self._send(replace(task, recipe=recipe)) if is_undone else future

    def _send(self, task: worker.Task) -> Any:
        with self._plain_errors(), warnings.catch_warnings():
            # A forked worker runs no JAX (see worker.py), and a large recipe goes only to those that lack it.
            warnings.filterwarnings("ignore", r".*fork\(\)|Sending large graph")
            return self.submit(worker.run, task)

    def _receive(self, future: Any) -> worker.Reply | None:
        with self._plain_errors():
            return future.result()

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except self.deaths as error:
            raise BrokenExecutor(
                "The executor's workers died. They may have run out of memory, or may lack this version of "
                "mlejax. A script that starts processes must do so under `if __name__ == '__main__':`. Run "
                "the study again with a new executor: with checkpoint= it goes on from where it stopped."
            ) from error
