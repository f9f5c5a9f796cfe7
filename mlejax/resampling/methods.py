"""The interval methods by name."""

from functools import partial

import numpy as np

from mlejax.inference.intervals import METHODS as LARGE_SAMPLE_METHODS
from mlejax.resampling import bootstrap_methods, firth_methods
from mlejax.resampling.calibration import calibrated
from mlejax.resampling.fits import Fits, Found, Method
from mlejax.resampling.rstar import rstar


def _large_sample(name: str, fits: Fits, z: float, targets: np.ndarray) -> Found:
    return Found(fits.inference.limits(name, z, targets))


METHODS = {
    **{
        name: Method(title, partial(_large_sample, name), trusts_model=name != "wald")
        for name, title in LARGE_SAMPLE_METHODS.items()
    },
    "rstar": Method("r*", rstar),
    "calibrated": Method("calibrated", calibrated, refits=True),
    **bootstrap_methods.METHODS,
    **firth_methods.METHODS,
}
