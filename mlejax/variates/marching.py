"""Adding up an integral panel by panel, outwards from its peak in one direction and then the other.

A panel that is not accurate, in the mass or in any derivative, is tried again narrower, and one that is
accurate is followed by a wider. Nothing is stored, so memory does not grow with the number of panels.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.variates.panels import DEGREE, GRID, NODES, ceilings, power_of_two, rule
from mlejax.variates.scouting import FAR, MOST_LISTED, NEGLIGIBLE, Outlook
from mlejax.variates.seams import find_seams, first_seam, moving_seams, swept
from mlejax.variates.tallies import Expansion, Tallies, products

_TOLERANCE = 1e-9  # on a panel's gauge of its error, which for a smooth kernel is a hundredfold too high
_TAIL_TOLERANCE = 1e-12
_WORST_ERROR = 1e-6  # in all the gauges together
_MOST_PANELS = 1000


class Total(NamedTuple):
    level: jax.Array  # the log of the unit in which the others are counted
    sums: jax.Array
    errors: jax.Array

    def at_least(self, level: jax.Array) -> "Total":
        level = jnp.maximum(level, self.level)
        scale = jnp.exp(self.level - level)
        return Total(level, self.sums * scale, self.errors * scale)


class _March(NamedTuple):
    count: jax.Array
    total: Total
    position: jax.Array
    step: jax.Array
    direction: jax.Array  # 1, then -1, then 0 when the row is done
    setbacks: jax.Array  # panels that were refused since the last that was kept


def add_up(tallies: Tallies, outlook: Outlook) -> Expansion:
    """The log of the integral and its derivatives, which are NaN where they cannot be trusted."""
    total = Total(outlook.log_mass, tallies.blank(), tallies.blank())
    is_done = jnp.zeros_like(outlook.is_listed)
    if tallies.integrand.discrete and np.isfinite(tallies.integrand.lower):
        listed, is_done = _list_terms(tallies, outlook, total)
        total = _choose(is_done, listed, total)
    # One row's NaN makes the likelihood NaN, so the others are spared the work.
    is_wanted = ~is_done & ~outlook.is_hopeless.any()
    total, has_arrived = _march(tallies, outlook, total, is_wanted)
    is_accurate = tallies.relative(total.errors, total.sums) < _WORST_ERROR + 1e3 * outlook.rounding
    is_good = (is_done | has_arrived) & is_accurate & ~outlook.is_hopeless & (total.sums[0] > 0)
    return tallies.log_integral(
        jnp.where(is_good & (total.sums[0] < jnp.inf), total.sums, jnp.nan), total.level
    )


def _choose(which: jax.Array, chosen: Total, otherwise: Total) -> Total:
    return jax.tree.map(lambda a, b: jnp.where(which, a, b), chosen, otherwise)


def _list_terms(tallies: Tallies, outlook: Outlook, total: Total) -> tuple[Total, jax.Array]:
    """Short sums, term by term. All rows take the same x, which makes them far cheaper."""
    lower, upper = tallies.integrand.lower, tallies.integrand.upper

    def add_block(state: tuple[jax.Array, Total, jax.Array]) -> tuple[jax.Array, Total, jax.Array]:
        first, total, _ = state
        kernel = tallies.at(first + np.arange(DEGREE)[:, None])
        total = total.at_least(kernel.value.max(axis=0))
        sums = total.sums + tallies.terms(kernel, total.level).sum(axis=1)
        is_falling_away = kernel.value[-4:].max(axis=0) < total.level - NEGLIGIBLE
        is_done = (first + DEGREE > upper) | ((first + DEGREE >= outlook.last) & is_falling_away)
        return first + DEGREE, total._replace(sums=sums), is_done

    def goes_on(state: tuple[jax.Array, Total, jax.Array]) -> jax.Array:
        first, _, is_done = state
        return (outlook.is_listed & ~outlook.is_hopeless & ~is_done).any() & (first < lower + 2 * MOST_LISTED)

    state = jnp.asarray(lower, float), total, jnp.zeros_like(outlook.is_listed)
    _, total, is_done = jax.lax.while_loop(goes_on, add_block, state)
    return total, is_done & outlook.is_listed


def _march(tallies: Tallies, outlook: Outlook, total: Total, is_wanted: jax.Array) -> tuple[Total, jax.Array]:
    integrand = tallies.integrand
    lower, upper, discrete = integrand.lower, integrand.upper, integrand.discrete
    seams, moving = find_seams(integrand), moving_seams(integrand, tallies.active)
    first_step = power_of_two(jnp.maximum(2 * outlook.width, DEGREE * discrete))
    unit = 1.0 if discrete else power_of_two(outlook.width) / 16
    origin = jnp.round(outlook.peak / unit) * unit
    origin = jnp.where((lower <= origin) & (origin <= upper), origin, outlook.peak)

    def advance(state: _March) -> _March:
        position, way = state.position, state.direction
        end = jnp.where(way > 0, upper, lower)
        room = jnp.abs(end - position)
        grain = jnp.maximum(jnp.abs(position) * 2.0**-52, jnp.minimum(outlook.width, room) * 2.0**-56)
        narrowest = jnp.maximum(GRID * grain, DEGREE * discrete)
        width = state.step if discrete else jnp.minimum(state.step, room)
        stop = resume = jnp.where((width == room) & (not discrete), end, position + way * width)
        if seams:
            trial = position + way * width * NODES[:, None]
            has_seam, near, far = first_seam(integrand, seams, trial, grain, way != 0)
            stop, resume = jnp.where(has_seam, near, stop), jnp.where(has_seam, far, resume)
            width = jnp.where(has_seam, jnp.maximum(way * (stop - position), 0), width)

        nodes, weights, *gauges = rule(width, discrete)
        x = jnp.where(nodes == 1, stop, position + way * width * nodes)
        kernel = tallies.at(x)
        is_end = (nodes == 0) | (nodes == 1)  # where there may be a pole, which narrower panels will fence in
        heights = jnp.where(is_end & (kernel.value == jnp.inf) & (not discrete), -jnp.inf, kernel.value)
        kernel, top = kernel._replace(value=heights), heights.max(axis=0)
        total = state.total.at_least(top + jnp.log(width / DEGREE))
        terms = tallies.terms(kernel, total.level)
        terms = jnp.where(is_end & ~jnp.isfinite(terms) & (not discrete), 0.0, terms)
        sums = total.sums + width * (weights * terms).sum(axis=1)
        errors = width * sum(jnp.abs((gauge * terms).sum(axis=1)) for gauge in gauges)

        # The first panels are judged beside the mass that is known to lie at the peak.
        known = sums * jnp.fmax(
            1, jnp.exp(jnp.minimum(outlook.log_mass - total.level - jnp.log(sums[0]), 30))
        )
        known = known.at[0].max(jnp.exp(outlook.log_mass - total.level))
        patience = jnp.maximum(1, state.count / 200) ** 2  # for rounding that was not foreseen
        error = tallies.relative(errors, known)
        is_accurate = error < _TOLERANCE * patience + 4 * outlook.rounding
        is_kept = (is_accurate & ~_hides_a_peak(outlook, x, heights, total.level)) | (width <= narrowest)
        is_kept &= way != 0

        if seams:
            sums += jnp.abs(resume - stop) * terms[:, -1]
        if moving:
            sums += jnp.where(has_seam, swept(tallies, moving, near, far, total.level), 0.0)
        has_arrived = way * (resume - end) > 0 if discrete else way * (resume - end) >= 0
        tail, tail_errors = _tail(
            tallies, kernel, x, jnp.where(jnp.isinf(end), origin, end), way, total.level
        )
        is_tail_known = tallies.relative(tail_errors, sums + tail) < _TAIL_TOLERANCE * patience**4
        is_cornered = jnp.abs(end - stop) < 8 * narrowest * (not discrete)
        has_tail = way * (stop - _horizon(outlook, origin, end, way)) >= 0
        has_tail &= (is_tail_known | is_cornered & jnp.isfinite(tail[0])) & ~has_arrived & (stop == resume)
        if discrete:  # the rest of a finite sum is no power law, but may be nothing
            has_tail &= jnp.isinf(end) | (tail[0] < _TAIL_TOLERANCE * sums[0])
        total = Total(
            total.level,
            sums + jnp.where(has_tail, tail, 0.0),
            total.errors + errors + jnp.where(has_tail, tail_errors, 0.0),
        )

        turns = is_kept & (has_arrived | has_tail)
        shorter = power_of_two(jnp.maximum(width * jnp.where(state.setbacks > 1, 0.2, 0.7), narrowest))
        longer = state.step * jnp.where(
            (state.setbacks > 0) | (stop != resume), 1, jnp.where(error < 1e-30, 4, 2)
        )
        return _March(
            state.count + 1,
            _choose(is_kept, total, state.total),
            jnp.where(turns, origin - discrete, jnp.where(is_kept, resume, position)),
            jnp.where(turns, first_step, jnp.where(is_kept, longer, shorter)),
            jnp.where(turns, jnp.where(way > 0, -1.0, 0.0), way),
            jnp.where(is_kept, 0, state.setbacks + 1),
        )

    def goes_on(state: _March) -> jax.Array:
        is_sound = jnp.isfinite(state.total.sums).all(axis=0) & (jnp.abs(state.position) < 1e150)
        return (state.direction != 0).any() & (is_sound | ~is_wanted).all() & (state.count < _MOST_PANELS)

    way, none = jnp.where(is_wanted, 1.0, 0.0), jnp.zeros(integrand.rows, int)
    state = jax.lax.while_loop(
        goes_on, advance, _March(jnp.zeros((), int), total, origin, first_step, way, none)
    )
    return state.total, is_wanted & (state.direction == 0)


def _hides_a_peak(outlook: Outlook, x: jax.Array, heights: jax.Array, level: jax.Array) -> jax.Array:
    """Whether mass that matters may lie between the nodes, to judge by their slopes and by the landmarks."""
    top, width = heights.max(axis=0), jnp.abs(x[-1] - x[0])
    ceiling = ceilings(x, heights).max(axis=0) - 1
    if len(marks := outlook.landmarks):
        is_inside = (marks - x[0]) * (x[-1] - marks) > 0
        ceiling = jnp.maximum(
            ceiling, jnp.where(is_inside, outlook.landmark_heights - 0.05, -jnp.inf).max(axis=0)
        )
    return (ceiling > top) & (ceiling + jnp.log(width) > level - NEGLIGIBLE)


def _horizon(outlook: Outlook, origin: jax.Array, end: jax.Array, way: jax.Array) -> jax.Array:
    """How far the march must go before the rest may be taken for a power law."""
    closest = jnp.maximum(jnp.abs(origin - end) / FAR, jnp.abs(end) * 2.0**-38)
    limit = jnp.where(jnp.isinf(end), jnp.maximum(FAR, 2.0**10 * jnp.abs(origin)), way * end - closest)
    return way * jnp.minimum(jnp.where(way > 0, outlook.last, -outlook.first), limit)


def _tail(
    tallies: Tallies, kernel: Expansion, x: jax.Array, pivot: jax.Array, way: jax.Array, level: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The sums beyond a panel, if the kernel goes on as a power of the distance from a pivot, and their errors.

    The power is fitted twice, from the panel's start and from its middle. If it diverges, both are infinite.
    """
    places = (0, DEGREE // 2, DEGREE)
    height, slopes, bends = (jnp.stack([part[..., j, :] for j in places], axis=-2) for part in kernel)
    logs = jnp.log(jnp.abs(jnp.stack([x[j] for j in places]) - pivot))
    span, log_mass = jnp.abs(logs[2:] - logs[:2]), height + logs
    rate = (log_mass[:2] - log_mass[2:]) / span
    rate_slopes = (slopes[:, :2] - slopes[:, 2:]) / span / rate
    rate_bends = (bends[:, :2] - bends[:, 2:]) / span / rate
    tail = Expansion(
        jnp.where(height[2:] == -jnp.inf, -jnp.inf, log_mass[2:] - jnp.log(rate)),
        slopes[:, 2:] - rate_slopes,
        bends[:, 2:] - rate_bends + products(rate_slopes, rate_slopes),
    )
    is_sound = (height[2] == -jnp.inf) | ((rate > 1e-6) & (span > 0)).all(axis=0)
    terms = jnp.where(is_sound, tallies.terms(tail, level), jnp.inf)
    # Over a short span, two fits agree whatever the curve.
    return terms[:, 1], jnp.abs(terms[:, 1] - terms[:, 0]) * jnp.fmax(1, 1 / (span[0] * rate[1]))
