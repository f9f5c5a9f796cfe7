"""Firth's estimates for a batch of fits, as the maxima of adjusted log-likelihoods.

For the canonical coefficients of an exponential family, the adjustment is the slope of Jeffreys' penalty.
Elsewhere it need not be the slope of anything, so its root is found first, and the log-likelihood is then
tilted to peak there.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import jax
import numpy as np

from mlejax.errors import ModelError
from mlejax.inference.adjusted_roots import NODE_COUNTS, REFUSAL, Equations, find_roots
from mlejax.inference.intervals import Inference
from mlejax.inference.profile import Limits
from mlejax.inference.profile_search import Ending
from mlejax.inference.profiler import Profiler
from mlejax.likelihood.adjustments import Tilt, Tilted, jeffreys
from mlejax.likelihood.conditions import Conditions
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import FREQUENCIES, SAMPLING_WEIGHTS, Data
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model
from mlejax.replication.fitter import Fitter
from mlejax.simulation.nodes import Nodes
from mlejax.simulation.tabulation import NeedsSamplerError
from mlejax.solving.maximise import set_out
from mlejax.solving.solution import Outcome, Solution, amend, either
from mlejax.solving.spectra import irregular, outer, root_diagonal
from mlejax.tracing.jaxprs import own_function
from mlejax.variates.quadrature import LOG_INTEGRAL

_NEARLY_THERE = 0.5  # twice the gain in log-likelihood that a climb may leave
_RULED_OUT = 1.96  # a root of twice the drop in the plain log-likelihood
_LINEAR_REACH = 3.0  # standard errors within which a tilt is linear


class Reduced(NamedTuple):
    inference: Inference  # its outcome is INTERIOR where there is an estimate
    starts: np.ndarray
    is_irregular: np.ndarray  # the likelihood has a kink or a wall, or its score lacks moments


@dataclass(frozen=True, kw_only=True)
class PenalisedInference(Inference):
    """A covariate that is far out gives Jeffreys' term a peak of its own, which can outweigh the data.

    Where that shows, a profile interval reaches as far as the plain likelihood's does.
    """

    rival: Solution  # the next highest peak, with the outcome STALLED where there is none
    plain: Inference

    def limits(self, method: str, z: float, targets: np.ndarray) -> Limits:
        own = super().limits(method, z, targets)
        if method == "wald" or not (is_outweighed := self._is_outweighed).any():
            return own
        return _wider(own, self._plain_limits(is_outweighed, z, targets))

    @cached_property
    def _is_outweighed(self) -> np.ndarray:
        """Whether there is a second peak, or the plain profile rules out an estimate."""
        drop = self.plain.solution.loglik - self.plain.fitter.evaluate(self.solution.free).loglik
        is_far = self.solution.is_summit & ~self.rival.is_summit & (drop > _RULED_OUT**2 / 2)
        coefficients = np.arange(len(self.quantities.layout.names))
        limits = self._plain_limits(is_far, _RULED_OUT, coefficients).value
        is_beyond = (limits - self.estimates.value[:, coefficients, None]) * [-1, 1] < 0
        return self.rival.is_summit | is_beyond.any(axis=(1, 2))

    def _plain_limits(self, is_wanted: np.ndarray, z: float, targets: np.ndarray) -> Limits:
        """The others are NaN, with the ending UNFINISHED."""
        shape = (len(is_wanted), len(targets), 2)
        blank = Limits(np.full(shape, np.nan), np.full(shape, Ending.UNFINISHED))
        if not is_wanted.any():
            return blank
        maximum = self.plain.solution.judged(Outcome.STALLED, ~is_wanted)
        return either(
            is_wanted,
            Inference(self.plain.fitter, maximum, self.quantities).limits("profile", z, targets),
            blank,
        )


@dataclass(frozen=True, kw_only=True)
class TiltedInference(Inference):
    """`fitter` has the plain likelihood, and `solution` is the peak of the tilted one.

    A tilt is right only near its pivot, and would cut off a likelihood that is flat further out. So a profile
    interval reaches as far as either likelihood's does.
    """

    tilted: Fitter
    maximum: Solution  # of the plain likelihood

    @property
    def profiler(self) -> Profiler:
        raise ModelError(
            "Only for the canonical coefficients of an exponential family is there one curve whose peak is "
            "Firth's estimate. Use confint(), or profile a fit that has no bias=."
        )

    def limits(self, method: str, z: float, targets: np.ndarray) -> Limits:
        if method == "wald":
            return super().limits(method, z, targets)
        # With slopes of 0, the plain likelihood shares the tilted one's compiled programs.
        zeros = np.zeros(self.solution.free.shape)
        level = replace(self.tilted, responses=Tilt(zeros, zeros, zeros[:, :1]).after(self.fitter.responses))
        has_root = self.solution.outcome == Outcome.INTERIOR
        own, plain = (
            Inference(fitter, solution, self.quantities).limits(method, z, targets)
            for fitter, solution in [
                (self.tilted, self.solution),
                (level, self.maximum.judged(Outcome.STALLED, ~has_root)),
            ]
        )
        return _wider(own, plain)


def _wider(own: Limits, plain: Limits) -> Limits:
    is_wider = ((plain.value - own.value) * [-1, 1] > 0) | np.isinf(plain.value)
    is_wider |= np.isnan(plain.value) & (plain.ending != Ending.UNFINISHED)
    return Limits(*(np.where(is_wider, *parts) for parts in zip(plain, own, strict=True)))


def require_reducible(model: Model, data: Data, has_conditions: bool) -> None:
    """Refuses what the expectations over independent rows cannot describe."""
    causes = {
        "under constraints or another penalty. Leave those out, or hold values with fixed=": has_conditions,
        "with sampling weights, since the bias depends on how the rows were sampled": (
            SAMPLING_WEIGHTS in data.weights
        ),
        "for censored or binned data, since the bias depends on how they were recorded": model.observation,
        "for a joint model": model.parts,
        "unless logpdf takes the response as an argument, and the model has a support to average over. "
        "Declare one, as in ml.Model(logpdf, params, support=ml.integers(0, 1))": not (
            model.response and model.support
        ),
    }
    for cause in filter(causes.get, causes):
        raise ModelError(f"{REFUSAL} {cause}.")


def reduce_bias(model: Model, data: Data, plain: Inference) -> Reduced:
    """From maximum-likelihood fits, to data sets that differ from `data` only in their responses."""
    fitter, maximum, problem = replace(plain.fitter, solver="newton"), plain.solution, plain.fitter.problem
    require_reducible(model, data, bool(problem.conditions.constraints or problem.conditions.penalty))
    is_rough = (maximum.outcome == Outcome.KINK) | (maximum.outcome == Outcome.WALL)
    with np.errstate(all="ignore"):
        starts = np.where((maximum.is_summit & ~is_rough)[:, None], _starts(fitter, maximum), np.nan)
        if not (problem.layout.size and len(usable := np.flatnonzero(np.isfinite(starts).all(axis=1)))):
            failed = maximum.judged(Outcome.STALLED, problem.layout.size > 0)
            return Reduced(replace(plain, solution=failed), starts, is_rough)
        equations = _equations(model, data, fitter)
        first = usable[np.argmin(maximum.outcome[usable])]
        if _is_canonical(fitter[[first]], equations, starts[first], _first_nodes(equations, starts[first])):
            penalty = jeffreys(problem, np.asarray(fitter.responses[first]))
            fitter = replace(fitter, problem=replace(problem, conditions=Conditions(penalty=penalty)))
            best, rival, starts = _two_highest(fitter, starts, maximum)
            return Reduced(
                PenalisedInference(fitter, best, plain.quantities, rival=rival, plain=plain), starts, is_rough
            )

        roots = find_roots(equations, starts)
        tilt = Tilt(roots.adjustment, roots.free, _LINEAR_REACH * roots.shift[:, None])
        tilted = replace(fitter, problem=Tilted.like(problem), responses=tilt.after(fitter.responses))
        peaks = _peaks(tilted, np.where(np.isnan(roots.adjustment), np.nan, roots.free), maximum)
        moves = peaks.free - roots.free
        has_left = ~(
            np.einsum("ar,ars,as->a", moves, peaks.information, moves) < 1e-6
        )  # a root that is no peak
    inference = TiltedInference(
        fitter, peaks.judged(Outcome.STALLED, has_left), plain.quantities, tilted=tilted, maximum=maximum
    )
    return Reduced(inference, starts, is_rough | roots.is_irregular)


def _starts(fitter: Fitter, maximum: Solution) -> np.ndarray:
    """The maximum, or where that is at an end or at infinity, a point of the way that has little to gain."""

    def short_of_it(some: np.ndarray) -> np.ndarray:
        stops = fitter[some].optimise(0 * maximum.foot[some], tol=_NEARLY_THERE, certify=False)
        has_foot = (maximum.outcome[some] == Outcome.RUNAWAY)[:, None]
        otherwise = np.where(has_foot, maximum.foot[some], maximum.free[some])
        return np.where((stops.loglik > maximum.loglik[some] - 10)[:, None], stops.free, otherwise)

    return amend(maximum.free, maximum.is_summit & (maximum.outcome != Outcome.INTERIOR), short_of_it)


def _equations(model: Model, data: Data, fitter: Fitter) -> Equations:
    problem = fitter.problem
    unweighted = replace(Problem.of(model, data.unweighted(), problem.fixed), basis=problem.basis)
    counts = data.weights.get(FREQUENCIES, np.ones(fitter.responses.shape[1:2]))
    return Equations(model, unweighted, counts, fitter.responses, partial(_values, problem))


def _values(problem: Problem, free: np.ndarray) -> Values:
    return jax.device_get(_params(problem, free))


_params = jax.jit(Problem.params)


def _first_nodes(equations: Equations, point: np.ndarray) -> Nodes:
    """Laying them checks that the rows are independent densities. A sampler would be no cure here."""
    try:
        return equations.nodes_at(point, NODE_COUNTS[0])
    except NeedsSamplerError as error:
        raise ModelError(str(error).partition(" Give the model a sample")[0]) from None


def _is_canonical(fitter: Fitter, equations: Equations, point: np.ndarray, nodes: Nodes) -> bool:
    """Whether the Hessian ignores the response, at a point that no symmetry singles out.

    The penalty takes four derivatives, and an integral has two.
    """
    problem = fitter.problem
    if problem.layout.is_logarithmic.any() or LOG_INTEGRAL in map(own_function, problem.density.graph.steps):
        return False
    information = fitter.evaluate(point[None]).information[0]
    point = point + 0.1 * irregular(len(point)) / root_diagonal(information)
    own = fitter.evaluate(point[None]).information[0]
    # A density may lose its digits at responses that are far less likely than the likeliest alternative.
    masses = equations.masses(nodes, point)
    responses = np.where(masses > 1e-3 * np.sort(masses, axis=0)[:-1].max(initial=0), nodes.responses, np.nan)
    for extreme in (np.fmin.reduce(responses), np.fmax.reduce(responses)):
        other = replace(fitter, responses=jax.device_put(np.broadcast_to(extreme, fitter.responses.shape)))
        change = other.evaluate(point[None]).information[0] - own
        if not (np.abs(change) <= 1e-7 * outer(root_diagonal(own))).all():
            return False
    return True


def _two_highest(
    fitter: Fitter, starts: np.ndarray, maximum: Solution
) -> tuple[Solution, Solution, np.ndarray]:
    """Of the peaks above the starts, 0 and the plain likelihood's own top, and where the higher was begun."""
    top = np.where((maximum.outcome == Outcome.RUNAWAY)[:, None], maximum.foot, maximum.free)
    best = _peaks(fitter, starts, maximum)
    rival = best.judged(Outcome.STALLED)

    def height(peak: Solution) -> np.ndarray:
        return np.where(peak.is_summit, peak.loglik, -np.inf)

    for others in (0 * starts, 0 * starts + top):  # NaN where there is no start
        found = _peaks(fitter, others, maximum)
        moves = found.free - best.free
        is_new = ~best.is_summit | (np.einsum("ar,ars,as->a", moves, best.information, moves) > 1e-4)
        is_higher = is_new & (height(found) > height(best))
        rival = either(is_higher, best, either(is_new & (height(found) > height(rival)), found, rival))
        best, starts = either(is_higher, (found, others), (best, starts))
    return best, rival, starts


def _peaks(fitter: Fitter, starts: np.ndarray, maximum: Solution) -> Solution:
    failed = maximum.judged(Outcome.STALLED)
    peaks = amend(failed, np.isfinite(starts).all(axis=1), lambda some: set_out(fitter[some], starts[some]))
    return either(peaks.outcome == Outcome.INTERIOR, peaks, failed)
