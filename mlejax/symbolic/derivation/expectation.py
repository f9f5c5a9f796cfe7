"""Numerical expectations under a row's density, which say whether it has an information, and its value."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import sympy

from mlejax.modelling.domains import Integers, Interval
from mlejax.symbolic.derivation import points
from mlejax.symbolic.derivation.numerics import Values, evaluate, evaluate_all, nodes
from mlejax.symbolic.derivation.row import MOVING_SUPPORT, NotFound, Row, switches

Support = Interval | Integers

_TOLERANCE = 1e-7
_COUNTS = 20_000
_USUAL: list[Support] = [
    *(Interval(*ends) for ends in [(-math.inf, math.inf), (0, math.inf), (0, 1), (1, math.inf)]),
    Interval(-math.pi, math.pi),
    *(Integers(*ends) for ends in [(0, 1), (0, math.inf), (1, math.inf)]),
]
NEEDS_SUPPORT = "An expectation needs the response's support: give the model one, as in support=ml.real()."


@dataclass(frozen=True)
class Measurement:
    point: Values  # of the parameters and covariates
    mass: float
    information: np.ndarray  # the variance of the score

    def confirms(self, claim: sympy.ImmutableMatrix) -> bool:
        error = evaluate_all(claim, self.point).reshape(claim.shape) - self.information
        return bool((np.abs(error) <= 10 * _TOLERANCE * _scale(self.information)).all())


def measure(row: Row, score: sympy.ImmutableMatrix) -> tuple[Support, list[Measurement]]:
    """The information at several points. With no support given, over a usual one on which it exists."""
    if not row.data:
        raise NotFound("It has no meaning here, as the formula holds no data.")
    if row.support_moves:
        raise NotFound(f"It has no meaning here, as {MOVING_SUPPORT}.")
    if len(row.responses) != 1:
        raise NotFound("It is derived only where the model names a response that is one number in each row.")
    if support := row.domains.get(row.responses[0]):
        return support, _measurements(row, score, support)
    for support in _USUAL:
        try:
            return support, _measurements(row, score, support)
        except NotFound:
            continue
    raise NotFound(NEEDS_SUPPORT)


def draws(row: Row, point: Values, size: int) -> np.ndarray | None:
    """Responses spread roughly as the density is, or None where that cannot be told."""
    support = row.domains.get(row.responses[0]) if len(row.responses) == 1 else None
    if support is None:
        return None
    with np.errstate(all="ignore"):
        x, weights, *_ = (_counts if isinstance(support, Integers) else _quadrature)(row, support, point)
        logs = evaluate(row.density, {**point, row.responses[0]: x}) + np.log(weights)
    x, logs = x[np.isfinite(logs)], logs[np.isfinite(logs)]
    if not len(x):
        return None
    shares = np.exp(logs - logs.max())
    return np.random.default_rng(4).choice(x, size, p=shares / shares.sum())


def _measurements(row: Row, score: sympy.ImmutableMatrix, support: Support) -> list[Measurement]:
    found: list[Measurement] = []
    for attempt in range(24):
        covariates = {s: value for s, value in points.data(row, attempt).items() if s in row.covariates}
        point = points.parameters(row, attempt) | covariates
        try:
            with np.errstate(all="ignore"):
                found += filter(None, [_measurement(row, score, support, point)])
        except NotFound:
            if not points.is_doubtful(row, point):
                raise
        if len(found) >= 4 and attempt >= (points.SIGNED + 3 if covariates else 4):
            return found + _at_landmarks(row, score, support, found[0].point)
    raise NotFound("None is shown, as the expectation could not be computed numerically to check one.")


def _at_landmarks(
    row: Row, score: sympy.ImmutableMatrix, support: Support, usual: Values
) -> list[Measurement]:
    with np.errstate(all="ignore"):
        found = (_measurement(row, score, support, {**usual, **move}) for move in points.near_landmarks(row))
        return list(filter(None, found))


def _measurement(
    row: Row, score: sympy.ImmutableMatrix, support: Support, point: Values
) -> Measurement | None:
    """None where the formula has no value, or the quadrature has not settled."""
    [response] = row.responses
    rule = _counts if isinstance(support, Integers) else _quadrature
    x, fine, coarse, is_far = rule(row, support, point)
    logs = evaluate(row.density, {**point, response: x})
    is_possible = np.isfinite(logs)
    if not is_possible.any():
        return None
    peak = logs[is_possible].max()
    density = np.where(is_possible, np.exp(logs - peak), 0)
    mass = density @ fine
    if density[is_far] @ fine[is_far] > 0.01 * mass:
        raise NotFound(
            f"It has no meaning here, as the density's total over {support} appears to be infinite. That "
            f"happens when the support is too wide, when {MOVING_SUPPORT}, and when a term that holds the "
            "response is left out."
        )
    counted = density * fine > 1e-40 * mass
    scores = evaluate_all(score, {**point, response: x[counted]})
    is_finite = np.isfinite(scores).all(axis=0)
    shares = [(density * weights / mass)[counted] for weights in (fine, coarse)]
    if not shares[0][~is_finite].sum() < 1e-14:
        return None
    scores = np.where(is_finite, scores, 0)
    information, rough = ((scores * share) @ scores.T for share in shares)
    if not (np.abs(information - rough) <= _TOLERANCE * _scale(information)).all():
        return None
    if (np.abs(scores @ shares[0]) > 100 * _TOLERANCE * np.sqrt(np.diag(information))).any():
        raise NotFound(
            f"It has no meaning here, as the score's mean over {support} is not zero. That happens when "
            f"{MOVING_SUPPORT}, when a term is left out of the density, and for a censored row."
        )
    return Measurement(point, mass * np.exp(peak), information)


def _scale(information: np.ndarray) -> np.ndarray:
    spread = np.sqrt(np.diag(information))
    return np.outer(spread, spread) + 1e-300


def _counts(row: Row, support: Support, point: Values) -> tuple[np.ndarray, ...]:
    """The values, their weights in a fine and a coarse rule, and which of them are far in a tail."""
    reach = np.concatenate([[0], np.geomspace(1, 1e9, 5000).round()])
    probes = np.clip(np.concatenate([reach, -reach]), support.lower, support.upper)
    logs = evaluate(row.density, {**point, row.responses[0]: probes})
    centre = probes[np.argmax(np.where(np.isfinite(logs), logs, -np.inf))]
    x = np.arange(max(support.lower, centre - _COUNTS), min(support.upper, centre + _COUNTS) + 1)
    distance = np.abs(x - centre) / _COUNTS
    return x, np.ones(len(x)), 1.0 * (distance < 0.5), distance > 0.98


def _quadrature(row: Row, support: Support, point: Values) -> tuple[np.ndarray, ...]:
    """The same for a continuous response, in pieces that end at each kink and at the mode."""
    grid, weights = nodes(support.lower, support.upper)
    cuts = {support.lower, support.upper, *_kinks(row, grid, point)}
    mode = _mode(row, grid, weights, point)
    if min(abs(mode - cut) for cut in cuts) > 1e-9 * (1 + abs(mode)) and abs(mode) < 1e12:
        cuts.add(mode)
    pieces = []
    for lower, upper in pairwise(sorted(cuts)):
        x, fine = nodes(lower, upper)
        fine = np.where((lower < x) & (x < upper), fine, 0)
        is_far = (np.abs(x) > 1e70) | (np.minimum(x - lower, upper - x) < 1e-70)
        pieces.append((x, fine, fine * 2 * (np.arange(len(x)) % 2), is_far))
    return tuple(np.concatenate(part) for part in zip(*pieces, strict=True))


def _mode(row: Row, grid: np.ndarray, weights: np.ndarray, point: Values) -> float:
    logs = np.log(weights)  # at first by mass, which a pole at an end of the support does not attract
    for _ in range(4):
        logs = logs + evaluate(row.density, {**point, row.responses[0]: grid})
        best = int(np.argmax(np.where(np.isfinite(logs), logs, -np.inf)))
        grid, logs = np.linspace(grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)], 65), np.zeros(65)
    return float(grid[32])


def _kinks(row: Row, grid: np.ndarray, point: Values) -> list[float]:
    [response] = row.responses
    edges = [node.args[0] for node in row.density.atoms(sympy.log)]
    edges += [node.base for node in row.density.atoms(sympy.Pow) if not node.exp.is_Integer]
    found = []
    for switch in {*switches(row.density), *edges}:
        if not switch.has(response) or switch.is_nonnegative:
            continue
        for kink in _roots(switch, response, grid, point):
            sides = evaluate(
                row.density, {**point, response: kink + np.array([-1e-9, 1e-9]) * (1 + abs(kink))}
            )
            if switch.has(*row.params) and np.isfinite(sides).any() and not abs(sides[0] - sides[1]) < 1e-3:
                raise NotFound(f"It has no meaning here, as {MOVING_SUPPORT}, or a jump in the density does.")
            found.append(kink)
    return found


def _roots(expression: sympy.Expr, symbol: sympy.Symbol, grid: np.ndarray, point: Values) -> list[float]:
    def crossings(x: np.ndarray) -> list[np.ndarray]:
        signs = np.sign(evaluate(expression, {**point, symbol: x}))
        x, signs = x[np.abs(signs) == 1], signs[np.abs(signs) == 1]
        return [x[k : k + 2] for k in np.flatnonzero(np.diff(signs))]

    roots = []
    for bracket in crossings(grid)[:20]:
        for _ in range(6):
            bracket = next(iter(crossings(np.linspace(bracket[0], bracket[1], 1000))), bracket)
        roots.append(float(bracket.mean()))
    return roots
