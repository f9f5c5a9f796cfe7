"""Adding up an integral panel by panel, outwards from its peak in one direction and then the other.

A panel that is not accurate, in the mass or in any derivative, is tried again narrower, and one that is
accurate is followed by a wider. Nothing is stored, so memory does not grow with the number of panels.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp

from mlejax.variates import tails
from mlejax.variates.crossing import cross
from mlejax.variates.panels import DEGREE, GRID, NODES, ceilings, interpolate, power_of_two, rule
from mlejax.variates.scouting import NEGLIGIBLE, Outlook
from mlejax.variates.seams import find_seams, first_seam
from mlejax.variates.tallies import Expansion, Tallies, Total

_TOLERANCE = 1e-9  # on a panel's gauge of its error, which for a smooth kernel is a thousandfold too high
_TAIL_TOLERANCE = 1e-12
_PATIENCE = 200  # panels, after which the tolerances ease, in case of rounding that was not foreseen
_MOST_PANELS = 1000


class _State(NamedTuple):
    panels: jax.Array  # tried so far
    total: Total
    position: jax.Array
    step: jax.Array
    way: jax.Array  # 1, then -1, then 0 when the row is done
    setbacks: jax.Array  # panels that were refused since the last that was kept
    is_wary: jax.Array  # of a pole at the end ahead, which is then approached by halves


class _Panel(NamedTuple):
    width: jax.Array
    stop: jax.Array
    resume: jax.Array  # the start of the next, which is a sliver past the stop at a seam
    end: jax.Array  # of the support, ahead
    narrowest: jax.Array
    bracket: jax.Array | None = None  # the floats either side of that seam


def march(tallies: Tallies, outlook: Outlook, total: Total, is_wanted: jax.Array) -> tuple[Total, jax.Array]:
    """The totals, and the rows for which they are complete. All rows stop if one fails."""
    route = _Route(tallies, outlook)

    def goes_on(state: _State) -> jax.Array:
        is_sound = jnp.isfinite(state.total.sums).all(axis=0) & (jnp.abs(state.position) < 1e150)
        return (state.way != 0).any() & (is_sound | ~is_wanted).all() & (state.panels < _MOST_PANELS)

    way, none = jnp.where(is_wanted, 1.0, 0.0), jnp.zeros(is_wanted.shape, int)
    state = _State(jnp.zeros((), int), total, route.origin, route.first_step, way, none, none > 0)
    state = jax.lax.while_loop(goes_on, route.advance, state)
    return state.total, is_wanted & (state.way == 0)


@dataclass
class _Route:
    tallies: Tallies
    outlook: Outlook

    def __post_init__(self) -> None:
        integrand, peak, width = self.tallies.integrand, self.outlook.peak, self.outlook.width
        self.integrand, self.discrete, self.seams = integrand, integrand.discrete, find_seams(integrand)
        self.first_step = power_of_two(jnp.maximum(2 * width, DEGREE * self.discrete))
        unit = 1.0 if self.discrete else power_of_two(width) / 16
        origin = jnp.round(peak / unit) * unit  # few digits, so that nodes are exact
        if self.seams:  # which are apt to lie at the peak, and at round numbers
            origin += unit * jnp.where(origin + unit < integrand.upper, 37 / 128, -37 / 128)
        self.origin = jnp.where((integrand.lower <= origin) & (origin <= integrand.upper), origin, peak)

    def advance(self, state: _State) -> _State:
        """Tries one panel in each row."""
        panel, way = self._lay(state), state.way
        patience = jnp.maximum(1, state.panels / _PATIENCE) ** 2
        x, kernel, total, error = self._add(state, panel)
        is_accurate = error < _TOLERANCE * patience + 4 * self.outlook.rounding
        is_accurate &= ~_hides_a_peak(x, kernel.value, total.level)
        # The narrowest panel is kept whatever its error, which is counted against the whole.
        is_kept = (is_accurate | (panel.width <= panel.narrowest)) & (way != 0)

        if panel.bracket is not None:
            edges = jnp.stack([panel.stop, panel.resume])
            crossed = cross(self.tallies, self.seams, panel.bracket, edges, self.outlook.width, total)
            total = crossed.where(panel.stop != panel.resume, total)
        past_end = way * (panel.resume - panel.end)
        has_arrived = past_end > 0 if self.discrete else past_end >= 0
        whole, has_tail = self._finish(panel, way, x, kernel, total, _TAIL_TOLERANCE * patience**4)
        has_tail &= ~has_arrived
        turns = is_kept & (has_arrived | has_tail)

        shorter = jnp.maximum(panel.width * jnp.where(state.setbacks > 1, 0.2, 0.7), panel.narrowest)
        is_held = (state.setbacks > 0) | (panel.stop != panel.resume)
        longer = state.step * jnp.where(is_held, 1, jnp.where(error < 1e-30, 4, 2))
        has_met_pole = (panel.stop == panel.end) & (kernel.value[-1] == -jnp.inf) & (not self.discrete)
        return _State(
            state.panels + 1,
            whole.where(has_tail, total).where(is_kept, state.total),
            jnp.where(turns, self.origin - self.discrete, jnp.where(is_kept, panel.resume, state.position)),
            jnp.where(turns, self.first_step, jnp.where(is_kept, longer, power_of_two(shorter))),
            jnp.where(turns, jnp.where(way > 0, -1.0, 0.0), way),
            jnp.where(is_kept, 0, state.setbacks + 1),
            ~turns & (state.is_wary | has_met_pole),
        )

    def _lay(self, state: _State) -> _Panel:
        """A step long, unless the support's end or a seam comes first."""
        position, way = state.position, state.way
        end = jnp.where(way > 0, self.integrand.upper, self.integrand.lower)
        room = jnp.abs(end - position)
        grain = jnp.maximum(jnp.abs(position) * 2.0**-52, jnp.minimum(self.outlook.width, room) * 2.0**-56)
        narrowest = jnp.maximum(GRID * grain, DEGREE * self.discrete)
        if self.discrete:  # a sum may overshoot, since terms beyond the support are 0
            stop = position + way * state.step
            return _Panel(state.step, stop, stop, end, narrowest)

        is_wary = state.is_wary & (room > 4 * narrowest)
        width = jnp.minimum(state.step, jnp.where(is_wary, power_of_two(0.55 * room), room))
        stop = jnp.where(width == room, end, position + way * width)
        panel = _Panel(width, stop, stop, end, narrowest)
        return self._short_of_a_seam(panel, position, way, grain) if self.seams else panel

    def _short_of_a_seam(
        self, panel: _Panel, position: jax.Array, way: jax.Array, grain: jax.Array
    ) -> _Panel:
        """The sliver around a seam has round edges, so that the nodes beside it are exact."""
        lower, upper = self.integrand.lower, self.integrand.upper

        def unit_at(x: jax.Array) -> jax.Array:
            scale = jnp.minimum(self.outlook.width, jnp.minimum(x - lower, upper - x))
            floats = jnp.maximum(2 * panel.narrowest, jnp.abs(x) * 2.0**-44)
            return power_of_two(jnp.maximum(scale * 2.0**-36, floats))

        # The look goes a little further than the panel, which must not stop inside a sliver.
        x = position + way * (panel.width + 4 * unit_at(panel.stop)) * NODES[:, None]
        has_seam, bracket = first_seam(self.integrand, self.seams, x, grain, way != 0)
        seam, unit = bracket[0], unit_at(bracket[0])
        near, far = (jnp.clip((jnp.round(seam / unit) + way * k) * unit, lower, upper) for k in (-3, 3))
        near = jnp.where(way * (near - position) > 0, near, way * jnp.minimum(way * position, way * seam))
        has_seam &= way * (near - panel.stop) <= 0
        return panel._replace(
            width=jnp.where(has_seam, jnp.maximum(way * (near - position), 0), panel.width),
            stop=jnp.where(has_seam, near, panel.stop),
            resume=jnp.where(has_seam, far, panel.stop),
            bracket=bracket,
        )

    def _add(self, state: _State, panel: _Panel) -> tuple[jax.Array, Expansion, Total, jax.Array]:
        """The panel's nodes, the log-kernel at them, the total with the panel, and its relative error."""
        tallies, outlook, width = self.tallies, self.outlook, panel.width
        nodes, weights, *gauges, barycentric = rule(width, self.discrete)
        x = jnp.where(nodes == 1, panel.stop, state.position + state.way * width * nodes)
        kernel = tallies.at(x)
        # A pole at a panel's edge counts for nothing. That shows as an error, so narrower ones fence it in.
        is_edge = ((nodes == 0) | (nodes == 1)) & (not self.discrete)
        kernel = kernel._replace(value=jnp.where(is_edge & (kernel.value == jnp.inf), -jnp.inf, kernel.value))
        total = state.total.at_least(kernel.value.max(axis=0) + jnp.log(width / DEGREE))
        terms = tallies.terms(kernel, total.level)
        terms = jnp.where(is_edge & ~jnp.isfinite(terms), 0.0, terms)
        sums = total.sums + width * (weights * terms).sum(axis=1)
        errors = width * sum(jnp.abs((gauge * terms).sum(axis=1)) for gauge in gauges)

        if len(marks := outlook.landmarks):  # a spike that no node feels is likeliest at one of these
            misses = interpolate(x, barycentric, terms[0], marks) - jnp.exp(
                outlook.landmark_heights - total.level
            )
            is_inside = ((marks - x[0]) * (x[-1] - marks) > 0) & ~jnp.isnan(misses)
            errors = errors.at[0].max(width * jnp.where(is_inside, jnp.abs(misses), 0.0).max(axis=0) / 4)

        # The first panels are judged beside the mass that is known to lie at the peak.
        known = jnp.exp(outlook.log_mass - total.level)
        scale = (sums * jnp.clip(jnp.nan_to_num(known / sums[0]), 1, 1e13)).at[0].max(known)
        return x, kernel, Total(total.level, sums, total.errors + errors), tallies.relative(errors, scale)

    def _finish(
        self,
        panel: _Panel,
        way: jax.Array,
        x: jax.Array,
        kernel: Expansion,
        total: Total,
        tolerance: jax.Array,
    ) -> tuple[Total, jax.Array]:
        """The total with all that lies beyond the panel, and whether that is known well enough to stop."""
        pivot = jnp.where(jnp.isinf(panel.end), self.origin, panel.end)
        sums, errors = tails.beyond(self.tallies, kernel, jnp.abs(x - pivot), total.level)
        is_known = self.tallies.relative(errors, total.sums + sums) < tolerance
        if self.discrete:  # the rest of a finite sum is no power law, but may be nothing
            is_known &= jnp.isinf(panel.end) | (sums[0] < _TAIL_TOLERANCE * total.sums[0])
        else:  # the floats run out before a pole does
            is_known |= (jnp.abs(panel.end - panel.stop) < 8 * panel.narrowest) & jnp.isfinite(sums[0])
        is_far = way * (panel.stop - tails.horizon(self.outlook, self.origin, panel.end, way)) >= 0
        if self.integrand.is_part and len(marks := self.outlook.landmarks):  # a wall would cut the law off
            is_ahead = (way * (marks - panel.stop) > 0) & (way * (panel.end - marks) > 0)
            is_far &= ~is_ahead.any(axis=0) | (sums[0] < _TAIL_TOLERANCE * total.sums[0])
        whole = Total(total.level, total.sums + sums, total.errors + errors)
        return whole, is_known & is_far & (panel.stop == panel.resume)


def _hides_a_peak(x: jax.Array, heights: jax.Array, level: jax.Array) -> jax.Array:
    """Whether mass that matters may lie between the nodes, to judge by the slopes between them."""
    ceiling = ceilings(x, heights).max(axis=0)
    return (ceiling > heights.max(axis=0) + 1) & (
        ceiling + jnp.log(jnp.abs(x[-1] - x[0])) > level - NEGLIGIBLE
    )
