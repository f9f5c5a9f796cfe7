"""The interval methods by name."""

from functools import partial

import numpy as np

from mlejax.inference.intervals import METHODS as LARGE_SAMPLE_METHODS
from mlejax.resampling import bootstrap_methods, firth_methods, sandwich_method
from mlejax.resampling.calibration import calibrated
from mlejax.resampling.fits import Fits, Found, Method
from mlejax.resampling.rstar import rstar


def _large_sample(name: str, fits: Fits, z: float, targets: np.ndarray) -> Found:
    return Found(fits.inference.limits(name, z, targets))


METHODS = {
    "wald": Method(LARGE_SAMPLE_METHODS["wald"], partial(_large_sample, "wald"), trusts_model=False),
    "profile": Method(
        LARGE_SAMPLE_METHODS["profile"], partial(_large_sample, "profile"), follows_profile=True
    ),
    "rstar": Method("r*", rstar, follows_profile=True, at_once=512),
    "calibrated": Method("calibrated", calibrated, follows_profile=True, at_once=8),
    **sandwich_method.METHODS,
    **bootstrap_methods.METHODS,
    **firth_methods.METHODS,
}
