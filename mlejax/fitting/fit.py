"""Fitting one model to one data set."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlejax.devices import placed, platform
from mlejax.errors import FitWarning, ModelError
from mlejax.fitting.bad_start import explain_bad_start
from mlejax.fitting.constant_check import check_constant, explain_bad_constant
from mlejax.fitting.density_check import could_be_a_density, looks_like_a_density, refuse_a_density
from mlejax.fitting.diagnosis import diagnose, explain_infeasible
from mlejax.fitting.firth_fit import FirthFit
from mlejax.fitting.request import Request
from mlejax.fitting.result import Fit
from mlejax.fitting.terms import require_independent_rows
from mlejax.fitting.total_check import refuse_a_bad_total
from mlejax.inference.firth import require_reducible
from mlejax.inference.intervals import Inference
from mlejax.inference.quantities import Quantities
from mlejax.inference.sandwich import Sandwich
from mlejax.likelihood.conditions import Conditions
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import SAMPLING_WEIGHTS, Data
from mlejax.modelling.domains import Domain, real
from mlejax.modelling.layout import read_values
from mlejax.modelling.model import Model
from mlejax.modelling.weights import bind_weighted, typical
from mlejax.replication.advised import advised_search
from mlejax.replication.batches import Plan
from mlejax.replication.fitter import Fitter
from mlejax.replication.head_start import on_a_sample, search_from_a_sample
from mlejax.replication.labels import relabelled
from mlejax.replication.memory import require_room_for
from mlejax.replication.search import Search
from mlejax.replication.signs import with_signs
from mlejax.solving.solution import Outcome, Solution, amend, join, select
from mlejax.solving.solve import choose_solver
from mlejax.solving.starts import candidate_starts

_ONE_AT_A_TIME = Plan(lanes=1, blocks=4)


def fit(
    model: Model | Callable[..., Any],
    data: Any = None,
    *,
    params: Mapping[str, Domain] | None = None,
    start: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    constraints: Callable[..., Any] | Sequence[Callable[..., Any]] | None = None,
    penalty: Callable[..., Any] | None = None,
    solver: str = "auto",
    frequencies: Any = None,
    sampling_weights: Any = None,
    missing: str = "refuse",
    bias: str | None = None,
) -> Fit:
    """Finds the maximum-likelihood estimates.

    Args:
        model: A `Model`, or a function that returns log-density terms. A function's parameters are the
            names in `start`, `params` and `fixed`.
        data: A mapping of columns, a pandas, polars or Arrow table, or one array if the model has one
            data argument.
        params: For a function, the domains of the parameters that are not plain real numbers.
        start: Starting values by name. A search finds those that are left out.
        fixed: Parameters to hold at these values.
        constraints: Functions of the parameters that return comparisons, such as
            `lambda p: p["a"] + p["b"] == 1` or `lambda p: p["a"] <= p["b"]`. One, or a list.
        penalty: A function of the parameters, whose sum is subtracted from the log-likelihood.
        solver: "newton", "bfgs" or "lbfgs". "auto" is Newton's method, or L-BFGS above 300 parameters.
        frequencies: A column's name or an array: how many identical observations each row stands for.
        sampling_weights: Likewise, each row's weight in a survey. Their scale does not matter, and the
            standard errors are robust.
        missing: "drop" leaves out the rows in which a column that is read has no value.
        bias: "firth" gives Firth's estimates instead, which have no bias of order 1/n, and are finite even
            where covariates separate the outcomes.
    """
    if bias is not None and not (isinstance(bias, str) and bias == "firth"):
        raise ModelError(f'bias must be "firth" or None, not {bias!r}.')
    model = _as_model(model, params, start, fixed)
    model, bound, dropped = bind_weighted(model, data, frequencies, sampling_weights, missing)
    if bias:
        require_reducible(model, bound, constraints is not None or penalty is not None)
    result = fit_request(Request(model, bound, start, fixed, constraints, penalty, solver, dropped))
    if bias:
        return FirthFit.of(result)
    if result.messages:
        warnings.warn(" ".join(result.messages), FitWarning, stacklevel=2)
    return result


def fit_request(request: Request) -> Fit:
    """The work of `fit`, which leaves the warning to its caller."""
    model, bound, start = request.model, request.data, request.start
    require_room_for(model)
    fixed = read_values(model.params, request.fixed, "fixed")
    unweighted = Problem.of(model, bound.unweighted(), fixed)
    conditions = Conditions.of(model, request.constraints, request.penalty)
    problem = replace(unweighted.weighted(bound.weights), conditions=conditions)
    response = problem.packing.pack(bound.columns)
    solver = choose_solver(request.solver, problem.layout.size)
    if platform() == "cpu":
        problem = problem.in_blocks(model, bound, fixed)
    fitter = Fitter(problem, placed(response[None]), _ONE_AT_A_TIME, solver, np.zeros(1, int))

    sample = _sample(model, unweighted, bound)
    if start is None and model.support and not model.trusts_sampler:  # a search on a density can take long
        guess = candidate_starts(problem.layout, sample, 1)[0]
        if could_be_a_density(fitter, on_a_sample(fitter).logliks(guess)[0]):
            refuse_a_density(model, bound, replace(fitter, problem=unweighted), guess[0])
    quick = None if start is not None else search_from_a_sample(fitter, sample, model, bound)
    fitter, found, (given,) = quick or advised_search(
        fitter, sample, model, [bound], start, with_remedies=True
    )
    solution, (first,), attempts = _labelled(model, fitter, found, given)
    # The checks of the density read its terms as it gave them.
    plain = replace(fitter, problem=replace(unweighted, basis=fitter.problem.basis))
    refuse_a_bad_total(model, plain, solution, first)
    if solution.outcome[0] == Outcome.BAD_START:
        bad_constant = explain_bad_constant(model, bound, plain, first)
        raise bad_constant or explain_bad_start(model, bound, fitter, sample, given, first)
    inference = Inference(fitter, with_signs(fitter, solution, given[None]), Quantities((), problem.layout))
    if solution.outcome[0] == Outcome.INFEASIBLE:
        raise explain_infeasible(inference)
    if could_be_a_density(fitter, solution.loglik[0]):
        refuse_a_density(model, bound, plain, first)
    check_constant(model, bound, plain, inference.solution.free[0])
    if bound.weights:
        require_independent_rows(model, bound, plain, inference.solution.free[0])

    messages = diagnose(inference) + looks_like_a_density(fitter, select(inference.solution, 0))
    if SAMPLING_WEIGHTS in bound.weights:
        inference = replace(inference, sandwich=Sandwich.of(model, bound, problem))
    return Fit(tuple(messages), request, inference, first, attempts, not np.isnan(given).any())


def _as_model(model: Any, params: Any, start: Any, fixed: Any) -> Model:
    if isinstance(model, Model):
        if params is not None:
            raise ModelError("params is for fitting a plain function. A Model already has its domains.")
        return model
    if not callable(model):
        raise ModelError(
            f"fit takes a Model or a function first, and then the data, not a {type(model).__name__}."
        )
    domains: dict[str, Domain] = {}
    for role, values in {"start": start, "fixed": fixed, "params": params}.items():
        if values is not None and not hasattr(values, "items"):
            raise ModelError(f'{role} must be a mapping by name, as in {{"mu": ...}}, not {values!r}.')
        for name, value in ({} if values is None else values).items():
            if role == "params":
                domains[name] = value
            elif "[" not in str(name):
                domains.setdefault(name, real(*np.shape(np.asarray(value, dtype=object))))
    if not domains:
        raise ModelError(
            'Name the function\'s parameters with start={"mu": 0.0} or params={"mu": ml.real()}.'
        )
    order = Model(model, domains).signature.names
    return Model(model, {name: domains[name] for name in order if name in domains} | domains)


def _sample(model: Model, problem: Problem, data: Data) -> np.ndarray:
    """The numbers that starts are guessed from. A function with no data argument has closed over them."""
    response = typical(data).columns[model.response] if model.response else np.zeros(0)
    response = response.ravel() if np.isfinite(response).all() else response[np.isfinite(response)]
    closed_over = [np.asarray(x, float) for x in problem.density.constants if x.ndim == 1 and x.size > 1]
    return (response if response.size else next(iter(closed_over), np.array([-1.0, 1.0])))[None]


def _labelled(model: Model, fitter: Fitter, found: Search, given: np.ndarray) -> Search:
    """The other maxima take the best one's labels, so that none is the same one over again."""
    if not model.mixings:
        return found
    best, start = relabelled(model, fitter, found.best, given, found.start)
    attempts = join(found.attempts)
    target = fitter.problem.out_of_basis(best.free)[0]

    def like_best(some: np.ndarray) -> Solution:
        return relabelled(model, fitter[0 * some], select(attempts, some), target)[0]

    return Search(best, start, [amend(attempts, attempts.outcome <= Outcome.WALL, like_best)])
