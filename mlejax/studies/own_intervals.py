"""A user's own interval function, called on each replicate."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlejax.errors import ModelError, listing, suggestion
from mlejax.modelling.layout import ByName
from mlejax.modelling.signature import Signature
from mlejax.resampling.fits import Fits
from mlejax.solving.solution import Outcome

_EXTRAS = ("estimates", "se", "seed")


def read_signature(label: str, function: Callable[..., Any]) -> Signature:
    signature = Signature.of(function, f"The interval function {label!r}", ("data", "level"))
    if strays := [name for name in signature.required if name not in _EXTRAS]:
        raise ModelError(
            f"The interval function {label!r} asks for {strays[0]!r}, which it cannot be given. After data "
            f"and level it may take {listing(_EXTRAS)}.{suggestion(strays[0], _EXTRAS)}"
        )
    return signature


@dataclass(frozen=True)
class OwnIntervals:
    """One function on one batch."""

    label: str
    function: Callable[..., Any]
    fits: Fits
    derived: Sequence[str]

    def limits(self, level: float, indices: range) -> tuple[np.ndarray, np.ndarray]:
        """By side, quantity and replicate, with the count of the replicates that gave each quantity."""
        signature, (names, places) = read_signature(self.label, self.function), self._places()
        limits, offered = np.full((2, len(names), len(indices)), np.nan), np.zeros(len(names))
        for row in np.flatnonzero(self.fits.inference.solution.outcome != Outcome.BAD_START).tolist():
            extras = {
                name: self._extra(name, row, places) for name in signature.select(dict.fromkeys(_EXTRAS))
            }
            try:
                returned = self.function(self.fits.data_set(row).written(self.fits.model), level, **extras)
                given = self._read(returned, places)
            except Exception as error:
                error.add_note(
                    f"This came from the interval function {self.label!r}, on replicate {indices[row]}."
                )
                raise
            for position, pair in given.items():
                limits[:, position, row] = pair
                offered[position] += 1
        return limits, offered

    def _places(self) -> tuple[list[str], dict[str, np.ndarray]]:
        """The quantities, and their positions under each name, in its shape. What is not studied has -1."""
        quantities = self.fits.inference.quantities
        names, first = quantities.names(list(self.derived)), len(quantities.layout.names)
        places = {name: np.array(position) for position, name in enumerate(names)}
        for name, domain in self.fits.model.params.items():
            whole = np.full(domain.shape, -1)
            for index, label in domain.entries(name).items():
                whole[index] = places.setdefault(label, np.array(-1))
            places[name] = whole
        for name, program in zip(self.derived, quantities.derived, strict=True):
            shape = program.result_types.shape
            places[name] = first + np.arange(np.prod(shape, dtype=int)).reshape(shape)
            first += places[name].size
        return names, places

    def _extra(self, name: str, row: int, places: Mapping[str, np.ndarray]) -> Any:
        if name == "seed":
            return self.fits.seed(row)
        inference = self.fits.inference
        problem, (value, se, _) = inference.fitter.problem, inference.estimates
        numbers = (se if name == "se" else value)[row] * (1 if inference.solution.is_summit[row] else np.nan)
        rest = {
            key: np.asarray(held) * (np.nan if name == "se" else 1) for key, held in problem.fixed.items()
        }
        values = problem.layout.with_scalars(rest, numbers) | {
            key: numbers[places[key]] for key in self.derived
        }
        return ByName(self.fits.model.params, {key: np.asarray(x)[()] for key, x in values.items()})

    def _read(self, returned: Any, places: Mapping[str, np.ndarray]) -> dict[int, np.ndarray]:
        if not hasattr(returned, "items"):
            raise ModelError(
                f'An interval function must return a mapping such as {{"{next(iter(places))}": (lower, '
                f"upper)}}, not {returned!r}. For no interval, give NaN limits."
            )
        given: dict[int, np.ndarray] = {}
        for name, limits in returned.items():
            if name not in places:
                raise ModelError(
                    f"There is an interval for {name!r}, but the study has {listing(places, 12)}."
                    + (suggestion(name, places) or " Define it in derived=.")
                )
            is_laid_out = (
                isinstance(returned, ByName) or isinstance(limits, tuple) or hasattr(limits, "endings")
            )
            if places[name].shape[:1] == (2,) and not is_laid_out:
                raise ModelError(
                    f"The limits for the two entries of {name} could be read by rows or by columns. Give the "
                    "tuple (lower, upper), or each entry by its name. For an array from confint, that is "
                    "tuple(limits.T)."
                )
            pairs = _pairs(name, limits, places[name].shape)
            given |= dict(zip(places[name].ravel().tolist(), pairs.reshape(-1, 2), strict=True))
        given.pop(-1, None)
        return given


def _pairs(name: str, limits: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A tuple is (lower, upper). Anything else has the two on its last axis, as in `confint`."""
    try:
        pairs = np.stack(np.broadcast_arrays(*limits), axis=-1) if isinstance(limits, tuple) else limits
        pairs = np.asarray(pairs, float)
    except (TypeError, ValueError):
        pairs = np.zeros(0)
    if pairs.shape != (*shape, 2):
        each = f", each of the shape {shape}" if shape else ""
        raise ModelError(f"The interval for {name} must be (lower, upper){each}, not {limits!r}.")
    if (pairs[..., 0] > pairs[..., 1]).any():
        raise ModelError(f"The interval for {name} has its lower limit above its upper one: {limits!r}.")
    return pairs
