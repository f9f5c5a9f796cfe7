"""A `Model` from a sympy expression, a random variable or text."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import sympy
from sympy import Expr, Symbol

from mlejax.errors import ModelError, listing
from mlejax.modelling.domains import Domain, Integers, Interval
from mlejax.modelling.frozen import FrozenMapping
from mlejax.modelling.model import Model, Signature, altered
from mlejax.symbolic import roles
from mlejax.symbolic.bounds import Bounds
from mlejax.symbolic.canonical import Canonical, for_one_row
from mlejax.symbolic.deadline import within
from mlejax.symbolic.evaluation import Evaluation
from mlejax.symbolic.formula import Formula
from mlejax.symbolic.functions import refuse_unknown
from mlejax.symbolic.logs import Expansion
from mlejax.symbolic.random_variables import distribution_of, is_random
from mlejax.symbolic.stable import StableForm
from mlejax.symbolic.text import parse
from mlejax.symbolic.trees import variables

if TYPE_CHECKING:
    from mlejax.symbolic.derivation import Derivation

MOST_SECONDS = 10  # for sympy's work on a text


@dataclass(frozen=True)
class Source:
    """What a model keeps of its formula, for the day that its derivation is wanted."""

    log_density: Expr  # canonical
    symbols: Mapping[str, Symbol | sympy.IndexedBase]  # the user's
    domains: Mapping[str, Domain | Integers]

    def derivation(self, model: Model, seconds: float) -> "Derivation":
        from mlejax.symbolic.derivation import Derivation

        return Derivation(self.formula(model), seconds)

    def formula(self, model: Model) -> Formula:
        # sympy would work out a huge factorial exactly, in a step that no time limit can stop.
        gammas = (g for g in self.log_density.atoms(sympy.gamma, sympy.loggamma) if not variables(g))
        rounded = self.log_density.xreplace({g: g.evalf(30) for g in gammas if g.args[0] > 100})
        expanded = Expansion(Bounds(self.domains))(rounded)
        own = {
            (Symbol(name) if symbol.is_Symbol else sympy.IndexedBase(Symbol(name))): symbol
            for name, symbol in self.symbols.items()
        }
        return Formula(
            expanded.xreplace(own),
            {name: self.symbols[name] for name in model.params},
            {name: self.symbols[name] for name in model.column_names},
            model.response,
            self.domains,
        )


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
                "A formula is a sympy expression for one number, a random variable from sympy.stats, or text, "
                f"not a {type(formula).__name__}. For a JAX function, call ml.Model itself."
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

    response = response or roles.evident_response(log_density, data, counts)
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

    # A model with no arithmetic checks the domains, before the rewriting relies on them.
    names = (*sorted(data, key=lambda name: name != response), *domains)
    model = Model(_compiled(log_density, names, ()), domains, response=response, support=support, **options)
    known = {**columns, **domains, **({response: support} if response and support else {})}
    stable = StableForm(Bounds(known), frozenset(map(Symbol, domains)))(log_density)
    return altered(
        model,
        logpdf=_compiled(stable, names, tuple(domains)),
        column_domains=FrozenMapping(columns),
        source=Source(log_density, symbols, known),
    )


def _implied_support(log_density: Expr, response: Any, domain: Interval | Integers | None) -> Any:
    """A response under a gamma function is most likely a count, whatever its symbol was declared to be."""
    gammas = log_density.atoms(sympy.gamma, sympy.loggamma)
    is_doubtful = isinstance(domain, Interval) and any(Symbol(response.name) in variables(g) for g in gammas)
    return domain if response.is_Symbol and not is_doubtful else None


def _compiled(stable: Expr, names: tuple[str, ...], params: tuple[str, ...]) -> Callable[..., Any]:
    def formula(**values: Any) -> Any:
        arrays = {Symbol(name): jnp.asarray(values[name], float) for name in names}
        terms = Evaluation(arrays, frozenset(map(Symbol, params)))(stable)
        # The data can cancel from a formula, and each row still counts.
        rows = [arrays[Symbol(name)].shape[:1] for name in names if name not in params]
        return terms if jnp.ndim(terms) else jnp.broadcast_to(terms, max(rows, default=()))

    formula.signature = Signature(names, frozenset(), False)  # type: ignore[attr-defined]
    return formula
