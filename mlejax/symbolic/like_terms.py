"""Combining the terms of a sum of logs, so that each log is taken once and large ones do not cancel."""

from collections import defaultdict
from itertools import permutations

import sympy
from sympy import Add, Expr, Mul, S, Symbol

from mlejax.symbolic.functions import LogAbsGamma, Logarithm, LogBeta, LogRising
from mlejax.symbolic.trees import variables

_MOST_GAMMAS = 24  # that are tried in pairs


def combine(total: Expr, params: frozenset[Symbol]) -> Expr:
    if not total.is_Add:
        return total
    multiples: dict[Expr, list[Expr]] = defaultdict(list)
    for term in total.args:
        factors = Mul.make_args(term)
        log = next((f for f in factors if isinstance(f, sympy.log | Logarithm) and variables(f)), S.One)
        multiples[log].append(Mul(*(factor for factor in factors if factor is not log)))
    weights = {log: Add(*parts) for log, parts in multiples.items()}
    while _pair_gammas(weights, params):
        pass
    return Add(*(weight * log for log, weight in weights.items()))


def _pair_gammas(weights: dict[Expr, Expr], params: frozenset[Symbol]) -> bool:
    """Replaces one log of Gamma(x + step) / Gamma(x), or of a beta function, and says whether it did."""
    gammas = [log for log in weights if isinstance(log, LogAbsGamma)][:_MOST_GAMMAS]
    for top, bottom in permutations(gammas, 2):
        (end,), (start,) = top.args, bottom.args
        weight, step = weights[top], end - start
        if weight + weights[bottom] != 0 or not variables(start) <= variables(end):
            continue
        if params.isdisjoint(variables(step)):
            used, joined = [top, bottom], LogRising(start, step)
        elif step != start and weights.get(LogAbsGamma(step)) == -weight:
            used, joined, weight = [top, bottom, LogAbsGamma(step)], LogBeta(start, step), -weight
        else:
            continue
        for log in used:
            del weights[log]
        weights[joined] = weights.get(joined, 0) + weight
        return True
    return False
