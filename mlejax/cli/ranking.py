"""Several families, fitted to one response and ranked."""

from dataclasses import replace

import numpy as np

import mlejax as ml
from mlejax.cli import building
from mlejax.cli.options import Base, Reading, Shape
from mlejax.cli.source import Source
from mlejax.cli.wording import in_options
from mlejax.display.progress import progress
from mlejax.modelling.domains import Integers
from mlejax.modelling.weights import bind_weighted

KINDS = ("counts", "continuous")
_COUNTS = ["poisson", "negative_binomial", "geometric"]
_LIFETIMES = ["exponential", "gamma", "weibull", "lognormal", "loglogistic", "inverse_gaussian"]
_REAL = ["normal", "student_t", "logistic", "gumbel"]
_SMALL = 10  # whole numbers that come this near to 0 are counts, and others are rounded measurements


def rank(reading: Reading, shape: Shape, names: list[str], kind: str | None, criterion: str) -> ml.Comparison:
    names = list(dict.fromkeys(building.family_named(name).name for name in names))
    _require_one_kind(names)
    source, missing = Source.of(reading), "drop" if reading.drop_missing else "refuse"

    def model_and_table(name: str, shape: Shape) -> tuple[ml.Model, object]:
        model = building.shaped(building.base_model(Base(family=name), shape, source, {}), shape)
        return model, source.table(model, building.constants(shape), [reading.frequencies])

    notes: list[str] = []
    if not names:
        plain = replace(shape, trials=None, zero_inflated=False, components=1, link=None)
        model, data, _ = bind_weighted(
            *model_and_table("normal", plain), reading.frequencies, missing=missing
        )
        names, notes = _suited(data.columns[str(model.response)], shape, kind)

    fits, errors = {}, {}
    with progress("Fitting", len(names)) as advance:
        for name in names:
            try:
                fit = ml.fit(*model_and_table(name, shape), frequencies=reading.frequencies, missing=missing)
                fits[name] = replace(fit, messages=tuple(map(in_options, fit.messages)))
            except (ml.DataError, ml.ModelError) as error:
                errors[name] = error
            advance(1)
    if not fits:
        raise next(iter(errors.values()))
    if dropped := next(iter(fits.values()))._request.dropped:
        notes.append(f"Dropped {dropped:,} row{'s' * (dropped > 1)} with a missing value.")
    notes += [f"{name} could not be fitted. {error}" for name, error in errors.items()]
    comparison = ml.compare(fits, criterion=criterion)
    return replace(comparison, notes=tuple(map(in_options, (*comparison.notes, *notes))))


def _require_one_kind(names: list[str]) -> None:
    supports = {name: building.family_named(name).support for name in names}
    counts = [name for name in names if isinstance(supports[name], Integers)]
    densities = [name for name in names if name not in counts and not building.family_named(name).codings]
    if counts and densities:
        raise ml.ModelError(
            f"{counts[0]} gives probabilities, and {densities[0]} a density that depends on the response's "
            "units, so they cannot be ranked together."
        )


def _suited(response: np.ndarray, shape: Shape, kind: str | None) -> tuple[list[str], list[str]]:
    """The families for this response, and notes on how they were chosen."""
    if shape.trials is not None:
        return ["binomial", "beta_binomial"], []
    values, notes = response[np.isfinite(response)], []
    least, most = values.min(initial=np.inf), values.max(initial=-np.inf)
    is_censored = shape.event is not None or shape.upper is not None
    if kind is None and least >= 0 and (values == values.round()).all():
        if shape.zero_inflated or (least < _SMALL and not is_censored):
            kind, advice = "counts", "counts. If they are rounded measurements, give --kind continuous."
        else:
            kind, advice = "continuous", "rounded measurements. If they are counts, give --kind counts."
        notes.append(f"The whole numbers from {least:.0f} to {most:.0f} were taken for {advice}")
    if kind == "counts":
        return ["bernoulli"] * bool(most <= 1) + _COUNTS, notes
    if least > 0 or (least == 0 and is_censored):
        return _LIFETIMES + _REAL * (not is_censored) + ["beta"] * bool(most < 1), notes
    notes.append(f"Families of positive values were left out, since the least value is {least:g}.")
    return [*_REAL, "laplace", "cauchy"] + ["exponential"] * bool(least == 0), notes
