"""What the optimiser sees: minus the log-likelihood, as a function of free coordinates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.devices import placed
from mlejax.errors import DataError, ModelError
from mlejax.likelihood.blocks import FEWEST_ROWS, Blocks, block_rows
from mlejax.likelihood.conditions import Conditions
from mlejax.likelihood.density import trace_density
from mlejax.likelihood.derivatives import Expansion
from mlejax.likelihood.differentiation import Method, differentiate, first_that_works
from mlejax.likelihood.packing import Packing
from mlejax.likelihood.statistics import summed
from mlejax.likelihood.switches import find_switches, gauge_switches, softened
from mlejax.likelihood.weighting import weighted
from mlejax.modelling.data import Data
from mlejax.modelling.layout import Layout, Values
from mlejax.modelling.model import Model
from mlejax.tracing.hoisting import hoist
from mlejax.tracing.jaxprs import jax_function, own_function
from mlejax.tracing.program import Array, Program, static, trace

Objective = Callable[[jax.Array], Expansion]

_OPAQUE = ("custom_", "while", "scan", "cond", "remat", "checkpoint")  # steps that may lack a derivative


class Softness(NamedTuple):
    """How far switches are rounded and constraints give way. A size of 0 leaves a switch, or lifts one."""

    level: Array
    switches: Array  # their sizes, or empty to compile no rounding at all
    constraints: Array  # the sizes of their margins
    targets: Array  # for the margins


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Problem:
    """All of a likelihood but the response, which is what changes from one replicate to the next.

    Where several columns do, such as a time and whether it was censored, `packing` makes them one response.
    """

    density: Program
    covariates: Values
    fixed: Values  # NaN at the entries that are estimated
    conditions: Conditions
    layout: Layout = static()
    packing: Packing = static()
    method: Method = field(default=Method.REVERSE, metadata={"static": True})
    basis: Array | None = None  # for the layout's linear coordinates, where they are nearly collinear
    blocks: Blocks | None = None

    @classmethod
    def of(cls, model: Model, data: Data, fixed: Values) -> "Problem":
        covariates = {name: values for name, values in data.columns.items() if name not in model.outcomes}
        return cls(
            trace_density(model, data),
            placed(covariates),
            placed(fixed),
            Conditions(),
            Layout.of(model.params, fixed),
            Packing.of(model.outcomes, data.columns),
        ).weighted(data.weights)

    def weighted(self, weights: Mapping[str, np.ndarray]) -> "Problem":
        for name, values in weights.items():
            density = weighted(self.density, [*self.covariates, *self.packing.names], name, len(values))
            self = replace(self, density=density, covariates=self.covariates | {name: placed(values)})
        return self

    def in_blocks(self, model: Model, data: Data, fixed: Values) -> "Problem":
        """For the model and data that made it. It is unchanged unless their rows are many, and apart."""
        if (data.rows or 0) < FEWEST_ROWS or model.parts:
            return self
        assert data.rows
        try:
            part = Problem.of(model, data.take(np.arange(block_rows(self.density, data.rows))), fixed)
        except (ModelError, DataError):  # it closes over an array as long as the data
            return self
        return replace(self, blocks=Blocks.of(self.density, part.density, data.rows))

    def params(self, free: jax.Array) -> Values:
        if self.basis is not None:
            linear = self.layout.linear
            free = jnp.asarray(free).at[linear].set(self.basis @ free[linear])
        return self.layout.params(free, self.fixed)

    def into_basis(self, points: np.ndarray) -> np.ndarray:
        """This problem's coordinates, from the layout's."""
        return points if self.basis is None else self._mixed(points, np.linalg.inv(self.basis))

    def out_of_basis(self, points: np.ndarray) -> np.ndarray:
        return points if self.basis is None else self._mixed(points, np.asarray(self.basis))

    def _mixed(self, points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        points = np.array(points, float)
        points[..., self.layout.linear] = points[..., self.layout.linear] @ matrix.T
        return points

    def columns(self, response: Any) -> Values:
        return self.covariates | self.packing.unpack(response)

    def terms(self, free: jax.Array, response: jax.Array) -> jax.Array:
        return self.density(self.params(free), self.columns(response))

    def margins(self, free: jax.Array) -> jax.Array:
        return self.conditions.margins(self.params(free))

    @property
    def is_wall(self) -> np.ndarray:
        """For each switch."""
        switches = (find_switches(program, self.layout) for program, _ in self._parts(None))
        return np.array([switch.is_wall for part in switches for switch in part], bool)

    def uses(self, *primitives: str) -> bool:
        return any(step.name in primitives for part, _ in self._parts(None) for step in part.graph.steps)

    def objective(self, response: jax.Array, softness: Softness | None = None) -> Objective:
        return hoist(partial(self._expansion, response, softness), np.zeros(self.layout.size))

    @jax.jit  # so that the kernels of one problem trace its derivatives once
    def _expansion(self, response: jax.Array, softness: Softness | None, free: jax.Array) -> Expansion:
        parts = self._soft_parts(response, softness) if softness else self._parts(response)
        expansions = (self._over_rows(free, *part) for part in parts)
        return Expansion(*(-sum(rest, first) for first, *rest in zip(*expansions, strict=True)))

    def _over_rows(self, free: jax.Array, part: Program, columns: Values) -> Expansion:
        size = self.layout.size

        def expansion(part: Program, columns: Values, free: jax.Array) -> Expansion:
            part = summed(part, self.layout, self.fixed, columns)
            return differentiate(
                self.method, part, self.layout, self.params, free, columns, self.basis is not None
            )

        def in_block(part: Program, columns: Values) -> Expansion:
            return hoist(partial(expansion, part, columns), np.zeros(size))(free)

        if not (self.blocks and self.blocks.whole == part.graph):  # as one that is softened or reweighted
            return expansion(part, columns, free)
        zero = Expansion(np.zeros(()), np.zeros(size), np.zeros((size, size)))
        return self.blocks.total(in_block, part, columns, zero)

    def objective_without_hessian(
        self, response: jax.Array
    ) -> Callable[[jax.Array], tuple[jax.Array, jax.Array]]:
        def at(free: jax.Array) -> Array:
            parts = self._summed(self._parts(response))
            return -sum(part(self.params(free), columns).sum() for part, columns in parts)

        return hoist(jax.value_and_grad(at), np.zeros(self.layout.size))

    def method_used(self, response: np.ndarray | None) -> Method:
        """The problem's own, or the one that stands in where JAX cannot follow that."""
        parts = self._parts(response)
        steps = (
            step
            for part, _ in parts
            for step in part.graph.steps
            if not (jax_function(step) or own_function(step))
        )
        if not any(step.name.startswith(_OPAQUE) for step in steps):
            return self.method
        return max(first_that_works(self.method, self.layout, part[0], self.fixed, part[1]) for part in parts)

    def gauge(self, response: jax.Array, points: jax.Array) -> tuple[Softness, jax.Array]:
        """The sizes to soften by near the first point, and the switches thrown on the way to the others."""
        params = [self.params(point) for point in points]
        found = (
            gauge_switches(part, self.layout, params, columns) for part, columns in self._parts(response)
        )
        sizes, thrown = map(jnp.concatenate, zip(*found, strict=True))
        margins = jnp.stack([self.conditions.margins(values) for values in params])
        moves = jnp.nanmean(jnp.abs(margins[1:] - margins[0]), axis=0)
        # What a domain already implies, as with the sum of a simplex, moves only by rounding.
        moves = jnp.where(moves > 1e-13 * self.conditions.magnitudes(params[0]), moves, 0.0)
        switches = jnp.where(thrown | self.is_wall, sizes, 0.0)
        return Softness(
            jnp.ones(()), switches, jnp.where(moves > 0, moves, 1.0), jnp.zeros_like(moves)
        ), thrown

    def _parts(self, response: Any) -> list[tuple[Program, Values]]:
        """What is summed to make the log-likelihood, each with its columns."""
        penalty = self.conditions.penalty
        return [(self.density, self.columns(response))] + ([(penalty, {})] if penalty else [])

    def _summed(self, parts: list[tuple[Program, Values]]) -> list[tuple[Program, Values]]:
        return [(summed(part, self.layout, self.fixed, columns), columns) for part, columns in parts]

    def _soft_parts(self, response: jax.Array, softness: Softness) -> list[tuple[Program, Values]]:
        def strain(params: Values, columns: Values) -> jax.Array:
            margins = self.conditions.margins(params) - softness.targets
            return -self.conditions.strain(margins, softness.level, softness.constraints)

        parts, sizes = [], softness.switches
        for program, columns in self._parts(response):
            if len(sizes) and (count := len(find_switches(program, self.layout))):
                soft = partial(softened, program, self.layout, softness.level, sizes[:count])
                program, sizes = trace(soft, self.fixed, columns), sizes[count:]
            parts.append((program, columns))
        return parts + ([(trace(strain, self.fixed, {}), {})] if self.conditions.constraints else [])
