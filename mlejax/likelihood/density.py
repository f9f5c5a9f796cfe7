"""A model's log-density, traced for data of one shape."""

from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.errors import ModelError, listing
from mlejax.likelihood.cancellations import with_logs_cancelled
from mlejax.likelihood.substitutes import substitute
from mlejax.likelihood.zeros import with_zeros_masked
from mlejax.modelling.data import Data
from mlejax.modelling.layout import ByName, Values
from mlejax.modelling.model import Model
from mlejax.special.repairs import accurate_betaln
from mlejax.tracing.indices import check_indices
from mlejax.tracing.program import Program
from mlejax.tracing.user_code import trace_user_code


def trace_density(model: Model, data: Data) -> Program:
    """The program `(params, columns) -> terms`. A response that is still to be drawn is given as a shape."""

    @accurate_betaln()
    def terms(params: Values, columns: Values) -> Any:
        return as_floats(model.signature.call(model.logpdf, params | columns))

    density = trace_on_data(model.logpdf, "logpdf", terms, model, data)
    shape = density.result_types.shape
    if len(shape) > 1 or (shape and data.rows not in (None, shape[0])):
        wanted = "one term per observation" + (f", of shape ({data.rows},)," if data.rows else "")
        hint = (
            "A column of shape (n, 1) broadcasts against (n,) to (n, n): flatten it with .ravel(). Sum over "
            "any axis that is not the rows."
            if len(shape) > 1
            else "Return the sum if the terms are not one per row."
        )
        raise ModelError(
            f"logpdf must return {wanted} or a scalar, but returned the shape {shape}.{_shapes(data)} {hint}"
        )
    if shape == (0,):
        raise ModelError("logpdf returned no terms: the data that it uses are empty.")
    density = substitute(density, len(model.params))
    graph = with_logs_cancelled(density.graph, len(model.params))
    return replace(density, graph=with_zeros_masked(graph, len(model.params)))


def trace_on_data(
    function: Callable[..., Any],
    role: str,
    call: Callable[..., Any],
    model: Model,
    data: Data,
    *examples: Any,
    variant: Hashable = (),
) -> Program:
    """Traces `call(params, columns, *examples)`.

    Columns are float64, which cannot overflow as integers do. A function that fails on those, because it
    indexes by a column say, gets those that it needs as the integers or booleans that they were.
    """

    def attempt(types: Mapping[str, type]) -> Program:
        def typed(params: Values, columns: Values, *rest: Any) -> Any:
            return call(
                params, {name: x.astype(types.get(name, float)) for name, x in columns.items()}, *rest
            )

        columns = {name: jax.ShapeDtypeStruct(values.shape, float) for name, values in data.columns.items()}
        arguments = (param_types(model), columns, *examples)
        return trace_user_code(function, role, typed, *arguments, variant=(variant, *types.items()))

    def with_fewest_exact_types() -> Program:
        types = dict(data.exact_types)
        program = attempt(types)
        for name in list(types):
            fewer = {other: kind for other, kind in types.items() if other != name}
            with suppress(ModelError):
                program, types = attempt(fewer), fewer
        return program

    try:
        try:
            program = attempt({})
        except ModelError:
            if not data.exact_types:
                raise
            program = with_fewest_exact_types()
    except ModelError as error:
        raise ModelError(f"{error}\n{_shapes(data)}" if "shape" in str(error) else str(error)) from None
    check_indices(program, role, param_types(model), dict(data.columns), *examples)
    return program


def trace_on_params(
    function: Callable[..., Any], role: str, call: Callable[..., Any], model: Model, *examples: Any
) -> Program:
    """Traces `call(params, *examples)`, which hands the user's function the parameters as one mapping."""
    arguments = (param_types(model), *examples)
    labels = tuple(domain.labels for domain in model.params.values())

    @accurate_betaln()
    def by_name(params: Values, *rest: Any) -> Any:
        return call(ByName(model.params, params) if any(labels) else params, *rest)

    try:
        program = trace_user_code(function, role, by_name, *arguments, variant=labels)
    except ModelError as error:
        raise ModelError(f"{error}\nIt is given one mapping, with the keys {list(model.params)}.") from None
    check_indices(program, role, *arguments)
    return substitute(program, len(model.params))


def param_types(model: Model) -> Values:
    return {name: jax.ShapeDtypeStruct(domain.shape, float) for name, domain in model.params.items()}


def as_floats(result: Any) -> jax.Array:
    """A user's result as an array. Low precision is left for the tracer to refuse."""
    if result is None:
        raise TypeError("it returned None. Is its return statement missing?")
    array = jnp.asarray(result)
    if np.issubdtype(array.dtype, np.complexfloating):
        raise TypeError("it returned complex numbers.")
    return array.astype(float)


def _shapes(data: Data) -> str:
    shapes = listing((f"{name} {values.shape}" for name, values in data.columns.items()), 12)
    return f" The data have the shapes {shapes}." if shapes else ""
