"""Covariances of scores and log-likelihoods at two points, over the data that the first would give."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.inference.links import link, link_slope, unlink
from mlejax.likelihood.problem import Problem
from mlejax.replication.batches import Plan, over_items
from mlejax.simulation.nodes import Nodes, normal_scores
from mlejax.solving.control import choose
from mlejax.tracing.program import Array

_NEGLIGIBLE, _FAR_OUT = 1e-13, 1e-6  # a node's probability
_ASTRAY, _MOST_MOVES = 2e-4, 6
_NUMBERS_AT_ONCE = 2**17


class Covariances(NamedTuple):
    scores: Array  # of the first point's with the second's
    heights: Array  # of the first point's score with the fall in the log-likelihood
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


def _covariances(
    problem: Problem, sample: Nodes | jax.Array, fitted: jax.Array, held: jax.Array
) -> Covariances:
    if is_by_row := isinstance(sample, Nodes):
        responses, masses = _following(sample, problem, fitted)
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


def _following(nodes: Nodes, problem: Problem, free: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The nodes and their masses. A row's that have lost any are shifted and stretched onto its density."""
    masses = nodes.masses(problem, free)
    if nodes.ends is None:
        return nodes.responses, masses
    ends, linked = nodes.ends, link(nodes.responses, *nodes.ends, jnp)
    centre, spread = _location_and_scale(linked, np.exp(-(normal_scores(len(masses))[:, None] ** 2) / 2))
    standard = (linked - centre) / spread
    log_widths = nodes.log_widths + jnp.log(link_slope(nodes.responses, *ends, jnp) / spread)

    def is_astray(masses: jax.Array) -> jax.Array:
        return jnp.abs(masses.sum(axis=0) - 1) > _ASTRAY

    def follow(state: tuple[Any, ...]) -> tuple[Any, ...]:
        moves, last_scale, x, masses = state
        location, scale = _location_and_scale(link(x, *ends, jnp), masses)
        scale = jnp.maximum(scale, last_scale / 2)  # a density that is out of reach has one node's mass
        x = unlink(location + scale * standard, *ends, jnp)
        moved = Nodes(x, log_widths + jnp.log(scale / link_slope(x, *ends, jnp))).masses(problem, free)
        return moves + 1, *choose(is_astray(masses), (scale, x, moved), state[1:])

    def goes_on(state: tuple[Any, ...]) -> jax.Array:
        return (state[0] < _MOST_MOVES) & is_astray(state[-1]).any()

    return jax.lax.while_loop(goes_on, follow, (0, spread, nodes.responses, masses))[2:]


def _location_and_scale(x: jax.Array, masses: Array) -> tuple[jax.Array, jax.Array]:
    """Trimmed L-moments, which even a Cauchy has."""
    masses = masses / masses.sum(axis=0)
    below = np.tri(len(x)) @ masses - masses / 2
    weights = masses * below * (1 - below)
    location = jnp.sum(weights * x, axis=0) / weights.sum(axis=0)
    return location, jnp.sum(weights * (below - 0.5) * (x - location), axis=0)
