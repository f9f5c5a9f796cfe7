"""What the diagnosis asks of whatever runs the optimiser."""

from typing import Any, Protocol, Self

import numpy as np

from mlejax.likelihood.problem import Problem, Softness
from mlejax.solving.solution import Solution


class Runs(Protocol):
    """A batch of fits of one problem. Each method takes a point for each fit, and returns NumPy arrays."""

    @property
    def problem(self) -> Problem: ...

    def __getitem__(self, positions: Any) -> Self: ...

    def optimise(self, starts: np.ndarray, **effort: Any) -> Solution:
        """The keywords are the fields of `Effort`."""

    def evaluate(self, points: np.ndarray) -> Solution: ...

    def logliks(self, points: np.ndarray) -> np.ndarray: ...

    def gauge(self, points: np.ndarray, reach: np.ndarray) -> tuple[Softness, np.ndarray]:
        """As `Problem.gauge`, looking about `reach` from each point."""

    def margins(
        self, points: np.ndarray, weights: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The constraints' margins, their Jacobian, and the Hessian of their sum under any weights."""

    def softened(self, softness: Softness | None) -> Self: ...
