"""Data sets of unequal size brought to a few sizes, by copies of their own rows that have no weight."""

import jax
import numpy as np

from mlejax.errors import ModelError
from mlejax.likelihood.problem import Problem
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
    in_order = np.arange(max(2 ** (rows - 1).bit_length(), _SMALL))  # few lengths, and so few compilations
    data = groups.data.unweighted().take(groups.order[in_order % rows])
    try:
        whole, few = (Problem.of(model, part, fixed) for part in (data, data.take(np.arange(_FEW))))
    except ModelError:  # it was written for some number of rows
        return False
    if model.independent is False or not whole.density.result_types.shape:
        return False

    def terms(problem: Problem, free: np.ndarray, positions: np.ndarray) -> np.ndarray:
        columns = {
            name: values[positions] if values.ndim else values for name, values in data.columns.items()
        }
        return np.asarray(_terms(problem, free, columns))

    layout, is_shown = whole.layout, False
    for k, (nudge, direction) in enumerate(zip(_NUDGES, irregular(len(_NUDGES), layout.size), strict=True)):
        number = random.choice(np.flatnonzero(groups.sizes))
        response = groups[number].columns[whole.packing.names[0]]
        guess = candidate_starts(layout, np.where(np.isfinite(response), response, 1.0)[None])
        start = np.where(np.isnan(starts[number]), guess[0, k], starts[number])
        free = start + nudge * direction * np.where(layout.is_logarithmic, 1.0, 1 + np.abs(start))
        own = terms(whole, free, in_order)
        if len(finite := np.flatnonzero(np.isfinite(own))):
            trials = [(whole, random.permutation(in_order))]
            trials += [(few, random.choice(finite, _FEW)) for _ in range(4)]
            for problem, positions in trials:
                moved = terms(problem, free, positions)
                # One integral that fails makes NaN of the others too.
                is_known = ~(np.isnan(moved) | np.isnan(own[positions]))
                if not same_terms(moved[is_known], own[positions][is_known]):
                    return False
                is_shown |= problem is few and bool(is_known.any())
    return is_shown


@jax.jit
def _terms(problem: Problem, free: jax.Array, columns: Values) -> jax.Array:
    return problem.density(problem.params(free), columns)
