"""New data sets from a model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mlejax.errors import whole_number
from mlejax.modelling.layout import read_all_values, read_values
from mlejax.modelling.model import Model, require_model
from mlejax.replication.replicates import MOST_REPLICATES, Replicates, read_designs, read_seed

_MOST_NUMBERS = 10**9


def simulate(
    model: Model,
    params: Mapping[str, Any],
    *,
    n: int | None = None,
    data: Any = None,
    replicates: int = 1,
    generator: Any = None,
    seed: int | None = None,
) -> list[dict[str, np.ndarray]]:
    """A list of data sets, each a mapping of columns that `fit` accepts.

    They are the replicates that `coverage` fits when it has the same arguments and seed. A censored model
    needs a `generator`, such as `ml.censoring(at=6.0)`.
    """
    require_model(model)
    model, (design, *others) = read_designs(model, n, data, params, generator=generator)
    values = read_all_values(model.params, params, "params")
    if others:
        raise ValueError("simulate takes one sample size at a time.")
    most = min(MOST_REPLICATES, _MOST_NUMBERS // (64 + (design.rows or 0)))
    count = whole_number("replicates", replicates, 1, most)
    free = read_values(model.params, None, "fixed")
    source = Replicates.of(model, design, values, free, read_seed(seed), generator=generator)
    return source.data_sets(range(count))
