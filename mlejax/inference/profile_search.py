"""Following a profile likelihood to where its root is z, for any smooth function h of the parameters.

Add any function of h to the objective, and its minimum lies on h's profile. So the ordinary fitter
follows the profile when a spring pulls h towards an aim, and no constraint has to be solved. Each point
gives the profile's height, slope and curvature, and Newton's method on the likelihood root moves the aim
inside a bracket. A regular limit takes about three Hessians.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.likelihood.derivatives import Expansion
from mlejax.likelihood.problem import Objective
from mlejax.modelling.layout import Layout
from mlejax.solving.control import choose, first_true
from mlejax.solving.jaxopt_api import OptStep
from mlejax.solving.newton import NewtonState, TrustRegionNewton
from mlejax.solving.solution import Solution

_STIFFNESS = 100.0  # of the spring, against the profile's own curvature
MOST_ITERATIONS = 300  # of Newton's method, for one limit
_ITERATIONS_PER_POINT = 50
_MOST_MISSES = 4  # points that could not be found
_LONGEST_LOG_MOVE = 3.0
_SHORTENINGS = np.array([1.0, 0.5, 0.25, 0.1])
_ROOT_TOLERANCE = 1e-4  # the last Newton move squares it


class Ending(IntEnum):
    CROSSED = 0
    OWN_END = 1  # h can go no further, as a square cannot go below 0
    RANGE_END = 2  # the profile levels off inside the cut-off, on the way to an edge or to infinity
    FAILED = 3
    BETTER_MAXIMUM = 4
    UNFINISHED = 5
    INAPPLICABLE = 6  # the conditions of the method do not hold


class Spring(NamedTuple):
    aim: jax.Array
    stiffness: jax.Array
    load: jax.Array  # its pull at the aim. If that is the profile's slope there, h comes to rest at the aim

    def energy(self, h: jax.Array) -> jax.Array:
        return (h - self.aim) * (self.stiffness * (h - self.aim) / 2 - self.load)


class Point(NamedTuple):
    free: jax.Array
    h: jax.Array
    drop: jax.Array  # in the log-likelihood
    slope: jax.Array  # of the drop, in h
    curvature: jax.Array
    stiffness: jax.Array  # of the spring that held it
    tangent: jax.Array  # of the free coordinates, in h


class Progress(NamedTuple):
    last: Point
    aim: jax.Array  # which is the limit, once the search has crossed or reached h's own end
    ending: jax.Array
    points: jax.Array
    misses: jax.Array
    inside: jax.Array  # the furthest h known to be within the limit
    outside: jax.Array  # the nearest known to be beyond it
    rise: jax.Array  # see _take_stock
    levelling: jax.Array  # moves in a row at which the rise was small and shrinking


class ProfileSearch:
    """Searches upwards in h. `is_logarithmic` says that h is a log or logit, and so has no units."""

    def __init__(
        self,
        objective: Objective,
        layout: Layout,
        solution: Solution,
        h: Callable[[jax.Array], jax.Array],
        is_logarithmic: jax.Array,
        z: jax.Array,
    ) -> None:
        self.objective, self.layout, self.loglik = objective, layout, solution.loglik
        self.h, self.is_logarithmic, self.z = h, is_logarithmic, z
        self.origin, normal = jax.value_and_grad(h)(solution.free)
        tangent, variance = _tangent(solution.cov, normal, solution.pinned)
        zero = jnp.zeros(())
        self.se, self.coordinate_se = jnp.sqrt(variance), jnp.sqrt(jnp.diag(solution.cov))
        self.maximum = Point(solution.free, self.origin, zero, zero, 1 / variance, 1 / variance, tangent)
        # On a log scale, a huge standard error means that the estimate is that near its end.
        log_move = jnp.minimum(z * self.se, _LONGEST_LOG_MOVE) + 2 * jnp.log(jnp.maximum(self.se / 1e3, 1.0))
        self.first_move = jnp.where(is_logarithmic, log_move, z * self.se)

    def run(self, ending: jax.Array, budget: jax.Array) -> Progress:
        """`ending` is UNFINISHED unless there is nothing to search for. `budget` counts Newton's iterations.

        One loop takes Newton's steps and moves the aim. In two, lanes would wait for each other twice.
        """

        def begin(progress: Progress) -> OptStep:
            start = self._predict(progress.last, progress.aim - progress.last.h)
            return OptStep(start, self._newton(progress).init_state(start))

        def advance(carry: tuple[jax.Array, Progress, OptStep]) -> tuple[jax.Array, Progress, OptStep]:
            spent, progress, current = carry
            newton = self._newton(progress)
            free, state = current = newton.update(*current)
            point = self._point(progress, free, state)
            is_found = state.converged & jnp.isfinite(point.drop)
            onward = choose(is_found, self._take_stock(progress, point, state.error), self._retreat(progress))
            return spent + 1, *choose(
                newton.is_running(current), (progress, current), (onward, begin(onward))
            )

        def is_running(carry: tuple[jax.Array, Progress, OptStep]) -> jax.Array:
            return (carry[0] < budget) & (carry[1].ending == Ending.UNFINISHED)

        none, unknown = jnp.zeros((), int), jnp.full((), np.inf)
        aim = self.origin + self.first_move
        first = Progress(self.maximum, aim, ending, none, none, self.origin, unknown, 0 * self.se, none)
        return jax.lax.while_loop(is_running, advance, (none, first, begin(first)))[1]

    def _newton(self, progress: Progress) -> TrustRegionNewton:
        """The fitter, for the objective with the spring attached."""
        spring = self._spring(progress)

        def tension(free: jax.Array) -> jax.Array:
            return spring.energy(self.h(free))

        def bend(free: jax.Array) -> jax.Array:
            try:
                return jax.hessian(tension)(free)
            except NotImplementedError:
                # As for gammainc. Leaving out h's own curvature only slows the search.
                normal = jax.grad(self.h)(free)
                return spring.stiffness * jnp.outer(normal, normal)

        def pulled(free: jax.Array) -> Expansion:
            value, gradient, hessian = self.objective(free)
            energy, pull = jax.value_and_grad(tension)(free)
            return Expansion(value + self.loglik + energy, gradient + pull, hessian + bend(free))

        tolerance = jnp.maximum(0.1 * 0.03**progress.points, 1e-7)  # early points need not be exact
        return TrustRegionNewton(pulled, self.layout.axes, _ITERATIONS_PER_POINT, tolerance, certify=False)

    def _point(self, progress: Progress, free: jax.Array, state: NewtonState) -> Point:
        """The last step is not evaluated, so h and the drop both come from the quadratic model."""
        spring = self._spring(progress)
        h, normal = jax.value_and_grad(self.h)(free)
        h += jnp.sum(normal * state.step)
        tangent, compliance = _tangent(state.inverse, normal, state.pinned)
        drop = state.here.value - state.gain - spring.energy(h)
        slope = spring.load - spring.stiffness * (h - spring.aim)
        return Point(
            free + state.step, h, drop, slope, 1 / compliance - spring.stiffness, spring.stiffness, tangent
        )

    def _retreat(self, progress: Progress) -> Progress:
        ending = jnp.where(progress.misses >= _MOST_MISSES, Ending.FAILED, progress.ending)
        aim = (3 * progress.last.h + progress.aim) / 4
        return progress._replace(aim=aim, ending=ending, misses=progress.misses + 1)

    def _spring(self, progress: Progress) -> Spring:
        """Stiffer than the profile curves, both on the scale of the whole search and just here."""
        last = progress.last
        span = jnp.minimum(
            jnp.maximum(self.se, last.h - self.origin), jnp.where(self.is_logarithmic, 1.0, np.inf)
        )
        stiffness = jnp.maximum(_STIFFNESS / span**2, jnp.minimum(10 * last.curvature, 1e3 * last.stiffness))
        expected_slope = last.slope + jnp.minimum(last.curvature, stiffness) * (progress.aim - last.h)
        return Spring(progress.aim, stiffness, jnp.maximum(expected_slope, 0.0))

    def _predict(self, last: Point, move: jax.Array) -> jax.Array:
        """Along the tangent: not absurdly far where h is nearly flat, nor through a ratio's pole."""
        is_log = self.layout.is_logarithmic
        reach = 4 * (jnp.abs(last.free - self.maximum.free) + self.z * self.coordinate_se)
        log_reach = _LONGEST_LOG_MOVE + jnp.where(self.is_logarithmic, jnp.abs(move), 0.0)
        shift = last.tangent * move
        excess = jnp.abs(shift) / jnp.where(is_log, jnp.minimum(reach, log_reach), reach)
        options = last.free + jnp.outer(_SHORTENINGS, jnp.nan_to_num(shift / jnp.max(excess, initial=1.0)))
        misses = jnp.abs(jax.vmap(self.h)(options) - last.h - move)
        return options[jnp.argmin(jnp.nan_to_num(misses, nan=jnp.inf))]

    def _take_stock(self, progress: Progress, point: Point, error: jax.Array) -> Progress:
        """Narrows the bracket, sees whether the search has ended, and aims again."""
        z, last = self.z, progress.last
        root = jnp.sqrt(2 * jnp.maximum(point.drop, 0.0))
        is_inside, is_outside = point.drop < z**2 / 2 - 10 * error, point.drop > z**2 / 2 + 10 * error
        inside = jnp.where(is_inside, jnp.maximum(progress.inside, point.h), progress.inside)
        outside = jnp.where(is_outside, jnp.minimum(progress.outside, point.h), progress.outside)

        # Where the likelihood is rising again, shorter moves are less likely to miss another peak.
        stride = (progress.aim - self.origin) * jnp.where(point.slope < 0, 1.0, 3.0)
        furthest = progress.aim + jnp.where(
            self.is_logarithmic, jnp.minimum(stride, _LONGEST_LOG_MOVE), stride
        )
        newton = point.h + (z - root) * root / point.slope
        is_sound = (point.slope > 0) & (root > 0) & (newton >= inside) & (newton <= outside)
        fallback = jnp.where(jnp.isfinite(outside), (inside + outside) / 2, furthest)
        aim = jnp.where(is_sound, jnp.minimum(newton, furthest), fallback)

        moved, asked = point.h - last.h, progress.aim - last.h
        is_open = is_inside & jnp.isinf(outside)
        change = jnp.abs(point.drop - last.drop)
        travelled = self.se + point.h - self.origin
        is_stuck = is_open & (jnp.abs(moved) < jnp.minimum(1e-3 * asked, 1e-6 * travelled)) & (change < 1e-3)
        # The drop's rise for each e-fold of distance. Were it to keep shrinking, little more would be added.
        rise = jnp.abs(point.slope) * jnp.where(self.is_logarithmic, 1.0, travelled)
        is_level = (
            (rise < 0.05 * (z**2 / 2 - point.drop))
            & (rise < 0.6 * progress.rise + jnp.clip(0.02 * point.drop, 1e-9, 1e-5))
            & (error < 1e-3)
        )
        levelling = jnp.where(is_open & is_level & (moved > 0.9 * asked), progress.levelling + 1, 0)
        cases = {
            Ending.BETTER_MAXIMUM: point.drop < -1e-3 - 10 * error,
            Ending.CROSSED: is_sound
            & (jnp.abs(root - z) < _ROOT_TOLERANCE * jnp.minimum(z, 1))
            & (error < 1e-6),
            Ending.OWN_END: is_stuck & ~self.is_logarithmic,
            Ending.RANGE_END: levelling >= jnp.where(self.is_logarithmic | (point.drop > 1e-3), 2, 8),
        }
        ending = first_true(cases, Ending.UNFINISHED)
        aim = jnp.where(ending == Ending.OWN_END, point.h, aim)

        return Progress(
            point, aim, ending, progress.points + 1, progress.misses, inside, outside, rise, levelling
        )


def _tangent(inverse: jax.Array, normal: jax.Array, pinned: jax.Array) -> tuple[jax.Array, jax.Array]:
    """How the coordinates move with h, and h's variance. Pinned ones stay, unless h needs them to move."""
    direction = (inverse * normal).sum(axis=1)
    variance = jnp.sum(normal * direction)
    stays = pinned & (normal * direction < 0.01 * variance)
    return jnp.where(stays, 0.0, direction / variance), variance
