"""Computing a formula in its stable form with JAX.

Each subexpression is computed once. The parts of a sum or a product that have only parameters are joined
first, and so stay scalars. Those that have only data are joined too, and so leave the optimiser's loop.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntFlag
from functools import reduce
from typing import Any

import jax.numpy as jnp
import sympy
from sympy import Basic, Expr, Mul, Symbol

from mlejax.errors import ModelError
from mlejax.modelling.signature import Signature
from mlejax.special.logs import gate, times_log
from mlejax.symbolic.functions import IN_JAX, Logarithm, LogIntegral, LogSum, is_log
from mlejax.symbolic.pickling import KeptAsWritten
from mlejax.symbolic.trees import variables
from mlejax.variates.quadrature import log_integral

_LONG_PREDICTOR = 4  # terms, from which a matrix product is quicker than a derivative for each pair

Signed = tuple[int, Any]  # 1 or -1, and what it multiplies


class Kind(IntFlag):
    CONSTANT = 0
    PARAMS = 1
    DATA = 2
    MIXED = 3


@dataclass(frozen=True, eq=False)
class CompiledFormula(KeptAsWritten):
    """A model's `logpdf`."""

    stable_form: Expr
    signature: Signature
    params: frozenset[Symbol]
    __name__ = "the formula"

    def __call__(self, /, **values: Any) -> Any:
        arrays = {Symbol(name): jnp.asarray(values[name], float) for name in self.signature.names}
        terms = Evaluation(arrays, self.params)(self.stable_form)
        # The data can cancel from a formula, and each row still counts.
        rows = [array.shape[:1] for symbol, array in arrays.items() if symbol not in self.params]
        return terms if jnp.ndim(terms) else jnp.broadcast_to(terms, max(rows, default=()))


class Evaluation:
    def __init__(self, values: Mapping[Symbol, Any], params: frozenset[Symbol]) -> None:
        self.values, self.params = values, params
        self.known: dict[Basic, Any] = {}

    def __call__(self, node: Basic) -> Any:
        if node not in self.known:
            self.known[node] = self.compute(node)
        return self.known[node]

    def kind(self, node: Basic) -> Kind:
        names = variables(node)
        return Kind(bool(names & self.params) * Kind.PARAMS + bool(names - self.params) * Kind.DATA)

    def compute(self, node: Basic) -> Any:
        if not variables(node) and not node.has(Logarithm):
            return _real(node.evalf(20)) if isinstance(node, Expr) else bool(node)
        if node.is_Symbol:
            return self.values[node]
        if node.is_Indexed:
            return self.entry(node)
        if node.is_Add:
            return self.add(node.args)
        if node.is_Mul:
            return self.multiply(node.args)
        if node.is_Pow:
            return self.power(*node.args)
        if node.is_Piecewise:
            return self.choose(node.args)
        if isinstance(node, LogIntegral):
            return self.integrate(node)
        return IN_JAX[type(node)](*map(self, node.args))

    def entry(self, node: sympy.Indexed, is_wanted: Any = True) -> Any:
        label = node.base.label
        array = self.values[label]
        indices: list[Any] = [
            int(i) if i.is_Integer else jnp.where(is_wanted, self(i), 0).astype(int) for i in node.indices
        ]
        if label not in self.params:
            lengths = array.shape[1:]
            if len(indices) != len(lengths) or any(
                index.is_Integer and not 0 <= index < length
                for index, length in zip(node.indices, lengths, strict=True)
            ):
                raise ModelError(
                    f"The formula has {node} in each row, but the column {label} has the shape {array.shape}."
                )
            indices.insert(0, jnp.arange(len(array)) if _is_looked_up(node) else slice(None))
        return array.at[*indices].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def by_kind(self, nodes: Iterable[Expr]) -> dict[Kind, list[Expr]]:
        groups: dict[Kind, list[Expr]] = {kind: [] for kind in map(Kind, range(4))}
        for node in nodes:
            groups[self.kind(node)].append(node)
        return groups

    def add(self, terms: Sequence[Expr]) -> Any:
        constants, params, data, mixed = self.by_kind(terms).values()
        # A constant joins the data, since x - 1e9 - mu must lose its 1e9 first.
        groups = [constants + data, params] if data else [constants + params]
        parts = [self.signed(group) for group in groups if group] + self.with_matrix_product(mixed)
        sign, total = reduce(_signed_sum, parts)
        return total if sign > 0 else -total

    def signed(self, terms: Sequence[Expr]) -> Signed:
        """Minus signs are held back, so that x - m is a subtraction, whose m a sampler takes as a hint."""
        parts = ((-1, self(-term)) if term.could_extract_minus_sign() else (1, self(term)) for term in terms)
        return reduce(_signed_sum, parts)

    def with_matrix_product(self, terms: Sequence[Expr]) -> list[Signed]:
        """The values to add up, with those of a long linear predictor already joined as X @ b."""
        linear = {}
        for term in terms if len(terms) >= _LONG_PREDICTOR else ():
            constants, params, data, mixed = self.by_kind(Mul.make_args(term)).values()
            if not mixed and len(params) == 1 and params[0].is_symbol and not any(map(_has_log, data)):
                column, coefficient = self(Mul(*constants, *data)), self(params[0])
                if jnp.ndim(column) == 1 and jnp.ndim(coefficient) == 0:
                    linear[term] = column, coefficient
        if len(linear) < _LONG_PREDICTOR:
            return [self.signed([term]) for term in terms]
        columns, coefficients = zip(*linear.values(), strict=True)
        predictor = jnp.stack(jnp.broadcast_arrays(*columns), axis=1) @ jnp.stack(coefficients)
        return [(1, predictor), *(self.signed([term]) for term in terms if term not in linear)]

    def multiply(self, factors: Sequence[Expr]) -> Any:
        constants, params, data, mixed = self.by_kind(factors).values()
        if data and any(map(_has_log, mixed)):
            weight = self(Mul(*data))
            counts = weight != 0
            return jnp.where(counts, weight * Branch(self, counts)(Mul(*constants, *params, *mixed)), 0.0)
        logs = sorted(filter(_has_log, mixed + data + params), key=lambda factor: bool(factor.is_Piecewise))
        if logs and (data or mixed) and len(factors) > len(constants) + 1:
            return times_log(self(Mul(*(f for f in factors if f is not logs[0]))), self(logs[0]))
        parts = [reduce(jnp.multiply, map(self, group)) for group in (constants + params, data) if group]
        return reduce(jnp.multiply, parts + [self(factor) for factor in mixed])

    def power(self, base: Expr, exponent: Expr) -> Any:
        if exponent.is_Integer:
            return self(base) ** int(exponent)
        if exponent.is_Rational and exponent.q == 2:
            return jnp.sqrt(self(base)) ** exponent.p
        return jnp.power(self(base), self(exponent))

    def integrate(self, node: LogIntegral) -> Any:
        log_term, index, lower, upper = node.args

        def at(x: Any) -> Any:
            return Evaluation({**self.values, index: x}, self.params)(log_term)

        return log_integral(at, float(lower), float(upper), isinstance(node, LogSum)).squeeze()

    def choose(self, pairs: Sequence[Any]) -> Any:
        if not pairs:
            return math.nan
        value, condition = pairs[0].args
        if not variables(condition):
            return self(value) if condition.doit() else self.choose(pairs[1:])
        is_taken = self(condition)
        is_known = not self.kind(condition) & Kind.PARAMS

        def branches(is_taken: Any) -> tuple[Any, Any]:
            this, others = Branch(self, is_taken, is_known), Branch(self, ~is_taken, is_known)
            return this(value), others.choose(pairs[1:])

        if isinstance(condition, sympy.Eq | sympy.Ne) and self.kind(condition) == Kind.PARAMS:
            # A special case for one value has no slope across it. The general one has, if it is right there.
            is_taken = jnp.where(_agree(*branches(is_taken)), isinstance(condition, sympy.Ne), is_taken)
        return jnp.where(is_taken, *branches(is_taken))


class Branch(Evaluation):
    """One side of a choice. Parameters come in through a gate, so that its NaNs reach no derivative."""

    def __init__(self, outside: Evaluation, is_taken: Any, is_known: bool = True) -> None:
        """`is_known` if the data alone settle where it is taken."""
        super().__init__(outside.values, outside.params)
        self.outside, self.is_taken, self.is_known = outside, is_taken, is_known

    def entry(self, node: sympy.Indexed, is_wanted: Any = True) -> Any:
        """An index may be out of range in the rows that do not take this branch."""
        is_wanted = (is_wanted & self.is_taken) if self.is_known else is_wanted
        return gate(self.is_taken, self.outside.entry(node, is_wanted))

    def compute(self, node: Basic) -> Any:
        if _is_looked_up(node):
            return self.entry(node)
        if not self.kind(node) & Kind.PARAMS:
            return self.outside(node)
        if isinstance(node, Expr) and self.is_shared(node):
            return gate(self.is_taken, self.outside(node))
        return super().compute(node)

    def is_shared(self, node: Expr) -> bool:
        """Whether to compute it outside: it is always finite, or it is one number for all rows."""
        if node.is_Add or node.is_Mul:
            return all(map(self.is_shared, node.args))
        is_scalar = self.kind(node) == Kind.PARAMS and jnp.ndim(self.is_taken) > 0
        return bool(node.is_symbol or node.is_Number or is_scalar) and not _is_looked_up(node)


def _signed_sum(first: Signed, second: Signed) -> Signed:
    if first[0] == second[0]:
        return first[0], first[1] + second[1]
    return 1, first[1] - second[1] if first[0] > 0 else second[1] - first[1]


def _is_looked_up(node: Basic) -> bool:
    return bool(node.is_Indexed and not all(index.is_Integer for index in node.indices))


def _has_log(node: Expr) -> bool:
    if node.is_Add or node.is_Mul:
        return any(map(_has_log, node.args))
    return node.is_Piecewise or is_log(node)


def _agree(first: Any, second: Any) -> Any:
    """To 1e-9. The floor is there because a plain comparison would be taken for a kink."""
    return jnp.all(jnp.floor(((first - second) / 1e-9) ** 2 / (1 + first**2)) == 0)


def _real(number: Expr) -> float:
    return float(number) if number.is_extended_real else math.nan
