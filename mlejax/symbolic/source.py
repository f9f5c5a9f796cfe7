"""What a model keeps of its formula, so that it can give a derivation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import sympy
from sympy import Expr, Symbol

from mlejax.modelling.domains import Domain, Integers, Interval
from mlejax.modelling.model import Model
from mlejax.symbolic.bounds import Bounds
from mlejax.symbolic.formula import Formula
from mlejax.symbolic.logs import Expansion
from mlejax.symbolic.pickling import KeptAsWritten
from mlejax.symbolic.trees import replaced, variables

if TYPE_CHECKING:
    from mlejax.symbolic.derivation import Derivation


@dataclass(frozen=True)
class Source(KeptAsWritten):
    log_density: Expr  # canonical
    symbols: Mapping[str, Symbol | sympy.IndexedBase]  # the user's
    domains: Mapping[str, Domain | Integers]

    def derivation(self, model: Model, seconds: float) -> "Derivation":
        from mlejax.symbolic.derivation import Derivation

        return Derivation(self.formula(model), seconds)

    def normalised(self, response: str) -> "Source":
        support, t = self.domains[response], sympy.Dummy("t")
        assert isinstance(support, Interval | Integers)
        kernel = sympy.exp(replaced(self.log_density, {Symbol(response): t}), evaluate=False)
        ends = (int(end) if float(end).is_integer() else end for end in (support.lower, support.upper))
        total = (sympy.Sum if isinstance(support, Integers) else sympy.Integral)(kernel, (t, *ends))
        return replace(self, log_density=self.log_density - sympy.log(total, evaluate=False))

    def formula(self, model: Model) -> Formula:
        # sympy would work out a huge factorial exactly, in a step that no time limit can stop.
        gammas = (g for g in self.log_density.atoms(sympy.gamma, sympy.loggamma) if not variables(g))
        rounded = self.log_density.xreplace({g: g.evalf(30) for g in gammas if g.args[0] > 100})
        expanded = Expansion(Bounds(self.domains))(rounded)
        # An index that was declared positive would lose its entry 0.
        indices = {str(index) for entry in expanded.atoms(sympy.Indexed) for index in entry.indices}
        symbols = {
            name: Symbol(name) if name in indices and symbol.is_positive else symbol
            for name, symbol in self.symbols.items()
        }
        own = {
            (Symbol(name) if symbol.is_Symbol else sympy.IndexedBase(Symbol(name))): symbol
            for name, symbol in symbols.items()
        }
        return Formula(
            expanded.xreplace(own),
            {name: symbols[name] for name in model.params},
            {name: symbols[name] for name in model.column_names},
            model.response,
            self.domains,
        )
