"""A formula in the form that floats can take: no step overflows, underflows or cancels before its log."""

from collections.abc import Iterable
from functools import cache

import sympy
from sympy import Add, Basic, Expr, Mul, S

from mlejax.symbolic import functions as f
from mlejax.symbolic.bounds import Bounds
from mlejax.symbolic.identities import with_erfc, with_expm1, with_one_denominator, with_ratios
from mlejax.symbolic.like_terms import combine
from mlejax.symbolic.logs import Expansion, Split
from mlejax.symbolic.trees import log, variables

_ONLY_AS_LOGS = (sympy.gamma, sympy.lowergamma, sympy.uppergamma, sympy.betainc_regularized, sympy.besseli)
_COMPLEMENTS = {
    f.LogLowerGamma: f.LogUpperGamma,
    f.LogUpperGamma: f.LogLowerGamma,
    f.LogLowerBeta: f.LogUpperBeta,
    f.LogUpperBeta: f.LogLowerBeta,
    f.LogHalfErfc: lambda z: f.LogHalfErfc(-z),
}
_NEARLY_CERTAIN = sympy.Float(-1e-100)  # the log of a probability, shortly before it underflows


class StableForm(Expansion):
    """Goes on into sums and special functions, with functions of mlejax's own."""

    def __init__(self, bounds: Bounds, params: frozenset[sympy.Symbol]) -> None:
        super().__init__(bounds)
        self.params = params
        self.is_wild = cache(self._is_wild)

    def _is_wild(self, node: Expr) -> bool:
        """Whether ordinary arguments can take it out of the range of floats."""
        if not variables(node):
            return not 1e-100 < abs(self.bounds(node).lower) < 1e100 and node != 0
        if node.is_Pow:
            return (
                bool(variables(node.exp)) or abs(self.bounds(node.exp).lower) > 8 or self.is_wild(node.base)
            )
        if node.is_Piecewise:
            return any(self.is_wild(pair.expr) for pair in node.args)
        if node.is_Add or node.is_Mul or isinstance(node, sympy.Abs):
            return any(map(self.is_wild, node.args))
        return isinstance(node, (sympy.exp, sympy.erfc, sympy.cosh, sympy.sinh, *_ONLY_AS_LOGS))

    def expand(self, node: Basic) -> Basic:
        if isinstance(node, sympy.loggamma):
            (z,) = node.args
            return f.LogAbsGamma(self(z)) + (0 if self.is_gamma_positive(z) else f.GammaBranch(self(z)))
        if node.is_Add:
            return (
                with_expm1(super().expand(node)) if (other := with_erfc(node)) is node else self.kept(other)
            )
        factors = Mul.make_args(node) if isinstance(node, Expr) else ()
        if any(map(self.needs_logs, factors)):
            wild = [factor for factor in factors if self.needs_logs(factor) or self.joins_logs(factor)]
            rest, part = self.split(Mul(*wild))
            others = Mul(*(factor for factor in factors if factor not in wild))
            return self(others) * rest * sympy.exp(part, evaluate=False)
        return super().expand(node)

    def kept(self, node: Expr) -> Expr:
        return self.add(map(self, Add.make_args(node)))

    def needs_logs(self, factor: Expr) -> bool:
        """Whether a factor outside any log is still better computed as the exp of one."""
        base, exponent = factor.args if factor.is_Pow else (factor, S.One)
        if not variables(factor):
            return False
        if variables(exponent):
            return not self.may_alternate(factor)
        is_divisor = self.bounds.sign(exponent) == -1 and self.bounds.sign(base) == 1 and self.is_wild(base)
        return is_divisor or (isinstance(base, _ONLY_AS_LOGS) and not self.may_alternate_at_root(factor))

    def may_alternate_at_root(self, factor: Expr) -> bool:
        return factor.is_Pow and not factor.exp.is_Integer and self.may_alternate(factor)

    def joins_logs(self, factor: Expr) -> bool:
        return isinstance(factor, sympy.exp | sympy.erfc) or (not variables(factor) and self.is_wild(factor))

    def split_anew(self, node: Expr) -> Split:
        if node.is_Add:
            return self.split_sum(node)
        if node.is_Mul and (simpler := with_ratios(node, self.bounds)) is not node:
            return self.split(simpler)
        if not isinstance(node, (sympy.erfc, sympy.cosh, sympy.sinh, *_ONLY_AS_LOGS)):
            return super().split_anew(node)
        *shapes, z = map(self, node.args)
        match node:
            case sympy.gamma():
                return Split(
                    S.One if self.is_gamma_positive(*node.args) else f.GammaSign(z), f.LogAbsGamma(z)
                )
            case sympy.lowergamma() | sympy.uppergamma():
                tail = f.LogLowerGamma if isinstance(node, sympy.lowergamma) else f.LogUpperGamma
                return Split(
                    S.One, tail(*shapes, z) + self.split(sympy.gamma(node.args[0], evaluate=False)).log
                )
            case sympy.betainc_regularized():
                a, b, start = shapes
                if start == 0 or z == 1:
                    return Split(
                        S.One, f.LogLowerBeta(a, b, z) if start == 0 else f.LogUpperBeta(a, b, start)
                    )
                return self.difference(f.LogLowerBeta(a, b, z), f.LogLowerBeta(a, b, start))
            case sympy.erfc():
                return Split(S.One, f.LogHalfErfc(z) + log(S(2)))
            case sympy.besseli() if shapes == [0]:
                return Split(S.One, f.LogI0(z))
            case sympy.besseli():
                return self.product([self.split(node.args[1]), Split(S.One, f.LogI1OverZ(z))])
            case sympy.cosh():
                return Split(S.One, f.LogAddExp(z, -z) - log(S(2)))
        return self.product([self.difference(z, -z), Split(S.One, -log(S(2)))])

    def constant(self, node: Expr) -> Split:
        is_large_gamma = isinstance(node, sympy.gamma) and self.bounds(*node.args).lower > 100
        return Split(S.One, f.LogAbsGamma(*node.args)) if is_large_gamma else super().constant(node)

    def is_gamma_positive(self, z: Expr) -> bool:
        return self.bounds.sign(z) == 1 or self.bounds.is_whole(z)

    def split_sum(self, node: Expr) -> Split:
        simpler = with_one_denominator(with_erfc(node))
        if not simpler.is_Add:
            return self.split(simpler)
        if not self.is_wild(simpler):
            return self.whole(node)
        terms = [self.split(term) for term in simpler.args]
        signs = [term.rest for term in terms]
        if set(signs) in ({1}, {-1}):
            return Split(signs[0], _log_of_sum([term.log for term in terms]))
        if signs in ([1, -1], [-1, 1]):
            rest, part = self.difference(*(term.log for term in (terms if signs[0] == 1 else terms[::-1])))
            return Split(S(self.bounds.sign(node) or rest), part)
        shift = f.Peak(*(part for term in terms for part in term))
        return Split(Add(*(term.rest * f.ShiftedExp(term.log, shift) for term in terms)), shift)

    def difference(self, first: Expr, second: Expr) -> Split:
        """e^first - e^second. Two probabilities near 1 are swapped for their complements."""
        shared = Add(*set(Add.make_args(first)).intersection(Add.make_args(second)))
        first, second = first - shared, second - shared
        not_first, not_second = (
            _COMPLEMENTS[tail.func](*tail.args) if tail.func in _COMPLEMENTS else None
            for tail in (first, second)
        )
        if first == 0 and not_second is not None:
            return Split(S.One, shared + not_second)
        if second == 0 and not_first is not None:
            return Split(S.NegativeOne, shared + not_first)
        parts = _difference(first, second)
        if not_first is not None and not_second is not None:
            conditions = [first + second > _NEARLY_CERTAIN, sympy.true]
            parts = self.choice([_difference(not_second, not_first), parts], conditions)
        return Split(parts.rest, shared + parts.log)

    def add(self, terms: Iterable[Expr]) -> Expr:
        return combine(Add(*terms), self.params)

    def plain_log(self, node: Expr) -> Expr:
        constant, remainder = node.as_coeff_Add()
        return f.Log1p(remainder) if constant == 1 and variables(remainder) else log(node)


def _difference(first: Expr, second: Expr) -> Split:
    return Split(f.SignOfGap(first, second), f.LogAbsDiffExp(first, second))


def _log_of_sum(logs: list[Expr]) -> Expr:
    if len(logs) == 2 and S.Zero in logs:
        z = Add(*logs)
        return f.Softplus(-1, -z) if z.could_extract_minus_sign() else f.Softplus(1, z)
    return f.LogAddExp(*logs)
