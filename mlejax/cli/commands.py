"""fit, compare and coverage."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from typing import Annotated, Any

import typer

import mlejax as ml
from mlejax.cli.analysis import Analysis, is_doubtful
from mlejax.cli.answers import Answer, answer, require_writable
from mlejax.cli.cache import compilation_cache
from mlejax.cli.model_file import path_and_name
from mlejax.cli.options import (
    Base,
    Fitting,
    Output,
    Reading,
    Shape,
    Simulating,
    Text,
    Texts,
    option,
    with_groups,
)
from mlejax.cli.ranking import KINDS, rank
from mlejax.cli.values import choice, items, named_values, numbers
from mlejax.errors import whole_number
from mlejax.fitting.comparison import CRITERIA

_MOST_KEPT = 20_000  # replicates, whose intervals a report's zip plots show

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="The exit code is 0 for a fit that is ok, 3 for a doubtful one, and 2 for bad input.",
)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"mlejax {ml.__version__}")
        raise typer.Exit


@app.callback()
def mlejax(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Maximum-likelihood fits to data files, and checks of their intervals."""


@app.command()
@with_groups
def fit(
    base: Base,
    shape: Shape,
    reading: Reading,
    fitting: Fitting,
    simulating: Simulating,
    output: Output,
    coverage: Annotated[
        bool,
        option("Study", None, "Simulate from the fit, to see whether its intervals cover.", "--coverage"),
    ] = False,
) -> Answer:
    """Fit a model, with standard errors and intervals.

    For example: mlejax fit data.csv --column waiting --family gamma
    """
    analysis = Analysis(reading, base, shape, fitting, simulating)
    if len(analysis.methods) > 1:
        raise ValueError("A fit takes one --interval. mlejax coverage sets several side by side.")
    if simulating.replicates is not None and not coverage:
        raise ValueError("--replicates is the size of a study, so it needs --coverage.")
    with _working(output, reading.path or "-", base.model):
        result = analysis.fit()
        intervals, remarks = analysis.intervals(result), analysis.remarks(result)
        attached: dict[str, Any] = {"intervals": intervals}
        if coverage:
            try:
                attached["coverage"] = analysis.study_of_fit(
                    result, analysis.methods, **_kept(output, simulating)
                )
            except ml.ModelError as error:
                if not is_doubtful(result):
                    raise
                remarks.append(f"No study was run. {error}")
        are_new = (intervals.method, intervals.level) != ("wald", 0.95)  # which the fit's own table has
        if output.report is not None:
            study = attached.get("coverage", True)
            ml.report(result, output.report, intervals=intervals, coverage=study, seed=simulating.seed)
        return answer(
            output,
            result,
            attached,
            is_doubtful=is_doubtful(result, intervals),
            shown=[result, *(each for each in attached.values() if each is not intervals or are_new)],
            tabled=intervals if fitting.interval or fitting.level else result,
            remarks=remarks,
        )


@app.command()
@with_groups
def compare(
    shape: Shape,
    reading: Reading,
    output: Output,
    family: Annotated[
        Texts, option("Model", "NAME,NAME", "The families: by default, those that suit the response.")
    ] = None,
    kind: Annotated[Text, option("Model", "counts|continuous", "What whole numbers are.")] = None,
    criterion: Annotated[str, option("Model", "aic|aicc|bic", "What ranks them: aic by default.")] = "aic",
) -> Answer:
    """Fit several families to one response, and rank them.

    For example: mlejax compare data.csv --column waiting
    """
    if family and kind:
        raise ValueError("--kind chooses the families, so give it or --family, and not both.")
    kind, criterion = kind and choice("--kind", kind, KINDS), choice("--criterion", criterion, CRITERIA)
    with _working(output, reading.path or "-"):
        result = rank(reading, shape, items(family), kind, criterion)
        if output.report is not None:
            ml.report(result, output.report)
        name, first = next(iter(result.fits.items()))
        has_no_winner = not result.weights[name] > 0
        return answer(output, result, {}, is_doubtful=has_no_winner or is_doubtful(first), shown=[result])


@app.command()
@with_groups
def coverage(
    base: Base,
    shape: Shape,
    reading: Reading,
    fitting: Fitting,
    simulating: Simulating,
    output: Output,
    truth: Annotated[
        Texts, option("Study", "NAME=VALUE", "The true values. Without them, those of a fit to the data.")
    ] = None,
    n: Annotated[Texts, option("Study", "N,N", "Sample sizes.", "--n", "-n")] = None,
) -> Answer:
    """Simulate, to see whether intervals cover as often as they claim.

    For example: mlejax coverage --family gamma --truth scale=1,shape=2 --n 10,40
    """
    sizes = [whole_number("--n", size, 1, 10**9) for text in n or () for size in numbers("--n", text)]
    options = ({"n": sizes} if sizes else {}) | _kept(output, simulating)
    if truth and reading.path is None and not sizes:
        raise ValueError("With --truth, give sample sizes with --n, or a file of covariates.")
    if truth and base.model is None and shape.event is None and shape.upper is None:
        # With no data to name, a way of censoring is enough.
        shape = replace(
            shape, event=simulating.censor_at and "(event)", upper=simulating.visits and "(upper)"
        )
    analysis = Analysis(reading, base, shape, fitting, simulating, named_values("--truth", truth))
    methods = analysis.methods
    with _working(output, reading.path or (None if truth else "-"), base.model):
        fitted = None if truth else analysis.fit()
        if fitted is None:
            study = analysis.study_of_truth(**options)
        else:
            study = analysis.study_of_fit(fitted, methods, **options)
        if output.report is not None:
            ml.report(study, output.report)
        if fitted is None:
            return answer(output, study, {}, is_doubtful=False, shown=[study])
        remarks = analysis.remarks(fitted)
        return answer(
            output,
            study,
            {"fit": fitted},
            is_doubtful=is_doubtful(fitted),
            shown=[fitted, study],
            remarks=remarks,
        )


@contextmanager
def _working(output: Output, data: str | None, model: str | None = None) -> Iterator[None]:
    require_writable(output, data, model and path_and_name(model)[0])
    with compilation_cache(not output.no_cache), redirect_stdout(sys.stderr):  # a model file may print
        yield


def _kept(output: Output, simulating: Simulating) -> dict[str, Any]:
    """Each replicate's intervals would also swell the JSON, so they are kept only for a report alone."""
    is_page_only = output.report is not None and not output.json and output.save is None
    return {"keep": is_page_only and (simulating.replicates or 0) <= _MOST_KEPT}
