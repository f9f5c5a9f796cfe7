"""Probabilities and means from a model's density alone."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.compose.building import call, scalar_support, with_response
from mlejax.compose.kernels import has_independent_rows, rows_are_alike
from mlejax.errors import ModelError
from mlejax.modelling.domains import Integers, Interval
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model
from mlejax.special.logs import without_slope
from mlejax.variates.integrand import Integrand
from mlejax.variates.quadrature import log_integral
from mlejax.variates.scouting import scout

TOTAL_GUARD = "_nan_unless_one"  # the name of its step in a traced graph
TOTAL_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Density:
    """A model's log-density as a function of its response, at some parameters and covariates."""

    model: Model
    values: Values
    rows: int

    @classmethod
    def of(cls, model: Model, values: Values, *ends: Any) -> "Density":
        """With the rows of these ends, or of the covariates."""
        covariates = (values[name] for name in model.column_names.keys() & values.keys() - {model.response})
        (rows,) = jnp.broadcast_shapes((1,), *(np.shape(part)[:1] for part in (*ends, *covariates)))
        terms = jax.eval_shape(cls(model, values, rows).__call__, jax.ShapeDtypeStruct((rows,), float))
        if terms.ndim != 1:
            raise ModelError(
                f"{model.name} must give one term for each row, not the shape {terms.shape}, before it can "
                "be censored, truncated or integrated. Leave out any sum over the rows."
            )
        return cls(model, values, len(terms))

    def __call__(self, x: Any) -> jax.Array:
        x = jnp.broadcast_to(x, jnp.broadcast_shapes(jnp.shape(x), (self.rows,)))
        if (observed := self.values.get(self.model.response or "")) is not None:
            x = x.astype(jnp.result_type(observed))  # a density that indexes by it is given integers
        return jnp.asarray(call(self.model, "logpdf", with_response(self.model, self.values, x)), float)

    def require_independent_rows(self, who: str) -> None:
        if self.model.independent:
            return
        is_discrete = isinstance(self.model.support, Integers)
        if not has_independent_rows(Integrand.of(self, self.rows, -math.inf, math.inf, is_discrete)):
            raise ModelError(
                f"{who} needs independent rows, but a term of logpdf depends on the response in other rows. "
                "Give lagged or averaged responses as columns of their own."
            )

    def log_mass(self, lower: Any, upper: Any) -> jax.Array:
        """The log of P(lower < X <= upper). An end that is a Python float costs least."""
        first, last, is_discrete = self._range
        if isinstance(lower, float):
            first = max(first, np.floor(lower) + 1 if is_discrete else lower)
        if isinstance(upper, float):
            last = min(last, np.floor(upper) if is_discrete else upper)
        if first > last or (first == last and not (is_discrete and math.isfinite(first))):
            return jnp.asarray(-jnp.inf)
        if isinstance(lower, float) and isinstance(upper, float):
            return self._log_integral(first, last) + self._nan_unless_whole()

        # Walls keep x itself as the variable, and so every digit at a pole or a far and narrow peak.
        def walled(x: jax.Array) -> jax.Array:
            walls = []  # before the density, to be first among the integrand's landmarks
            if not isinstance(lower, float):
                walls.append(x >= jnp.floor(lower) + 1 if is_discrete else (x >= lower) & (lower < upper))
            if not isinstance(upper, float):
                walls.append(x <= jnp.floor(upper) if is_discrete else (x <= upper) & (first < upper))
            return jnp.where(reduce(jnp.logical_and, walls), self(x), -jnp.inf)

        return log_integral(walled, first, last, is_discrete, is_part=True) + self._nan_unless_whole()

    def mean(self) -> jax.Array:
        """From the mean distance on each side of the peak, so that a far location costs no digits."""
        peak, _ = self.peak_and_width()

        def side(sign: int) -> jax.Array:
            def kernel(x: jax.Array) -> jax.Array:
                return self(x) + jnp.log(sign * (x - peak))  # NaN, and so no mass, on the other side

            return jnp.exp(log_integral(kernel, *self._range, is_part=True))

        return peak + side(1) - side(-1) + self._nan_unless_whole()

    def peak_and_width(self) -> tuple[jax.Array, jax.Array]:
        outlook = scout(Integrand.of(self._held, self.rows, *self._range))
        return outlook.peak, outlook.width

    @property
    def _range(self) -> tuple[float, float, bool]:
        support = require_support(self.model)
        return float(support.lower), float(support.upper), isinstance(support, Integers)

    @property
    def _held(self) -> "Density":
        return Density(self.model, jax.lax.stop_gradient(self.values), self.rows)

    def _log_integral(self, first: float, last: float) -> jax.Array:
        """One for each row, or a scalar if they share it."""
        is_discrete = self._range[2]
        single: Callable[[jax.Array], jax.Array] = Density(self.model, self.values, 1)
        if rows_are_alike(single, Integrand.of(self, self.rows, first, last, is_discrete).graph, self.rows):
            return log_integral(single, first, last, is_discrete, is_part=True)[0]
        return log_integral(self, first, last, is_discrete, is_part=True)

    def _nan_unless_whole(self) -> jax.Array:
        """With a term left out of logpdf, such as log x!, its integrals are another distribution's."""
        return _nan_unless_one(self._held._log_integral(*self._range[:2]))


@without_slope
def _nan_unless_one(log_total: jax.Array) -> jax.Array:
    return jnp.where(jnp.abs(log_total) < TOTAL_TOLERANCE, 0.0, jnp.nan)


def require_support(model: Model) -> Interval | Integers:
    if (support := scalar_support(model, "Integrating a density")) is None:
        raise ModelError(
            f"The probabilities of {model.name} are needed, but it has no support to integrate its density "
            "over. Give the model one, such as support=ml.real(), ml.positive() or ml.integers(). Censoring "
            "can do without if the model has logsf= (right), logcdf= (left) or both (intervals)."
        )
    return support
