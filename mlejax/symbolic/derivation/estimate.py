"""The maximum-likelihood estimate in closed form: a root of the score equations that proves a maximum."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import sympy

from mlejax.errors import listing
from mlejax.symbolic.derivation import points
from mlejax.symbolic.derivation.derivatives import slope
from mlejax.symbolic.derivation.expectation import draws
from mlejax.symbolic.derivation.numerics import Values, evaluate, evaluate_all
from mlejax.symbolic.derivation.row import NotFound, Row, switches
from mlejax.symbolic.derivation.statistics import Factorisation
from mlejax.symbolic.derivation.tidying import factored, tidy

Root = dict[sympy.Symbol, sympy.Expr]

_ELEMENTARY = (sympy.exp, sympy.log, sympy.sin, sympy.cos, sympy.sinh, sympy.cosh, sympy.tanh)
_MOST_TIED = 4
_NO_SOLUTION = "No closed-form solution of the score equations was found"


@dataclass(frozen=True)
class Estimate:
    values: Root  # in terms of the sums
    sums: dict[sympy.Symbol, sympy.Expr]  # the function of a row that each adds up, which is 1 for the count


class _Verdict(Enum):
    OUTSIDE = auto()  # of the domain, or not real
    NO_MAXIMUM = auto()
    LOCAL = auto()
    HIGHEST = auto()


def estimate(row: Row, parts: Factorisation, varying: Collection[sympy.Symbol]) -> Estimate:
    if parts.tangled != 0:
        raise NotFound(f"{_NO_SOLUTION}: they do not reduce to sums of the covariates.")
    count = sympy.Dummy("n", positive=True)
    sums, total = {count: sympy.S.One}, count * parts.constant
    for k, (function, eta) in enumerate(parts.statistics.items()):
        symbol = sympy.Dummy(f"s{k:04}", real=True)
        sums[symbol] = function
        total += symbol * eta
    if any(switch.has(*row.params) for switch in switches(total)):
        raise NotFound("None was found: the log-likelihood has a kink, where a maximum need not be a root.")
    equations = [slope(total, symbol) for symbol in row.free]
    curvature = [slope(equation, symbol) for equation in equations for symbol in row.free]
    equations = _by_statistic(equations, list(sums)[1:])
    if all(sum(map(equation.has, row.free)) > _MOST_TIED for equation in equations):
        raise NotFound(
            f"None was sought, as every score equation holds more than {_MOST_TIED} parameters, and their "
            "solution would fill pages."
        )
    roots = [_completed(row, root) for root in _roots(equations, row.free)]

    verdicts: list[list[_Verdict]] = [[] for _ in roots]
    for rows in _samples(row, varying) if roots else ():
        totals = evaluate_all(sums.values(), {**row.known, **rows}).sum(axis=-1)
        first = {symbol: column[0] for symbol, column in rows.items()}
        summary = row.known | first | dict(zip(sums, totals, strict=True))
        for root, found in zip(roots, verdicts, strict=True):
            verdict = _judge(row, root, curvature, summary, rows)
            is_excused = verdict is _Verdict.NO_MAXIMUM and points.is_doubtful(row, rows)
            if verdict is not _Verdict.OUTSIDE and not is_excused:
                found.append(verdict)

    maxima = [k for k, found in enumerate(verdicts) if _Verdict.LOCAL in found or _Verdict.HIGHEST in found]
    if len(maxima) > 1:
        raise NotFound("No single formula was found, as the likelihood can have several maxima.")
    if maxima and len(verdicts[maxima[0]]) >= 3 and set(verdicts[maxima[0]]) == {_Verdict.HIGHEST}:
        return Estimate(roots[maxima[0]], sums)
    if len(parts.statistics) < len(row.free):
        raise NotFound(
            "None was found: with more parameters than sufficient statistics, they are not identified."
        )
    raise NotFound("None is shown, as no root of the score equations was confirmed as the maximum.")


def _samples(row: Row, varying: Collection[sympy.Symbol]) -> Iterator[Values]:
    """Arbitrary data, and data like the model's own, without which a narrow domain would be missed."""
    size = 30 + 5 * len(row.params)
    for attempt, (params, sample) in enumerate(points.samples(row, size, attempts=24)):
        rows = {
            s: column if s in varying else np.full_like(column, column[0]) for s, column in sample.items()
        }
        if attempt % 3 == 0:
            covariates = {symbol: rows[symbol][0] for symbol in row.covariates}
            drawn = draws(row, {**params, **covariates}, len(next(iter(rows.values()))))
            if drawn is not None:
                rows[row.responses[0]] = drawn
        possible = np.isfinite(evaluate(row.density, {**params, **rows}))
        if possible.sum() > 2 * len(row.params):
            yield {symbol: column[possible] for symbol, column in rows.items()}


def _by_statistic(equations: list[sympy.Expr], sums: list[sympy.Symbol]) -> list[sympy.Expr]:
    """In a full exponential family, the equations say that each sum is its expectation, which is simpler."""
    if len(sums) != len(equations) or len(sums) < 3 or not all(e.is_rational_function() for e in equations):
        return equations
    for solution in sympy.linsolve(equations, sums):
        if not solution.has(*sums):
            return [total - mean for total, mean in zip(sums, solution, strict=True)]
    return equations


def _roots(equations: list[sympy.Expr], unknowns: list[sympy.Symbol]) -> Iterator[Root]:
    """Solves the easiest equation for one unknown, and puts that into the others."""
    if not unknowns:
        yield {}
        return
    equations = [_cleared(equation, unknowns) for equation in equations]
    if not all(equation.has(*unknowns) for equation in equations):  # no root, or a ridge of them
        return
    choices = [
        (_difficulty(equation, unknown), sum(map(equation.has, unknowns)), j, k)
        for j, equation in enumerate(equations)
        for k, unknown in enumerate(unknowns)
        if equation.has(unknown)
    ]
    difficulty, _, j, k = min(choices)
    equation, unknown = equations[j], unknowns[k]
    if difficulty == 1:
        leading, rest = equation.as_poly(unknown).all_coeffs()
        values = [-rest / leading]
    else:
        values = _solved(equation, unknown) if difficulty < 4 else []
    if not values:
        culprits = listing(sorted({type(node).__name__ for node in _special(equation, unknown)}))
        cause = f": a parameter is inside {culprits.replace('polygamma', 'digamma')}" if culprits else ""
        raise NotFound(f"{_NO_SOLUTION}{cause}.")
    for value in values:
        others = [other.xreplace({unknown: value}) for other in equations[:j] + equations[j + 1 :]]
        for root in _roots(others, unknowns[:k] + unknowns[k + 1 :]):
            yield root | {unknown: value.xreplace(root)}


def _cleared(equation: sympy.Expr, unknowns: list[sympy.Symbol]) -> sympy.Expr:
    """The equation without its denominator, or factors that cannot be zero for data in general."""
    numerator = factored(equation).as_numer_denom()[0]
    if numerator == 0:
        return numerator
    bases = (f.base if f.is_Pow and f.exp.is_Integer else f for f in sympy.Mul.make_args(numerator))
    return sympy.Mul(*(base for base in bases if base.has(*unknowns) and base.is_zero is not False))


def _difficulty(equation: sympy.Expr, unknown: sympy.Symbol) -> int:
    """1 if linear, 2 if quadratic, 3 if worth trying, and 4 if not."""
    polynomial = equation.as_poly(unknown)
    if polynomial is not None:
        return min(polynomial.degree(), 3)
    return 4 if _special(equation, unknown) else 3


def _special(equation: sympy.Expr, unknown: sympy.Symbol) -> list[sympy.Expr]:
    nodes = equation.atoms(sympy.Function, sympy.Sum, sympy.Integral)
    return [node for node in nodes if node.has(unknown) and not isinstance(node, _ELEMENTARY)]


def _solved(equation: sympy.Expr, unknown: sympy.Symbol) -> list[sympy.Expr]:
    try:
        return sympy.solve(equation, unknown, check=False, simplify=False, cubics=False, quartics=False)
    except NotImplementedError:
        return []


def _completed(row: Row, root: Root) -> Root:
    root = root | {symbol: tie.xreplace(root) for symbol, tie in row.ties.items()}
    return {symbol: _readable(root[symbol], row) for symbol in row.params}


def _readable(value: sympy.Expr, row: Row) -> sympy.Expr:
    """Tidies from the inside out, since substitution leaves fractions within roots and logs."""

    def inside(node: sympy.Expr) -> sympy.Expr:
        return node.func(_one_fraction(node.args[0]), *node.args[1:])

    value = value.replace(lambda n: isinstance(n, sympy.log) or (n.is_Pow and not n.exp.is_Integer), inside)
    value = tidy(_one_fraction(value), row)
    powers = [factor.as_base_exp() for factor in sympy.Mul.make_args(value)]
    roots = [base for base, power in powers if power.is_Rational and power.q == 2]
    if roots and all(base in roots or base.is_positive for base, _ in powers):
        # One root over the whole, which sympy would split into sqrt(2)*sqrt(s)/(2*sqrt(n)).
        return sympy.Pow(tidy(_one_fraction(value**2), row), sympy.S.Half, evaluate=False)
    return value


def _one_fraction(value: sympy.Expr) -> sympy.Expr:
    """Factored, with signs turned so that n - sum(x) is not left as -(sum(x) - n)."""
    value = factored(value)
    if value.could_extract_minus_sign() and value.is_Mul:
        for factor in sorted(value.args, key=lambda factor: factor.is_Pow):
            base, power = factor.as_base_exp()
            if base.is_Add and power in (1, -1):
                return sympy.Mul(-1, *(other for other in value.args if other != factor)) * (-base) ** power
    return value


def _judge(row: Row, root: Root, curvature: list[sympy.Expr], summary: Values, rows: Values) -> _Verdict:
    """Compares a root with rivals near and far, on the likelihood of the formula as it was written."""
    values = dict(zip(root, evaluate_all(root.values(), summary), strict=True))
    if not np.isfinite(list(values.values())).all():
        return _Verdict.OUTSIDE
    random = np.random.default_rng(3)
    steps = np.concatenate([[0], np.geomspace(1e-5, 30, 400)])
    rivals = {
        s: values[s] + steps * (0.1 + abs(values[s])) * random.normal(size=len(steps)) for s in row.free
    }
    rivals |= {symbol: evaluate(tie, rivals) for symbol, tie in row.ties.items()}
    grid = {symbol: column[:, None] for symbol, column in rivals.items()}
    terms = evaluate(row.density, {**row.known, **rows, **grid})
    is_valid = points.in_domain(row, rivals) & np.isfinite(terms).all(axis=1)
    if not is_valid[0]:
        return _Verdict.OUTSIDE
    hessian = evaluate_all(curvature, {**summary, **values}).reshape(len(row.free), -1)
    if not np.isfinite(hessian).all():  # at an edge of the domain
        return _Verdict.OUTSIDE
    if np.linalg.eigvalsh(hessian)[-1] >= 0:
        return _Verdict.NO_MAXIMUM
    gains = (terms[is_valid] - terms[0]).sum(axis=1)
    return _Verdict.HIGHEST if gains.max() <= 1e-11 * np.abs(terms[0]).sum() else _Verdict.LOCAL
