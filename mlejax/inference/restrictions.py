"""Wald and score statistics, from matrices alone. A restriction is given by its normal, as a row.

The statistics take leading axes, for many data sets at once.
"""

from typing import Any, NamedTuple

import numpy as np

from mlejax.inference.chi_bar import beyond_edges
from mlejax.solving.solution import Outcome, Solution
from mlejax.solving.spectra import Spectrum, outer, root_diagonal, times

_PARALLEL = 1e-7  # the angle below which two normals say the same
_SINGULAR = 1e-13  # an eigenvalue, of a matrix with a unit diagonal
_ROUGHEST_LIMIT = 2e-3


class Directions(NamedTuple):
    """Columns that span the ways in which the parameters can move."""

    tested: np.ndarray  # those that leave the null hypothesis
    nuisance: np.ndarray  # those within it

    @classmethod
    def of(cls, hypothesis: np.ndarray, equalities: np.ndarray, scale: np.ndarray) -> "Directions":
        """`equalities` hold under both hypotheses, and `scale` is about 1 / se for each coordinate."""
        _, allowed = _split(unit_rows(equalities / scale))
        tested, nuisance = _split(unit_rows(hypothesis / scale) @ allowed)
        return cls(allowed @ tested / scale[:, None], allowed @ nuisance / scale[:, None])

    def rebased(self, matrix: np.ndarray, scale: np.ndarray) -> "Directions":
        """In the coordinates that `matrix` leads to, and at right angles on their `scale`."""
        columns = np.linalg.qr(scale[:, None] * matrix @ np.hstack([self.nuisance, self.tested]))[0]
        nuisance, tested = np.hsplit(columns / scale[:, None], [self.nuisance.shape[1]])
        return Directions(tested, nuisance)

    def efficient(self, information: np.ndarray) -> np.ndarray:
        """The tested directions, with the nuisance parameters following their estimates."""
        across = self.nuisance.mT @ information
        return self.tested - self.nuisance @ inverse(across @ self.nuisance) @ across @ self.tested


def margins_covariance(jacobian: np.ndarray, cov: np.ndarray) -> np.ndarray:
    """The parameters that no margin reads need have no standard errors."""
    return jacobian @ np.where(outer((jacobian != 0).any(axis=-2)), cov, 0.0) @ jacobian.mT


def wald_statistic(margins: np.ndarray, cov: np.ndarray, df: int) -> np.ndarray:
    """More margins than `df` are redundant. NaN where `cov` has a lower rank."""
    values, vectors = Spectrum.of(cov)
    along = np.einsum("...i,...ij->...j", margins, vectors)[..., -df:]
    with np.errstate(all="ignore"):
        statistic = np.sum(along**2 / values[..., -df:], axis=-1)
    return np.where((values[..., -df] > _SINGULAR) & np.isfinite(cov).all(axis=(-2, -1)), statistic, np.nan)


def score_statistic(score: np.ndarray, variance: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """It counts no evidence that points beyond the edges, whose normals point into the model."""
    cov = inverse(variance)
    step = times(cov, score)
    whole = np.sum(score * step, axis=-1)
    inside = whole - beyond_edges(times(edges, step), edges @ cov @ edges.mT)
    return np.where(inside <= 1e-10 * whole, 0.0, inside)


def kept_orthogonal(at_null: np.ndarray, fitted: Solution, is_logarithmic: np.ndarray) -> np.ndarray:
    """The observed information at the null, with no cross terms for a spread that has none at the estimates.

    Those are only multiples of the tested score, which would make a robust test reject too often.
    """
    alone = np.eye(len(is_logarithmic), dtype=bool)
    is_zero = alone | (np.abs(fitted.information) <= 1e-6 * outer(root_diagonal(fitted.information)))
    is_apart = (
        is_logarithmic & is_zero.all(axis=-1) & np.asarray(fitted.outcome == Outcome.INTERIOR)[..., None]
    )
    return np.where((is_apart[..., None] | is_apart[..., None, :]) & ~alone, 0.0, at_null)


def likelihood_ratio(
    fit: Solution, null: Solution, error: float, edges: int
) -> tuple[np.ndarray, np.ndarray]:
    """The statistic, and whether the null fit is the higher by more than rounding and its own `error`."""
    statistic, is_irregular = 2 * (fit.loglik - null.loglik), fit.outcome != Outcome.INTERIOR
    rounding = 1e-7 + 1e-13 * np.abs(fit.loglik) + 10 * (fit.resolution + null.resolution + error)
    rounding += _ROUGHEST_LIMIT * (is_irregular & (statistic < 0))  # the height of a limit is extrapolated
    is_zero = (np.abs(statistic) < rounding) & ((statistic < 0) | (is_irregular & (edges > 0)))
    return np.where(is_zero, 0.0, statistic), (statistic < -rounding) & null.is_summit


def greatest_correlation(cov: np.ndarray, some: np.ndarray, others: np.ndarray) -> float:
    """Between any combination of some linear functions, given as rows, and any of the others."""
    across = some @ cov @ others.T
    squares = inverse(some @ cov @ some.T) @ across @ inverse(others @ cov @ others.T) @ across.T
    return float(np.sqrt(np.abs(np.linalg.eigvals(squares)).max())) if np.isfinite(squares).all() else np.nan


def inverse(matrix: np.ndarray) -> np.ndarray:
    """NaN unless the matrix is positive definite."""
    with np.errstate(all="ignore"):
        return np.where(
            is_positive_definite(matrix)[..., None, None], Spectrum.of(matrix).inverse(0.0), np.nan
        )


def is_positive_definite(matrix: np.ndarray) -> Any:
    return least_eigenvalue(matrix) > _SINGULAR


def least_eigenvalue(matrix: np.ndarray) -> Any:
    """Of the matrix scaled to a unit diagonal."""
    with np.errstate(invalid="ignore"):
        least = Spectrum.of(matrix).values.min(axis=-1, initial=1.0)
    return np.where(np.isfinite(matrix).all(axis=(-2, -1)), least, np.nan)[()]


def unit_rows(rows: np.ndarray) -> np.ndarray:
    largest = np.abs(rows).max(axis=-1, keepdims=True, initial=0.0)  # or their squares could underflow
    rows = rows / np.where(largest > 0, largest, 1.0)
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1.0)


def _split(normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal columns that span the normals, and the rest of the space."""
    _, sizes, axes = np.linalg.svd(normals)
    rank = np.sum(sizes > _PARALLEL)
    return axes[:rank].T, axes[rank:].T
