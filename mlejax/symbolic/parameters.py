"""The parameters of a canonical formula, with their domains and shapes."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sympy import Expr, Indexed, IndexedBase, Symbol

from mlejax.errors import ModelError, listing, suggestion
from mlejax.modelling.domains import Covariance, Domain, Integers, Interval, real
from mlejax.symbolic.text import CONSTANTS
from mlejax.symbolic.trees import replaced


def name_of(key: Any, role: str) -> str:
    if isinstance(key, Symbol | IndexedBase | str):
        return key if isinstance(key, str) else key.name
    raise ModelError(f"{role} takes names, Symbols and whole IndexedBases, not {key!r}.")


def read_params(params: Any) -> dict[str, Any]:
    """Each parameter's domain, or the symbol whose assumptions stand for it, or None."""
    if isinstance(params, str | Symbol | IndexedBase):
        params = [params]
    if not isinstance(params, Iterable) or isinstance(params, set | frozenset):
        raise ModelError(
            'params must list the parameters in order, or map each to its domain: {"sigma": ml.positive()}.'
        )
    given = {}
    for key, domain in params.items() if isinstance(params, Mapping) else ((key, None) for key in params):
        if (name := name_of(key, "params")) in given:
            raise ModelError(f"params names {name!r} twice. Symbols are told apart by their names alone.")
        given[name] = key if domain is None and not isinstance(key, str) else domain
    return given


def assumed_domain(symbol: Symbol | IndexedBase) -> Interval | Integers | None:
    facts = symbol.assumptions0
    lower = 0.0 if facts.get("nonnegative") else -math.inf
    upper = 0.0 if facts.get("nonpositive") else math.inf
    if facts.get("integer"):
        return Integers(lower + bool(facts.get("positive")), upper - bool(facts.get("negative")))
    return Interval(lower, upper) if facts.get("real") else None


def param_domains(formula: Expr, given: Mapping[str, Any], symbols: Mapping[str, Any]) -> dict[str, Domain]:
    domains = {}
    for name, domain in given.items():
        if name not in symbols:
            hint = (
                f" In text, {name} is a constant: rename it, or write `{name}`." if name in CONSTANTS else ""
            )
            raise ModelError(
                f"The parameter {name!r} is not in the formula, whose symbols are "
                f"{listing(map(repr, symbols), 12) or 'none'}.{hint or suggestion(name, symbols)}"
            )
        entries = [entry.indices for entry in formula.atoms(Indexed) if entry.base.name == name]
        if domain is None or isinstance(domain, Symbol | IndexedBase):
            assumed = (
                assumed_domain(symbols[name]) or (domain is not None and assumed_domain(domain)) or real()
            )
            if isinstance(assumed, Integers):
                raise ModelError(f"{name} is declared an integer, but a parameter must be continuous.")
            domain = replace(assumed, shape=_shape(name, symbols[name], entries))
        if isinstance(domain, Domain):
            _check_entries(name, domain, entries)
        domains[name] = domain
    return domains


def _shape(name: str, symbol: Symbol | IndexedBase, entries: list[tuple[Expr, ...]]) -> tuple[int, ...]:
    declared = getattr(symbol, "shape", None)
    if declared and all(length.is_Integer for length in declared):
        return tuple(map(int, declared))
    if not all(index.is_Integer for indices in entries for index in indices):
        raise ModelError(
            f'The length of {name} is not known. Give it a domain, as in {{"{name}": ml.real(3)}}.'
        )
    return tuple(int(max(indices)) + 1 for indices in zip(*entries, strict=False))


def _check_entries(name: str, domain: Domain, entries: list[tuple[Expr, ...]]) -> None:
    for indices in entries or [()]:
        written = f"{name}[{', '.join(map(str, indices))}]" if indices else name
        if len(indices) != len(domain.shape):
            raise ModelError(
                f"The formula has {written}, but the domain {domain} has the shape {domain.shape}. Each axis "
                "needs one index."
            )
        if any(
            i.is_number and not (i.is_Integer and 0 <= i < n)
            for i, n in zip(indices, domain.shape, strict=True)
        ):
            raise ModelError(f"The formula has {written}, which {domain} lacks. Indices count from 0.")
    if entries and all(index.is_Integer for indices in entries for index in indices) and np.min(entries) > 0:
        raise ModelError(f"The formula never uses the first entry of {name}. Indices count from 0.")


def with_lower_triangles(formula: Expr, domains: Mapping[str, Domain]) -> Expr:
    """An entry of a covariance matrix and its mirror image are one scalar."""
    mirrored = {
        entry: entry.base[entry.indices[::-1]]
        for entry in formula.atoms(Indexed)
        if isinstance(domains.get(entry.base.name), Covariance)
        and (entry.indices[1] - entry.indices[0]).is_positive
    }
    return replaced(formula, mirrored) if mirrored else formula
