"""Seams: the values of x at which a log-kernel changes formula, as at a kink or a wall.

A panel ends at each. Where a seam moves with a parameter, as that of |x - m| does, differentiating under
the integral misses the mass that it sweeps from one formula to the other. That is added here.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.errors import ModelError
from mlejax.tracing.graph import Step
from mlejax.tracing.jaxprs import inner_primitives, jax_function, own_function
from mlejax.variates.integrand import Integrand
from mlejax.variates.tallies import Tallies, expand

# For each kind of step, a function of its operands that changes sign at its seams.
_MARGINS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["lt", "le", "gt", "ge", "max", "min"], jnp.subtract),
    **dict.fromkeys(["abs", "sign"], lambda u: u),
    **dict.fromkeys(["floor", "ceil"], lambda u: jnp.sin(np.pi * u)),
    "round": lambda u: jnp.cos(np.pi * u),
    "rem": lambda u, period: jnp.sin(np.pi * u / period),
    "clamp": lambda lowest, u, highest: (u - lowest) * (highest - u),
}
# And where a step stops giving a number.
_EDGES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["log", "sqrt", "rsqrt", "pow"], lambda u, *_: u),
    **dict.fromkeys(["asin", "acos", "atanh"], lambda u: 1 - u * u),
    "log1p": lambda u: 1 + u,
    "xlogy": lambda _, u: u,
    "xlog1py": lambda _, u: 1 + u,
}
_UNTRACEABLE = frozenset("argmax argmin cummax cummin reduce_max reduce_min sort cond lt_to le_to".split())  # noqa: SIM905


def find_seams(integrand: Integrand) -> list[Step]:
    """The steps that can make one. A sum has none, since each of its terms has one formula."""
    graph = integrand.graph
    with_partners = graph.downstream(integrand.slots)

    def has_seams(step: Step) -> bool:
        name = jax_function(step) or step.name
        is_edge = name in _EDGES and step.inputs[name.startswith("xlog")] in with_partners
        return (name in _MARGINS or is_edge) and graph.types[step.inputs[0]].dtype == float

    return [] if integrand.discrete else list(filter(has_seams, _felt_steps(integrand)))


def moving_seams(integrand: Integrand, active: tuple[int, ...]) -> list[Step]:
    """Those that these partners can move. Any that would be out of sight are refused."""
    graph = integrand.graph
    moving = graph.downstream(integrand.slots[partner] for partner in active)
    for step in [] if integrand.discrete else _felt_steps(integrand):
        is_smooth = jax_function(step) or own_function(step)
        inside = set() if is_smooth else inner_primitives(step)
        truncates = step.name == "convert_element_type" and graph.types[step.inputs[0]].dtype == float
        truncates = truncates and graph.types[step.outputs[0]].dtype.kind == "i"
        is_hidden = step.name in _UNTRACEABLE or inside & (_MARGINS.keys() | _UNTRACEABLE) or truncates
        if is_hidden and not moving.isdisjoint(step.inputs):
            raise ModelError(
                f"the integrand may have a kink or a jump that a parameter moves, hidden in `{step.name}`. "
                "Write that part with jnp.where, abs, minimum, maximum or floor"
            )
    return [step for step in find_seams(integrand) if not moving.isdisjoint(step.inputs)]


def _felt_steps(integrand: Integrand) -> list[Step]:
    """Leaves out those behind a stop_gradient, such as the shift in a logsumexp, which cancels."""
    needed, steps = set(integrand.graph.outputs), []
    for step in reversed(integrand.steps):
        if not needed.isdisjoint(step.outputs) and step.name != "stop_gradient":
            needed.update(step.inputs)
            steps.append(step)
    return steps[::-1]


def _margins(integrand: Integrand, seams: list[Step], x: jax.Array) -> jax.Array:
    """A matrix of margins by rows."""
    values = integrand.values(x, [slot for step in seams for slot in step.inputs])
    margins = (
        (_MARGINS | _EDGES)[jax_function(step) or step.name](*(values[slot] for slot in step.inputs))
        for step in seams
    )
    return jnp.concatenate([integrand.by_row(margin) for margin in margins])


def first_seam(
    integrand: Integrand, seams: list[Step], x: jax.Array, grain: jax.Array, wanted: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Whether a seam lies among each row's nodes, and the points a grain or two either side of the first."""
    x = jnp.clip(x, integrand.lower + grain, integrand.upper - grain)
    sides = jax.vmap(lambda x: _margins(integrand, seams, x) < 0)(x)
    is_beyond = (sides != sides[0]).any(axis=1)
    has_seam, index = is_beyond.any(axis=0) & wanted, jnp.argmax(is_beyond, axis=0)[None]

    def is_wide(near: jax.Array, far: jax.Array) -> jax.Array:
        return has_seam & (jnp.abs(far - near) > jnp.maximum(grain, jnp.abs(far) * 2.0**-51))

    def halve(bracket: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        near, far = bracket
        middle = near + (far - near) / 2
        is_beyond = ((_margins(integrand, seams, middle) < 0) != sides[0]).any(axis=0)
        return jnp.where(is_beyond, near, middle), jnp.where(is_beyond, middle, far)

    bracket = tuple(jnp.take_along_axis(x, index + shift, axis=0, mode="clip")[0] for shift in (-1, 0))
    near, far = jax.lax.while_loop(lambda bracket: is_wide(*bracket).any(), halve, bracket)
    # On the seam itself, derivatives may not be numbers.
    margin = jnp.sign(x[-1] - x[0]) * jnp.maximum(grain, jnp.abs(far) * 2.0**-52)
    return has_seam, near - margin, far + margin


def swept(
    tallies: Tallies, seams: list[Step], near: jax.Array, far: jax.Array, level: jax.Array
) -> jax.Array:
    """What the movement of a seam between these points adds to the sums. It adds no mass."""
    integrand, active = tallies.integrand, tallies.active
    here, slopes = jax.jvp(lambda x: _margins(integrand, seams, x), (near,), (jnp.ones_like(near),))
    has_changed = (here < 0) != (_margins(integrand, seams, far) < 0)
    is_cause = has_changed & (jnp.cumsum(has_changed, axis=0) == 1)  # later steps may only follow from it
    slope = jnp.where(is_cause, slopes, 0.0).sum(axis=0)

    def mass(shifts: jax.Array) -> jax.Array:
        moved, move = integrand.shifted(active, shifts), jnp.zeros_like(near)
        for _ in range(2):  # each step of the chord method makes one more derivative of the move exact
            margins = _margins(moved, seams, near + move)
            change = jnp.where(is_cause, margins - jax.lax.stop_gradient(margins), 0.0).sum(axis=0)
            move -= change / jnp.where(slope == 0, 1.0, slope)
        heights = moved.height(jnp.stack([near, far]) + move / 2) - shifts @ tallies.centre
        before, after = jnp.where(heights > level - 700, jnp.exp(heights - level), 0.0)
        return jnp.where(before + after > 0, jnp.sign(far - near) * move * (before - after), 0.0)

    value, slopes, bends = expand(mass, tallies.channels)
    return jnp.concatenate([jnp.zeros_like(value)[None], slopes, bends, jnp.zeros_like(slopes)])
