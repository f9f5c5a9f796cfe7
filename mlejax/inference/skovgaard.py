"""The modified likelihood root r* = r + log(u / r) / r, with the u of Skovgaard (1996).

With hats at the maximum and tildes at the maximum that holds the quantity, and covariances under the first,

    S = cov(score^, score~),   q = cov(score^, loglik^ - loglik~),   i = var(score^),
    u = |S| a'S⁻¹q |j^|^(1/2) / (|i| |T'J~T|^(1/2)).

Here a is the quantity's unit gradient, T an orthonormal basis for the directions that hold it, j^ the observed
information, and J~ that of the Lagrangian. So no nuisance parameter has to be named. In an exponential family
q is S times the change in the canonical parameters, whatever the weights of the quadrature, and u is exact.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.inference.adjusted import Station
from mlejax.inference.profiler import Profiler, Task
from mlejax.inference.quantities import Quantities
from mlejax.likelihood.problem import Problem
from mlejax.replication.batches import Plan, over_items
from mlejax.simulation.nodes import Nodes
from mlejax.solving.spectra import outer, times
from mlejax.tracing.program import Array

_NEGLIGIBLE, _FAR_OUT = 1e-13, 1e-7  # a node's probability
_NUMBERS_AT_ONCE = 2**17


class Covariances(NamedTuple):
    scores: Array  # S
    heights: Array  # q
    lost_mass: Array  # by the nodes, in the row where that is most
    tail_share: Array  # of the log-likelihood's change. NaN if a likely response has become impossible


@dataclass(frozen=True)
class Expectation:
    """Over the data that fits would give: by quadrature in each row, or over whole simulated data sets."""

    problem: Problem
    sample: Nodes | jax.Array

    def covariances(self, fitted: np.ndarray, held: np.ndarray) -> Covariances:
        responses = self.sample.responses if isinstance(self.sample, Nodes) else self.sample
        plan = Plan.for_replicates(responses.size, self.problem.layout.size)
        return over_items(_covariances, (), plan, (self.problem, self.sample), fitted, held)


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


def _covariances(
    problem: Problem, sample: Nodes | jax.Array, fitted: jax.Array, held: jax.Array
) -> Covariances:
    if is_by_row := isinstance(sample, Nodes):
        responses, masses = sample.responses, sample.masses(problem, fitted)
    else:
        responses, masses = sample, jnp.full((len(sample), 1), 1 / len(sample))
    totals = masses.sum(axis=0)
    masses = jnp.where(masses > _NEGLIGIBLE, masses / totals, 0.0)

    def expand(free: jax.Array, response: jax.Array) -> tuple[jax.Array, jax.Array]:
        def terms(free: jax.Array) -> tuple[jax.Array, jax.Array]:
            each = problem.terms(free, response)
            return (each, each) if is_by_row else (each.sum()[None],) * 2

        return jax.jacfwd(terms, has_aux=True)(free)

    def add(sums: list[jax.Array], block: tuple[jax.Array, jax.Array]) -> tuple[list[jax.Array], None]:
        mass = block[1][..., None]
        (left, height), (score, held_height) = (
            jax.vmap(expand, (None, 0))(x, block[0]) for x in (fitted, held)
        )
        right = jnp.concatenate([score, (height - held_height)[..., None]], axis=-1)
        left, right = (jnp.where(mass > 0, x, 0.0) for x in (left, right))
        change = jnp.abs(mass * right[..., -1:])
        parts = [jnp.einsum("kni,knj->ij", mass * left, right), (mass * left).sum(0), (mass * right).sum(0)]
        parts += [change.sum(), jnp.sum(change * (mass < _FAR_OUT))]
        return [total + part for total, part in zip(sums, parts, strict=True)], None

    (count, rows), size = masses.shape, len(fitted)
    most = max(1, _NUMBERS_AT_ONCE // (responses[0].size * size))
    at_once = max(k for k in range(1, min(count, most) + 1) if count % k == 0)
    blocks = jax.tree.map(lambda x: x.reshape(-1, at_once, *x.shape[1:]), (responses, masses))
    zeros = [jnp.zeros(shape) for shape in [(size, size + 1), (rows, size), (rows, size + 1), (), ()]]
    products, left, right, change, far_change = jax.lax.scan(add, zeros, blocks)[0]
    covariances = products - left.T @ right
    return Covariances(
        covariances[:, :-1], covariances[:, -1], jnp.abs(totals - 1).max(), far_change / change
    )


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
