"""The distribution that a model gives its response, as plain NumPy functions."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np

from mlejax.compose import distribution
from mlejax.compose.ends import ordered_support
from mlejax.errors import ModelError
from mlejax.fitting.predictions import require_rows_apart
from mlejax.likelihood.density import trace_density, trace_on_data
from mlejax.likelihood.likelihood import evaluate
from mlejax.modelling.data import Data
from mlejax.modelling.domains import Interval, Simplex
from mlejax.modelling.independence import rows_are_independent, same_terms
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model
from mlejax.tracing.program import Program

_POINTS_AT_ONCE = 256
_MOST_ROWS = 5_000  # that a curve is averaged over


@dataclass(frozen=True)
class Curves:
    """Where the rows differ, each curve is the weighted mean of theirs."""

    model: Model  # with no censoring
    data: Data
    shares: np.ndarray | None  # of each row; None if all rows are alike
    _programs: dict[str, Program] = field(default_factory=dict)

    @classmethod
    def of(
        cls, model: Model, data: Data, params: Values, values: np.ndarray, weights: np.ndarray
    ) -> "Curves":
        """`values` has a possible response for each row."""
        density, response = trace_density(model, data), str(model.response)

        def terms(x: np.ndarray) -> np.ndarray:
            return np.asarray(evaluate(density, params, {**data.columns, response: x}))

        probes = [np.full(len(values), x) for x in np.quantile(values, [0.2, 0.8], method="nearest")]
        is_by_row = density.result_types.shape == values.shape and model.independent is not False
        if not (is_by_row and (model.independent or rows_are_independent(terms, values, probes[0]))):
            raise ModelError(
                "Plotting a distribution needs a logpdf that gives a term for each row, which depends on the "
                "response in that row alone."
            )
        if not any(
            np.ptp(x, axis=0).any() for x in data.without([response]).columns.values() if x.ndim
        ) and all(same_terms(each, np.full(len(each), each[0])) for each in map(terms, probes)):
            return cls(model, data.take(np.zeros(_POINTS_AT_ONCE, int)), None)
        if len(values) > _MOST_ROWS and any(x.ndim for x in data.without([response]).columns.values()):
            require_rows_apart(model, data.with_column(response, values), params)
            rows = np.random.default_rng(0).choice(len(values), _MOST_ROWS, p=weights / weights.sum())
            data, weights = data.take(rows), np.ones(_MOST_ROWS)
        return cls(model, data, weights / weights.sum())

    def density(self, x: np.ndarray, params: Values) -> np.ndarray:
        return np.nan_to_num(self._mean(self._density, x, params), posinf=np.inf)

    def cdf(self, x: np.ndarray, params: Values) -> np.ndarray:
        program = self._traced("cdf", lambda x, values: distribution.log_tails(self.model, x, values)[0])
        return require_known(self._mean(program, x, params))

    def quantile(self, probability: np.ndarray, params: Values) -> np.ndarray:
        """For rows that are alike."""
        program = self._traced("quantile", lambda p, values: distribution.quantile(self.model, p, values))
        return require_known(self._at_each(program, probability, params))

    def components(self, x: np.ndarray, params: Values) -> list[tuple[float, np.ndarray]]:
        """Each weight and curve, if the density is a mixture with some parameter as its weights.

        Any model is tried, since a hand-written mixture does not say that it is one.
        """
        whole = self.density(x, params)
        is_finite = np.isfinite(whole)
        outermost = [mixing.weights for mixing in self.model.mixings]
        for name in dict.fromkeys([*outermost, *self.model.params]):
            domain, value = self.model.params.get(name), params.get(name)
            if isinstance(domain, Simplex):
                weights, corners = np.asarray(value), np.eye(domain.shape[0])
            elif domain == Interval(0, 1):
                weights, corners = np.array([value, 1 - np.asarray(value)]), np.array([1.0, 0.0])
            else:
                continue
            pure = np.array([self.density(x, params | {name: np.asarray(each)}) for each in corners])
            basis = pure[:, is_finite].T
            if not np.isfinite(basis).all() or (np.count_nonzero(pure, axis=1) <= 1).all():
                continue
            # Truncation keeps more of one component than of another, and so changes their weights.
            weights = weights + np.linalg.lstsq(basis, whole[is_finite] - basis @ weights)[0]
            if np.allclose(basis @ weights, whole[is_finite], rtol=1e-6, atol=1e-9 * basis.max()):
                return [(abs(share), abs(share) * curve) for share, curve in zip(weights, pure, strict=True)]
        return []

    @cached_property
    def _density(self) -> Program:
        return trace_density(self.model, self.data)

    def _traced(self, role: str, function: Callable[[Any, Values], Any]) -> Program:
        """The function's argument takes the response's place among the columns."""
        ordered_support(self.model, "This plot")

        def at(params: Values, columns: Values) -> Any:
            x = columns[str(self.model.response)]
            return jnp.broadcast_to(function(x, params | columns), x.shape)

        if role not in self._programs:
            data = self.data
            if role == "quantile":  # whose argument is no count
                data = replace(data, exact_types=data.without([str(self.model.response)]).exact_types)
            self._programs[role] = trace_on_data(at, "The distribution function", at, self.model, data)
        return self._programs[role]

    def _mean(self, logs: Program, x: np.ndarray, params: Values) -> np.ndarray:
        with np.errstate(over="ignore"):
            if (shares := self.shares) is None:
                return np.exp(self._at_each(logs, x, params))
            rows = (self._run(logs, np.full(len(shares), point), params) for point in x)
            return np.array([np.exp(each[shares > 0]) @ shares[shares > 0] for each in rows])

    def _at_each(self, program: Program, x: np.ndarray, params: Values) -> np.ndarray:
        chunks = np.pad(np.asarray(x, float), (0, -len(x) % _POINTS_AT_ONCE), "edge").reshape(
            -1, _POINTS_AT_ONCE
        )
        return np.concatenate([self._run(program, chunk, params) for chunk in chunks])[: len(x)]

    def _run(self, program: Program, x: np.ndarray, params: Values) -> np.ndarray:
        return np.asarray(evaluate(program, params, {**self.data.columns, str(self.model.response): x}))


def require_known(values: np.ndarray) -> np.ndarray:
    if np.isnan(values).all():
        raise ModelError(
            "The model's probabilities could not be found at these parameters. logpdf must keep all its "
            "constants, so that it integrates to 1 over the support."
        )
    return values
