"""The derivation that users hold: each item is worked out when first asked for, under a time limit."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, count
from numbers import Real
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import sympy

from mlejax.display.report import frame
from mlejax.errors import ModelError, listing, suggestion
from mlejax.modelling.domains import Domain
from mlejax.modelling.layout import label
from mlejax.symbolic.deadline import within
from mlejax.symbolic.derivation import derivatives, layout
from mlejax.symbolic.derivation.estimate import estimate
from mlejax.symbolic.derivation.expectation import measure
from mlejax.symbolic.derivation.information import information
from mlejax.symbolic.derivation.row import NotFound, Row, is_bounded, switches
from mlejax.symbolic.derivation.statistics import Factorisation, factorise
from mlejax.symbolic.derivation.tidying import tidy
from mlejax.symbolic.formula import Formula

if TYPE_CHECKING:
    import pandas as pd

Matrix = sympy.ImmutableMatrix

_TITLES = {
    "log_density": "Log-density of one observation",
    "score": "Score",
    "hessian": "Hessian",
    "information": "Expected Fisher information of one observation",
    "sufficient_statistics": "Sufficient statistics",
    "estimate": "Maximum-likelihood estimate",
}
_QUICKEST_FIRST = ("score", "hessian", "sufficient_statistics", "estimate", "information")


class Derivation:
    """A model's likelihood theory, as sympy objects in the user's symbols.

    Each item has been checked numerically. One that was not found is None, and `why_not` says why. An item
    takes at most `seconds`, and printing them all takes at most twice that.
    """

    def __init__(self, formula: Formula, seconds: float = 5, constants: tuple[str, ...] = ()) -> None:
        if isinstance(seconds, bool) or not isinstance(seconds, Real) or not 0 < float(seconds) < 1e6:
            raise ValueError(f"seconds must be a positive number under a million, not {seconds!r}.")
        self._formula, self._seconds, self._constants = formula, float(seconds), constants
        self._found: dict[str, Any] = {}
        self._reasons: dict[str, str] = {}
        self._steps: dict[str, Any] = {}  # work that several items share
        self._pages: list[layout.Section] = []
        self._symbols = {
            label(name, index): base[index] if index else base
            for name, base in formula.params.items()
            if isinstance(domain := formula.domains[name], Domain)
            for index in domain.indices
        }
        taken = {*formula.params, *formula.data, *(s.name for s in formula.log_density.atoms(sympy.Symbol))}
        self._index, self._count = _unused("ijk", taken), _unused("nNm", taken)

    @property
    def names(self) -> tuple[str, ...]:
        """The scalar parameters, in the order of the matrices."""
        return tuple(self._symbols)

    @property
    def index(self) -> sympy.Symbol:
        """The symbol that runs over the rows in a sum."""
        return self._index

    @property
    def count(self) -> sympy.Symbol:
        """The symbol for the number of rows."""
        return self._count

    @property
    def log_density(self) -> sympy.Expr:
        return self._formula.log_density

    @property
    def score(self) -> Matrix | None:
        """The gradient of one observation's log-density, as a column."""
        return self._item("score")

    @property
    def hessian(self) -> Matrix | None:
        return self._item("hessian")

    @property
    def information(self) -> Matrix | None:
        """The expected Fisher information of one observation, given its covariates."""
        return self._item("information")

    @property
    def sufficient_statistics(self) -> tuple[sympy.Sum, ...] | None:
        """Sums over the rows that are sufficient, given the covariates."""
        return self._item("sufficient_statistics")

    @property
    def estimate(self) -> Mapping[str, sympy.Expr] | None:
        """The maximum for each name, for data that put it inside the domain."""
        return self._item("estimate")

    @property
    def why_not(self) -> Mapping[str, str]:
        """For each item that is None, the cause."""
        return _Reasons(self)

    def constant(self, *names: str) -> "Derivation":
        """The derivation when these data, such as a known sigma, are the same in every row."""
        choices = [name for name in self._formula.data if name != self._formula.response]
        for name in names:
            if name not in choices:
                raise ModelError(
                    f"{name!r} cannot be constant: the data other than the response are "
                    f"{listing(map(repr, choices)) or 'none'}.{suggestion(name, choices)}"
                )
        return Derivation(self._formula, self._seconds, tuple(dict.fromkeys([*self._constants, *names])))

    def latex(self) -> str:
        """An `aligned` environment of amsmath, to go in a displayed equation."""
        return layout.latex(self._sections())

    def to_frame(self) -> "pd.DataFrame":
        """A row for each item, with its value, or None and the cause."""
        self._derive_all()
        values = [getattr(self, item) for item in _TITLES]
        reasons = [self._reasons.get(item, "") for item in _TITLES]
        return frame({"item": list(_TITLES), "value": values, "why_not": reasons})

    def __repr__(self) -> str:
        return layout.text(self._sections())

    def _repr_latex_(self) -> str:
        return f"$$\n{self.latex()}\n$$"

    # Deriving

    def _item(self, item: str, end: float = math.inf) -> Any:
        if item not in self._found:
            seconds = max(0, min(self._seconds, end - time.monotonic()))
            value = None
            try:
                value = getattr(self, f"_derive_{item}")(time.monotonic() + seconds)
            except NotFound as reason:
                self._reasons[item] = str(reason)
            except TimeoutError:
                self._reasons[item] = f"None was found in {seconds:.3g} s. A larger seconds= allows longer."
            except Exception as error:  # sympy fails in many ways on what it cannot do
                self._reasons[item] = f"None was found: the derivation stopped with {type(error).__name__}."
            self._found[item] = value
        return self._found[item]

    def _derive_all(self) -> float:
        """Returns when the time for the whole runs out."""
        end = time.monotonic() + 2 * self._seconds
        for item in _QUICKEST_FIRST:
            self._item(item, end)
        return end

    def _step(self, name: str, end: float, work: Callable[[], Any]) -> Any:
        if name not in self._steps:
            self._steps[name] = _until(end, work)
        return self._steps[name]

    def _row(self, end: float) -> Row:
        return self._step("row", end, lambda: Row(self._formula))

    def _raw_score(self, end: float) -> Matrix:
        row = self._row(end)
        return self._step("score", end, lambda: derivatives.score(row))

    def _raw_hessian(self, end: float) -> Matrix:
        row, score = self._row(end), self._raw_score(end)
        return self._step("hessian", end, lambda: derivatives.hessian(row, score))

    def _parts(self, end: float) -> Factorisation:
        row = self._row(end)
        return self._step("parts", end, lambda: factorise(row, self._varying(row)))

    def _varying(self, row: Row) -> list[sympy.Symbol]:
        return [symbol for symbol, name in row.data.items() if name not in self._constants]

    def _derive_score(self, end: float) -> Matrix:
        row = self._row(end)
        return _finished(row, [row.density], self._raw_score(end), end)

    def _derive_hessian(self, end: float) -> Matrix:
        return _finished(self._row(end), list(self._raw_score(end)), self._raw_hessian(end), end)

    def _derive_information(self, end: float) -> Matrix:
        row, score, hessian = self._row(end), self._raw_score(end), self._raw_hessian(end)
        return _until(end, lambda: row.restore(information(row, score, hessian)))

    def _derive_sufficient_statistics(self, end: float) -> tuple[sympy.Sum, ...]:
        row = self._row(end)
        functions = list(self._parts(end).statistics)
        of_response = [function for function in functions if function.has(*row.responses)]
        if of_response != functions:
            # Sums of covariates are known. But a column may be random too, as a censoring indicator is,
            # so they are left out only if the formula is a density of the response alone.
            with suppress(NotFound, TimeoutError):
                score = self._raw_score(end)
                _until(_halfway(end), lambda: measure(row, score))
                functions = of_response
        return tuple(self._summed(row, function) for function in functions)

    def _derive_estimate(self, end: float) -> Mapping[str, sympy.Expr]:
        row = self._row(end)
        try:
            parts = self._parts(end)
        except NotFound as reason:
            raise NotFound(f"None was found, for want of sufficient statistics. {reason}") from None

        def work() -> Mapping[str, sympy.Expr]:
            found = estimate(row, parts, self._varying(row))
            sums = {symbol: self._summed(row, function) for symbol, function in found.sums.items()}
            values = (value.xreplace(row.originals | sums) for value in found.values.values())
            return MappingProxyType(dict(zip(self.names, values, strict=True)))

        return _until(end, work)

    def _summed(self, row: Row, function: sympy.Expr) -> sympy.Expr:
        if function == 1:
            return self._count
        of_row = {}
        for symbol in self._varying(row):
            entry = row.originals[symbol]
            name, within_row = (entry.base.label, entry.indices) if entry.is_Indexed else (entry, ())
            of_row[symbol] = sympy.IndexedBase(name)[(self._index, *within_row)]
        return sympy.Sum(function.xreplace(row.originals | of_row), (self._index, 1, self._count))

    # Showing

    def _sections(self) -> list[layout.Section]:
        if not self._pages:
            end = self._derive_all()
            sections = [self._section(item, title) for item, title in _TITLES.items()]
            self._pages = sections + self._if_constant(min(end, time.monotonic() + self._seconds / 5))
        return self._pages

    def _section(self, item: str, title: str) -> layout.Section:
        value, symbols = getattr(self, item), list(self._symbols.values())
        if value is None:
            return layout.Section(item, title, [], [self._reasons[item]])
        entries: list[layout.Entry]
        match item:
            case "log_density":
                entries = [((), value)]
            case "sufficient_statistics":
                entries = [((), total) for total in value]
            case "score" | "estimate":
                values = value if item == "score" else value.values()
                entries = [((symbol,), entry) for symbol, entry in zip(symbols, values, strict=True)]
            case _:
                pairs = [(j, k) for j in range(len(symbols)) for k in range(j, len(symbols))]
                entries = [((symbols[j], symbols[k]), value[j, k]) for j, k in pairs]
        return layout.Section(item, title, entries, self._notes(item))

    def _notes(self, item: str) -> list[str]:
        if item == "log_density":
            return []
        row, notes = self._steps["row"], []
        if item in ("score", "hessian"):
            if any(switch.has(*row.params) for switch in switches(row.density)):
                notes.append("This holds away from the kinks and jumps of the log-density.")
            if row.ties:
                notes.append("The weights of a simplex are varied one at a time, without their constraint.")
        if item in ("information", "sufficient_statistics") and row.covariates:
            covariates = dict.fromkeys(row.data[symbol] for symbol in row.covariates)
            notes.append(f"This takes {listing(covariates)} as known.")
        if item == "estimate" and any(is_bounded(domain) for domain, _ in row.blocks):
            notes.append("This holds for data that put it inside the parameters' domain.")
        return notes

    def _if_constant(self, end: float) -> list[layout.Section]:
        """A formula cannot tell a covariate from a known constant, so the estimate is shown for both."""
        columns = self._formula.data
        others = [name for name in columns if name not in (self._formula.response, *self._constants)]
        if len(others) not in (1, 2) or not all(columns[name].is_Symbol for name in others):
            return []
        simpler = self.constant(*others)
        if simpler._item("estimate", end) in (None, self.estimate):
            return []
        return [simpler._section("estimate", f"Estimate, with {listing(others)} the same in every row")]


class _Reasons(Mapping[str, str]):
    """Looking up one item derives only that one."""

    def __init__(self, derivation: Derivation) -> None:
        self._derivation = derivation

    def __getitem__(self, item: str) -> str:
        if item in _QUICKEST_FIRST:
            self._derivation._item(item)
        return self._derivation._reasons[item]

    def __iter__(self) -> Iterator[str]:
        self._derivation._derive_all()
        return (item for item in _TITLES if item in self._derivation._reasons)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return repr(dict(self))


def _until(end: float, work: Callable[[], Any]) -> Any:
    return within(end - time.monotonic(), work)


def _halfway(end: float) -> float:
    return (time.monotonic() + end) / 2


def _finished(row: Row, functions: list[sympy.Expr], slopes: Matrix, end: float) -> Matrix:
    """Derivatives tidied as far as time allows, checked, and in the user's symbols."""
    tidied: dict[sympy.Expr, sympy.Expr] = {}

    def tidy_each() -> None:
        for entry in dict.fromkeys(slopes):
            tidied[entry] = tidy(entry, row)

    with suppress(TimeoutError):
        _until(_halfway(_halfway(end)), tidy_each)
    result = Matrix(*slopes.shape, [tidied.get(entry, entry) for entry in slopes])
    _until(end, lambda: derivatives.check(row, functions, result))
    return _until(end, lambda: row.restore(result))


def _unused(letters: str, taken: set[str]) -> sympy.Symbol:
    names = chain(letters, (f"{letters[0]}{number}" for number in count(1)))
    return sympy.Symbol(next(name for name in names if name not in taken))
