"""The maximum of a smooth log-likelihood from a start, or the reason that there is none."""

from collections.abc import Callable, Iterable

import numpy as np

from mlejax.solving.escapes import find_needles, find_overflows, find_runaways, find_runaways_from_the_origin
from mlejax.solving.ridges import find_ridges
from mlejax.solving.runs import Runs
from mlejax.solving.solution import Outcome, Solution, amend, either, overwrite, select
from mlejax.solving.spectra import irregular
from mlejax.solving.surroundings import noise_at
from mlejax.solving.verification import verify

FEW_ITERATIONS = 8  # too few to have strayed from a sound start into a density's rounding noise
_MOST_RESUMPTIONS = 10

Treatment = Callable[[Runs, np.ndarray, Solution], Solution]  # given the starts, and where the climbs stopped


def climb(runs: Runs, starts: np.ndarray, trusted_iterations: int = 0, **effort: float) -> Solution:
    """Maxima are verified, unless found so quickly that they lie beside a start known to be sound."""
    stops = runs.optimise(starts, **effort)
    doubted = stops.is_regular & (stops.iterations > trusted_iterations)
    return amend(stops, doubted, lambda some: verify(runs[some], select(stops, some)))


def explain(runs: Runs, starts: np.ndarray, stops: Solution, first: Iterable[Treatment] = ()) -> Solution:
    """For the climbs that failed: a maximum after all, or a name for what is there instead."""
    for treat in (
        find_needles,
        *first,
        _persist,
        find_runaways_from_the_origin,
        find_runaways,
        find_needles,
        find_overflows,
        find_ridges,
    ):
        if not len(left := np.flatnonzero(stops.has_failed)):
            break
        stops = overwrite(stops, left, treat(runs[left], starts[left], select(stops, left)))
    return stops


def _persist(runs: Runs, starts: np.ndarray, stops: Solution) -> Solution:
    """A long, bent valley needs more iterations. A special case, such as a shape of exactly 0, a nudge."""

    def is_special(free: np.ndarray) -> np.ndarray:
        return (free == np.round(free)) & (np.abs(free) < 1e3)

    going = np.flatnonzero((stops.outcome == Outcome.UNFINISHED) | is_special(stops.free).any(axis=1))
    if len(going):
        going = going[~(noise_at(runs[going], select(stops, going)) > 1e-4)]
    gains = np.zeros(len(starts))
    for _ in range(_MOST_RESUMPTIONS):
        if not len(going):
            break
        before = select(stops, going)
        after = climb(runs[going], before.free + 1e-4 * is_special(before.free) * irregular(starts.shape[1]))
        gain = after.loglik - before.loglik
        stops = overwrite(
            stops, going, either((gain > 1e-4) | (after.is_regular & (gain > -1e-6)), after, before)
        )
        is_worthwhile = (gain > np.clip(gains[going] / 2, 1e-4, 0.1)) & (after.outcome == Outcome.UNFINISHED)
        gains[going], going = gain, going[is_worthwhile]
    return stops
