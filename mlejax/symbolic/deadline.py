"""A time limit for sympy, which has none of its own."""

import inspect
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from types import FrameType
from typing import Any, TypeVar

T = TypeVar("T")

_GRACE = 1.0  # seconds for the work to unwind


class _Interrupt(BaseException):
    """Not an Exception, which sympy would catch and carry on from."""


def _can_stop(frame: FrameType) -> bool:
    """Python ignores what is raised as a generator closes, or in any library's hook for garbage."""
    is_algebra = frame.f_globals.get("__name__", "").startswith(("sympy.", "mpmath.", "mlejax.symbolic."))
    return is_algebra and not frame.f_code.co_flags & inspect.CO_GENERATOR


def within(seconds: float, work: Callable[[], T]) -> T:
    """The result of `work()`, or TimeoutError.

    Signals reach only the main thread, and a process with JAX's threads cannot fork. So the work gets a
    thread of its own, in which each Python call first looks at the clock.
    """
    end = time.monotonic() + seconds
    outcome: Future[T] = Future()

    def watch(frame: FrameType, event: str, argument: Any) -> None:
        if time.monotonic() > end and _can_stop(frame):
            raise _Interrupt

    def watched() -> T:
        sys.settrace(watch)
        try:
            return work()
        except _Interrupt:
            raise TimeoutError from None
        finally:
            sys.settrace(None)

    def run() -> None:
        try:
            outcome.set_result(watched())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result(max(seconds, 0) + _GRACE)
