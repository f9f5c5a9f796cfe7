"""What intervals are wanted for: the parameters' scalars, and functions of the parameters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.errors import ModelError
from mlejax.likelihood.density import as_floats, param_types, trace_on_params
from mlejax.likelihood.problem import Problem
from mlejax.modelling.domains import label
from mlejax.modelling.layout import Layout
from mlejax.modelling.model import Model
from mlejax.tracing.program import Program, static


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Quantities:
    """A vector: the layout's scalars, then each derived quantity's entries."""

    derived: tuple[Program, ...]
    layout: Layout = static()

    @classmethod
    def of(cls, model: Model, layout: Layout, derived: Mapping[str, Callable[..., Any]]) -> "Quantities":
        return cls(tuple(_trace(model, name, function) for name, function in derived.items()), layout)

    def __call__(self, problem: Problem, free: jax.Array) -> jax.Array:
        return self.at(problem.params(free))

    def at(self, params: dict[str, Any]) -> jax.Array:
        parts = [*self.layout.scalars(params), *(program(params).reshape(-1) for program in self.derived)]
        return jnp.concatenate([jnp.zeros(0), *parts])

    def names(self, derived_names: list[str]) -> list[str]:
        shapes = (program.result_types.shape for program in self.derived)
        pairs = zip(derived_names, shapes, strict=True)
        return [
            *self.layout.names,
            *(label(name, index) for name, shape in pairs for index in np.ndindex(shape)),
        ]

    @property
    def bounds(self) -> np.ndarray:
        """The lowest and highest value of each, as far as is known."""
        count = sum(int(np.prod(program.result_types.shape)) for program in self.derived)
        return np.array(self.layout.bounds + [(-np.inf, np.inf)] * count).reshape(-1, 2)


def _trace(model: Model, name: str, function: Callable[..., Any]) -> Program:
    role = f"The derived quantity {name!r}"
    if not callable(function):
        raise ModelError(f'{role} must be a function of the parameters, such as lambda p: p["mu"] ** 2.')
    program = trace_on_params(function, role, lambda params: as_floats(function(params)), model)
    try:
        _slopes.trace(program, param_types(model))
    except (NotImplementedError, TypeError, ValueError) as error:
        raise ModelError(f"{role} has no derivative in JAX ({str(error).splitlines()[0]}).") from None
    return program


_slopes = jax.jit(jax.jacrev(Program.__call__, argnums=1))
