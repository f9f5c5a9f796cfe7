"""The starting values that a user gives, directly or through the model's `start` function."""

from typing import Any

import numpy as np

from mlejax.errors import ModelError, listing
from mlejax.modelling.data import Data
from mlejax.modelling.layout import Layout, read_values
from mlejax.modelling.model import Model
from mlejax.modelling.signature import Signature
from mlejax.modelling.weights import typical


def given_start(model: Model, layout: Layout, data: Data, start: Any = None) -> np.ndarray:
    """Free coordinates, with NaN where nothing is given."""
    free = layout.free(read_values(model.params, start, "start"))
    if np.isinf(free).any():
        raise ModelError(
            f"start puts {listing(layout.owners(np.isinf(free)))} on the edge of its domain. Start inside "
            "the domain, or hold the value there with fixed=."
        )
    if model.start is None or not np.isnan(free).any():
        return free
    with np.errstate(all="ignore"):
        suggested = model.start(**Signature.of(model.start, "start").select(typical(data).as_given()))
    # A formula such as a method of moments can leave the domain on some samples. The search covers those.
    own = layout.free(read_values(model.params, suggested, "The model's start function", drop_invalid=True))
    return np.where(np.isnan(free) & np.isfinite(own), own, free)
