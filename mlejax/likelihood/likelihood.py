"""The log-likelihood and its exact derivatives, on the user's scale."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import numpy as np

from mlejax.likelihood.density import trace_density
from mlejax.likelihood.derivatives import Expansion
from mlejax.likelihood.differentiation import Method, differentiate
from mlejax.modelling.data import bind
from mlejax.modelling.layout import Layout, Values, read_all_values, read_values
from mlejax.modelling.model import Model, require_model
from mlejax.tracing.program import Program


class Likelihood:
    """A model's log-likelihood on given data. Each method takes a value for every parameter, by name.

    Derivatives follow the order of `names`. A covariance matrix appears there as its lower triangle, and
    the weights of a simplex are differentiated one at a time, without their constraint.
    """

    def __init__(self, model: Model, data: Any = None) -> None:
        require_model(model)
        model, bound = bind(model, data)
        self._domains = model.params
        self._density = trace_density(model, bound)
        self._columns = jax.device_put(dict(bound.columns))
        self._layout = Layout.of(model.params, read_values(model.params, None, "fixed"))

    @property
    def names(self) -> tuple[str, ...]:
        return self._layout.names

    def value(self, params: Mapping[str, Any]) -> float:
        return float(self.pointwise(params).sum())

    def pointwise(self, params: Mapping[str, Any]) -> np.ndarray:
        """One term per observation, or a 0-d array for a joint likelihood."""
        return np.array(evaluate(self._density, self._read(params), self._columns))

    def score(self, params: Mapping[str, Any]) -> np.ndarray:
        return score_and_hessian(self._density, self._layout, self._read(params), self._columns)[0]

    def hessian(self, params: Mapping[str, Any]) -> np.ndarray:
        return score_and_hessian(self._density, self._layout, self._read(params), self._columns)[1]

    def _read(self, params: Mapping[str, Any]) -> Values:
        return read_all_values(self._domains, params, "params")

    def __repr__(self) -> str:
        return f"Likelihood(names={self.names})"


@jax.jit
def evaluate(density: Program, params: Values, columns: Values) -> jax.Array:
    return density(params, columns)


def score_and_hessian(
    density: Program, layout: Layout, params: Values, columns: Values, method: Method = Method.REVERSE
) -> tuple[np.ndarray, np.ndarray]:
    """The score and Hessian in `layout.names`, with any other parameters held at their values."""
    scalars = np.concatenate([np.empty(0), *layout.scalars(params)])
    _, score, hessian = _expand_in_scalars(method, density, layout, scalars, params, columns)
    return np.array(score), np.array(hessian)


@partial(jax.jit, static_argnames=("method", "layout"))
def _expand_in_scalars(
    method: Method, density: Program, layout: Layout, scalars: jax.Array, params: Values, columns: Values
) -> Expansion:
    return differentiate(method, density, layout, partial(layout.with_scalars, params), scalars, columns)
