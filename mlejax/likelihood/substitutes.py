"""JAX's incomplete gamma and beta functions, replaced in a traced program by those of `mlejax.special`.

JAX's have no second derivatives in their shapes, and underflow in the tails before a log is taken.
Steps inside a `scan`, a `cond` or a user's own derivative rule are out of reach, and stay as they are.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Primitive

from mlejax.special.forward import Function, partials, with_forward_partials
from mlejax.special.incomplete import lower_beta, lower_gamma, upper_beta, upper_gamma
from mlejax.tracing.graph import Call, Graph, Step
from mlejax.tracing.jaxprs import own_function
from mlejax.tracing.program import Program

_TAILS: dict[str, Function] = {
    "igamma": lower_gamma,
    "igammac": upper_gamma,
    "regularized_incomplete_beta": lower_beta,
}
_NAMES = {"igamma": "gammainc", "igammac": "gammainc", "regularized_incomplete_beta": "betainc"}
_COMPLEMENTS: dict[Function, Function] = {
    lower_gamma: upper_gamma,
    upper_gamma: lower_gamma,
    lower_beta: upper_beta,
    upper_beta: lower_beta,
}
_BY_NAME = {tail.__name__: tail for tail in _COMPLEMENTS}


class LogTail(Call):
    """The log of an incomplete function. Its primitive is the one that it stands in for."""

    def apply(self, *operands: Any) -> list[Any]:
        return [with_forward_partials(self.settings)(*map(jnp.asarray, operands))]

    def expand(self, operands: Sequence[Any], active: Sequence[int]) -> tuple[Any, Any, Any]:
        """The value, slopes and curvatures in the active operands, from one pass of the loop."""
        (value, slopes), (_, curvatures) = partials(self.settings, (tuple(active),) * 2, *operands)
        pairs = product(enumerate(active), repeat=2)
        return (
            value,
            dict(zip(active, slopes, strict=True)),
            {(a, b): curvatures[j, k] for (j, a), (k, b) in pairs},
        )


def substitute(program: Program, parameters: int) -> Program:
    """Replaces the incomplete functions that depend on the program's first `parameters` arguments."""
    if not any(step.name in _TAILS or own_function(step) in _BY_NAME for step in program.graph.steps):
        return program
    return replace(program, graph=_substitute(program.graph, parameters))


def substituted(program: Program) -> tuple[str, ...]:
    """Which of "gammainc" and "betainc" were replaced. The first stands for `gammaincc` too."""
    names = {_NAMES.get(step.name) for step in program.graph.steps if isinstance(step, LogTail)}
    return tuple(name for name in ("gammainc", "betainc") if name in names)


@lru_cache(maxsize=256)
def _substitute(graph: Graph, parameters: int) -> Graph:
    return _Rewriter(graph, graph.downstream(graph.arguments[:parameters])).rewrite()


@dataclass
class _Rewriter:
    graph: Graph
    varying: set[int]  # the slots that depend on parameters

    def __post_init__(self) -> None:
        self.sources = {slot: step for step in self.graph.steps for slot in step.outputs}
        self.types = list(self.graph.types)
        self.added: dict[Hashable, int] = {}
        self.steps: list[Step] = []

    def rewrite(self) -> Graph:
        for step in self.graph.steps:
            is_varying = not self.varying.isdisjoint(step.inputs)
            self.steps.append(self.replacement(step) if is_varying else step)
        return replace(self.graph, types=tuple(self.types), steps=tuple(self.steps))

    def replacement(self, step: Step) -> Step:
        """A step with the same output. What it needs is added first."""

        def call(primitive: Primitive, function: Function, slot: int) -> Step:
            return Call(primitive, (slot,), step.outputs, function, {}, True)

        if step.name in _TAILS:
            return call(lax.exp_p, jnp.exp, self.log(step.outputs[0], False))
        if step.name == "log" and self.is_tail(step.inputs[0]):
            return call(lax.copy_p, jnp.asarray, self.log(step.inputs[0], False))
        negated = self.negated(step.inputs[0]) if step.name == "log1p" else None
        if negated is not None and self.is_tail(negated):
            return call(lax.copy_p, jnp.asarray, self.log(negated, True))
        # A direct call of `mlejax.special` joins the jets too. `vmap` may have rearranged a matrix's axes.
        if (tail := _BY_NAME.get(own_function(step))) and self.types[step.outputs[0]].ndim <= 1:
            return LogTail(step.primitive, step.inputs, step.outputs, tail, {}, True)
        return step

    def is_tail(self, slot: int) -> bool:
        """Whether this is an incomplete function, 1 minus one, or a choice among those and constants."""
        if slot not in self.varying or slot not in self.sources:
            return False
        step = self.sources[slot]
        if (other := self.complemented(slot)) is not None:
            return self.is_tail(other)
        if step.name == "select_n":
            cases = self.varying.intersection(step.inputs[1:])
            return bool(cases) and all(map(self.is_tail, cases))
        return step.name in _TAILS or (step.name == "convert_element_type" and self.is_tail(step.inputs[0]))

    def log(self, slot: int, of_complement: bool) -> int:
        """The slot of the log of a tail or a constant, or of the log of 1 minus it."""
        if slot not in self.varying:
            return self.add(Call, lax.log_p, _log_complement if of_complement else jnp.log, [slot], slot)
        step = self.sources[slot]
        if (other := self.complemented(slot)) is not None:
            return self.log(other, not of_complement)
        if step.name == "convert_element_type":
            return self.log(step.inputs[0], of_complement)
        if step.name == "select_n":
            cases = [self.log(case, of_complement) for case in step.inputs[1:]]
            return self.add(Call, step.primitive, lax.select_n, [step.inputs[0], *cases], slot)
        tail, (*shapes, x) = _TAILS[step.name], step.inputs
        if tail is lower_beta and (mirrored := self.complemented(x)) is not None:
            # JAX's beta.sf is I(b, a, 1 - x), which rounds a small x away.
            tail, shapes, x = upper_beta, shapes[::-1], mirrored
        tail = _COMPLEMENTS[tail] if of_complement else tail
        return self.add(LogTail, step.primitive, tail, [*shapes, x], slot)

    def complemented(self, slot: int) -> int | None:
        """The slot of x, if this one is 1 - x."""
        step = self.sources.get(slot)
        is_complement = step and step.name == "sub" and self.graph.literals.get(step.inputs[0]) == 1
        return step.inputs[1] if step and is_complement else None

    def negated(self, slot: int) -> int | None:
        """The slot of x, if this one is -x."""
        step = self.sources.get(slot)
        return step.inputs[0] if step and step.name == "neg" else None

    def add(
        self, kind: type[Call], primitive: Primitive, function: Function, inputs: Iterable[int], like: int
    ) -> int:
        """The output of a new step, which has the type of the slot `like`. Repeated steps are shared."""
        key = (function, tuple(inputs))
        if key not in self.added:
            self.added[key] = len(self.types)
            self.types.append(self.types[like])
            self.steps.append(kind(primitive, key[1], (self.added[key],), function, {}, True))
        return self.added[key]


def _log_complement(x: jax.Array) -> jax.Array:
    return jnp.log1p(-x)
