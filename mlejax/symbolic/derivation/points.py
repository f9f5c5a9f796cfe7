"""Seeded parameters and data, at which results are checked. They differ in sign and size by attempt."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import sympy

from mlejax.modelling.domains import Covariance, Domain, Integers, Interval, Simplex
from mlejax.symbolic.derivation.numerics import Values, evaluate
from mlejax.symbolic.derivation.row import Row, switches

SIGNED = 6  # from this attempt on, data with no stated domain may be negative
_MOST_LANDMARKS = 4


def parameters(row: Row, attempt: int) -> dict[sympy.Symbol, Any]:
    random = np.random.default_rng([1, attempt])
    values = dict(row.known)
    for domain, symbols in row.blocks:
        if isinstance(domain, Interval):
            values |= {symbol: _parameter(domain, symbol, attempt, random) for symbol in symbols}
        else:
            values |= dict(zip(symbols, _tied(domain, random), strict=True))
    return values


def near_landmarks(row: Row) -> Iterator[dict[sympy.Symbol, Any]]:
    """Values for one parameter, beside a large number in the formula, whose effect is unseen from afar."""
    numbers = {abs(float(number)) for number in row.density.atoms(sympy.Number)} | set(row.known.values())
    numbers |= {abs(end) for domain in row.domains.values() for end in (domain.lower, domain.upper)}
    large = sorted(number for number in numbers if 4 < number < math.inf)[-_MOST_LANDMARKS:]
    for domain, symbols in row.blocks:
        for symbol, number, sign in product(symbols[:_MOST_LANDMARKS], large, (1, -1)):
            value = sign * (number - 0.6)
            if (
                isinstance(domain, Interval)
                and domain.contains(value)
                and (value > 0 or not symbol.is_positive)
            ):
                yield {symbol: value}


def data(row: Row, attempt: int, size: int | None = None) -> dict[sympy.Symbol, Any]:
    """One row, or `size` of them. Some may be impossible, as more successes than trials are."""
    random = np.random.default_rng([2, attempt])
    counts = {s for node in row.density.atoms(sympy.loggamma) for s in node.free_symbols}
    values = {}
    for symbol in row.data:
        domain, marks = row.domains.get(symbol), _marks(row, symbol)
        if isinstance(domain, Integers):
            lower = domain.lower if math.isfinite(domain.lower) else min(-3, domain.upper - 6)
            upper = domain.upper if domain.upper - lower < 30 else lower + 7
            value = _among(np.arange(lower, upper + 1), attempt, size, random)
        elif domain:
            value = _spread(domain, attempt, size, random)
        elif marks and symbol in row.covariates:  # so that each branch is taken
            cases = sorted({0, 1, *marks} | {mark + side for mark in marks for side in (-1, 1)})
            value = _among(np.array(cases, float), attempt, size, random)
        elif size and symbol in row.covariates and attempt % 4 == 1:  # it may be a number of trials
            value = random.integers(8, 20, size)
        elif symbol in counts:
            value = random.integers(0 if symbol in row.responses else 4, 10, size)
        else:
            is_signed = attempt >= SIGNED and not symbol.is_positive
            whole = Interval(-math.inf if is_signed else 0, math.inf)
            is_share = (random.random() < 0.5) if symbol in row.covariates else attempt % 3 == 2
            value = _spread(Interval(0, 1) if is_share and not is_signed else whole, attempt, size, random)
        if size and marks and symbol in row.responses and not isinstance(domain, Integers):
            value = np.where(random.random(size) < 0.3, random.choice(marks, size), value)
        values[symbol] = value
    return values


def is_doubtful(row: Row, values: Values) -> bool:
    """Whether data with no stated domain are negative, as a known variance could never be."""
    return any(
        np.any(values[symbol] < 0) for symbol in row.data if symbol in values and symbol not in row.domains
    )


def samples(row: Row, size: int, attempts: int) -> Iterator[tuple[Values, Values]]:
    """Parameters, each with up to `size` rows of data that they make possible."""
    for attempt in range(attempts):
        params, rows = parameters(row, attempt), data(row, attempt, 4 * size)
        possible = np.flatnonzero(np.isfinite(evaluate(row.density, params | rows)))[:size]
        if len(possible):
            yield params, {symbol: column[possible] for symbol, column in rows.items()}


def in_domain(row: Row, values: Values) -> np.ndarray:
    """For parameters that are vectors of one length, which of their entries make a valid point."""
    verdicts = []
    for domain, symbols in row.blocks:
        scalars = np.array([values[symbol] for symbol in symbols])
        is_finite = np.isfinite(scalars).all(axis=0)
        inside = domain.contains(np.moveaxis(domain.from_scalars(np.where(is_finite, scalars, 0)), -1, 0))
        verdicts.append(is_finite & inside.reshape(len(is_finite), -1).all(axis=1))
    return np.all(verdicts, axis=0)


def _marks(row: Row, symbol: sympy.Symbol) -> list[float]:
    """The numbers that the formula compares a column with."""
    lines = (switch.as_poly(symbol) for switch in switches(row.density) if switch.free_symbols == {symbol})
    return sorted({float(-line.TC() / line.LC()) for line in lines if line and line.degree() == 1})


def _parameter(domain: Interval, symbol: sympy.Symbol, attempt: int, random: np.random.Generator) -> float:
    lower, upper = max(domain.lower, 0) if symbol.is_positive else domain.lower, domain.upper
    # Moderate values keep quadrature easy. A shape is tried on both sides of 1, where forms often change.
    distance = random.uniform(0.6, 0.95) if attempt % 3 == 1 else random.uniform(1.2, 3)
    if upper - lower < 20 or (upper - lower < math.inf and (lower > 1 or upper < -1)):
        return lower + (upper - lower) * random.uniform(0.15, 0.85)
    if lower >= -1:
        return lower + distance
    if upper <= 1:
        return upper - distance
    return random.uniform(0.2, 0.9) * random.choice([-1, 1])


def _tied(domain: Domain, random: np.random.Generator) -> np.ndarray:
    size = domain.shape[0]
    if isinstance(domain, Covariance):
        factor = random.uniform(-0.7, 0.7, domain.shape)
        return domain.to_scalars(factor @ factor.T + np.eye(size))
    gaps = random.uniform(0.5, 1.5, size)
    return gaps / gaps.sum() if isinstance(domain, Simplex) else np.cumsum(gaps) - size / 2


def _among(cases: np.ndarray, attempt: int, size: int | None, random: np.random.Generator) -> Any:
    if size:
        return random.choice(cases, size, p=random.dirichlet(np.full(len(cases), 5)))
    return cases[attempt % len(cases)] if attempt < SIGNED else random.choice(cases)


def _spread(domain: Interval, attempt: int, size: int | None, random: np.random.Generator) -> Any:
    # A whole sample is given a centre and a scale of its own. A single row stays moderate.
    centre, scale = (random.normal(0, 1), math.exp(random.normal(-0.3, 0.5))) if size else (0, 0.5)
    free = centre + scale * random.normal(size=size)
    match math.isfinite(domain.lower), math.isfinite(domain.upper):
        case True, True:
            return domain.lower + (domain.upper - domain.lower) / (1 + np.exp(-free))
        case True, False:
            return domain.lower + np.exp(free)
        case False, True:
            return domain.upper - np.exp(free)
    return free
