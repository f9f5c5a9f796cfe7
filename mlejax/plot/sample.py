"""A fit's observations beside the distribution that it gives them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np
from scipy.special import ndtr, ndtri

from mlejax.compose.binned import histograms
from mlejax.compose.building import latent_of
from mlejax.compose.ends import values_within
from mlejax.compose.truncated import truncated
from mlejax.errors import ModelError, listing
from mlejax.fitting.redrawing import require_same_model
from mlejax.fitting.result import Fit
from mlejax.inference.discrepancies import between, normal_scores
from mlejax.inference.transforms import seen_ends, trace_ranges
from mlejax.likelihood.density import trace_density
from mlejax.likelihood.likelihood import evaluate
from mlejax.modelling.data import SAMPLING_WEIGHTS, Data, coding_of
from mlejax.modelling.domains import Integers
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model
from mlejax.modelling.weights import one_row_each
from mlejax.plot.curves import Curves, require_known
from mlejax.plot.empirical import Empirical
from mlejax.plot.style import caution_of, require_fit, short

_SHARPEST = 100  # a density times the range, at which a normal's sd is about the gap between points


class StandardNormal:
    """What quantile residuals follow, with the methods of `Curves`."""

    shares = None

    def density(self, x: np.ndarray, params: Values) -> np.ndarray:
        return np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)

    def cdf(self, x: np.ndarray, params: Values) -> np.ndarray:
        return ndtr(x)

    def quantile(self, probability: np.ndarray, params: Values) -> np.ndarray:
        return ndtri(probability)

    def components(self, x: np.ndarray, params: Values) -> list[tuple[float, np.ndarray]]:
        return []


@dataclass(frozen=True)
class Sample:
    """Each row lies in (lower, upper], and is exact where those are equal."""

    model: Model
    data: Data
    params: Values
    lower: np.ndarray
    upper: np.ndarray
    name: str  # of the model, and of any part
    caution: str
    is_residual: bool = False

    @classmethod
    def of(cls, fit: Fit, part: str | None = None) -> "Sample":
        require_fit(fit)
        require_same_model(fit)
        model, data, params = fit.model, fit._data, where_stopped(fit)
        if (parts := model.parts) and part is not None and part in parts.models:
            model, data, params = parts.models[part], data.part(part), parts.own(part, params)
        elif model.parts:
            raise ModelError(f"Choose one of {listing(map(repr, model.parts.models))} with part=.")
        elif part is not None:
            raise ModelError("part is for the fit of a joint model.")
        if model.response is None:
            raise ModelError(
                "Plotting a distribution needs a logpdf that takes the data as an argument, as in "
                "ml.fit(lambda x, mu: ..., x, start=...)."
            )
        if data.columns[model.response].ndim != 1:
            raise ModelError("Plotting a distribution needs a response of one number in each row.")
        lower, upper = np.broadcast_arrays(*seen_ends(np, model, dict(data.columns), False))
        name = short(model.name) if part is None else f"{short(part)} ({short(model.name)})"
        return cls(model, data, params, lower, upper, name, caution_of(fit))

    @cached_property
    def weights(self) -> np.ndarray:
        counts = [self.data.columns[self.model.counts]] if self.model.counts else []
        return np.prod([np.ones(len(self.lower)), *counts, *self.data.weights.values()], axis=0)

    @cached_property
    def empirical(self) -> Empirical:
        counted = self.weights > 0
        return Empirical.of(self.lower[counted], self.upper[counted], self.weights[counted])

    @cached_property
    def curves(self) -> Curves | StandardNormal:
        return StandardNormal() if self.is_residual else self.curves_of(self.weights)

    def curves_of(self, weights: np.ndarray) -> Curves:
        """For the rows, weighted like this."""
        model = latent_of(self.model)
        if self.model.counts:
            if histograms(self.data.columns, str(model.response)).any():
                raise ModelError("These data are several histograms. Fit one by itself to plot it.")
            ends = {"lower": self.lower.min(), "upper": self.upper.max()}
            if finite := {side: end for side, end in ends.items() if np.isfinite(end)}:
                model = truncated(model, **finite)
        data = self.data.unweighted().without(self.data.columns.keys() - model.column_names.keys())
        values = values_within(model, self.lower, self.upper) if self.model.observation else self.lower
        return Curves.of(model, data, self.params, values, weights)

    @property
    def label(self) -> str:
        column = short(self.model.column_names[str(self.model.response)])
        return f"quantile residual of {column}" if self.is_residual else column

    @property
    def curve_name(self) -> str:
        return "standard normal" if self.is_residual else "fitted" + ", mean over rows" * self.rows_differ

    @property
    def levels(self) -> tuple[str, ...] | None:
        """Their names, if the response is a category."""
        return None if self.is_residual else coding_of(self.model, str(self.model.response)).labels

    @cached_property
    def is_count(self) -> bool:
        if self.is_residual or self.model.support or self.is_censored or (self.lower % 1).any():
            return isinstance(self.model.support, Integers) and not self.is_residual
        is_small = 0 <= self.lower.min() < 10  # on bars of width 1, a density is as high as a probability
        return is_small or not self.curves.density(np.unique(self.lower)[:20] + 0.5, self.params).any()

    @property
    def is_censored(self) -> bool:
        return bool((self.lower != self.upper).any())

    @property
    def rows_differ(self) -> bool:
        return self.curves.shares is not None

    @property
    def size(self) -> float | None:
        """How many independent, continuous and exact values there are, if all are."""
        is_plain = not (self.is_censored or self.is_count or SAMPLING_WEIGHTS in self.data.weights)
        return float(self.weights.sum()) if is_plain else None

    def pooled(self) -> "Sample":
        """As residuals, where one curve for all rows would mislead.

        Censoring that depends on covariates biases a pooled Kaplan-Meier curve. And the densities of a very
        close fit are spikes, which fall between a curve's points.
        """
        if self.rows_differ and not (self.is_censored or self.is_count):
            peak = np.median(np.exp(self.logliks(self.params)))
            return self.alike() if peak * np.ptp(self.lower) > _SHARPEST else self
        return self.alike() if self.is_censored else self

    def logliks(self, params: Values) -> np.ndarray:
        density = trace_density(self.model, self.data.unweighted())
        return np.asarray(evaluate(density, params, dict(self.data.columns)))

    def alike(self) -> "Sample":
        """With one distribution for all rows: as quantile residuals, if the rows have their own."""
        if not self.rows_differ:
            return self
        data = one_row_each(self.data) if self.is_count else self.data
        ranges = trace_ranges(self.model, data.unweighted(), "This plot")
        low, high = (require_known(np.asarray(x)) for x in evaluate(ranges, self.params, dict(data.columns)))
        is_exact = np.equal(*seen_ends(np, self.model, dict(data.columns), False))
        drawn = between(low, high, np.random.default_rng(0).uniform(1e-300, 1, len(is_exact)))
        lower, upper = (normal_scores(np.where(is_exact, drawn, end)) for end in (low, high))
        if np.isnan([lower, upper]).any() or (is_exact & np.isinf(lower)).any():
            raise ModelError("Some rows have no finite quantile residual at these parameters.")
        return replace(self, data=data, lower=lower, upper=upper, is_residual=True)


def where_stopped(fit: Fit) -> Values:
    """The estimates, or the last finite point on the way to infinite ones."""
    if all(np.isfinite(value).all() for value in fit._param_arrays.values()):
        return fit._param_arrays
    point: Any = fit._problem.params(fit._inference.solution.free[0])
    return jax.device_get(point)
