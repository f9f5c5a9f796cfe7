"""A second opinion on a normalised model's constant, from the host's own means of integrating."""

import math
from dataclasses import replace

import numpy as np

from mlejax.compose.normalised import NOT_INDEPENDENT, kernel_of
from mlejax.errors import ModelError
from mlejax.fitting.terms import evaluate
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import Data
from mlejax.modelling.layout import Values, describe_point
from mlejax.modelling.model import Model
from mlejax.replication.fitter import Fitter
from mlejax.simulation.rows import RowDensities, row_densities
from mlejax.variates.cells import TooManyCellsError
from mlejax.variates.scouting import FAR
from mlejax.variates.survey import Densities
from mlejax.variates.table import NotNormalisedError, normalised_cells

_MOST_CHECKED = 32  # rows
_LIKELIEST = 16  # responses
_LIMITS = "See docs/normalising.md for the kernels that can be integrated."


def check_constant(model: Model, data: Data, fitter: Fitter, estimate: np.ndarray) -> None:
    """Refuses a fit at which a normalised density does not integrate to 1."""
    if (kernel := kernel_of(model)) is None:
        return
    terms, params = evaluate(fitter, estimate)
    rows, response = _kernel_rows(kernel, data, fitter, params)
    if model.independent is None and not rows.are_independent(response, np.roll(response, 1)):
        raise ModelError(NOT_INDEPENDENT)
    if not np.isfinite(terms).all():
        return

    heights = rows.terms(np.stack([response, np.full_like(response, np.median(response))]))
    constants, classes = heights[0] - terms, rows.classes(heights[1:])
    examples = np.unique(classes, return_index=True)[1]
    # The rows are spread over the range of the constants, and include both its ends.
    spread = np.unique(np.linspace(0, len(examples) - 1, _MOST_CHECKED).round().astype(int))
    checked = examples[np.argsort(constants[examples])[spread]]
    if classes[np.argmax(terms)] not in classes[checked]:
        checked = np.append(checked, np.argmax(terms))
    kernels = rows.densities(classes)
    densities = replace(
        kernels,
        log_density=lambda which, x: (
            kernels.log_density(classes[checked[which]], x) - constants[checked[which]]
        ),
    )
    try:
        # A narrow peak that was missed has drawn the fit to the data that lie on it.
        likeliest = np.tile(response[np.argsort(-terms)[:_LIKELIEST]], (len(checked), 1))
        landmarks = np.column_stack([rows.landmarks(checked), response[checked], likeliest])
        normalised_cells(_short_of_far_tails(densities, len(checked), response), landmarks)
    except TooManyCellsError:
        outcome = "is too rough for its integral to be checked"
    except NotNormalisedError as error:
        total = f"{error.integral:.6g}" if error.integral < 1e100 else "infinity"
        place = f" in row {checked[error.which]}" if len(examples) > 1 else ""
        outcome = f"{'sums' if densities.discrete else 'integrates'} to {total}{place}, not 1"
    else:
        return
    point = describe_point(model.params, params)
    raise ModelError(
        f"The normalising constant cannot be trusted at the estimate ({point}). By a second "
        f"method, the density {outcome}. The kernel may have a narrow peak that was missed, or rise again "
        f"far out in a tail, which a narrower support would cure. {_LIMITS}"
    )


def explain_bad_constant(model: Model, data: Data, fitter: Fitter, start: np.ndarray) -> ModelError | None:
    """Why no start was usable, if it was not for the kernel's own terms."""
    if (kernel := kernel_of(model)) is None:
        return None
    terms, params = evaluate(fitter, start)
    rows, response = _kernel_rows(kernel, data, fitter, params)
    if not np.isfinite(rows.terms(response[None])).all():
        return None
    word = "sum" if rows.densities(np.zeros(rows.rows, int)).discrete else "integral"
    subject = f"The {word} of exp(logpdf) over {model.response} in {model.support}"
    point = f"at {describe_point(model.params, params)}, and no better start was found"
    if np.isfinite(terms).all():
        return ModelError(
            f"{subject} has no derivatives that can be trusted {point}. A parameter may move a pole, a cusp "
            f"or a steep end of the density, or meet a 0 in a sqrt, a log or a division. {_LIMITS}"
        )
    if (end := _divergent_end(rows)) is not None:
        return ModelError(
            f"{subject} is infinite {point}. The kernel does not fall away fast enough towards "
            f"{model.response} = {end:g}. Check its signs and the support. If only some parameter values "
            f"give a finite {word}, confine the parameters to those by their domains, or give start=."
        )
    return ModelError(
        f"{subject} cannot be found accurately {point}. It may be infinite, or the kernel too rough, or its "
        f"terms so large that rounding hides its shape. Give start=. {_LIMITS}"
    )


def _kernel_rows(
    kernel: Model, data: Data, fitter: Fitter, params: Values
) -> tuple[RowDensities, np.ndarray]:
    assert kernel.response
    response = data.columns[kernel.response]
    rows = row_densities(
        kernel, Problem.of(kernel, data.unweighted(), fitter.problem.fixed), len(response), params
    )
    assert rows
    return rows, response


def _short_of_far_tails(densities: Densities, count: int, response: np.ndarray) -> Densities:
    """The densities within a range, given that an endless sum's terms beyond it follow a power law.

    The host stops at the last exact integer, which leaves out 3% of a zeta distribution with s = 1.1.
    """
    if not densities.discrete:
        return densities
    far, which = min(max(FAR, 2.0**10 * np.abs(response).max()), 2.0**52), np.arange(count)
    within = np.ones(count)
    for end in filter(math.isinf, (densities.lower, densities.upper)):
        before, last = (
            densities.log_density(which, np.full(count, np.round(math.copysign(x, end))))
            for x in (far / 16, far)
        )
        with np.errstate(all="ignore"):
            rate = (before - last) / math.log(16) - 1
            within -= np.where(rate > 0, np.exp(last) * far / rate, 0.0)
    return Densities(
        lambda which, x: densities.log_density(which, x) - np.log(np.maximum(within[which], 1e-300)),
        max(densities.lower, -far),
        min(densities.upper, far),
        True,
    )


def _divergent_end(rows: RowDensities) -> float | None:
    """An end of the support towards which some row's mass in each doubling of distance does not fall."""
    support, exponents = rows.support, np.append(np.arange(0, 40, 2), np.arange(40, 321, 20))
    is_discrete = rows.densities(np.zeros(rows.rows, int)).discrete
    for end, outwards in ((support.upper, 1), (support.lower, -1)):
        if math.isfinite(end) and is_discrete:
            continue
        x = outwards * 2.0**exponents if math.isinf(end) else end - outwards * 2.0**-exponents
        x = x[(support.lower < x) & (x < support.upper)]
        distances = np.abs(x if math.isinf(end) else x - end)
        masses = rows.terms(np.repeat(x[:, None], rows.rows, axis=1)) + np.log(distances)[:, None]
        for row in masses.T[:: 1 + rows.rows // 1000]:
            row = row[np.isfinite(row)]
            if len(row) > 1 and row[-1] > row[-2] - 1e-6:
                return end
    return None
