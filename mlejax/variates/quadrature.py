"""The log of an integral or a sum, as a JAX function with two derivatives in either mode."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from mlejax.errors import ModelError
from mlejax.variates.chunks import in_chunks
from mlejax.variates.integrand import Integrand
from mlejax.variates.listing import list_terms
from mlejax.variates.marching import march
from mlejax.variates.scouting import scout
from mlejax.variates.seams import refuse_hidden_seams
from mlejax.variates.tallies import Expansion, Tallies

LOG_INTEGRAL = "_log_integral"  # the name of its step in a traced graph
_WORST_ERROR = 1e-6  # in all the panels' gauges together
_MOST_CHANNELS = 64  # the work grows with the square


def log_integral(
    log_kernel: Callable[[jax.Array], Any], lower: float, upper: float, discrete: bool, is_part: bool = False
) -> jax.Array:
    """The log of the integral of exp(log_kernel), or of its sum over the integers with both ends included.

    `log_kernel` may close over traced parameters and columns. It is elementwise in an x of the shape (1,) or
    (rows,), and the result has the shape that it gives for the first. Where it is NaN, there is no mass.
    The result is NaN where the integral is 0 or infinite, or cannot be found accurately. If one row's is,
    other rows' may be too. With `is_part`, the kernel is part of a density, and no mass gives -inf.
    """
    lower, upper = float(lower), float(upper)
    if discrete:
        lower, upper = float(np.ceil(lower)), float(np.floor(upper))
    if not (lower < upper or (discrete and lower == upper and math.isfinite(lower))):
        raise ModelError(f"The range from {lower} to {upper} is empty.")
    (rows,) = jax.eval_shape(lambda x: log_kernel(x) + x, jax.ShapeDtypeStruct((1,), float)).shape
    return _log_integral(replace(Integrand.of(log_kernel, rows, lower, upper, discrete), is_part=is_part))


@partial(jax.jit, static_argnums=0)
def _expansion(active: tuple[int, ...], integrand: Integrand) -> Expansion:
    if (channels := integrand.channels(active)) > _MOST_CHANNELS:
        raise ModelError(
            f"the integrand combines x with {channels} estimated numbers; {_MOST_CHANNELS} is the most"
        )
    refuse_hidden_seams(integrand, active)
    return in_chunks(partial(_integrate, active), integrand, channels)


def _integrate(active: tuple[int, ...], integrand: Integrand) -> Expansion:
    outlook = scout(integrand)
    tallies = Tallies.about(integrand, active, outlook.peak)
    total, is_listed = tallies.nothing(outlook.log_mass), jnp.zeros(integrand.rows, bool)
    if integrand.discrete and math.isfinite(integrand.lower):
        listed, is_listed = list_terms(tallies, outlook, total)
        total = listed.where(is_listed, total)
    # One row's NaN makes a likelihood NaN, so the others are spared the work.
    is_wanted = ~is_listed & ~outlook.is_remote & ~outlook.is_hopeless.any()
    total, has_arrived = march(tallies, outlook, total, is_wanted)
    is_accurate = tallies.relative(total.errors, total.sums) < _WORST_ERROR + 1e3 * outlook.rounding
    is_positive = (total.sums[0] > 0) & (total.sums[0] < jnp.inf)
    is_good = (is_listed | has_arrived) & is_accurate & is_positive & ~outlook.is_hopeless
    found = tallies.log_integral(jnp.where(is_good, total.sums, jnp.nan), total.level)
    if not integrand.is_part:
        return found
    rough = Expansion(outlook.log_mass, tallies.centre, jnp.zeros_like(found.bends))
    return jax.tree.map(partial(jnp.where, outlook.is_remote & ~outlook.is_hopeless), rough, found)


# Reverse mode cannot pass through the loops. So they find the partial derivatives themselves, and JAX is
# given rules that only multiply by those.


@jax.custom_jvp
def _log_integral(integrand: Integrand) -> jax.Array:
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


@partial(_log_integral.defjvp, symbolic_zeros=True)
def _log_integral_rule(point: tuple[Integrand], tangents: tuple[Integrand]) -> tuple[jax.Array, jax.Array]:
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
