"""The derivation that users hold: each item is worked out when first asked for, under a time limit."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain, count
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy
from sympy import ImmutableMatrix as Matrix

from mlejax.display.report import frame
from mlejax.errors import ModelError, listing, suggestion
from mlejax.modelling.domains import Domain, label, real
from mlejax.symbolic.derivation import pages
from mlejax.symbolic.derivation.pages import Entry, Section
from mlejax.symbolic.derivation.row import NotFound, switches
from mlejax.symbolic.derivation.tidying import size
from mlejax.symbolic.derivation.work import Work
from mlejax.symbolic.formula import Formula

if TYPE_CHECKING:
    import pandas as pd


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
        if (
            isinstance(seconds, bool)
            or not isinstance(seconds, int | float | np.number)
            or not 0 < seconds < 1e6
        ):
            raise ValueError(f"seconds must be a positive number under a million, not {seconds!r}.")
        self._formula, self._seconds, self._constants = formula, float(seconds), constants
        self._found: dict[str, Any] = {}
        self._reasons: dict[str, str] = {}
        self._shown: list[Section] = []
        self._symbols = {
            label(name, index): base[index] if index else base
            for name, base in formula.params.items()
            if isinstance(domain := formula.domains[name], Domain)
            for index in domain.indices
        }
        taken = {*formula.params, *formula.data, *(s.name for s in formula.log_density.atoms(sympy.Symbol))}
        self._index, self._count = _unused("ijk", taken), _unused("nNm", taken)
        self._work = Work(formula, constants, self._index, self._count)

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
        values = self._item("estimate")
        return None if values is None else MappingProxyType(dict(zip(self.names, values, strict=True)))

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
        return pages.latex(self._sections())

    def to_frame(self) -> "pd.DataFrame":
        """A row for each item, with its value, or None and the cause."""
        self._derive_all()
        values = [getattr(self, item) for item in _TITLES]
        reasons = [self._reasons.get(item, "") for item in _TITLES]
        return frame({"item": list(_TITLES), "value": values, "why_not": reasons})

    def __repr__(self) -> str:
        return pages.text(self._sections())

    def _repr_latex_(self) -> str:
        return f"$$\n{self.latex()}\n$$"

    def _item(self, item: str, end: float = math.inf) -> Any:
        if item not in self._found:
            own_end = time.monotonic() + self._seconds
            value = None
            try:
                value = getattr(self._work, item)(min(own_end, end))
            except NotFound as reason:
                self._reasons[item] = str(reason)
            except TimeoutError:
                limit = (
                    f"{self._seconds:g} s" if own_end <= end else f"the {2 * self._seconds:g} s for all items"
                )
                self._reasons[item] = f"None was found in {limit}. Raise seconds to allow longer."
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

    def _sections(self) -> list[Section]:
        if not self._shown:
            end = min(self._derive_all(), time.monotonic() + self._seconds / 2)
            self._shown = [self._section(item, title, end) for item, title in _TITLES.items()]
            self._shown += self._if_constant(end)
        return self._shown

    def _section(self, item: str, title: str, end: float) -> Section:
        value, symbols = getattr(self, item), list(self._symbols.values())
        if value is None:
            return Section(item, title, [], [self._reasons[item]])
        entries: list[Entry]
        notes = self._notes(item, end)
        match item:
            case "log_density":
                entries = [((), value)]
            case "sufficient_statistics":
                entries = [((), total) for total in value]
            case "score":
                entries = [((symbol,), entry) for symbol, entry in zip(symbols, value, strict=True)]
            case "estimate":
                entries = [
                    ((symbol,), entry) for symbol, entry in zip(symbols, self._shortest(end), strict=True)
                ]
                if any(entry.has(*symbols) for _, entry in entries):
                    notes.insert(0, "A parameter on the right stands for its estimate.")
            case _:
                pairs = [(j, k) for j in range(len(symbols)) for k in range(j, len(symbols))]
                entries = [((symbols[j], symbols[k]), value[j, k]) for j, k in pairs]
        return Section(item, title, entries, notes)

    def _shortest(self, end: float) -> list[sympy.Expr]:
        """The estimates, with the longest in terms of the others where that is shorter."""
        values = list(self._item("estimate"))
        longest = max(range(len(values)), key=lambda k: size(values[k]))
        if len(values) > 1 and self.names[longest] in self._formula.params and not self._work.row(end).ties:
            with suppress(Exception):  # the long form will do
                values[longest] = min(
                    values[longest], self._work.estimate_given_others(longest, end), key=size
                )
        return values

    def _notes(self, item: str, end: float) -> list[str]:
        if item == "log_density":
            return []
        row, notes = self._work.row(end), []
        if item in ("score", "hessian"):
            if any(switch.has(*row.params) for switch in switches(row.density)):
                notes.append("This holds away from the kinks and jumps of the log-density.")
            if row.ties:
                notes.append("The weights of a simplex are varied one at a time, without their constraint.")
        if item in ("information", "sufficient_statistics") and row.covariates:
            covariates = dict.fromkeys(row.data[symbol] for symbol in row.covariates)
            notes.append(f"This takes {listing(covariates)} as known.")
        if item == "estimate" and any(domain != real(*domain.shape) for domain, _ in row.blocks):
            notes.append("This holds for data that put it inside the parameters' domain.")
        return notes

    def _if_constant(self, end: float) -> list[Section]:
        """A formula cannot tell a covariate from a known constant, so the estimate is shown for both."""
        columns = self._formula.data
        others = [name for name in columns if name not in (self._formula.response, *self._constants)]
        if len(others) not in (1, 2) or not all(columns[name].is_Symbol for name in others):
            return []
        simpler = self.constant(*others)
        if simpler._item("estimate", end) in (None, self._item("estimate")):
            return []
        return [simpler._section("estimate", f"Estimate, with {listing(others)} the same in every row", end)]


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


def _unused(letters: str, taken: set[str]) -> sympy.Symbol:
    names = chain(letters, (f"{letters[0]}{number}" for number in count(1)))
    return sympy.Symbol(next(name for name in names if name not in taken))
