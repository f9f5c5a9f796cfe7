"""Whether several fits are to the same data, as they must be for their likelihoods to be compared."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mlejax.errors import DataError, ModelError, listing
from mlejax.fitting.result import Fit
from mlejax.modelling.data import FREQUENCIES, SAMPLING_WEIGHTS, Data, coding_of
from mlejax.modelling.domains import Integers
from mlejax.modelling.model import Model


def require_same_data(fits: Mapping[str, Any], who: str) -> list[str]:
    """Notes on what could not be checked."""
    for name, fit in fits.items():
        if not isinstance(fit, Fit):
            raise ModelError(f"{who} takes the results of ml.fit, but {name} is a {type(fit).__name__}.")
        if SAMPLING_WEIGHTS in fit._data.weights:
            raise ModelError(
                f"{who} cannot use {name}, whose sampling weights leave it no likelihood of the data. Test "
                "its terms with fit.test, which allows for them."
            )
    (first, reference), *others = sorted(fits.items(), key=lambda item: not item[1].model.outcomes)
    for name, fit in others:
        if difference := _difference(reference, fit):
            raise DataError(
                f"The likelihoods cannot be compared, because {first} and {name} are fits to different "
                f"data: {difference}"
            )
    if not (parts := reference.model.parts):
        return _require_same_kind({name: fit.model for name, fit in fits.items()})
    each = ({name: fit.model.parts.models[part] for name, fit in fits.items()} for part in parts.models)
    return list(dict.fromkeys(note for models in each for note in _require_same_kind(models)))


def _require_same_kind(models: Mapping[str, Model]) -> list[str]:
    kinds = {name: model.support for name, model in models.items() if model.support is not None}
    counts = [name for name, support in kinds.items() if isinstance(support, Integers)]
    # A histogram of a continuous model has only probabilities.
    densities = [name for name in kinds if name not in counts and not models[name].counts]
    if counts and densities:
        raise ModelError(
            f"The likelihood of {counts[0]} is a probability, and that of {densities[0]} a density, which "
            "depends on the response's units. To compare them, write the continuous model's "
            "probability of each count, with support=ml.integers()."
        )
    closed = [name for name, model in models.items() if not model.outcomes]
    undeclared = [name for name in models if name not in kinds and name not in closed]
    notes = [f"The data of {listing(closed)} are inside logpdf, and are taken to be the same as the others'."]
    notes *= bool(closed)
    if undeclared and len(models) > 1:
        notes.append(
            f"No support is declared for {listing(undeclared)}. So it is taken on trust that logpdf keeps "
            "all its constants, and that counts are not being compared with densities."
        )
    return notes


def _difference(a: Fit, b: Fit) -> str | None:
    has_dropped = a._request.dropped or b._request.dropped
    hint = " Drop the rows that have a missing value in any model first, and fit each to the rest."
    if a.nobs and b.nobs and a.nobs != b.nobs:
        return f"they have {a.nobs:,} and {b.nobs:,} observations.{hint * bool(has_dropped)}"
    if a._request.dropped and b._request.dropped and not _same(a._data.table.kept, b._data.table.kept):
        return f"they dropped different rows.{hint}"
    frequencies = [fit._data.weights.get(FREQUENCIES, np.ones(1)) for fit in (a, b)]
    if not (_same(*frequencies) or all((each == 1).all() for each in frequencies)):
        return "their frequencies differ. Give each the same rows, with the same frequencies."
    if not (a.model.outcomes and b.model.outcomes):
        return None
    first, second = _data_sets(a), _data_sets(b)
    if list(first) != list(second):
        return "they are not joint fits of the same parts, in the same order."
    return next(filter(None, (_difference_of_outcomes(*first[part], *second[part]) for part in first)), None)


def _data_sets(fit: Fit) -> dict[str, tuple[Model, Data]]:
    if parts := fit.model.parts:
        return {name: (model, fit._data.part(name)) for name, model in parts.models.items()}
    return {"": (fit.model, fit._data)}


def _difference_of_outcomes(a: Model, own: Data, b: Model, theirs: Data) -> str | None:
    if len(a.outcomes) != len(b.outcomes) or _scheme(a) != _scheme(b):
        return "they are not censored or binned in the same way."
    for one, other in zip(a.outcomes, b.outcomes, strict=True):
        if not _same(_as_written(a, own, one), _as_written(b, theirs, other)):
            names = dict.fromkeys([repr(a.column_names[one]), repr(b.column_names[other])])
            return (
                f"the values of {listing(names)} differ. Give each the same rows in the same order. In place "
                "of a transformed response such as log(y), use a model of y itself, such as the lognormal."
            )
    return None


def _scheme(model: Model) -> Any:
    return model.observation and (type(model.observation), getattr(model.observation, "side", None))


def _as_written(model: Model, data: Data, argument: str) -> np.ndarray:
    """Two models may number the same levels differently."""
    numbers, coding = data.columns[argument], coding_of(model, argument)
    return np.asarray(coding.written(numbers)) if coding.labels and numbers.ndim == 1 else numbers


def _same(a: Any, b: Any) -> bool:
    a, b = np.squeeze(a), np.squeeze(b)
    if a.shape == b.shape and {a.dtype.kind, b.dtype.kind} <= set("biuf"):
        return np.allclose(a, b, rtol=4e-16, atol=0, equal_nan=True)
    return np.array_equal(a, b)
