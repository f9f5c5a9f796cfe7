"""Profile-likelihood limits, for any smooth function h of the parameters.

Add any function of h to the objective, and its minimum lies on h's profile. So the ordinary fitter
follows the profile when a spring pulls h towards an aim, and no constraint has to be solved. Each
point gives the profile's height, slope and curvature, and Newton's method on the likelihood root
moves the aim, inside a bracket, until the root is z.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.inference.quantities import Quantities
from mlejax.inference.wald import at_the_edge
from mlejax.likelihood.derivatives import Expansion
from mlejax.likelihood.problem import Objective, Problem
from mlejax.modelling.domains import Axis
from mlejax.solving.newton import TrustRegionNewton
from mlejax.solving.solve import Solution

MOST_POINTS = 60
_STIFFNESS = 100.0  # of the spring, against the profile's own curvature
_ITERATIONS_PER_POINT = 100
_GROWTH = 4.0  # the most that the distance from the estimate may grow in one move
_ROOT_TOLERANCE = 1e-4  # the last Newton move squares it


class Ending(IntEnum):
    CROSSED = 0
    EDGE = 1  # the profile stays inside the cut-off to the end of the range, which may be infinite
    FAILED = 2
    BETTER_MAXIMUM = 3
    UNFINISHED = 4


class Limits(NamedTuple):
    value: jax.Array  # NaN unless it crossed or reached the edge
    ending: jax.Array


class _Point(NamedTuple):
    """A point on the profile."""

    free: jax.Array
    h: jax.Array
    drop: jax.Array  # in the log-likelihood
    slope: jax.Array  # of the drop, in h
    curvature: jax.Array
    tangent: jax.Array  # of the free coordinates, in h


class _Search(NamedTuple):
    count: jax.Array
    last: _Point
    aim: jax.Array
    inside: jax.Array  # the furthest h known to be within the limit
    outside: jax.Array  # the nearest known to be beyond it
    level_moves: jax.Array  # moves outwards in a row that did not lower the likelihood
    ending: jax.Array


def profile_limits(
    problem: Problem,
    quantities: Quantities,
    targets: jax.Array,
    z: jax.Array,
    most_points: jax.Array,
    responses: jax.Array,
    row: jax.Array,
    solution: Solution,
) -> Limits:
    """Lower and upper limits, of the shape (targets, 2), for the quantities at the positions `targets`."""
    objective, bounds = problem.objective(responses[row]), jnp.asarray(quantities.bounds)
    estimates = quantities(problem, at_the_edge(solution))

    def one_limit(task: tuple[jax.Array, jax.Array]) -> Limits:
        target, side = task
        lower, upper = bounds[target]
        edge = jnp.where(side > 0, upper, lower)

        def h(free: jax.Array) -> jax.Array:  # grows towards the limit, on a scale with no ends
            return side * _link(quantities(problem, free)[target], lower, upper)

        is_linked = jnp.isfinite(lower) | jnp.isfinite(upper)
        is_constant = (h(solution.free + 0.1) == h(solution.free)) & ~jax.grad(h)(solution.free).any()
        settled = jnp.where(solution.is_maximum, Ending.EDGE, Ending.FAILED)
        skip = ~solution.is_maximum | (estimates[target] == edge) | is_constant
        ending = jnp.where(skip, settled, Ending.UNFINISHED)
        search = _follow(objective, problem.layout.axes, h, is_linked, solution, z, most_points, ending)

        # A derived quantity may have an end of its own, where the spring can move it no further.
        has_own_end = ~is_linked & (search.aim == search.last.h)
        edge = jnp.where(is_constant, estimates[target], jnp.where(has_own_end, side * search.last.h, edge))
        value = jnp.where(search.ending == Ending.EDGE, edge, _unlink(side * search.aim, lower, upper))
        return Limits(jnp.where(search.ending <= Ending.EDGE, value, jnp.nan), search.ending)

    limits = jax.lax.map(one_limit, (jnp.repeat(targets, 2), np.tile([-1.0, 1.0], len(targets))))
    return Limits(*(part.reshape(-1, 2) for part in limits))


def _follow(
    objective: Objective,
    axes: tuple[Axis, ...],
    h: Callable[[jax.Array], jax.Array],
    is_linked: jax.Array,
    solution: Solution,
    z: jax.Array,
    most_points: jax.Array,
    ending: jax.Array,
) -> _Search:
    origin, normal = jax.value_and_grad(h)(solution.free)
    variance = normal @ solution.cov @ normal
    se = jnp.sqrt(variance)
    maximum = _Point(
        solution.free, origin, jnp.zeros(()), jnp.zeros(()), 1 / variance, solution.cov @ normal / variance
    )
    # On a log or logit scale a huge standard error means that the estimate is that near its end.
    first_move = jnp.where(is_linked & (se > 1), z + 2 * jnp.log(se), z * se)
    logarithmic = np.array([axis.logarithmic for axis in axes], bool)

    def move(search: _Search) -> _Search:
        last, aim = search.last, search.aim
        span = jnp.maximum(se, last.h - origin)
        stiffness = _STIFFNESS / jnp.where(is_linked, jnp.minimum(span, 1.0), span) ** 2
        shift = last.tangent * (aim - last.h)
        start = last.free + shift / jnp.maximum(
            1.0, jnp.max(jnp.abs(shift) * logarithmic) / first_move.clip(4.0)
        )
        slope = jnp.maximum(last.slope + last.curvature * (aim - last.h), 0.0)
        # Early points need not be exact, since the aim will move anyway.
        tolerance = jnp.maximum(0.1 ** (search.count + 1), 1e-10)
        point, error = _pull(objective, axes, h, start, aim, slope, stiffness, tolerance, solution.loglik)
        return _next_aim(search, point, error, origin, z)

    first = _Search(
        jnp.zeros((), int),
        maximum,
        origin + first_move,
        origin,
        jnp.array(np.inf),
        jnp.zeros((), int),
        ending,
    )
    return jax.lax.while_loop(
        lambda s: (s.ending == Ending.UNFINISHED) & (s.count < most_points), move, first
    )


def _pull(
    objective: Objective,
    axes: tuple[Axis, ...],
    h: Callable[[jax.Array], jax.Array],
    start: jax.Array,
    aim: jax.Array,
    slope: jax.Array,
    stiffness: jax.Array,
    tolerance: jax.Array,
    loglik: jax.Array,
) -> tuple[_Point, jax.Array]:
    """The point near `aim`, where the profile is expected to have this slope, and the error in its drop."""

    def spring(value: jax.Array) -> jax.Array:
        return (value - aim) * (stiffness * (value - aim) / 2 - slope)

    def pulled(free: jax.Array) -> Expansion:
        (value, gradient), plain = jax.value_and_grad(lambda x: spring(h(x)))(free), objective(free)
        hessian = jax.hessian(lambda x: spring(h(x)))(free)
        return Expansion(plain.value + loglik + value, plain.gradient + gradient, plain.hessian + hessian)

    free, state = TrustRegionNewton(pulled, axes, _ITERATIONS_PER_POINT, tolerance, certify=False).run(start)
    free += state.step
    value, normal = jax.value_and_grad(h)(free)
    direction = state.inverse @ normal
    compliance = normal @ direction
    point = _Point(
        free,
        value,
        drop=state.here.value - state.gain - spring(value),
        slope=slope - stiffness * (value - aim),
        curvature=1 / compliance - stiffness,
        tangent=direction / compliance,
    )
    return point, jnp.where(state.converged, state.error, jnp.inf)


def _next_aim(search: _Search, point: _Point, error: jax.Array, origin: jax.Array, z: jax.Array) -> _Search:
    found = jnp.isfinite(error) & jnp.isfinite(point.drop) & jnp.isfinite(point.h)
    root = jnp.sqrt(2 * jnp.maximum(point.drop, 0.0))
    is_inside, is_outside = found & (root < z - 10 * error), found & (root > z + 10 * error)
    inside = jnp.where(is_inside, jnp.maximum(search.inside, point.h), search.inside)
    outside = jnp.where(is_outside, jnp.minimum(search.outside, point.h), search.outside)

    newton = point.h + (z - root) * root / point.slope
    furthest = origin + _GROWTH * (search.aim - origin)
    is_sound = (point.slope > 0) & (root > 0) & (newton >= inside) & (newton <= outside)
    fallback = jnp.where(jnp.isfinite(outside), (inside + outside) / 2, furthest)
    aim = jnp.where(is_sound, jnp.minimum(newton, furthest), fallback)
    aim = jnp.where(found, aim, (search.last.h + search.aim) / 2)

    is_level = (
        is_inside & jnp.isinf(outside) & (jnp.abs(point.drop - search.last.drop) < 1e-4 * point.drop + 1e-8)
    )
    level_moves = jnp.where(is_level, search.level_moves + 1, jnp.where(found, 0, search.level_moves))
    cases = {
        Ending.BETTER_MAXIMUM: found & (point.drop < -1e-3 - 10 * error),
        Ending.CROSSED: found & is_sound & (jnp.abs(root - z) < _ROOT_TOLERANCE) & (error < 1e-7),
        Ending.EDGE: level_moves >= 2,
    }
    ending = jnp.select(list(cases.values()), [int(case) for case in cases], int(Ending.UNFINISHED))
    is_stalled = jnp.abs(point.h - search.last.h) < 1e-3 * (search.aim - search.last.h)
    aim = jnp.where((ending == Ending.EDGE) & is_stalled, point.h, aim)
    last = jax.tree.map(lambda new, old: jnp.where(found, new, old), point, search.last)
    return _Search(search.count + 1, last, aim, inside, outside, level_moves, ending)


def _link(value: jax.Array, lower: jax.Array, upper: jax.Array) -> jax.Array:
    """The log of the distance from a finite end, or the logit between two."""
    below, above = jnp.isfinite(lower), jnp.isfinite(upper)
    linked = jnp.log(jnp.where(below, value - lower, 1.0)) - jnp.log(jnp.where(above, upper - value, 1.0))
    return jnp.where(below | above, linked, value)


def _unlink(linked: jax.Array, lower: jax.Array, upper: jax.Array) -> jax.Array:
    below, above = jnp.isfinite(lower), jnp.isfinite(upper)
    between = lower + (upper - lower) * jax.nn.sigmoid(linked)
    return jnp.select(
        [below & above, below, above], [between, lower + jnp.exp(linked), upper - jnp.exp(-linked)], linked
    )
