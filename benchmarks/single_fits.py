"""Wall time of one fit with standard errors, and of its profile intervals: first call and compiled.

python benchmarks/single_fits.py
"""

import time

import numpy as np
from reporting import print_machine, print_table
from workloads import WORKLOADS, logistic

import mlejax as ml


def first_and_best(call, repeats):
    seconds = []
    for _ in range(1 + repeats):
        started = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - started)
    return result, [f"{seconds[0]:.1f}", f"{1e3 * min(seconds[1:]):,.1f}"]


def row(title, model, data, repeats):
    fit, fit_times = first_and_best(lambda: ml.fit(model, data), repeats)
    assert fit.status == "ok"
    return [title, *fit_times, *first_and_best(fit.confint, repeats)[1]]


def main():
    print_machine("jaxopt")
    rows = []
    for workload in WORKLOADS.values():
        (data,) = ml.simulate(workload.model, workload.truth, n=workload.n, data=workload.covariates, seed=1)
        rows.append(row(workload.title, workload.model, data, 20))

    random = np.random.default_rng(0)
    rows.append(row("Weibull, n = 1e6", WORKLOADS["weibull"].model, 3 * random.weibull(1.7, 10**6), 2))
    X = random.normal(size=(200_000, 20))
    data = {"X": X, "y": random.logistic(size=len(X)) < X @ np.linspace(-0.5, 0.5, 20)}
    rows.append(row("Logistic, n = 2e5, p = 20", ml.Model(logistic, {"coefficients": ml.real(20)}), data, 2))
    print_table(["Fit, with no start given", "First s", "Then ms", "Profiles, first s", "Then ms"], rows)


if __name__ == "__main__":
    main()
