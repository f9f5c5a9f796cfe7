"""A `Sum` or an `Integral` that is not written out, such as a normalising constant, as the log of one."""

import sympy
from sympy import Add, Dummy, Expr, S

from mlejax.errors import ModelError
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
        raise ModelError(
            f"The {node.func.__name__} over {index.name} is found numerically, so its terms must be "
            "positive, and the domains do not show that they are. Narrow the domains."
        )
    if not variables(first) and not variables(last):
        return Split(S.One, (LogSum if is_sum else LogIntegral)(log_term, index, first, last))
    return (_moving_sum if is_sum else _moving_integral)(expansion, log_term, index, first, last)


def _moving_sum(expansion: Expansion, log_term: Expr, index: Dummy, first: Expr, last: Expr) -> Split:
    """It counts from 0, and has no terms beyond its end."""
    if first.is_infinite or not all(
        expansion.bounds.is_whole(end) or end is S.Infinity for end in (first, last)
    ):
        raise ModelError(
            f"The limits of the Sum over {index.name} must be whole numbers, or data that are known to be. "
            "Declare such a symbol with integer=True, or make it the response, with support=ml.integers()."
        )
    log_term = replaced(log_term, {index: first + index})
    if last is not S.Infinity:
        log_term = piecewise([log_term, -S.Infinity], [index <= last - first, sympy.true])
    return Split(S.One, LogSum(log_term, index, S.Zero, S.Infinity))


def _moving_integral(expansion: Expansion, log_term: Expr, index: Dummy, first: Expr, last: Expr) -> Split:
    """A change of variable fixes its ends."""
    if first is S.NegativeInfinity or last is S.Infinity:
        place = expansion(first) + index if last is S.Infinity else expansion(last) - index
        return Split(S.One, LogIntegral(replaced(log_term, {index: place}), index, S.Zero, S.Infinity))
    place = expansion(first) + expansion(last - first) * index
    mean = LogIntegral(replaced(log_term, {index: place}), index, S.Zero, S.One)
    return expansion.product([expansion.split(last - first), Split(S.One, mean)])
