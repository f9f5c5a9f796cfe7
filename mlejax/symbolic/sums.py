"""The logs of sums and differences whose terms may be out of the range of floats."""

import sympy
from sympy import Add, Expr, Mul, S

from mlejax.symbolic import functions as f
from mlejax.symbolic.logs import Expansion, Split
from mlejax.symbolic.trees import variables

_COMPLEMENTS = {
    f.LogLowerGamma: f.LogUpperGamma,
    f.LogUpperGamma: f.LogLowerGamma,
    f.LogLowerBeta: f.LogUpperBeta,
    f.LogUpperBeta: f.LogLowerBeta,
    f.LogHalfErfc: lambda z: f.LogHalfErfc(-z),
}
_NEARLY_CERTAIN = sympy.Float(-1e-100)  # the log of a probability, shortly before it underflows


def split_sum(expansion: Expansion, total: Expr) -> Split:
    terms = [expansion.product(_in_a_sum(expansion, x) for x in Mul.make_args(term)) for term in total.args]
    signs = [term.rest for term in terms]
    if set(signs) in ({1}, {-1}):
        return Split(signs[0], _log_of_sum([term.log for term in terms]))
    if signs in ([1, -1], [-1, 1]):
        larger, smaller = terms if signs[0] == 1 else terms[::-1]
        rest, part = split_difference(expansion, larger.log, smaller.log)
        return Split(S(expansion.bounds.sign(total) or rest), part)
    shift = f.Peak(*(part for term in terms for part in term))
    return Split(Add(*(term.rest * f.ShiftedExp(term.log, shift) for term in terms)), shift)


def _in_a_sum(expansion: Expansion, factor: Expr) -> Split:
    """A factor that can pass through 0 stays out of the log, where it would lose its derivatives."""
    rest, part = whole = expansion.split(factor)
    if isinstance(rest, f.SignOfGap) and f.LogAbsDiffExp(*rest.args) in Add.make_args(part):
        first, second = rest.args
        shift = f.Peak(1, first, 1, second)
        return Split(
            f.Expm1(first - shift) - f.Expm1(second - shift), part - f.LogAbsDiffExp(*rest.args) + shift
        )
    if factor.is_Pow and factor.exp.is_Integer and factor.exp > 0 and variables(factor):
        rest, part = expansion.split(factor.base)
        if part == 0:
            return Split(rest**factor.exp, S.Zero)
    return whole


def split_difference(expansion: Expansion, first: Expr, second: Expr) -> Split:
    """e^first - e^second. Two probabilities near 1 are swapped for their complements."""
    shared = Add(*set(Add.make_args(first)).intersection(Add.make_args(second)))
    first, second = first - shared, second - shared
    not_first, not_second = _complement(first), _complement(second)
    if first == 0 and not_second is not None:
        return Split(S.One, shared + not_second)
    if second == 0 and not_first is not None:
        return Split(S.NegativeOne, shared + not_first)
    if first.func is second.func is f.LogHalfErfc:
        (u,), (v,) = first.args, second.args
        side = f.SignOfGap(u, -v)  # a change of sign gives the complement
        tails = f.LogHalfErfc(side * u), f.LogHalfErfc(side * v)
        return Split(f.SignOfGap(v, u), shared + f.LogAbsDiffExp(*tails))
    parts = _difference(first, second)
    if not_first is not None and not_second is not None:
        conditions = [first + second > _NEARLY_CERTAIN, sympy.true]
        parts = expansion.choice([_difference(not_second, not_first), parts], conditions)
    return Split(parts.rest, shared + parts.log)


def _complement(log_tail: Expr) -> Expr | None:
    return _COMPLEMENTS[log_tail.func](*log_tail.args) if log_tail.func in _COMPLEMENTS else None


def _difference(first: Expr, second: Expr) -> Split:
    return Split(f.SignOfGap(first, second), f.LogAbsDiffExp(first, second))


def _log_of_sum(logs: list[Expr]) -> Expr:
    if len(logs) == 2 and S.Zero in logs:
        z = Add(*logs)
        return f.Softplus(-1, -z) if z.could_extract_minus_sign() else f.Softplus(1, z)
    return f.LogAddExp(*logs)
