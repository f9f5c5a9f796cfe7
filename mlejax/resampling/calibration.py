"""The likelihood root, referred to its own distribution at the fit that holds the quantity.

A value is inside the interval unless data simulated from that fit seldom give so large a root.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
from scipy.special import ndtr, ndtri

from mlejax.display.progress import progress
from mlejax.errors import ModelError
from mlejax.inference.adjusted import Station, adjusted_limits
from mlejax.inference.intervals import Inference
from mlejax.inference.profile import Limits
from mlejax.inference.profile_search import Ending
from mlejax.inference.profiler import Task, by_quantity
from mlejax.inference.quantities import Quantities
from mlejax.replication.batches import in_parallel
from mlejax.resampling.fits import Fits, Found
from mlejax.solving.solution import Outcome, amend, join, select

_DATA_SETS = {50: 39_999, 10_000: 9_999, math.inf: 1_999}  # by the most rows times parameters squared
_FEWEST_BEYOND, _USUAL_BEYOND = 5, 50  # simulated roots beyond a limit's
_TIE = 1e-3  # counts often give equal roots, and rounding must not part them
_MOST_FAILED = 0.1


class Roots(NamedTuple):
    value: np.ndarray
    is_at_an_end: np.ndarray  # the quantity's estimate


def calibrated(fits: Fits, z: float, targets: np.ndarray) -> Found:
    profiler, tail = fits.inference.profiler, ndtr(-z)
    if profiler.fitter.problem.conditions.penalty:
        raise ModelError(
            "Calibration cannot draw again a measurement that a penalty may hold. Give such a measurement a "
            'model of its own, in ml.joint, or use method="profile".'
        )
    size, outcome = fits.inference.quantities.layout.size, fits.inference.solution.outcome[0]
    is_rough = size > 1 and outcome in (Outcome.KINK, Outcome.WALL)  # and so slow to fit
    work = math.inf if is_rough else (fits.data_set(0).rows or 1) * size**2
    usual = next(count for most, count in _DATA_SETS.items() if work <= most)
    count = fits.resamples or max(usual, min(round(_USUAL_BEYOND / tail) - 1, 10**6))
    if (count + 1) * tail < _FEWEST_BEYOND - 1e-9:
        raise ValueError(
            f"A calibrated interval at this level needs at least {math.ceil(_FEWEST_BEYOND / tail):,} "
            f"simulated data sets, not {count:,}."
        )
    failed: list[int] = [0]
    one_sided: list[bool] = [False]

    def adjusted_root(work: tuple[Task, Station]) -> float:
        task, station = work
        roots, is_at_an_end = _simulated_roots(fits, task, station, count, start)
        roots = task.side * roots[~np.isnan(roots)]
        failed.append(count - len(roots))
        if len(roots) < (1 - _MOST_FAILED) * count:
            return math.nan
        chance = (1 + np.count_nonzero(roots >= station.root - _TIE)) / (1 + len(roots))
        # Near a boundary, one tail can rule out every value. Both together never do (Feldman and Cousins).
        if is_at_an_end.mean() >= tail:
            chance = max(chance, np.mean(np.abs(roots) >= abs(station.root) - _TIE) / 2)
        # An estimate that can err only one way, as a maximum does for an upper end, has one tail to spend on.
        if profiler.is_at_wall(task) and roots.min() > -_TIE:
            one_sided.append(True)
            chance /= 2
        return -ndtri(min(chance, count / (count + 1)))

    def adjust(tasks: Task, stations: Station) -> np.ndarray:
        each = (select((tasks, stations), k) for k in range(len(tasks.row)))
        if fits.is_simulated:  # the study fills the cores, and shows its own progress
            return np.fromiter(map(adjusted_root, each), float)
        roots = []
        with progress("Calibrating", count * len(tasks.row)) as advance:
            for root in in_parallel(adjusted_root, each):
                roots.append(root)
                advance(count)
        return np.array(roots)

    error = math.sqrt(tail * (1 - tail) / count)
    tolerance = error / 4 * math.sqrt(2 * math.pi) * math.exp(z**2 / 2)  # on the root's scale
    tasks = profiler.tasks(np.arange(len(fits)), targets, z)
    limits = Limits(np.full(len(tasks.row), np.nan), np.full(len(tasks.row), Ending.FAILED))
    if (has_fit := fits.inference.solution.is_summit[tasks.row]).any():
        start = fits.simulator().settled_start  # which refuses a model that cannot be simulated
    with np.errstate(all="ignore"):
        limits = amend(
            limits,
            has_fit,
            lambda some: adjusted_limits(profiler, select(tasks, some), adjust, tolerance, Ending.FAILED),
        )
    notes = _notes(count, fits.seed(0), error, max(failed), any(one_sided))
    return Found(by_quantity(limits, len(fits)), notes=tuple(notes))


def _simulated_roots(fits: Fits, task: Task, station: Station, count: int, start: str) -> Roots:
    """Positive where the estimate is below the station's value. Every station draws on the same seed."""
    try:
        experiment = fits.simulator().at(fits.values(station.point.free), fits.seed(int(task.row)))
    except ModelError:  # at these values the density cannot be tabulated
        return Roots(np.full(count, np.nan), np.zeros(count, bool))
    truth = experiment.problem.into_basis(experiment.truth)
    with np.errstate(all="ignore"):
        refits = (experiment.fit(indices, start) for indices in experiment.replicates.batches(count))
        return join([_roots(replace(each, sandwich=None), int(task.target), truth) for each in refits])


def _roots(inference: Inference, target: int, truth: np.ndarray) -> Roots:
    """For the hypothesis that the quantity has the value that it has at `truth`."""
    fitter, summit = inference.fitter, inference.solution
    value = np.asarray(_quantities(inference.quantities, fitter.problem, truth))[target]

    def drops(rows: np.ndarray, rounding: bool = False) -> np.ndarray:
        starts = np.tile(truth, (len(rows), 1))
        if len(truth) == 1 and target == 0:  # nothing is left to maximise over
            return summit.loglik[rows] - fitter[rows].evaluate(starts).loglik
        holder = inference.profiler.holder(rows, np.full((len(rows), 1), target), rounding)
        held = holder.fit(np.full((len(rows), 1), value), starts)
        drop = np.where(held.arrived, held.drop, np.nan)
        is_worth_rounding = np.isnan(drop) & (len(fitter.problem.is_wall) > 0 and not rounding)
        return amend(drop, is_worth_rounding, lambda some: drops(rows[some], True))

    drop = amend(np.full(len(summit.loglik), np.nan), summit.is_summit, drops)
    estimate, se, _ = select(inference.estimates, (slice(None), target))
    is_at_an_end = np.isin(summit.outcome, [Outcome.BOUNDARY, Outcome.RUNAWAY]) & ~(se > 0)
    return Roots(np.sign(value - estimate) * np.sqrt(2 * np.maximum(drop, 0.0)), is_at_an_end)


_quantities = jax.jit(Quantities.__call__)


def _notes(count: int, seed: int, error: float, failed: int, is_one_sided: bool) -> Iterator[str]:
    yield (
        f"From {count:,} data sets at each value tried (seed {seed}). The chance in each tail has a Monte "
        f"Carlo error of {100 * error:.2g} points."
    )
    if failed:
        yield f"Up to {failed:,} of them gave no root, and were left out."
    if is_one_sided:
        yield "Where the estimate can err only one way, it is one limit, and the other is one-sided."
