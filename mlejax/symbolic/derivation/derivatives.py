"""The score and Hessian of one row, checked against differences."""

from collections.abc import Sequence

import numpy as np
import sympy

from mlejax.symbolic.derivation import points
from mlejax.symbolic.derivation.numerics import evaluate_all
from mlejax.symbolic.derivation.row import NotFound, Row

_STEP = 1e-5


class _Sign(sympy.Function):
    """A step, which is flat wherever it has a slope at all."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.S.Zero


class _Abs(sympy.Function):
    """sympy's own has a complex derivative, unless it can prove that its argument is real."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return _Sign(self.args[0])


def slope(expression: sympy.Expr, symbol: sympy.Symbol) -> sympy.Expr:
    """The derivative, away from any kink or jump."""
    if not expression.has(symbol):
        return sympy.S.Zero
    if expression.has(sympy.Abs, sympy.sign, sympy.Heaviside):
        result = expression.replace(sympy.Abs, _Abs).replace(sympy.sign, _Sign).diff(symbol)
        result = result.replace(_Abs, sympy.Abs).replace(_Sign, sympy.sign)
        result = result.replace(sympy.DiracDelta, lambda *_: sympy.S.Zero)
    else:
        result = expression.diff(symbol)
    for stuck in result.atoms(sympy.Derivative):
        raise NotFound(f"sympy has no closed form for a derivative of {type(stuck.expr).__name__}.")
    return result


def score(row: Row) -> sympy.ImmutableMatrix:
    return sympy.ImmutableMatrix([slope(row.body, symbol) for symbol in row.params])


def hessian(row: Row, score: sympy.ImmutableMatrix) -> sympy.ImmutableMatrix:
    size = len(row.params)
    return symmetric({(j, k): slope(score[j], row.params[k]) for j in range(size) for k in range(j, size)})


def symmetric(upper: dict[tuple[int, int], sympy.Expr]) -> sympy.ImmutableMatrix:
    size = max(upper)[0] + 1
    return sympy.ImmutableMatrix(size, size, lambda j, k: upper[min(j, k), max(j, k)])


def check(row: Row, functions: Sequence[sympy.Expr], slopes: sympy.ImmutableMatrix) -> None:
    """Raises unless `slopes[j, k]` is the derivative of `functions[k]` in parameter j."""
    agreed = 0
    for params, rows in points.samples(row, size=2, attempts=12):
        # The axes are the side of the difference, the parameter that moves, and the row.
        moves = _STEP * np.array([-1, 1])[:, None, None] * np.eye(len(row.params))
        moved = {symbol: params[symbol] + moves[:, :, [k]] for k, symbol in enumerate(row.params)}
        values = evaluate_all(functions, {**params, **rows, **moved})
        claimed = evaluate_all(slopes.T, {**params, **rows}).reshape(len(functions), len(row.params), -1)
        if np.isfinite(values).all() and np.isfinite(claimed).all():
            error = np.abs((values[:, 1] - values[:, 0]) / (2 * _STEP) - claimed)
            # A difference fails now and then, across a kink or in a tail. A wrong derivative always does.
            agreed += bool((error <= 1e-6 * (np.abs(claimed) + np.abs(values).max(axis=1)) + 1e-9).all())
            if agreed == 3:
                return
    raise NotFound("sympy's derivative could not be confirmed numerically, so it is not shown.")
