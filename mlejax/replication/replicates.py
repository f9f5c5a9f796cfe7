"""Simulated data sets. Replicate i depends on the seed and on i alone."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.errors import DataError, whole_number
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import Data, bind
from mlejax.modelling.domains import Integers, Interval
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model
from mlejax.modelling.weights import weigh, with_weights
from mlejax.replication.batches import Plan, run_batch
from mlejax.simulation.sampler import Sampler, make_sampler
from mlejax.variates.survey import just_inside

MOST_REPLICATES = 2**32  # a key is made from 32 bits of the index
_MOST_ROWS = 10**7


def read_seed(seed: int | None) -> int:
    return secrets.randbelow(2**32) if seed is None else whole_number("seed", seed, 0, 2**63 - 1)


def read_designs(
    model: Model, n: Any, data: Any, values: Any, sampling_weights: Any = None
) -> tuple[Model, list[Data]]:
    """The model with its sizes settled, and the covariates and number of rows for each size of a study."""
    model, design = bind(model, data, with_response=False, values=values)
    if sampling_weights is not None:
        design = weigh(design, *with_weights(design.table, None, sampling_weights))
    if n is None:
        if design.rows is None:
            raise DataError("Give the sample size as n, or columns of covariates as data.")
        return model, [design]
    sizes = [whole_number("n", size, 1, _MOST_ROWS) for size in np.atleast_1d(np.array(n, dtype=object))]
    if not sizes or len(set(sizes)) < len(sizes):
        raise ValueError(f"n must be a sample size, or several different ones, not {n!r}.")
    if design.rows is not None and sizes != [design.rows]:
        raise DataError(f"The covariates have {design.rows} rows, which sets the sample size. Leave n out.")
    return model, [replace(design, rows=size) for size in sizes]


@dataclass(frozen=True)
class Replicates:
    model: Model
    design: Data
    problem: Problem  # with no weights
    sampler: Sampler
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
    ) -> "Replicates":
        sampler, problem = make_sampler(model, design.unweighted(), truth, fixed)
        largest = max(int(np.prod(slot.shape)) for slot in problem.density.graph.types if slot.shape[:1])
        numbers = max(design.rows or 1, largest // 16)  # what is shared between lanes weighs less
        return cls(
            model,
            design,
            problem,
            sampler,
            seed,
            Plan.for_replicates(numbers, problem.layout.size, batch_size),
        )

    def batches(self, count: int) -> Iterator[range]:
        size = self.plan.capacity
        return (range(first, min(first + size, count)) for first in range(0, count, size))

    def draw(self, indices: range) -> tuple[jax.Array, np.ndarray]:
        """One batch of responses, left on the device, and whether each can be fitted."""
        padded = ((indices.start + np.arange(self.plan.capacity)) % MOST_REPLICATES).astype(np.uint32)
        key_data = np.array(divmod(self.seed, 2**32), np.uint32)
        shared = (self.sampler, key_data)
        responses, usable = run_batch(_draw, (self.model.support,), self.plan, shared, len(indices), padded)
        return responses, np.asarray(usable)[: len(indices)]

    def data_set(self, response: np.ndarray) -> Data:
        """The design with one of the responses that `draw` gave."""
        return replace(self.design, columns={**self.problem.packing.unpack(response), **self.design.columns})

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


def _draw(
    support: Any, sampler: Sampler, key_data: jax.Array, index: jax.Array
) -> tuple[jax.Array, jax.Array]:
    response = sampler(jax.random.fold_in(jax.random.wrap_key_data(key_data, impl="threefry2x32"), index))
    usable = jnp.isfinite(response)
    if isinstance(support, Integers | Interval):
        usable &= support.contains(response)
    if isinstance(support, Interval):
        # The last float before an end stands for all the mass beyond it, so its density is not the draw's.
        usable &= (response != just_inside(support.lower, +1)) & (response != just_inside(support.upper, -1))
    return response, usable.all()
