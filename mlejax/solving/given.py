"""The starting values that a user gives, directly or through the model's `start` function."""

from typing import Any

import numpy as np

from mlejax.errors import ModelError, listing
from mlejax.modelling.data import Data
from mlejax.modelling.layout import Layout, Values, read_values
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
    # A mixture's start treats its components alike. It is of use only on the groups of a split.
    if model.start is None or model.mixings or not np.isnan(free).any():
        return free
    return np.where(np.isnan(free), suggested_start(model, layout, typical(data).as_given()), free)


def suggested_start(model: Model, layout: Layout, columns: Values) -> np.ndarray:
    """The model's own, likewise."""
    if model.start is None:
        return np.full(layout.size, np.nan)
    with np.errstate(all="ignore"):
        suggested = model.start(**Signature.of(model.start, "start").select(columns))
    # A formula such as a method of moments can leave the domain on some samples. The search covers those.
    own = layout.free(read_values(model.params, suggested, "The model's start function", drop_invalid=True))
    return np.where(np.isfinite(own), own, np.nan)
