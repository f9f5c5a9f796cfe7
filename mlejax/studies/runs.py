"""What the results of all studies share: their runs, with the data, statuses and failures of each."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from mlejax.display.report import Printable, frame
from mlejax.errors import listing, whole_number
from mlejax.replication.replicates import Replicates
from mlejax.resampling.experiment import Choice
from mlejax.solving.solution import Outcome, Status
from mlejax.studies.cases import Grid
from mlejax.studies.options import Ready
from mlejax.studies.pseudo_true import PseudoTruth
from mlejax.studies.results import CAUSES, Result
from mlejax.studies.rounds import Effort

if TYPE_CHECKING:
    import pandas as pd

Record = Mapping[str, Any]


@dataclass(frozen=True)
class Run:
    """The part of a study that has one sample size and one truth."""

    source: Replicates
    case: int | None  # None unless the study has a list of them
    label: Mapping[str, float]  # the true values that tell its case from the others
    pseudo: PseudoTruth | None
    choice: Choice
    replicates: int
    tally: Any

    @classmethod
    def all_of(
        cls, grid: Grid, cells: Sequence[Ready], totals: Sequence[tuple[int, Any]]
    ) -> tuple["Run", ...]:
        labels = grid.labels
        return tuple(
            cls(
                cell.experiment.replicates,
                cell.number if grid.is_listed else None,
                labels[cell.number],
                cell.pseudo,
                cell.choice,
                *total,
            )
            for cell, total in zip(cells, totals, strict=True)
        )

    @property
    def n(self) -> int:
        return self.source.size

    @property
    def keys(self) -> dict[str, Any]:
        """Its columns in a frame."""
        values = {f"true_{name}": value for name, value in self.label.items()}
        return {"n": self.n} | ({} if self.case is None else {"case": self.case} | values)

    @property
    def cells(self) -> list[str]:
        """In a printed table."""
        return [str(self.n), *(f"{value:.5g}" for value in self.label.values())]

    @property
    def place(self) -> str:
        """In prose, after "At"."""
        return listing(
            [f"n = {self.n}", *(f"{name} = {value:.5g}" for name, value in self.label.items())], 12
        )

    @property
    def statuses(self) -> Counter[Status]:
        counts: Counter[Status] = Counter()
        for outcome in Outcome:
            counts[outcome.status] += int(self.tally.outcomes[outcome])
        return counts


@dataclass(frozen=True, repr=False, eq=False)
class Study(Printable):
    seed: int
    _effort: Effort
    _runs: tuple[Run, ...]
    _notes: tuple[str, ...]
    _ANSWER: ClassVar[str]  # what a replicate that failed has none of

    @property
    def replicates(self) -> int:
        """For each size and truth. With `mcse`, the most that any of them needed."""
        return max(run.replicates for run in self._runs)

    @property
    def start(self) -> str:
        """How the fits were started: "truth", or "search" if that was needed anywhere."""
        return "search" if any(run.choice.start == "search" for run in self._runs) else "truth"

    def statuses(self) -> "pd.DataFrame":
        """A row for each size and truth, and a column for each status, which counts the fits that have it."""
        return frame_of(run.keys | {str(each): run.statuses[each] for each in Status} for run in self._runs)

    def failures(self) -> "pd.DataFrame":
        """The replicates that gave no answer, counted by cause, with the first few to pass to `data`."""
        found = [
            {**run.keys, **row, "cause": cause.name.lower(), "count": count, "examples": examples}
            for run, row, cause, count, examples in self._failures()
        ]
        first = self._runs[0]
        columns = [*first.keys, *next(self._entries(first))[1], "cause", "count", "examples"]
        return frame({column: [failure[column] for failure in found] for column in columns})

    def data(self, replicate: int, n: int | None = None, case: int | None = None) -> dict[str, np.ndarray]:
        """One replicate's data, ready for `fit`.

        Give `n` if the study has several sizes, and `case`, a position in `truth`, if it has several truths.
        """
        runs = [run for run in self._runs if n in (None, run.n)]
        if len({run.n for run in runs}) != 1:
            sizes = dict.fromkeys(run.n for run in self._runs)
            raise ValueError(f"Give n as one of the study's sizes: {listing(sizes)}.")
        if case is None and len(runs) > 1:
            raise ValueError(f"Give case as the position of one of the study's truths, 0 to {len(runs) - 1}.")
        run = runs[whole_number("case", case or 0, 0, len(runs) - 1)]
        index = whole_number("replicate", replicate, 0, run.replicates - 1)
        return run.source.data_sets(range(index, index + 1))[0]

    def results(self) -> "pd.DataFrame":
        """Each replicate's results, in a long frame. The study needs `keep=True`."""
        if not self._effort.keep:
            raise ValueError("This study kept only sums. Run it again with keep=True and the same seed.")
        import pandas as pd

        frames = []
        for run in self._runs:
            status = categories(run.tally.kept.outcome, [str(outcome.status) for outcome in Outcome])
            for columns in self._kept(run):
                keys = {"replicate": np.arange(run.replicates), **run.keys}
                frames.append(frame({**keys, **columns, "status": status}))
        return pd.concat(frames, ignore_index=True)

    @abstractmethod
    def _entries(self, run: Run) -> Iterator[tuple[tuple[int, ...], Record]]:
        """Positions in a tally's `results`, each with the columns that name it."""

    @abstractmethod
    def _kept(self, run: Run) -> Iterator[Record]:
        """Columns that have a row for each replicate."""

    def _count(self, run: Run) -> dict[str, int]:
        """A column for the replicates, if runs may differ in them."""
        return {"replicates": run.replicates} if self._effort.mcse else {}

    def _failures(self) -> Iterator[tuple[Run, Record, Result, int, list[int]]]:
        for run in self._runs:
            for index, row in self._entries(run):
                for cause in CAUSES:
                    if count := int(run.tally.results[index][cause]):
                        yield (
                            run,
                            row,
                            cause,
                            count,
                            run.tally.examples[index][cause][:count].astype(int).tolist(),
                        )

    @property
    def _extent(self) -> str:
        fewest, most = min(run.replicates for run in self._runs), self.replicates
        count = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
        return f"{count} replicate{'s' * (most > 1)} (seed {self.seed})"

    def _shared_notes(self, largest_mcse: float) -> list[str]:
        notes = [
            f"At {run.place}, the fits were {listing(f'{count:,} {status}' for status, count in found)}."
            for run in self._runs
            if (found := (+run.statuses).most_common()) != [(Status.OK, run.replicates)]
        ]
        wanted = self._effort.mcse
        if wanted and any(
            self._effort.falls_short(run.replicates, run.tally.successes) for run in self._runs
        ):
            notes.append(
                f"The cap on replicates came before a Monte Carlo error of {wanted:g} was assured. The "
                f"largest is {largest_mcse:.2g}."
            )
        return [*notes, *self._notes, *self._failure_notes(), *self._start_notes()]

    def _failure_notes(self) -> list[str]:
        groups: dict[tuple[str, Result], list[tuple[int, list[int]]]] = {}
        for run, _, cause, count, examples in self._failures():
            groups.setdefault((run.place, cause), []).append((count, examples))
        notes = []
        for (place, cause), found in groups.items():
            count, examples = max(found)
            amount = f"{count:,}" if min(found)[0] == count else f"up to {count:,}"
            notes.append(
                f"At {place}, {amount} gave no {self._ANSWER} because {CAUSES[cause]} "
                f"(see replicate {examples[0]})."
            )
        return notes

    def _start_notes(self) -> list[str]:
        def note(run: Run) -> str:
            (start, pilot, disagreements), origin = (
                run.choice,
                "pseudo-true values" if run.pseudo else "truth",
            )
            if start == "truth":
                return (
                    f"fits started at the {origin}{f'; a search agreed on the first {pilot}' * bool(pilot)}."
                )
            reason = f"on {disagreements} of the first {pilot} a start at the {origin} ended elsewhere"
            return "each fit searched for its start" + (f", because {reason}." if pilot else ".")

        places: dict[str, list[str]] = {}
        for run in self._runs:
            places.setdefault(note(run), []).append(run.place)
        if len(places) == 1:
            return [next(iter(places)).capitalize()]
        return [f"At {'; '.join(each)}, {text}" for text, each in places.items()]


def frame_of(records: Iterable[Record]) -> "pd.DataFrame":
    rows = list(records)
    return frame({column: [row[column] for row in rows] for column in rows[0]})


def categories(codes: np.ndarray, names: Sequence[str]) -> Any:
    """Text for many rows, in little memory. Several codes may share a name."""
    import pandas as pd

    distinct = list(dict.fromkeys(names))
    return pd.Categorical.from_codes(np.array([distinct.index(name) for name in names])[codes], distinct)


def shares_as_text(*shares: float) -> list[str]:
    return [f"{100 * share:.2f}" for share in shares]
