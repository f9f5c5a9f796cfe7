"""One distribution fitted to many values, with no start given."""

from functools import partial

import numpy as np
from comparison import Answers, Case, print_comparison, time_call
from peers import minuit
from problems import PROBLEMS
from scipy import stats
from workloads import FORMS

TARGETS = {"weibull": 10, "student_t": 10, "gev": 10, "beta": None}  # two sums are all that Beta's peers need


def by_scipy(name, x):
    """It gives no standard errors."""
    if name == "beta":
        return stats.beta.fit(x, floc=0, fscale=1)[:2]
    start = PROBLEMS[name].guess(x)
    if name == "weibull":
        return stats.weibull_min.fit(x, start[1], floc=0, scale=start[0])[::-2]
    family, sign = (stats.t, 1) if name == "student_t" else (stats.genextreme, -1)
    shape, loc, scale = family.fit(x, sign * start[2], loc=start[0], scale=start[1])
    return loc, scale, sign * shape


def time_mlejax(workload, x):
    return time_call(partial(workload.fit, x), 2, lambda fit: workload.answers([fit]))


def time_peers(name, x):
    by_minuit = minuit.fitter(name, from_moments=True, parallel=name != "beta")
    return {
        "iminuit + numba": time_call(partial(by_minuit, [x]), 2, lambda found: Answers(*found)),
        "scipy": time_call(partial(by_scipy, name, x), 2 if name == "beta" else 0, Answers),
    }


def case(name, n, options):
    (x,) = PROBLEMS[name].draw(np.random.default_rng(0), 1, n)
    ours = {form: time_mlejax(workloads[name], x) for form, workloads in FORMS.items()}
    return Case(PROBLEMS[name].title, ours, {} if options.alone else time_peers(name, x), TARGETS[name])


def run(options):
    n = options.size(10**6, 5000)
    cases = (case(name, n, options) for name in options.chosen(TARGETS))
    print_comparison(cases, "ms", f"Wall time of a fit to {n:,} values. numba uses both cores.")
