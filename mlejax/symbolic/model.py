"""A `Model` from a sympy expression, a random variable or text."""

from dataclasses import replace
from typing import Any

import sympy
from sympy import Expr, Symbol

from mlejax.errors import ModelError
from mlejax.modelling.domains import Domain, unit
from mlejax.modelling.frozen import FrozenMapping
from mlejax.modelling.model import Model, altered
from mlejax.modelling.signature import Signature
from mlejax.symbolic import parameters
from mlejax.symbolic.bounds import Bounds
from mlejax.symbolic.canonical import Canonical, for_one_row
from mlejax.symbolic.columns import Columns, check_indices_are_whole
from mlejax.symbolic.deadline import within
from mlejax.symbolic.evaluation import CompiledFormula
from mlejax.symbolic.functions import refuse_unknown
from mlejax.symbolic.random_variables import Distribution, distribution_of, is_random
from mlejax.symbolic.source import Source
from mlejax.symbolic.stable import StableForm
from mlejax.symbolic.text import parse

MOST_SECONDS = 10  # for sympy's work on a text


def symbolic_model(formula: Any, is_log: bool, params: Any, response: Any, **options: Any) -> Model:
    response = None if response is None else parameters.name_of(response, "response")
    try:
        if isinstance(formula, str):
            return within(MOST_SECONDS, lambda: _model(parse(formula), is_log, params, response, **options))
        if is_random(formula):
            return _of_variable(distribution_of(formula, response), params, **options)
        if not isinstance(formula, Expr) or formula.is_Matrix:
            raise ModelError(
                "A formula is a sympy expression for one number, a random variable from sympy.stats, or "
                f"text, not a {type(formula).__name__}. For a JAX function, call ml.Model itself."
            )
        return _model(formula, is_log, params, response, **options)
    except TimeoutError:
        raise ModelError(f"The formula is too intricate: sympy took over {MOST_SECONDS} s on it.") from None
    except RecursionError:
        raise ModelError("The formula is nested too deeply for sympy.") from None


def _of_variable(distribution: Distribution, params: Any, support: Any, **options: Any) -> Model:
    density, response, own_support, probability = distribution
    if params is None:
        symbols = (symbol for symbol in density.free_symbols if symbol.is_Symbol and not symbol.is_integer)
        params = sorted((symbol for symbol in symbols if symbol.name != response), key=str)
    given = parameters.read_params(params)
    if probability in given and not isinstance(given[probability], Domain):
        given[probability] = unit()
    return _model(density, False, given, response, support or own_support, **options)


def _model(
    formula: Expr, is_log: bool, params: Any, response: str | None, support: Any, **options: Any
) -> Model:
    given = parameters.read_params(params)
    formula = for_one_row(formula, set(given), sympy.Sum if is_log else sympy.Product)
    canonical = Canonical()
    log_density = canonical(formula if is_log else sympy.log(formula, evaluate=False))
    refuse_unknown(log_density)

    domains = parameters.param_domains(log_density, given, canonical.originals)
    log_density = parameters.with_lower_triangles(log_density, domains)
    data = {name: symbol for name, symbol in canonical.originals.items() if name not in given}
    is_drawn = bool(support or options.get("sample") or options.get("quantile"))
    columns = Columns.of(formula, log_density, data, response, is_drawn)
    support = support or columns.implied_support()

    signature = Signature((*columns.names, *domains), frozenset(), False)
    unchecked = CompiledFormula(log_density, signature, frozenset(map(Symbol, domains)))
    # This checks the domains and the support, before the rewriting relies on them.
    model = Model(unchecked, domains, response=columns.response, support=support, **options)

    rules = columns.rules(support)
    known: dict[str, Any] = {**{name: rule.domain for name, rule in rules.items()}, **domains}
    known |= {columns.response: support} if columns.response and support else {}
    bounds = Bounds(known)
    check_indices_are_whole(log_density, bounds, unchecked.params)
    stable = StableForm(bounds, unchecked.params, Symbol(columns.response) if columns.response else None)
    return altered(
        model,
        logpdf=replace(unchecked, stable_form=stable(log_density)),
        column_rules=FrozenMapping(rules),
        source=Source(log_density, canonical.originals, known),
    )
