"""What the optimiser sees: minus the log-likelihood, as a function of free coordinates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.likelihood.density import trace_density
from mlejax.likelihood.derivatives import Expansion, expand
from mlejax.modelling.data import Data
from mlejax.modelling.layout import Layout, Values
from mlejax.modelling.model import Model
from mlejax.tracing.hoisting import hoist
from mlejax.tracing.program import Program, static

Objective = Callable[[jax.Array], Expansion]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Problem:
    """All of a likelihood but the response, which is what changes from one replicate to the next."""

    density: Program
    covariates: Values
    fixed: Values  # NaN at the entries that are estimated
    layout: Layout = static()
    response_name: str | None = static()

    @classmethod
    def of(cls, model: Model, data: Data, fixed: Values) -> "Problem":
        covariates = {name: values for name, values in data.columns.items() if name != model.response}
        layout = Layout.of(model.params, fixed)
        return cls(
            trace_density(model, data),
            jax.device_put(covariates),
            jax.device_put(fixed),
            layout,
            model.response,
        )

    def params(self, free: jax.Array) -> Values:
        return self.layout.params(free, self.fixed)

    def columns(self, response: Any) -> Values:
        return {**self.covariates, self.response_name: response} if self.response_name else self.covariates

    def terms(self, free: jax.Array, response: jax.Array) -> jax.Array:
        return self.density(self.params(free), self.columns(response))

    def objective(self, response: jax.Array) -> Objective:
        def at(free: jax.Array) -> Expansion:
            return Expansion(
                *map(
                    jnp.negative, expand(self.density, self.layout, self.params, free, self.columns(response))
                )
            )

        return hoist(at, np.zeros(self.layout.size))

    def objective_without_hessian(
        self, response: jax.Array
    ) -> Callable[[jax.Array], tuple[jax.Array, jax.Array]]:
        return hoist(
            jax.value_and_grad(lambda free: -self.terms(free, response).sum()), np.zeros(self.layout.size)
        )
