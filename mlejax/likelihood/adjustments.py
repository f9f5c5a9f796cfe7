"""Two things to add to a log-likelihood, so that Firth's estimate is its maximum."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mlejax.likelihood.derivatives import Expansion
from mlejax.likelihood.differentiation import differentiate
from mlejax.likelihood.problem import Objective, Problem, Softness
from mlejax.modelling.layout import Values
from mlejax.tracing.graph import Call, Graph
from mlejax.tracing.program import Array, Program


def jeffreys(problem: Problem, response: np.ndarray) -> Program:
    """Half the log determinant of the information, for parameters that are canonical and unbounded.

    The Hessian is then the same for every response, so any one serves. The program is a single step, which
    hides the comparisons inside it from the search for kinks.
    """
    constants, tree = jax.tree.flatten((problem, jax.device_put(response)))
    inputs = [*constants, *jax.tree.leaves(problem.fixed)]
    slots, count = tuple(range(len(inputs))), len(constants)
    step = Call(lax.log_p, slots, (len(slots),), _HalfLogDeterminant(tree), {}, False)
    types = tuple(jax.ShapeDtypeStruct(np.shape(x), jnp.result_type(x)) for x in (*inputs, 0.0))
    graph = Graph(types, {}, slots[:count], slots[count:], (step,), step.outputs)
    return Program(constants, graph, jax.tree.structure(0.0))


@dataclass(frozen=True)
class _HalfLogDeterminant:
    tree: Any  # of the problem and the response, whose leaves come before the parameters

    def __call__(self, *leaves: Any) -> jax.Array:
        problem, response = self.tree.unflatten(leaves[: self.tree.num_leaves])
        layout, has_basis = problem.layout, problem.basis is not None
        params = dict(zip(layout.order, leaves[self.tree.num_leaves :], strict=True))
        scalars = jnp.concatenate(layout.scalars(params))
        basis = problem.basis if has_basis else jnp.eye(layout.size)

        def moved(move: jax.Array) -> Values:
            return layout.with_scalars(params, scalars + basis @ move)

        columns, still = problem.columns(response), jnp.zeros(layout.size)
        found = differentiate(problem.method, problem.density, layout, moved, still, columns, has_basis)
        half = jnp.log(jnp.diag(jnp.linalg.cholesky(-found.hessian))).sum()
        return half - jnp.linalg.slogdet(basis)[1] if has_basis else half


class Tilt(NamedTuple):
    """slope @ (free - pivot), which levels off above `most`, since the likelihood may fall more slowly."""

    slope: Array
    pivot: Array
    most: Array  # an array of one number

    def after(self, responses: Any) -> jax.Array:
        """For a batch, whose responses may be padded to a greater length."""
        tilts = np.hstack(self)
        return jax.device_put(np.hstack([responses, tilts[np.arange(len(responses)) % len(tilts)]]))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Tilted(Problem):
    """The log-likelihood plus a `Tilt`. Each data set has its own, packed after its response."""

    @classmethod
    def like(cls, problem: Problem) -> Self:
        return cls(*(getattr(problem, field.name) for field in fields(problem)))

    def columns(self, response: Any) -> Values:
        return super().columns(response if response is None else self._unpack(response)[0])

    def objective(self, response: jax.Array, softness: Softness | None = None) -> Objective:
        plain, (slope, pivot, most) = super().objective(response, softness), self._unpack(response)[1]

        def at(free: jax.Array) -> Expansion:
            value, gradient, hessian = plain(free)
            rise = slope @ (free - pivot)
            excess = jnp.tanh(jnp.maximum(rise - most[0], 0.0))
            rate = 1 - excess**2
            return Expansion(
                value - jnp.minimum(rise, most[0]) - excess,
                gradient - rate * slope,
                hessian + 2 * rate * excess * jnp.outer(slope, slope),
            )

        return at

    def _unpack(self, packed: Any) -> tuple[Array, Tilt]:
        size = self.layout.size
        return packed[: -2 * size - 1], Tilt(
            packed[-2 * size - 1 : -size - 1], packed[-size - 1 : -1], packed[-1:]
        )
