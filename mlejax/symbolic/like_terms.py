"""Combining the terms of a sum of logs, so that each log is taken once and large ones do not cancel."""

from collections import defaultdict
from itertools import permutations

from sympy import Add, Expr, Mul, S, Symbol

from mlejax.symbolic.functions import LogAbsGamma, LogBeta, LogRising, is_log
from mlejax.symbolic.trees import variables

_MOST_GAMMAS = 24  # that are tried in pairs


def combine(total: Expr, params: frozenset[Symbol]) -> Expr:
    if not total.is_Add:
        return total
    multiples: dict[Expr, list[Expr]] = defaultdict(list)
    for term in total.args:
        factors = Mul.make_args(term)
        log = next((f for f in factors if is_log(f)), S.One)
        multiples[log].append(Mul(*(factor for factor in factors if factor is not log)))
    weights = {log: Add(*parts) for log, parts in multiples.items()}
    while _pair_gammas(weights, params):
        pass
    return Add(*(weight * log for log, weight in weights.items()))


def _pair_gammas(weights: dict[Expr, Expr], params: frozenset[Symbol]) -> bool:
    """Replaces one log of Gamma(x + step) / Gamma(x), or of a beta function, and says whether it did."""
    gammas = [log for log in weights if isinstance(log, LogAbsGamma)][:_MOST_GAMMAS]
    ratios = [
        (top, bottom, top.args[0] - bottom.args[0])
        for top, bottom in permutations(gammas, 2)
        if weights[top] + weights[bottom] == 0 and variables(bottom) <= variables(top)
    ]
    # The simplest step is the one from which most has cancelled.
    for top, bottom, step in sorted(ratios, key=lambda ratio: len(Add.make_args(ratio[2]))):
        weight, (start,) = weights[top], bottom.args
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
