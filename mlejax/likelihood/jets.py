"""First and second derivatives of elementwise steps, carried forward by the chain rule.

A jet holds only the derivatives that are not zero by construction, and a scalar stays a scalar until it
meets a column. The arithmetic that results is close to that of a derivation by hand.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from mlejax.likelihood.substitutes import LogTail
from mlejax.special.logs import log_add_exp
from mlejax.tracing.graph import Call, Step, takes_first
from mlejax.tracing.jaxprs import jax_function, own_function


class Jet(NamedTuple):
    """Derivatives with respect to numbered inputs. `second` has the pairs (j, k) with j >= k."""

    first: dict[int, Any]
    second: dict[tuple[int, int], Any]


CONSTANT = Jet({}, {})

Slopes = dict[int, Any]  # by operand
Curvatures = dict[tuple[int, int], Any]  # by ordered pair of operands


def advance(step: Step, operands: Sequence[Any], jets: Sequence[Jet]) -> tuple[Any, Jet]:
    """A step's value and its jet, from its operands and theirs."""
    active = [a for a, jet in enumerate(jets) if jet.first]
    if step.name == "pow" and 1 in active:
        value, slopes, curvatures = _power(*operands)
        return value, _chain(slopes, curvatures, jets)
    if isinstance(step, LogTail):
        value, slopes, curvatures = step.expand(operands, active)
        return value, _chain(slopes, curvatures, jets)
    if jax_function(step) == "logaddexp":
        step = Call(step.primitive, step.inputs, step.outputs, log_add_exp, {}, True)
    (value,) = step.apply(*operands)
    if own_function(step) == "gate":  # the choice that follows drops its branch's NaNs
        return value, jets[1]
    if step.name == "select_n":
        return value, _select(operands[0], jets[1:])
    if step.name in ("max", "min"):
        return value, _select(takes_first(step.name, *operands), jets[::-1])
    if step.name == "clamp":
        lowest, x, highest = operands
        return value, _select(jnp.where(x >= highest, 2, jnp.where(x <= lowest, 0, 1)), jets)
    return value, _chain(*_partials(step, operands, value, active), jets)


def _chain(slopes: Slopes, curvatures: Curvatures, jets: Sequence[Jet]) -> Jet:
    jet = Jet({}, {})
    for a, slope in slopes.items():
        for j, first in jets[a].first.items():
            _add(jet.first, j, _times(slope, first))
        for pair, second in jets[a].second.items():
            _add(jet.second, pair, _times(slope, second))
    for (a, b), curvature in curvatures.items():
        for (j, left), (k, right) in product(jets[a].first.items(), jets[b].first.items()):
            if j >= k:
                _add(jet.second, (j, k), _times(_times(curvature, left), right))
    return jet


def _partials(
    step: Step, operands: Sequence[Any], value: Any, active: list[int]
) -> tuple[Slopes, Curvatures]:
    match step.name:
        case "add" | "add_any":
            return {0: 1.0, 1: 1.0}, {}
        case "sub":
            return {0: 1.0, 1: -1.0}, {}
        case "neg":
            return {0: -1.0}, {}
        case "broadcast_in_dim" | "convert_element_type" | "copy":
            return {0: 1.0}, {}
        case "mul":
            return {0: operands[1], 1: operands[0]}, {(0, 1): 1.0, (1, 0): 1.0}
        case "div":
            inverse = lax.div(1.0, operands[1])
            cross = -inverse * inverse
            return {0: inverse, 1: value * -inverse}, {
                (0, 1): cross,
                (1, 0): cross,
                (1, 1): value * (-2 * cross),
            }

    # JAX knows the rest.
    def function(*point: Any) -> Any:
        return step.apply(*point)[0]

    slopes = {a: _differentiate(function, a)(*operands) for a in active}
    curvatures = {}
    for a, b in product(active, active):
        if a >= b:
            curvatures[a, b] = curvatures[b, a] = _differentiate(_differentiate(function, a), b)(*operands)
    return slopes, curvatures


def _power(base: Any, exponent: Any) -> tuple[Any, Slopes, Curvatures]:
    """By one log and one exp, where JAX takes three powers. A base of 0, such as a dose, has slopes of 0."""
    is_zero = jnp.equal(base, 0)
    log, inverse = jnp.where(is_zero, 0.0, jnp.log(base)), jnp.where(is_zero, 0.0, jnp.reciprocal(base))
    at_zero = jnp.where(exponent > 0, 0.0, jnp.where(exponent < 0, jnp.inf, 1.0))
    value = jnp.where(is_zero, at_zero, jnp.exp(exponent * log))
    ratio = value * inverse
    cross = ratio * (1 + exponent * log)
    curvatures = {(0, 0): exponent * (exponent - 1) * ratio * inverse, (1, 1): value * log * log}
    return value, {0: exponent * ratio, 1: value * log}, curvatures | {(0, 1): cross, (1, 0): cross}


def _differentiate(function: Callable[..., Any], position: int) -> Callable[..., Any]:
    def derivative(*point: Any) -> Any:
        def along(x: Any) -> Any:
            return function(*point[:position], x, *point[position + 1 :])

        return jax.jvp(along, (point[position],), (jnp.ones_like(point[position]),))[1]

    return derivative


def _select(which: Any, cases: Sequence[Jet]) -> Jet:
    """Choosing, where multiplying by 0 or 1 would let in the NaN of a branch that was not taken."""

    def choose(parts: Sequence[dict[Any, Any]]) -> dict[Any, Any]:
        chosen = {}
        for key in dict.fromkeys(key for part in parts for key in part):
            options = jnp.broadcast_arrays(which, *(part.get(key, 0.0) for part in parts))
            chosen[key] = lax.select_n(*options)
        return chosen

    return Jet(choose([case.first for case in cases]), choose([case.second for case in cases]))


def _times(a: Any, b: Any) -> Any:
    if isinstance(a, float) and a == 1:
        return b
    return a if isinstance(b, float) and b == 1 else lax.mul(a, b)


def _add(sums: dict[Any, Any], key: Any, term: Any) -> None:
    sums[key] = lax.add(sums[key], term) if key in sums else term
