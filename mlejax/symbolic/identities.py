"""Identities that remove a cancellation. Each returns its very argument where it does not apply."""

import sympy
from sympy import Add, Expr, Mul, S

from mlejax.symbolic.bounds import Bounds
from mlejax.symbolic.functions import Expm1, Expm1Over, Log1p, Log1pOver
from mlejax.symbolic.trees import variables

_OVER = {Log1p: Log1pOver, Expm1: Expm1Over}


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


def with_limit_at_zero(term: Expr) -> Expr:
    """log(1 + k u) / k and (exp(k u) - 1) / k become functions that are smooth at k = 0."""
    for function in (factor for factor in Mul.make_args(term) if factor.func in _OVER):
        parts, multiples = Add.make_args(*function.args), Add.make_args(_without(term, [function]))
        for k in sympy.ordered(set.intersection(*(set(Mul.make_args(part)) for part in parts))):
            over = [multiple for multiple in multiples if k.is_symbol and 1 / k in Mul.make_args(multiple)]
            if over:
                ratio = _OVER[function.func](k, Add(*(part / k for part in parts)))
                others = Add(*(multiple for multiple in multiples if multiple not in over))
                return Add(*(multiple * k for multiple in over)) * ratio + others * function
    return term


def with_complements(total: Expr, bounds: Bounds) -> Expr:
    """1 - w F - (1 - w) G is w (1 - F) + (1 - w) (1 - G), where each of those has a form of its own."""
    tails = {term: found for term in Add.make_args(total) if (found := _from_its_limit(term, bounds))}
    for chosen in (list(tails), *([term] for term in tails)) if total.is_Add and tails else ():
        others = [term for term in total.args if term not in chosen]
        settled = [term for term in others if not term.has(sympy.exp, sympy.erf, sympy.erfc)]
        remainder = sympy.expand_mul(Add(*settled, *(tails[term][0] for term in chosen)), deep=False)
        if bounds.sign(remainder) == 1:
            unsettled = (term for term in others if term not in settled)
            return Add(*unsettled, *(tails[term][1] for term in chosen), remainder, evaluate=remainder == 0)
    return total


def _from_its_limit(term: Expr, bounds: Bounds) -> tuple[Expr, Expr] | None:
    """A term -w F as its lowest value, and the tail that it adds to that."""
    for factor in Mul.make_args(term):
        if not (factor.has(sympy.exp, sympy.erf, sympy.erfc) and variables(factor)):
            continue
        weight = _without(term, [factor])
        if isinstance(factor, sympy.erf) and bounds.sign(weight) == 1:
            weight, factor = -weight, -factor
        top = bounds(factor).upper
        if bounds.sign(weight) == -1 and top in (1, 2):
            tail = int(top) - factor
            tail = with_one_denominator(with_erfc(tail)) if tail.is_Add else tail
            if not tail.is_Add:
                return weight * int(top), -weight * tail
    return None


def with_one_denominator(total: Expr) -> Expr:
    """1 - a / (a + b) is b / (a + b)."""
    constant, term = total.as_coeff_Add()
    for factor in Mul.make_args(term) if constant else ():
        if _is_over_a_sum(factor):
            numerator = constant * factor.base + _without(term, [factor])
            if not numerator.is_Add:
                return numerator * factor
    return total


def with_ratios(product: Expr, bounds: Bounds, params: frozenset[sympy.Symbol]) -> Expr:
    """a / (a + b) is 1 / (1 + b / a), whose log is right however large an estimated a is."""
    for factor in filter(_is_over_a_sum, product.args):
        terms = factor.base.args
        for term in terms if all(bounds.sign(term) == 1 for term in terms) else ():
            if variables(term) & params and set(Mul.make_args(term)) <= set(product.args):
                ratio = Add(*(other / term for other in terms if other is not term))
                return _without(product, [factor, *Mul.make_args(term)]) / (1 + ratio)
    return product


def _is_over_a_sum(factor: Expr) -> bool:
    return bool(factor.is_Pow and factor.exp == -1 and factor.base.is_Add)


def _without(product: Expr, factors: list[Expr]) -> Expr:
    return Mul(*(factor for factor in Mul.make_args(product) if factor not in factors))
