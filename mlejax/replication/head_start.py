"""With many rows, the search for a maximum is made on a sample of them."""

from dataclasses import replace
from typing import Any

import numpy as np

from mlejax.likelihood.switches import has_thresholds
from mlejax.modelling.data import Data
from mlejax.modelling.model import Model
from mlejax.replication.advised import advised_search
from mlejax.replication.fitter import Fitter
from mlejax.replication.search import Search
from mlejax.solving.maximise import set_out
from mlejax.solving.smooth import FEW_ITERATIONS
from mlejax.solving.solution import Outcome, join
from mlejax.solving.spectra import times

_FARTHEST = 10  # mean squared standard errors of the sample's estimates, which are 1 if the model is right


def on_a_sample(fitter: Fitter) -> Fitter:
    """One that sums a spread of the rows, or this one if they are few."""
    problem = fitter.problem
    blocks = problem.blocks and problem.blocks.sampled(problem.layout.size)
    return replace(fitter, problem=replace(problem, blocks=blocks)) if blocks else fitter


def search_from_a_sample(
    fitter: Fitter, samples: Any, model: Model, data: Data
) -> tuple[Fitter, Search, np.ndarray] | None:
    """As `advised_search` with no start, or None unless the sample has one regular peak, near that of all."""
    problem, on_sample = fitter.problem, on_a_sample(fitter)
    if on_sample is fitter or model.mixings or problem.conditions.constraints:
        return None
    if fitter.solver != "newton" or has_thresholds(problem.density, problem.layout):
        return None
    assert on_sample.problem.blocks
    few = data.take(on_sample.problem.blocks.sample)
    on_sample, (first, _, attempts), given = advised_search(
        on_sample, samples, model, [few], with_remedies=True
    )
    tried = join(attempts)
    has_rival = (tried.is_summit & (np.abs(tried.loglik - first.loglik) > 1e-3)).any()
    if has_rival or first.outcome[0] != Outcome.INTERIOR or on_sample.problem.method != problem.method:
        return None
    fitter = replace(on_sample, problem=replace(on_sample.problem, blocks=problem.blocks))
    best = set_out(fitter, first.free, FEW_ITERATIONS)
    move = best.free - first.free
    is_near = np.sum(move * times(first.information, move)) < _FARTHEST * (3 + problem.layout.size)
    if best.outcome[0] != Outcome.INTERIOR or not is_near:
        return None
    return fitter, Search(best, first.free, [best]), given
