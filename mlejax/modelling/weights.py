"""Which of a table's rows are fitted, and how much each counts."""

from dataclasses import replace
from typing import Any

import numpy as np

from mlejax.errors import DataError, ModelError
from mlejax.modelling.data import FREQUENCIES, SAMPLING_WEIGHTS, Data, bind, columns_read, joined, table_for
from mlejax.modelling.model import Model
from mlejax.modelling.tables import Table, common_length, in_any_entry

_MOST_ROWS = 10**7  # that frequencies are written out to
_TYPICAL_ROWS = 5_000


def bind_weighted(
    model: Model, data: Any, frequencies: Any = None, sampling_weights: Any = None, missing: str = "refuse"
) -> tuple[Model, Data, int]:
    """`bind` for the rows that have any weight, with the number that were dropped for a missing value."""
    if missing not in ("refuse", "drop"):
        raise ValueError(f'missing must be "refuse" or "drop", not {missing!r}.')
    if model.parts:
        return _bind_parts(model, data, frequencies is not None or sampling_weights is not None, missing)
    table, names = with_weights(table_for(model, data), frequencies, sampling_weights)
    dropped = 0
    if missing == "drop":
        masks = {name: table[name].is_missing for name in [*columns_read(model, table), *names.values()]}
        is_complete = np.ones(common_length(masks) or 1, bool)
        for mask in masks.values():
            is_complete &= ~in_any_entry(mask)
        if not is_complete.any():
            raise DataError("Every row has a missing value, so there are no data to fit.")
        table, dropped = table.only(is_complete), int(np.sum(~is_complete))
    if names and model.column_names:  # a function that closes over its data keeps all its rows
        weights = read_weights(table, names)
        common_length({name: table[name].values for name in [*columns_read(model, table), *names.values()]})
        table = table.only(np.all([values > 0 for values in weights.values()], axis=0))
    model, bound = bind(model, table)
    return model, weigh(bound, table, names), dropped


def _bind_parts(model: Model, data: Any, has_weights: bool, missing: str) -> tuple[Model, Data, int]:
    assert model.parts
    if has_weights:
        raise ModelError("A joint fit takes no weights. Write out the rows, or make a part ml.binned.")
    bound = {}
    for name, table in model.parts.by_part(data).items():
        try:
            bound[name] = bind_weighted(model.parts.models[name], table, missing=missing)
        except DataError as error:
            raise DataError(f"In the data of {name!r}: {error}") from None
    dropped = sum(each[2] for each in bound.values())
    return *joined(model, {name: each[:2] for name, each in bound.items()}), dropped


def with_weights(table: Table, frequencies: Any, sampling_weights: Any) -> tuple[Table, dict[str, str]]:
    """The table with any arrays of weights among its columns, and the column of each kind of weight."""
    names, columns = {}, dict(table.columns)
    for kind, given in {FREQUENCIES: frequencies, SAMPLING_WEIGHTS: sampling_weights}.items():
        if isinstance(given, str):
            names[kind] = given
        elif given is not None:
            names[kind], columns[kind] = kind, given
    return replace(table, columns=columns), names


def weigh(data: Data, table: Table, names: dict[str, str]) -> Data:
    weights = read_weights(table, names)
    rows = common_length({names[kind]: values for kind, values in weights.items()})
    if rows and data.rows not in (None, rows):
        raise DataError(f"There are {rows} weights, but the data have {data.rows} rows.")
    return replace(data, weights=weights, rows=data.rows or rows) if weights else data


def read_weights(table: Table, names: dict[str, str]) -> dict[str, np.ndarray]:
    """Sampling weights are scaled to a mean of 1, since their own scale means nothing."""
    weights = {}
    for kind, name in names.items():
        values = weights[kind] = table.finite_numbers(table[name], name)
        if values.ndim != 1:
            raise DataError(f"{name!r} must have one number for each row, not the shape {values.shape}.")
        if (values < 0).any():
            raise DataError(f"{name!r} is negative in {table.rows_named(values < 0)}, as no weight can be.")
        if kind == FREQUENCIES and (is_part := values != np.round(values)).any():
            raise DataError(
                f"{name!r} is {values[is_part][0]:g} in {table.rows_named(is_part)}, but frequencies count "
                "identical observations. Give weights that are not counts as sampling_weights."
            )
    common_length({names[kind]: values for kind, values in weights.items()})
    if weights and not np.all([values > 0 for values in weights.values()], axis=0).any():
        raise DataError("Every row has the weight 0, so there are no data to fit.")
    if SAMPLING_WEIGHTS in weights:
        relative = weights[SAMPLING_WEIGHTS] / weights[SAMPLING_WEIGHTS].max()
        weights[SAMPLING_WEIGHTS] = relative / np.average(relative, weights=weights.get(FREQUENCIES))
    return weights


def observations(model: Model, data: Data) -> np.ndarray | None:
    """How many each row stands for, if that may not be one."""
    if model.parts:
        each = [observations(part, data.part(name)) for name, part in model.parts.models.items()]
        rows = [np.ones(part.rows or 0) for part in data.parts.values()]
        return np.concatenate(
            [ones if counts is None else counts for counts, ones in zip(each, rows, strict=True)]
        )
    columns = data.columns_and_weights
    counts = [columns[name] for name in (model.counts, FREQUENCIES) if name in columns]
    return np.prod(counts, axis=0) if counts else None


def origins(data: Data) -> np.ndarray:
    """The row of each single observation."""
    counts = data.weights.get(FREQUENCIES, np.ones(data.rows or 0))
    if counts.sum() > _MOST_ROWS:
        raise DataError(
            f"The frequencies add up to {counts.sum():,.0f} observations, and at most {_MOST_ROWS:,} can be "
            "simulated one by one."
        )
    return np.repeat(np.arange(len(counts)), counts.astype(int))


def one_row_each(data: Data) -> Data:
    """The same observations, with no frequencies."""
    if FREQUENCIES not in data.weights:
        return data
    expanded = data.take(origins(data))
    return replace(
        expanded, weights={k: values for k, values in expanded.weights.items() if k != FREQUENCIES}
    )


def typical(data: Data) -> Data:
    """Unweighted rows that look like the weighted ones, to take a start from. None is left out."""
    if not data.weights:
        return data
    weights = np.prod(list(data.weights.values()), axis=0)
    counts = np.ceil(weights * (_TYPICAL_ROWS / weights.sum())).astype(int)
    return data.unweighted().take(np.repeat(np.arange(len(counts)), counts))
