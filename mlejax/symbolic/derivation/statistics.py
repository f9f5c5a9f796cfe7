"""Sufficient statistics, by the factorisation theorem: the log-density as a sum of eta(params) T(data)."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import sympy

from mlejax.symbolic.derivation import points
from mlejax.symbolic.derivation.derivatives import slope
from mlejax.symbolic.derivation.numerics import evaluate_all
from mlejax.symbolic.derivation.row import MOVING_SUPPORT, NotFound, Row
from mlejax.symbolic.derivation.separation import Terms, separate
from mlejax.symbolic.derivation.tidying import tidy


@dataclass(frozen=True)
class Factorisation:
    """The log-density is the sum of these three, and of terms that hold no parameter."""

    statistics: Terms  # from T to eta
    constant: sympy.Expr  # the same in every row
    tangled: sympy.Expr  # in which parameters and covariates do not come apart


def factorise(row: Row, varying: Collection[sympy.Symbol]) -> Factorisation:
    """`varying` are the data that may differ between rows."""
    if row.support_moves:
        raise NotFound(
            f"None is given, as {MOVING_SUPPORT}. The extremes of the data then matter, not only sums."
        )
    constant, tangled, terms = sympy.S.Zero, sympy.S.Zero, {}
    for function, coefficient in separate(row.body.xreplace(row.ties), varying).items():
        if function == 1:
            constant = coefficient
        elif not function.has(*row.params):
            terms[function] = coefficient
        elif function.has(*row.responses):
            raise NotFound(
                "No set of a fixed size was found: the log-density does not separate into functions of the "
                "parameters times functions of the data."
            )
        else:
            tangled += function * coefficient
    result = Factorisation(_fewest(row, terms), constant, tangled)
    _check(row, result)
    return result


def _fewest(row: Row, terms: Terms) -> Terms:
    """Merges statistics whose coefficients are linearly dependent, as for log x and log(1 - x) in Beta(a, a)."""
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
    return {
        tidy(reduced.row(position).dot(functions), row): sympy.Add(
            *(eta * m[k] for eta, m in multiples.items())
        )
        for position, k in enumerate(leaders)
    }


def _check(row: Row, result: Factorisation) -> None:
    """The parts must give the differences in the log-density, and allow a score whose mean is zero."""
    rest = result.constant + result.tangled
    parts = rest + sympy.Add(*(function * eta for function, eta in result.statistics.items()))
    slopes = [slope(eta, symbol) for symbol in row.free for eta in [rest, *result.statistics.values()]]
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
        matrix = evaluate_all(slopes, {**params, **first}).reshape(len(row.free), -1)
        if np.isfinite(matrix).all() and _rank(matrix) > _rank(matrix[:, 1:]):
            raise NotFound(
                "None is given, as no data could make the score zero. That happens when "
                f"{MOVING_SUPPORT}, and the extremes of the data then matter, not only sums."
            )
        agreed += 1
    else:
        if agreed >= 2:
            return
    raise NotFound("None is shown, as the factorisation could not be confirmed numerically.")


def _rank(matrix: np.ndarray) -> int:
    lengths = np.linalg.norm(matrix, axis=0)
    scaled = matrix[:, lengths > 1e-100] / lengths[lengths > 1e-100]
    return int(np.linalg.matrix_rank(scaled, rtol=1e-9)) if scaled.size else 0
