"""Symmetries that no model declares: the components of a mixture that a user wrote, and an angle's turns."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, islice, product

import numpy as np

from mlejax.modelling.domains import Interval, Simplex
from mlejax.modelling.layout import Block, Layout
from mlejax.replication.contest import SAME_MAXIMUM
from mlejax.replication.fitter import Fitter
from mlejax.replication.labels import Alike
from mlejax.solving.solution import Solution, overwrite

_COMPONENTS = range(2, 7)
_MOST_ANGLES = 16
_MOST_GUESSES = 512  # for each number of components and choice of weights


def exchangeable(fitter: Fitter, point: np.ndarray) -> list[Alike]:
    """The guesses from the parameters' domains that leave a single run's log-likelihood as it is.

    `point` is in the layout's coordinates, and is no maximum, at which a tie might be an accident.
    """
    guesses = list(_guesses(fitter.problem.layout))
    if not guesses:
        return []
    turned = [each.permuted(point[None, None], np.roll(each.members, 1)[None])[0, 0] for each in guesses]
    points = fitter.problem.into_basis(np.array([point, *turned]))
    own, *others = fitter[np.zeros(len(points), int)].evaluate(points).loglik
    is_level = np.isclose(others, own, rtol=1e-11, atol=1e-11) & np.isfinite(own)
    return [each for each, holds in zip(guesses, is_level, strict=True) if holds]


def within_half_a_turn(fitter: Fitter, solution: Solution, target: np.ndarray) -> Solution:
    """With any coordinate that proves to be an angle brought nearest to `target`, which is in the layout."""
    problem = fitter.problem
    for j in problem.layout.linear[:_MOST_ANGLES] if problem.uses("cos", "sin") else ():
        points = problem.out_of_basis(solution.free).copy()
        turns = np.where(solution.is_regular, np.round((points[:, j] - target[j]) / math.tau), 0)
        if len(some := np.flatnonzero(turns)):
            points[:, j] -= math.tau * turns
            points = problem.into_basis(points[some])
            is_level = np.abs(fitter[some].evaluate(points).loglik - solution.loglik[some]) < SAME_MAXIMUM
            solution = solution._replace(free=overwrite(solution.free, some[is_level], points[is_level]))
    return solution


def _guesses(layout: Layout) -> Iterator[Alike]:
    for count in _COMPONENTS:
        for weights in [None, *(block for block in layout.blocks if _may_be_weights(block, count))]:
            kinds: dict[object, list[Block]] = {}
            for block in layout.blocks:
                if block is not weights:
                    kinds.setdefault((type(block.domain), block.free_domain.axes[0]), []).append(block)
            choices = [[*islice(_shared_out(each, count), _MOST_GUESSES), None] for each in kinds.values()]
            for choice in islice(product(*choices), _MOST_GUESSES):
                if parts := [part for part in choice if part is not None]:
                    shares = _positions([weights] if weights else [])
                    yield Alike(np.arange(count), np.hstack(parts), shares, count, is_simplex=True)


def _may_be_weights(block: Block, count: int) -> bool:
    """A single chance has the coordinate of a simplex of two."""
    domain = block.domain
    if isinstance(domain, Interval):
        return count == 2 and (domain.lower, domain.upper, len(block.indices)) == (0, 1, 1)
    return isinstance(domain, Simplex) and domain.shape == (count,)


def _shared_out(blocks: Sequence[Block], count: int) -> Iterator[np.ndarray]:
    """Ways to give each component a row of these coordinates, as for a1, b1, a2, b2 or a1, a2, b1, b2."""
    for size in range(len(blocks), 0, -1):
        for some in islice(combinations(blocks, size), _MOST_GUESSES):
            if len(positions := _positions(some)) % count == 0:
                yield positions.reshape(count, -1)
                if len(positions) > count:
                    yield positions.reshape(-1, count).T


def _positions(blocks: Sequence[Block]) -> np.ndarray:
    return np.r_[np.zeros(0, int), *(block.coordinates for block in blocks)]
