"""Newton's method with a trust region, as a jaxopt solver.

It reaches a verdict of its own. A small gradient is not enough, because the gradient also vanishes on
the way to infinity. There the Hessian keeps shrinking, while at a true minimum it settles.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from mlejax.likelihood.derivatives import Expansion
from mlejax.likelihood.problem import Objective
from mlejax.modelling.domains import Axis
from mlejax.solving.control import choose, only_if
from mlejax.solving.jaxopt_api import IterativeSolver, OptStep
from mlejax.solving.steps import bounded_step, invert
from mlejax.tracing.program import Array

MOST_ITERATIONS = 1000
_NEGLIGIBLE_GAIN = 1e-9  # in the log-likelihood
_PATIENCE = 6  # steps in a row of negligible gain
_SLIGHT_GAIN = 1e-5
_MOST_MISSES = 12  # while all the steps together gain less than that
_FAINT = 1e-3  # a gain, or a curvature in a log coordinate, that could be noise
_LONGEST_LOG_STEP = 4.0
_EPS = float(np.finfo(float).eps)


class Haste(NamedTuple):
    """Under `vmap` every lane pays for the hardest. These call a hard run off, to be done again apart."""

    plain_only: ArrayLike = False
    keep_going: Callable[[jax.Array], jax.Array] = jnp.asarray  # given whether this lane is still running


class NewtonState(NamedTuple):
    iter_num: Array
    error: Array  # g'H⁻¹g, the squared distance left in standard errors; inf unless H is definite
    here: Expansion  # at the best point so far
    inverse: Array  # of the Hessian
    log_determinant: Array
    pinned: Array  # coordinates held at an end of their domain
    step: Array  # to try next
    gain: Array  # that the quadratic model expects of it
    scale: Array
    radius: Array
    idle: Array  # steps in a row of negligible gain
    mark: Array  # the value when it last fell by more than a slight gain
    misses: Array  # since then
    converged: Array
    stopped: Array
    deferred: Array  # it needed the trust region, and was told to take plain steps only


@dataclass(eq=False)
class TrustRegionNewton(IterativeSolver):
    """Minimises `fun`, which returns its value, gradient and Hessian."""

    fun: Objective
    axes: tuple[Axis, ...]
    maxiter: ArrayLike = MOST_ITERATIONS
    tol: ArrayLike = 1e-14
    certify: ArrayLike = True  # False stops at `tol` without waiting to see the Hessian settle
    damping: ArrayLike | None = (
        None  # added to the Hessian's diagonal, in proportion, to make a ridge definite
    )
    brake: jax.Array | None = None  # a curvature for each coordinate, which shortens steps but judges nothing
    haste: Haste = field(default_factory=Haste)
    verbose: bool = False
    implicit_diff: bool = False
    implicit_diff_solve: Any = None
    jit: bool = False  # callers compile the whole of `run`
    unroll: bool = False

    def __post_init__(self) -> None:
        self._logarithmic, self._ends_below, self._ends_above = np.array(self.axes, bool).reshape(-1, 3).T

    def optimality_fun(self, params: jax.Array) -> jax.Array:
        return self.fun(params).gradient

    def init_state(self, init_params: jax.Array) -> NewtonState:
        """Evaluates nothing: the first update tries a step of zero. So `fun` is compiled only once."""
        vector, matrix = np.zeros(len(init_params)), np.zeros((len(init_params),) * 2)
        state = NewtonState(
            iter_num=0,
            error=np.inf,
            here=Expansion(np.inf, vector, matrix),
            inverse=matrix,
            log_determinant=np.nan,
            pinned=vector != 0,
            step=vector,
            gain=0.0,
            scale=np.where(self._logarithmic, 1.0, vector),
            radius=np.inf,
            idle=0,
            mark=np.inf,
            misses=0,
            converged=False,
            stopped=False,
            deferred=False,
        )
        return jax.tree.map(np.asarray, state)

    def run(self, init_params: jax.Array) -> OptStep:
        """jaxopt's own loop would compile `update` twice, and stop on `error` alone."""
        start = OptStep(init_params, self.init_state(init_params))
        return jax.lax.while_loop(self.is_running, lambda current: self.update(*current), start)

    def is_running(self, current: OptStep) -> jax.Array:
        state = current.state
        return self.haste.keep_going(~state.stopped & ~state.deferred & (state.iter_num < self.maxiter))

    def update(self, params: jax.Array, state: NewtonState) -> OptStep:
        trial = self.fun(params + state.step)
        accepted, radius = self._judge(state, trial)
        params = jnp.where(accepted, params + state.step, params)
        here = choose(accepted, trial, state.here)
        scale = jnp.maximum(state.scale, jnp.sqrt(jnp.abs(jnp.diag(here.hessian))))

        pinned, returning = self._at_an_end(here)
        gradient, hessian = _set_apart(here, pinned, returning)
        if self.damping is not None:
            hessian += jnp.diag(self.damping * jnp.abs(jnp.diag(hessian)))
        inverse, log_determinant, definite = invert(hessian)
        slowed = inverse
        if self.brake is not None:
            slowed = invert(hessian + jnp.diag(self.brake)).matrix
        newton = jnp.where(definite, -(slowed * gradient).sum(axis=1), jnp.nan)
        error = jnp.where(definite, _distance_left(params, newton, gradient, hessian), jnp.inf)

        step, radius, deferred = self._propose(gradient, hessian, newton, scale, radius)
        step = jnp.where(pinned, 0.0, step)
        gain = -jnp.sum(gradient * step) - _quadratic(hessian, step) / 2

        is_gaining = jnp.where(definite, error > _NEGLIGIBLE_GAIN, gain > 1e-13)
        idle = jnp.where(is_gaining | (returning.any() & accepted), 0, state.idle + 1)
        log_steps = jnp.sum(jnp.abs(newton) * self._logarithmic)
        is_settled = jnp.abs(log_determinant - state.log_determinant) + log_steps < 0.01
        is_settled |= jnp.logical_not(self.certify)
        is_close = (error <= self.tol) | (idle >= _PATIENCE)
        converged = definite & is_close & is_settled & accepted & ~returning.any()
        # A peak that is already narrower than the spacing of floats, and still narrowing, is an infinite one.
        is_needle = jnp.any((scale > 1.2 * state.scale) & (scale * _EPS * jnp.abs(params) > 0.3))
        stuck = (~accepted & ~(gain > 1e-18)) | (is_needle & (state.iter_num > 8) & (gain < 1e4))
        mark, misses = self._count_misses(state, trial, here)
        stuck |= jnp.logical_and(self.certify, misses >= _MOST_MISSES)
        state = NewtonState(
            state.iter_num + 1,
            error,
            here,
            inverse,
            log_determinant,
            pinned,
            step,
            gain,
            scale,
            radius,
            idle,
            mark,
            misses,
            converged,
            stopped=~deferred & (converged | stuck | (idle >= _PATIENCE)),
            deferred=deferred,
        )
        return OptStep(params, state)

    def _judge(self, state: NewtonState, trial: Expansion) -> tuple[jax.Array, jax.Array]:
        """Whether to move to the trial point, and the new radius."""
        gain = state.here.value - trial.value
        # A gain this small can drown in the value's rounding, but the gradients still measure it.
        by_gradients = -jnp.sum((state.here.gradient + trial.gradient) * state.step) / 2
        rounding = 1e-3 + 1e3 * _EPS * jnp.abs(trial.value)
        is_drowned = (state.gain < rounding) & (jnp.abs(gain) < 10 * rounding)
        gain = jnp.where(is_drowned & (jnp.abs(by_gradients / state.gain - 1) < 0.5), by_gradients, gain)
        ratio = jnp.where(
            state.error <= _NEGLIGIBLE_GAIN, jnp.where(gain > -1e-6, 1.0, 0.0), gain / state.gain
        )

        finite = (
            jnp.isfinite(trial.value) & jnp.isfinite(trial.gradient).all() & jnp.isfinite(trial.hessian).all()
        )
        ratio = jnp.where(finite & ~jnp.isnan(ratio), ratio, -1.0)
        length = jnp.linalg.norm(state.scale * state.step)
        radius = jnp.where(ratio > 0.75, jnp.maximum(state.radius, 3 * length), state.radius)
        return ratio > 0.01, jnp.where(ratio < 0.25, length / 4, radius)

    def _count_misses(
        self, state: NewtonState, trial: Expansion, here: Expansion
    ) -> tuple[jax.Array, jax.Array]:
        """Far along a log coordinate, in rounding noise, steps go on promising a little and giving nothing.

        Noise at a real peak is not counted, since the gradients may still lead through it.
        """
        gain = state.here.value - trial.value
        is_far = jnp.any(self._logarithmic & (jnp.abs(jnp.diag(here.hessian)) < _FAINT))
        is_miss = is_far & (jnp.maximum(state.gain, jnp.abs(gain)) < _FAINT) & (gain < state.gain / 4)
        has_gained = here.value < state.mark - _SLIGHT_GAIN
        return jnp.where(has_gained, here.value, state.mark), jnp.where(has_gained, 0, state.misses + is_miss)

    def _at_an_end(self, here: Expansion) -> tuple[jax.Array, jax.Array]:
        """Coordinates so near an end that reaching it changes nothing: those sloping to it, and away from it.

        Near an end the objective is a constant plus c exp(-k |x|), where k is 1, or 2 for a standard
        deviation. Its slope is k times its distance from that constant, and its curvature k times its slope.
        """
        slope, curvature = jnp.abs(here.gradient), jnp.diag(here.hessian)
        is_near = (
            (slope < _NEGLIGIBLE_GAIN) & (jnp.abs(curvature) > slope / 4) & (jnp.abs(curvature) < 5 * slope)
        )
        has_end = jnp.where((here.gradient > 0) == (curvature > 0), self._ends_below, self._ends_above)
        return is_near & has_end & (curvature > 0), is_near & has_end & (curvature < 0)

    def _propose(
        self, gradient: jax.Array, hessian: jax.Array, newton: jax.Array, scale: jax.Array, radius: jax.Array
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Newton's step if there is one and it fits. The radius starts infinite, until a step needs one."""
        if not len(gradient):
            return newton, radius, jnp.array(False)
        scale = jnp.where(scale > 0, scale, jnp.where(gradient != 0, jnp.abs(gradient), 1.0))
        needs_region = ~(jnp.linalg.norm(scale * newton) <= radius)
        first_radius = jnp.maximum(jnp.linalg.norm(gradient / scale), 1.0)
        radius = jnp.where(needs_region & jnp.isinf(radius), first_radius, radius)
        deferred = needs_region & self.haste.plain_only
        needed = needs_region & ~deferred
        hessian = jnp.where(needed, hessian, 0.0)  # which LAPACK soon has done with, in the other lanes
        step = only_if(needed, lambda one: bounded_step(gradient, hessian, scale * one, radius), newton)
        longest = jnp.max(jnp.where(self._logarithmic, jnp.abs(step), 0.0))
        return step * jnp.minimum(1.0, _LONGEST_LOG_STEP / longest), radius, deferred


def _set_apart(here: Expansion, pinned: jax.Array, returning: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A gradient and Hessian by which a coordinate at an end either stays, or takes a long step back."""
    gradient, is_apart = jnp.where(pinned, 0.0, here.gradient), pinned | returning
    diagonal = jnp.where(returning, jnp.abs(gradient) / _LONGEST_LOG_STEP, jnp.diag(here.hessian))
    return gradient, jnp.where(is_apart[:, None] | is_apart, jnp.diag(diagonal), here.hessian)


def _distance_left(
    params: jax.Array, newton: jax.Array, gradient: jax.Array, hessian: jax.Array
) -> jax.Array:
    """g'H⁻¹g, less any part that no float can close, as with data near 1e9."""
    resolvable = jnp.where(jnp.abs(newton) > 2 * _EPS * jnp.abs(params), newton, 0.0)
    distance = jnp.minimum(-jnp.sum(gradient * newton), _quadratic(hessian, resolvable))
    cost_of_rounding = jnp.sum(jnp.diag(hessian) * (_EPS * params) ** 2)
    return jnp.where(distance < jnp.minimum(30 * cost_of_rounding, 1e-2), 0.0, distance)


def _quadratic(matrix: jax.Array, vector: jax.Array) -> jax.Array:
    return jnp.sum(matrix * jnp.outer(vector, vector))
