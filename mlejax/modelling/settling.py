"""Giving a model the sizes that depend on its data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mlejax.errors import ModelError
from mlejax.modelling.domains import Labels, Shift, Unsized
from mlejax.modelling.frozen import FrozenMapping
from mlejax.modelling.model import Model, altered


def settled(model: Model, values: Any = None) -> Model:
    """For a model whose readers have learnt from a table. `values` stand in for a response that it lacked."""
    if not any(isinstance(domain, Unsized | Shift) for domain in (*model.params.values(), model.support)):
        return model
    for name, domain in model.params.items():
        for argument in domain.arguments if isinstance(domain, Unsized) else ():
            if labels_of(model, argument) is None:
                model = _sized_by_value(model, argument, name, values)
    params = {name: sized(model, domain) for name, domain in model.params.items()}
    params = {name: domain for name, domain in params.items() if not isinstance(domain, Shift)}
    return altered(model, params=FrozenMapping(params), support=sized(model, model.support))


def labels_of(model: Model, argument: str) -> Labels | None:
    readers = (model.computed.get(model.column_names[argument]), model.codings.get(argument))
    return next((reader.labels for reader in readers if reader and reader.labels is not None), None)


def sized(model: Model, domain: Any) -> Any:
    if not isinstance(domain, Unsized):
        return domain
    return domain.sized(*(labels_of(model, argument) for argument in domain.arguments))


def _sized_by_value(model: Model, argument: str, name: str, values: Any) -> Model:
    """A response of k levels or entries gives a parameter an axis of k or k - 1."""
    shape = np.shape(values[name]) if isinstance(values, Mapping) and name in values else ()
    if shape and argument in model.codings:
        for size in (shape[0], shape[0] + 1):
            coding = model.codings[argument].of_size(size)
            trial = altered(model, codings=FrozenMapping({**model.codings, argument: coding}))
            if sized(trial, model.params[name]).shape == shape:
                return trial
    raise ModelError(
        f"The size of {name!r} depends on the column {model.column_names[argument]!r}, which is not at "
        f"hand. Give the whole of {name} as an array of the right shape."
    )
