"""A search that begins from what the user and the model know."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from mlejax.modelling.data import Data
from mlejax.modelling.model import Model, altered
from mlejax.replication.candidates import likeliest
from mlejax.replication.contest import Discount
from mlejax.replication.fitter import Fitter
from mlejax.replication.needles import needle_discount
from mlejax.replication.remedies import search_with_remedies
from mlejax.replication.search import Advice, Search, search
from mlejax.solving.given import given_start
from mlejax.solving.solution import Outcome, Solution, join, overwrite
from mlejax.solving.splits import Splitter


def advised_search(
    fitter: Fitter,
    samples: Any,
    model: Model,
    data_sets: Sequence[Data],
    start: Any = None,
    with_remedies: bool = False,
) -> tuple[Fitter, Search, np.ndarray]:
    """What `fit` does with this start, for each run and its data set. Also gives the starts as completed.

    Remedies may restate the problem for every run, so they are for a single fit.
    """
    layout = fitter.problem.layout
    users = given_start(altered(model, start=None), layout, data_sets[0], start)
    given = np.stack(
        [given_start(model, layout, data, start) if model.start else users for data in data_sets]
    )
    advice = _advice(model, fitter, data_sets, users) if model.mixings else None

    def attempt(runs: Fitter, starts: np.ndarray) -> tuple[Fitter, Search]:
        if with_remedies:
            return search_with_remedies(runs, samples, starts, advice)
        return runs, search(runs, samples, starts, advice=advice)

    fitter, found = attempt(fitter, given)
    # The model's start knows nothing of the user's values, beside which it may make the data impossible.
    is_advised = (np.isnan(users) & ~np.isnan(given)).any(axis=1)
    if len(some := np.flatnonzero(is_advised & (found.best.outcome == Outcome.BAD_START))):
        given[some] = users
        retried, again = attempt(fitter[some], given[some])
        fitter = replace(fitter, problem=retried.problem)
        found = Search(*overwrite(found[:2], some, again[:2]), again.attempts + found.attempts)
    if advice and advice.discount and len(given) == 1:
        found = found._replace(attempts=[_with_needles_marked(fitter, found, advice.discount)])
    return fitter, found, given


def _with_needles_marked(fitter: Fitter, found: Search, discount: Discount) -> Solution:
    """A single run's attempts. Needles that lost count as spikes, so profiles and lists leave them out."""
    attempts = join(found.attempts)
    if discount(fitter, found.best.free)[0]:
        return attempts
    is_needle = attempts.is_summit & (discount(fitter[np.zeros(len(attempts.free), int)], attempts.free) > 0)
    return attempts._replace(blamed=attempts.blamed & ~is_needle[:, None]).judged(
        Outcome.UNBOUNDED, is_needle
    )


def _advice(model: Model, fitter: Fitter, data_sets: Sequence[Data], users: np.ndarray) -> Advice:
    by_row = dict(zip(fitter.rows, data_sets, strict=True))

    @cache
    def splitter(row: int) -> Splitter:
        return Splitter.of(model, fitter.problem.layout, by_row[row])

    def offer(runs: Fitter, numbers: range) -> np.ndarray:
        each = [splitter(row).starts(number) for row in runs.rows for number in numbers]
        starts = np.reshape(np.broadcast_arrays(*each), (len(runs.rows), len(numbers), -1, len(users)))
        return likeliest(runs, np.where(np.isnan(users), starts, users))

    return Advice(offer, needle_discount(model, fitter.problem, data_sets[0]))
