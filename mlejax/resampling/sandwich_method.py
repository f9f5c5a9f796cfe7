"""Wald intervals from the sandwich covariance, whether or not the fits are robust."""

from dataclasses import replace

import numpy as np

from mlejax.inference.sandwich import Sandwich
from mlejax.resampling.fits import Fits, Found, Method


def _find(fits: Fits, z: float, targets: np.ndarray) -> Found:
    inference = fits.inference
    if not inference.sandwich:
        if "sandwich" not in fits.shared:
            sandwich = Sandwich.of(fits.model, fits.data_set(0), inference.fitter.problem)
            fits.shared["sandwich"] = replace(inference, sandwich=sandwich)
        inference = fits.shared["sandwich"]
    return Found(inference.limits("wald", z, targets))


METHODS = {"sandwich": Method("sandwich", _find, trusts_model=False)}
