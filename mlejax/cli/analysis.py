"""One model and its data, as the options give them: its fit, intervals and coverage."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

import mlejax as ml
from mlejax.cli import building, typed_density
from mlejax.cli.options import Base, Fitting, Reading, Shape, Simulating
from mlejax.cli.source import Source
from mlejax.cli.values import choice, items, named_values, number_or_column, numbers
from mlejax.cli.wording import in_options
from mlejax.compose.censored import Censoring
from mlejax.modelling.tables import Table
from mlejax.resampling.methods import METHODS
from mlejax.solving.solution import WITHOUT_ESTIMATES


@dataclass(frozen=True)
class Analysis:
    reading: Reading
    base: Base
    shape: Shape
    fitting: Fitting
    simulating: Simulating
    truth: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        building.require_one_model(self.base)
        if not 0 < self.level < 1:
            raise ValueError(f"--level must be between 0 and 1, such as 0.95, not {self.level:g}.")
        if self.simulating.censor_at is not None and self.simulating.visits is not None:
            raise ValueError("Give --censor-at or --visits, and not both.")

    @property
    def level(self) -> float:
        return 0.95 if self.fitting.level is None else self.fitting.level

    @property
    def methods(self) -> list[str]:
        return [choice("--interval", each, METHODS) for each in items(self.fitting.interval)]

    @cached_property
    def source(self) -> Source | None:
        return None if self.truth and self.reading.path is None else Source.of(self.reading)

    @cached_property
    def model(self) -> ml.Model:
        return building.shaped(self._base_model, self.shape)

    def fit(self) -> ml.Fit:
        fitting, start = self.fitting, self._start
        fit = ml.fit(
            self.model,
            self._table(with_response=True),
            start=start or None,
            fixed=self._fixed,
            frequencies=self.reading.frequencies,
            sampling_weights=fitting.sampling_weights,
            missing="drop" if self.reading.drop_missing else "refuse",
            bias=fitting.bias and choice("--bias", fitting.bias, ["firth"]),
        )
        # Censoring integrates the density, and checks its total as it does.
        is_checked = self.base.unchecked or self.base.normalise or fit.model.observation
        if self.is_typed and not is_checked and fit.status not in WITHOUT_ESTIMATES:
            fit = typed_density.with_support(fit, typed_density.proven_support(fit))
        fit = replace(fit, messages=tuple(map(in_options, fit.messages)))
        return fit.robust(fitting.cluster) if fitting.robust or fitting.cluster is not None else fit

    @property
    def is_typed(self) -> bool:
        return self.base.family is None and self.base.model is None

    def remarks(self, fit: ml.Fit) -> list[str]:
        if not self.is_typed:
            return []
        advice = " Check those domains, which --param sets." * (fit.status != ml.Status.OK)
        return [typed_density.reading_of(self._base_model) + advice]

    def intervals(self, fit: ml.Fit) -> ml.Intervals:
        method = next(iter(self.methods), None)
        if method not in ("calibrated", "percentile", "bca"):
            return fit.confint(self.level, method)
        return fit.confint(self.level, method, seed=self.simulating.seed, generator=self._scheme(True))

    def study_of_fit(self, fit: ml.Fit, methods: list[str], **options: Any) -> ml.CoverageStudy:
        return fit.coverage(**self._study(True), **({"methods": methods} if methods else {}), **options)

    def study_of_truth(self, **options: Any) -> ml.CoverageStudy:
        fitting = self.fitting
        unused = {
            "--start": fitting.start,
            "--bias": fitting.bias,
            "--frequencies": self.reading.frequencies,
            "--drop-missing": self.reading.drop_missing,
        }
        if given := [name for name, value in unused.items() if value]:
            raise ValueError(f"{given[0]} is for a fit to data, and with --truth there is none.")
        is_robust = fitting.robust or fitting.cluster is not None or fitting.sampling_weights is not None
        return ml.coverage(
            self.model,
            self.truth,
            data=self._table(with_response=False),
            methods=self.methods or (["wald"] if is_robust else ["wald", "profile"]),
            fixed=self._fixed,
            sampling_weights=fitting.sampling_weights,
            robust=fitting.robust,
            cluster=fitting.cluster,
            **self._study(False),
            **options,
        )

    @property
    def _start(self) -> dict[str, Any]:
        return named_values("--start", self.fitting.start)

    @property
    def _fixed(self) -> dict[str, Any]:
        return named_values("--fixed", self.fitting.fixed)

    @cached_property
    def _base_model(self) -> ml.Model:
        values = self._start | self._fixed | (self.truth or {})
        return building.base_model(self.base, self.shape, self.source, values)

    def _table(self, with_response: bool) -> Any:
        constants = building.constants(self.shape)
        if self.source is None:
            return constants or None
        weights = [self.reading.frequencies, self.fitting.sampling_weights]
        if isinstance(times := number_or_column(self.simulating.censor_at), str):
            weights.append(times)
        table: Table = self.source.table(self.model, constants, weights, self.fitting.cluster, with_response)
        return table

    def _study(self, has_fit: bool) -> dict[str, Any]:
        simulating = self.simulating
        settings = {"level": self.level, "replicates": simulating.replicates, "seed": simulating.seed}
        return settings | {"generator": self._scheme(has_fit)}

    def _scheme(self, has_fit: bool) -> ml.CensoringScheme | None:
        simulating, seen = self.simulating, self.model.observation
        if simulating.visits is not None:
            return ml.censoring(visits=numbers("--visits", simulating.visits))
        if simulating.censor_at is not None:
            return ml.censoring(at=number_or_column(simulating.censor_at))
        return ml.censoring(resample=True) if has_fit and isinstance(seen, Censoring) and seen.side else None


def is_doubtful(fit: ml.Fit, intervals: ml.Intervals | None = None) -> bool:
    endings = intervals.endings.values() if intervals is not None else ()
    has_failed = any(np.isin(each, ["failed", "better_maximum"]).any() for each in endings)
    return fit.status != ml.Status.OK or bool(fit.messages) or has_failed
