"""A user's formula in a smaller language, which is all that the later steps need to know.

Its symbols have no assumptions, and are told apart by name. Finite sums are written out, the relatives of
the gamma function are ratios of it, and steps are `Piecewise`.
"""

from collections.abc import Callable, Mapping
from typing import Any

import sympy
from sympy import Basic, Dummy, Expr, Indexed, Piecewise, S, Symbol
from sympy.codegen import cfunctions
from sympy.concrete.expr_with_limits import ExprWithLimits

from mlejax.errors import ModelError
from mlejax.symbolic.trees import piecewise, rebuilt, variables

MOST_TERMS = 2_000  # written out, in all
_FEW_TERMS = 16  # a longer sum is left to the machine, unless its index picks entries


def _gamma(z: Expr) -> Expr:
    return sympy.gamma(z, evaluate=False)


def _beta(a: Expr, b: Expr) -> Expr:
    return _gamma(a) * _gamma(b) / _gamma(a + b)


def _heaviside(z: Expr, at_zero: Expr = S.Half) -> Expr:
    if at_zero in (0, 1):
        return piecewise([S.Zero, S.One], [z < 0 if at_zero else z <= 0, sympy.true])
    step = piecewise([at_zero, S.One], [sympy.Eq(z, 0), sympy.true])
    return piecewise([S.Zero, step], [z < 0, sympy.true])


_DEFINITIONS: dict[type, Callable[..., Expr]] = {
    sympy.factorial: lambda k: _gamma(k + 1),
    sympy.binomial: lambda n, k: _gamma(n + 1) / (_gamma(k + 1) * _gamma(n - k + 1)),
    sympy.RisingFactorial: lambda x, k: _gamma(x + k) / _gamma(x),
    sympy.FallingFactorial: lambda x, k: _gamma(x + 1) / _gamma(x - k + 1),
    sympy.beta: lambda a, b=None: _beta(a, a if b is None else b),
    sympy.betainc: lambda a, b, *ends: _beta(a, b) * sympy.betainc_regularized(a, b, *ends),
    sympy.digamma: lambda z: sympy.polygamma(0, z, evaluate=False),
    sympy.trigamma: lambda z: sympy.polygamma(1, z, evaluate=False),
    sympy.Heaviside: _heaviside,
    sympy.KroneckerDelta: lambda a, b: Piecewise((1, sympy.Eq(a, b)), (0, True)),
    sympy.sech: lambda z: 1 / sympy.cosh(z, evaluate=False),
    cfunctions.log1p: lambda u: sympy.log(1 + u, evaluate=False),
    cfunctions.expm1: lambda u: sympy.exp(u, evaluate=False) - 1,
    # sympy brings these in for symbols that it does not know to be real.
    sympy.re: lambda z: z,
    sympy.conjugate: lambda z: z,
    sympy.im: lambda z: S.Zero,
    sympy.UnevaluatedExpr: lambda z: z,
}


class Canonical:
    """Converts a formula, and remembers the symbol that the user had for each name."""

    def __init__(self) -> None:
        self.originals: dict[str, Symbol | sympy.IndexedBase] = {}
        self.terms = 0
        self.known: dict[Any, Basic] = {}

    def __call__(self, node: Basic, bound: Mapping[str, Expr] = {}) -> Basic:
        key = (node, *bound.items())
        if key not in self.known:
            self.known[key] = self.convert(node, bound)
        return self.known[key]

    def convert(self, node: Basic, bound: Mapping[str, Expr]) -> Basic:
        if isinstance(node, sympy.Idx):
            return self(node.label, bound)
        if type(node) in (Symbol, Dummy):
            return bound[str(node)] if str(node) in bound else self.named(node)
        if isinstance(node, sympy.IndexedBase):
            raise ModelError(f"{node} is indexed, so the formula must give it an index, as in {node}[0].")
        if type(node) is Indexed:
            label = self.named(node.base)
            return sympy.IndexedBase(label)[*(self(index, bound) for index in node.indices)]
        if node.is_Float and abs(node) <= 1000 and float(4 * node).is_integer():
            return sympy.Rational(int(4 * node), 4)  # so that x**2.0 is a square, and 0.5 + 0.5 cancels 1
        if isinstance(node, ExprWithLimits):
            return self.over_range(node.func, node.function, list(node.limits), bound)

        args = [self(argument, bound) for argument in node.args]
        if type(node) in _DEFINITIONS:
            return _DEFINITIONS[type(node)](*args)
        if isinstance(node, Piecewise):
            return _taken_branches(args)
        result = rebuilt(node, args)
        return _guarded_product(result) if result.is_Mul else result

    def named(self, original: Symbol | sympy.IndexedBase) -> Symbol:
        first = self.originals.setdefault(original.name, original)
        if first != original and Dummy in (type(first), type(original)):
            raise ModelError(f"The formula has two symbols named {original.name}. Give each its own name.")
        if isinstance(first, Symbol) != isinstance(original, Symbol):
            raise ModelError(f"The formula has {original.name} both with an index and without one.")
        return Symbol(original.name)

    def over_range(self, kind: type, term: Expr, limits: list[Any], bound: Mapping[str, Expr]) -> Expr:
        if not limits:
            return self(term, bound)
        *inner, (index, *ends) = limits
        if len(ends) != 2:
            raise ModelError(f"The {kind.__name__} over {index} needs both its limits.")
        first, last = (self(end, bound) for end in ends)

        def term_at(value: Expr) -> Expr:
            return self.over_range(kind, term, inner, {**bound, str(index): value})

        count = last - first + 1 if first.is_Integer and last.is_Integer else S.Infinity
        picks_entries = any(str(index) in map(str, variables(entry)) for entry in term.atoms(Indexed))
        if kind is sympy.Integral or (kind is sympy.Sum and count > _FEW_TERMS and not picks_entries):
            dummy = Dummy(index.name)
            return kind(term_at(dummy), (dummy, first, last))
        if count is S.Infinity:
            raise ModelError(
                f"The {kind.__name__} over {index} needs whole numbers as its limits, not {first} and "
                f"{last}. Write the formula for one observation, since mlejax sums over the rows, "
                "and a rising product as rf(x, k)."
            )
        self.terms += max(count, 0)
        if self.terms > MOST_TERMS:
            raise ModelError(f"The formula's sums and products have more than {MOST_TERMS:,} terms.")
        terms = [term_at(first + step) for step in range(count)]
        return sympy.Add(*terms) if kind is sympy.Sum else _guarded_product(sympy.Mul(*terms))


def _taken_branches(pairs: list[Basic]) -> Expr:
    """Without the branches that the value of an index has ruled out."""
    pairs = [pair for pair in pairs if pair.cond is not sympy.false]
    last = next((place for place, pair in enumerate(pairs) if pair.cond is sympy.true), len(pairs))
    return piecewise(*zip(*(pair.args for pair in pairs[: last + 1]), strict=True)) if pairs else S.NaN


def _guarded_product(product: Expr) -> Expr:
    """Where a step is 0, so is the product, even if its other factors have no value there."""
    factors = sympy.Mul.make_args(product)
    for step in factors:
        values = [pair.expr for pair in step.args] if isinstance(step, Piecewise) else []
        others = [factor for factor in factors if factor is not step]
        if S.Zero in values and any(factor.args and not isinstance(factor, Indexed) for factor in others):
            inside = [
                value if value == 0 else _guarded_product(sympy.Mul(value, *others)) for value in values
            ]
            return piecewise(inside, [pair.cond for pair in step.args])
    return product


def for_one_row(formula: Expr, params: set[str], over: type) -> Expr:
    """Drops the row's index from x[i] and X[i, j], and any `Sum` or `Product` over all the rows."""
    firsts = {entry.indices[0] for entry in formula.atoms(Indexed) if entry.base.name not in params}
    rows = {index for index in firsts & formula.free_symbols if str(index) == "i"}
    if formula.func is over and (limits := formula.limits[-1])[0] in firsts and not limits[2].is_number:
        row, first, last = limits
        if (first, str(last)) not in [(1, "n"), (1, "N"), (0, "n - 1"), (0, "N - 1")]:
            raise ModelError(
                f"A {over.__name__} over the rows takes them all, from 1 to n, not from {first} to {last}. "
                "Pass only the rows that count, or mark them by a column."
            )
        formula = over(formula.function, *formula.limits[:-1]) if formula.limits[:-1] else formula.function
        rows = {row}
    if not rows:
        return formula

    def in_row(entry: Indexed) -> Expr:
        base, *indices = entry.args
        if base.name in params or indices[0] not in rows:
            return entry
        return base[*indices[1:]] if indices[1:] else Symbol(base.name, **base.assumptions0)

    result = formula.replace(lambda node: isinstance(node, Indexed), in_row)
    if rows & result.free_symbols:
        raise ModelError(
            f"{rows.pop()} counts the rows, so it can only be the first index of the data. Give a lagged "
            "value a column of its own."
        )
    return result
