"""Walking and rebuilding sympy's expression trees."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, reduce
from typing import Any

import sympy
from sympy import Basic, Expr, Symbol
from sympy.core.function import Application
from sympy.functions.elementary.piecewise import ExprCondPair


@lru_cache(maxsize=2**14)
def variables(node: Basic) -> frozenset[Symbol]:
    """Every symbol, with the labels of indexed ones and the indices of sums."""
    return frozenset([node]) if node.is_Symbol else frozenset().union(*map(variables, node.args))


def rebuilt(node: Basic, args: Sequence[Basic]) -> Basic:
    """The node with other arguments. A function stays as it is written.

    sympy would turn lowergamma(9, x) into a sum that cancels, and factorial(10**9) into a long wait. It
    would also try to solve a condition that has a Piecewise inside.
    """
    if tuple(args) == node.args:
        return node
    if isinstance(node, ExprCondPair | sympy.Piecewise):
        return Basic.__new__(type(node), *args)
    is_function = isinstance(node, Application) and isinstance(node, Expr)
    return as_written(node.func, *args) if is_function else node.func(*args)


def as_written(function: type, *args: Basic) -> Basic:
    is_inert = function in (sympy.betainc, sympy.betainc_regularized)  # and takes no such option
    return function(*args) if is_inert else function(*args, evaluate=False)


def folded(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """A function of two arguments, for a node that has any number."""
    return lambda *arguments: reduce(function, arguments)


def replaced(node: Basic, values: Mapping[Basic, Basic]) -> Basic:
    """Like `xreplace`, but each function stays as it is written."""
    return values[node] if node in values else rebuilt(node, [replaced(part, values) for part in node.args])


def log(argument: Expr) -> Expr:
    if argument.is_Number and argument.is_zero:
        return -sympy.oo
    return sympy.log(argument, evaluate=not variables(argument))


def piecewise(values: Sequence[Expr], conditions: Sequence[Basic]) -> Expr:
    if len(set(values)) == 1 and conditions[-1] is sympy.true:
        return values[0]
    pairs = (Basic.__new__(ExprCondPair, *pair) for pair in zip(values, conditions, strict=True))
    return Basic.__new__(sympy.Piecewise, *pairs)
