"""Simulated data sets. Replicate i depends on the seed and on i alone."""

import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from mlejax.compose.ends import UPPER, values_within
from mlejax.errors import DataError, whole_number
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import Data, bind, joined
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model
from mlejax.modelling.weights import weigh, with_weights
from mlejax.replication.batches import Plan, run_batch
from mlejax.replication.memory import require_room_for
from mlejax.simulation.schemes import CensoringScheme
from mlejax.simulation.source import JointSource, Source, make_source

MOST_REPLICATES = 2**32  # a key is made from 32 bits of the index
_MOST_ROWS = 10**7


def read_seed(seed: int | None) -> int:
    return secrets.randbelow(2**32) if seed is None else whole_number("seed", seed, 0, 2**63 - 1)


def read_designs(
    model: Model, n: Any, data: Any, values: Any, sampling_weights: Any = None, generator: Any = None
) -> tuple[Model, list[Data]]:
    """The model with its sizes settled, and the covariates and number of rows for each size of a study."""
    if model.parts:
        return _joint_design(model, n, data, values, sampling_weights, generator)
    model, design = bind(model, data, with_response=False, values=values)
    if sampling_weights is not None:
        design = weigh(design, *with_weights(design.table, None, sampling_weights))
    if n is None:
        if design.rows is None and isinstance(generator, CensoringScheme):
            design = replace(design, rows=generator.rows(design.table))
        if design.rows is None:
            raise DataError("Give the sample size as n, or columns of covariates as data.")
        return model, [design]
    sizes = [whole_number("n", size, 1, _MOST_ROWS) for size in np.atleast_1d(np.array(n, dtype=object))]
    if not sizes or len(set(sizes)) < len(sizes):
        raise ValueError(f"n must be a sample size, or several different ones, not {n!r}.")
    if design.rows is not None and sizes != [design.rows]:
        if model.counts:
            raise DataError("The sum of a histogram's counts sets its size. Leave n out, and scale those.")
        raise DataError(f"The covariates have {design.rows} rows, which sets the sample size. Leave n out.")
    return model, [replace(design, rows=size) for size in sizes]


def _joint_design(
    model: Model, n: Any, data: Any, values: Any, sampling_weights: Any, generator: Any
) -> tuple[Model, list[Data]]:
    parts = model.parts
    assert parts
    if sampling_weights is not None or np.ndim(n):
        raise ValueError(
            "A joint model takes no weights, and one size n, or a mapping with one for each part."
        )
    sizes = parts.by_part(n, "n") if isinstance(n, Mapping) else dict.fromkeys(parts.models, n)
    tables = (
        {name: data.part(name) for name in parts.models} if isinstance(data, Data) else parts.by_part(data)
    )
    schemes, bound = parts.by_part(generator, "generator"), {}
    for name, part in parts.models.items():
        own = parts.own(name, values if isinstance(values, Mapping) else {})
        part, (design,) = read_designs(part, sizes[name], tables[name], own, None, schemes[name])
        bound[name] = part, design
    model, design = joined(model, bound)
    return model, [design]


@dataclass(frozen=True)
class Replicates:
    model: Model
    design: Data
    problem: Problem  # with no weights
    source: Source | JointSource
    seed: int
    plan: Plan

    @classmethod
    def of(
        cls,
        model: Model,
        design: Data,
        truth: Values,
        fixed: Values,
        seed: int,
        batch_size: int | None = None,
        generator: Any = None,
    ) -> "Replicates":
        require_room_for(model)
        source, problem = make_source(model, design.unweighted(), truth, fixed, generator)
        largest = max(int(np.prod(slot.shape)) for slot in problem.density.graph.types if slot.shape[:1])
        numbers = max(design.rows or 1, largest // 16)  # what is shared between lanes weighs less
        return cls(
            model,
            design,
            problem,
            source,
            seed,
            Plan.for_replicates(numbers, problem.layout.size, batch_size),
        )

    @property
    def size(self) -> int:
        """The observations in each data set."""
        return self.source.size(self.design)

    def batches(self, count: int) -> Iterator[range]:
        size = self.plan.capacity
        return (range(first, min(first + size, count)) for first in range(0, count, size))

    def draw(self, indices: range) -> tuple[jax.Array, np.ndarray]:
        """One batch of responses, left on the device, and whether each can be fitted."""
        padded = ((indices.start + np.arange(self.plan.capacity)) % MOST_REPLICATES).astype(np.uint32)
        key_data = np.array(divmod(self.seed, 2**32), np.uint32)
        shared = (self.source, key_data)
        responses, usable = run_batch(_draw, (), self.plan, shared, len(indices), padded)
        return responses, np.asarray(usable)[: len(indices)]

    def data_set(self, response: np.ndarray) -> Data:
        """The design with one of the responses that `draw` gave."""
        return replace(self.design, columns={**self.problem.packing.unpack(response), **self.design.columns})

    def samples(self, responses: np.ndarray) -> np.ndarray:
        """For each response, finite numbers on the scale of the model's, to guess starts from."""
        columns = {**self.design.columns, **self.problem.packing.unpack(responses)}
        x = columns[self.model.response or ""]
        if UPPER not in columns:
            return (
                np.nan_to_num(np.broadcast_to(x, (len(responses), x.shape[-1])), posinf=1, neginf=1)
                if self.model.parts
                else x
            )
        shape = (len(responses), self.design.rows or 0)
        lower, upper = (np.broadcast_to(end, shape) for end in (x, columns[UPPER]))
        return np.stack([values_within(self.model, *ends) for ends in zip(lower, upper, strict=True)])

    def data_sets(self, indices: range) -> list[dict[str, np.ndarray]]:
        """Replicates in the form that `fit` takes."""
        sets = []
        for batch in self.batches(len(indices)):
            responses, usable = self.draw(indices[batch.start : batch.stop])
            for response, is_usable in zip(np.asarray(responses), usable, strict=False):
                data = self.data_set(response)
                if not (is_usable and abs(response).max() < 2**62):  # it cannot be written as integers
                    data = replace(
                        data, exact_types={**data.exact_types, **dict.fromkeys(self.model.outcomes, float)}
                    )
                sets.append(data.written(self.model))
        return sets


def _draw(source: Source | JointSource, key_data: jax.Array, index: jax.Array) -> tuple[jax.Array, jax.Array]:
    return source(jax.random.fold_in(jax.random.wrap_key_data(key_data, impl="threefry2x32"), index))
