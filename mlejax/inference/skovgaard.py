"""The modified likelihood root r* = r + log(u / r) / r, with the u of Skovgaard (1996).

With hats at the maximum and tildes at the maximum that holds the quantity, and covariances under the first,

    S = cov(score^, score~),   q = cov(score^, loglik^ - loglik~),   i = var(score^),
    u = |S| a'S⁻¹q |j^|^(1/2) / (|i| |T'J~T|^(1/2)).

Here a is the quantity's unit gradient, T an orthonormal basis for the directions that hold it, j^ the
observed information, and J~ that of the Lagrangian. So no nuisance parameter has to be named. In an
exponential family q is S times the change in the canonical parameters, whatever the quadrature's error.
"""

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.inference.adjusted import Station
from mlejax.inference.expectations import Expectation
from mlejax.inference.profiler import Profiler, Task
from mlejax.inference.quantities import Quantities
from mlejax.likelihood.problem import Problem
from mlejax.replication.batches import over_items
from mlejax.solving.spectra import outer, times


def modified_root(
    profiler: Profiler, expectation: Expectation, information: np.ndarray, tasks: Task, station: Station
) -> np.ndarray:
    """Signed as the station's root is. `information` is the expected one, for each of the profiler's fits.

    It is NaN where the held fit is on a boundary, or the covariances do not exist.
    """
    fitter, held = profiler.fitter, station.point
    observed = profiler.solution.information[tasks.row]
    units = observed.diagonal(axis1=1, axis2=2) ** -0.5
    found = expectation.covariances(profiler.solution.free[tasks.row], held.free)
    shared = (fitter.problem, profiler.quantities)
    normal, bend = over_items(_shape, (), fitter.plan, shared, tasks.target, held.free, 1e-3 * units)

    length = np.linalg.norm(normal * units, axis=1, keepdims=True)
    a, score = normal * units / length, held.score * units
    multiplier = np.sum(a * score, axis=1) / length[:, 0]
    lagrangian = (held.information + multiplier[:, None, None] * bend) * outer(units)
    across = np.eye(a.shape[1]) - outer(a)
    curvatures, axes = np.linalg.eigh(
        np.nan_to_num(across @ lagrangian @ across + outer(a), posinf=0, neginf=0)
    )
    # Towards an end of a domain, Newton's steps in a logarithmic coordinate never shrink.
    step = units * times(axes, times(axes.swapaxes(1, 2), times(across, score)) / curvatures)
    is_interior = (np.abs(step) * fitter.problem.layout.is_logarithmic < 0.1).all(axis=1)

    bordered = np.block(
        [[found.scores * outer(units), (found.heights * units)[..., None]], [a[:, None], 0 * a[:, None, :1]]]
    )
    sign, log_u = np.linalg.slogdet(bordered)  # of minus |S| a'S⁻¹q
    log_u += np.linalg.slogdet(observed * outer(units))[1] / 2 - np.log(curvatures).sum(axis=1) / 2
    log_u -= np.linalg.slogdet(information[tasks.row] * outer(units))[1]
    root = station.root
    is_sound = is_interior & (found.tail_share < 0.01) & (sign == tasks.side * np.sign(root))
    return np.where(is_sound, root + (log_u - np.log(np.abs(root))) / root, np.nan)


def _shape(
    problem: Problem, quantities: Quantities, target: jax.Array, free: jax.Array, steps: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """A quantity's gradient and Hessian. That is by differences, since a quantile may have no other."""
    steps = (free + steps) - free
    points = free + jnp.vstack([0 * steps, jnp.diag(steps), -jnp.diag(steps)])
    slopes = jax.vmap(jax.grad(lambda free: quantities(problem, free)[target]))(points)
    forward, backward = jnp.split(slopes[1:], 2)
    bend = (forward - backward) / (2 * steps[:, None])
    return slopes[0], (bend + bend.T) / 2
