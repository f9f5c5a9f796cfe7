"""How many replicates a study runs: a set number, or rounds of them until its error is small enough."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mlejax.display.progress import progress
from mlejax.errors import in_bytes, whole_number
from mlejax.replication.replicates import MOST_REPLICATES
from mlejax.replication.scheduler import Job, Scheduler
from mlejax.solving.solution import join

_USUAL_REPLICATES = 10_000
_FEWEST, _SPARE = 100, 1.02  # in a round, and the margin that makes another unlikely
_ROW_BYTES = 33  # four numbers and a result
_MOST_KEPT = 10**7  # rows of a frame
_KEPT_AT_ONCE = 2**16  # replicates, so that what the scheduler merges again and again stays small


class Effort(NamedTuple):
    replicates: int  # with an `mcse`, the most
    mcse: float | None
    keep: bool

    @classmethod
    def of(cls, replicates: Any, mcse: Any = None, keep: Any = False) -> "Effort":
        if mcse is not None and not (isinstance(mcse, Real) and 1e-5 <= float(mcse) < 0.5):
            raise ValueError(f"mcse must be a share from 1e-5 to 0.5, such as 0.001, not {mcse!r}.")
        if not isinstance(keep, bool | np.bool_):
            raise ValueError(f"keep must be True or False, not {keep!r}.")
        if replicates is None:
            replicates = _USUAL_REPLICATES if mcse is None else MOST_REPLICATES
        count = whole_number("replicates", replicates, 1, MOST_REPLICATES)
        return cls(count, None if mcse is None else float(mcse), bool(keep))

    def first(self, nominal: Sequence[float]) -> int:
        """The replicates that would do if each share were as it claims."""
        return self._enough(np.array(nominal), 0) if self.mcse else self.replicates

    def falls_short(self, done: int, successes: np.ndarray) -> bool:
        shares = _cautious_shares(done, successes)
        return self.mcse is not None and bool((shares * (1 - shares) > done * self.mcse**2).any())

    def after(self, done: int, successes: np.ndarray) -> int:
        """The replicates to have run by the end of the next round."""
        is_short = self.falls_short(done, successes)
        return self._enough(_cautious_shares(done, successes), done) if is_short else done

    def require_room(self, rows: int) -> None:
        """For this many rows of each replicate."""
        most = self._enough(np.array(0.5), 0) if self.mcse else self.replicates
        if self.keep and most * rows > _MOST_KEPT:
            raise ValueError(
                f"keep=True could hold {most * rows:,} rows, or {in_bytes(_ROW_BYTES * most * rows)}, and "
                f"the most is {_MOST_KEPT:,} rows. Give at most replicates={_MOST_KEPT // rows}, or study "
                "less at once."
            )

    def _enough(self, shares: np.ndarray, done: int) -> int:
        assert self.mcse
        needed = math.ceil(_SPARE * np.max(shares * (1 - shares)) / self.mcse**2)
        return min(max(needed, done + _FEWEST), self.replicates)


def _cautious_shares(done: int, successes: np.ndarray) -> np.ndarray:
    """Two of each kind are added, so that a share which is 0 or 1 by luck does not pass for exact."""
    return (successes + 2) / (done + 4)


@dataclass
class Running:
    """A job's totals so far. They have `successes`, and `kept` with a row for each replicate or None."""

    job: Job[Any]
    done: int = 0
    total: Any = None
    kept: list[Any] = field(default_factory=list)

    def run_to(self, end: int, keep: bool, scheduler: Scheduler, advance: Callable[[int], None]) -> None:
        step = _KEPT_AT_ONCE if keep else end
        for first in range(self.done, end, step):
            part = scheduler.total(self.job, range(first, min(first + step, end)), advance)
            self.kept += [part.kept] * keep
            part = part._replace(kept=None)
            self.total = part if self.total is None else self.job.merge(self.total, part)
        self.done = end


def run_all(
    jobs: Iterable[Job[Any]], count: int, first: int, effort: Effort, scheduler: Scheduler
) -> list[tuple[int, Any]]:
    """The replicates and totals of each of `count` jobs. Where a round ends depends on the totals alone."""
    runs = []
    with progress("Simulating", count * first) as advance:
        for job in jobs:
            runs.append(Running(job))
            runs[-1].run_to(first, effort.keep, scheduler, advance)
    for run in runs:
        while (end := effort.after(run.done, run.total.successes)) > run.done:
            with progress("Simulating more", end - run.done) as advance:
                run.run_to(end, effort.keep, scheduler, advance)
    return [(run.done, run.total._replace(kept=join(run.kept) if run.kept else None)) for run in runs]
