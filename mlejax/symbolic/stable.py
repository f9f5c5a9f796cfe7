"""A formula in the form that floats can take: no step overflows, underflows or cancels before its log."""

from collections.abc import Iterable
from functools import cache

import sympy
from sympy import Add, Basic, Expr, Mul, S, Symbol

from mlejax.symbolic import functions as f
from mlejax.symbolic import identities
from mlejax.symbolic.bounds import Bounds
from mlejax.symbolic.like_terms import combine
from mlejax.symbolic.logs import Expansion, Split
from mlejax.symbolic.ranges import split_range
from mlejax.symbolic.sums import split_difference, split_sum
from mlejax.symbolic.trees import log, piecewise, variables

_ONLY_AS_LOGS = (
    *(sympy.gamma, sympy.lowergamma, sympy.uppergamma, sympy.betainc_regularized, sympy.besseli),
    *(sympy.Sum, sympy.Integral),
)
_SPECIAL = (sympy.erfc, sympy.cosh, sympy.sinh, *_ONLY_AS_LOGS)


class StableForm(Expansion):
    """Goes on into sums and special functions, with functions of mlejax's own."""

    def __init__(self, bounds: Bounds, params: frozenset[Symbol], response: Symbol | None) -> None:
        super().__init__(bounds)
        self.params, self.response = params, response
        self.is_wild = cache(self._is_wild)

    def _is_wild(self, node: Expr) -> bool:
        """Whether ordinary arguments can take it out of the range of floats."""
        if not variables(node):
            return not 1e-100 < abs(self.bounds(node).lower) < 1e100 and node != 0
        if node.is_Pow:
            is_steep = variables(node.exp) or abs(self.bounds(node.exp).lower) > 8
            return bool(is_steep) or self.is_wild(node.base)
        if node.is_Piecewise:
            return any(self.is_wild(pair.expr) for pair in node.args)
        if node.is_Add or node.is_Mul or isinstance(node, sympy.Abs):
            return any(map(self.is_wild, node.args))
        return isinstance(node, (sympy.exp, *_SPECIAL))

    # Outside a log

    def expand(self, node: Basic) -> Basic:
        if isinstance(node, sympy.loggamma):
            (z,) = node.args
            return f.LogAbsGamma(self(z)) + (0 if self.is_gamma_positive(z) else f.GammaBranch(self(z)))
        if node.is_Add:
            return identities.with_expm1(self.add(map(self, Add.make_args(identities.with_erfc(node)))))
        factors = Mul.make_args(node) if isinstance(node, Expr) else ()
        if any(map(self.needs_logs, factors)):
            wild = [factor for factor in factors if self.needs_logs(factor) or self.joins_logs(factor)]
            rest, part = self.split(Mul(*wild))
            others = Mul(*(factor for factor in factors if factor not in wild))
            return self(others) * rest * sympy.exp(part, evaluate=False)
        return identities.with_limit_at_zero(super().expand(node)) if node.is_Mul else super().expand(node)

    def needs_logs(self, factor: Expr) -> bool:
        """Whether a factor is better computed as the exp of its log."""
        base, exponent = factor.args if factor.is_Pow else (factor, S.One)
        if not variables(factor):
            return False
        if variables(exponent):
            return not self.bounds.may_alternate(factor)
        is_divisor = self.bounds.sign(exponent) == -1 and self.bounds.sign(base) == 1 and self.is_wild(base)
        return is_divisor or isinstance(base, _ONLY_AS_LOGS)

    def joins_logs(self, factor: Expr) -> bool:
        return isinstance(factor, sympy.exp | sympy.erfc) or (not variables(factor) and self.is_wild(factor))

    # Inside one

    def split_anew(self, node: Expr) -> Split:
        if node.is_Add:
            simpler = identities.with_one_denominator(identities.with_erfc(node))
            simpler = identities.with_complements(simpler, self.bounds)
            if not simpler.is_Add:
                return self.split(simpler)
            return split_sum(self, simpler) if self.is_wild(simpler) else self.whole(node)
        if node.is_Mul and (simpler := identities.with_ratios(node, self.bounds, self.params)) is not node:
            return self.split(simpler)
        if isinstance(node, sympy.Sum | sympy.Integral):
            return split_range(self, node)
        return self.split_special(node) if isinstance(node, _SPECIAL) else super().split_anew(node)

    def split_special(self, node: Expr) -> Split:
        *shapes, z = map(self, node.args)
        match node:
            case sympy.gamma():
                sign = S.One if self.is_gamma_positive(*node.args) else f.GammaSign(z)
                return Split(sign, f.LogAbsGamma(z))
            case sympy.lowergamma() | sympy.uppergamma():
                tail = f.LogLowerGamma if isinstance(node, sympy.lowergamma) else f.LogUpperGamma
                whole = self.split(sympy.gamma(node.args[0], evaluate=False))
                return Split(S.One, tail(*shapes, z) + whole.log)
            case sympy.betainc_regularized() if shapes[2] == 0:
                return Split(S.One, f.LogLowerBeta(*shapes[:2], z))
            case sympy.betainc_regularized() if z == 1:
                return Split(S.One, f.LogUpperBeta(*shapes))
            case sympy.betainc_regularized():
                return split_difference(self, f.LogLowerBeta(*shapes[:2], z), f.LogLowerBeta(*shapes))
            case sympy.erfc():
                return Split(S.One, f.LogHalfErfc(z) + log(S(2)))
            case sympy.besseli() if shapes == [0]:
                return Split(S.One, f.LogI0(z))
            case sympy.besseli():
                return self.product([self.split(node.args[1]), Split(S.One, f.LogI1OverZ(z))])
            case sympy.cosh():
                return Split(S.One, f.LogAddExp(z, -z) - log(S(2)))
        return self.product([split_difference(self, z, -z), Split(S.One, -log(S(2)))])

    def constant(self, node: Expr) -> Split:
        is_large_gamma = isinstance(node, sympy.gamma) and self.bounds(*node.args).lower > 100
        return Split(S.One, f.LogAbsGamma(*node.args)) if is_large_gamma else super().constant(node)

    def is_gamma_positive(self, z: Expr) -> bool:
        return self.bounds.sign(z) == 1 or self.bounds.is_whole(z)

    def log_power(self, base: Expr, exponent: Expr) -> Expr:
        """Where the data make the exponent 0, the log is 0 even if the base has no value."""
        lower, upper = self.bounds(exponent)
        if not variables(exponent) or variables(exponent) & self.params or not lower <= 0 <= upper:
            return super().log_power(base, exponent)
        power, terms = self(exponent), Add.make_args(self.log(base))
        plain = [term for term in terms if all(map(self.takes_a_zero, Mul.make_args(term)))]
        others = power * Add(*(term for term in terms if term not in plain))
        masked = piecewise([S.Zero, others], [sympy.Eq(power, 0, evaluate=False), sympy.true])
        return self.add([self.times(power, Add(*plain)), masked, self.wall(base, exponent)])

    def takes_a_zero(self, factor: Expr) -> bool:
        """Whether 0 times it is computed as 0, with no mask."""
        return bool(factor.is_symbol or variables(factor) <= self.params or f.is_log(factor))

    def wall(self, base: Expr, exponent: Expr) -> Expr:
        """p^y (1 - p)^(1 - y) is no density for a p above 1, even in a row whose y is 1."""
        rest = self.split(base).rest
        is_count = self.response in variables(exponent) and not exponent.has(sympy.Piecewise)
        if not is_count or self.params.isdisjoint(variables(rest)):
            return S.Zero
        margin = rest.args[0] - rest.args[1] if isinstance(rest, f.SignOfGap) else rest
        return piecewise([S.NegativeInfinity, S.Zero], [sympy.Lt(margin, 0, evaluate=False), sympy.true])

    def add(self, terms: Iterable[Expr]) -> Expr:
        return combine(Add(*map(identities.with_limit_at_zero, terms)), self.params)

    def plain_log(self, node: Expr) -> Expr:
        constant, remainder = node.as_coeff_Add()
        if constant == 1 and variables(remainder):
            return f.Log1p(remainder)
        may_vanish = isinstance(node, Mul | sympy.Abs | sympy.Max) and variables(node) & self.params
        return f.LogFlatAtZero(node) if may_vanish else log(node)
