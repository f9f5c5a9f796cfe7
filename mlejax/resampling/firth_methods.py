"""Firth's estimates and their intervals."""

import numpy as np

from mlejax.inference.firth import reduce_bias
from mlejax.inference.profile import Limits
from mlejax.inference.profile_search import Ending
from mlejax.resampling.fits import Fits, Found, Method
from mlejax.solving.solution import Outcome


def _firth(fits: Fits, z: float, targets: np.ndarray) -> Found:
    """What `fit(..., bias="firth").confint()` gives."""
    if "firth" not in fits.shared:
        fits.shared["firth"] = reduce_bias(fits.model, fits.data_set(0), fits.inference)
    inference = fits.shared["firth"].inference
    has_root = inference.solution.outcome == Outcome.INTERIOR
    is_inapplicable = fits.inference.solution.is_summit & ~has_root
    value, ending = inference.limits("profile", z, targets)
    limits = Limits(value, np.where(is_inapplicable[:, None, None], Ending.INAPPLICABLE, ending))
    estimates = np.where(has_root[:, None], inference.estimates.value[:, targets], np.nan)
    note = (
        "The estimates are Firth's."
        if has_root[0]
        else 'Firth\'s method gives no estimate here. Fitting with bias="firth" says why.'
    )
    return Found(limits, estimates, (note,))


METHODS: dict[str, Method] = {"firth": Method("Firth", _firth, follows_profile=True)}
