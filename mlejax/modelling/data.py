"""The columns that a model reads, checked and copied into float64."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mlejax.errors import DataError
from mlejax.modelling.domains import Integers, Interval
from mlejax.modelling.frozen import FrozenMapping
from mlejax.modelling.model import ColumnRule, Model, altered
from mlejax.modelling.parts import qualified
from mlejax.modelling.readers import Coding
from mlejax.modelling.settling import settled
from mlejax.modelling.tables import Column, Table, common_length

FREQUENCIES, SAMPLING_WEIGHTS = "(frequencies)", "(sampling weights)"  # no argument has such a name
_NUMBERS = Coding()


@dataclass(frozen=True)
class Data:
    """Columns by the name of the argument that takes them. A 0-d column is a constant."""

    columns: Mapping[str, np.ndarray]
    exact_types: Mapping[str, type]  # of those that arrived as integers or booleans
    rows: int | None  # None when the density closes over its data
    weights: Mapping[str, np.ndarray] = field(default_factory=dict)  # FREQUENCIES and SAMPLING_WEIGHTS
    sources: Mapping[str, Mapping[str, Column]] = field(default_factory=dict)  # of each computed argument
    table: Table = field(default_factory=lambda: Table({}))  # all that the user gave, for these rows
    parts: Mapping[str, "Data"] = field(default_factory=dict)  # of a joint model

    @classmethod
    def joined(cls, parts: Mapping[str, "Data"]) -> "Data":
        columns = {qualified(name, key): x for name, part in parts.items() for key, x in part.columns.items()}
        types = {
            qualified(name, key): x for name, part in parts.items() for key, x in part.exact_types.items()
        }
        return cls(columns, types, sum(part.rows or 0 for part in parts.values()), parts=parts)

    def part(self, name: str) -> "Data":
        """With the columns that the whole has now."""

        def own(items: Mapping[str, Any]) -> dict[str, Any]:
            prefix = qualified(name, "")
            return {key.removeprefix(prefix): item for key, item in items.items() if key.startswith(prefix)}

        part = self.parts[name]
        columns = own(self.columns)
        return replace(
            part.without(part.columns.keys() - columns.keys()),
            columns=columns,
            exact_types=own(self.exact_types),
        )

    @property
    def columns_and_weights(self) -> dict[str, np.ndarray]:
        """What a weighted density takes."""
        return {**self.columns, **self.weights}

    def with_column(self, name: str, values: Any) -> "Data":
        return replace(self, columns={**self.columns, name: values})

    def without(self, names: Collection[str]) -> "Data":
        def others(items: Mapping[str, Any]) -> dict[str, Any]:
            return {name: item for name, item in items.items() if name not in names}

        return replace(
            self,
            columns=others(self.columns),
            exact_types=others(self.exact_types),
            sources=others(self.sources),
        )

    def unweighted(self) -> "Data":
        return replace(self, weights={})

    def take(self, positions: np.ndarray) -> "Data":
        """These rows, which may repeat."""

        def rows(values: np.ndarray) -> np.ndarray:
            return values[positions] if values.ndim else values

        return replace(
            self,
            columns={name: rows(values) for name, values in self.columns.items()},
            rows=len(positions),
            weights={name: rows(values) for name, values in self.weights.items()},
            sources={
                argument: {name: column._replace(values=rows(column.values)) for name, column in read.items()}
                for argument, read in self.sources.items()
            },
            table=replace(
                self.table, kept=positions if self.table.kept is None else self.table.kept[positions]
            ),
        )

    def as_given(self) -> dict[str, np.ndarray]:
        """Copies, except of a formula's matrix, which no user's function is given."""
        return {
            name: values.astype(
                self.exact_types.get(name, float), copy=name not in self.sources or values.ndim < 2
            )
            for name, values in self.columns.items()
        }

    def written(self, model: Model) -> dict[str, Any]:
        """A mapping of columns that `bind` would turn into these."""
        if model.parts:
            return {name: self.part(name).written(part) for name, part in model.parts.models.items()}
        table: dict[str, Any] = {}
        for read in self.sources.values():
            table |= {name: column.written() for name, column in read.items()}
        for argument, values in self.as_given().items():
            if argument not in self.sources:
                name, values = model.column_names[argument], coding_of(model, argument).written(values)
                table |= (
                    model.computed[name].written(name, values) if name in model.computed else {name: values}
                )
        return table


def coding_of(model: Model, argument: str) -> Coding:
    return model.codings.get(argument, _NUMBERS)


def table_for(model: Model, data: Any, with_response: bool = True) -> Table:
    if data is not None and not isinstance(data, Table) and not model.column_names:
        raise DataError(f"Data were given, but {model.name} names no argument to take them.")
    return Table.of(data, list(_required(model, with_response).values()))


def bind(model: Model, data: Any, *, with_response: bool = True, values: Any = None) -> tuple[Model, Data]:
    """The model with its sizes settled, and its columns.

    A simulation supplies its own response, so the parameters' `values` settle what that would have.
    """
    if isinstance(data, Data):
        return model, _with_count_type(model, data)
    if parts := model.parts:
        bound = {}
        for name, own in parts.by_part(data).items():
            given = parts.own(name, values or {})
            bound[name] = bind(parts.models[name], own, with_response=with_response, values=given)
        return joined(model, bound)
    table, required = table_for(model, data, with_response), _required(model, with_response)
    computed, codings = dict(model.computed), dict(model.codings)
    columns, sources = {}, {}
    exact_types: dict[str, type] = {}
    for argument, name in _wanted(model, with_response).items():
        if name in table:
            column = table[name]
        elif name in computed:
            computed[name], column = computed[name].compute(table)
        elif argument in required and not argument.isidentifier():  # one of mlejax's own
            raise DataError(table.lacks(name))
        elif argument in required:
            raise DataError(
                f"{table.lacks(name)} To read another column use model.columns({argument}=...). "
                f"If {argument} is a parameter, give it a domain in params."
                + coding_of(model, argument).hint
                + ("" if with_response else f" If it is the response, say response={argument!r}.")
            )
        else:
            continue
        if argument in model.outcomes:
            column = column._replace(values=np.atleast_1d(column.values))
        codings[argument], columns[argument] = coding_of(model, argument).read(table, column, name)
        if argument not in model.codings and column.values.dtype.kind in "biu":
            exact_types[argument] = np.bool_ if column.values.dtype == bool else np.int64
        if name not in table:
            del column  # a large matrix and these copies need not be held together
            sources[argument] = {source: table[source].copied() for source in computed[name].sources(table)}
            computed[name] = computed[name].holding(Table(dict(sources[argument])))
    if model.computed or model.codings:
        learnt = {argument: codings[argument] for argument in model.codings}
        model = altered(model, computed=FrozenMapping(computed), codings=FrozenMapping(learnt))
    model = settled(model, values)

    names = model.column_names
    if model.response in columns:
        _check_support(model, columns[model.response], names[model.response], table)
    for argument in model.column_rules.keys() & columns.keys():
        _check_rule(model.column_rules[argument], columns[argument], names[argument], table)
    rows = common_length({names[argument]: values for argument, values in columns.items()})
    for argument in filter(columns.__contains__, model.codings):
        model.codings[argument].check(columns, names, table)
    return model, _with_count_type(model, Data(columns, exact_types, rows, {}, sources, table))


def joined(model: Model, bound: Mapping[str, tuple[Model, Data]]) -> tuple[Model, Data]:
    """A joint model and its data, from what `bind` gave for each part."""
    assert model.parts
    parts = replace(model.parts, models={name: part for name, (part, _) in bound.items()})
    data = Data.joined({name: data for name, (_, data) in bound.items()})
    params = FrozenMapping(parts.params)
    parts.require_shared_bases()
    return altered(model, parts=parts, params=params), data


def _with_count_type(model: Model, data: Data) -> Data:
    if isinstance(model.support, Integers) and model.response and not model.observation:
        return replace(data, exact_types={model.response: np.int64, **data.exact_types})
    return data


def columns_read(model: Model, table: Table) -> list[str]:
    """The table's columns in which the model cannot take a missing value."""
    names = []
    for argument, name in model.column_names.items():
        if not coding_of(model, argument).allows_missing:
            is_computed = name in model.computed and name not in table
            names += model.computed[name].sources(table) if is_computed else [name]
    return [name for name in dict.fromkeys(names) if name in table]


def _wanted(model: Model, with_response: bool) -> dict[str, str]:
    return {a: name for a, name in model.column_names.items() if with_response or a not in model.outcomes}


def _required(model: Model, with_response: bool) -> dict[str, str]:
    wanted = _wanted(model, with_response)
    return {a: name for a, name in wanted.items() if a not in model.signature.optional or a in model.outcomes}


def _check_rule(rule: ColumnRule, values: np.ndarray, name: str, table: Table) -> None:
    outside = ~rule.domain.contains(values) | (rule.excludes_zero & (values == 0))
    if outside.any():
        raise DataError(
            f"Column {name!r} is {values[outside][0]:g} in {table.rows_named(outside)}. {rule.reason}"
        )


def _check_support(model: Model, response: np.ndarray, name: str, table: Table) -> None:
    support = model.support
    if support is None:
        return
    shape = () if isinstance(support, Integers) else support.shape
    if (shape or not isinstance(support, Integers | Interval)) and response.shape[1:] != shape:
        raise DataError(
            f"Column {name!r} has rows of shape {response.shape[1:]}, but the support is {support}."
        )
    outside = ~support.contains(response)
    if model.observation:  # an open end is no value
        outside &= np.isfinite(response)
    if outside.any():
        raise DataError(
            f"Column {name!r} is outside the support {support} in {table.rows_named(outside)}: the first "
            f"such value is {response[outside][0]}. Correct the data, or widen the support."
        )
