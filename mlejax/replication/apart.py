"""The search for a batch of unrelated data sets, each of which gets the remedies that it would get alone.

A basis, or a way to differentiate, serves a whole `Fitter`. So the runs are parted by which they need.
"""

from collections.abc import Iterator
from dataclasses import replace

import jax
import numpy as np

from mlejax.replication.basis import MILD_INFLATION, MOST_INFLATION, for_its_design, for_its_peak
from mlejax.replication.candidates import guessed, plainest
from mlejax.replication.fitter import Fitter
from mlejax.replication.remedies import DERIVATIVE_REMEDIES, is_no_worse
from mlejax.replication.search import Search, search
from mlejax.replication.signs import with_signs
from mlejax.solving.maximise import maximise
from mlejax.solving.solution import Outcome, Solution, amend, join, overwrite, select
from mlejax.solving.spectra import Spectrum, diagonal

_TRIED = 2  # thin runs, before the others are given up


def search_apart(
    fitter: Fitter, samples: np.ndarray, given: np.ndarray, fallback: np.ndarray, is_thin: np.ndarray
) -> list[tuple[Fitter, Solution]]:
    """The fitter's runs in parts, with the best summit of each. Its rows must count from 0.

    `fallback` is the start for a run whose own makes the data impossible. `is_thin` marks the data sets that
    are constant, or have fewer rows than there are parameters.
    """
    with np.errstate(all="ignore"):
        runs = _Runs(fitter, samples, given.copy(), fallback)
        runs.rebase_designs()
        runs.give_up_on(is_thin)
        runs.search()
        runs.mend_derivatives()
        runs.rebase_at_peaks()
        return [
            (part, with_signs(part, select(runs.best, part.rows), given[part.rows]))
            for part in runs.parts(np.ones(len(given), bool))
        ]


class _Runs:
    """The steps of `search_with_remedies`, with each choice made run by run."""

    def __init__(self, fitter: Fitter, samples: np.ndarray, given: np.ndarray, fallback: np.ndarray) -> None:
        self.fitter, self.samples, self.given, self.fallback = fitter, samples, given, fallback
        self.problems, self.is_open = [fitter.problem] * len(given), np.ones(len(given), bool)
        blank = fitter[:1].evaluate(np.full_like(given[:1], np.nan))
        self.best = select(blank, np.zeros(len(given), int))

    def parts(self, which: np.ndarray) -> Iterator[Fitter]:
        shared: dict[int, list[int]] = {}
        for run in np.flatnonzero(which).tolist():
            shared.setdefault(id(self.problems[run]), []).append(run)
        for runs in shared.values():
            yield replace(self.fitter[np.array(runs)], problem=self.problems[runs[0]])

    def rebase_designs(self) -> None:
        for rebased in list(self._rebased(self.fitter, MOST_INFLATION)):
            self._keep(rebased, select(self.best, rebased.rows))

    def give_up_on(self, is_thin: np.ndarray) -> None:
        """A search that finds nothing takes seconds, and a table may have hundreds of groups of one row.

        So of the thin runs that fail from their best start, the rest are searched only if that saves a few.
        """
        for part in [part for part in self.parts(is_thin) if len(part.rows) > 2 * _TRIED]:
            first = maximise(part, guessed(part, self.samples, self.given[part.rows])[:, 0])
            failed = np.flatnonzero(first.has_failed)
            if len(failed) > 2 * _TRIED and self._search(part[failed[:_TRIED]]).has_failed.all():
                self._keep(part[failed], select(first, failed))
                self.is_open[part.rows[failed]] = False

    def search(self) -> None:
        for part in list(self.parts(self.is_open)):
            self._keep(part, self._search(part))

        best = self.best
        is_unclear = (best.outcome == Outcome.RIDGE) | best.has_failed | (best.resolution > 1e-6)
        for part in list(self.parts(self.is_open & is_unclear)):
            for rebased in self._rebased(part, MILD_INFLATION):
                found = self._search(rebased)
                self._keep_if_no_worse(rebased, found, found.outcome < Outcome.RIDGE)

    def mend_derivatives(self) -> None:
        for remedy in DERIVATIVE_REMEDIES:
            is_stuck = self.best.has_failed | (self.best.outcome == Outcome.BAD_START)
            for part in list(self.parts(self.is_open & is_stuck)):
                if remedied := remedy(part, Search(select(self.best, part.rows), self.given[part.rows], [])):
                    found = self._search(remedied)
                    self._keep_if_no_worse(remedied, found, found.is_summit)

    def rebase_at_peaks(self) -> None:
        inflation = self.best.curvature * self.best.cov.diagonal(axis1=1, axis2=2)
        is_clear = self.best.is_regular & (inflation < MOST_INFLATION).all(axis=1)
        for part in list(self.parts(self.is_open & ~is_clear)):
            for position, run in enumerate(part.rows):
                if better := for_its_peak(part[position : position + 1], select(self.best, [run])):
                    self._keep(*better)

    def _search(self, fitter: Fitter) -> Solution:
        best = self._search_alike(fitter)
        is_same = np.isclose(self.given[fitter.rows], self.fallback, 0, 0, equal_nan=True).all(axis=1)
        is_impossible = (best.outcome == Outcome.BAD_START) & ~is_same
        self.given[fitter.rows[is_impossible]] = self.fallback
        return amend(best, is_impossible, lambda some: self._search_alike(fitter[some]))

    def _search_alike(self, fitter: Fitter) -> Solution:
        """Runs go together if they lack the same parts of a start, and would guess those from like scales."""
        given = self.given[fitter.rows]
        is_missing, covariates = np.isnan(given), _covariates(fitter)
        scales = [_scale(values) * is_missing.any(axis=1, keepdims=True) for values in covariates.values()]
        kinds = np.unique(np.hstack([is_missing, *scales]), axis=0, return_inverse=True)[1].ravel()
        found = []
        for some in (np.flatnonzero(kinds == kind) for kind in range(kinds.max() + 1)):
            typical = jax.device_put({name: values[some[0]] for name, values in covariates.items()})
            problem = replace(fitter.problem, covariates=fitter.problem.covariates | typical)
            found.append(search(replace(fitter[some], problem=problem), self.samples, given[some]).best)
        return select(join(found), np.argsort(np.argsort(kinds, kind="stable")))

    def _rebased(self, fitter: Fitter, inflation: float) -> Iterator[Fitter]:
        """The runs whose designs need a basis. Each is made for one run, and shared with any it suits."""
        if len(fitter.problem.layout.linear) < 2:
            return
        starts = plainest(fitter, self.samples, self.given[fitter.rows])
        worst, curvature = _collinearity(fitter, starts)
        may_be_kinked = ~curvature.any(axis=1) & bool(len(fitter.problem.is_wall))
        left = np.flatnonzero((worst > inflation) | may_be_kinked)
        while len(left):
            first, joins = fitter[left[:1]], np.arange(len(left)) == 0
            rebased = for_its_design(first, starts[left[0]], inflation)
            if rebased is not first:
                rebased = replace(fitter[left], problem=rebased.problem)
                # A basis would mix an idle coordinate with the others, unless it was idle for the first too.
                is_alike = ((curvature[left] == 0) == (curvature[left[0]] == 0)).all(axis=1)
                joins |= is_alike & (_collinearity(rebased, starts[left])[0] < min(inflation, 1e5))
                yield rebased[joins]
            left = left[~joins]

    def _keep(self, fitter: Fitter, found: Solution) -> None:
        self.best = overwrite(self.best, fitter.rows, found)
        for run in fitter.rows:
            self.problems[run] = fitter.problem

    def _keep_if_no_worse(self, fitter: Fitter, found: Solution, which: np.ndarray) -> None:
        wins = [
            position
            for position in np.flatnonzero(which)
            if is_no_worse(select(found, [position]), select(self.best, [fitter.rows[position]]))
        ]
        if wins:
            self._keep(fitter[wins], select(found, wins))


def _collinearity(fitter: Fitter, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The most by which it inflates a variance in the linear coordinates, and their curvatures."""
    here, linear = fitter.evaluate(fitter.problem.into_basis(points)), fitter.problem.layout.linear
    curvature = here.curvature[:, linear]
    # The coefficient of an absent level has no curvature, and is collinear with nothing.
    values = Spectrum.of(here.information[:, linear[:, None], linear] + diagonal(curvature == 0)).values
    return 1 / np.abs(values).min(axis=1), curvature


def _covariates(fitter: Fitter) -> dict[str, np.ndarray]:
    """Each run's own values of the vectors that a search takes scales from."""
    problem = fitter.problem
    columns = problem.packing.unpack(np.asarray(fitter.responses))
    names = (name for name, values in problem.covariates.items() if values.ndim == 1)
    return {name: columns[name][fitter.rows] for name in names if not name.startswith("(")}


def _scale(values: np.ndarray) -> np.ndarray:
    """The spread of each row to within a factor of 3, and its centre to within a few of those."""
    spread = np.round(np.log10(values.std(axis=1)))
    scale = np.column_stack([spread, np.round(values.mean(axis=1) / 10 ** (spread + 1))])
    return np.nan_to_num(scale, nan=1e9, posinf=1e9, neginf=1e9)
