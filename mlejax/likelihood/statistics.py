"""Sufficient statistics: summing a density over its rows before the parameters come in.

Where each row's term is sum_k c_k(params) T_k(row), the log-likelihood needs only the totals of the T_k.
Those depend on the data alone, so an optimiser's iterations no longer visit the rows at all.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache
from typing import Any

import jax.numpy as jnp
import numpy as np

from mlejax.likelihood.derivatives import estimated_slots
from mlejax.likelihood.weighting import Weighing
from mlejax.modelling.layout import Layout, Values
from mlejax.special.logs import times_log
from mlejax.tracing.graph import Graph, Step
from mlejax.tracing.jaxprs import jax_function, own_function
from mlejax.tracing.program import Program, trace

_ONE = ()  # names the column of ones
_LOGS: dict[str, Callable[[Any], Any]] = {"xlogy": jnp.log, "xlog1py": jnp.log1p}


class _NotSeparableError(Exception):
    pass


@dataclass(frozen=True)
class _Separated:
    """Scalar coefficients, and the columns that they multiply, each by a name for its column."""

    coefficients: dict[Hashable, Any]
    columns: dict[Hashable, Any]

    @property
    def is_scalar(self) -> bool:
        return self.coefficients.keys() == {_ONE}

    def scaled(self, scale: Callable[[Any], Any]) -> "_Separated":
        return _Separated({name: scale(c) for name, c in self.coefficients.items()}, self.columns)


def _term(name: Hashable, coefficient: Any, column: Any) -> _Separated:
    return _Separated({name: coefficient}, {name: column})


def _whole(name: Hashable, value: Any) -> _Separated:
    """A column of data, or a scalar."""
    return _term(name, 1.0, value) if np.ndim(value) else _term(_ONE, value, 1.0)


def summed(density: Program, layout: Layout, fixed: Values, columns: Values) -> Program:
    """A program for the density's total if it has sufficient statistics, and otherwise the density."""
    if not density.result_types.shape:
        return density
    try:
        return trace(lambda *arguments: _total(density, layout, *arguments), fixed, columns)
    except _NotSeparableError:
        return density


def _total(density: Program, layout: Layout, params: Values, columns: Values) -> Any:
    graph, (output,) = density.graph, density.graph.outputs
    rows, varying = graph.types[output].shape, graph.downstream(estimated_slots(density, layout))
    separator = _Separator(graph, rows, varying, density.inputs(params, columns))
    weights = jnp.ones(rows)
    while isinstance(step := separator.makers.get(output), Weighing):
        weights, output = weights * separator.value(step.inputs[0]), step.inputs[1]
    terms = separator.separated(output)
    return sum(c * (weights * terms.columns[name]).sum() for name, c in terms.coefficients.items())


@dataclass
class _Separator:
    """Writes a graph's slots as coefficients times columns, or raises `_NotSeparableError`."""

    graph: Graph
    rows: tuple[int, ...]
    varying: set[int]
    values: dict[int, Any]

    def __post_init__(self) -> None:
        self.makers = {slot: step for step in self.graph.steps for slot in step.outputs}
        self.separated = cache(self._separated)

    def value(self, slot: int) -> Any:
        self.values = self.graph.run(self.values, [slot])
        return self.values[slot]

    def _separated(self, slot: int) -> _Separated:
        shape, step = self.graph.types[slot].shape, self.makers.get(slot)
        if shape == () or self._is_data(slot):
            return _whole(slot, self.value(slot))
        if shape != self.rows or step is None or self.graph.types[slot].dtype != float:
            raise _NotSeparableError
        if step.name == "select_n":
            return self._guarded(*map(self._unspread, step.inputs))
        if (name := jax_function(step)) in _LOGS and self._is_data(step.inputs[-1]):
            factor, x = step.inputs
            return _product(self.separated(factor), _whole((name, x), _LOGS[name](self.value(x))), times_log)
        return _rule(step)(*map(self.separated, step.inputs))

    def _guarded(self, which: int, *cases: int) -> _Separated:
        """where(is_valid, term, -inf) is term + where(is_valid, 0, -inf), and likewise with NaN."""
        literals = self.graph.literals
        terms = [case for case in cases if case not in literals or np.isfinite(literals[case])]
        if (len(cases), len(terms)) != (2, 1) or (self.graph.types[which].shape and not self._is_data(which)):
            raise _NotSeparableError
        if_false, if_true = (0.0 if case in terms else literals[case] for case in cases)
        guard = jnp.where(self.value(which), if_true, if_false)
        return _sum(self.separated(terms[0]), _whole(("guard", which, *cases), guard))

    def _is_data(self, slot: int) -> bool:
        return self.graph.types[slot].shape == self.rows and slot not in self.varying

    def _unspread(self, slot: int) -> int:
        """The scalar that this slot repeats, if it does."""
        step = self.makers.get(slot)
        is_copy = step and step.name in ("broadcast_in_dim", "convert_element_type")
        is_scalar = is_copy and step and not self.graph.types[step.inputs[0]].shape
        return self._unspread(step.inputs[0]) if step and is_scalar else slot


def _rule(step: Step) -> Callable[..., _Separated]:
    match own_function(step) or step.name:
        case "add":
            return _sum
        case "sub":
            return lambda a, b: _sum(a, b.scaled(jnp.negative))
        case "neg":
            return lambda a: a.scaled(jnp.negative)
        case "broadcast_in_dim" | "convert_element_type" | "copy":
            return lambda a: a
        case "mul":
            return _product
        case "times_log":
            return lambda a, b: _product(a, b, times_log)
        case "div":
            return lambda a, b: _product(a, _power(b, -1))
        case "integer_pow" | "square":
            return lambda a: _power(a, step.params.get("y", 2))
    raise _NotSeparableError


def _sum(a: _Separated, b: _Separated) -> _Separated:
    coefficients, columns = dict(a.coefficients), a.columns | b.columns
    for name, c in b.coefficients.items():
        coefficients[name] = coefficients[name] + c if name in coefficients else c
    if not (a.is_scalar or b.is_scalar) or len(a.coefficients) + len(b.coefficients) > 2 or len(columns) < 2:
        return _Separated(coefficients, columns)
    # x - mu becomes (x - centre) + (centre - mu), or data near 1e9 would lose their spread.
    (name,) = columns.keys() - {_ONE}
    slope, x = coefficients[name], columns[name]
    centre = x[0] + (x - x[0]).mean()  # exact if all are equal
    centred, offset = ("centred", name), slope * centre + coefficients[_ONE]
    return _Separated({centred: slope, _ONE: offset}, {centred: x - centre, _ONE: 1.0})


def _product(a: _Separated, b: _Separated, multiply: Callable[..., Any] = jnp.multiply) -> _Separated:
    """Only those are multiplied out in which nothing large can cancel: a regression's residuals would."""
    if a.is_scalar or b.is_scalar:
        scalar, other = (a, b) if a.is_scalar else (b, a)
        return other.scaled(lambda c: c * scalar.coefficients[_ONE])
    if len(a.columns) == len(b.columns) == 1:
        ((i, x),), ((j, y),) = a.columns.items(), b.columns.items()
        return _term(("product", i, j), a.coefficients[i] * b.coefficients[j], multiply(x, y))
    names = a.columns.keys() - {_ONE}
    if len(names) != 1 or a.columns.keys() != b.columns.keys():
        raise _NotSeparableError
    (name,) = names
    x, (p, q), (r, s) = (
        a.columns[name],
        *((part.coefficients[name], part.coefficients[_ONE]) for part in (a, b)),
    )
    square = ("product", name, name)
    return _Separated({square: p * r, name: p * s + q * r, _ONE: q * s}, {square: x * x, name: x, _ONE: 1.0})


def _power(a: _Separated, exponent: int) -> _Separated:
    if len(a.columns) == 1 and abs(exponent) <= 4:  # or (x / s)**k could overflow in its two parts
        ((name, x),) = a.columns.items()
        return _term(
            _ONE if a.is_scalar else ("power", name, exponent), a.coefficients[name] ** exponent, x**exponent
        )
    if exponent not in (1, 2):
        raise _NotSeparableError
    return a if exponent == 1 else _product(a, a)
