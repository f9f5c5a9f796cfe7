"""A formula restated in symbols of our own, which carry what the domains say and nothing of users' names."""

import copy
from collections.abc import Iterable

import sympy

from mlejax.modelling.domains import Domain, Integers, Interval, Simplex
from mlejax.symbolic.formula import Formula

MOVING_SUPPORT = "the support moves with a parameter"
_TESTS = (sympy.Rel, sympy.Heaviside, sympy.sign, sympy.KroneckerDelta)
_IMPOSSIBLE = (-sympy.oo, sympy.zoo, sympy.nan)


class NotFound(Exception):
    """An item cannot be given. The message is the sentence that the user reads."""


class Row:
    """One observation's log-density, with a scalar symbol for each entry of a parameter or of the data."""

    def __init__(self, formula: Formula) -> None:
        self.originals: dict[sympy.Symbol, sympy.Expr] = {}
        self.known: dict[sympy.Symbol, float] = {}  # numbers with no short exact form
        density = formula.log_density.replace(
            lambda node: isinstance(node, sympy.Sum | sympy.Integral), self._with_own_variables
        )
        density, levels = _by_level(density, formula)
        tested = {entry for test in density.atoms(*_TESTS) for entry in test.free_symbols}
        logged = _logged(density) - tested

        self.blocks: list[tuple[Domain, list[sympy.Symbol]]] = []
        for name, base in formula.params.items():
            domain = formula.domains[name]
            assert isinstance(domain, Domain)
            symbols = []
            for index in domain.indices:
                entry = base[index] if index else base
                symbols.append(self._own(entry, entry in logged or domain.bounds(index)[0] >= 0))
            self.blocks.append((domain, symbols))
        self.params = [symbol for _, symbols in self.blocks for symbol in symbols]

        self.data: dict[sympy.Symbol, str] = {}  # the column that each belongs to
        self.domains: dict[sympy.Symbol, Interval | Integers] = {}
        for name, base in formula.data.items():
            given = formula.domains.get(name)
            for entry in _entries(base, density):
                scalar = given if isinstance(given, Interval | Integers) else None
                if entry in levels:
                    scalar = Integers(levels[entry][0], levels[entry][-1])
                # A row may lie at the end of its support, which matters only where the formula asks.
                is_positive = isinstance(scalar, Interval) and scalar.lower >= 0 and entry not in tested
                symbol = self._own(entry, is_positive or entry in logged)
                self.data[symbol] = name
                if scalar:
                    self.domains[symbol] = scalar
        # With no response named, any column may be random.
        self.responses = [s for s, name in self.data.items() if formula.response in (name, None)]
        self.covariates = [symbol for symbol in self.data if symbol not in self.responses]

        own = {self.originals[symbol]: symbol for symbol in [*self.params, *self.data]}
        self.levels = {own[column]: codes for column, codes in levels.items()}  # of the columns that index
        self.density = density.xreplace(own | {x: self._exact(x) for x in density.atoms(sympy.Float)})
        self.body, conditions = _inside_support(self.density)  # the body holds where the density is not 0
        self.support_moves = any(test.has(*self.params) and test.has(*self.data) for test in conditions)
        self.ties = {
            symbols[-1]: 1 - sympy.Add(*symbols[:-1])
            for domain, symbols in self.blocks
            if isinstance(domain, Simplex)
        }
        self.free = [symbol for symbol in self.params if symbol not in self.ties]

    def restore(self, expression: sympy.Expr) -> sympy.Expr:
        """The same in the user's symbols."""
        return expression.xreplace(self.originals)

    def alone(self, parameter: sympy.Symbol) -> "Row":
        """The same with one scalar parameter, and the others taken as covariates."""
        row, others = copy.copy(self), [symbol for symbol in self.params if symbol != parameter]
        row.blocks = [block for block in self.blocks if parameter in block[1]]
        row.params, row.free = [parameter], [parameter]
        row.data, row.covariates = self.data | dict.fromkeys(others, ""), [*self.covariates, *others]
        return row

    def _own(self, original: sympy.Expr, is_positive: bool) -> sympy.Symbol:
        # Never an integer, for then sympy turns loggamma into log(gamma), which overflows.
        name = f"v{len(self.originals):04}"
        symbol = sympy.Dummy(name, positive=True) if is_positive else sympy.Dummy(name, real=True)
        self.originals[symbol] = original
        return symbol

    def _exact(self, number: sympy.Float) -> sympy.Expr:
        """Floats do not cancel, so 0.5 becomes 1/2 and a long one becomes a symbol."""
        short = f"{float(number):.5g}"
        if float(short) == float(number) and (number == 0 or 1e-9 < abs(number) < 1e9):
            return sympy.Rational(short)
        symbol = self._own(abs(number), True)
        self.known[symbol] = abs(float(number))
        return symbol if number > 0 else -symbol

    def _with_own_variables(self, total: sympy.Sum | sympy.Integral) -> sympy.Expr:
        """The variable of a normalising integral often has the response's name."""
        own = {variable: self._own(variable, False) for variable in total.variables}
        limits = [(own[variable], *ends) for variable, *ends in total.limits]
        return total.func(total.function.xreplace(own), *limits)


def switches(expression: sympy.Expr) -> list[sympy.Expr]:
    """Expressions at whose zeros the formula may have a kink or a jump."""
    found = [test.lhs - test.rhs for test in expression.atoms(sympy.Rel)]
    found += [node.args[1] - node.args[0] for node in expression.atoms(sympy.KroneckerDelta)]
    found += [node.args[0] for node in expression.atoms(sympy.Abs, sympy.sign, sympy.Heaviside)]
    for node in expression.atoms(sympy.Min, sympy.Max):
        found += [first - second for k, first in enumerate(node.args) for second in node.args[:k]]
    found += [sympy.sin(sympy.pi * node.args[0]) for node in expression.atoms(sympy.floor, sympy.ceiling)]
    return found


def _entries(base: sympy.Symbol | sympy.IndexedBase, density: sympy.Expr) -> Iterable[sympy.Expr]:
    if not isinstance(base, sympy.IndexedBase):
        return [base]
    entries = (entry for entry in density.atoms(sympy.Indexed) if entry.base == base)
    return sorted(entries, key=lambda entry: entry.indices)


def _by_level(density: sympy.Expr, formula: Formula) -> tuple[sympy.Expr, dict[sympy.Expr, range]]:
    """Writes a term in mu[group] as a sum over the groups, each times its indicator."""
    shapes = {base: getattr(formula.domains[name], "shape", ()) for name, base in formula.params.items()}
    levels: dict[sympy.Expr, range] = {}
    for entry in sympy.ordered(density.atoms(sympy.Indexed)):
        for axis, index in enumerate(entry.indices):
            if index.is_Integer:
                continue
            offset, column = index.as_coeff_Add()
            if entry.base not in shapes or not (column.is_Symbol and offset.is_Integer):
                raise NotFound("An index must be a whole number, or a column that indexes a parameter.")
            codes = range(-int(offset), shapes[entry.base][axis] - int(offset))
            levels[column] = min(codes, levels.get(column, codes), key=len)
    for column, codes in levels.items():
        terms = []
        for term in sympy.Add.make_args(density):
            if any(entry.has(column) for entry in term.atoms(sympy.Indexed)):
                cases = {code: term.xreplace({column: sympy.Integer(code)}) for code in codes}
                terms += [sympy.KroneckerDelta(column, code) * case for code, case in cases.items()]
            else:
                terms.append(term)
        density = sympy.Add(*terms)
    return density, levels


def _logged(expression: sympy.Expr) -> set[sympy.Expr]:
    """Symbols that must be positive for the formula to have a value."""
    if isinstance(expression, sympy.Piecewise):
        return set()
    if isinstance(expression, sympy.log | sympy.loggamma):
        factor, rest = expression.args[0].as_independent(*expression.free_symbols, as_Add=False)
        if factor.is_positive and isinstance(rest, sympy.Symbol | sympy.Indexed):
            return {rest}
    return set().union(*map(_logged, expression.args))


def _inside_support(density: sympy.Expr) -> tuple[sympy.Expr, list[sympy.Basic]]:
    """The log-density without its branches of minus infinity, and the tests that lead to them."""
    conditions = []

    def possible(node: sympy.Expr) -> sympy.Expr:
        if isinstance(node, sympy.log):
            inner = node.args[0]
            if isinstance(inner, sympy.Heaviside):
                conditions.append(inner)
                return sympy.S.Zero
            if not isinstance(inner, sympy.Piecewise):
                return node
            branches = [(sympy.log(value), test) for value, test in inner.args]
        else:
            branches = list(node.args)
        kept = [(value, test) for value, test in branches if value not in _IMPOSSIBLE]
        if len(kept) in (0, len(branches)):
            return node
        conditions.extend(test for _, test in branches)
        return sympy.Piecewise(*kept[:-1], (kept[-1][0], True))

    return density.replace(lambda node: isinstance(node, sympy.log | sympy.Piecewise), possible), conditions
