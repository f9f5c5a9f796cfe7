"""Drawing a model's response: by its own sampler, its quantile function, or its density alone."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from mlejax.errors import DataError, ModelError
from mlejax.likelihood.density import as_floats, trace_on_data
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import Data
from mlejax.modelling.domains import Integers
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model
from mlejax.modelling.signature import Signature
from mlejax.simulation.tabulation import NeedsSamplerError, tabulate_rows
from mlejax.tracing.program import Program, static
from mlejax.variates.rejection import open_uniform
from mlejax.variates.table import QuantileTable

_MOST_COUNT_ROWS, _MOST_CONTINUOUS_ROWS = 2_000, 16  # that differ


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class OwnSampler:
    program: Program
    params: Values
    covariates: Values

    def __call__(self, key: jax.Array) -> jax.Array:
        return self.program(self.params, self.covariates, key)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class DensitySampler:
    table: QuantileTable
    rows: int = static()

    def __call__(self, key: jax.Array) -> jax.Array:
        return self.table.quantile(open_uniform(key, (self.rows,)))


Sampler = OwnSampler | DensitySampler


def make_sampler(model: Model, design: Data, truth: Values, fixed: Values) -> tuple[Sampler, Problem]:
    """A sampler for the design's rows at the true values, and the problem of fitting what it draws."""
    assert design.rows is not None
    if model.response is None:
        raise ModelError(
            "Nothing can be simulated, because logpdf has no data argument. Take the data as an argument, "
            "and declare an ml.Model with a support or a sample function."
        )
    # A quantile function that mlejax made, with no sampler beside it, is a search: far slower than a table.
    is_search = model.trusts_sampler and not model.sample
    own = own_sampler(model, design, truth) if (model.sample or model.quantile) and not is_search else None
    shape = own.program.result_types.shape if own else (design.rows,)
    problem = Problem.of(model, design.with_column(model.response, jax.ShapeDtypeStruct(shape, float)), fixed)
    if own and not (model.trusts_sampler and _is_worth_a_table(model, design)):
        return own, problem
    try:
        table = tabulate_rows(model, problem, design.rows, truth, "The response cannot be simulated").table
    except (DataError, ModelError) as error:
        is_too_large = isinstance(error, DataError | NeedsSamplerError)
        if not (own or (model.quantile and is_too_large)):
            raise
        return own or own_sampler(model, design, truth), problem
    return DensitySampler(table, design.rows), problem


def _is_worth_a_table(model: Model, design: Data) -> bool:
    """It draws faster than a family's own method, but takes time to make for each row of a regression."""
    columns = [x.reshape(len(x), -1) for x in design.columns.values() if x.ndim]
    most = _MOST_COUNT_ROWS if isinstance(model.support, Integers) else _MOST_CONTINUOUS_ROWS
    return not (model.by_row and columns) or len(np.unique(np.hstack(columns), axis=0)) <= most


def own_sampler(model: Model, design: Data, truth: Values) -> OwnSampler:
    dims = (design.rows or 0,)
    role, leading = ("sample", ("key", "dims")) if model.sample else ("quantile", ("probability",))
    function: Any = model.sample or model.quantile
    signature = Signature.of(function, role, leading)

    def draw(params: Values, covariates: Values, key: jax.Array) -> jax.Array:
        first = (key, dims) if model.sample else (open_uniform(key, dims),)
        return as_floats(function(*first, **signature.select(params | covariates)))

    key_type = jax.eval_shape(lambda: jax.random.key(0, impl="threefry2x32"))
    program = trace_on_data(function, role, draw, model, design, key_type, variant=dims)
    shape = program.result_types.shape
    if shape[:1] != dims:
        raise ModelError(
            f"{role} must return one draw for each of the {dims[0]} rows, but returned the shape {shape}."
        )
    if program.graph.outputs[0] not in program.graph.downstream(program.graph.arguments[-1:]):
        raise ModelError(
            f"{role} makes no use of its {leading[0]}, so every replicate would be the same. Draw with "
            "ml.variates or jax.random from the key that it is given, and never with numpy.random."
        )
    return OwnSampler(program, *jax.device_put((truth, dict(design.columns))))
