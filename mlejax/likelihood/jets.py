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

from mlejax.tracing.graph import Step, takes_first


class Jet(NamedTuple):
    """Derivatives with respect to numbered inputs. `second` has the pairs (j, k) with j >= k."""

    first: dict[int, Any]
    second: dict[tuple[int, int], Any]


CONSTANT = Jet({}, {})

Slopes = dict[int, Any]  # by operand
Curvatures = dict[tuple[int, int], Any]  # by ordered pair of operands


def advance(step: Step, operands: Sequence[Any], value: Any, jets: Sequence[Jet]) -> Jet:
    """The jet of a step's value, from its operands and their jets."""
    if step.name == "select_n":
        return _select(operands[0], jets[1:])
    if step.name in ("max", "min"):
        return _select(takes_first(step.name, *operands), jets[::-1])
    slopes, curvatures = _partials(step, operands, value, [a for a, jet in enumerate(jets) if jet.first])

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
