"""The totals and the result of a study of tests."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mlejax.display.report import Report, percent
from mlejax.errors import listing
from mlejax.solving.solution import Outcome
from mlejax.studies.results import Result, counted
from mlejax.studies.runs import Record, Run, Study, categories, frame_of, shares_as_text
from mlejax.studies.verdict import FALSE_ALARMS, SLIGHT, caution, is_surprising

if TYPE_CHECKING:
    import pandas as pd


class KeptTests(NamedTuple):
    """By replicate and method."""

    statistic: np.ndarray
    p_value: np.ndarray
    result: np.ndarray
    outcome: np.ndarray


class Rejections(NamedTuple):
    """The first axis is the method."""

    rejected: np.ndarray  # counts, by alpha
    results: np.ndarray  # counts, by Result
    examples: np.ndarray  # the first replicates with each result
    outcomes: np.ndarray  # counts of the fits, by Outcome alone
    kept: KeptTests | None

    @property
    def successes(self) -> np.ndarray:
        return self.rejected


def count_rejections(
    statistic: np.ndarray,
    p_value: np.ndarray,
    causes: np.ndarray,
    outcome: np.ndarray,
    first: int,
    alphas: Sequence[float],
    keep: bool,
) -> Rejections:
    """The first three are by method and replicate."""
    results = np.where(np.isnan(p_value), causes, Result.COVERED).astype(np.int8)
    rejected = np.sum(p_value[..., None] <= np.array(alphas), axis=1)
    kept = KeptTests(statistic.T, p_value.T, results.T, outcome) if keep else None
    return Rejections(rejected, *counted(results, first), np.bincount(outcome, minlength=len(Outcome)), kept)


class PowerRow(NamedTuple):
    method: str
    alpha: float
    is_null: bool | None  # the hypothesis is true, so that the power is the test's size; None if unknown
    power: float
    mcse: float
    failed: float


@dataclass(frozen=True, repr=False, eq=False)
class PowerStudy(Study):
    """Print it for the table and the verdict in words."""

    hypothesis: str
    methods: tuple[str, ...]
    _titles: tuple[str, ...]
    _alphas: tuple[float, ...]
    _is_null: tuple[bool | None, ...]  # for each run
    _ANSWER = "p-value"

    def to_frame(self) -> "pd.DataFrame":
        """A row for each size, truth, method and alpha. A replicate with no p-value does not reject."""
        return frame_of(run.keys | row._asdict() | self._count(run) for run, _, row in self._rows())

    def _entries(self, run: Run) -> Iterator[tuple[tuple[int, ...], Record]]:
        return (((m,), {"method": method}) for m, method in enumerate(self.methods))

    def _kept(self, run: Run) -> Iterator[Record]:
        kept, results = run.tally.kept, ["tested", *(result.name.lower() for result in list(Result)[1:])]
        for (m,), row in self._entries(run):
            numbers = {"statistic": kept.statistic[:, m], "p_value": kept.p_value[:, m]}
            yield {**row, **numbers, "result": categories(kept.result[:, m], results)}

    def _rows(self) -> Iterator[tuple[Run, str, PowerRow]]:
        for run, is_null in zip(self._runs, self._is_null, strict=True):
            for (m, k), rejected in np.ndenumerate(run.tally.rejected):
                share, count = int(rejected) / run.replicates, run.replicates
                failed = (count - int(run.tally.results[m, Result.COVERED])) / count
                mcse = (share * (1 - share) / count) ** 0.5
                yield (
                    run,
                    self._titles[m],
                    PowerRow(self.methods[m], self._alphas[k], is_null, share, mcse, failed),
                )

    def _report(self) -> Report:
        rows = list(self._rows())
        table = [
            [
                *run.cells,
                title,
                percent(row.alpha),
                {True: "true", False: "false", None: "unknown"}[row.is_null],
                *shares_as_text(row.power, row.mcse, row.failed),
            ]
            for run, title, row in rows
        ]
        labels = ["n", *self._runs[0].label, "method", "alpha", "hypothesis"]
        return Report(
            [f"Rejections of {self.hypothesis} in {self._extent}"],
            [*labels, "reject %", "mcse", "failed"],
            table,
            [*_verdicts(rows), *self._shared_notes(max(row.mcse for *_, row in rows))],
            labels=len(labels),
        )


def _verdicts(rows: Sequence[tuple[Run, str, PowerRow]]) -> list[str]:
    """Names the tests whose size is off by more than chance allows."""
    sizes = [(run, title, row) for run, title, row in rows if row.is_null]
    if not sizes:
        return [
            "A test that rejects too often has more power for that. To see its size, add a true hypothesis."
        ]
    faults: dict[tuple[str, str], list[str]] = {}
    threshold = FALSE_ALARMS / (2 * len(sizes))
    for run, title, row in sizes:
        is_off = is_surprising(run.replicates * row.power, run.replicates, row.alpha, threshold)
        if (is_off and abs(row.power - row.alpha) > SLIGHT * row.alpha) or row.failed == 1:
            detail = f"{title} ({100 * row.power:.3g}%, not {percent(row.alpha)})"
            faults.setdefault((run.place, "often" if row.power > row.alpha else "rarely"), []).append(detail)
    notes = [
        f"At {place}, the true hypothesis is rejected too {how} by {listing(tests, 12)}."
        for (place, how), tests in faults.items()
    ]
    if sum(map(len, faults.values())) < len(sizes):
        alpha, count = max(row.alpha for *_, row in sizes), min(run.replicates for run, *_ in sizes)
        subject = "The other sizes are" if notes else "All the sizes are"
        unseen = caution("an excess", alpha, count, threshold)
        notes.append(f"{subject} within Monte Carlo error, or a tenth, of alpha.{unseen}")
    return notes
