"""A density that was typed as an option: which symbol is what, and whether it is a density at all."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mlejax.cli.options import Base
from mlejax.cli.source import Source
from mlejax.cli.values import domain, named_domains
from mlejax.errors import ModelError, listing
from mlejax.fitting.result import Fit
from mlejax.likelihood.problem import Problem
from mlejax.modelling.domains import integers, positive, real, unit
from mlejax.modelling.layout import describe_point
from mlejax.modelling.model import Model, altered
from mlejax.simulation.rows import row_densities
from mlejax.variates.cells import TooManyCellsError
from mlejax.variates.table import NotNormalisedError, normalised_cells

# Densities come first, because a wide one also sums to 1 over the integers.
_SUPPORTS = (real(), positive(), unit(), integers(), integers(1), integers(0, 1), integers(None))
_OF_POSITIVES = ("log", "gamma", "loggamma", "beta")
_MOST_CHECKED, _LANDMARKS = 4, 16  # rows, and responses


def typed_model(base: Base, source: Source | None, column: str | None, has_formula: bool) -> Model:
    """Symbols that are neither the response nor columns are parameters, whether or not they are declared."""
    text, declared = base.density or base.log_density or "", named_domains(base.param)
    if "e" not in declared and not re.search(r"(?<![\w.])e\b(?!\s*(\^|\*\*))", text):  # only ever a base
        text = re.sub(r"(?<![\w.])e\b", "exp(1)", text)
    formula = _parsed(text)
    scalars = {each.name: each for each in formula.free_symbols if each.is_Symbol}
    symbols = [name for name in _in_order(scalars, text) if name not in declared]
    response = base.response or _response(symbols, source, column)
    undeclared = [name for name in symbols if name != response and name not in (source or ())]
    for name in set(symbols) - {response, *undeclared}:
        if source and len(name) == 1 and (alike := source.file.find(name)) != name:
            raise ModelError(
                f"{name} could be a parameter or the column {alike!r}. Give it a --param, or write {alike}."
            )
    if has_formula and (undeclared or not declared):
        raise ModelError(
            "With --formula, give every parameter a --param, since its domain sets its link. The formula "
            f"acts on the first. {listing(undeclared) or 'The density'} has none."
        )
    if not (declared or undeclared):
        raise ModelError("Every symbol of the density is a column. Name its parameters with --param.")
    params = declared | {name: _widest_domain(formula, scalars[name]) for name in undeclared}
    if not has_formula:
        params = {name: params[name] for name in _in_order(params, text)}
    make = Model.from_density if base.density else Model.from_sympy
    support = domain("--support", base.support) if base.support else None
    return make(text, params, response=response, support=support)


def reading_of(model: Model) -> str:
    """How the symbols were taken, since a misspelt column would pass for a parameter."""
    params = (f"{name}: {each}" for name, each in model.params.items())
    columns = (repr(name) + f" as {symbol}" * (symbol != name) for symbol, name in model.column_names.items())
    return f"The density reads {listing(columns, 12)}. Its parameters are {listing(params, 12)}."


def proven_support(fit: Fit) -> Any:
    """The model's support, or else a usual one, over which the fitted density has a total of 1."""
    model, totals = fit.model, []
    response = fit._data.columns[str(model.response)]
    for support in [model.support] if model.support else _SUPPORTS:
        if support.contains(response).all():
            if (total := _wrong_total(fit, support)) is None:
                return support
            totals.append(f"{total} over {support}")
    raise ModelError(
        f"A density's total must be 1, but at {describe_point(model.params, fit._param_arrays)} it is "
        f"{listing(totals[:3])}. Check the formula, and give its range with --support and its parameters' "
        "with --param. --normalise finds a missing constant. If that has no parameter in it, --unchecked "
        "gives the right estimates with a shifted log-likelihood."
    )


def with_support(fit: Fit, support: Any) -> Fit:
    return replace(fit, _request=fit._request._replace(model=altered(fit.model, support=support)))


def _wrong_total(fit: Fit, support: Any) -> str | None:
    model, data = altered(fit.model, support=support), fit._data.unweighted()
    response = data.columns[str(model.response)]
    rows = row_densities(model, Problem.of(model, data, fit._fixed), len(response), fit._param_arrays)
    if rows is None:
        return "unknown"
    classes = rows.classes(rows.terms(np.full((1, len(response)), response[0])))
    examples = np.unique(classes, return_index=True)[1]
    checked = examples[np.unique(np.linspace(0, len(examples) - 1, _MOST_CHECKED).astype(int))]
    every = rows.densities(classes)
    densities = replace(every, log_density=lambda which, x: every.log_density(classes[checked[which]], x))
    seen = np.quantile(response, np.linspace(0, 1, _LANDMARKS), method="nearest")
    landmarks = np.column_stack(
        [rows.landmarks(checked), response[checked], np.tile(seen, (len(checked), 1))]
    )
    try:
        normalised_cells(densities, landmarks)
    except TooManyCellsError:
        return "unknown"
    except NotNormalisedError as error:
        return f"{error.integral:.6g}" if error.integral < 1e100 else "infinite"
    return None


def _widest_domain(formula: Any, symbol: Any) -> Any:
    """The values at which the formula can be a density, as far as its form shows. None leaves it real."""
    if any(each.is_Indexed and each.base.name == symbol.name for each in formula.free_symbols):
        return None
    parts = formula.find(lambda part: not part.is_Atom)
    bases = [part.base for part in parts if part.is_Pow and not part.exp.is_Integer]
    bases += [x for part in parts if part.func.__name__ in _OF_POSITIVES for x in part.args]
    sums = [[term.as_ordered_factors() for term in part.args] for part in parts if part.is_Add]
    is_weight = any(all(any(w in term for term in terms) for w in (symbol, 1 - symbol)) for terms in sums)
    if is_weight or (symbol in bases and 1 - symbol in bases):
        return unit()
    # A sigma that only ever appears squared would be as likely to come out negative.
    return positive() if symbol in bases or formula.xreplace({symbol: -symbol}) == formula else None


def _parsed(text: str) -> Any:
    from mlejax.symbolic.deadline import within
    from mlejax.symbolic.model import MOST_SECONDS
    from mlejax.symbolic.text import parse

    try:
        return within(MOST_SECONDS, lambda: parse(text))
    except TimeoutError:
        raise ModelError(f"The density is too intricate: sympy took over {MOST_SECONDS} s on it.") from None


def _in_order(names: Collection[str], text: str) -> list[str]:
    def place(name: str) -> int:
        found = re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text)
        return found.start() if found else len(text)

    return sorted(names, key=place)


def _response(symbols: list[str], source: Source | None, column: str | None) -> str:
    def candidates() -> Iterator[list[str]]:
        columns = [name for name in symbols if name in (source or ())]
        free = [name for name in symbols if name not in columns]
        if source and column:
            yield [name for name in columns if source.file.find(name) == source.file.find(column)]
        yield [name for name in free if name in ("x", "y")]
        if not column:
            yield ["y"] if "y" in columns else columns
        yield [name for name in columns if name in ("x", "y")]
        yield [name for name in free if name in ("k", "n", "t", "z")]

    found = next(filter(None, candidates()), [])
    if len(found) != 1:
        raise ModelError(
            f"Say which of the density's symbols ({listing(symbols, 12) or 'none'}) is the response, with "
            "--response."
        )
    return found[0]
