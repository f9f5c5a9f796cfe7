"""A study at whatever size a search asks for."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mlejax.display.report import percent
from mlejax.errors import DataError, ModelError, listing, suggestion, whole_number
from mlejax.modelling.data import table_for
from mlejax.modelling.domains import Integers
from mlejax.replication.scheduler import Scheduler
from mlejax.studies.options import Options
from mlejax.studies.rejections import PowerStudy
from mlejax.studies.sizing import Attempt, SampleSize, SizeSearch
from mlejax.studies.study import CoverageStudy

_FIRST_SIZE, _MOST_ROWS = 20, 10**7


def smallest_size(
    answer: Callable[[Options, Scheduler], CoverageStudy | PowerStudy],
    options: Options,
    derived: Mapping[str, Any],
    scheduler: Scheduler,
    goal: float,
    parameter: Any,
    limits: tuple[int, int],
) -> SampleSize:
    smallest = whole_number("smallest", limits[0], 1, _MOST_ROWS)
    largest = whole_number("largest", limits[1], smallest, _MOST_ROWS)
    unit, resized = _resizing(options, derived)
    fewest, most = -(-smallest // unit), largest // unit
    if most < fewest:
        raise ValueError(f"No multiple of the data's {unit} rows lies between {smallest} and {largest}.")
    studies: list[CoverageStudy | PowerStudy] = []

    def attempt(units: int) -> Attempt:
        studies[:] = [answer(resized(units), scheduler)]
        return _worst(studies[0], parameter)

    first = min(max(-(-_FIRST_SIZE // unit), fewest), most)
    has_counts = isinstance(resized(first).read(derived)[0].model.support, Integers)
    search = SizeSearch(attempt, goal, fewest, most, has_counts)
    units = search.run(first)
    (study,) = studies
    if isinstance(study, PowerStudy):
        measure, title = "power", f"against {study.hypothesis} at alpha = {percent(study._alphas[0])}"
    else:
        measure, title = "coverage", f"by {percent(study._levels[0])} {study._titles[0]} intervals"
    cautions = study._target_notes() if isinstance(study, CoverageStudy) else []
    attempts = tuple(search.tried[size] for size in sorted(search.tried))
    n = None if units is None else search.tried[units].n
    return SampleSize(n, goal, scheduler.seed, measure, title, attempts, has_counts, tuple(cautions))


def _resizing(options: Options, derived: Mapping[str, Any]) -> tuple[int, Callable[[int], Options]]:
    """The rows in a unit of size, and the options for a number of units."""
    model, data = options.model, options.data
    if options.n is not None or isinstance(options.truth, list | tuple):
        raise ValueError(
            "sample_size finds n for one truth. Give smallest= and largest= to limit the search."
        )
    if model.counts or model.parts:
        raise ModelError("sample_size cannot resize a histogram or a joint model. Study a few sizes instead.")
    if callable(data):
        return 1, lambda n: replace(options, n=n, data=data(n))
    try:
        unit = options.read(derived)[0].designs[0].rows or 1
    except DataError:
        replace(options, n=1).read(derived)  # which fails too, unless it was a size that was lacking
        return 1, lambda n: replace(options, n=n)
    if options.cluster is not None:
        raise ValueError("Repeating the rows would add no clusters. Give data as a function of n.")
    table = table_for(model, data, with_response=False)

    def repeated(units: int) -> Options:
        return replace(options, n=unit * units, data=replace(table, kept=np.tile(np.arange(unit), units)))

    return unit, repeated


def _worst(study: CoverageStudy | PowerStudy, parameter: Any) -> Attempt:
    table = study.to_frame()
    if len(study._runs) > 1:
        raise ValueError("sample_size takes one truth, and one set of the generator's parameters.")
    if isinstance(study, PowerStudy):
        if table.is_null[0]:
            raise ModelError(
                f"The true values meet the hypothesis, {study.hypothesis}, so no size has power."
            )
        return Attempt(int(table.n[0]), table.method[0], table.power[0], table.mcse[0], table.failed[0])
    known = list(table.parameter)
    chosen = known if parameter is None else [parameter] if isinstance(parameter, str) else list(parameter)
    rows = []
    for name in chosen or [None]:
        if not (
            own := [
                k for k, each in enumerate(known) if each == name or each.startswith((f"{name}[", f"{name}:"))
            ]
        ):
            raise ModelError(
                f"parameter names {name!r}, but the study has {listing(known, 12)}.{suggestion(name, known)}"
            )
        rows += own
    worst = table.loc[table.coverage[rows].idxmin()]
    return Attempt(int(worst.n), worst.parameter, worst.coverage, worst.mcse, worst.failed)
