"""The bootstrap's intervals."""

from dataclasses import replace
from functools import partial

import numpy as np

from mlejax.errors import DataError, ModelError
from mlejax.inference.profile import Limits
from mlejax.inference.profile_search import Ending
from mlejax.resampling.draws import Draws
from mlejax.resampling.fits import Fits, Found, Method
from mlejax.resampling.refits import by_rows, parametric
from mlejax.solving.solution import Outcome

KINDS = {"parametric": parametric, "rows": by_rows}
_MOST_UNASKED, _MOST_IN_A_STUDY = 200_000, 30_000  # replicates, when a limit lies beyond the first draws
NO_ESTIMATES = "This fit found no finite maximum, so it has no estimates to bootstrap."


def draws_of(fits: Fits, kind: str, row: int) -> Draws | None:
    """Made once for all methods and levels. None if the fit has no estimates to draw around."""
    if (kind, row) not in fits.shared:
        fits.shared[kind, row] = _drawn(fits, kind, row)
    return fits.shared[kind, row]


def _drawn(fits: Fits, kind: str, row: int) -> Draws | None:
    inference, solution = fits.inference, fits.inference.solution
    if not solution.is_summit[row] or solution.outcome[row] == Outcome.RUNAWAY:
        return None
    if "plain inference" not in fits.shared:
        fits.shared["plain inference"] = (
            replace(inference, sandwich=None) if inference.sandwich else inference
        )
    try:
        return Draws(KINDS[kind](fits, row), fits.shared["plain inference"], row)
    except (DataError, ModelError):
        if kind == "rows" or not fits.is_simulated:
            raise
        return None  # a study's model can be simulated at its truth, but not at every wild estimate


def _find(kind: str, method: str, fits: Fits, z: float, targets: np.ndarray) -> Found:
    shape = (len(fits), len(targets))
    limits, endings = np.full((*shape, 2), np.nan), np.full((*shape, 2), Ending.INAPPLICABLE)
    corrected, notes = np.full(shape, np.nan), [NO_ESTIMATES]
    for row in range(len(fits)):
        if (draws := draws_of(fits, kind, row)) is None:
            continue
        if method == "bca" or fits.resamples is None:  # nobody can foresee how many BCa needs
            draws = _enough(fits, kind, draws, method, z, targets)
        (limits[row], endings[row]), faults = draws.limits(method, z, targets)
        if method == "basic":
            corrected[row] = draws.corrected[targets]
            faults += draws.doubts_of_moments(targets)
        if len(fits) == 1:
            notes = [f"From {origin(draws)}.", *draws.doubts(targets), *faults, *draws.remarks(targets)]
    return Found(Limits(limits, endings), corrected if method == "basic" else None, tuple(notes))


def _enough(fits: Fits, kind: str, draws: Draws, method: str, z: float, targets: np.ndarray) -> Draws:
    """With more replicates, if a limit lies beyond these and is within reach."""
    most = _MOST_IN_A_STUDY if fits.is_simulated else _MOST_UNASKED
    while len(draws.values) + 1 < min(wanted := draws.wanted(method, z, targets), most) and wanted < 5 * most:
        more = replace(fits, resamples=int(min(wanted, most)) - 1)
        draws = replace(draws, refits=KINDS[kind](more, draws.row))
    return draws


def origin(draws: Draws) -> str:
    refits = draws.refits
    return f"{len(refits.outcomes):,} {refits.description}, with {draws.failed:,} failed (seed {refits.seed})"


def _method(title: str, kind: str, method: str) -> Method:
    return Method(title, partial(_find, kind, method), trusts_model=kind == "parametric", at_once=8)


METHODS = {
    "percentile": _method("parametric bootstrap percentile", "parametric", "percentile"),
    "bca": _method("parametric bootstrap BCa", "parametric", "bca"),
    "rows_percentile": _method("resampling bootstrap percentile", "rows", "percentile"),
    "rows_bca": _method("resampling bootstrap BCa", "rows", "bca"),
    "corrected": _method("bias-corrected bootstrap", "parametric", "basic"),
}
