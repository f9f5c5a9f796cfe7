"""Named parameters on the user's scale, laid out as one vector of free coordinates."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from mlejax.errors import ModelError, listing, suggestion
from mlejax.modelling.domains import Axis, Domain, Interval
from mlejax.modelling.frozen import FrozenMapping

Values = dict[str, Any]


class ByName(FrozenMapping[Any]):
    """Values by parameter, which also answer to an entry's name, such as "mean:age"."""

    def __init__(self, domains: Mapping[str, Domain], values: Mapping[str, Any]) -> None:
        super().__init__(values)
        self._domains = domains

    def __getitem__(self, key: str) -> Any:
        name, index = (key, ()) if key in self._items else _entry(self._domains, key) or (key, ())
        return self._items[name][index] if index else self._items[name]


def describe_point(domains: Mapping[str, Domain], params: Values) -> str:
    """Such as "mu[0] = 1.5 and sigma = 2"."""
    entries = ((name, *entry) for name, domain in domains.items() for entry in domain.entries(name).items())
    return listing((f"{label} = {params[name][index]:.6g}" for name, index, label in entries), 12)


def named_values(domains: Mapping[str, Domain], values: Values) -> Values:
    """The inverse of `read_values`."""
    named: Values = {}
    for name, domain in domains.items():
        is_given = ~np.isnan(values[name])
        entries = {(): name} if is_given.all() else domain.entries(name)
        named |= {label: values[name][index] for index, label in entries.items() if is_given[index].all()}
    return named


def read_values(domains: Mapping[str, Domain], given: Any, role: str, drop_invalid: bool = False) -> Values:
    """Checks values given by name, as "mu" or as "mu[0]". Entries that were not given are NaN."""
    if given is None:
        given = {}
    if not hasattr(given, "items"):
        example = next(iter(domains))
        raise ModelError(f'{role} must map names to values, as in {{"{example}": ...}}, not {given!r}.')
    values = {name: np.full(domain.shape, np.nan) for name, domain in domains.items()}
    for key, value in given.items():
        name, index = _locate(domains, key, role)
        domain = domains[name]
        shape = () if index else domain.shape
        try:
            array = np.asarray(value, dtype=float)
        except (TypeError, ValueError):
            raise ModelError(f"{role} gives {key} the value {value!r}, which is not a number.") from None
        if array.shape != shape and drop_invalid and domain.labels:  # a sample may lack a level
            continue
        if array.shape != shape and not (array.ndim == 0 and isinstance(domain, Interval)):
            raise ModelError(f"{role} gives {key} the shape {array.shape}, but it has the shape {shape}.")
        if np.isfinite(array).all() and domain.contains(array).all():
            values[name][index] = array
        elif not drop_invalid:
            raise ModelError(f"{role} gives {key} the value {array.tolist()}, outside its domain {domain}.")
    return values


def read_all_values(
    domains: Mapping[str, Domain], given: Any, role: str, fixed: Values | None = None
) -> Values:
    """Like `read_values`, where each entry must be given unless `fixed` has it."""
    values = read_values(domains, given, role)
    if fixed:
        values = {name: np.where(np.isnan(value), fixed[name], value) for name, value in values.items()}
    missing = [name for name, value in values.items() if np.isnan(value).any()]
    if missing:
        raise ModelError(f"{role} must give a value for every parameter, and lacks {listing(missing)}.")
    return values


def _entry(domains: Mapping[str, Domain], key: Any) -> tuple[str, tuple[int, ...]] | None:
    for name, domain in domains.items():
        if str(key).startswith(name):
            for index, label in domain.entries(name).items():
                if label in (key, str(key).replace(" ", "")):
                    return name, index
    return None


def _locate(domains: Mapping[str, Domain], key: Any, role: str) -> tuple[str, tuple[int, ...]]:
    if key in domains:
        return key, ()
    name, index = _entry(domains, key) or (str(key).partition("[")[0], ())
    if name in domains and not isinstance(domains[name], Interval):
        raise ModelError(
            f"{role} must give all of {name}, because {domains[name]} ties its entries together."
        )
    if index:
        return name, index
    known = [
        label
        for name, domain in domains.items()
        for label in (domain.entries(name).values() if domain.labels else [name])
    ]
    raise ModelError(
        f"{role} names {key!r}, but the parameters are {listing(known, 12)}.{suggestion(key, known)}"
    )


@dataclass(frozen=True)
class Block:
    """The part of one parameter that is estimated."""

    name: str
    domain: Domain
    entries: tuple[int, ...] | None  # their flat positions, where the others are fixed
    first: int  # in the free vector

    @cached_property
    def free_domain(self) -> Domain:
        if self.entries is None:
            return self.domain
        assert isinstance(self.domain, Interval)
        return replace(self.domain, shape=(len(self.entries),), labels=None)

    @cached_property
    def coordinates(self) -> slice:
        return slice(self.first, self.first + len(self.free_domain.axes))

    @cached_property
    def indices(self) -> list[tuple[int, ...]]:
        indices = self.domain.indices
        return indices if self.entries is None else [indices[entry] for entry in self.entries]

    @cached_property
    def names(self) -> list[str]:
        entries = self.domain.entries(self.name)
        return [entries[index] for index in self.indices]

    def free_part(self, value: Any) -> Any:
        return value if self.entries is None else value.reshape(-1)[np.array(self.entries)]

    def whole(self, part: Any, rest: Any) -> Any:
        """The inverse of `free_part`, with the fixed entries taken from `rest`."""
        if self.entries is None:
            return part
        position = np.zeros(self.domain.shape, int)
        position.flat[list(self.entries)] = np.arange(1, len(self.entries) + 1)
        is_free = (position > 0).reshape(position.shape + (1,) * (part.ndim - 1))
        return part.__array_namespace__().where(is_free, part[position - 1], rest)


@dataclass(frozen=True)
class Layout:
    blocks: tuple[Block, ...]
    order: tuple[str, ...]  # of all the parameters, fixed or not, as JAX flattens them

    @classmethod
    def of(cls, domains: Mapping[str, Domain], fixed: Values) -> "Layout":
        blocks: list[Block] = []
        for name, domain in domains.items():
            is_free = np.isnan(fixed[name])
            if is_free.any():
                entries = None if is_free.all() else tuple(np.flatnonzero(is_free).tolist())
                blocks.append(Block(name, domain, entries, blocks[-1].coordinates.stop if blocks else 0))
        return cls(tuple(blocks), tuple(sorted(domains)))

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(axis for block in self.blocks for axis in block.free_domain.axes)

    @property
    def is_logarithmic(self) -> np.ndarray:
        return np.array([axis.logarithmic for axis in self.axes], bool)

    @property
    def linear(self) -> np.ndarray:
        """The positions of the coordinates that are not logarithmic."""
        return np.flatnonzero(~self.is_logarithmic)

    @property
    def size(self) -> int:
        return len(self.axes)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The scalars that are estimated. A simplex has one more of them than it has coordinates."""
        return tuple(name for block in self.blocks for name in block.names)

    @property
    def bounds(self) -> list[tuple[float, float]]:
        return [block.domain.bounds(index) for block in self.blocks for index in block.indices]

    def owners(self, coordinates: np.ndarray) -> list[str]:
        """Names for the coordinates that a mask picks: the entry's, or the whole parameter's if tied."""
        names = [
            block.names[position] if isinstance(block.domain, Interval) else block.name
            for block in self.blocks
            for position in np.flatnonzero(coordinates[block.coordinates])
        ]
        return list(dict.fromkeys(names))

    def params(self, free: jax.Array, fixed: Values) -> Values:
        return fixed | {
            block.name: block.whole(block.free_domain.constrain(free[block.coordinates]), fixed[block.name])
            for block in self.blocks
        }

    def free(self, values: Values) -> np.ndarray:
        """The inverse of `params`: NaN where no value is given, and infinite at an edge."""
        free = np.full(self.size, np.nan)
        with np.errstate(divide="ignore", invalid="ignore"):
            for block in self.blocks:
                if not np.isnan(value := values[block.name]).all():
                    free[block.coordinates] = block.free_domain.unconstrain(block.free_part(value))
        return free

    def scalars(self, params: Values) -> list[Any]:
        """Vectors that, joined, are the values of `names`."""
        return [block.free_domain.to_scalars(block.free_part(params[block.name])) for block in self.blocks]

    def with_scalars(self, rest: Values, scalars: Any) -> Values:
        """The inverse of `scalars` along the first axis, with all that is fixed taken from `rest`."""
        values, first = dict(rest), 0
        for block in self.blocks:
            part = scalars[first : first + len(block.indices)]
            values[block.name] = block.whole(block.free_domain.from_scalars(part), rest[block.name])
            first += len(part)
        return values
