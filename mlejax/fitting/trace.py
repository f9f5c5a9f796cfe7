"""The optimiser's path."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import jax
import numpy as np

from mlejax.display.report import Printable, Report, frame
from mlejax.inference.quantities import Quantities
from mlejax.likelihood.problem import Problem
from mlejax.modelling.frozen import FrozenMapping, frozen
from mlejax.modelling.layout import Values
from mlejax.replication.fitter import Fitter
from mlejax.solving.solution import Solution

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Trace(Printable):
    """The start and each accepted step. `params` and `loglik` have a first axis for them."""

    params: Mapping[str, np.ndarray]
    loglik: np.ndarray
    _scalars: Mapping[str, np.ndarray]

    @classmethod
    def of(cls, fitter: Fitter, start: np.ndarray, end: Solution, order: Sequence[str]) -> "Trace":
        """Runs Newton's climb again from its start, which is cheaper than keeping every fit's path.

        Whatever an irregular or constrained fit did after that is shown as one last step.
        """
        path = fitter.path(start).copy()
        if fitter.problem.conditions.constraints:
            path[1:] = np.nan
        last = path[np.isfinite(path[:, -1])][-1]
        is_there = end.is_regular[0] and abs(last[-1] - end.loglik[0]) < 1e-6
        path = np.vstack([path, np.append(end.free, end.loglik) + (np.nan if is_there else 0)])
        params, scalars = jax.device_get(_on_users_scale(fitter.problem, path[:, :-1]))
        reached = np.flatnonzero(np.isfinite(path[:, -1]))
        moved = reached[np.append(True, np.diff(path[reached, :-1], axis=0).any(axis=1))]
        return cls(
            FrozenMapping({name: frozen(params[name][moved]) for name in order}),
            frozen(path[moved, -1]),
            dict(zip(fitter.problem.layout.names, scalars[moved].T, strict=True)),
        )

    def __len__(self) -> int:
        return len(self.loglik)

    def to_frame(self) -> "pd.DataFrame":
        return frame({"iteration": np.arange(len(self)), "loglik": self.loglik, **self._scalars})

    def _report(self) -> Report:
        rows = [
            [str(i), f"{self.loglik[i]:.10g}", *(f"{values[i]:.6g}" for values in self._scalars.values())]
            for i in range(len(self))
        ]
        return Report(["The optimiser's path"], ["iteration", "loglik", *self._scalars], rows)


@jax.jit
def _on_users_scale(problem: Problem, points: jax.Array) -> tuple[Values, jax.Array]:
    return jax.vmap(problem.params)(points), jax.vmap(partial(Quantities((), problem.layout), problem))(
        points
    )
