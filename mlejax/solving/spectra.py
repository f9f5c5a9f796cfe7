"""Linear algebra for batches of information matrices that may be singular, in NumPy."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mlejax.solving.solution import Solution

FLAT = 1e-10  # an eigenvalue, of a matrix with a unit diagonal
_DOUBT = 1e12  # so a quantity has no standard error once 1e-7 of its gradient lies along a flat direction


class Spectrum(NamedTuple):
    """The eigenvalues of a matrix scaled to a unit diagonal, and its eigenvectors scaled back."""

    values: np.ndarray
    vectors: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray, scale: np.ndarray | None = None) -> "Spectrum":
        scale = root_diagonal(matrix) if scale is None else scale
        values, vectors = np.linalg.eigh(np.nan_to_num(matrix / outer(scale), posinf=0, neginf=0))
        return cls(values, vectors / scale[..., None])

    def weighted(self, weights: np.ndarray) -> np.ndarray:
        return (self.vectors * weights[..., None, :]) @ self.vectors.swapaxes(-1, -2)

    def inverse(self, flat: float = FLAT) -> np.ndarray:
        """Of the part that is not flat."""
        return self.weighted(np.where(np.abs(self.values) > flat, 1 / self.values, 0.0))

    def doubt(self) -> np.ndarray:
        return self.weighted(_DOUBT * (np.abs(self.values) <= FLAT))


def root_diagonal(matrix: np.ndarray) -> np.ndarray:
    root = np.sqrt(np.abs(matrix.diagonal(axis1=-2, axis2=-1)))
    return np.where((root > 0) & np.isfinite(root), root, 1.0)


def unpinned(solution: Solution) -> tuple[np.ndarray, np.ndarray]:
    """The score and information, with pinned coordinates cut loose from the rest."""
    pinned = solution.pinned
    is_cut = (pinned[:, :, None] | pinned[:, None, :]) & ~np.eye(pinned.shape[1], dtype=bool)
    return np.where(pinned, 0.0, solution.score), np.where(is_cut, 0.0, solution.information)


def gap_of(solution: Solution) -> np.ndarray:
    """g'H⁻¹g: what is left to gain where the log-likelihood levels off exponentially."""
    score = unpinned(solution)[0]
    return np.sum(score * times(solution.cov, score), axis=1)


def outer(vectors: np.ndarray) -> np.ndarray:
    return vectors[..., :, None] * vectors[..., None, :]


def diagonal(vectors: np.ndarray) -> np.ndarray:
    return vectors[..., None] * np.eye(vectors.shape[-1])


def times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("...ij,...j->...i", matrices, vectors)


@lru_cache(maxsize=64)
def irregular(*shape: int) -> np.ndarray:
    """Numbers near ±1, the same each time, for a direction that no symmetry of a model can hide."""
    random = np.random.default_rng(0)
    return random.choice([-1, 1], shape) * random.uniform(0.6, 1.4, shape)
