"""Whether several fits are to the same data, as they must be for their likelihoods to be compared."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mlejax.errors import DataError, ModelError, listing
from mlejax.fitting.result import Fit
from mlejax.modelling.data import FREQUENCIES, SAMPLING_WEIGHTS, coding_of
from mlejax.modelling.domains import Integers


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
    kinds = {name: fit.model.support for name, fit in fits.items() if fit.model.support is not None}
    counts = [name for name, support in kinds.items() if isinstance(support, Integers)]
    densities = [name for name in kinds if name not in counts and _has_exact_rows(fits[name])]
    if counts and densities:
        raise ModelError(
            f"The likelihood of {counts[0]} is a probability, and that of {densities[0]} a density, which "
            "depends on the response's units. To compare them, write the continuous model's "
            "probability of each count, with support=ml.integers()."
        )
    closed = [name for name, fit in fits.items() if not fit.model.outcomes]
    undeclared = [name for name in fits if name not in kinds and name not in closed]
    notes = [f"The data of {listing(closed)} are inside logpdf, and are taken to be the same as the others'."]
    notes *= bool(closed)
    if undeclared and others:
        notes.append(
            f"No support is declared for {listing(undeclared)}. So it is taken on trust that logpdf keeps "
            "all its constants, and that counts are not being compared with densities."
        )
    return notes


def _has_exact_rows(fit: Fit) -> bool:
    """Binned data have only probabilities."""
    return not (fit.model.observation and fit.model.observation.counts)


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
    if len(a.model.outcomes) != len(b.model.outcomes) or _scheme(a) != _scheme(b):
        return "they are not censored or binned in the same way."
    for one, other in zip(a.model.outcomes, b.model.outcomes, strict=True):
        if not _same(_as_written(a, one), _as_written(b, other)):
            names = dict.fromkeys([repr(a.model.column_names[one]), repr(b.model.column_names[other])])
            return (
                f"the values of {listing(names)} differ. Give each the same rows in the same order. In place "
                "of a transformed response such as log(y), use a model of y itself, such as the lognormal."
            )
    return None


def _scheme(fit: Fit) -> Any:
    observation = fit.model.observation
    return observation and (type(observation), getattr(observation, "side", None))


def _as_written(fit: Fit, argument: str) -> np.ndarray:
    """Two models may number the same levels differently."""
    numbers = fit._data.columns[argument]
    coding = coding_of(fit.model, argument)
    return np.asarray(coding.written(numbers)) if coding.labels and numbers.ndim == 1 else numbers


def _same(a: Any, b: Any) -> bool:
    a, b = np.squeeze(a), np.squeeze(b)
    if a.shape == b.shape and {a.dtype.kind, b.dtype.kind} <= set("biuf"):
        return np.allclose(a, b, rtol=4e-16, atol=0, equal_nan=True)
    return np.array_equal(a, b)
