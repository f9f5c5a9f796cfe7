"""Identities that remove a cancellation. Each returns its very argument where it does not apply."""

import sympy
from sympy import Add, Expr, Mul, S

from mlejax.symbolic.bounds import Bounds
from mlejax.symbolic.functions import Expm1


def with_erfc(total: Expr) -> Expr:
    """1 + erf(z) is erfc(-z), and erf(u) - erf(v) is erfc(v) - erfc(u), which keep their tails."""
    constant, weights = S.Zero, []
    for term in total.args:
        weight, function = term.as_coeff_Mul()
        if function != 1 and not isinstance(function, sympy.erf | sympy.erfc):
            return total
        constant += 0 if isinstance(function, sympy.erf) else weight
        weights += [(weight if isinstance(function, sympy.erf) else -weight, z) for z in function.args]

    def erfc(z: Expr) -> Expr:
        return sympy.erfc(z, evaluate=False)

    match weights:
        case [(weight, z)] if constant == 0:
            return weight * sympy.erf(z, evaluate=False)
        case [(weight, z)] if abs(weight) == abs(constant):
            return constant * erfc(-z if weight == constant else z)
        case [(weight, u), (other, v)] if constant == 0 and abs(weight) == abs(other):
            return weight * erfc(-v if weight == other else v) - weight * erfc(u)
    return total


def with_expm1(total: Expr) -> Expr:
    constant, term = total.as_coeff_Add()
    weight, function = term.as_coeff_Mul()
    is_expm1 = isinstance(function, sympy.exp) and weight == -constant
    return weight * Expm1(*function.args) if is_expm1 else total


def with_one_denominator(total: Expr) -> Expr:
    """1 - a / (a + b) is b / (a + b)."""
    constant, term = total.as_coeff_Add()
    for factor in Mul.make_args(term) if constant else ():
        if _is_over_a_sum(factor):
            numerator = constant * factor.base + _without(term, [factor])
            if not numerator.is_Add:
                return numerator * factor
    return total


def with_ratios(product: Expr, bounds: Bounds) -> Expr:
    """a / (a + b) is 1 / (1 + b / a), whose log is right however large a is."""
    for factor in filter(_is_over_a_sum, product.args):
        terms = factor.base.args
        for term in terms if all(bounds.sign(term) == 1 for term in terms) else ():
            if not term.is_Number and set(Mul.make_args(term)) <= set(product.args):
                ratio = Add(*(other / term for other in terms if other is not term))
                return _without(product, [factor, *Mul.make_args(term)]) / (1 + ratio)
    return product


def _is_over_a_sum(factor: Expr) -> bool:
    return bool(factor.is_Pow and factor.exp == -1 and factor.base.is_Add)


def _without(product: Expr, factors: list[Expr]) -> Expr:
    return Mul(*(factor for factor in Mul.make_args(product) if factor not in factors))
