"""Profile-likelihood limits for the quantities of a regular fit."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from mlejax.inference.links import link, unlink
from mlejax.inference.profile_search import Ending, ProfileSearch
from mlejax.inference.quantities import Quantities
from mlejax.inference.wald import at_the_edge
from mlejax.likelihood.problem import Problem
from mlejax.solving.control import first_true
from mlejax.solving.solution import Solution, select
from mlejax.tracing.program import Array


class Limits(NamedTuple):
    value: Array  # NaN where the search failed: a failure is never shown as a limit
    ending: Array

    @property
    def is_lost(self) -> Array:
        return (self.ending == Ending.FAILED) | (self.ending == Ending.UNFINISHED)


class Reached(NamedTuple):
    limits: Limits
    free: Array  # the last point of each search


def profile_limit(
    problem: Problem,
    quantities: Quantities,
    responses: jax.Array,
    solutions: Solution,
    budget: jax.Array,
    row: jax.Array,
    target: jax.Array,
    side: jax.Array,
    bounds: jax.Array,
    z: jax.Array,
) -> Reached:
    """One row's lower (`side` -1) or upper (+1) limit for the quantity at `target`.

    The search runs on a log or logit scale where the quantity has finite `bounds`.
    """
    solution = select(solutions, row)
    lower, upper = bounds
    range_end = jnp.where(side > 0, upper, lower)

    def h(free: jax.Array) -> jax.Array:  # grows towards the limit, on a scale with no ends
        return side * link(quantities(problem, free)[target], lower, upper, jnp)

    is_logarithmic = jnp.isfinite(lower) | jnp.isfinite(upper)
    search = ProfileSearch(problem.objective(responses[row]), problem.layout, solution, h, is_logarithmic, z)
    known = {
        Ending.RANGE_END: quantities(problem, at_the_edge(solution))[target] == range_end,
        Ending.OWN_END: (search.se == 0) & (h(solution.free + 0.1) == search.origin),  # a constant
    }
    progress = search.run(first_true(known, Ending.UNFINISHED), budget)

    found = unlink(side * progress.aim, lower, upper, jnp)
    value = jnp.where(progress.ending == Ending.RANGE_END, range_end, found)
    limits = Limits(jnp.where(progress.ending < Ending.FAILED, value, jnp.nan), progress.ending)
    return Reached(limits, progress.last.free)
