"""A `Model` from a sympy expression, a random variable or text."""

from typing import Any

import sympy
from sympy import Expr, Symbol

from mlejax.errors import ModelError, listing
from mlejax.modelling.domains import Integers, Interval
from mlejax.modelling.frozen import FrozenMapping
from mlejax.modelling.model import Model, Signature, altered
from mlejax.symbolic import roles
from mlejax.symbolic.bounds import Bounds
from mlejax.symbolic.canonical import Canonical, for_one_row
from mlejax.symbolic.deadline import within
from mlejax.symbolic.evaluation import CompiledFormula
from mlejax.symbolic.functions import refuse_unknown
from mlejax.symbolic.random_variables import distribution_of, is_random
from mlejax.symbolic.source import Source
from mlejax.symbolic.stable import StableForm
from mlejax.symbolic.text import parse
from mlejax.symbolic.trees import variables

MOST_SECONDS = 10  # for sympy's work on a text


def symbolic_model(formula: Any, is_log: bool, params: Any, response: Any, **options: Any) -> Model:
    response = None if response is None else roles.name_of(response, "response")
    try:
        if isinstance(formula, str):
            return within(MOST_SECONDS, lambda: _model(parse(formula), is_log, params, response, **options))
        if is_random(formula):
            density, response, support = distribution_of(formula, response)
            if params is None:
                others = (
                    symbol for symbol in density.free_symbols if symbol.is_Symbol and not symbol.is_integer
                )
                params = sorted((symbol for symbol in others if symbol.name != response), key=str)
            options["support"] = options["support"] or support
            return _model(density, False, params, response, **options)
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


def _model(
    formula: Expr, is_log: bool, params: Any, response: str | None, support: Any, **options: Any
) -> Model:
    given = roles.read_params(params)
    formula = for_one_row(formula, set(given), sympy.Sum if is_log else sympy.Product)
    canonical = Canonical()
    log_density = canonical(formula if is_log else sympy.log(formula, evaluate=False))
    refuse_unknown(log_density)

    symbols = canonical.originals
    domains = roles.param_domains(log_density, given, symbols)
    log_density = roles.with_lower_triangles(log_density, domains)
    data = sorted(name for name in symbols if name not in given)
    counts = roles.counts_in(formula)
    columns = roles.data_domains(log_density, {name: symbols[name] for name in data}, counts)

    response = response or roles.evident_response(data, counts)
    if response is None and data and (support or options.get("sample") or options.get("quantile")):
        raise ModelError(f"Say which of {listing(map(repr, data), 12)} is random, with response=.")
    if response is not None and response not in data:
        raise ModelError(
            f"response={response!r} is not among the formula's data, which are "
            f"{listing(map(repr, data), 12) or 'none'}."
        )
    if response is not None:
        support = support or _implied_support(log_density, symbols[response], columns.get(response))
        if support:
            columns.pop(response, None)

    names = (*sorted(data, key=lambda name: name != response), *domains)
    signature, params = Signature(names, frozenset(), False), frozenset(map(Symbol, domains))
    # This checks the domains, before the rewriting relies on them.
    model = Model(
        CompiledFormula(log_density, signature, params),
        domains,
        response=response,
        support=support,
        **options,
    )
    known = {**columns, **domains, **({response: support} if response and support else {})}
    stable = StableForm(Bounds(known), params)(log_density)
    return altered(
        model,
        logpdf=CompiledFormula(stable, signature, params),
        column_domains=FrozenMapping(columns),
        source=Source(log_density, symbols, known),
    )


def _implied_support(log_density: Expr, response: Any, domain: Interval | Integers | None) -> Any:
    """A response under a gamma function is most likely a count, whatever its symbol was declared to be."""
    gammas = log_density.atoms(sympy.gamma, sympy.loggamma)
    is_doubtful = isinstance(domain, Interval) and any(Symbol(response.name) in variables(g) for g in gammas)
    return domain if response.is_Symbol and not is_doubtful else None
