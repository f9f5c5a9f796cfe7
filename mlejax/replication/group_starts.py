"""`given_start` for thousands of groups, at little more than the cost of the model's own function."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mlejax.modelling.data import Data
from mlejax.modelling.domains import Interval
from mlejax.modelling.layout import Layout, read_values
from mlejax.modelling.model import Model, altered
from mlejax.modelling.signature import Signature
from mlejax.modelling.weights import typical
from mlejax.replication.stacks import Groups
from mlejax.solving.given import given_start


def group_starts(model: Model, layout: Layout, groups: Groups, start: Any) -> tuple[np.ndarray, np.ndarray]:
    """The user's start, and that with the model's own filled in for each group. NaN is left to the search."""
    users = given_start(altered(model, start=None), layout, groups.data, start)
    starts = np.tile(users, (len(groups.sizes), 1))
    if model.start is None or not np.isnan(users).any():
        return users, starts

    suggestions, errors = {}, []
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        for number, columns in _columns(groups, Signature.of(model.start, "start")):
            try:
                suggestions[number] = model.start(**columns)
            except Exception as error:  # a group of one row, say, whose start is then searched for
                errors.append(error)
        if not suggestions:
            raise errors[0]
        own = _free(model, layout, list(suggestions.values()))
    starts[list(suggestions)] = np.where(np.isnan(users) & np.isfinite(own), own, users)
    return users, starts


def _columns(groups: Groups, signature: Signature) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
    data = groups.data.take(groups.order)
    columns = signature.select(data.as_given())
    for number in np.flatnonzero(groups.sizes).tolist():
        size, first = groups.sizes[number], groups.firsts[number]
        rows = slice(first, first + size)
        own = {name: values[rows] if values.ndim else values for name, values in columns.items()}
        if data.weights:
            weights = {name: values[rows] for name, values in data.weights.items()}
            own = dict(typical(Data(own, {}, size, weights)).columns)
        yield number, own


def _free(model: Model, layout: Layout, suggestions: list[Any]) -> np.ndarray:
    """All at once where the model's function gave plain arrays for whole parameters, as nearly all do."""

    def one_by_one(some: list[Any]) -> np.ndarray:
        role = "The model's start function"
        return np.array(
            [layout.free(read_values(model.params, each, role, drop_invalid=True)) for each in some]
        )

    one_by_one(suggestions[:1])  # which explains a mistake
    names = set(suggestions[0].keys())
    is_alike = all(isinstance(each, Mapping) and each.keys() == names for each in suggestions)
    if not (is_alike and all(isinstance(model.params.get(name), Interval) for name in names)):
        return one_by_one(suggestions)
    free = np.full((len(suggestions), layout.size), np.nan)
    for block in (block for block in layout.blocks if block.name in names):
        try:
            values = np.array([each[block.name] for each in suggestions], float)
        except (TypeError, ValueError):
            return one_by_one(suggestions)
        values = np.broadcast_to(values.reshape(len(free), -1), (len(free), len(block.domain.indices)))
        is_valid = (np.isfinite(values) & block.domain.contains(values)).all(axis=1, keepdims=True)
        part = values if block.entries is None else values[:, list(block.entries)]
        found = block.free_domain.unconstrain(part.reshape(len(free), *block.free_domain.shape))
        free[:, block.coordinates] = np.where(is_valid, found, np.nan)
    return free
