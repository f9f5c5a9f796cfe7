"""The search for the smallest sample that reaches a goal.

Each size compiles, so few are tried. They are whole multiples of a unit, such as the rows of a design.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from mlejax.display.report import Printable, Report, percent
from mlejax.studies.runs import frame_of, shares_as_text

if TYPE_CHECKING:
    import pandas as pd

_CLEAR = 2.0  # Monte Carlo errors
_FINE = 1.02  # the ratio of sizes that is not worth telling apart
_LONGEST_STRIDE, _MOST_SIZES = 4.0, 24
_CHECKS = (
    1.0,
    1.0,
    1.0,
    1.05,
    1.12,
    1.25,
    1.5,
)  # multiples of the answer; each is at least a unit beyond the last


class Attempt(NamedTuple):
    """At one size, of the row that is furthest from the goal."""

    n: int
    subject: str
    share: float
    mcse: float
    failed: float


@dataclass
class SizeSearch:
    attempt: Callable[[int], Attempt]  # with this many units
    goal: float
    fewest: int
    most: int
    is_jagged: bool  # counts make a share rise and fall with n
    tried: dict[int, Attempt] = field(default_factory=dict)

    def run(self, first: int) -> int | None:
        """The fewest units from which every size that was tried reaches the goal."""
        following: int | None = first
        while following is not None:
            self.tried[following] = self.attempt(following)
            following = self._next()
        return self._bracket[1]

    @property
    def _bracket(self) -> tuple[int | None, int | None]:
        """The largest size that falls short, and the next one."""
        low = max((size for size, each in self.tried.items() if each.share < self.goal), default=None)
        return low, min((size for size in self.tried if low is None or size > low), default=None)

    def _next(self) -> int | None:
        low, high = self._bracket
        if high is None:
            return self._next_upwards()
        if len(self.tried) >= _MOST_SIZES:
            return None
        if low is None and high > self.fewest:
            return max(self.fewest, high // 2)
        if low is not None and high > max(low + 1, _FINE * low):
            below, above = self.tried[low], self.tried[high]
            if above.share - below.share > math.hypot(below.mcse, above.mcse) or high > 1.25 * low:
                share = float(np.clip(self._crossing(low, high), 0.2, 0.8))
                size = round((low**0.5 + share * (high**0.5 - low**0.5)) ** 2)
                return min(max(size, low + 1), high - 1)
        return self._next_check(high, _CHECKS if self.is_jagged else _CHECKS[-1:])

    def _next_upwards(self) -> int | None:
        *_, earlier, last = [0, *sorted(self.tried)]
        if last >= self.most:
            return None
        stride = 2.0
        if earlier and self.tried[last].share > self.tried[earlier].share:
            aim = (earlier**0.5 + self._crossing(earlier, last) * (last**0.5 - earlier**0.5)) ** 2
            stride = float(np.clip(1.1 * aim / last, 1.3, _LONGEST_STRIDE))
        elif earlier:
            stride = _LONGEST_STRIDE
        return min(math.ceil(stride * last), self.most)

    def _next_check(self, answer: int, ratios: tuple[float, ...]) -> int | None:
        """A larger size, at which the goal could be lost again."""
        size = answer
        for ratio in ratios:
            size = max(size + 1, round(ratio * answer))
            near = 0.2 * (ratio - 1) * answer if self.is_jagged else size - 1.1 * answer
            is_seen = any(abs(size - other) <= near for other in self.tried if other > answer)
            if size <= self.most and not is_seen:
                return size
        return None

    def _crossing(self, low: int, high: int) -> float:
        """How far from one size to the other, if the probit is linear in the root of n, as a power's is."""
        shares = np.clip([self.tried[low].share, self.tried[high].share, self.goal], 1e-4, 1 - 1e-4)
        below, above, goal = ndtri(shares)
        return (goal - below) / (above - below) if above > below else 0.5


@dataclass(frozen=True, repr=False, eq=False)
class SampleSize(Printable):
    """`n` is the smallest size from which every one that was tried reaches the goal, or None."""

    n: int | None
    goal: float
    seed: int
    _measure: str  # "coverage" or "power"
    _title: str
    _attempts: tuple[Attempt, ...]  # in order of size
    _is_jagged: bool
    _cautions: tuple[str, ...]

    @property
    def bounds(self) -> tuple[int | None, int | None]:
        """The largest size that clearly falls short, and the smallest from which all clearly reach the goal.

        Clearly is by two Monte Carlo errors. Either is None if no such size was tried.
        """
        attempts = self._attempts
        short = [each.n for each in attempts if each.share + _CLEAR * each.mcse < self.goal]
        unsure = max((each.n for each in attempts if each.share - _CLEAR * each.mcse < self.goal), default=0)
        return max(short, default=None), min((each.n for each in attempts if each.n > unsure), default=None)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each size that was tried."""
        subject = "parameter" if self._measure == "coverage" else "method"
        columns = ("n", subject, self._measure, "mcse", "failed")
        rows: list[dict[str, Any]] = [dict(zip(columns, each, strict=True)) for each in self._attempts]
        return frame_of(row | {"reached": row[self._measure] >= self.goal} for row in rows)

    def _report(self) -> Report:
        table = [
            [str(n), subject, *shares_as_text(share, mcse, failed), "yes" if share >= self.goal else "no"]
            for n, subject, share, mcse, failed in self._attempts
        ]
        answer = "not reached" if self.n is None else f"n = {self.n:,}"
        goal = f"a {self._measure} of {percent(self.goal)} {self._title}"
        return Report(
            [f"Sample size for {goal}: {answer} (seed {self.seed})"],
            [
                "n",
                "worst" if self._measure == "coverage" else "method",
                f"{self._measure} %",
                "mcse",
                "failed",
                "reached",
            ],
            table,
            [*self._notes(), *self._cautions],
            labels=2,
        )

    def _notes(self) -> list[str]:
        first, last, (short, sure) = self._attempts[0], self._attempts[-1], self.bounds
        if self.n is None:
            return [
                f"At n = {last.n:,}, the largest that was allowed, the {self._measure} is "
                f"{100 * last.share:.1f}%. Raise largest= if it is still growing."
            ]
        clear = [f"n = {short:,} falls short"] if short else []
        clear += [f"n = {sure:,} reaches the goal"] if sure else []
        notes = [f"Beyond Monte Carlo error, {' and '.join(clear)}."] * bool(clear)
        if sure != self.n:
            notes.append(
                f"That n = {self.n:,} reaches it is within Monte Carlo error. More replicates would tell."
            )
        if self.n == first.n:
            notes.append("No smaller size was allowed.")
        if early := [each.n for each in self._attempts if each.n < self.n and each.share >= self.goal]:
            notes.append(f"The goal is met at n = {early[0]:,} too, but lost again after it.")
        if self._measure == "power":
            notes.append(
                "In a small sample a test can reject a true hypothesis more often than alpha, which adds to "
                "its power. ml.power with true values that meet the hypothesis shows how often."
            )
        if self._is_jagged:
            notes.append(
                f"With counts, the {self._measure} rises and falls with n, so a larger size that was not "
                "tried may still fall short."
            )
        return notes
