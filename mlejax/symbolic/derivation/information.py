"""The expected Fisher information of one row. Each method only proposes, and quadrature decides."""

import math
from collections.abc import Iterator

import numpy as np
import sympy
from sympy import ImmutableMatrix as Matrix

from mlejax.modelling.domains import Interval
from mlejax.symbolic.derivation import pivots
from mlejax.symbolic.derivation.derivatives import symmetric
from mlejax.symbolic.derivation.expectation import NEEDS_SUPPORT, Measurement, Support, measure
from mlejax.symbolic.derivation.numerics import Values, evaluate_all
from mlejax.symbolic.derivation.row import NotFound, Row
from mlejax.symbolic.derivation.separation import separate
from mlejax.symbolic.derivation.tidying import tidy

_NO_CLOSED_FORM = 'No closed form was found. fit.information("expected") computes it numerically.'
_FEW = 12  # values of a count that are summed one by one


def information(row: Row, score: Matrix, hessian: Matrix) -> Matrix:
    if row.ties:
        raise NotFound(
            "It is not defined for every weight of a simplex at once, as they cannot vary one at a time. "
            "Write the last weight as 1 minus the others."
        )
    support, measurements = measure(row, score)
    for candidate in _candidates(row, score, hessian, support, measurements):
        if all(measurement.confirms(candidate) for measurement in measurements):
            upper = {(j, k): candidate[j, k] for j in range(len(score)) for k in range(j, len(score))}
            tidied = symmetric({pair: tidy(entry, row, effort=600) for pair, entry in upper.items()})
            return tidied if all(measurement.confirms(tidied) for measurement in measurements) else candidate
    raise NotFound(_NO_CLOSED_FORM)


def _candidates(
    row: Row, score: Matrix, hessian: Matrix, support: Support, measurements: list[Measurement]
) -> Iterator[Matrix]:
    by_identities, unknown = _by_group(row, score, hessian, measurements[0].point)
    if not unknown:
        yield by_identities
    # The identities hold on any support. A guessed one serves further only if all the mass is there.
    is_normalised = all(abs(measurement.mass - 1) < 1e-6 for measurement in measurements)
    if row.responses[0] not in row.domains and not is_normalised:
        raise NotFound(NEEDS_SUPPORT)
    if isinstance(support, Interval):
        yield from pivots.variances(row, score)
    if _is_mixture(row):  # sympy would use up the time
        return
    mass = sympy.S.One if is_normalised else _integral(row, sympy.S.One, support)
    if unknown:
        yield by_identities.xreplace({m: _integral(row, f, support) / mass for m, f in unknown.items()})
    # At a kink, the Hessian misses some of the information.
    yield (score * score.T).applyfunc(lambda entry: _integral(row, entry, support) / mass)


def _is_mixture(row: Row) -> bool:
    sums = (sympy.Add.make_args(node.args[0]) for node in row.body.atoms(sympy.log))
    return any(sum(term.has(*row.responses) and term.has(sympy.exp) for term in terms) > 1 for terms in sums)


def _by_group(
    row: Row, score: Matrix, hessian: Matrix, point: Values
) -> tuple[Matrix, dict[sympy.Symbol, sympy.Expr]]:
    """Takes each group of a parameter such as mu[group] in turn, as its identities are its own."""
    column = next((c for c in row.levels if c in row.covariates and score.has(c)), None)
    if column is None:
        return _by_identities(row, score, hessian, point)
    total = sympy.zeros(*hessian.shape)
    unknown: dict[sympy.Symbol, sympy.Expr] = {}
    for code in row.levels[column]:
        case = {column: sympy.Integer(code)}
        result, left = _by_group(row, score.xreplace(case), hessian.xreplace(case), point)
        total += sympy.KroneckerDelta(column, code) * result.applyfunc(lambda entry: tidy(entry, row))
        unknown |= left
    return Matrix(total), unknown


def _by_identities(
    row: Row, score: Matrix, hessian: Matrix, point: Values
) -> tuple[Matrix, dict[sympy.Symbol, sympy.Expr]]:
    """Minus the mean Hessian, in the means that E[score] = 0 leaves unknown, and the functions they are of.

    In a full exponential family or a row of a generalised linear model, none is left.
    """
    means = {sympy.S.One: sympy.S.One}

    def expected(entry: sympy.Expr) -> sympy.Expr:
        terms = separate(entry, row.responses)
        return sympy.Add(*(means.setdefault(f, sympy.Dummy()) * terms[f] for f in sympy.ordered(terms)))

    equations = [expected(entry) for entry in score]
    symbols = list(means.values())[1:]
    result = -hessian.applyfunc(expected)
    if symbols and result.has(*symbols):
        slopes = Matrix([[equation.diff(symbol) for symbol in symbols] for equation in equations])
        rest = Matrix(equations).xreplace(dict.fromkeys(symbols, sympy.S.Zero))
        # Ranks are found from numbers, since sympy cannot always tell whether an expression is zero.
        numbers = np.nan_to_num(evaluate_all(slopes, point).reshape(slopes.shape), posinf=0, neginf=0)
        rows = _independent(numbers)
        columns = _independent(numbers[rows].T)
        if rows:
            rest += slopes * Matrix([0 if k in columns else symbol for k, symbol in enumerate(symbols)])
            square = slopes.extract(rows, columns)
            solved = -square.adjugate() * rest.extract(rows, [0]) / square.det(method="berkowitz")
            values = {
                symbols[k]: tidy(value, row, effort=600) for k, value in zip(columns, solved, strict=True)
            }
            result = result.xreplace(values)
    if result.has(*list(means.values())[1:]):
        result = result.applyfunc(lambda entry: tidy(entry, row))
    return result, {mean: function for function, mean in means.items() if mean != 1 and result.has(mean)}


def _independent(vectors: np.ndarray) -> list[int]:
    chosen: list[int] = []
    for k in range(len(vectors)):
        if np.linalg.matrix_rank(vectors[[*chosen, k]], rtol=1e-10) > len(chosen):
            chosen.append(k)
    return chosen


def _integral(row: Row, function: sympy.Expr, support: Support) -> sympy.Expr:
    """The integral or sum of the function times the density, by sympy."""
    [response] = row.responses
    integrand = function * sympy.exp(row.density).replace(sympy.loggamma, lambda z: sympy.log(sympy.gamma(z)))
    ends = [
        sympy.nsimplify(end, [sympy.pi]) if math.isfinite(end) else sympy.Float(end)
        for end in (support.lower, support.upper)
    ]
    if isinstance(support, Interval):
        result = sympy.integrate(sympy.powsimp(sympy.expand_power_exp(integrand)), (response, *ends))
    elif support.upper - support.lower < _FEW:
        result = sympy.Add(
            *(integrand.xreplace({response: sympy.Integer(k)}) for k in range(ends[0], ends[1] + 1))
        )
    else:
        count = sympy.Dummy(integer=True, nonnegative=support.lower >= 0 or None)
        result = sympy.summation(integrand.xreplace({response: count}), (count, *ends))
    # A result in cases could be wrong in a case that no check reaches.
    if result.has(sympy.Integral, sympy.Sum, sympy.Piecewise, sympy.meijerg, sympy.hyper, sympy.I):
        raise NotFound(_NO_CLOSED_FORM)
    return result
