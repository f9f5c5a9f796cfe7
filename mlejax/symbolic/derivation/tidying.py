"""Cheap rewriting towards what a textbook would print. Only identities of algebra are used."""

from itertools import islice

import numpy as np
import sympy

from mlejax.symbolic.derivation import points
from mlejax.symbolic.derivation.numerics import evaluate
from mlejax.symbolic.derivation.row import Row

_LONGEST = 400  # in nodes: no tidying would make a longer expression readable
_EFFORT = 120  # in nodes: beyond this, a common denominator can take seconds


def size(expression: sympy.Basic, most: int = 10_000) -> int:
    """The number of nodes, counted no further than `most`."""
    return sum(1 for _ in islice(sympy.preorder_traversal(expression), most))


def tidy(expression: sympy.Expr, row: Row, effort: int = _EFFORT) -> sympy.Expr:
    """The shortest of a few equal forms."""
    expression = _without_idle_indicators(expression, row)
    length = size(expression)
    if expression.is_Atom or length > max(_LONGEST, effort):
        return expression
    if expression.is_Mul and len(expression.atoms(sympy.Piecewise)) == 1:
        expression = min(sympy.piecewise_fold(expression), expression, key=sympy.count_ops)
    masked, meanings = _masked(expression)
    terms = sympy.Add.make_args(masked)
    forms = [sympy.Add(*map(sympy.factor_terms, terms)), sympy.factor_terms(masked)]
    if length <= effort and len(masked.free_symbols) <= 10:
        forms += [sympy.factor(masked), _by_function(masked, meanings)]
    return min((_oriented(form.xreplace(meanings), row) for form in forms), key=sympy.count_ops)


def factored(expression: sympy.Expr) -> sympy.Expr:
    """One fraction in factors, with the arguments of functions left as they are."""
    masked, meanings = _masked(expression)
    return sympy.factor(masked).xreplace(meanings)


def _without_idle_indicators(expression: sympy.Expr, row: Row) -> sympy.Expr:
    """An expression that is the same in every group has no need of the groups' indicators."""
    for column, codes in row.levels.items():
        if expression.has(column):
            cases = {expression.xreplace({column: sympy.Integer(code)}) for code in codes}
            if len(cases) == 1:
                expression = cases.pop()
    return expression


def _masked(expression: sympy.Expr) -> tuple[sympy.Expr, dict[sympy.Symbol, sympy.Expr]]:
    """A rational function of symbols, so that exp(a + b) is not pulled apart, and what they stand for."""
    masks: dict[sympy.Expr, sympy.Symbol] = {}

    def mask(node: sympy.Expr) -> sympy.Expr:
        if node.is_Atom:
            return node
        if node.is_Add or node.is_Mul or (node.is_Pow and node.exp.is_Integer):
            return node.func(*map(mask, node.args))
        if isinstance(node, sympy.exp):  # sympy writes the square of exp(a) as exp(2*a)
            power, rest = node.exp.as_content_primitive()
            if rest.could_extract_minus_sign():
                power, rest = -power, -rest
            if power.is_Integer:
                return masks.setdefault(sympy.exp(rest), sympy.Dummy()) ** power
        return masks.setdefault(node, sympy.Dummy())

    return mask(expression), {symbol: node for node, symbol in masks.items()}


def _by_function(masked: sympy.Expr, meanings: dict[sympy.Symbol, sympy.Expr]) -> sympy.Expr:
    """Gathers the multiples of each special function, as in trigamma(a)/4 - 1/(a*(a + 1))."""
    if not meanings or not masked.is_polynomial(*meanings):
        return sympy.Add(*map(sympy.factor, sympy.Add.make_args(masked)))
    groups = sympy.collect(sympy.expand(masked), list(meanings), evaluate=False)
    return sympy.Add(*(function * sympy.factor(multiple) for function, multiple in groups.items()))


def _oriented(expression: sympy.Expr, row: Row) -> sympy.Expr:
    """Prefers x - mu to mu - x, and 1 - p to p - 1."""

    def is_backwards(total: sympy.Expr) -> bool:
        signs = {term: term.could_extract_minus_sign() for term in total.args}
        if all(signs.values()):
            return True
        if total.has(*row.responses):
            of_response = [is_negative for term, is_negative in signs.items() if term.has(*row.responses)]
            return total.has(*row.params) and all(of_response)
        if any(signs.values()) and total.free_symbols <= set(row.params) and not total.atoms(sympy.Function):
            return all(np.all(evaluate(total, points.parameters(row, k)) < 0) for k in range(3))
        return False

    def turned(node: sympy.Expr) -> sympy.Expr:
        sign, factors = 1, []
        for factor in sympy.Mul.make_args(node):
            base, power = factor.as_base_exp()
            if base.is_Add and power.is_Integer and is_backwards(base):
                base, sign = -base, -sign if power % 2 else sign
                factor = base**power
            factors.append(factor)
        return sympy.Mul(sign, *factors)

    return expression.replace(lambda node: node.is_Mul or node.is_Pow, turned)
