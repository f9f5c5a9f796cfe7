"""Walking and rebuilding sympy's expression trees."""

from collections.abc import Sequence
from functools import lru_cache

import sympy
from sympy import Basic, Expr, Symbol
from sympy.core.function import Application


@lru_cache(maxsize=2**14)
def variables(node: Basic) -> frozenset[Symbol]:
    """Every symbol, with the labels of indexed ones and the indices of sums."""
    return frozenset([node]) if node.is_Symbol else frozenset().union(*map(variables, node.args))


def rebuilt(node: Basic, args: Sequence[Basic]) -> Basic:
    """The node with other arguments. A function stays as it is written.

    sympy would turn lowergamma(9, x) into a sum that cancels, and factorial(10**9) into a long wait.
    """
    if tuple(args) == node.args:
        return node
    is_function = isinstance(node, Application) and isinstance(node, Expr)
    return node.func(*args, evaluate=False) if is_function else node.func(*args)


def log(argument: Expr) -> Expr:
    if argument.is_Number and argument.is_zero:
        return -sympy.oo
    return sympy.log(argument, evaluate=not variables(argument))


def piecewise(values: Sequence[Expr], conditions: Sequence[Basic]) -> Expr:
    if len(set(values)) == 1 and conditions[-1] is sympy.true:
        return values[0]
    return sympy.Piecewise(*zip(values, conditions, strict=True), evaluate=False)
