"""A fit's bootstrap, as users get it."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mlejax.display.report import Printable, Report, figures, frame
from mlejax.errors import FitWarning, ModelError, listing, suggestion
from mlejax.fitting.intervals import DerivedInterval, Intervals, IntervalTable
from mlejax.fitting.redrawing import as_fits
from mlejax.inference.intervals import read_method
from mlejax.inference.wald import critical_value
from mlejax.modelling.frozen import FrozenMapping, frozen
from mlejax.modelling.layout import ByName
from mlejax.resampling.bootstrap_methods import KINDS, NO_ESTIMATES, draws_of, origin
from mlejax.resampling.draws import Draws
from mlejax.resampling.fits import Fits

if TYPE_CHECKING:
    import pandas as pd

    from mlejax.fitting.result import Fit


@dataclass(frozen=True, repr=False, eq=False)
class _Summary(Printable):
    """Of the quantities from one position on."""

    kind: str
    names: Sequence[str]
    _fit: "Fit"
    _fits: Fits
    _draws: Draws
    _first: int

    @property
    def seed(self) -> int:
        return self._draws.refits.seed

    @property
    def replicates(self) -> int:
        return len(self._draws.refits.outcomes)

    @property
    def failed(self) -> int:
        """The refits that found no maximum, not even at infinity. Their draws are NaN."""
        return self._draws.failed

    @property
    def statuses(self) -> Mapping[str, int]:
        """How many refits had each status that occurred."""
        return FrozenMapping({str(status): count for status, count in self._draws.statuses.items()})

    @cached_property
    def cov(self) -> np.ndarray:
        """The draws' covariance, in the order of `names`."""
        return frozen(self._draws.cov[self._first :, self._first :])

    def to_frame(self) -> "pd.DataFrame":
        """A row for each of `names`, with its 95% percentile limits and how many refits gave no estimate."""
        return frame(
            {"parameter": self.names} | self._columns | {"failed": self._draws.unknown[self._targets]}
        )

    @property
    def _targets(self) -> np.ndarray:
        return self._first + np.arange(len(self.names))

    @property
    def _doubts(self) -> list[str]:
        return self._draws.doubts(self._targets) + self._draws.doubts_of_moments(self._targets)

    @cached_property
    def _percentiles(self) -> tuple[Any, list[str]]:
        return self._draws.limits("percentile", critical_value(0.95), self._targets)

    @property
    def _columns(self) -> dict[str, np.ndarray]:
        draws, (lower, upper) = self._draws, self._percentiles[0].value.T
        moments = {
            "estimate": draws.estimates,
            "se": draws.se,
            "bias": draws.bias,
            "corrected": draws.corrected,
        }
        return {name: x[self._targets] for name, x in moments.items()} | {"lower": lower, "upper": upper}

    def _table(self, level: float, method: str) -> IntervalTable:
        prefix = "rows_" * (self.kind == "rows")
        own = method.removeprefix(prefix) if isinstance(method, str) else method
        name = prefix + read_method(own, ["percentile", "bca", *["corrected"] * (not prefix)])
        return IntervalTable.compute(self._fits, self.names, self._first, level, name, self._fit._others)

    def _warn(self, depth: int) -> None:
        if doubts := self._doubts:
            warnings.warn(" ".join(doubts), FitWarning, stacklevel=depth)

    def _report(self) -> Report:
        rows = [
            [name, *figures(numbers, np.fmin(numbers[1], numbers[-1] - numbers[-2]))]
            for name, *numbers in zip(self.names, *self._columns.values(), strict=True)
        ]
        return Report(
            [f"Bootstrap of {origin(self._draws)}"],
            ["", "estimate", "std. error", "bias", "corrected", "percentile 2.5%", "97.5%"],
            rows,
            [*self._doubts, *self._percentiles[1], *self._draws.remarks(self._targets)],
        )


class Bootstrap(_Summary):
    """Made by `Fit.bootstrap`. What the bootstrap cannot give is NaN, and printing it says why."""

    @classmethod
    def of(
        cls, fit: "Fit", kind: str, cluster: Any, replicates: int, seed: int | None, generator: Any
    ) -> "Bootstrap":
        if not isinstance(kind, str) or kind not in KINDS:
            raise ValueError(
                f"kind must be one of {listing(map(repr, KINDS))}, not {kind!r}.{suggestion(kind, KINDS)}"
            )
        if cluster is not None:
            fit, kind = fit.robust(cluster), "rows"
        if kind == "rows" and generator is not None:
            raise ModelError("Resampled rows keep their own censoring, so they take no generator.")
        if kind == "parametric" and fit._inference.sandwich:
            raise ModelError(
                "A parametric bootstrap takes the model at its word, so it would ignore the robust "
                'covariance, the clusters or the sampling weights. Use kind="rows".'
            )
        fits = as_fits(fit, fit._inference, replicates, seed, generator)
        if (draws := draws_of(fits, kind, 0)) is None:
            raise ModelError(NO_ESTIMATES)
        bootstrap = cls(kind, fit.names, fit, fits, draws, 0)
        bootstrap._warn(4)
        return bootstrap

    @cached_property
    def draws(self) -> Mapping[str, Any]:
        """Each parameter's refitted values, of the shape `(replicates, *shape)`."""
        fixed = {name: value[..., None] for name, value in self._fit._fixed.items()}
        values = self._fit._problem.layout.with_scalars(fixed, self._draws.values.T)
        return _Stacked(
            self._fit.model.params,
            {
                name: frozen(np.broadcast_to(np.moveaxis(x, -1, 0), (self.replicates, *x.shape[:-1])))
                for name, x in values.items()
            },
        )

    @cached_property
    def se(self) -> Mapping[str, Any]:
        """The draws' standard deviations. NaN where fixed, and infinite if a draw is."""
        return self._where_estimated(self._draws.se)

    @cached_property
    def bias(self) -> Mapping[str, Any]:
        """The draws' means less the estimates."""
        return self._where_estimated(self._draws.bias)

    @cached_property
    def corrected(self) -> Mapping[str, Any]:
        """The estimates less their bias, on the log or logit scale where the domain has an end."""
        return self._fit._by_name(self._fit._fixed, self._draws.corrected)

    def confint(self, level: float = 0.95, method: str = "percentile") -> Intervals:
        """By "percentile", "bca" or, if they are parametric, "corrected", from these draws."""
        return Intervals(self._table(level, method), self._fit._problem.layout)

    def derive(
        self, function: Callable[[Mapping[str, Any]], Any], name: str | None = None
    ) -> "DerivedBootstrap":
        """The same draws of a JAX function of `params`."""
        derived = self._fit.derive(function, name)
        draws = replace(self._draws, inference=replace(derived._inference, sandwich=None))
        fits = replace(self._fits, inference=derived._inference, shared={(self.kind, 0): draws})
        result = DerivedBootstrap(self.kind, derived._table.names, self._fit, fits, draws, derived._first)
        result._warn(3)
        return result

    def _where_estimated(self, scalars: np.ndarray) -> Mapping[str, Any]:
        return self._fit._by_name({name: x * np.nan for name, x in self._fit._fixed.items()}, scalars)


class DerivedBootstrap(_Summary):
    """Made by `Bootstrap.derive`, whose members it has as arrays of the function's shape."""

    @property
    def value(self) -> Any:
        return self._shaped(self._draws.estimates)

    @property
    def draws(self) -> np.ndarray:
        return self._shaped(self._draws.values)

    @property
    def se(self) -> Any:
        return self._shaped(self._draws.se)

    @property
    def bias(self) -> Any:
        return self._shaped(self._draws.bias)

    @property
    def corrected(self) -> Any:
        return self._shaped(self._draws.corrected)

    def confint(self, level: float = 0.95, method: str = "percentile") -> DerivedInterval:
        return DerivedInterval.of(self._table(level, method), np.shape(self.value))

    def _shaped(self, values: np.ndarray) -> Any:
        shape = self._fits.inference.quantities.derived[0].result_types.shape
        return frozen(values[..., self._first :].reshape(values.shape[:-1] + shape))


class _Stacked(ByName):
    """An entry's name picks it from each replicate."""

    def __getitem__(self, key: str) -> Any:
        if key in self._items:
            return self._items[key]
        return ByName(self._domains, {name: np.moveaxis(x, 0, -1) for name, x in self._items.items()})[key]
