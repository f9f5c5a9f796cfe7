"""Fitting one model to each group of a table's rows."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlejax.compose.building import require_single
from mlejax.compose.normalised import kernel_of
from mlejax.errors import DataError, FitWarning, ModelError
from mlejax.fitting.constant_check import check_constant
from mlejax.fitting.density_check import looks_like_a_density, refuse_a_density
from mlejax.fitting.fit import fit_request
from mlejax.fitting.group_fits import GroupFits, Part
from mlejax.fitting.grouping import Grouping
from mlejax.fitting.request import Request
from mlejax.fitting.terms import require_independent_rows
from mlejax.inference.intervals import Inference
from mlejax.inference.quantities import Quantities
from mlejax.likelihood.conditions import Conditions
from mlejax.likelihood.density import param_types, trace_density
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import FREQUENCIES, SAMPLING_WEIGHTS, Data, columns_read, table_for
from mlejax.modelling.layout import Layout, Values, read_values
from mlejax.modelling.model import Model
from mlejax.modelling.weights import bind_weighted
from mlejax.replication.apart import search_apart
from mlejax.replication.batches import in_parallel
from mlejax.replication.fitter import Fitter
from mlejax.replication.group_starts import group_starts
from mlejax.replication.padding import can_be_padded, padded_sizes
from mlejax.replication.stacks import Groups, Stack, capacity, stackable
from mlejax.solving.solution import Outcome, select
from mlejax.solving.solve import choose_solver
from mlejax.tracing.indices import check_indices

_NO_ROWS = "The group has no rows to fit: each has a missing value, or the weight 0."
_UNFITTED = {
    Outcome.BAD_START: (
        "No start was found at which the log-likelihood and its derivatives are finite. The group's data may "
        "be impossible under the model."
    ),
    Outcome.INFEASIBLE: "No values were found that meet the constraints.",
}


def fit_groups(
    model: Model,
    data: Any,
    by: Any,
    *,
    start: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    constraints: Callable[..., Any] | Sequence[Callable[..., Any]] | None = None,
    penalty: Callable[..., Any] | None = None,
    solver: str = "auto",
    frequencies: Any = None,
    sampling_weights: Any = None,
    missing: str = "refuse",
) -> GroupFits:
    """Fits the model to each group of rows, as `ml.fit` would to those rows alone, in vectorised batches.

    Args:
        model: A `Model`. Its formulas learn their levels and knots from the whole table.
        data: A mapping of columns, a pandas, polars or Arrow table, or one array.
        by: A column's name, a list of names, or a label for each row.
        start, fixed, constraints, penalty, solver, frequencies: As in `ml.fit`, and the same for each group.
        sampling_weights: As in `ml.fit`. They are scaled to a mean of 1 within each group.
        missing: "drop" leaves out the rows that have no label, or no value in a column that is read.
    """
    require_single(model)
    model, bound, grouping, dropped = _bind(model, data, by, frequencies, sampling_weights, missing)
    numbers = grouping.numbers if bound.table.kept is None else grouping.numbers[bound.table.kept]
    groups = Groups.of(bound, numbers, len(grouping.labels))
    request = Request(model, groups.data, start, fixed, constraints, penalty, solver, dropped)
    parts, unfitted = (_fit_in_turn if model.mixings else _fit)(request, groups)
    if not parts:  # so the fault is likely to be the model's, and a single fit explains it
        largest = int(groups.sizes.argmax())
        fit_request(request._replace(data=groups[largest]))
        raise ModelError(f"No group could be fitted. {unfitted[largest]}")
    result = GroupFits(
        grouping, groups, request, tuple(parts), unfitted, _check_model(request, groups, parts)
    )
    if SAMPLING_WEIGHTS in bound.weights:
        result = result.robust()
    if warning := result._warning():
        warnings.warn(warning, FitWarning, stacklevel=2)
    return result


def _bind(
    model: Model, data: Any, by: Any, frequencies: Any, sampling_weights: Any, missing: str
) -> tuple[Model, Data, Grouping, int]:
    """The whole table at once, so that every group has the same coefficients."""
    if not model.response:
        raise ModelError(
            f"{model.name} has no data argument, so its rows cannot be split into groups. Make each column "
            "that it reads an argument of logpdf."
        )
    table = table_for(model, data)
    grouping = Grouping.of(table, by, missing)
    for name in columns_read(model, table) or [n for n in model.column_names.values() if n in table]:
        if (values := table[name].values).ndim and len(values) != len(grouping.numbers):
            raise DataError(
                f"by has {len(grouping.numbers):,} labels, but column {name!r} has {len(values):,} rows. "
                "Give a column's name, a list of names, or a label for each row."
            )
    has_label = grouping.numbers >= 0
    model, bound, dropped = bind_weighted(
        model, table.only(has_label), frequencies, sampling_weights, missing
    )
    return model, bound, grouping, dropped + int(np.sum(~has_label))


def _fit(request: Request, groups: Groups) -> tuple[list[Part], dict[int, str]]:
    """The fits, and why each of the other groups has none."""
    model = request.model
    fixed = read_values(model.params, request.fixed, "fixed")
    layout, conditions = (
        Layout.of(model.params, fixed),
        Conditions.of(model, request.constraints, request.penalty),
    )
    solver = choose_solver(request.solver, layout.size)
    users_start, starts = group_starts(model, layout, groups, request.start)
    unfitted = dict.fromkeys(np.flatnonzero(groups.sizes == 0).tolist(), _NO_ROWS)

    def stacks() -> Iterator[Stack]:
        for numbers, problem in _by_size(model, groups, fixed, starts, unfitted):
            problem, most = replace(problem, conditions=conditions), capacity(problem)
            for first in range(0, len(numbers), most):
                yield Stack.of(groups, numbers[first : first + most], problem, solver)

    def search(stack: Stack) -> list[Part]:
        found = search_apart(stack.fitter, stack.samples, starts[stack.numbers], users_start, stack.is_thin)
        return [
            Part(stack.numbers[fitter.rows], Inference(fitter, solution, Quantities((), layout)))
            for fitter, solution in found
        ]

    parts = []
    for part in (part for found in in_parallel(search, stacks()) for part in found):
        faults = [_UNFITTED.get(outcome) for outcome in part.inference.solution.outcome.tolist()]
        if kernel_of(model):
            faults = [fault or _bad_constant(request, groups, part[[k]]) for k, fault in enumerate(faults)]
        unfitted |= {int(number): fault for number, fault in zip(part.numbers, faults, strict=True) if fault}
        if not all(faults):
            parts.append(part[np.flatnonzero([not fault for fault in faults])])
    return parts, unfitted


def _fit_in_turn(request: Request, groups: Groups) -> tuple[list[Part], dict[int, str]]:
    """A mixture's starts come from its own rows. Padding still lets the groups share their compilations."""
    numbers = np.flatnonzero(groups.sizes)
    unfitted = dict.fromkeys(np.flatnonzero(groups.sizes == 0).tolist(), _NO_ROWS)
    sizes = groups.sizes[numbers]
    parts = []
    for number, size in zip(
        numbers.tolist(), padded_sizes(sizes) if request.model.independent else sizes, strict=True
    ):
        data = groups.data.take(groups.rows(np.array([number]), size)[0])
        counts = data.weights.get(FREQUENCIES, 1.0) * (np.arange(size) < groups.sizes[number])
        try:
            fit = fit_request(
                request._replace(data=replace(data, weights={**data.weights, FREQUENCIES: counts}))
            )
        except (DataError, ModelError) as error:
            unfitted[number] = str(error)
        else:
            parts.append(Part(np.array([number]), fit._plain))
    return parts, unfitted


def _by_size(
    model: Model, groups: Groups, fixed: Values, starts: np.ndarray, unfitted: dict[int, str]
) -> Iterator[tuple[np.ndarray, Problem]]:
    """The groups that share each compiled problem. Any that the density cannot take join `unfitted`."""
    numbers = np.flatnonzero(groups.sizes)
    is_padded = can_be_padded(model, groups, fixed, starts)
    sizes = padded_sizes(groups.sizes[numbers]) if is_padded else groups.sizes[numbers]
    if not is_padded:
        _refuse_closed_over_columns(model, groups)
    for size in np.unique(sizes).tolist():
        members, problem = numbers[sizes == size], None
        for number in members[: 1 if is_padded else None].tolist():
            data = groups.data.take(groups.rows(np.array([number]), size)[0])
            try:
                problem = problem or Problem.of(model, data, fixed)
                check_indices(problem.density, "logpdf", param_types(model), data.columns_and_weights)
            except ModelError as error:  # as a lag can be, for a group of one row
                if is_padded:
                    raise
                unfitted[number] = str(error)
        if problem and len(members := np.setdiff1d(members, list(unfitted))):
            yield members, stackable(problem, data, is_padded)


def _refuse_closed_over_columns(model: Model, groups: Groups) -> None:
    rows = groups.data.rows
    try:
        density = trace_density(model, groups.data.unweighted())
    except ModelError:  # it may have been written for one group's length
        return
    if groups.sizes.max() < len(groups.order) and any(rows in np.shape(c)[:1] for c in density.constants):
        raise ModelError(
            f"logpdf reads an array of {rows:,} rows from outside itself, which cannot be split into groups. "
            "Make it an argument of logpdf, and a column of the data."
        )


def _alone(request: Request, groups: Groups, part: Part) -> tuple[Data, Fitter, np.ndarray]:
    """A part's first group as the checks of a single fit take it: data, unweighted fitter and estimate."""
    fitter = part.inference.fitter
    data = groups.data.take(groups.rows(part.numbers[:1], fitter.problem.packing.shapes[0][0])[0])
    problem = Problem.of(request.model, data.unweighted(), fitter.problem.fixed)
    plain = replace(
        fitter,
        problem=replace(problem, basis=fitter.problem.basis),
        responses=problem.packing.pack(data.columns)[None],
        rows=np.zeros(1, int),
    )
    return data, plain, part.inference.solution.free[0]


def _bad_constant(request: Request, groups: Groups, part: Part) -> str | None:
    """A normalising constant can be right at one group's estimate and wrong at another's."""
    try:
        check_constant(request.model, *_alone(request, groups, part))
    except ModelError as error:
        return str(error)
    return None


def _check_model(request: Request, groups: Groups, parts: list[Part]) -> tuple[str, ...]:
    """A single fit's checks of the density itself, on the largest group of those that ended best."""
    ranks = [part.inference.solution.outcome + 1 / (1 + groups.sizes[part.numbers]) for part in parts]
    best = int(np.argmin([rank.min() for rank in ranks]))
    part = parts[best][[int(ranks[best].argmin())]]
    data, plain, estimate = _alone(request, groups, part)
    refuse_a_density(request.model, data, plain, estimate)
    if data.weights:
        require_independent_rows(request.model, data, plain, estimate)
    return tuple(looks_like_a_density(part.renumbered().inference.fitter, select(part.inference.solution, 0)))
