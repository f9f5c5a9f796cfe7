"""A traced log-density, seen as one density of the response for each row."""

import heapq
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.likelihood.problem import Problem
from mlejax.modelling.domains import Integers, Interval
from mlejax.modelling.independence import rows_are_independent, same_terms
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model
from mlejax.tracing.jaxprs import own_function
from mlejax.variates.moments import Function
from mlejax.variates.quadrature import LOG_INTEGRAL
from mlejax.variates.survey import Densities

_POINTS_PER_CALL = 2**13
_MOST_LANDMARKS = 48
_PROBES_KEPT = 8

Slots = dict[int, jax.Array]


@dataclass(frozen=True)
class RowDensities:
    """The density is only ever run on whole columns, so `x - x.mean()` and closed-over arrays stay right."""

    problem: Problem
    params: Values
    rows: int
    support: Interval | Integers

    @cached_property
    def settled(self) -> Slots:
        """Integrals that the response does not change, such as a normalising constant, found just once."""
        slots = _settled_slots(self.problem)
        return _settle(self.problem, self.params, self.rows, slots) if slots else {}

    def terms(self, responses: np.ndarray) -> np.ndarray:
        """The log-density terms for each of several responses, with -inf where there is no number."""
        size = max(1, _POINTS_PER_CALL // self.rows)
        padded = np.resize(responses, (math.ceil(len(responses) / size), size, self.rows))
        parts = [_terms(self.problem, self.params, self.settled, part) for part in padded]
        terms = np.concatenate([responses[:0], *parts])[: len(responses)]
        return np.where(terms < np.inf, terms, -np.inf)

    def landmarks(self, rows: np.ndarray) -> np.ndarray:
        """For each of these rows, the numbers that the density combines with the response, such as a mean."""
        columns = [np.zeros((len(rows), 1))]
        for value in map(np.asarray, _partners(self.problem, self.params, self.settled, self.rows)):
            if value.shape[:1] == (self.rows,):
                columns.append(value[rows].reshape(len(rows), -1)[:, :_MOST_LANDMARKS])
            else:
                columns.append(np.tile(value.ravel()[:_MOST_LANDMARKS], (len(rows), 1)))
        landmarks = np.hstack(columns)[:, :_MOST_LANDMARKS]
        return np.where(np.isfinite(landmarks), landmarks, 0.0)

    def probes(self) -> Iterator[tuple[float, np.ndarray]]:
        """Values to give every row at once, some of them likely to have a density, each with its terms."""
        usual, first_row = (
            np.array([0.0, 0.37, 1.0, 2.3, 7.0, 61.0, 1e3, 1e6]),
            self.landmarks(np.zeros(1, int))[0],
        )
        near = [
            first_row,
            first_row * 1.01,
            usual,
            -usual,
            self.support.lower + usual,
            self.support.upper - usual,
        ]
        values = np.unique(
            np.round(np.hstack(near)) if isinstance(self.support, Integers) else np.hstack(near)
        )
        for value in values[self.support.contains(values) & (np.abs(values) < 1e15)]:
            yield value, self.terms(np.full((1, self.rows), value))[0]

    def likely_probes(self) -> tuple[np.ndarray, np.ndarray]:
        """The few probes that have the highest terms, and those terms."""
        values, terms = zip(
            *heapq.nlargest(_PROBES_KEPT, self.probes(), key=lambda probe: probe[1].max()), strict=True
        )
        return np.array(values), np.array(terms)

    def classes(self, probe_terms: np.ndarray) -> np.ndarray:
        """A number for each row, shared by rows that have one density."""
        examples, classes = np.zeros(1, int), np.zeros(self.rows, int)
        if columns := [
            np.asarray(x).reshape(self.rows, -1) for x in self.problem.covariates.values() if x.ndim
        ]:
            covariates = np.ascontiguousarray(np.hstack(columns))
            as_bytes = covariates.view(f"V{covariates.shape[1] * covariates.itemsize}").ravel()
            _, examples, classes = np.unique(as_bytes, return_index=True, return_inverse=True)
        # Equal covariates are not enough where the density closes over a column, or uses a row's position.
        return classes if same_terms(probe_terms, probe_terms[:, examples[classes]]) else np.arange(self.rows)

    def are_independent(self, first: Any, second: Any) -> bool:
        """Whether each term ignores the other rows' responses, when these two are mixed at random."""
        first, second = (np.broadcast_to(response, self.rows) for response in (first, second))
        return rows_are_independent(lambda response: self.terms(response[None])[0], first, second)

    def densities(self, classes: np.ndarray) -> Densities:
        """One density for each class."""
        deal = _dealer(classes)

        def log_density(which: np.ndarray, x: np.ndarray) -> np.ndarray:
            place = deal(which)
            responses = np.full((place.max(initial=-1) // self.rows + 1, self.rows), x[0] if len(x) else 0.0)
            responses.ravel()[place] = x
            return self.terms(responses).ravel()[place]

        return Densities(
            log_density, self.support.lower, self.support.upper, isinstance(self.support, Integers)
        )

    def scores(self, classes: np.ndarray) -> Function:
        """The score of each class's density. Only one call's worth of unwanted rows is held at a time."""
        deal, size = _dealer(classes), len(self.problem.layout.names)
        slots = tuple(self.settled)
        slopes = _settled_slopes(self.problem, self.params, self.rows, slots) if slots else {}
        per_call = max(1, _POINTS_PER_CALL // self.rows) * self.rows

        def score(which: np.ndarray, x: np.ndarray) -> np.ndarray:
            call, place = np.divmod(deal(which), per_call)
            scores, order = np.empty((len(x), size)), np.argsort(call, kind="stable")
            for points in filter(len, np.split(order, np.cumsum(np.bincount(call)))):
                responses = np.full(per_call, x[0])
                responses[place[points]] = x[points]
                found = _scores(
                    self.problem, self.params, self.settled, slopes, responses.reshape(-1, self.rows)
                )
                scores[points] = np.asarray(found).reshape(-1, size)[place[points]]
            return scores

        return score


def row_densities(model: Model, problem: Problem, rows: int, params: Values) -> RowDensities | None:
    """None unless the response is one number for each row, with a support and a term of its own."""
    support = model.support
    is_scalar = isinstance(support, Integers) or (isinstance(support, Interval) and not support.shape)
    if not is_scalar or model.observation or problem.density.result_types.shape != (rows,):
        return None
    assert isinstance(support, Integers | Interval)
    return RowDensities(problem, jax.device_put(params), rows, support)


def _dealer(classes: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Deals each class's points out over its rows, giving their places in a flat stack of responses."""
    members, counts = np.argsort(classes, kind="stable"), np.bincount(classes)
    first_member = np.cumsum(counts) - counts

    def deal(which: np.ndarray) -> np.ndarray:
        order = np.argsort(which, kind="stable")
        points = np.bincount(which, minlength=len(counts))
        turn = np.empty(len(which), int)
        turn[order] = np.arange(len(which)) - np.repeat(np.cumsum(points) - points, points)
        layer, member = np.divmod(turn, counts[which])
        return layer * len(classes) + members[first_member[which] + member]

    return deal


def _settled_slots(problem: Problem) -> tuple[int, ...]:
    graph, response = problem.density.graph, object()
    known = problem.density.inputs(problem.fixed, problem.columns(response))
    random = graph.downstream(slot for slot, value in known.items() if value is response)
    steps = (step for step in graph.steps if own_function(step) == LOG_INTEGRAL)
    return tuple(step.outputs[0] for step in steps if random.isdisjoint(step.inputs))


@partial(jax.jit, static_argnums=(2, 3))
def _settle(problem: Problem, params: Values, rows: int, slots: tuple[int, ...]) -> Slots:
    values = problem.density.graph.run(problem.density.inputs(params, problem.columns(np.zeros(rows))), slots)
    return {slot: values[slot] for slot in slots}


@partial(jax.jit, static_argnums=(2, 3))
def _settled_slopes(problem: Problem, params: Values, rows: int, slots: tuple[int, ...]) -> Slots:
    def at(scalars: jax.Array) -> Slots:
        return _settle(problem, problem.layout.with_scalars(params, scalars), rows, slots)

    return jax.jacfwd(at)(jnp.concatenate(problem.layout.scalars(params)))


def _density(problem: Problem, params: Values, settled: Slots, response: jax.Array) -> jax.Array:
    density = problem.density
    known = density.inputs(params, problem.columns(response)) | settled
    return density.result(density.graph.run(known, density.graph.outputs))


_terms = jax.jit(jax.vmap(_density, (None, None, None, 0)))


@jax.jit
def _scores(
    problem: Problem, params: Values, settled: Slots, slopes: Slots, responses: jax.Array
) -> jax.Array:
    """In forward mode, which keeps a NaN in its own row."""
    here = jnp.concatenate(problem.layout.scalars(params))

    def terms(scalars: jax.Array, response: jax.Array) -> jax.Array:
        moved = {slot: value + slopes[slot] @ (scalars - here) for slot, value in settled.items()}
        return _density(problem, problem.layout.with_scalars(params, scalars), moved, response)

    return jax.vmap(jax.jacfwd(terms), (None, 0))(here, responses)


@partial(jax.jit, static_argnames="rows")
def _partners(problem: Problem, params: Values, settled: Slots, rows: int) -> list[jax.Array]:
    response = np.zeros(rows)
    graph, known = problem.density.graph, problem.density.inputs(params, problem.columns(response)) | settled
    random = graph.downstream(slot for slot, value in known.items() if value is response)
    partners = {
        slot for step in graph.steps if not random.isdisjoint(step.inputs) for slot in step.inputs
    } - random
    wanted = sorted(slot for slot in partners if graph.types[slot].dtype == float)
    values = graph.run(known, wanted)
    return [values[slot] for slot in wanted]
