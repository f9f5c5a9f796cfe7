"""Runs the parts of a derivation under time limits, and gives their results in the user's symbols."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, TypeVar

import sympy
from sympy import ImmutableMatrix as Matrix

from mlejax.symbolic.deadline import within
from mlejax.symbolic.derivation import derivatives
from mlejax.symbolic.derivation.estimate import estimate
from mlejax.symbolic.derivation.expectation import measure
from mlejax.symbolic.derivation.information import information
from mlejax.symbolic.derivation.row import NotFound, Row
from mlejax.symbolic.derivation.statistics import Factorisation, Unfactorised, factorise
from mlejax.symbolic.derivation.tidying import tidy
from mlejax.symbolic.formula import Formula

T = TypeVar("T")


class Work:
    """Each method returns by the time `end` of time.monotonic, or raises NotFound or TimeoutError."""

    def __init__(
        self, formula: Formula, constants: Collection[str], index: sympy.Symbol, count: sympy.Symbol
    ) -> None:
        self._formula, self._constants, self._index, self._count = formula, constants, index, count
        self._shared: dict[str, Any] = {}

    def row(self, end: float) -> Row:
        return self._once("row", end, lambda: Row(self._formula))

    def score(self, end: float) -> Matrix:
        row = self.row(end)
        return _finished(row, [row.density], self._score(end), end)

    def hessian(self, end: float) -> Matrix:
        return _finished(self.row(end), list(self._score(end)), self._hessian(end), end)

    def information(self, end: float) -> Matrix:
        row, score, hessian = self.row(end), self._score(end), self._hessian(end)
        return _until(end, lambda: row.restore(information(row, score, hessian)))

    def sufficient_statistics(self, end: float) -> tuple[sympy.Sum, ...]:
        row = self.row(end)
        functions = list(self._parts(end).statistics)
        of_response = [function for function in functions if function.has(*row.responses)]
        if of_response != functions:
            # Sums of covariates are known. But a column may be random too, as a censoring indicator is,
            # so they are left out only if the formula is a density of the response alone.
            with suppress(NotFound, TimeoutError):
                score = self._score(_share(end, 0.5))
                _until(_share(end, 0.5), lambda: measure(row, score))
                functions = of_response
        return _until(end, lambda: tuple(self._summed(row, function) for function in functions))

    def estimate(self, end: float) -> list[sympy.Expr]:
        row = self.row(end)
        try:
            parts = self._parts(end)
        except Unfactorised as failure:
            raise NotFound(f"No closed form was found, as {failure.cause}.") from None
        return _until(end, lambda: self._estimate(row, row, parts))

    def estimate_given_others(self, position: int, end: float) -> sympy.Expr:
        """One scalar's estimate in terms of the other parameters, as sigma's is usually written."""
        row = self.row(end)
        alone = row.alone(row.params[position])
        return _until(end, lambda: self._estimate(row, alone, factorise(alone, self._varying(alone)))[0])

    def _estimate(self, row: Row, reduced: Row, parts: Factorisation) -> list[sympy.Expr]:
        found = estimate(reduced, parts, self._varying(reduced))
        sums = {symbol: self._summed(row, tidy(function, row)) for symbol, function in found.sums.items()}
        meanings = row.originals | sums

        def restored(value: sympy.Expr) -> sympy.Expr:
            if value.is_Pow and value.exp == sympy.S.Half:  # kept as one root
                return sympy.Pow(value.base.xreplace(meanings), value.exp, evaluate=False)
            return value.xreplace(meanings)

        return [restored(value) for value in found.values.values()]

    def _once(self, name: str, end: float, work: Callable[[], T]) -> T:
        if name not in self._shared:
            self._shared[name] = _until(end, work)
        return self._shared[name]

    def _score(self, end: float) -> Matrix:
        row = self.row(end)
        return self._once("score", end, lambda: derivatives.score(row))

    def _hessian(self, end: float) -> Matrix:
        row, score = self.row(end), self._score(end)
        return self._once("hessian", end, lambda: derivatives.hessian(row, score))

    def _parts(self, end: float) -> Factorisation:
        row = self.row(end)
        return self._once("parts", end, lambda: factorise(row, self._varying(row)))

    def _varying(self, row: Row) -> list[sympy.Symbol]:
        return [symbol for symbol, name in row.data.items() if name not in self._constants]

    def _summed(self, row: Row, function: sympy.Expr) -> sympy.Expr:
        if function == 1:
            return self._count
        of_row = {}
        for symbol in self._varying(row):
            entry = row.originals[symbol]
            name, within_row = (entry.base.label, entry.indices) if entry.is_Indexed else (entry, ())
            of_row[symbol] = sympy.IndexedBase(name)[(self._index, *within_row)]
        return sympy.Sum(function.xreplace(row.originals | of_row), (self._index, 1, self._count))


def _until(end: float, work: Callable[[], T]) -> T:
    return within(end - time.monotonic(), work)


def _share(end: float, fraction: float) -> float:
    """When this fraction of the time that is left will have passed."""
    now = time.monotonic()
    return now + fraction * (end - now)


def _finished(row: Row, functions: list[sympy.Expr], slopes: Matrix, end: float) -> Matrix:
    """Derivatives tidied as far as time allows, checked, and in the user's symbols."""
    tidied: dict[sympy.Expr, sympy.Expr] = {}

    def tidy_each() -> None:
        for entry in dict.fromkeys(slopes):
            tidied[entry] = tidy(entry, row)

    with suppress(TimeoutError):
        _until(_share(end, 0.25), tidy_each)
    result = Matrix(*slopes.shape, [tidied.get(entry, entry) for entry in slopes])
    _until(end, lambda: derivatives.check(row, functions, result))
    return _until(end, lambda: row.restore(result))
