"""An expression's values on NumPy arrays, for checking what sympy derives. No code is generated."""

import math
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
import sympy
from scipy import special

Values = Mapping[sympy.Symbol, Any]

_STEP = 1 / 64
_TERMS = 3000  # of a sum that are added one by one


def _folded(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *arguments: reduce(function, arguments)


def _beta_share(a: Any, b: Any, lower: Any, upper: Any) -> Any:
    return special.betainc(a, b, upper) - special.betainc(a, b, lower)


_FUNCTIONS: dict[type, Callable[..., Any]] = {
    sympy.Add: _folded(np.add),
    sympy.Mul: _folded(np.multiply),
    sympy.Min: _folded(np.minimum),
    sympy.Max: _folded(np.maximum),
    sympy.And: _folded(np.logical_and),
    sympy.Or: _folded(np.logical_or),
    sympy.Not: np.logical_not,
    sympy.ITE: np.where,
    sympy.Eq: np.equal,
    sympy.Ne: np.not_equal,
    sympy.Lt: np.less,
    sympy.Le: np.less_equal,
    sympy.Gt: np.greater,
    sympy.Ge: np.greater_equal,
    sympy.Pow: np.power,
    sympy.Abs: np.abs,
    sympy.ceiling: np.ceil,
    sympy.Heaviside: np.heaviside,
    sympy.KroneckerDelta: lambda first, second: 1.0 * (first == second),
    sympy.loggamma: special.gammaln,
    sympy.polygamma: special.polygamma,
    sympy.besseli: special.iv,
    sympy.besselk: special.kv,
    sympy.lowergamma: lambda a, x: special.gammainc(a, x) * special.gamma(a),
    sympy.uppergamma: lambda a, x: special.gammaincc(a, x) * special.gamma(a),
    sympy.betainc: lambda a, b, *ends: _beta_share(a, b, *ends) * special.beta(a, b),
    sympy.betainc_regularized: _beta_share,
    **{
        getattr(sympy, name): getattr(np, name)
        for name in ("exp", "log", "sign", "floor", "sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
    **{
        getattr(sympy, name): getattr(np, name)
        for name in ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh")
    },
    **{getattr(sympy, name): getattr(special, name) for name in ("erf", "erfc", "gamma", "beta")},
}


def evaluate(expression: sympy.Basic, values: Values) -> np.ndarray:
    """NaN where the expression has no real value. The values broadcast."""
    return evaluate_all([expression], values)[0]


def evaluate_all(expressions: Any, values: Values) -> np.ndarray:
    """The same for several, along a new first axis."""
    seen = {symbol: np.asarray(value, float) for symbol, value in values.items()}
    shape = np.broadcast_shapes(*(value.shape for value in seen.values()))
    with np.errstate(all="ignore"):
        return np.array([np.broadcast_to(_value(node, seen), shape) for node in expressions], float)


def nodes(lower: Any, upper: Any) -> tuple[np.ndarray, np.ndarray]:
    """Double-exponential quadrature's nodes, in order along a new last axis, and their weights.

    Every second node, with twice the weight, gives the next coarser rule.
    """
    steps = np.arange(-5.5, 5.5 + _STEP / 2, _STEP)
    inner, slope = math.pi / 2 * np.sinh(steps), math.pi / 2 * np.cosh(steps) * _STEP
    lower, upper = np.asarray(lower, float)[..., None], np.asarray(upper, float)[..., None]
    match bool(np.isfinite(lower).all()), bool(np.isfinite(upper).all()):
        case True, True:
            near = (upper - lower) * special.expit(-2 * np.abs(inner))
            weights = 2 * near * special.expit(2 * np.abs(inner)) * slope
            return np.where(inner < 0, lower + near, upper - near), weights
        case True, False:
            return lower + np.exp(inner), np.exp(inner) * slope
        case False, True:
            return upper - np.exp(-inner), np.exp(-inner) * slope
    return np.sinh(inner), np.cosh(inner) * slope


def _value(node: Any, seen: dict[sympy.Basic, Any]) -> Any:
    if node not in seen:
        seen[node] = _computed(node, seen)
    return seen[node]


def _computed(node: Any, seen: dict[sympy.Basic, Any]) -> Any:
    if node is sympy.true or node is sympy.false:
        return np.bool_(bool(node))
    if node is sympy.zoo:  # sympy's log(0)
        return -np.inf
    if node.is_Number or node.is_NumberSymbol:
        return np.float64(float(node))
    if isinstance(node, sympy.Piecewise):
        result: Any = np.nan
        for value, test in reversed(node.args):
            result = np.where(_value(test, seen), _value(value, seen), result)
        return result
    if type(node) in _FUNCTIONS:
        return _FUNCTIONS[type(node)](*(_value(argument, seen) for argument in node.args))
    values = {symbol: seen[symbol] for symbol in node.free_symbols}
    if isinstance(node, sympy.Sum | sympy.Integral) and len(node.limits) == 1:
        total = _total(node, values)
        if total is not None:
            return total
    return _by_sympy(node, values)


def _total(node: sympy.Sum | sympy.Integral, values: Values) -> Any:
    """A normalising constant, or None for a sum with no first term."""
    variable, *ends = node.limits[0]
    lower, upper = (np.asarray(_value(end, dict(values))) for end in ends)
    spread = {symbol: np.asarray(value)[..., None] for symbol, value in values.items()}

    def weighted(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
        terms = evaluate(node.function, spread | {variable: points}) * weights
        # Far in a tail, inf / inf stands for 0.
        return np.where(np.isfinite(terms).any(-1), np.nansum(terms, -1, where=np.isfinite(terms)), np.nan)

    if isinstance(node, sympy.Integral):
        return weighted(*nodes(lower, upper))
    if not np.isfinite(lower).all():
        return None
    points = lower[..., None] + np.arange(_TERMS)
    total = weighted(points, points <= upper[..., None])
    if (upper >= lower + _TERMS).all():  # the rest of a slow series is close to an integral
        total = total + np.nan_to_num(weighted(*nodes(lower + _TERMS - 0.5, upper + 0.5)))
    return total


def _by_sympy(node: sympy.Expr, values: Values) -> Any:
    """Slow, but knows every function."""

    def one(*numbers: float) -> float:
        try:
            number = complex(node.xreplace(dict(zip(values, map(sympy.Float, numbers), strict=True))).evalf())
        except (TypeError, ValueError, ArithmeticError):
            return math.nan
        return number.real if abs(number.imag) <= 1e-12 * abs(number.real) else math.nan

    return np.vectorize(one, otypes=[float])(*values.values()) if values else one()
