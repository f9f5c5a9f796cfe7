"""Taking logs through products and powers, soundly.

An expression is split as `rest * exp(log)`. All that is known to be positive goes into the log. Factors of
unknown sign stay together in the rest, so log((x - y)**2) never becomes 2 log(x - y).
"""

from collections.abc import Iterable
from typing import NamedTuple

import sympy
from sympy import Add, Basic, Expr, Mul, S

from mlejax.symbolic.bounds import Bounds
from mlejax.symbolic.trees import log, piecewise, rebuilt, variables


class Split(NamedTuple):
    rest: Expr
    log: Expr


class Expansion:
    """Expands each log of a canonical formula, in sympy's own functions."""

    def __init__(self, bounds: Bounds) -> None:
        self.bounds = bounds
        self.expansions: dict[Basic, Basic] = {}
        self.splits: dict[Basic, Split] = {}

    def __call__(self, node: Basic) -> Basic:
        if node not in self.expansions:
            self.expansions[node] = self.expand(node) if variables(node) else node
        return self.expansions[node]

    def expand(self, node: Basic) -> Basic:
        if isinstance(node, sympy.log):
            return self.log(node.args[0])
        if node.is_Add:
            return self.add(map(self, node.args))
        factors = Mul.make_args(node) if node.is_Mul else ()
        logs = [factor for factor in factors if isinstance(factor, sympy.log) and variables(factor)]
        if len(logs) == 1:
            return self.log_power(logs[0].args[0], Mul(*(other for other in factors if other is not logs[0])))
        return rebuilt(node, [self(argument) for argument in node.args])

    def log(self, node: Expr) -> Expr:
        rest, part = self.split(node)
        base, power = rest.as_base_exp()
        if power.is_Integer and power.is_odd:
            return self.add([part, power * self.plain_log(base)])
        return self.add([part, self.plain_log(rest)])

    def split(self, node: Expr) -> Split:
        if node not in self.splits:
            self.splits[node] = self.split_anew(node) if variables(node) else self.constant(node)
        return self.splits[node]

    def split_anew(self, node: Expr) -> Split:
        if node.is_Mul:
            return self.product(map(self.split, node.args))
        if node.is_Pow:
            return self.power(node)
        if isinstance(node, sympy.exp):
            return Split(S.One, self(node.args[0]))
        if isinstance(node, sympy.Abs):
            return Split(S.One, self.log_abs(self.split(node.args[0])))
        if isinstance(node, sympy.gamma) and self.bounds.sign(node.args[0]) != -1:
            return Split(S.One, sympy.loggamma(self(node.args[0]), evaluate=False))
        if isinstance(node, sympy.Min | sympy.Max) and all(self.bounds.sign(a) == 1 for a in node.args):
            return Split(S.One, rebuilt(node, [self.log(argument) for argument in node.args]))
        if node.is_Piecewise:
            return self.choice(
                [self.split(pair.expr) for pair in node.args], [self(p.cond) for p in node.args]
            )
        return self.whole(node)

    def constant(self, node: Expr) -> Split:
        """Its log is given in pieces that can cancel, as the log(2) of sqrt(2) / 2 does with another."""
        if node.is_Mul:
            return self.product(map(self.split, node.args))
        base, exponent = node.as_base_exp()
        if exponent != 1 and self.bounds(base).lower > 0:
            return Split(S.One, exponent * self.split(base).log)
        return self.whole(node)

    def whole(self, node: Expr) -> Split:
        """For an expression that has no parts to take logs of."""
        sign = self.bounds.sign(node)
        return Split(S(sign), self.plain_log(sign * self(node))) if sign else Split(self(node), S.Zero)

    def product(self, factors: Iterable[Split]) -> Split:
        rests, logs = zip(*factors, strict=True)
        return Split(Mul(*rests), self.add(logs))

    def power(self, node: Expr) -> Split:
        base, exponent = node.args
        if exponent.is_Integer:
            parts = self.split(base)
            if exponent.is_even:
                return Split(S.One, self.times(exponent, self.log_abs(parts)))
            return Split(parts.rest**exponent, self.times(exponent, parts.log))
        if self.bounds.may_alternate(node):
            return Split(rebuilt(node, [self(base), self(exponent)]), S.Zero)
        return Split(S.One, self.log_power(base, exponent))

    def log_power(self, base: Expr, exponent: Expr) -> Expr:
        return self.times(self(exponent), self.log(base))

    def choice(self, branches: list[Split], conditions: list[Basic]) -> Split:
        rests, logs = zip(*branches, strict=True)
        return Split(
            S.One if set(rests) == {1} else piecewise(rests, conditions), piecewise(logs, conditions)
        )

    def log_abs(self, parts: Split) -> Expr:
        size = abs(parts.rest) if parts.rest.is_Number else sympy.Abs(parts.rest, evaluate=False)
        return self.add([parts.log, self.plain_log(size)])

    def times(self, factor: Expr, total: Expr) -> Expr:
        """Multiplied out, but for a linear predictor, which is better computed once."""
        terms = Add.make_args(total)
        linear = [
            term
            for term in terms
            if term.is_Mul and all(part.is_symbol or part.is_Number for part in term.args)
        ]
        if len(linear) > 2:
            plain = [term for term in terms if term in linear or term.is_symbol]
            terms = [Add(*plain), *(term for term in terms if term not in plain)]
        return self.add(factor * term for term in terms)

    def add(self, terms: Iterable[Expr]) -> Expr:
        return Add(*terms)

    def plain_log(self, node: Expr) -> Expr:
        return log(node)
