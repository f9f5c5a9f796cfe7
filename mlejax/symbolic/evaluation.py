"""Computing a formula in its stable form with JAX.

Each subexpression is computed once. The parts of a sum or a product that have only parameters are joined
first, and so stay scalars. Those that have only data are joined too, and so leave the optimiser's loop.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from enum import IntFlag
from functools import reduce
from typing import Any

import jax.numpy as jnp
import sympy
from sympy import Add, Basic, Expr, Mul, Symbol

from mlejax.special.logs import gate, times_log
from mlejax.symbolic.functions import IN_JAX, Logarithm, is_log
from mlejax.symbolic.trees import variables

_LONG_PREDICTOR = 4  # terms, from which a matrix product is quicker than a derivative for each pair


class Kind(IntFlag):
    CONSTANT = 0
    PARAMS = 1
    DATA = 2
    MIXED = 3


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
        return IN_JAX[type(node)](*map(self, node.args))

    def entry(self, node: sympy.Indexed) -> Any:
        label = node.base.label
        array = self.values[label]
        indices = [int(i) if i.is_Integer else self(i).astype(int) for i in node.indices]
        if label in self.params:
            return array[*indices]
        if array.ndim != 1 + len(indices) or any(
            isinstance(index, int) and index >= length
            for index, length in zip(indices, array.shape[1:], strict=True)
        ):
            raise ValueError(
                f"the formula has {node} in each row, but the column {label} has the shape {array.shape}."
            )
        is_fixed = all(isinstance(index, int) for index in indices)
        return array[slice(None) if is_fixed else jnp.arange(len(array)), *indices]

    def by_kind(self, nodes: Iterable[Expr]) -> dict[Kind, list[Expr]]:
        groups: dict[Kind, list[Expr]] = {kind: [] for kind in map(Kind, range(4))}
        for node in nodes:
            groups[self.kind(node)].append(node)
        return groups

    def add(self, terms: Sequence[Expr]) -> Any:
        constants, params, data, mixed = self.by_kind(terms).values()
        # A constant joins the data, since x - 1e9 - mu must lose its 1e9 first.
        groups = [constants + data, params] if data else [constants + params]
        parts = [reduce(jnp.add, map(self, group)) for group in groups if group]
        return reduce(jnp.add, parts + self.with_matrix_product(mixed))

    def with_matrix_product(self, terms: Sequence[Expr]) -> list[Any]:
        """The values to add up, with those of a long linear predictor already joined as X @ b."""
        linear = {}
        for term in terms if len(terms) >= _LONG_PREDICTOR else ():
            constants, params, data, mixed = self.by_kind(Mul.make_args(term)).values()
            if not mixed and len(params) == 1 and params[0].is_symbol and not any(map(_has_log, data)):
                column, coefficient = self(Mul(*constants, *data)), self(params[0])
                if jnp.ndim(column) == 1 and jnp.ndim(coefficient) == 0:
                    linear[term] = column, coefficient
        if len(linear) < _LONG_PREDICTOR:
            return [self(term) for term in terms]
        columns, coefficients = zip(*linear.values(), strict=True)
        predictor = jnp.stack(jnp.broadcast_arrays(*columns), axis=1) @ jnp.stack(coefficients)
        return [predictor, *(self(term) for term in terms if term not in linear)]

    def multiply(self, factors: Sequence[Expr]) -> Any:
        constants, params, data, mixed = self.by_kind(factors).values()
        if data and any(map(_has_log, mixed)):
            weight = self(Mul(*data))
            counts = weight != 0
            return jnp.where(counts, weight * Branch(self, counts)(Mul(*constants, *params, *mixed)), 0.0)
        logs = [factor for factor in mixed + data + params if _has_log(factor)]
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

    def choose(self, pairs: Sequence[Any]) -> Any:
        if not pairs:
            return math.nan
        value, condition = pairs[0].args
        if not variables(condition):
            return self(value) if condition else self.choose(pairs[1:])
        is_taken = self(condition)
        return jnp.where(is_taken, Branch(self, is_taken)(value), Branch(self, ~is_taken).choose(pairs[1:]))


class Branch(Evaluation):
    """One side of a choice. Parameters come in through a gate, so that its NaNs reach no derivative."""

    def __init__(self, outside: Evaluation, is_taken: Any) -> None:
        super().__init__(outside.values, outside.params)
        self.outside, self.is_taken = outside, is_taken

    def compute(self, node: Basic) -> Any:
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
        return bool(node.is_symbol or node.is_Number or is_scalar)


def _has_log(node: Expr) -> bool:
    if node.is_Add or node.is_Mul:
        return any(map(_has_log, node.args))
    return node.is_Piecewise or is_log(node)


def _real(number: Expr) -> float:
    return float(number) if number.is_extended_real else math.nan
