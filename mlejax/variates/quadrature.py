"""The log of an integral or a sum, as a JAX function with two derivatives in either mode."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from mlejax.errors import ModelError
from mlejax.variates.integrand import Integrand
from mlejax.variates.marching import add_up
from mlejax.variates.scouting import scout
from mlejax.variates.tallies import Expansion, Tallies

_MOST_CHANNELS = 64  # the work grows with the square


def log_integral(
    log_kernel: Callable[[jax.Array], Any], lower: float, upper: float, discrete: bool
) -> jax.Array:
    """The log of the integral of exp(log_kernel), or of its sum over the integers with both ends included.

    `log_kernel` may close over traced parameters and columns. It is elementwise in an x of the shape (1,) or
    (rows,), and the result has the shape that it gives for the first. Where it is NaN, there is no mass.
    The result is NaN where the integral is 0 or infinite, or cannot be found accurately. If one row's is,
    other rows' may be too.
    """
    lower, upper = float(lower), float(upper)
    if discrete:
        lower, upper = (
            float(up(end)) if math.isfinite(end) else end
            for up, end in ((math.ceil, lower), (math.floor, upper))
        )
    if not (lower < upper or (discrete and lower == upper and math.isfinite(lower))):
        raise ModelError(f"The range from {lower} to {upper} is empty.")
    (rows,) = jax.eval_shape(lambda x: log_kernel(x) + x, jax.ShapeDtypeStruct((1,), float)).shape
    integrand = Integrand.of(log_kernel, rows, lower, upper, discrete)
    return _value(integrand)


@partial(jax.jit, static_argnums=0)
def _expansion(active: tuple[int, ...], integrand: Integrand) -> Expansion:
    if (channels := integrand.channels(active)) > _MOST_CHANNELS:
        raise ModelError(
            f"the integrand combines x with {channels} estimated numbers; {_MOST_CHANNELS} is the most"
        )
    outlook = scout(integrand)
    return add_up(Tallies.about(integrand, active, outlook.peak), outlook)


# Reverse mode cannot pass through the loops. So they find the partial derivatives themselves, and JAX is given
# rules that only multiply by those.


@jax.custom_jvp
def _value(integrand: Integrand) -> jax.Array:
    return _expansion((), integrand).value


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _slopes(active: tuple[int, ...], integrand: Integrand) -> tuple[jax.Array, jax.Array]:
    return _expansion(active, integrand)[:2]


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _bends(active: tuple[int, ...], integrand: Integrand) -> Expansion:
    return _expansion(active, integrand)


def _changing(tangent: Integrand) -> tuple[int, ...]:
    return tuple(
        j
        for j, part in enumerate(tangent.partners)
        if not isinstance(part, SymbolicZero) and part.dtype == float
    )


def _changes(integrand: Integrand, tangent: Integrand, active: tuple[int, ...]) -> list[jax.Array | None]:
    """The change in each channel, or None."""
    changes: list[jax.Array | None] = []
    for partner in active:
        if partner in _changing(tangent):
            changes += list(integrand.in_channels(partner, tangent.partners[partner]))
        else:
            changes += [None] * integrand.channels((partner,))
    return changes


def _times(slopes: jax.Array, changes: Sequence[jax.Array | None]) -> jax.Array:
    terms = (slopes[j] * change for j, change in enumerate(changes) if change is not None)
    return sum(terms, jnp.zeros(slopes.shape[1:]))


@partial(_value.defjvp, symbolic_zeros=True)
def _value_rule(point: tuple[Integrand], tangents: tuple[Integrand]) -> tuple[jax.Array, jax.Array]:
    (integrand,), (tangent,) = point, tangents
    value, slopes = _slopes(_changing(tangent), integrand)
    return value, _times(slopes, _changes(integrand, tangent, _changing(tangent)))


@partial(_slopes.defjvp, symbolic_zeros=True)
def _slopes_rule(active: tuple[int, ...], point: tuple[Integrand], tangents: tuple[Integrand]) -> tuple:
    (integrand,), (tangent,) = point, tangents
    both = active + tuple(partner for partner in _changing(tangent) if partner not in active)
    value, slopes, bends = _bends(both, integrand)
    changes, count = _changes(integrand, tangent, both), integrand.channels(active)
    return (value, slopes[:count]), (_times(slopes, changes), _times(bends, changes)[:count])


@_bends.defjvp
def _bends_rule(active: tuple[int, ...], point: tuple[Integrand], tangents: tuple[Integrand]) -> tuple:
    raise NotImplementedError("the log of an integral has only two derivatives here")
