"""New data sets from a model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mlejax.errors import in_bytes, whole_number
from mlejax.modelling.model import Model, require_model
from mlejax.replication.replicates import MOST_REPLICATES, Replicates, read_seed
from mlejax.studies.cases import Grid

_MOST_NUMBERS = 10**9


def simulate(
    model: Model,
    params: Mapping[str, Any] | None = None,
    *,
    n: int | None = None,
    data: Any = None,
    replicates: int = 1,
    generator: Any = None,
    seed: int | None = None,
) -> list[dict[str, np.ndarray]]:
    """A list of data sets, each a mapping of columns that `fit` accepts.

    They are the replicates that `coverage` fits when it has the same arguments and seed. A censored model
    needs a `generator`, such as `ml.censoring(at=6.0)`. Another model as the generator draws the response
    in this one's place.
    """
    require_model(model)
    grid = Grid.of(model, params, n, data, generator, role="params")
    if len(grid.designs) > 1 or len(grid.cases) > 1:
        raise ValueError("simulate takes one sample size at a time, and one set of values.")
    (design,), (case,) = grid.designs, grid.cases
    count = whole_number("replicates", replicates, 1, MOST_REPLICATES)
    if (numbers := count * (64 + (design.rows or 0))) > _MOST_NUMBERS:
        raise ValueError(
            f"{count:,} replicates would take {in_bytes(8 * numbers)}, and the most is "
            f"{in_bytes(8 * _MOST_NUMBERS)}. Simulate fewer at a time, or let ml.coverage run your "
            "function on each."
        )
    generator = grid.generator(design, case)
    source = Replicates.of(grid.model, design, case.truth, grid.fixed, read_seed(seed), generator=generator)
    return source.data_sets(range(count))
