"""The functions that a compiled formula may have, and what JAX computes for each."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
import sympy
from jax.scipy import special as jax_special

from mlejax import special
from mlejax.errors import ModelError, listing
from mlejax.special import logs
from mlejax.special.asymptotic import expm1_over, log1p_over, log_bessel_i, log_half_erfc
from mlejax.special.gamma import gamma_branch, gamma_sign, log_rising
from mlejax.symbolic.trees import folded, variables

IN_JAX: dict[type, Callable[..., Any]] = {
    **{
        getattr(sympy, name): getattr(jnp, name)
        for name in "exp log sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh".split()  # noqa: SIM905
    },
    sympy.Abs: jnp.abs,
    sympy.sign: jnp.sign,
    sympy.floor: jnp.floor,
    sympy.ceiling: jnp.ceil,
    sympy.Min: folded(jnp.minimum),
    sympy.Max: folded(jnp.maximum),
    sympy.erf: jax_special.erf,
    sympy.erfc: jax_special.erfc,
    sympy.polygamma: lambda order, z: (
        jax_special.polygamma(int(order), z) if order else jax_special.digamma(z)
    ),
    sympy.Lt: operator.lt,
    sympy.Le: operator.le,
    sympy.Gt: operator.gt,
    sympy.Ge: operator.ge,
    sympy.Eq: operator.eq,
    sympy.Ne: operator.ne,
    sympy.And: folded(jnp.logical_and),
    sympy.Or: folded(jnp.logical_or),
    sympy.Not: jnp.logical_not,
    sympy.ITE: jnp.where,
}
_REWRITTEN = (
    *(sympy.gamma, sympy.loggamma, sympy.lowergamma, sympy.uppergamma, sympy.betainc_regularized),
    sympy.besseli,
)
_STRUCTURE = (
    *(sympy.Add, sympy.Mul, sympy.Pow, sympy.Piecewise, sympy.functions.elementary.piecewise.ExprCondPair),
    *(sympy.Symbol, sympy.Dummy, sympy.Indexed, sympy.IndexedBase, sympy.Sum, sympy.Integral, sympy.Tuple),
)


class Logarithm(sympy.Function):
    """A function that may be infinite where a power of 0 makes it count for nothing."""


class LogIntegral(Logarithm):
    """Of (log of the integrand, index, lower, upper). The ends are numbers."""


class LogSum(LogIntegral):
    pass


def is_log(node: sympy.Basic) -> bool:
    return isinstance(node, Logarithm) or (isinstance(node, sympy.log) and bool(variables(node)))


def _function(name: str, in_jax: Callable[..., Any], kind: type = Logarithm) -> Any:
    function = type(name, (kind,), {})
    IN_JAX[function] = in_jax
    return function


Log1p = _function("Log1p", jnp.log1p)
LogAddExp = _function("LogAddExp", folded(logs.log_add_exp))
LogAbsDiffExp = _function("LogAbsDiffExp", logs.log_abs_diff_exp)
Softplus = _function("Softplus", lambda sign, z: logs.softplus(int(sign), z))
LogAbsGamma = _function("LogAbsGamma", jax_special.gammaln)
GammaBranch = _function("GammaBranch", gamma_branch)
LogRising = _function("LogRising", log_rising)
LogBeta = _function("LogBeta", special.log_beta)
LogLowerGamma = _function("LogLowerGamma", special.log_gammainc)
LogUpperGamma = _function("LogUpperGamma", special.log_gammaincc)
LogLowerBeta = _function("LogLowerBeta", special.log_betainc)
LogUpperBeta = _function("LogUpperBeta", special.log_betaincc)
LogHalfErfc = _function("LogHalfErfc", log_half_erfc)
LogI0 = _function("LogI0", partial(log_bessel_i, 0))
LogI1OverZ = _function("LogI1OverZ", partial(log_bessel_i, 1))
LogFlatAtZero = _function("LogFlatAtZero", logs.log_flat_at_zero)
Log1pOver = _function("Log1pOver", log1p_over)
Expm1Over = _function("Expm1Over", expm1_over, sympy.Function)
Peak = _function("Peak", logs.peak)
ShiftedExp = _function("ShiftedExp", logs.shifted_exp, sympy.Function)
Expm1 = _function("Expm1", jnp.expm1, sympy.Function)
GammaSign = _function("GammaSign", gamma_sign, sympy.Function)
SignOfGap = _function("SignOfGap", logs.sign_of_gap, sympy.Function)


def _is_real(number: sympy.Expr) -> bool:
    try:
        return bool(number.evalf().is_extended_real)
    except ValueError:  # at a pole of the gamma function
        return False


def refuse_unknown(formula: sympy.Basic) -> None:
    """Names all that a canonical formula has and JAX cannot compute. A constant may be anything real."""
    unknown, pending, seen = set(), [formula], set()
    while pending:
        node = pending.pop()
        if node in seen or isinstance(node, sympy.logic.boolalg.BooleanAtom):
            continue
        seen.add(node)
        if isinstance(node, sympy.Expr) and node.is_number and not node.has(sympy.Symbol):
            if node is not sympy.nan and not _is_real(node):
                raise ModelError(f"The formula has {node}, which is not a real number.")
            continue
        if isinstance(node, sympy.besseli) and node.args[0] not in (0, 1):
            unknown.add("besseli of an order other than 0 or 1")
        elif isinstance(node, sympy.polygamma) and not (node.args[0].is_Integer and node.args[0] >= 0):
            unknown.add("polygamma of an order other than 0, 1, 2, ...")
        elif type(node) not in (*IN_JAX, *_REWRITTEN, *_STRUCTURE):
            unknown.add(repr(type(node).__name__))
        pending += node.args
    if unknown:
        raise ModelError(
            f"The formula has {listing(sorted(unknown))}, which mlejax cannot compile. Write it in other "
            "functions, or write the log-density as a JAX function."
        )
