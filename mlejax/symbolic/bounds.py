"""What the domains show about an expression's range. sympy's assumptions cannot say that p is below 1."""

import math
from collections.abc import Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np
import sympy
from sympy import Basic, Expr

from mlejax.modelling.domains import Domain, Integers, Interval
from mlejax.symbolic.trees import variables


class Range(NamedTuple):
    """Both ends are included. Where the expression has no real value, nothing is claimed."""

    lower: float
    upper: float

    def plus(self, other: "Range") -> "Range":
        return Range(self.lower + other.lower, self.upper + other.upper)

    def times(self, other: "Range") -> "Range":
        corners = [a * b if a and b else 0.0 for a in self for b in other]
        return Range(min(corners), max(corners))


_ANY, _NOT_NEGATIVE = Range(-math.inf, math.inf), Range(0, math.inf)
_RANGES = {
    **dict.fromkeys([sympy.sin, sympy.cos, sympy.tanh, sympy.erf, sympy.sign], Range(-1, 1)),
    **dict.fromkeys([sympy.Abs, sympy.cosh, sympy.lowergamma, sympy.uppergamma], _NOT_NEGATIVE),
    sympy.erfc: Range(0, 2),
}


class Bounds:
    def __init__(self, domains: Mapping[str, Domain | Integers]) -> None:
        self.domains: dict[Basic, Domain | Integers] = {sympy.Symbol(name): d for name, d in domains.items()}
        self.known: dict[Basic, Range] = {}

    def __call__(self, node: Expr) -> Range:
        if node not in self.known:
            with np.errstate(all="ignore"):
                found = self.find(node)
            self.known[node] = _ANY if np.isnan(found).any() else found
        return self.known[node]

    def sign(self, node: Expr) -> int | None:
        """1 if the expression is never negative, and -1 if it is never positive."""
        lower, upper = self(node)
        return 1 if lower >= 0 else -1 if upper <= 0 else None

    def is_whole(self, node: Expr) -> bool:
        if node.is_Add or node.is_Mul or isinstance(node, sympy.Abs | sympy.Max | sympy.Min):
            return all(map(self.is_whole, node.args))
        if node.is_Piecewise:
            return all(self.is_whole(pair.expr) for pair in node.args)
        if isinstance(node, sympy.floor | sympy.ceiling):
            return True
        return node.is_Integer or isinstance(self.domain(node), Integers)

    def domain(self, node: Expr) -> Domain | Integers | None:
        return self.domains.get(node.base.label if node.is_Indexed else node)

    def find(self, node: Expr) -> Range:
        if not variables(node):
            value = node.evalf()
            if not value.is_extended_real:
                return _ANY
            # A number that is too small for a float keeps its sign.
            number = float(value) or math.ulp(0) * int(sympy.sign(value))
            return Range(number, number)
        if domain := self.domain(node):
            if isinstance(domain, Integers):
                return Range(domain.lower, domain.upper)
            indices = node.indices if node.is_Indexed else ()
            return Range(*domain.bounds(indices))
        if node.is_Add or node.is_Mul:
            return reduce(Range.plus if node.is_Add else Range.times, map(self, node.args))
        if node.is_Pow:
            return self.power(node)
        if isinstance(node, sympy.Piecewise | sympy.Max | sympy.Min):
            values = [pair.expr for pair in node.args] if node.is_Piecewise else node.args
            lowers, uppers = zip(*map(self, values), strict=True)
            return Range(
                (max if isinstance(node, sympy.Max) else min)(lowers),
                (min if isinstance(node, sympy.Min) else max)(uppers),
            )
        if isinstance(node, sympy.Sum | sympy.Integral):
            return self.over_range(node)
        if isinstance(node, sympy.exp):
            return Range(*np.exp(self(node.args[0])))
        if isinstance(node, sympy.log):
            return _logs(self(node.args[0]))
        if isinstance(node, sympy.gamma | sympy.besseli) and self.sign(node.args[-1]) == 1:
            return _NOT_NEGATIVE
        return _RANGES.get(type(node), _ANY)

    def over_range(self, node: sympy.Sum | sympy.Integral) -> Range:
        """Also learns the range of the index, which is this node's alone."""
        for index, first, last in reversed(node.limits):
            ends = [*self(first), *self(last)]
            is_sum = isinstance(node, sympy.Sum)
            self.domains[index] = Integers(ends[0], ends[-1]) if is_sum else Interval(min(ends), max(ends))
        is_rising = all(self.sign(last - first) == 1 for _, first, last in node.limits)
        return _NOT_NEGATIVE if is_rising and self.sign(node.function) == 1 else _ANY

    def power(self, node: Expr) -> Range:
        base, exponent = node.args
        if self.sign(base) == 1:
            return Range(*np.exp(_logs(self(base)).times(self(exponent))))
        if exponent.is_Integer and exponent.is_odd:
            return Range(-math.inf, 0) if self.sign(base) else _ANY
        return _NOT_NEGATIVE if exponent.is_Integer or not self.may_alternate(node) else _ANY

    def may_alternate(self, power: Expr) -> bool:
        """Whether this is like (-1)**k, or like x**j in a series. Any other base must not be negative."""
        indices = variables(power.exp)
        is_series = indices and all(index.is_Dummy for index in indices) and self.is_whole(power.exp)
        lower, upper = self(power.base)
        return bool(upper <= 0 or (is_series and lower < 0))


def _logs(of: Range) -> Range:
    return Range(*np.log(np.maximum(of, 0)))
