"""The density and support of a random variable from `sympy.stats`."""

import math
import sys
from typing import Any, NamedTuple

import sympy
from sympy import Expr, S, Symbol

from mlejax.errors import ModelError
from mlejax.modelling.domains import Integers, Interval


class Distribution(NamedTuple):
    density: Expr
    response: str
    support: Interval | Integers
    probability: str | None  # the name of a symbol that must lie between 0 and 1


def is_random(formula: Any) -> bool:
    stats = sys.modules.get("sympy.stats.rv")  # it is slow to import, and whoever made one has done so
    return stats is not None and isinstance(formula, stats.RandomSymbol | stats.Distribution)


def distribution_of(variable: Any, response: str | None) -> Distribution:
    """sympy leaves the support out of most densities. An end that has symbols is put in as a condition."""
    is_variable = hasattr(variable, "pspace")
    law: Any = getattr(variable.pspace, "distribution", None) if is_variable else variable
    kinds = {kind.__name__ for kind in type(law).__mro__}
    is_discrete = not kinds.isdisjoint(["SingleDiscreteDistribution", "SingleFiniteDistribution"])
    if not is_discrete and "SingleContinuousDistribution" not in kinds:
        raise ModelError(
            f"{variable} is not one plain random number, so write its density out, with indexed symbols for "
            "a vector."
        )
    if "BinomialDistribution" in kinds and (law.succ, law.fail) != (1, 0):
        raise ModelError("sympy's density for a Binomial ignores succ and fail. Count the successes instead.")

    x = Symbol(response or (variable.symbol.name if is_variable else "x"))
    if x.name in {str(symbol) for argument in law.args for symbol in argument.free_symbols} and not any(
        isinstance(argument, sympy.Lambda) for argument in law.args
    ):
        raise ModelError(f"{x.name!r} names both the random variable and a symbol in its distribution.")
    p: Any = getattr(law, "p", None) if is_discrete else None
    density = law.pmf(x) if "SingleFiniteDistribution" in kinds else law.pdf(x)
    if "BernoulliDistribution" in kinds and (law.succ, law.fail) == (1, 0):
        density = p**x * (1 - p) ** (1 - x)
    density = density(x) if isinstance(density, sympy.Lambda) else density
    density = density.xreplace({sympy.Contains(x, S.Integers): sympy.true})

    if "SingleFiniteDistribution" in kinds and density.is_Piecewise:
        masses = [pair.expr for pair in density.args if pair.expr.free_symbols and not pair.expr.has(x)]
        density = sympy.Piecewise((0, sympy.Or(*(mass < 0 for mass in masses))), *density.args)

    lower, upper = _ends(law.set, is_discrete)
    conditions = [test for test, end in ((x >= lower, lower), (x <= upper, upper)) if not end.is_number]
    if conditions and not isinstance(density, sympy.Piecewise):
        density = sympy.Piecewise((density, sympy.And(*conditions)), (0, True))
    ends = (
        float(lower) if lower.is_number else 0.0 if lower.is_nonnegative else -math.inf,
        float(upper) if upper.is_number else math.inf,
    )
    support = Integers(*ends) if is_discrete else Interval(*ends)
    return Distribution(density, x.name, support, p.name if isinstance(p, Symbol) else None)


def _ends(values: Any, is_discrete: bool) -> tuple[Expr, Expr]:
    if isinstance(values, set | sympy.FiniteSet):
        if not all(sympy.S(value).is_Integer for value in values):
            raise ModelError(f"A discrete random variable must take whole numbers, not {values}.")
        return sympy.Min(*values), sympy.Max(*values)
    if isinstance(values, sympy.Intersection):
        lowers, uppers = zip(*(_ends(part, is_discrete) for part in values.args), strict=True)
        return sympy.Max(*lowers), sympy.Min(*uppers)
    if isinstance(values, sympy.Interval) or (is_discrete and values.is_subset(S.Integers)):
        return values.inf, values.sup
    raise ModelError(f"The support {values} is not one interval. Write the density with Piecewise.")
