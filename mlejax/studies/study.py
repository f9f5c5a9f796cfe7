"""The result of a coverage study."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mlejax.display.report import Report, percent
from mlejax.errors import listing
from mlejax.studies.results import Result
from mlejax.studies.runs import Record, Run, Study, categories, frame_of, shares_as_text
from mlejax.studies.verdict import Finding, Row, verdicts

if TYPE_CHECKING:
    import pandas as pd

_FAR = 0.2  # standard errors, which move a tail of 2.5% by over a point
_ALARM = 4.0  # Monte Carlo errors


@dataclass(frozen=True, repr=False, eq=False)
class CoverageStudy(Study):
    """Print it for the table and the verdict in words."""

    names: tuple[str, ...]
    methods: tuple[str, ...]  # their labels
    _titles: tuple[str, ...]
    _levels: tuple[float, ...]
    _targets: tuple[np.ndarray, ...]  # of each run
    _ANSWER = "interval"

    @property
    def level(self) -> float | tuple[float, ...]:
        return self._levels[0] if len(self._levels) == 1 else self._levels

    @property
    def truth(self) -> np.ndarray:
        """What the intervals of `names` aim at, with a row for each case if there is a list of them."""
        by_case = {run.case: targets for run, targets in zip(self._runs, self._targets, strict=True)}
        return by_case[None] if None in by_case else np.array(list(by_case.values()))

    def to_frame(self) -> "pd.DataFrame":
        """A row for each size, truth, parameter, method and level.

        `coverage + below + above + failed` is 1.
        """
        return frame_of(run.keys | row._asdict() | self._count(run) for run, _, _, row in self._rows())

    def targets(self) -> "pd.DataFrame":
        """What each interval aims at. With another model as the generator, also the pseudo-true value."""
        return frame_of(
            run.keys
            | {"parameter": name, "target": targets[q]}
            | ({"pseudo_true": run.pseudo.value[q], "mcse": run.pseudo.error[q]} if run.pseudo else {})
            for run, targets in zip(self._runs, self._targets, strict=True)
            for q, name in enumerate(self.names)
        )

    def _entries(self, run: Run) -> Iterator[tuple[tuple[int, ...], Record]]:
        is_offered = np.sum([each.tally.offered for each in self._runs], axis=(0, -1)) > 0
        is_offered |= ~is_offered.any(axis=0)  # a function that never gave anything has failed throughout
        for q, m, k in np.ndindex(run.tally.width.shape):
            if is_offered[q, m]:
                level = {"level": self._levels[k]} if len(self._levels) > 1 else {}
                yield (q, m, k), {"parameter": self.names[q], "method": self.methods[m]} | level

    def _kept(self, run: Run) -> Iterator[Record]:
        kept, results = run.tally.kept, [result.name.lower() for result in Result]
        for (q, m, k), row in self._entries(run):
            numbers = {name: getattr(kept, name)[:, q, m, k] for name in ("estimate", "se", "lower", "upper")}
            yield {
                **row,
                "level": self._levels[k],
                **numbers,
                "result": categories(kept.result[:, q, m, k], results),
            }

    def _rows(self) -> Iterator[tuple[Run, str, float, Row]]:
        """Each with its run, its method's title and its target as it is printed."""
        for run, targets in zip(self._runs, self._targets, strict=True):
            tally, count = run.tally, run.replicates
            for at, _ in self._entries(run):
                (q, m, k), (covered, below, above, *failures) = at, tally.results[at].tolist()
                intervals, estimates = (covered + below + above) or np.nan, int(tally.estimated[at]) or np.nan
                share = covered / count
                row = Row(
                    parameter=self.names[q],
                    method=self.methods[m],
                    level=self._levels[k],
                    coverage=share,
                    mcse=(share * (1 - share) / count) ** 0.5,
                    below=below / count,
                    above=above / count,
                    failed=sum(failures) / count,
                    width=float(tally.width[at]) / intervals,
                    bias=float(tally.error[at]) / estimates,
                    rmse=(float(tally.squared_error[at]) / estimates) ** 0.5,
                )
                is_noise = run.pseudo and abs(targets[q]) < _ALARM * run.pseudo.error[q]
                yield run, self._titles[m], 0.0 if is_noise else targets[q], row

    def _report(self) -> Report:
        rows, has_levels = list(self._rows()), len(self._levels) > 1
        table = [
            [*run.cells, row.parameter, title]
            + [percent(row.level)] * has_levels
            + [f"{target:.5g}", *shares_as_text(row.coverage, row.mcse, row.below, row.above, row.failed)]
            + [f"{number:#.3g}".rstrip(".") for number in (row.width, row.bias, row.rmse)]
            for run, title, target, row in rows
        ]
        labels = ["n", *self._runs[0].label, "parameter", "method"] + ["level"] * has_levels
        return Report(
            [f"Coverage of {listing(map(percent, self._levels))} intervals in {self._extent}"],
            [*labels, "truth", "cover %", "mcse", "below", "above", "failed", "width", "bias", "rmse"],
            table,
            [
                *self._target_notes(),
                *verdicts([Finding(run.place, title, run.replicates, row) for run, title, _, row in rows]),
                *self._shared_notes(max(row.mcse for *_, row in rows)),
            ],
            labels=len(labels),
        )

    def _target_notes(self) -> list[str]:
        notes, errors = [], []
        for run, targets in zip(self._runs, self._targets, strict=True):
            if run.pseudo is None:
                continue
            _, value, error, se = run.pseudo
            with np.errstate(all="ignore"):
                errors += (error / se)[(targets == value) & (se > 0)].tolist()
                gap = np.abs(targets - value) - _ALARM * error
                is_far = gap > np.where(se > 0, _FAR * se, 1e-6 * np.abs(targets))
            if is_far.any():
                far = (
                    f"{self.names[q]} ({value[q]:.5g}, not {targets[q]:.5g})" for q in np.flatnonzero(is_far)
                )
                notes.append(
                    f"At {run.place}, the fitted model aims at another value than the truth for "
                    f"{listing(far, 12)}. More data would make such intervals cover less."
                )
        if errors:
            notes.append(
                "Where no truth was given, it is the pseudo-true value, at which the fitted model is nearest "
                f"to the generator. Those were found to within {max(*errors, 1e-6):.1g} standard errors."
            )
        return notes
