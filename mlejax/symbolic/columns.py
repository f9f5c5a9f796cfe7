"""The data of a formula: which column is the response, and what each is known to be."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import sympy
from sympy import Expr, Indexed, IndexedBase, Symbol

from mlejax.errors import ModelError, listing
from mlejax.modelling.domains import Integers, Interval, integers
from mlejax.modelling.model import ColumnRule
from mlejax.symbolic.bounds import Bounds
from mlejax.symbolic.parameters import assumed_domain
from mlejax.symbolic.trees import variables


@dataclass(frozen=True)
class Columns:
    log_density: Expr  # canonical
    symbols: Mapping[str, Symbol | IndexedBase]  # the user's
    counts: frozenset[str]
    response: str | None

    @classmethod
    def of(
        cls,
        as_given: Expr,
        log_density: Expr,
        symbols: Mapping[str, Any],
        response: str | None,
        is_drawn: bool,
    ) -> "Columns":
        counted = (node.args[-1] for node in as_given.atoms(sympy.factorial, sympy.binomial))
        counts = frozenset(k.base.name if k.is_Indexed else k.name for k in counted if k.is_symbol) & set(
            symbols
        )
        evident = (min(names) for names in (symbols, counts, {"y"} & set(symbols)) if len(names) == 1)
        response, names = response or next(evident, None), listing(map(repr, sorted(symbols)), 12)
        if response is None and symbols and is_drawn:
            raise ModelError(f"Say which of {names} is random, with response=.")
        if response is not None and response not in symbols:
            raise ModelError(
                f"response={response!r} is not among the formula's data, which are {names or 'none'}."
            )
        return cls(log_density, symbols, counts, response)

    @property
    def names(self) -> list[str]:
        """Where the response is not known, starts are guessed from the first."""
        return sorted(self.symbols, key=lambda name: (name != self.response, name != "x", name))

    def implied_support(self) -> Interval | Integers | None:
        if self.response is None or not self.symbols[self.response].is_Symbol:
            return None
        rule = self._rule(self.response)
        # A response under a gamma function is most likely a count, whatever its symbol was declared to be.
        gammas = self.log_density.atoms(sympy.gamma, sympy.loggamma)
        is_doubtful = any(Symbol(self.response) in variables(gamma) for gamma in gammas)
        return rule.domain if rule and (isinstance(rule.domain, Integers) or not is_doubtful) else None

    def rules(self, support: Any) -> dict[str, ColumnRule]:
        """The support takes the place of the response's."""
        names = (name for name in self.symbols if name != self.response or not support)
        rules = {name: rule for name in names if (rule := self._rule(name))}
        is_from_zero = isinstance(support, Interval) and support.lower == 0
        if self.response and is_from_zero and self.symbols[self.response].is_positive:
            reason = (
                f"{self.response} was declared positive, so sympy has dropped any case of the formula for 0. "
                "Declare it nonnegative."
            )
            rules[self.response] = ColumnRule(support, reason, excludes_zero=True)
        return rules

    def _rule(self, name: str) -> ColumnRule | None:
        domain = assumed_domain(self.symbols[name])
        whole = domain if isinstance(domain, Integers) else integers(None)
        indices = [index for entry in self.log_density.atoms(Indexed) for index in entry.indices]
        if name in self.counts or Symbol(name) in indices:
            whole = replace(whole, lower=max(whole.lower, 0.0))
            use = "a count" if name in self.counts else "an index"
            return ColumnRule(whole, f"The formula uses {name} as {use}, which must be in {whole}.")
        ends = [
            end
            for total in self.log_density.atoms(sympy.Sum)
            for limits in total.limits
            for end in limits[1:]
        ]
        if any(Symbol(name) in variables(part) and not part.atoms(sympy.Function) for part in indices + ends):
            return ColumnRule(
                whole, f"The formula uses {name} in an index or a limit, so it must be in {whole}."
            )
        reason = f"The assumptions of the symbol {name} put it in {domain}."
        return ColumnRule(domain, reason) if domain else None


def check_indices_are_whole(log_density: Expr, bounds: Bounds, params: frozenset[Symbol]) -> None:
    for entry in sympy.ordered(log_density.atoms(Indexed)):
        if not all(bounds.is_whole(index) and params.isdisjoint(variables(index)) for index in entry.indices):
            raise ModelError(
                f"The formula has {entry}, but an index must be a whole number that the data settle. A "
                "function's argument goes in round brackets."
            )
