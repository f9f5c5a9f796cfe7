"""The values that a study's intervals are meant to cover."""

import jax
import numpy as np

from mlejax.errors import ModelError, listing
from mlejax.inference.quantities import Quantities
from mlejax.modelling.layout import Layout, Values
from mlejax.studies.cell import Analysis
from mlejax.studies.options import Ready

_quantities_at = jax.jit(Quantities.at)


def quantity_names(analysis: Analysis) -> list[str]:
    layout = Layout.of(analysis.model.params, analysis.fixed)
    names = Quantities.of(analysis.model, layout, analysis.derived).names(list(map(str, analysis.derived)))
    if repeated := [name for name in set(names) if names.count(name) > 1]:
        raise ModelError(
            f"The derived quantity {repeated[0]!r} has the name of a parameter. Give it another."
        )
    return names


def targets_of(ready: Ready, names: list[str]) -> np.ndarray:
    """What the truth gives or implies, and for the rest the pseudo-true values."""
    quantities, analysis, case = ready.experiment.quantities, ready.cell.analysis, ready.case
    if ready.pseudo is None:
        targets = np.asarray(_quantities_at(quantities, case.truth))
        if not (is_finite := np.isfinite(targets)).all():
            raise ModelError(f"{listing(np.array(names)[~is_finite])} is not finite at the true values.")
        return targets

    # A derived quantity is true only if all that it reads is. A mixture of the two kinds would be neither.
    truth = _filled(case.truth, analysis.fixed)
    given, mixed = (_quantities_at(quantities, each) for each in (truth, _filled(truth, ready.pseudo.values)))
    targets, first = np.where(given == mixed, given, np.nan), len(quantities.layout.names)
    for name, program in zip(analysis.derived, quantities.derived, strict=True):
        shape = program.result_types.shape
        size = int(np.prod(shape))
        if name in case.derived:
            targets[first : first + size] = _given(name, case.derived[name], shape).ravel()
        first += size
    targets = np.where(np.isnan(targets), ready.pseudo.value, targets)
    if (is_unknown := np.isnan(targets)).any():
        raise ModelError(
            f"No pseudo-true value was found for {listing(np.array(names)[is_unknown])}: the fitted model's "
            "expected log-likelihood under the generator has no regular maximum, or the tails are too heavy "
            "for simulation to settle it. Give in truth the values that the intervals should cover."
        )
    return targets


def _given(name: str, value: object, shape: tuple[int, ...]) -> np.ndarray:
    try:
        return np.broadcast_to(np.asarray(value, float), shape)
    except (TypeError, ValueError):
        raise ModelError(f"truth must give {name} numbers of the shape {shape}, not {value!r}.") from None


def _filled(values: Values, rest: Values) -> Values:
    return {name: np.where(np.isnan(value), rest[name], value) for name, value in values.items()}
