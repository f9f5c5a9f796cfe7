"""What runs in an executor's processes."""

import gc
import itertools
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from multiprocessing.connection import Connection, Pipe
from typing import Any

import jax

from mlejax.devices import devices
from mlejax.errors import ModelError, listing
from mlejax.replication.jobs import Job, batches, counted
from mlejax.replication.libraries import versions
from mlejax.replication.shipping import pickled

_MOST_JOBS = 4  # that a worker keeps
_IMPORTED_BY = os.getpid()

_jobs: dict[str, Job[Any]] = {}
_lock, _thread, _thread_numbers = threading.Lock(), threading.local(), itertools.count()


@dataclass(frozen=True)
class Task:
    versions: dict[str, str]
    key: str  # of the job
    recipe: bytes | None  # a large one is left out, until a worker turns out to lack it
    indices: range


@dataclass(frozen=True)
class Reply:
    results: bytes
    seconds: float


def run(task: Task) -> Reply | None:
    """None asks for the recipe."""
    if os.getpid() != _IMPORTED_BY:
        return _relay(task)
    if others := [name for name, version in versions().items() if version != task.versions.get(name)]:
        raise RuntimeError(
            f"A worker has {listing(f'{name} {versions()[name]}' for name in others)}, but the study was "
            f"started with {listing(f'{name} {task.versions.get(name)}' for name in others)}, so its results "
            "could differ. Install the same versions everywhere."
        )
    if (job := _job(task)) is None:
        return None
    if not hasattr(_thread, "number"):
        _thread.number = next(_thread_numbers)
    started, own = time.perf_counter(), devices()
    with jax.default_device(own[_thread.number % len(own)]):
        # By this job's own step, since the device here may not be the driver's.
        results = [counted(job, batch) for batch in batches(job, task.indices)]
    return Reply(pickled(results), time.perf_counter() - started)


def _job(task: Task) -> Job[Any] | None:
    with _lock:
        if task.key not in _jobs and task.recipe is not None:
            try:
                recipe = pickle.loads(task.recipe)
            except Exception as error:
                raise ModelError(
                    f"A worker could not rebuild the study ({type(error).__name__}: {error}). Install on "
                    "every worker the packages that the model and its functions use."
                ) from error
            _jobs[task.key] = recipe()
            if len(_jobs) > _MOST_JOBS:
                del _jobs[next(iter(_jobs))]
        return _jobs.get(task.key)


def _relay(task: Task) -> Reply | None:
    """A fork has JAX's locks without its threads, and would hang. So it hands its tasks to a new Python."""
    with _lock, _on_interrupt(signal.SIG_IGN):  # Ctrl-C reaches the helper, which replies with it
        process, connection = _helper(os.getpid())
        try:
            connection.send(task)
            reply = connection.recv()
        except BaseException as error:  # or the next task would get this one's reply
            _helper.cache_clear()
            process.kill()
            process.wait()
            if isinstance(error, EOFError | OSError):
                raise BrokenExecutor(f"A worker ended with the code {process.returncode}.") from None
            raise
    if isinstance(reply, BaseException):
        raise reply
    return reply


@cache
def _helper(pid: int) -> tuple[subprocess.Popen[bytes], Connection]:
    gc.freeze()  # since even freeing one of the parent's JAX objects can take a lock
    ours, theirs = Pipe()
    with theirs:
        code = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as w; w.serve({theirs.fileno()})"
        command = [sys.executable, "-c", code, *map(str, sys.path)]
        return subprocess.Popen(command, pass_fds=[theirs.fileno()]), ours


def serve(descriptor: int) -> None:
    """The helper's life, which ends when the connection does."""
    with Connection(descriptor) as connection, suppress(EOFError, ConnectionError):
        while True:
            task = connection.recv()
            try:
                with _on_interrupt(signal.default_int_handler):
                    reply: Any = run(task)
            except BaseException as error:
                error.add_note(f"In the worker:\n{''.join(traceback.format_tb(error.__traceback__))}")
                reply = error
            connection.send_bytes(pickled(reply))


@contextmanager
def _on_interrupt(handler: Any) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():  # which alone is interrupted
        yield
        return
    before = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
