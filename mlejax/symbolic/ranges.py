"""A `Sum` or an `Integral` that is not written out, such as a normalising constant, as the log of one.

A total of 0 cannot be found numerically, so a row whose range is empty is given a harmless term instead.
"""

import sympy
from sympy import Add, Basic, Dummy, Expr, S

from mlejax.errors import ModelError, listing
from mlejax.symbolic.canonical import MOST_TERMS
from mlejax.symbolic.functions import LogIntegral, LogSum
from mlejax.symbolic.logs import Expansion, Split
from mlejax.symbolic.trees import piecewise, replaced, variables


def split_range(expansion: Expansion, node: sympy.Sum | sympy.Integral) -> Split:
    expansion.bounds(node)  # which learns the index's range
    *inner, (index, first, last) = node.limits
    term = node.func(node.function, *inner) if inner else node.function
    is_sum = isinstance(node, sympy.Sum)

    rest, log_term = expansion.split(term)
    if rest != 1:
        if is_sum and first.is_Integer and last.is_Integer and last - first < MOST_TERMS:
            return expansion.split(Add(*(replaced(term, {index: S(j)}) for j in range(first, last + 1))))
        names = sorted(symbol.name for symbol in variables(rest))
        raise ModelError(
            f"The {node.func.__name__} over {index.name} is found numerically, so its terms must be "
            f"positive. The domains do not show that, for a factor with {listing(names)}. Give parameters "
            "narrower domains, declare data nonnegative as sympy symbols, or, if the factor is never "
            "negative, put it in Abs."
        )
    if first is S.Infinity or last is S.NegativeInfinity:
        raise ModelError(f"The {node.func.__name__} over {index.name} must run upwards.")
    if not variables(first) and not variables(last):
        return Split(S.One, (LogSum if is_sum else LogIntegral)(log_term, index, first, last))
    return (_moving_sum if is_sum else _moving_integral)(expansion, log_term, index, first, last)


def _moving_sum(expansion: Expansion, log_term: Expr, index: Dummy, first: Expr, last: Expr) -> Split:
    """It counts from 0, and has no terms beyond its end."""
    if first.is_infinite or not all(
        expansion.bounds.is_whole(end) or end is S.Infinity for end in (first, last)
    ):
        raise ModelError(
            f"The Sum over {index.name} must start at a whole number, and end at one or at infinity."
        )
    log_term = replaced(log_term, {index: first + index})
    if last is S.Infinity:
        return Split(S.One, LogSum(log_term, index, S.Zero, S.Infinity))
    is_empty = expansion(last - first) < 0
    log_term = _either(index <= expansion(last - first), log_term, -S.Infinity)
    total = LogSum(_either(is_empty, -(index**2), log_term), index, S.Zero, S.Infinity)
    return Split(S.One, _either(is_empty, -S.Infinity, total))


def _moving_integral(expansion: Expansion, log_term: Expr, index: Dummy, first: Expr, last: Expr) -> Split:
    """A change of variable fixes its ends."""
    if first is S.NegativeInfinity or last is S.Infinity:
        place = expansion(first) + index if last is S.Infinity else expansion(last) - index
        return Split(S.One, LogIntegral(replaced(log_term, {index: place}), index, S.Zero, S.Infinity))
    place = expansion(first) + expansion(last - first) * index
    is_empty = sympy.Eq(expansion(last - first), 0, evaluate=False)
    mean = LogIntegral(_either(is_empty, S.Zero, replaced(log_term, {index: place})), index, S.Zero, S.One)
    return expansion.product([expansion.split(last - first), Split(S.One, mean)])


def _either(condition: Basic, if_so: Expr, if_not: Expr) -> Expr:
    return piecewise([if_so, if_not], [condition, sympy.true])
