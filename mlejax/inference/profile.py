"""Profile-likelihood limits for a fit's quantities."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from mlejax.inference.profile_search import Ending, ProfileSearch
from mlejax.inference.quantities import Quantities
from mlejax.inference.wald import at_the_edge
from mlejax.likelihood.problem import Problem
from mlejax.replication.batches import select
from mlejax.solving.control import first_true
from mlejax.solving.solve import Solution
from mlejax.tracing.program import Array


class Limits(NamedTuple):
    value: Array  # NaN where the search failed: a failure is never shown as a limit
    ending: Array


def profile_limit(
    problem: Problem,
    quantities: Quantities,
    responses: jax.Array,
    solutions: Solution,
    z: jax.Array,
    budget: jax.Array,
    row: jax.Array,
    target: jax.Array,
    side: jax.Array,
    bounds: jax.Array,
) -> Limits:
    """One row's lower (`side` -1) or upper (+1) limit for the quantity at the position `target`.

    The search runs on a log or logit scale where the quantity has finite `bounds`.
    """
    solution = select(solutions, row)
    lower, upper = bounds
    range_end = jnp.where(side > 0, upper, lower)

    def h(free: jax.Array) -> jax.Array:  # grows towards the limit, on a scale with no ends
        return side * _link(quantities(problem, free)[target], lower, upper)

    is_logarithmic = jnp.isfinite(lower) | jnp.isfinite(upper)
    search = ProfileSearch(problem.objective(responses[row]), problem.layout, solution, h, is_logarithmic, z)
    known = {
        Ending.FAILED: ~solution.is_maximum,
        Ending.RANGE_END: quantities(problem, at_the_edge(solution))[target] == range_end,
        Ending.OWN_END: (search.se == 0) & (h(solution.free + 0.1) == search.origin),  # a constant
    }
    progress = search.run(first_true(known, Ending.UNFINISHED), budget)

    found = _unlink(side * progress.aim, lower, upper)
    value = jnp.where(progress.ending == Ending.RANGE_END, range_end, found)
    return Limits(jnp.where(progress.ending < Ending.FAILED, value, jnp.nan), progress.ending)


def _link(value: jax.Array, lower: jax.Array, upper: jax.Array) -> jax.Array:
    """The log of the distance from a finite end, or the logit between two."""
    below, above = jnp.isfinite(lower), jnp.isfinite(upper)
    linked = jnp.log(jnp.where(below, value - lower, 1.0)) - jnp.log(jnp.where(above, upper - value, 1.0))
    return jnp.where(below | above, linked, value)


def _unlink(linked: jax.Array, lower: jax.Array, upper: jax.Array) -> jax.Array:
    below, above = jnp.isfinite(lower), jnp.isfinite(upper)
    values = [
        lower + (upper - lower) * jax.nn.sigmoid(linked),
        lower + jnp.exp(linked),
        upper - jnp.exp(-linked),
    ]
    return jnp.select([below & above, below, above], values, linked)
