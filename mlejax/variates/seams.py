"""Seams: the values of x at which a log-kernel changes formula, as at a kink or a wall."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.errors import ModelError
from mlejax.tracing.graph import Step
from mlejax.tracing.jaxprs import inner_primitives, jax_function, own_function
from mlejax.variates.integrand import Integrand

_MOST_HALVINGS = 128
# For each kind of step, a function of its operands that changes sign at its seams.
_MARGINS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["lt", "le", "gt", "ge", "max", "min"], jnp.subtract),
    **dict.fromkeys(["abs", "sign", "bitcast_convert_type"], lambda u: u),
    **dict.fromkeys(["floor", "ceil"], lambda u: jnp.sin(np.pi * u)),
    "atan2": lambda sine, _: sine,
    "tan": jnp.cos,
    "round": lambda u: jnp.cos(np.pi * u),
    "rem": lambda u, period: jnp.sin(np.pi * u / period),
    "clamp": lambda lowest, u, highest: (u - lowest) * (highest - u),
}
# And where a step stops giving a number.
_EDGES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["log", "sqrt", "rsqrt", "pow"], lambda u, *_: u),
    **dict.fromkeys(["asin", "acos", "atanh"], lambda u: 1 - u * u),
    "log1p": lambda u: 1 + u,
    **dict.fromkeys(["div", "xlogy"], lambda _, u: u),
    "xlog1py": lambda _, u: 1 + u,
}
_ROOTS = ("sqrt", "pow", "asin", "acos")  # sqrt(u * u) has a kink where its argument only touches the edge
_UNTRACEABLE = frozenset("argmax argmin cummax cummin reduce_max reduce_min sort cond lt_to le_to".split())  # noqa: SIM905


def find_seams(integrand: Integrand) -> list[Step]:
    """The steps that can make one. A sum has none, since each of its terms has one formula."""
    graph = integrand.graph
    with_both = graph.downstream(integrand.slots) & graph.downstream(graph.arguments)

    def has_seams(step: Step) -> bool:
        name = jax_function(step) or step.name
        is_edge = name in _EDGES and step.inputs[name in ("div", "xlogy", "xlog1py")] in with_both
        return (name in _MARGINS or is_edge) and graph.types[step.inputs[0]].dtype == float

    return [] if integrand.discrete else list(filter(has_seams, _felt_steps(integrand)))


def refuse_hidden_seams(integrand: Integrand, active: tuple[int, ...]) -> None:
    """Those that these partners may move, inside a step that gives no way to place them."""
    graph = integrand.graph
    moving = graph.downstream(integrand.slots[partner] for partner in active)
    for step in [] if integrand.discrete else _felt_steps(integrand):
        is_smooth = own_function(step) or jax_function(step) not in ("", "relu6")
        names = {step.name} & _UNTRACEABLE | (set() if is_smooth else inner_primitives(step))
        kinds = [graph.types[slot].dtype.kind for slot in (step.inputs[0], step.outputs[0])]
        truncates = step.name == "convert_element_type" and kinds == ["f", "i"]
        if (truncates or names & (_MARGINS.keys() | _UNTRACEABLE)) and not moving.isdisjoint(step.inputs):
            raise ModelError(
                f"the integrand may have a kink or a jump that a parameter moves, hidden in `{step.name}`; "
                "write that part with jnp.where, abs, minimum, maximum or floor"
            )


def _felt_steps(integrand: Integrand) -> list[Step]:
    """Leaves out those behind a stop_gradient, such as the shift in a logsumexp, which cancels."""
    needed, steps = set(integrand.graph.outputs), []
    for step in reversed(integrand.steps):
        if not needed.isdisjoint(step.outputs) and step.name != "stop_gradient":
            needed.update(step.inputs)
            steps.append(step)
    return steps[::-1]


def margins_at(integrand: Integrand, seams: list[Step], x: jax.Array) -> jax.Array:
    """A matrix of margins by rows."""

    def at(x: jax.Array) -> tuple[list[jax.Array], list[jax.Array]]:
        values = integrand.values(x, [slot for step in seams for slot in step.inputs])
        rules = [(_MARGINS | _EDGES)[jax_function(step) or step.name] for step in seams]
        margins = [
            rule(*(values[slot] for slot in step.inputs)) for rule, step in zip(rules, seams, strict=True)
        ]
        return [values[step.inputs[0]] for step in seams if step.name in _ROOTS], margins

    _, turns, margins = jax.jvp(at, (x,), (jnp.ones_like(x),), has_aux=True)
    return jnp.concatenate([integrand.by_row(margin) for margin in margins + turns])


def first_seam(
    integrand: Integrand, seams: list[Step], x: jax.Array, grain: jax.Array, wanted: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Whether a seam lies among each row's nodes, and the points a grain or two either side of the first."""
    x = jnp.clip(x, integrand.lower + grain, integrand.upper - grain)
    sides = jax.vmap(lambda x: margins_at(integrand, seams, x) < 0)(x)
    is_beyond = (sides != sides[0]).any(axis=1)
    has_seam, index = is_beyond.any(axis=0) & wanted, jnp.argmax(is_beyond, axis=0)[None]

    def is_wide(state: tuple[int, jax.Array, jax.Array]) -> jax.Array:
        count, near, far = state
        finest = jnp.maximum(grain, jnp.abs(far) * 2.0**-51)
        return (has_seam & (jnp.abs(far - near) > finest)).any() & (count < _MOST_HALVINGS)

    def halve(state: tuple[int, jax.Array, jax.Array]) -> tuple[int, jax.Array, jax.Array]:
        count, near, far = state
        middle = near + (far - near) / 2
        is_beyond = ((margins_at(integrand, seams, middle) < 0) != sides[0]).any(axis=0)
        return count + 1, jnp.where(is_beyond, near, middle), jnp.where(is_beyond, middle, far)

    near, far = (jnp.take_along_axis(x, index + shift, axis=0, mode="clip")[0] for shift in (-1, 0))
    _, near, far = jax.lax.while_loop(is_wide, halve, (0, near, far))
    # On the seam itself, derivatives may not be numbers.
    margin = jnp.sign(x[-1] - x[0]) * jnp.maximum(grain, jnp.abs(far) * 2.0**-52)
    return has_seam, jnp.stack([near - margin, far + margin])
