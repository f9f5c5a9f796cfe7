"""Drawing a model's response: by its own sampler, its quantile function, or its density alone."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from mlejax.errors import DataError, ModelError
from mlejax.likelihood.density import as_floats, trace_on_data
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import Data
from mlejax.modelling.domains import Integers, Interval
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model, Signature
from mlejax.simulation.rows import RowDensities
from mlejax.tracing.program import Program, static
from mlejax.variates.cells import MOST_CELLS, TooManyCellsError
from mlejax.variates.rejection import open_uniform
from mlejax.variates.table import NotNormalisedError, QuantileTable, tabulate

_MOST_CONTINUOUS_ROWS = 20_000
_MOST_DISCRETE_ROWS = 200_000
_GIVE_A_SAMPLER = "Give the model a sample function; ml.variates has the usual distributions."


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
    own = _own_sampler(model, design, truth) if model.sample or model.quantile else None
    shape = own.program.result_types.shape if own else (design.rows,)
    problem = Problem.of(model, design.with_column(model.response, jax.ShapeDtypeStruct(shape, float)), fixed)
    return own or DensitySampler(_table(model, problem, design.rows, truth), design.rows), problem


def row_densities(model: Model, problem: Problem, rows: int, params: Values) -> RowDensities | None:
    """None unless the response is one number for each row, with a support and a term of its own."""
    support = model.support
    is_scalar = isinstance(support, Integers) or (isinstance(support, Interval) and not support.shape)
    if not is_scalar or problem.density.result_types.shape != (rows,):
        return None
    assert isinstance(support, Integers | Interval)
    return RowDensities(problem, jax.device_put(params), rows, support)


def _own_sampler(model: Model, design: Data, truth: Values) -> OwnSampler:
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


def _table(model: Model, problem: Problem, rows: int, truth: Values) -> QuantileTable:
    if model.support is None:
        raise ModelError(
            "To be simulated, the model needs a support, such as support=ml.real() or ml.integers(), or a "
            "sample function."
        )
    densities = row_densities(model, problem, rows, truth)
    if densities is None:
        raise ModelError(
            "Simulating from the density needs a response of one number for each row, and logpdf to return "
            f"one term for each row, not their sum. {_GIVE_A_SAMPLER}"
        )

    def require_independence(first: Any, second: Any) -> None:
        if not (densities.are_independent(first, second) if model.independent is None else model.independent):
            raise ModelError(
                "The rows are not independent: a term of logpdf depends on the response in other rows, so "
                f"rows cannot be drawn from it one by one. {_GIVE_A_SAMPLER}"
            )

    probes, probe_terms = densities.likely_probes()
    require_independence(probes[0], probes[:2][-1])

    classes = densities.classes(probe_terms)
    examples = np.unique(classes, return_index=True)[1]
    most = _MOST_DISCRETE_ROWS if isinstance(model.support, Integers) else _MOST_CONTINUOUS_ROWS
    if len(examples) > most:
        raise DataError(
            f"The data have {len(examples):,} distinct rows, and at most {most:,} can be simulated from the "
            f"density. {_GIVE_A_SAMPLER}"
        )
    try:
        table = tabulate(densities.densities(classes), densities.landmarks(examples), classes)
    except TooManyCellsError:
        raise ModelError(
            f"The density's table would have over {MOST_CELLS:,} cells. {_GIVE_A_SAMPLER}"
        ) from None
    except NotNormalisedError as error:
        raise ModelError(
            _not_normalised(model, error.integral, examples[error.which], len(examples))
        ) from None
    # The probes may all have had no density. Real draws cannot.
    require_independence(*(np.asarray(_quantile(table, np.full(rows, share))) for share in (0.3, 0.8)))
    return table


_quantile = jax.jit(QuantileTable.quantile)


def _not_normalised(model: Model, integral: float, row: int, distinct_rows: int) -> str:
    verb = "sums" if isinstance(model.support, Integers) else "integrates"
    where = f" in row {row}" if distinct_rows > 1 else ""
    total = f"{integral:.6g}" if math.isfinite(integral) and integral < 1e100 else "infinity"
    return (
        f"The model cannot be simulated: over {model.response} in {model.support}, exp(logpdf) {verb} to "
        f"{total}{where}, not 1. Check that logpdf returns the log of a density, with all its constants, "
        f"that the support is right, and that {model.response!r} is the response. If rows depend on each "
        "other, give a sample function."
    )
