"""Which symbols of a canonical formula are parameters, which is the response, and what their domains are."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import sympy
from sympy import Expr, Indexed, IndexedBase, Symbol

from mlejax.errors import ModelError, listing, suggestion
from mlejax.modelling.domains import Covariance, Domain, Integers, Interval, integers, real
from mlejax.symbolic.trees import variables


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
    pairs = params.items() if isinstance(params, Mapping) else ((key, None) for key in params)
    return {
        name_of(key, "params"): key if domain is None and not isinstance(key, str) else domain
        for key, domain in pairs
    }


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
            raise ModelError(
                f"The parameter {name!r} is not in the formula, whose symbols are "
                f"{listing(map(repr, symbols), 12) or 'none'}.{suggestion(name, symbols)}"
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
    return formula.xreplace(mirrored)


def counts_in(formula: Expr) -> set[str]:
    """The symbols that the formula takes a factorial of, or chooses that many of."""
    nodes = formula.atoms(sympy.factorial, sympy.binomial)
    return {node.args[-1].name for node in nodes if node.args[-1].is_Symbol}


def data_domains(
    formula: Expr, symbols: Mapping[str, Any], counts: set[str]
) -> dict[str, Interval | Integers]:
    """What the data are known to be, from their assumptions and from their use as a count or an index."""
    indices = [index for entry in formula.atoms(Indexed) for index in entry.indices]
    domains = {}
    for name, symbol in symbols.items():
        domain = assumed_domain(symbol)
        if not isinstance(domain, Integers):
            if name in counts or Symbol(name) in indices:
                domain = integers()
            elif any(Symbol(name) in variables(index) for index in indices):
                domain = integers(None)
        if domain is not None:
            domains[name] = domain
    return domains


def evident_response(formula: Expr, data: list[str], counts: set[str]) -> str | None:
    """The only data symbol, or the only count, or the one that has a response's usual name."""
    for candidates in (set(data), counts & set(data), {"y"} & set(data), {"x"} & set(data)):
        if len(candidates) == 1:
            return candidates.pop()
    return None
