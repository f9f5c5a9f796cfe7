"""Where a fit stopped, in words, with what to try next."""

from collections.abc import Callable

import numpy as np

from mlejax.errors import ModelError, listing
from mlejax.inference.intervals import Inference
from mlejax.likelihood.differentiation import Method
from mlejax.likelihood.faults import faulty_derivatives
from mlejax.likelihood.problem import Problem
from mlejax.likelihood.substitutes import substituted
from mlejax.solving.solution import Outcome, Solution, select
from mlejax.solving.spectra import Spectrum, root_diagonal
from mlejax.solving.surroundings import is_blind, just_uphill

_FAILURES = {
    Outcome.STALLED: "the optimiser stopped where the log-likelihood has no peak that it can make out",
    Outcome.WRONG_HESSIAN: "where the optimiser stopped, the gradient does not change as the Hessian says",
    Outcome.ROUGH: (
        "where the optimiser stopped, the log-likelihood and its derivatives disagree, as they do when "
        "logpdf has lost its digits to rounding, or a custom derivative is wrong"
    ),
    Outcome.UNFINISHED: "the log-likelihood was still rising when the optimiser ran out of iterations",
}
_METHODS = {
    Method.FORWARD: "The derivatives are by forward-mode autodiff, because reverse mode fails on logpdf.",
    Method.DIFFERENCES: (
        "JAX's second derivatives of logpdf are wrong or missing, so the standard errors come from "
        "differences of the exact gradient."
    ),
}


def diagnose(inference: Inference) -> list[str]:
    """What a single fit has to warn of."""
    outcome = Outcome(inference.solution.outcome[0])
    if outcome == Outcome.INTERIOR:
        return []
    return [_DESCRIPTIONS.get(outcome, _failure)(inference)]


def describe_derivatives(problem: Problem, response: np.ndarray | None) -> list[str]:
    """How the standard errors were had, where that was not by JAX's usual rules."""
    notes = []
    if names := substituted(problem.density):
        notes.append(f"JAX lacks derivatives of {listing(names)}, so the exact ones of ml.special were used.")
    if (method := problem.method_used(response)) in _METHODS:
        notes.append(_METHODS[method])
    return notes


def explain_infeasible(inference: Inference) -> ModelError:
    fitter = inference.fitter
    conditions = fitter.problem.conditions
    shortfall = np.nan_to_num(conditions.shortfall(fitter.margins(inference.solution.free)[0][0]), nan=np.inf)
    broken = conditions.named(shortfall >= 1e-6 * shortfall.max())
    return ModelError(
        f"No values were found that meet the constraints: {broken} "
        f"missed by up to {shortfall.max():.3g}. Check that they agree with each other, with the domains and "
        "with any fixed values. If they do, give a start that meets them."
    )


def explain_no_firth(plain: Inference, is_irregular: bool) -> ModelError:
    """Why a maximum-likelihood fit led to no bias-reduced one."""
    outcome = Outcome(plain.solution.outcome[0])
    if outcome == Outcome.WALL:
        cause = f"the support depends on {_blamed(plain)}, so the bias is not the one that it removes"
    elif outcome == Outcome.KINK:
        cause = f"the log-likelihood has a kink in {_blamed(plain)}, and it needs two derivatives"
    elif is_irregular and outcome == Outcome.INTERIOR:
        cause = (
            "the score does not have the moments that it needs, or quadrature cannot find them. That happens "
            "where the support depends on a parameter, or logpdf has a kink in one"
        )
    elif outcome == Outcome.BOUNDARY:
        cause = "the maximum is on a boundary, and the adjusted score has no root inside it"
    elif outcome == Outcome.RIDGE:
        cause = f"the data do not identify {listing(_without_errors(plain), 12)}"
    elif outcome <= Outcome.RUNAWAY:
        cause = (
            "no root of the adjusted score was found at which the likelihood curves as at a peak. The bias "
            "may be too large beside the standard error, or lead out of a domain, or covariates may be "
            "collinear"
        )
    else:
        cause = "it starts from a maximum of the likelihood, and none was found"
    return ModelError(
        f"Firth's method gives no estimate here: {cause}. Hold a parameter with fixed=, or fit without "
        f"bias=, which has the status {outcome.status}."
    )


def _boundary(inference: Inference) -> str:
    problem, solution = inference.fitter.problem, select(inference.solution, 0)
    pinned = _owners(problem, solution.pinned)
    binding = problem.conditions.named(solution.binding)
    causes = [f"{listing(pinned)} reached an end of its domain"] * bool(pinned)
    causes += [f"{binding} holds as an equality"] * bool(binding)
    others = [
        name for name in _without_errors(inference) if {name, name.partition("[")[0]}.isdisjoint(pinned)
    ]
    return (
        f"The maximum is on the boundary: {', and '.join(causes)}. There is no standard error across it, and "
        "the other errors hold the fit there. "
        + f"The data say nothing more of {listing(others)} there. " * bool(others and not binding)
        + "Use fit.confint() for profile intervals, and fit.coverage() to see how well they do."
    )


def _kink(inference: Inference) -> str:
    return (
        f"The log-likelihood has a kink at its maximum, in {_blamed(inference)}. The estimates are right, "
        "though a flat top may allow others as good. Curvature means nothing there, so there are no standard "
        "errors. Use fit.confint() for profile intervals, and fit.coverage() to see how well they do."
    )


def _wall(inference: Inference) -> str:
    return (
        f"The maximum is where the support meets the data, in {_blamed(inference)}. The estimates are right, "
        "but chi-square theory fails there, so it has no standard error and no Wald or profile interval. "
        'fit.confint(method="calibrated") gives one that is calibrated by simulation. Any other errors hold '
        "it there."
    )


def _ridge(inference: Inference) -> str:
    return (
        f"The data do not identify {listing(_without_errors(inference), 12)}: other values fit exactly as "
        "well as those shown. Whatever is identified keeps its standard error, as does a combination from "
        "fit.derive(). Look for a redundant parameter or collinear covariates, and drop one, hold one with "
        "fixed=, or add constraints=."
    )


def _runaway(inference: Inference) -> str:
    layout, values = inference.fitter.problem.layout, inference.estimates.value[0]
    infinite = [
        f"{name} goes to {value}" for name, value in zip(layout.names, values, strict=True) if np.isinf(value)
    ]
    return (
        "There is no finite maximum: the log-likelihood levels off as "
        f"{listing(infinite) or listing(_without_errors(inference)) + ' run away'}. The fit shows that "
        "limit. Covariates may separate the outcomes, or a simpler, limiting model may fit as well. "
        "fit.confint() gives one-sided limits, and penalty= or fixed= gives a finite estimate. So does "
        'bias="firth", for a separated regression.'
    )


def _unbounded(inference: Inference) -> str:
    return (
        f"There is no finite maximum: the log-likelihood grows without bound as {_blamed(inference)} runs "
        "away, so the values shown are not estimates. A scale may be collapsing onto a few points, or the "
        "function may be a negative log-likelihood. Try another start, bound the parameter with ml.interval, "
        "or hold it back with penalty= or fixed=."
    )


def _failure(inference: Inference) -> str:
    problem, solution = inference.fitter.problem, select(inference.solution, 0)
    with np.errstate(all="ignore"):
        suspects = listing(_owners(problem, _suspects(problem, solution)))
        uphill = just_uphill(inference.solution)
    if is_blind(inference.fitter, uphill)[0] and (
        fault := faulty_derivatives(problem, inference.fitter.responses[0], uphill[0])
    ):
        return (
            f"No maximum was found, because the optimiser could climb no further. Just beyond: {fault} The "
            "values shown are not estimates. Write that step so that no parameter meets a 0 or an infinity."
        )
    return (
        f"No maximum was found: {_FAILURES[Outcome(solution.outcome)]}. The trouble is in {suspects}. The "
        "values shown are not estimates. Check that the function is a log-likelihood and not its negative, "
        "that it has no jumps, and that each parameter has its domain. Then try another start, or hold a "
        "parameter with fixed=."
    )


_DESCRIPTIONS: dict[Outcome, Callable[[Inference], str]] = {
    Outcome.BOUNDARY: _boundary,
    Outcome.KINK: _kink,
    Outcome.WALL: _wall,
    Outcome.RIDGE: _ridge,
    Outcome.RUNAWAY: _runaway,
    Outcome.UNBOUNDED: _unbounded,
}


def _without_errors(inference: Inference) -> list[str]:
    names = inference.fitter.problem.layout.names
    return [name for name, se in zip(names, inference.estimates.se[0], strict=True) if np.isnan(se)]


def _blamed(inference: Inference) -> str:
    return listing(_owners(inference.fitter.problem, inference.solution.blamed[0]))


def _owners(problem: Problem, coordinates: np.ndarray) -> list[str]:
    return problem.layout.owners(problem.out_of_basis(coordinates) != 0)


def _suspects(problem: Problem, solution: Solution) -> np.ndarray:
    """The coordinates along which the log-likelihood is flat, curves the wrong way, or still slopes."""
    if solution.outcome == Outcome.ROUGH:  # rounding takes over as a parameter runs far out
        reach = np.abs(solution.free) * np.where(problem.layout.is_logarithmic, 1.0, 1e-3)
        return reach >= reach.max() / 2
    spectrum, scale = Spectrum.of(solution.information), root_diagonal(solution.information)
    is_flat = (np.abs(scale[:, None] * spectrum.vectors[:, spectrum.values < 1e-8]) > 0.1).any(axis=1)
    suspects = (is_flat | (np.abs(solution.score) / scale > 1e-3)) & ~solution.pinned
    return suspects if suspects.any() else np.ones(len(scale), bool)
