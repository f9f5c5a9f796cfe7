"""Goodness of fit, with p-values from data that are simulated from the fit and fitted again."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax
import numpy as np

from mlejax.compose.binned import histograms
from mlejax.display.progress import progress
from mlejax.display.report import Printable, Report, frame
from mlejax.errors import ModelError
from mlejax.inference import discrepancies
from mlejax.inference.transforms import trace_expected_counts, trace_ranges
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import Data
from mlejax.modelling.domains import Integers
from mlejax.modelling.frozen import FrozenMapping
from mlejax.replication.batches import in_parallel, over_items
from mlejax.replication.fitter import Fitter
from mlejax.replication.replicates import Replicates
from mlejax.resampling.experiment import Experiment

if TYPE_CHECKING:
    import pandas as pd

_NAMES = {"ks": "Kolmogorov-Smirnov", "ad": "Anderson-Darling", "chi2": "Chi-square"}
_POOLED = 64  # replicates, from which a count's classes are chosen

Statistics = Callable[[Fitter, np.ndarray], dict[str, np.ndarray]]  # of each run, at its estimate


@dataclass(frozen=True, repr=False, eq=False)
class GoodnessOfFit(Printable):
    """`statistics` and `p_values` have the keys "ks", "ad" and "chi2". A histogram has only the last."""

    statistics: FrozenMapping[float]
    p_values: FrozenMapping[float]
    replicates: int
    failed: int  # of those, with no fit
    seed: int
    notes: tuple[str, ...]

    def to_frame(self) -> "pd.DataFrame":
        p_values = np.array(list(self.p_values.values()))
        mcse = np.sqrt(p_values * (1 - p_values) / (self.replicates - self.failed))
        tests = {"test": list(self.statistics), "statistic": list(self.statistics.values())}
        return frame(tests | {"p_value": p_values, "mcse": mcse})

    def _report(self) -> Report:
        rows = [
            [_NAMES[row.test], f"{row.statistic:.5g}", f"{row.p_value:.3g}", f"{row.mcse:.2g}"]
            for row in self.to_frame().itertuples()
        ]
        heading = (
            f"Goodness of fit, from {self.replicates:,} simulated and refitted data sets (seed {self.seed})"
        )
        return Report([heading], ["", "statistic", "p-value", "mcse"], rows, self.notes)


def goodness_of_fit(
    experiment: Experiment, data: Data, estimate: np.ndarray, count: int, notes: list[str]
) -> GoodnessOfFit:
    """`data` are the observed ones, and `estimate` their fit in the layout's coordinates."""
    source, problem = experiment.replicates, experiment.problem
    statistics = _of_histograms(source) if source.model.counts else _of_rows(source, data)
    response = problem.packing.pack(data.columns)
    responses = np.zeros((source.plan.capacity, *response.shape))
    responses[0] = response  # in a batch like the others, so that it compiles once
    own = Fitter(problem, jax.device_put(responses), source.plan, experiment.solver, np.zeros(1, int))
    observed = {name: float(x[0]) for name, x in statistics(own, problem.into_basis(estimate[None])).items()}
    if np.isnan(list(observed.values())).any():
        raise ModelError(
            "The fit's distribution function is NaN at the data. Check that logpdf is a log-density with all "
            "its constants, and that the support is right."
        )
    start = experiment.choose_start("auto", count).start

    def simulated(indices: range) -> np.ndarray:
        inference = experiment.fit(indices, start)
        found = np.column_stack(list(statistics(inference.fitter, inference.solution.free).values()))
        return np.where(inference.solution.is_summit[:, None], found, np.nan)

    batches = []
    with progress("Simulating", count) as advance:
        for batch in in_parallel(simulated, source.batches(count)):
            batches.append(batch)
            advance(len(batch))
    draws = np.concatenate(batches)
    draws = draws[~np.isnan(draws).any(axis=1)]
    if not len(draws):
        raise ModelError("None of the simulated data sets could be fitted, so there is no p-value.")
    # Counts often tie, and rounding must not part them.
    reached = (draws >= np.array(list(observed.values())) * (1 - 1e-7) - 1e-9).sum(axis=0)
    if not reached.all():
        notes.append(
            f"A p-value of {1 / (1 + len(draws)):.3g} is the least that this many replicates can give."
        )
    if failed := count - len(draws):
        notes.append(
            f"{failed:,} of the data sets gave no fit, so the p-values compare the data with the rest."
        )
    p_values = dict(zip(observed, ((1 + reached) / (1 + len(draws))).tolist(), strict=True))
    return GoodnessOfFit(
        FrozenMapping(observed), FrozenMapping(p_values), count, failed, source.seed, tuple(notes)
    )


def _of_rows(source: Replicates, data: Data) -> Statistics:
    model = source.model
    ranges = trace_ranges(model, data, "Goodness of fit")
    is_count = isinstance(model.support, Integers)
    if has_classes := is_count and model.observation is None:
        edges = _edges(source)
        expected = trace_expected_counts(model, data, tuple(edges))

    def statistics(fitter: Fitter, free: np.ndarray) -> dict[str, np.ndarray]:
        low, high = (np.moveaxis(end, 1, 0) for end in fitter.at_points(ranges, free))
        with np.errstate(invalid="ignore"):
            transforms = discrepancies.spread_evenly(low, high) if is_count or model.observation else high
        if has_classes:
            responses = np.asarray(fitter.responses)[fitter.rows]
            counts = np.diff(fitter.at_points(expected, free), prepend=0, append=responses.shape[1])
            chi2 = discrepancies.pearson(discrepancies.in_classes(responses, edges), counts)
        else:
            chi2 = discrepancies.equal_classes(transforms)
        return {
            "ks": discrepancies.kolmogorov_smirnov(transforms),
            "ad": discrepancies.anderson_darling(transforms),
            "chi2": chi2,
        }

    return statistics


def _edges(source: Replicates) -> np.ndarray:
    """Counts that part the classes: as near equally likely as can be, with about 5 or more in each."""
    indices, rows = next(source.batches(_POOLED)), source.size
    pooled = np.sort(np.asarray(source.draw(indices)[0])[: len(indices)], axis=None)
    classes, fewest = discrepancies.class_count(rows), min(5 / rows, 0.5)
    edges = np.unique(np.quantile(pooled, [*np.arange(1, classes) / classes, 1 - fewest], method="lower"))
    has_room = np.searchsorted(pooled, edges, "right") < (1 - fewest / 2) * len(pooled)
    return edges[has_room] if has_room.any() else pooled[:1]


def _of_histograms(source: Replicates) -> Statistics:
    which = histograms(source.design.columns, str(source.model.response))

    def statistics(fitter: Fitter, free: np.ndarray) -> dict[str, np.ndarray]:
        counts = np.asarray(fitter.responses)[fitter.rows]
        shares = np.exp(over_items(_log_shares, (), fitter.plan, (fitter.problem,), free))
        return {"chi2": discrepancies.pearson(counts, shares * np.bincount(which, counts[0])[which])}

    return statistics


def _log_shares(problem: Problem, free: jax.Array) -> jax.Array:
    return problem.terms(free, np.ones(problem.packing.shapes[0]))  # type: ignore[arg-type]
