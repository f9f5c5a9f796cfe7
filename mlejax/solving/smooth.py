"""The maximum of a smooth log-likelihood from a start, or the reason that there is none."""

import numpy as np

from mlejax.solving.escapes import find_runaways, find_spikes
from mlejax.solving.ridges import find_ridges
from mlejax.solving.runs import Runs
from mlejax.solving.solution import Outcome, Solution, amend, either, select
from mlejax.solving.spectra import irregular
from mlejax.solving.verification import verify

_MOST_RESUMPTIONS = 10


def climb(runs: Runs, starts: np.ndarray, trusted_iterations: int = 0, **effort: float) -> Solution:
    """Maxima are verified, unless found so quickly that they lie beside a start known to be sound."""
    stops = runs.optimise(starts, **effort)
    doubted = stops.is_regular & (stops.iterations > trusted_iterations)
    return amend(stops, doubted, lambda some: verify(runs[some], select(stops, some)))


def explain(runs: Runs, starts: np.ndarray, stops: Solution) -> Solution:
    """For climbs that failed: a maximum after all, or a name for what is there instead."""
    stops = _persist(runs, stops)
    for find in (find_runaways, find_spikes):
        left = np.flatnonzero(stops.has_failed)
        stops = amend(stops, stops.has_failed, lambda _: find(runs[left], starts[left], select(stops, left)))  # noqa: B023
    return amend(stops, stops.has_failed, lambda some: find_ridges(runs[some], select(stops, some)))


def _persist(runs: Runs, stops: Solution) -> Solution:
    """A long, bent valley needs more iterations. A special case, such as a shape of exactly 0, a nudge."""
    is_going = (stops.outcome == Outcome.UNFINISHED) | (stops.free == np.round(stops.free)).any(axis=1)
    for _ in range(_MOST_RESUMPTIONS):
        if not len(going := np.flatnonzero(is_going)):
            break
        before = select(stops, going)
        is_special = (before.free == np.round(before.free)) & (np.abs(before.free) < 1e3)
        after = climb(runs[going], before.free + 1e-4 * is_special * irregular(before.free.shape[1]))
        has_gained = after.loglik > before.loglik + 1e-3
        is_better = has_gained | (after.is_regular & (after.loglik > before.loglik - 1e-6))
        stops = amend(stops, is_going, lambda _: either(is_better, after, before))  # noqa: B023
        is_going[going] = has_gained & (after.outcome == Outcome.UNFINISHED)
    return stops
