"""The variance of the score, where a function u of the response has a gamma or a beta-prime distribution.

That covers the Weibull, Gumbel, Laplace, logistic, Cauchy, Student's t and their relatives, whose integrals
sympy seldom finishes. The score is a sum of powers and logs of u and 1 + u, and each of their products has
as its mean a derivative of a ratio of gamma functions.
"""

from collections.abc import Iterator
from functools import cache

import sympy

from mlejax.symbolic.derivation.derivatives import symmetric
from mlejax.symbolic.derivation.row import Row
from mlejax.symbolic.derivation.separation import product, separate

_U = sympy.Dummy("u", positive=True)
_V = sympy.Dummy("v", positive=True)  # 1 + u
_LOG_U, _LOG_V = sympy.log(_U), sympy.log(_V)
_A, _B = sympy.Dummy("a", real=True), sympy.Dummy("b", real=True)


class _Unsuited(Exception):
    """The density or the score does not have the form that is needed."""


def variances(row: Row, score: sympy.ImmutableMatrix) -> Iterator[sympy.ImmutableMatrix]:
    """A candidate for each pivot that suits. Whether u covers the support is left to the numerical check."""
    [response] = row.responses
    for pivot in _pivots(row.body, response):
        try:
            yield _variance(row.body, score, response, _inverses(pivot, response, _U))
        except _Unsuited:
            continue


def _pivots(body: sympy.Expr, response: sympy.Symbol) -> Iterator[sympy.Expr]:
    for node in sympy.ordered(body.atoms(sympy.log)):
        constant, rest = node.args[0].as_independent(response, as_Add=True)
        if constant != 0 and rest != 0:
            yield rest / constant
    for term in sympy.Add.make_args(body):
        if term.has(response):
            yield -term


def _inverses(function: sympy.Expr, response: sympy.Symbol, value: sympy.Expr) -> list[sympy.Expr]:
    """The responses at which the function has this value, found by undoing one operation at a time."""
    if function == response:
        return [value]
    inside = [argument for argument in function.args if argument.has(response)]
    if len(inside) != 1:
        raise _Unsuited
    [inner] = inside
    if function.is_Add:
        values = [value - (function - inner)]
    elif function.is_Mul:
        values = [value / sympy.Mul(*(factor for factor in function.args if factor != inner))]
    elif function.is_Pow and inner == function.base:
        root = value ** (1 / function.exp)
        values = [root, -root] if function.exp.is_even and not inner.is_positive else [root]
    elif isinstance(function, sympy.Abs):
        values = [value, -value]
    elif isinstance(function, sympy.exp | sympy.log):
        values = [function.inverse()(value)]
    else:
        raise _Unsuited
    return [inverse for value in values for inverse in _inverses(inner, response, value)]


def _variance(
    body: sympy.Expr, score: sympy.ImmutableMatrix, response: sympy.Symbol, inverses: list[sympy.Expr]
) -> sympy.ImmutableMatrix:
    pairs = [(j, k) for j in range(len(score)) for k in range(j, len(score))]
    upper = dict.fromkeys(pairs, sympy.S.Zero)
    for inverse in inverses:  # two halves, taken to be equally likely
        stretch = sympy.factor_terms(inverse.diff(_U)).as_independent(_U, as_Add=False)[1]
        kernel = separate(_in_pivot(body.xreplace({response: inverse}) + sympy.log(stretch)), [_U, _V])
        kernel = {f: sympy.cancel(coefficient) for f, coefficient in kernel.items() if f != 1}
        shape, rate, power = kernel.pop(_LOG_U, 0) + 1, -kernel.pop(_U, 0), -kernel.pop(_LOG_V, 0)
        if any(rest != 0 for rest in kernel.values()) or (rate == 0) == (power == 0):
            raise _Unsuited
        terms = [separate(_in_pivot(entry.xreplace({response: inverse})), [_U, _V]) for entry in score]
        for j, k in pairs:
            means = (c * _mean(f, shape, rate, power) for f, c in product(terms[j], terms[k]).items())
            upper[j, k] += sympy.Add(*means) / len(inverses)
    return symmetric({pair: _cancelled(entry) for pair, entry in upper.items()})


def _in_pivot(node: sympy.Expr) -> sympy.Expr:
    """Rewrites from the leaves up, opening logs and powers of products and naming each 1 + u."""
    if not node.args or isinstance(node, sympy.Piecewise):
        return node
    arguments = [_in_pivot(argument) for argument in node.args]
    if isinstance(node, sympy.exp):
        return sympy.expand_power_exp(sympy.exp(sympy.expand(arguments[0])))
    is_root = node.is_Pow and not (node.exp.is_Integer and node.exp > 0)
    if not (is_root or isinstance(node, sympy.log | sympy.Abs | sympy.sign)):
        return node.func(*arguments)
    if arguments[0].is_Add and arguments[0].has(_U):
        arguments[0] = sympy.factor(arguments[0]).xreplace({1 + _U: _V})
    return sympy.expand_log(sympy.expand_power_base(node.func(*arguments)))


@cache
def _mean(function: sympy.Expr, shape: sympy.Expr, rate: sympy.Expr, power: sympy.Expr) -> sympy.Expr:
    """The mean of u^a v^b log(u)^j log(v)^k, under u^(shape - 1) times exp(-rate u) or v^-power."""
    powers = dict.fromkeys([_U, _V, _LOG_U, _LOG_V], sympy.S.Zero)
    for factor in sympy.Mul.make_args(function) if function != 1 else ():
        base, exponent = factor.as_base_exp()
        if base not in powers or exponent.has(_U, _V):
            raise _Unsuited
        powers[base] += exponent
    a, b, j, k = powers.values()
    if not all(order.is_Integer and order >= 0 for order in (j, k)) or (power == 0 and (b != 0 or k != 0)):
        raise _Unsuited
    gamma = sympy.gamma
    arguments = [shape + _A] if power == 0 else [shape + _A, power - _B - shape - _A]
    if not all(sympy.expand(argument.subs({_A: a, _B: b})).is_positive for argument in arguments):
        raise _Unsuited  # the mean is infinite for some values of the parameters
    total = sympy.Mul(*map(gamma, arguments)) * (rate**-_A if power == 0 else 1 / gamma(power - _B))
    mean = total.diff((_A, j), (_B, k)).subs({_A: a, _B: b}) / total.subs({_A: 0, _B: 0})
    return mean.replace(lambda node: isinstance(node, gamma | sympy.polygamma), _stepped_down)


def _stepped_down(node: sympy.Expr) -> sympy.Expr:
    """Uses the recurrence to take whole numbers out of the argument, so that like terms can cancel."""
    whole, rest = sympy.expand(node.args[-1]).as_coeff_Add()
    if not (whole.is_Rational and 1 <= whole < 50 and rest.is_positive):
        return node
    start = rest + whole % 1
    steps = [start + step for step in range(int(whole))]
    if isinstance(node, sympy.gamma):
        return sympy.gamma(start) * sympy.Mul(*steps)
    order = node.args[0]
    gains = ((-1) ** order * sympy.factorial(order) / step ** (order + 1) for step in steps)
    return sympy.polygamma(order, start) + sympy.Add(*gains)


def _cancelled(entry: sympy.Expr) -> sympy.Expr:
    """Cancels in a field of fractions, which is many times faster than sympy.cancel."""
    return entry if entry.is_Rational else sympy.sfield(entry)[1].as_expr()
