"""Formulas beside the JAX functions that a user would write for the same models, and normalised kernels.

python benchmarks/symbolic.py
"""

import time
from functools import partial

import jax
import numpy as np
from jax.scipy import stats
from reporting import print_machine, print_table
from workloads import WORKLOADS

import mlejax as ml

REPLICATES = 10_000
MARIA = {"days": [19, 42], "population": [3_500_000] * 2, "after": [0, 1]}


def normal(x, mu, sigma):
    return stats.norm.logpdf(x, mu, sigma)


def maria(deaths, days, population, after, p, mu):
    return stats.binom.logpmf(deaths, days * population, p + mu * after)


def workload(name, density):
    case = WORKLOADS[name]
    return case.title, case.model, density, case.truth, {"n": case.n, "data": case.covariates}


ETA = "Sum(coefficients[j] * X[j], (j, 0, 9))"
CASES = [
    (
        "Normal, n = 200",
        ml.Model(normal, {"mu": ml.real(), "sigma": ml.positive()}, support=ml.real()),
        "exp(-(x - mu)^2 / (2 * sigma^2)) / (sigma * sqrt(2 * pi))",
        {"mu": 5.5, "sigma": 1.8},
        {"n": 200},
    ),
    workload("beta", "x^(a - 1) * (1 - x)^(b - 1) / beta(a, b)"),
    workload(
        "mixture",
        "w * exp(-(waiting - mu[0])^2 / (2 * sigma[0]^2)) / (sigma[0] * sqrt(2 * pi))"
        " + (1 - w) * exp(-(waiting - mu[1])^2 / (2 * sigma[1]^2)) / (sigma[1] * sqrt(2 * pi))",
    ),
    (
        "Maria, two binomial counts",
        ml.Model(maria, {"p": ml.unit(), "mu": ml.real()}, support=ml.integers()),
        "binomial(days * population, deaths) * (p + mu * after)^deaths"
        " * (1 - p - mu * after)^(days * population - deaths)",
        {"p": 2.379e-5, "mu": 5.591e-6},
        {"data": MARIA},
    ),
    workload("weibull", "shape / scale * (x / scale)^(shape - 1) * exp(-(x / scale)^shape)"),
    workload("logistic", f"exp(y * {ETA}) / (1 + exp({ETA}))"),
]


def seconds(call):
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def first_and_best(calls, rounds):
    """The calls take turns, so that a change in the machine's load falls on each."""
    times = np.array([[seconds(call) for call in calls] for _ in range(1 + rounds)])
    return times[0], times[1:].min(axis=0)


def row(title, function, density, truth, design):
    models = [function, ml.Model.from_density(density, function.params, support=function.support)]
    (data,) = ml.simulate(function, truth, seed=1, **design)
    jax.clear_caches()
    first_fit, fit = first_and_best([partial(ml.fit, m, data) for m in models], 60)
    studies = [partial(ml.coverage, m, truth, replicates=REPLICATES, seed=1, **design) for m in models]
    first_study, study = first_and_best(studies, 9)
    pairs = [first_fit, 1e3 * fit, first_study, 1e6 * study / REPLICATES]
    return [title, *(f"{formula:.1f} / {written:.1f}" for written, formula in pairs)]


def kernel_rows():
    random, positive = np.random.default_rng(0), ml.positive()
    counts = ml.Model.from_density("rate^y / factorial(y)^nu", {"rate": positive, "nu": positive})
    angles = ml.Model.from_sympy(
        "kappa * cos(y - mu)",
        {"mu": ml.interval(-np.pi, np.pi), "kappa": positive},
        support=ml.interval(-np.pi, np.pi),
    )
    regression = ml.Model.from_sympy(
        "y * (a + b * x) - nu * log(factorial(y))", {"a": None, "b": None, "nu": positive}
    )
    x = random.normal(size=1000)
    for title, kernel, data in [
        ("COM-Poisson, n = 200", counts, random.poisson(4, 200)),
        ("Von Mises, n = 200", angles, random.vonmises(0.5, 3, 200)),
        ("COM-Poisson regression, n = 1,000", regression, {"x": x, "y": random.poisson(np.exp(1 + x / 3))}),
    ]:
        model = ml.normalised(kernel)
        (first,), (best,) = first_and_best([partial(ml.fit, model, data)], 5)
        yield [title, f"{first:.1f}", f"{1e3 * best:.0f}"]


def main():
    print_machine("sympy")
    ml.fit(lambda m: -((m - 1.0) ** 4) - m**2, start={"m": 0.0})  # so that no case pays for JAX's own start
    columns = ["Formula / JAX function", "First fit s", "Then ms", "First study s", "Then µs a replicate"]
    print_table(columns, [row(*case) for case in CASES])
    print_table(["Normalised kernel", "First fit s", "Then ms"], kernel_rows())


if __name__ == "__main__":
    main()
