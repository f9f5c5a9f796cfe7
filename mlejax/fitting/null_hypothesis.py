"""A null hypothesis, as users write it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.errors import ModelError, listing, suggestion
from mlejax.fitting.result import Fit
from mlejax.likelihood.conditions import Conditions
from mlejax.modelling.domains import Domain, Interval, Simplex
from mlejax.modelling.layout import Layout, Values, read_values

_ROLE = "The hypothesis"
_FORMS = 'values by name, as in {"shape": 1}, a function that returns equalities, or names of coefficients'


@dataclass(frozen=True)
class Hypothesis:
    values: np.ndarray  # for each of the fit's names, with NaN where it gives none
    functions: tuple[Callable[..., Any], ...]
    equalities: Conditions  # that the functions return
    layout: Layout
    fixed: Values  # of the fit
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, fit: Fit, given: Any) -> "Hypothesis":
        if not fit.names:
            raise ModelError("The fit holds every parameter fixed. To test a value, fit again without that.")
        blank = cls(np.full(len(fit.names), np.nan), (), Conditions(), fit._problem.layout, fit._fixed)
        if hasattr(given, "items") and len(given):
            return replace(blank, values=_read_mapping(fit, given))
        items = tuple(given) if isinstance(given, list | tuple | set | np.ndarray) else (given,)
        if items and all(isinstance(item, str) for item in items):
            zeros = {name: 0.0 for item in items for name in _coefficients(fit, item)}
            return replace(blank, values=_read_mapping(fit, zeros), notes=_marginality(fit, zeros))
        if not (items and all(map(callable, items))):
            raise ModelError(f"A hypothesis is {_FORMS}, not {given!r}.")
        try:
            equalities = Conditions.of(fit.model, items, None)
        except ModelError as error:
            raise ModelError(re.sub(r"constraints\[\d+\]", _ROLE, str(error))) from None
        if not equalities.is_equality.all():
            raise ModelError(
                "A hypothesis is made of equalities. For a one-sided test, give the inequality to ml.fit as "
                "constraints=, and test the value at its edge."
            )
        return replace(blank, functions=items, equalities=equalities)._as_values(fit._table.value)

    @property
    def is_given(self) -> np.ndarray:
        return ~np.isnan(self.values)

    def margins(self, scalars: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What is 0 under the hypothesis, and its Jacobian in the fit's names. There may be leading axes."""
        if not self.functions:
            margins, jacobian = (
                (scalars - self.values)[..., self.is_given],
                np.eye(len(self.values))[self.is_given],
            )
            return margins, np.broadcast_to(jacobian, (*scalars.shape[:-1], *jacobian.shape))
        sides, slopes = self._sides(scalars)
        return sides[..., 0, :] - sides[..., 1, :], slopes[..., 0, :, :] - slopes[..., 1, :, :]

    def __str__(self) -> str:
        if self.functions:
            count = len(self.equalities.is_equality)
            return "the given equality" if count == 1 else f"the {count} given equalities"
        pairs = zip(self.layout.names, self.values, strict=True)
        return listing(f"{name} = {value:.10g}" for name, value in pairs if not np.isnan(value))

    def _sides(self, scalars: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return jax.device_get(_sides(self.layout, self.equalities, self.fixed, scalars))

    def _as_values(self, estimates: np.ndarray) -> "Hypothesis":
        """Equalities that only set parameters to numbers, which may be ends of their domains."""
        point = np.nan_to_num(estimates, posinf=1e3, neginf=-1e3)
        (sides, slopes), (others, _) = self._sides(point), self._sides(1.01 * point + 0.01)
        values = self.values.copy()
        for k in range(sides.shape[1]):
            own = int(slopes[1, k].any())
            j, number = np.argmax(slopes[own, k]), sides[1 - own, k]
            is_bare = (sides[own, k], others[own, k]) == (point[j], 1.01 * point[j] + 0.01)
            if not (is_bare and others[1 - own, k] == number and np.isnan(values[j])):
                return self
            values[j] = number
        _require_inside(self.layout, values)
        return replace(self, values=values, functions=(), equalities=Conditions())


@partial(jax.jit, static_argnames="layout")
def _sides(
    layout: Layout, equalities: Conditions, fixed: Values, scalars: jax.Array
) -> tuple[jax.Array, ...]:
    def sides(scalars: jax.Array) -> jax.Array:
        return jnp.hstack(
            [each.sides(layout.with_scalars(fixed, scalars)) for each in equalities.constraints]
        )

    both = jnp.vectorize(lambda x: (sides(x), jax.jacfwd(sides)(x)), signature="(p)->(two,k),(two,k,p)")
    return both(scalars)


def _read_mapping(fit: Fit, given: Mapping[str, Any]) -> np.ndarray:
    """Unlike `fixed`, it may give an infinite end, or one entry of a simplex or a covariance matrix."""
    domains, layout, stand_in = fit.model.params, fit._problem.layout, np.finfo(float).max
    loose = {name: _loosened(domain) for name, domain in domains.items()}

    def finite(value: Any) -> Any:
        try:
            return np.clip(np.asarray(value, float), -stand_in, stand_in)
        except (TypeError, ValueError):
            return value

    values = read_values(loose, {key: finite(value) for key, value in given.items()}, _ROLE)
    for name, domain in domains.items():
        values[name] = value = np.where(abs(values[name]) == stand_in, values[name] * np.inf, values[name])
        entries = domain.entries(name).items()
        if held := [label for index, label in entries if not np.isnan(value + fit._fixed[name])[index]]:
            raise ModelError(f"The fit holds {listing(held)} fixed. To test a value, fit again without that.")
        if not isinstance(domain, Interval) and not np.isnan(value).all():
            if isinstance(domain, Simplex) and np.isnan(value).sum() == 1:
                values[name] = value = np.nan_to_num(value, nan=max(1 - np.nansum(value), 0))
            values[name] = np.fmax(value, value.T) if np.isnan(value).any() else value
            if not np.isnan(value).any():
                read_values(domains, {name: value}, _ROLE)
    scalars = np.concatenate([np.zeros(0), *layout.scalars(values)])
    _require_inside(layout, scalars)
    return scalars


def _loosened(domain: Domain) -> Interval:
    return Interval(
        -np.inf,
        np.inf,
        domain.shape,
        labels=domain.labels if len(domain.indices) == np.prod(domain.shape) else None,
    )


def _require_inside(layout: Layout, scalars: np.ndarray) -> None:
    for name, value, (lower, upper) in zip(layout.names, scalars, layout.bounds, strict=True):
        if value < lower or value > upper:
            raise ModelError(f"{_ROLE} gives {name} the value {value:g}, outside [{lower:g}, {upper:g}].")


def _coefficients(fit: Fit, text: str) -> list[str]:
    """The names that a formula's term stands for, or else the text itself."""
    terms = _terms(fit)
    if found := [name for name, known in terms.items() if _factors(text) in known]:
        return found
    if "[" in text or text in fit.model.params:
        return [text]
    known = list(dict.fromkeys(_without_levels(name) for name in fit.names))
    hint = suggestion(text, known) or suggestion(f"{next(iter(fit.model.params))}:{text}", known)
    raise ModelError(f"{_ROLE} names {text!r}, but the terms and parameters are {listing(known, 12)}.{hint}")


def _terms(fit: Fit) -> dict[str, list[tuple[str, ...]]]:
    """Each coefficient's term. That of a vector parameter is given with its entry, and without."""
    terms = {}
    for name, domain in fit.model.params.items():
        for entry in domain.entries(name).values() if domain.labels else ():
            parts = _without_levels(entry).split(":")
            forms = [parts, parts[:1] + parts[2:]][: len(domain.shape)]
            terms[entry] = [_factors(":".join(form)) for form in forms]
    return terms


def _marginality(fit: Fit, chosen: Mapping[str, float]) -> tuple[str, ...]:
    terms = _terms(fit)
    tested = [terms[name][-1] for name in chosen if name in terms]
    higher = {
        _without_levels(name): None
        for name, (*_, own) in terms.items()
        if name not in chosen and any(own[0] == term[0] and set(term) < set(own) for term in tested)
    }
    note = f"With {listing(higher)} in the model, this tests the effect where the other factors are at 0, or "
    return (note + "at their reference levels.",) * bool(higher)


def _without_levels(name: str) -> str:
    return re.sub(r"\[(?:[^\[\]]|\[[^\[\]]*\])*?\]+(?=:|$)", "", name)


def _factors(term: str) -> tuple[str, ...]:
    """The parameter, and then an interaction's factors in any order."""
    parameter, *factors = term.replace(" ", "").split(":")
    return parameter, *sorted(factors)
