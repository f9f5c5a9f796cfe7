"""Sufficient statistics, by the factorisation theorem: the log-density as a sum of eta(params) T(data)."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import sympy

from mlejax.symbolic.derivation import points
from mlejax.symbolic.derivation.numerics import Values, evaluate_all
from mlejax.symbolic.derivation.row import MOVING_SUPPORT, NotFound, Row
from mlejax.symbolic.derivation.separation import Terms, separate
from mlejax.symbolic.derivation.tidying import tidy


class Unfactorised(NotFound):
    """The estimate fails for the same cause."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"No set of a fixed size was found, as {cause}.")
        self.cause = cause


@dataclass(frozen=True)
class Factorisation:
    """The log-density is the sum of these three, and of terms that hold no parameter."""

    statistics: Terms  # from T to eta
    constant: sympy.Expr  # the same in every row
    tangled: sympy.Expr  # in which parameters and covariates do not come apart


def factorise(row: Row, varying: Collection[sympy.Symbol]) -> Factorisation:
    """`varying` are the data that may differ between rows."""
    if not row.data:
        raise NotFound("None is given, as the formula holds no data.")
    if row.support_moves:
        raise _by_extremes(MOVING_SUPPORT)
    constant, tangled, terms = sympy.S.Zero, sympy.S.Zero, {}
    for function, coefficient in separate(row.body.xreplace(row.ties), varying).items():
        if function == 1:
            constant = coefficient
        elif not function.has(*row.params):
            terms[function] = coefficient
        elif function.has(*row.responses):
            raise Unfactorised(
                "the log-density does not separate into functions of parameters times functions of data"
            )
        else:
            tangled += function * coefficient
    result = Factorisation(_fewest(row, terms), constant, tangled)
    _check(row, result)
    return result


def _by_extremes(cause: str) -> NotFound:
    return NotFound(f"None is given, as {cause}. The extremes of the data then matter, and not only sums.")


def _fewest(row: Row, terms: Terms) -> Terms:
    """Merges statistics whose coefficients are linearly dependent, as the two logs' are in Beta(a, a)."""
    # Those with the response come first, so that the rest are of covariates alone.
    functions = sorted(sympy.ordered(terms), key=lambda function: not function.has(*row.responses))
    multiples: dict[sympy.Expr, list[sympy.Expr]] = defaultdict(lambda: [sympy.S.Zero] * len(functions))
    for k, function in enumerate(functions):
        for eta, multiple in separate(terms[function], row.params).items():
            if eta != 1:
                multiples[eta][k] = multiple
    if not multiples:
        return {}
    reduced, leaders = sympy.Matrix(list(multiples.values())).rref()
    merged = {}
    for position, k in enumerate(leaders):
        number, function = sympy.factor_terms(tidy(reduced.row(position).dot(functions), row)).as_coeff_Mul()
        merged[tidy(function, row)] = number * sympy.Add(*(eta * m[k] for eta, m in multiples.items()))
    return merged


def _check(row: Row, result: Factorisation) -> None:
    """The parts must give the differences in the log-density, and allow a score whose mean is zero."""
    rest = result.constant + result.tangled
    parts = rest + sympy.Add(*(function * eta for function, eta in result.statistics.items()))
    agreed = 0
    for attempt, (params, rows) in enumerate(points.samples(row, size=8, attempts=points.SIGNED + 4)):
        other = points.parameters(row, attempt + 100)
        both = {symbol: np.array([[params[symbol]], [other[symbol]]]) for symbol in params}
        whole, summed = evaluate_all([row.density, parts], {**both, **rows})
        valid = np.isfinite(whole).all(axis=0)
        if not valid.any():
            continue
        whole, summed = whole[:, valid], summed[:, valid]
        error = np.diff(whole, axis=0) - np.diff(summed, axis=0)
        if not (np.abs(error) <= 1e-8 * (1 + np.abs(whole) + np.abs(summed)).max(axis=0)).all():
            break
        first = {symbol: column[0] for symbol, column in rows.items()}
        matrix = _slopes(row, [rest, *result.statistics.values()], {**params, **first})
        if np.isfinite(matrix).all() and _rank(matrix) > _rank(matrix[:, 1:]):
            raise _by_extremes(f"no data could make the score zero, which happens when {MOVING_SUPPORT}")
        agreed += 1
    else:
        if agreed >= 2:
            return
    raise NotFound("None is shown, as the factorisation could not be confirmed numerically.")


def _slopes(row: Row, functions: list[sympy.Expr], point: Values) -> np.ndarray:
    """By differences, which need nothing of sympy, with a row for each parameter."""
    moves = 1e-5 * np.array([-1, 1])[:, None, None] * np.eye(len(row.free))
    moved = {symbol: point[symbol] + moves[:, :, k] for k, symbol in enumerate(row.free)}
    before, after = evaluate_all(functions, {**point, **moved}).transpose(1, 2, 0)
    return np.where(np.abs(after - before) <= 1e-13 * np.abs(after), 0, after - before)


def _rank(matrix: np.ndarray) -> int:
    lengths = np.linalg.norm(matrix, axis=0)
    scaled = matrix[:, lengths > 0] / lengths[lengths > 0]
    return int(np.linalg.matrix_rank(scaled, rtol=1e-6)) if scaled.size else 0
