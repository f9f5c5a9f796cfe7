"""A fit, a comparison or a study as one page."""

import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import mlejax
from mlejax import plot
from mlejax.compose.censored import Censoring
from mlejax.errors import DataError, FitWarning, ModelError
from mlejax.fitting.comparison import Comparison
from mlejax.fitting.result import Fit
from mlejax.modelling.data import coding_of
from mlejax.sharing import page
from mlejax.sharing.records import kind_of, report_of
from mlejax.sharing.saved import Saved
from mlejax.simulation.schemes import censoring
from mlejax.solving.solution import Status

Drawings = Iterator[tuple[str, Callable[..., Any]]]

_MOST_PROFILES, _MOST_ZIPPERS, _MOST_COMPARED = 6, 4, 8
_MOST_IN_A_PLOT = 40
_REPLICATES, _FEWEST_REPLICATES = 2_000, 200
_BUDGET = 2 * 10**8  # replicates times rows times parameters squared, which is some seconds' work


def report(
    result: Any,
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
    intervals: Any = None,
    coverage: Any = True,
    seed: int | None = None,
) -> None:
    """Writes one self-contained page of HTML. For a fit, it has the table, diagnosis, plots and coverage.

    Args:
        result: A fit, a comparison or a coverage study. Any other result gets its table.
        path: The file, which is replaced if it exists.
        title: The page's heading.
        intervals: Those to show for a fit. The default is its `confint()`.
        coverage: True runs a study of the fit with up to 2,000 replicates, and False leaves that out. A
            study of your own is shown as it is.
        seed: For that study.
    """
    kind = kind_of(result)
    if not isinstance(coverage, bool) and kind_of(coverage) != "CoverageStudy":
        raise ValueError("coverage must be True, False, or the result of a coverage study.")
    if not Path(path).parent.is_dir():  # known before the work, and not after it
        raise FileNotFoundError(f"The folder {Path(path).parent} does not exist.")
    if isinstance(result, Fit):
        parts = _of_fit(result, intervals, coverage, seed, title is not None)
    elif isinstance(result, Comparison):
        parts = _of_comparison(result)
    elif kind == "CoverageStudy":
        parts = [page.section("Coverage", *_of_study(result))]
    else:
        parts = [page.section("Result", page.table(report_of(result)))]
        attached = getattr(result, "_fields", {}).items()
        parts += [
            page.section(name, page.table(report_of(x))) for name, x in attached if isinstance(x, Saved)
        ]
    heading = report_of(result).heading[0] if title is None else str(title)
    Path(path).write_bytes(page.page(heading, parts, f"Made by mlejax {mlejax.__version__}.").encode())


def _of_fit(fit: Fit, intervals: Any, coverage: Any, seed: int | None, has_title: bool) -> list[str]:
    diagnosis = [*fit.messages, *fit.notes]
    printed = fit._report()
    estimates = replace(
        printed,
        heading=printed.heading[: int(has_title)],
        notes=[x for x in printed.notes if x not in diagnosis],
    )
    if fit.status == Status.OK and not fit.messages:
        diagnosis.insert(
            0, "This is a regular maximum. That does not show that the model suits the data: see the plots."
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)  # the table has the same words
        intervals = fit.confint() if intervals is None else intervals
    level = getattr(intervals, "level", 0.95)
    parts = [
        page.verdict(f"Status: {fit.status}", diagnosis, fit.status != Status.OK or bool(fit.messages)),
        page.section("Estimates", page.table(estimates)),
        page.section("Intervals", page.table(report_of(intervals)), *_forest(fit, intervals)),
        page.section("The fit beside the data", page.plots(_distributions(fit))),
    ]
    if fit.names:
        more = f"These are the first {_MOST_PROFILES} of {len(fit.names):,} parameters."
        rest = [page.aside(more)] * (len(fit.names) > _MOST_PROFILES)
        parts.append(page.section("The likelihood", page.plots(_likelihoods(fit, level)), *rest))
    if coverage is not False:
        shown = _own_study(fit, intervals, level, seed) if coverage is True else _of_study(coverage)
        parts.append(page.section("Do the intervals cover?", *shown))
    return parts


def _forest(fit: Fit, intervals: Any) -> list[str]:
    """Of a regression's slopes, which are what people set side by side."""
    drawings = []
    for name in fit.model.by_row:
        slopes = [each for each in fit.names if each.startswith(f"{name}:") and "Intercept" not in each]
        if 1 < len(slopes) <= _MOST_IN_A_PLOT and set(slopes) <= set(
            intervals.to_frame().get("parameter", ())
        ):
            draw = partial(plot.forest, intervals, names=slopes, reference=0)
            drawings.append(
                page.plots([(f"intervals of the coefficients of {name}", draw)], 1.6 + 0.3 * len(slopes))
            )
    return drawings


def _distributions(fit: Fit) -> Drawings:
    for part, model in fit.model.parts.models.items() if fit.model.parts else [(None, fit.model)]:
        kinds: dict[str, Any] = {"the data and the fitted distribution": plot.density}
        if not (model.response and coding_of(model, model.response).labels):
            kinds |= {"distribution function": plot.cdf, "Q-Q plot": plot.qq, "P-P plot": plot.pp}
        for description, draw in kinds.items():
            yield description + (f" of {part}" if part else ""), partial(draw, fit, part=part)


def _likelihoods(fit: Fit, level: float) -> Drawings:
    draw = plot.profile if fit._inference.solution.is_summit[0] else plot.loglik
    for name in fit.names[:_MOST_PROFILES]:
        yield f"likelihood of {name}", partial(draw, fit, name, level=level)
    if len(fit.names) == fit.df == 2 and fit.status in (Status.OK, Status.BOUNDARY):
        yield "joint confidence regions", partial(plot.contours, fit)


def _own_study(fit: Fit, intervals: Any, level: float, seed: int | None) -> list[str]:
    replicates = min(_REPLICATES, _BUDGET // ((fit.nobs or 1) * (3 + len(fit.names)) ** 2) // 100 * 100)
    if replicates < _FEWEST_REPLICATES:
        return [
            page.aside("A study of a fit this large would take long. Run one, and give it to the report.")
        ]
    options: dict[str, Any] = {"seed": seed, "keep": True, "level": level}
    about = "Data sets like this one were drawn from the fit, and each was fitted again."
    method = getattr(intervals, "method", None)
    if method in ("rstar", "sandwich"):
        options["methods"] = ("wald", method)
    elif method not in (None, "wald", "profile"):
        about += f" The {method} intervals above are not studied here."
    if isinstance(seen := fit.model.observation, Censoring) and seen.side:
        options["generator"] = censoring(resample=True)
        about += " Their censoring times were resampled from the data's."
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FitWarning)  # the study prints its own notes
            study = fit.coverage(replicates=_FEWEST_REPLICATES, **options)
            # Replicates that need a search, or that lose a profile, cost a hundred times as much.
            is_hard = (
                study.start == "search" or study.to_frame().query("method != 'wald'").failed.max() > 0.05
            )
            if not is_hard:
                study = fit.coverage(replicates=replicates, **options | {"seed": study.seed})
    except (ModelError, DataError) as error:
        return [page.aside(f"No study was run. {error}")]
    return [page.aside(about), *_of_study(study)]


def _of_study(study: Any) -> list[str]:
    table = study.to_frame()
    names = list(study.names[:_MOST_IN_A_PLOT])
    if table["n"].nunique() > 1:
        overview = page.plots(
            (f"coverage of {name}", partial(plot.coverage, study, name)) for name in names[:12]
        )
    else:
        rows = table["parameter"].isin(names).sum()
        overview = page.plots(
            [("coverage", partial(plot.coverage, study, names))], max(2.8, 1.6 + 0.22 * rows)
        )
    return [page.table(report_of(study)), overview, page.plots(_zippers(study, table))]


def _zippers(study: Any, table: Any) -> Drawings:
    """For the intervals that are furthest from their level."""
    if not ("results" in study._fields if hasattr(study, "_fields") else study._effort.keep):
        return
    worst = np.argsort(-np.abs(table["coverage"] - table["level"]).to_numpy(), kind="stable")
    for row in table.iloc[np.sort(worst[:_MOST_ZIPPERS])].to_dict("records"):
        options = {key: row[key] for key in ("method", "n", "level", "case") if key in row}
        description = f"zip plot of the {row['method']} intervals of {row['parameter']}"
        yield description, partial(plot.zipper, study, row["parameter"], **options)


def _of_comparison(comparison: Comparison) -> list[str]:
    parts = [page.section("Ranking", page.table(report_of(comparison)))]
    for name, fit in list(comparison.fits.items())[:_MOST_COMPARED]:
        drawings = (each for each in _distributions(fit) if not each[0].startswith(("distribution", "P-P")))
        parts.append(page.section(name, page.table(report_of(fit)), page.plots(drawings)))
    return parts
