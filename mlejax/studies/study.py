"""The result of a coverage study."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mlejax.display.report import Printable, Report, frame, percent
from mlejax.errors import listing, whole_number
from mlejax.replication.replicates import Replicates
from mlejax.resampling.methods import METHODS
from mlejax.solving.solution import Outcome, Status
from mlejax.studies.tally import Result, Tally
from mlejax.studies.verdict import CAUSES, Row, verdicts

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Run:
    """The part of a study that has one sample size."""

    source: Replicates
    tally: Tally
    start: str
    pilot: int  # replicates on which both starts were tried
    disagreements: int

    @property
    def n(self) -> int:
        return self.source.size

    @property
    def statuses(self) -> Counter[Status]:
        counts: Counter[Status] = Counter()
        for outcome in Outcome:
            counts[outcome.status] += int(self.tally.outcomes[outcome])
        return counts


@dataclass(frozen=True, repr=False, eq=False)
class CoverageStudy(Printable):
    """Print it for the table and the verdict in words."""

    names: tuple[str, ...]
    truth: np.ndarray
    methods: tuple[str, ...]
    level: float
    replicates: int
    seed: int
    _runs: tuple[Run, ...]
    _notes: tuple[str, ...]

    @property
    def start(self) -> str:
        """How the fits were started: "truth", or "search" if that was needed at any size."""
        return "search" if any(run.start == "search" for run in self._runs) else "truth"

    def to_frame(self) -> "pd.DataFrame":
        """A row for each size, parameter and method. `coverage + below + above + failed` is 1."""
        return frame(dict(zip(Row._fields, zip(*self._rows(), strict=True), strict=True)))

    def statuses(self) -> "pd.DataFrame":
        """A row for each size, and a column for each status, which counts the fits that have it."""
        counts = {str(status): [run.statuses[status] for run in self._runs] for status in Status}
        return frame({"n": [run.n for run in self._runs]} | counts)

    def failures(self) -> "pd.DataFrame":
        """The replicates that gave no interval, counted by cause, with the first few to pass to `data`."""
        columns = ("n", "parameter", "method", "cause", "count", "examples")
        found = [
            (n, name, method, cause.name.lower(), *rest) for n, name, method, cause, *rest in self._failures()
        ]
        return frame({column: [failure[i] for failure in found] for i, column in enumerate(columns)})

    def data(self, replicate: int, n: int | None = None) -> dict[str, np.ndarray]:
        """One replicate's data, ready for `fit`. Give `n` if the study has several sizes."""
        index = whole_number("replicate", replicate, 0, self.replicates - 1)
        runs = [run for run in self._runs if n in (None, run.n)]
        if len(runs) != 1:
            raise ValueError(f"Give n as one of the study's sizes: {listing(run.n for run in self._runs)}.")
        return runs[0].source.data_sets(range(index, index + 1))[0]

    def _cells(self) -> Iterator[tuple[Run, int, int]]:
        return ((run, q, m) for run in self._runs for q, m in np.ndindex(len(self.names), len(self.methods)))

    def _rows(self) -> Iterator[Row]:
        for run, q, m in self._cells():
            tally = run.tally
            covered, below, above, *failures = tally.results[q, m].tolist()
            intervals, estimates = (covered + below + above) or np.nan, int(tally.estimated[q]) or np.nan
            share = covered / self.replicates
            yield Row(
                n=run.n,
                parameter=self.names[q],
                method=self.methods[m],
                level=self.level,
                coverage=share,
                mcse=(share * (1 - share) / self.replicates) ** 0.5,
                below=below / self.replicates,
                above=above / self.replicates,
                failed=sum(failures) / self.replicates,
                width=float(tally.width[q, m]) / intervals,
                bias=float(tally.error[q]) / estimates,
                rmse=(float(tally.squared_error[q]) / estimates) ** 0.5,
            )

    def _failures(self) -> Iterator[tuple[int, str, str, Result, int, list[int]]]:
        for run, q, m in self._cells():
            for cause in CAUSES:
                if count := int(run.tally.results[q, m, cause]):
                    examples = run.tally.examples[q, m, cause][:count].astype(int).tolist()
                    yield run.n, self.names[q], self.methods[m], cause, count, examples

    def _report(self) -> Report:
        rows = list(self._rows())
        truth = dict(zip(self.names, self.truth, strict=True))
        table = [
            [str(row.n), row.parameter, METHODS[row.method].title, f"{truth[row.parameter]:.5g}"]
            + [f"{100 * share:.2f}" for share in (row.coverage, row.mcse, row.below, row.above, row.failed)]
            + [f"{number:#.3g}".rstrip(".") for number in (row.width, row.bias, row.rmse)]
            for row in rows
        ]
        return Report(
            [
                f"Coverage of {percent(self.level)} intervals in {self.replicates:,} replicate"
                f"{'s' * (self.replicates > 1)} (seed {self.seed})"
            ],
            [
                "n",
                "parameter",
                "method",
                "truth",
                "cover %",
                "mcse",
                "below",
                "above",
                "failed",
                "width",
                "bias",
                "rmse",
            ],
            table,
            [
                *verdicts(rows, self.replicates),
                *self._fit_notes(),
                *self._failure_notes(),
                *self._start_notes(),
            ],
            labels=3,
        )

    def _fit_notes(self) -> list[str]:
        notes = [
            f"At n = {run.n}, the fits were {listing(f'{count:,} {status}' for status, count in found)}."
            for run in self._runs
            if (found := (+run.statuses).most_common()) != [(Status.OK, self.replicates)]
        ]
        return [*notes, *self._notes]

    def _failure_notes(self) -> list[str]:
        groups: dict[tuple[int, Result], list[tuple[int, list[int]]]] = {}
        for n, _, _, cause, count, examples in self._failures():
            groups.setdefault((n, cause), []).append((count, examples))
        notes = []
        for (n, cause), found in groups.items():
            count, examples = max(found)
            amount = f"{count:,}" if min(found)[0] == count else f"up to {count:,}"
            notes.append(
                f"At n = {n}, {amount} gave no interval because {CAUSES[cause]} "
                f"(see replicate {examples[0]})."
            )
        return notes

    def _start_notes(self) -> list[str]:
        def note(run: Run) -> str:
            if run.start == "truth":
                check = f"; a search agreed on the first {run.pilot}" if run.pilot else ""
                return f"fits started at the truth{check}."
            reason = f"on {run.disagreements} of the first {run.pilot} a start at the truth ended elsewhere"
            return "each fit searched for its start" + (f", because {reason}." if run.pilot else ".")

        sizes: dict[str, list[int]] = {}
        for run in self._runs:
            sizes.setdefault(note(run), []).append(run.n)
        if len(sizes) == 1:
            return [next(iter(sizes)).capitalize()]
        return [f"At n = {listing(ns)}, {text}" for text, ns in sizes.items()]
