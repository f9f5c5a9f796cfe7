"""Progress of a long run: shown in a terminal or a notebook, and never in a pipe."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

_QUIET_SECONDS = 1.0  # a run shorter than this shows nothing
_REFRESH_SECONDS = 0.2

Show = Callable[[int], object]


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the size of each finished piece of work."""
    done, next_refresh = 0, time.monotonic() + _QUIET_SECONDS
    show: Show | None = None

    with ExitStack() as stack:

        def advance(count: int) -> None:
            nonlocal done, next_refresh, show
            done += count
            if time.monotonic() >= next_refresh:
                show = show or stack.enter_context(_display(label, total))
                show(done)
                next_refresh = time.monotonic() + _REFRESH_SECONDS

        yield advance


def _display(label: str, total: int) -> AbstractContextManager[Show]:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return _notebook_bar(label, total) if hasattr(shell, "kernel") else _terminal_bar(label, total)


@contextmanager
def _terminal_bar(label: str, total: int) -> Iterator[Show]:
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda done: None
        return

    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.update(task, completed=done, refresh=True)


@contextmanager
def _notebook_bar(label: str, total: int) -> Iterator[Show]:
    # rich's live display needs ipywidgets, which many notebooks lack.
    from IPython.display import HTML, display

    handle = display(HTML(""), display_id=True)
    try:
        yield lambda done: handle.update(HTML(f'{label} <progress value="{done}" max="{total}"></progress>'))
    finally:
        handle.update(HTML(""))
