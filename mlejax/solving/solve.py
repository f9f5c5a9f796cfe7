"""One fit from one start, as a pure kernel."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from mlejax.likelihood.problem import Problem, Softness
from mlejax.solving.control import choose, first_true
from mlejax.solving.jaxopt_api import BFGS, LBFGS, OptStep
from mlejax.solving.newton import MOST_ITERATIONS, Haste, NewtonState, TrustRegionNewton
from mlejax.solving.solution import Outcome, Solution
from mlejax.tracing.program import Array

SOLVERS = ("auto", "newton", "bfgs", "lbfgs")
_MOST_NEWTON_PARAMETERS = 300
_MOST_QUASI_NEWTON_ITERATIONS = 1000


class Effort(NamedTuple):
    """Settings of `TrustRegionNewton` that may differ from run to run."""

    maxiter: Array = MOST_ITERATIONS
    tol: Array = 1e-14
    certify: Array = True
    damping: Array = 0.0
    brake: Array = None


def choose_solver(solver: str, size: int) -> str:
    if solver not in SOLVERS:
        raise ValueError(f"solver must be one of {', '.join(map(repr, SOLVERS))}, not {solver!r}.")
    if solver == "auto":
        return "newton" if size <= _MOST_NEWTON_PARAMETERS else "lbfgs"
    return solver


def solve(
    solver: str,
    keep_path: bool,
    problem: Problem,
    response: jax.Array,
    start: jax.Array,
    softness: Softness | None,
    effort: Effort,
    haste: Haste,
) -> tuple[Solution, jax.Array | None]:
    """The solution and, if kept, the path: a row of coordinates and log-likelihood for each iteration.

    Newton's method always has the last word. It finishes what a quasi-Newton solver leaves, and gives the
    verdict and the information.
    """
    paths = []
    if solver != "newton" and problem.layout.size:
        start, path = _quasi_newton(solver, keep_path, problem, response, start)
        paths.append(path)

    newton = TrustRegionNewton(problem.objective(response, softness), problem.layout.axes, *effort, haste)
    if keep_path:

        def update(carry: tuple[OptStep, jax.Array]) -> tuple[OptStep, jax.Array]:
            free, state = current = newton.update(*carry[0])
            return current, _mark(carry[1], state.iter_num - 1, free, state.here.value)

        first = OptStep(start, newton.init_state(start)), _blank_path(MOST_ITERATIONS, start)
        (free, state), path = jax.lax.while_loop(lambda carry: newton.is_running(carry[0]), update, first)
        paths.append(path)
    else:
        free, state = newton.run(start)

    # The last step doubles the digits, for nothing. It is safe once the Hessian has settled.
    free = jnp.where(state.converged & (effort.certify > 0), free + state.step, free)
    value, gradient, hessian = state.here
    solution = Solution(
        free, -value, -gradient, hessian, state.inverse, state.pinned, _outcome(state), state.iter_num
    )
    return solution, jnp.vstack(paths) if keep_path else None


def _outcome(state: NewtonState) -> jax.Array:
    cases = {
        Outcome.BAD_START: ~jnp.isfinite(state.here.value),
        Outcome.UNFINISHED: ~state.stopped,
        Outcome.STALLED: ~state.converged,
        Outcome.BOUNDARY: state.pinned.any(),
    }
    return first_true(cases, Outcome.INTERIOR)


def _quasi_newton(
    solver: str, keep_path: bool, problem: Problem, response: jax.Array, start: jax.Array
) -> tuple[jax.Array, jax.Array]:
    objective = problem.objective_without_hessian(response)

    def guarded(free: jax.Array) -> tuple[jax.Array, jax.Array]:
        # jaxopt's line searches would take -inf for a minimum, and can stall on NaN.
        value, gradient = objective(free)
        finite = jnp.isfinite(value) & jnp.isfinite(gradient).all()
        return jnp.where(finite, value, jnp.inf), jnp.where(finite, gradient, 0.0)

    method = (BFGS if solver == "bfgs" else LBFGS)(
        guarded, value_and_grad=True, linesearch="zoom", implicit_diff=False
    )

    def update(carry: tuple[OptStep, jax.Array, jax.Array]) -> tuple[OptStep, jax.Array, jax.Array]:
        old, _, path = carry
        new = method.update(*old)
        gain = old.state.value - new.state.value
        current = choose(gain >= 0, new, old)
        return current, gain, _mark(path, old.state.iter_num, old.params, old.state.value)

    def is_running(carry: tuple[OptStep, jax.Array, jax.Array]) -> jax.Array:
        (_, state), gain, _ = carry
        return (gain > 1e-9) & (state.iter_num < _MOST_QUASI_NEWTON_ITERATIONS)

    path = _blank_path(_MOST_QUASI_NEWTON_ITERATIONS if keep_path else 1, start)
    first = OptStep(start, method.init_state(start)), jnp.full((), jnp.inf), path
    (free, _), _, path = jax.lax.while_loop(is_running, update, first)
    return free, path


def _blank_path(length: int, start: jax.Array) -> jax.Array:
    return jnp.full((length, len(start) + 1), jnp.nan)


def _mark(path: jax.Array, iteration: jax.Array, free: jax.Array, value: jax.Array) -> jax.Array:
    return path.at[iteration].set(jnp.append(free, -value))
