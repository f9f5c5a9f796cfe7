"""Jaxprs read into graphs. No other module looks inside one."""

import os
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from mlejax.tracing.graph import Graph, Step

_ELEMENTWISE = frozenset(
    """abs acos acosh add add_any and asin asinh atan atan2 atanh bessel_i0e bessel_i1e cbrt ceil clamp
    convert_element_type copy cos cosh digamma div eq erf erf_inv erfc exp exp2 expm1 floor ge gt igamma
    igammac integer_pow is_finite le lgamma log log1p logistic lt max min mul ne neg not or polygamma pow
    regularized_incomplete_beta rem round rsqrt select_n sign sin sinh sqrt square sub tan tanh
    xor zeta""".split()  # noqa: SIM905
)
_BODY = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr"}  # where a call keeps the function it calls
_JAX_FOLDER = os.path.dirname(jax.__file__) + os.sep
_OWN_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


def read(closed_jaxpr: Any, inline: Collection[str]) -> tuple[Graph, list[Any]]:
    """The graph, with calls of the `inline` kinds opened and repeated steps shared, and its constants."""
    reader = _Reader(inline)
    arguments = [reader.new_slot(variable.aval) for variable in closed_jaxpr.jaxpr.invars]
    outputs = reader.read(closed_jaxpr, arguments)
    graph = Graph(
        tuple(reader.types),
        reader.literals,
        tuple(reader.constants),
        tuple(arguments),
        tuple(reader.steps.values()),
        tuple(outputs),
    )
    return graph, list(reader.constants.values())


def own_function(step: Step) -> str:
    """The name of the function, if this step calls one of mlejax's that has its own derivative rule."""
    source = _source(step.params) if step.name == "custom_jvp_call" and step.params else ""
    return source.partition(" ")[0] if _OWN_FOLDER in source else ""


def jax_function(step: Step) -> str:
    """The same for one of JAX's, such as xlogy."""
    source = _source(step.params) if step.name == "custom_jvp_call" and step.params else ""
    return source.partition(" ")[0].strip("_") if _JAX_FOLDER in source else ""


def inner_primitives(step: Step) -> set[str]:
    """The names of those that take floats in the functions that a step calls, such as a scan's body."""

    def within(value: Any) -> set[str]:
        if isinstance(value, tuple | list):
            return set().union(*map(within, value))
        equations = getattr(value, "eqns", ())
        names = {e.primitive.name for e in equations if any(a.aval.dtype == float for a in e.invars)}
        return names.union(*(within(list(equation.params.values())) for equation in equations))

    return within(list(step.params.values()))


class _Reader:
    def __init__(self, inline: Collection[str]) -> None:
        self.inline = inline
        self.types: list[jax.ShapeDtypeStruct] = []
        self.literals: dict[int, Any] = {}
        self.literal_slots: dict[Hashable, int] = {}
        self.constants: dict[int, Any] = {}
        self.steps: dict[Hashable, Step] = {}

    def new_slot(self, aval: Any) -> int:
        self.types.append(jax.ShapeDtypeStruct(aval.shape, aval.dtype))
        return len(self.types) - 1

    def constant(self, aval: Any, value: Any) -> int:
        slot = self.new_slot(aval)
        self.constants[slot] = value
        return slot

    def literal(self, literal: Any) -> int:
        if literal.aval.shape:
            return self.constant(literal.aval, literal.val)
        key = (literal.aval.dtype, np.asarray(literal.val).tobytes())
        if key not in self.literal_slots:
            slot = self.literal_slots[key] = self.new_slot(literal.aval)
            self.literals[slot] = np.asarray(literal.val, literal.aval.dtype)[()]
        return self.literal_slots[key]

    def read(self, closed_jaxpr: Any, arguments: Sequence[int]) -> list[int]:
        jaxpr = closed_jaxpr.jaxpr
        slots = dict(zip(jaxpr.invars, arguments, strict=True))
        for variable, value in zip(jaxpr.constvars, closed_jaxpr.consts, strict=True):
            slots[variable] = self.constant(variable.aval, value)

        def slots_of(atoms: Sequence[Any]) -> list[int]:
            return [self.literal(atom) if isinstance(atom, Literal) else slots[atom] for atom in atoms]

        for equation in jaxpr.eqns:
            slots.update(
                zip(equation.outvars, self.equation(equation, slots_of(equation.invars)), strict=True)
            )
        return slots_of(jaxpr.outvars)

    def equation(self, equation: Any, inputs: list[int]) -> Sequence[int]:
        name = equation.primitive.name
        # relu has a derivative rule only for its kink, which must be in view to be rounded.
        is_relu = name == "custom_jvp_call" and _source(equation.params).startswith(f"relu at {_JAX_FOLDER}")
        if name in self.inline or is_relu:
            return self.read(equation.params[_BODY[name]], inputs)
        if name in ("max", "min") and inputs[0] in self.literals:
            inputs.reverse()  # so that at a tie max(0, x) follows x, as abs(x) does
        settings = _settings(equation)
        key = (equation.primitive, tuple(inputs), settings)
        if key not in self.steps:
            outputs = tuple(self.new_slot(variable.aval) for variable in equation.outvars)
            self.steps[key] = Step(
                equation.primitive,
                tuple(inputs),
                outputs,
                settings,
                equation.params,
                _is_elementwise(equation),
            )
        return self.steps[key].outputs


def _is_elementwise(equation: Any) -> bool:
    name = equation.primitive.name
    if any(atom.aval.dtype in (np.complex64, np.complex128) for atom in equation.invars):
        return False
    if name in _BODY:
        body = equation.params[_BODY[name]].jaxpr
        return len(equation.outvars) == 1 and all(map(_is_elementwise, body.eqns))
    if name == "broadcast_in_dim":
        return equation.invars[0].aval.shape == ()
    return name in _ELEMENTWISE


def _settings(equation: Any) -> Hashable:
    params = dict(equation.params)
    if equation.primitive.name == "custom_jvp_call":
        # Each trace wraps the rule anew. A library's rules never change, but a user's may have been edited.
        source = _source(params)
        if _JAX_FOLDER in source or _OWN_FOLDER in source:
            params["jvp_jaxpr_fun"] = source
    return _comparable(params)


def _source(params: Mapping[str, Any]) -> str:
    """Where a function with a derivative rule was defined, as "name at file:line"."""
    return params["call_jaxpr"].jaxpr.debug_info.func_src_info or ""


def _comparable(value: Any) -> Hashable:
    if hasattr(value, "eqns"):
        return _comparable_jaxpr(value)
    if isinstance(value, dict):
        return tuple((name, _comparable(item)) for name, item in value.items())
    if isinstance(value, tuple | list):
        return tuple(map(_comparable, value))
    return value if isinstance(value, Hashable) else id(value)  # the step keeps the value, and so its id


def _comparable_jaxpr(value: Any) -> Hashable:
    jaxpr = getattr(value, "jaxpr", value)
    numbers = {variable: number for number, variable in enumerate([*jaxpr.constvars, *jaxpr.invars])}

    def names(atoms: Sequence[Any]) -> Hashable:
        return tuple(
            (atom.aval, np.asarray(atom.val).tobytes() if isinstance(atom, Literal) else numbers[atom])
            for atom in atoms
        )

    equations = []
    for equation in jaxpr.eqns:
        equations.append((equation.primitive, names(equation.invars), _settings(equation)))
        for variable in equation.outvars:
            numbers[variable] = len(numbers)
    constants = tuple(map(id, getattr(value, "consts", ())))
    return constants, tuple(equations), names(jaxpr.outvars)
