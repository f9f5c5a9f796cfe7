"""Keeping a mixture's components under their labels, where the likelihood lets them trade places."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, permutations
from typing import Any

import numpy as np
from scipy.special import log_expit

from mlejax.likelihood.problem import Problem
from mlejax.modelling.domains import Simplex
from mlejax.modelling.layout import Layout
from mlejax.modelling.model import Mixing, Model
from mlejax.replication.contest import SAME_MAXIMUM
from mlejax.replication.fitter import Fitter
from mlejax.solving.maximise import maximise
from mlejax.solving.solution import Solution, overwrite, select
from mlejax.solving.splits import positions

_MOST_PERMUTED = 5  # components; more than this trade places two at a time
_TIE = 1e-9


def relabelled(
    model: Model, fitter: Fitter, solution: Solution, target: np.ndarray, starts: np.ndarray | None = None
) -> tuple[Solution, np.ndarray]:
    """Each run's maximum, with its components under the labels that bring it nearest to `target`.

    `target` is one point in the layout's coordinates, with NaN for what it does not say. Where it leaves a
    choice, components go in increasing order of their first estimated parameter. Only a relabelling that
    keeps the log-likelihood and the constraints is taken.

    Also gives `starts`, which are the maxima themselves by default, under the new labels.
    """
    return relabelled_among(_declared(model, fitter), fitter, solution, target, starts)


def relabelled_among(
    groups: Sequence["Alike"],
    fitter: Fitter,
    solution: Solution,
    target: np.ndarray,
    starts: np.ndarray | None = None,
) -> tuple[Solution, np.ndarray]:
    """Likewise, for these groups of components."""
    starts = solution.free if starts is None else starts
    runs = np.flatnonzero(solution.is_summit)
    if not (groups and len(runs)):
        return solution, starts
    problem, old = fitter.problem, select(solution, runs)
    points = problem.out_of_basis(np.stack([old.free, starts[runs]], axis=1))
    with np.errstate(all="ignore"):
        moved, points = _nearest(groups, fitter[runs], old, points, target)
    runs, points = runs[moved], problem.into_basis(points[moved])

    # Climbing again gives all that goes with a maximum. One that ran away is diagnosed by its approach.
    for origin in range(2):
        if len(runs):
            found, old = maximise(fitter[runs], points[:, origin]), select(solution, runs)
            tolerance = 100 * _tolerance(old) + found.resolution + old.resolution
            is_same = (found.outcome == old.outcome) & (np.abs(found.loglik - old.loglik) <= tolerance)
            new = select((found, points[:, 1]), is_same)
            solution, starts = overwrite((solution, starts), runs[is_same], new)
            runs, points = runs[~is_same], points[~is_same]
    return solution, starts


def has_other_labels(model: Model, fitter: Fitter, solution: Solution, point: np.ndarray) -> bool:
    """Whether a point would be nearer to a single fit's maximum if some components traded places."""
    if not (model.mixings and np.isfinite(point).all()):
        return False
    layout_points = fitter.problem.out_of_basis(np.stack([point, solution.free[0]]))
    there = solution._replace(free=point[None])
    groups = _declared(model, fitter)
    with np.errstate(all="ignore"):
        return bool(_nearest(groups, fitter, there, layout_points[None, :1], layout_points[1])[0][0])


@dataclass(frozen=True)
class Alike:
    """Components whose estimated parameters have the same domains, and so may be exchangeable."""

    members: np.ndarray
    positions: np.ndarray  # of each one's coordinates
    weights: np.ndarray  # the positions of the mixture's
    count: int  # of all its components
    is_simplex: bool  # and not a formula's coefficients

    @classmethod
    def among(cls, model: Model, layout: Layout, mixing: Mixing) -> Iterator["Alike"]:
        kinds: dict[Any, list[int]] = {}
        for j, names in enumerate(mixing.components):
            kind = tuple(block.free_domain for block in layout.blocks if block.name in names)
            kinds.setdefault(kind, []).append(j)
        blocks = [block for block in layout.blocks if block.name == mixing.weights and block.entries is None]
        weights = positions(layout, [block.name for block in blocks])
        is_simplex = isinstance(model.params.get(mixing.weights), Simplex)
        for kind, members in kinds.items():
            if kind and len(members) > 1:
                own = np.array([positions(layout, mixing.components[j]) for j in members])
                yield cls(np.array(members), own, weights, len(mixing.components), is_simplex)

    @property
    def orders(self) -> np.ndarray:
        """The first changes nothing."""
        size = len(self.members)
        if size <= _MOST_PERMUTED:
            return np.array(list(permutations(range(size))))
        swaps = ({i: j, j: i} for i, j in [(0, 0), *combinations(range(size), 2)])
        return np.array([[swap.get(j, j) for j in range(size)] for swap in swaps])

    def sources(self, orders: np.ndarray, size: int) -> np.ndarray:
        """For each order, where each coordinate comes from, if the weights stay."""
        sources = np.tile(np.arange(size), (len(orders), 1))
        sources[:, self.positions] = self.positions[orders]
        return sources

    def permuted(self, points: np.ndarray, orders: np.ndarray) -> np.ndarray:
        """The points on the second axis, in each run's order."""
        moved = np.take_along_axis(points, self.sources(orders, points.shape[-1])[:, None], axis=-1)
        if len(self.weights):
            whole = np.tile(np.arange(self.count), (len(orders), 1))
            whole[:, self.members] = self.members[orders]
            logs = np.take_along_axis(self._log_weights(points), whole[:, None, :, None], axis=-2)
            if self.is_simplex:
                free = logs[..., :-1, :] - np.logaddexp.accumulate(logs[..., :0:-1, :], axis=-2)[..., ::-1, :]
            else:
                free = logs[..., 1:, :] - logs[..., :1, :]
            moved[..., self.weights] = free.reshape(*points.shape[:-1], -1)
        return moved

    def costs(self, points: np.ndarray, information: np.ndarray, target: np.ndarray) -> Iterator[np.ndarray]:
        """For each run and order, from what matters most: the distance, that in weights, and the disorder.

        Distances are in the components' average information, so units do not matter, and none has more say.
        """
        own, aim, orders = points[:, self.positions], target[self.positions], self.orders
        metric = information[:, self.positions[..., None], self.positions[:, None]].mean(axis=1)
        gaps = np.nan_to_num(own[:, :, None] - aim)
        distances = np.abs(np.einsum("rija,rab,rijb->rij", gaps, metric, gaps))
        labels = np.arange(len(self.members))
        yield distances[:, orders, labels].sum(axis=-1)
        if self.is_simplex and len(self.weights):
            shares, aim = (np.exp(self._log_weights(x))[..., self.members, 0] for x in (points, target))
            yield np.square(np.nan_to_num(shares[:, orders] - aim)).sum(axis=-1)
        ranks = own[..., 0].argsort(axis=1, kind="stable").argsort(axis=1)
        yield np.square(ranks[:, orders] - labels).sum(axis=-1)

    def _log_weights(self, points: np.ndarray) -> np.ndarray:
        """A row for each component: the log of its weight, or its coefficients in a softmax."""
        free = points[..., self.weights].reshape(*points.shape[:-1], self.count - 1, -1)
        zero = np.zeros_like(free[..., :1, :])
        if not self.is_simplex:
            return np.concatenate([zero, free], axis=-2)
        left = np.concatenate([zero, log_expit(-free).cumsum(axis=-2)], axis=-2)
        return left + np.concatenate([log_expit(free), zero], axis=-2)


def _declared(model: Model, fitter: Fitter) -> list[Alike]:
    return [each for mixing in model.mixings for each in Alike.among(model, fitter.problem.layout, mixing)]


def _nearest(
    groups: Sequence[Alike], fitter: Fitter, solution: Solution, points: np.ndarray, target: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which runs change their labels, and `points` under the new ones. Each run's first is its maximum."""
    layout, information = fitter.problem.layout, _in_layout(fitter.problem, solution.information)
    has_moved, runs = np.zeros(len(points), bool), np.arange(len(points))[:, None, None]
    for alike in groups:
        size = len(alike.members)
        for _ in range(1 if size <= _MOST_PERMUTED else size**2):
            orders = _best_orders(
                alike, fitter, solution, points[:, :1], list(alike.costs(points[:, 0], information, target))
            )
            moves = (orders != np.arange(size)).any(axis=1)
            if not moves.any():
                break
            sources = alike.sources(orders, layout.size)
            information = information[runs, sources[..., None], sources[:, None]]
            points, has_moved = alike.permuted(points, orders), has_moved | moves
    return has_moved, points


def _best_orders(
    alike: Alike, fitter: Fitter, solution: Solution, points: np.ndarray, costs: list[np.ndarray]
) -> np.ndarray:
    """Each run's cheapest order, of those that make no difference to the fit."""
    orders, is_open = alike.orders, np.ones(costs[0].shape, bool)
    chosen, runs = np.zeros(len(points), int), np.arange(len(points))
    while len(runs):
        is_best = is_open[runs]
        for cost in costs:
            open_costs = np.where(is_best, np.nan_to_num(cost[runs]), np.inf)
            is_best &= open_costs <= open_costs.min(axis=1, keepdims=True) * (1 + _TIE)
        chosen[runs] = is_best.argmax(axis=1)
        if len(runs := runs[chosen[runs] > 0]):
            moved = fitter.problem.into_basis(alike.permuted(points[runs], orders[chosen[runs]])[:, 0])
            runs = runs[~_is_as_good(fitter[runs], select(solution, runs), moved)]
            is_open[runs, chosen[runs]] = False
    return orders[chosen]


def _is_as_good(fitter: Fitter, solution: Solution, points: np.ndarray) -> np.ndarray:
    problem = fitter.problem
    is_level = np.abs(fitter.logliks(points) - fitter.logliks(solution.free)) <= _tolerance(solution)
    margins, slopes, _ = fitter.margins(points)
    sizes = np.where(problem.layout.is_logarithmic, 1.0, np.abs(points))
    rounding = 1e-6 * (np.abs(slopes) * sizes[:, None]).sum(axis=-1)
    return is_level & (problem.conditions.shortfall(margins) <= rounding).all(axis=1)


def _tolerance(solution: Solution) -> np.ndarray:
    return SAME_MAXIMUM + 1e-13 * np.abs(solution.loglik)


def _in_layout(problem: Problem, information: np.ndarray) -> np.ndarray:
    change = problem.into_basis(np.eye(problem.layout.size))
    return change @ information @ change.T
