"""Data sets of unequal size brought to a few sizes, by copies of their own rows that have no weight."""

from collections.abc import Iterator

import jax
import numpy as np

from mlejax.errors import ModelError
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import Data
from mlejax.modelling.independence import same_terms
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model
from mlejax.replication.stacks import Groups
from mlejax.solving.spectra import irregular
from mlejax.solving.starts import candidate_starts

_SMALLEST, _SMALL = 32, 1024  # rows
_ROWS_PER_COMPILATION = 500_000  # that take as long to fit
_FEW = 11  # rows, and no length that a model is likely to have been written for
_NUDGES = (0.3, 0.1, 0.03, 1e-2, 1e-3, 1e-5, 1e-8, 1e-11)  # the small ones suit large covariates


def padded_sizes(sizes: np.ndarray) -> np.ndarray:
    """Powers of 2, which later calls can share. Few data sets join the next size, and spare a compilation."""
    padded = np.maximum(2 ** np.ceil(np.log2(sizes)).astype(int), _SMALLEST)
    target, waste = padded.max(), 0
    for size in np.unique(padded)[::-1]:
        members = padded == size
        waste += (target - size) * members.sum()
        # A hard fit takes thousands of iterations, so a tiny one must not become huge.
        if waste > _ROWS_PER_COMPILATION or target > max(_SMALL, 8 * size):
            target, waste = size, 0
        padded[members] = target
    return padded


def can_be_padded(model: Model, groups: Groups, fixed: Values, starts: np.ndarray) -> bool:
    """Whether each term is its own row's alone, as it is not with `t - t.mean()`, `len(x)` or a lag.

    Near some of the `starts`, each row must keep its term when all are shuffled, and when few are left.
    """
    rows, random = len(groups.order), np.random.default_rng(0)
    length = _SMALL  # one length, and so one compilation
    data = Data(groups.data.columns, groups.data.exact_types, rows).take(
        np.arange(length) * max(1, rows // length) % rows
    )
    try:
        whole, few = (Problem.of(model, part, fixed) for part in (data, data.take(np.arange(_FEW))))
    except ModelError:  # it was written for some number of rows
        return False
    if model.independent is False or not whole.density.result_types.shape:
        return False

    shuffle, is_shown = random.permutation(length), False
    in_order, shuffled = jax.device_put([dict(data.columns), dict(data.take(shuffle).columns)])
    for free in _points(whole, groups, starts, random):
        own = np.asarray(_terms(whole, free, in_order))
        if not len(finite := np.flatnonzero(np.isfinite(own))):
            continue
        some = random.choice(finite, (4, _FEW))
        among_few = np.array([_terms(few, free, dict(data.take(each).columns)) for each in some])
        if not (
            _agree(np.asarray(_terms(whole, free, shuffled)), own[shuffle]) and _agree(among_few, own[some])
        ):
            return False
        is_shown |= bool(np.isfinite(among_few).any())
    return is_shown


def _points(
    problem: Problem, groups: Groups, starts: np.ndarray, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """Beside some groups' starts, since a slope that starts at 0 would hide what it multiplies."""
    layout = problem.layout
    for k, (nudge, direction) in enumerate(zip(_NUDGES, irregular(len(_NUDGES), layout.size), strict=True)):
        number = random.choice(np.flatnonzero(groups.sizes))
        response = groups[number].columns[problem.packing.names[0]]
        guess = candidate_starts(layout, np.where(np.isfinite(response), response, 1.0)[None])[0, k]
        start = np.where(np.isnan(starts[number]), guess, starts[number])
        yield start + nudge * direction * np.where(layout.is_logarithmic, 1.0, 1 + np.abs(start))


def _agree(a: np.ndarray, b: np.ndarray) -> bool:
    """A NaN says nothing, because one integral that fails makes NaN of the others too."""
    differs = (a != b) & ~(np.isnan(a) | np.isnan(b))
    return same_terms(a[differs], b[differs])


@jax.jit
def _terms(problem: Problem, free: jax.Array, columns: Values) -> jax.Array:
    return problem.density(problem.params(free), columns)
