"""An expression as a sum of products, each a function of some variables times a coefficient free of them."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import reduce

import sympy

from mlejax.symbolic.derivation.row import NotFound

Terms = dict[sympy.Expr, sympy.Expr]  # from the function of the variables to its coefficient

_ONE = sympy.S.One
_MOST = 2000  # products of terms in one multiplication
_HIGHEST = 12  # power of a sum that is multiplied out


def separate(expression: sympy.Expr, variables: Collection[sympy.Symbol]) -> Terms:
    """What does not come apart, such as log(1 + x*a), is left whole as one of the functions."""
    if not expression.has(*variables):
        return {_ONE: expression} if expression != 0 else {}
    if expression.is_Add:
        return _gathered(pair for term in expression.args for pair in separate(term, variables).items())
    if expression.is_Mul:
        return reduce(product, (separate(factor, variables) for factor in expression.args))
    if isinstance(expression, sympy.Piecewise):
        return _branches(expression, variables)
    if expression.is_Pow and expression.exp.is_Integer and 1 < expression.exp <= _HIGHEST:
        return reduce(product, [separate(expression.base, variables)] * int(expression.exp))
    if expression.free_symbols <= set(variables):
        return {expression: _ONE}
    return _gathered((_opened(expression, variables) or {expression: _ONE}).items())


def product(first: Terms, second: Terms) -> Terms:
    if len(first) * len(second) > _MOST:
        raise NotFound("None was found, as the formula has too many terms once it is multiplied out.")
    return _gathered((f * g, a * b) for f, a in first.items() for g, b in second.items())


def _gathered(pairs: Iterable[tuple[sympy.Expr, sympy.Expr]]) -> Terms:
    groups = defaultdict(list)
    for function, coefficient in pairs:
        number, rest = function.as_coeff_Mul()
        groups[rest].append(number * coefficient)
    totals = {function: sympy.Add(*coefficients) for function, coefficients in groups.items()}
    return {function: total for function, total in totals.items() if total != 0}


def _branches(expression: sympy.Piecewise, variables: Collection[sympy.Symbol]) -> Terms:
    """The indicator of a branch goes round each function, which may have no value outside it."""
    pairs: list[tuple[sympy.Expr, sympy.Expr]] = []
    indicators: list[sympy.Expr] = []
    earlier = sympy.false
    for value, test in expression.args:
        applies = sympy.And(test, sympy.Not(earlier))
        for function, coefficient in separate(value, variables).items():
            if function == 1 and test == sympy.true and earlier.has(*variables):
                # The indicators sum to 1, so the last is written through the others.
                pairs += [(_ONE, coefficient), *((indicator, -coefficient) for indicator in indicators)]
            elif applies.has(*variables):
                pairs.append((sympy.Piecewise((function, applies), (0, True)), coefficient))
            else:
                pairs.append((function, sympy.Piecewise((coefficient, applies), (0, True))))
        indicators.append(sympy.Piecewise((1, applies), (0, True)))
        earlier = sympy.Or(earlier, test)
    return _gathered(pairs)


def _opened(node: sympy.Expr, variables: Collection[sympy.Symbol]) -> Terms | None:
    """Takes apart a function of a sum or of a product, where an identity allows."""
    if isinstance(node, sympy.exp | sympy.sin | sympy.cos):
        outer, inner = sympy.expand_mul(node.args[0]).as_independent(*variables, as_Add=True)
        if not inner.free_symbols <= set(variables):
            return None
        if isinstance(node, sympy.exp):
            return {sympy.exp(inner): sympy.exp(outer)}
        if isinstance(node, sympy.cos):
            return {sympy.cos(inner): sympy.cos(outer), sympy.sin(inner): -sympy.sin(outer)}
        return {sympy.sin(inner): sympy.cos(outer), sympy.cos(inner): sympy.sin(outer)}
    if isinstance(node, sympy.log | sympy.Abs) or (node.is_Pow and not node.exp.has(*variables)):
        outer, inner = sympy.factor_terms(node.args[0]).as_independent(*variables, as_Add=False)
        if isinstance(node, sympy.Abs):
            return {sympy.Abs(inner): sympy.Abs(outer)}
        is_whole = node.is_Pow and node.exp.is_Integer
        if outer != 1 and (is_whole or outer.is_positive or inner.is_positive):
            if node.is_Pow:
                return {inner**node.exp: outer**node.exp}
            return _gathered([(_ONE, sympy.log(outer)), *separate(sympy.log(inner), variables).items()])
    return None
