"""The expected information: the variance of the score under the model itself.

That needs no second derivative, so it is also right at a kink, such as a Laplace location's.
"""

import math
import warnings
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from mlejax.errors import DataError, FitWarning, ModelError, listing
from mlejax.likelihood.problem import Problem
from mlejax.likelihood.scores import term_scores
from mlejax.modelling.data import Data
from mlejax.modelling.domains import Simplex
from mlejax.modelling.layout import Layout, Values
from mlejax.modelling.model import Model
from mlejax.simulation.sampler import OwnSampler, own_sampler
from mlejax.simulation.tabulation import NeedsSamplerError, tabulate_rows
from mlejax.variates.moments import moments

_REFUSAL = "The expected information cannot be computed"
_NEGLIGIBLE = 1e-4  # a share of the mass, or of a score's spread; the tables are checked to 1e-5
_ALARM = 6.0  # standard errors
_FEWEST_REPLICATES, _MOST_REPLICATES = 2**10, 2**16
_MOST_DRAWS = 2**26
_NUMBERS_AT_ONCE = 2**20


class Score(NamedTuple):
    """The moments of the whole log-likelihood's score."""

    mean: np.ndarray
    variance: np.ndarray
    caveat: str | None


def expected_information(model: Model, data: Data, problem: Problem, params: Values) -> np.ndarray:
    """On the user's scale, in the order of `layout.names`."""
    if model.response is None:
        raise ModelError(
            f"{_REFUSAL}, because logpdf has no data argument to average over. Take the data as an "
            "argument, and declare an ml.Model with a support or a sample function."
        )
    if not problem.layout.names:
        return np.zeros((0, 0))
    try:
        score = _by_quadrature(model, data, problem, params)
    except (NeedsSamplerError, DataError):
        if not (model.sample or model.quantile):
            raise
        score = _by_simulation(model, data, problem, params)
    if score.caveat:
        warnings.warn(score.caveat, FitWarning, stacklevel=3)

    # A simplex's weights are differentiated one at a time, which takes the density's integral away from 1.
    # If the likelihood is of degree m in them, each score has the mean m, and minus the Hessian gains m.
    information = score.variance + _within_simplexes(problem.layout) * score.mean
    return (information + information.T) / 2


def _by_quadrature(model: Model, data: Data, problem: Problem, params: Values) -> Score:
    assert model.response is not None
    response, layout = data.columns[model.response], problem.layout
    if response.ndim > 1:
        raise NeedsSamplerError(
            f"{_REFUSAL} from the density alone, because the response has several numbers in each row. "
            "Give the model a sample function."
        )
    rows, classes, cells, _ = tabulate_rows(model, problem, len(response), params, _REFUSAL)
    counts = np.bincount(classes)
    sums = moments(rows.densities(classes), cells, rows.scores(classes), len(layout.names), counts)

    squares = np.diag(sums.products)
    error = sums.error / np.where(squares > 0, squares, 1)
    if not (error < 1e-3).all():
        raise ModelError(
            f"{_REFUSAL}: for {_named(layout, ~(error < 1e-3))} it is infinite, or beyond what floats can "
            "resolve. That happens where a parameter moves an end of the support at which the density "
            f"falls steeply. Hold it with fixed=."
        )
    if (lost := np.abs(sums.mass - 1) > _NEGLIGIBLE).any():
        raise ModelError(
            f"{_REFUSAL}: in row {np.argmax(lost[classes])}, logpdf has no finite derivative at responses "
            f"that have the probability {1 - sums.mass[classes][lost[classes]][0]:.3g}. Look for sqrt, log "
            "or a division at 0, or a parameter at the edge of its domain."
        )
    bias = counts @ _centred(layout, sums.means) ** 2
    _require_mean_zero(layout, bias > _NEGLIGIBLE**2 * squares, "")

    caveat = f"Rounding gives this expected information a relative error of {error.max():.0e} or more."
    variance = sums.products - (counts * sums.means.T) @ sums.means
    return Score(counts @ sums.means, variance, caveat if error.max() > 1e-5 else None)


def _by_simulation(model: Model, data: Data, problem: Problem, params: Values) -> Score:
    assert model.response is not None
    response, layout = data.columns[model.response], problem.layout
    role = "sample" if model.sample else "quantile"
    covariates = {name: values for name, values in data.columns.items() if name != model.response}
    sampler = own_sampler(model, replace(data, columns=covariates), params)
    if (shape := sampler.program.result_types.shape) != response.shape:
        raise ModelError(f"{_REFUSAL}: {role} draws the shape {shape}, but the data have {response.shape}.")

    replicates = int(np.clip(_MOST_DRAWS // response.size, _FEWEST_REPLICATES, _MOST_REPLICATES))
    at_once = int(np.clip(_NUMBERS_AT_ONCE // (response.size * len(layout.names)), 1, _FEWEST_REPLICATES))
    scores = np.asarray(_simulated_scores(problem, sampler, math.ceil(replicates / at_once), at_once))
    if not (finite := np.isfinite(scores).all(axis=1)).all():
        raise ModelError(
            f"{_REFUSAL}: the score is not finite in {np.sum(~finite):,} of {len(scores):,} data sets that "
            f"{role} drew. Check that {role} and logpdf describe one distribution."
        )
    mean, deviations = scores.mean(axis=0), scores - scores.mean(axis=0)
    variance = deviations.T @ deviations / (len(scores) - 1)
    spread = np.diag(variance)
    _require_mean_zero(
        layout,
        _centred(layout, mean) ** 2 * len(scores) > _ALARM**2 * spread + 1e-16 * mean**2,
        f" Or {role} does not draw from the distribution that logpdf describes, as when rows are censored.",
    )
    error = np.max((deviations**2 / np.where(spread > 0, spread, 1)).std(axis=0)) / math.sqrt(len(scores))
    return Score(
        mean,
        variance,
        f"This expected information is a Monte Carlo figure, from {len(scores):,} data sets that {role} "
        f"drew with a fixed seed. The entries on its diagonal have standard errors of up to {error:.1%}.",
    )


@partial(jax.jit, static_argnames=("batches", "at_once"))
def _simulated_scores(problem: Problem, sampler: OwnSampler, batches: int, at_once: int) -> jax.Array:
    size = len(problem.layout.names)

    def score(key: jax.Array) -> jax.Array:
        return term_scores(problem, sampler.params, sampler(key)).reshape(-1, size).sum(axis=0)

    keys = jax.random.split(jax.random.key(0, impl="threefry2x32"), (batches, at_once))
    return jax.lax.map(jax.vmap(score), keys).reshape(-1, size)


def _require_mean_zero(layout: Layout, off_centre: np.ndarray, other_cause: str) -> None:
    if off_centre.any():
        raise ModelError(
            f"The expected information has no meaning here, because the score for "
            f"{_named(layout, off_centre)} does not have mean zero. The support depends on a parameter, "
            "which must be held with fixed=, or logpdf lacks a term that depends on one."
            f"{other_cause}"
        )


def _within_simplexes(layout: Layout) -> np.ndarray:
    """Whether each pair of scalars are weights of one simplex."""
    blocks = [block for block in layout.blocks for _ in block.indices]
    return np.array([[a is b and isinstance(a.domain, Simplex) for b in blocks] for a in blocks])


def _centred(layout: Layout, means: np.ndarray) -> np.ndarray:
    """Mean scores, less the part that all the weights of a simplex share."""
    within = _within_simplexes(layout)
    return means - means @ (within / np.maximum(within.sum(axis=0), 1))


def _named(layout: Layout, mask: np.ndarray) -> str:
    return listing(name for name, chosen in zip(layout.names, mask, strict=True) if chosen)
