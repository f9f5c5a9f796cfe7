"""Wall time of one fit with standard errors, and of its profile intervals: first call and compiled.

python benchmarks/single_fits.py
"""

import warnings

import jax.numpy as jnp
import numpy as np
from reporting import print_machine, print_table, timed
from workloads import WORKLOADS, logistic

import mlejax as ml


def first_and_best(call, repeats):
    result, first, best = timed(call, repeats)
    return result, [f"{first:.1f}", f"{1e3 * best:,.1f}"]


def row(title, model, data, repeats, status="ok", **options):
    fit, fit_times = first_and_best(lambda: ml.fit(model, data, **options), repeats)
    assert fit.status == status
    return [title, *fit_times, *first_and_best(fit.confint, repeats)[1]]


def irregular_rows(n):
    random = np.random.default_rng(0)
    X = np.column_stack([np.ones(n), random.normal(size=(n, 3)), np.arange(n) < 5])
    eta, title = X @ [0, 0.5, -0.5, 0, 0], f"n = {n:,}, p = 5"
    events = {"X": X, "y": (random.logistic(size=n) < eta) | (np.arange(n) < 5)}
    logit = ml.Model(logistic, {"coefficients": ml.real(5)})
    median = ml.Model(lambda y, X, b: -jnp.abs(y - X @ b), {"b": ml.real(5)})
    yield row(f"Separated logistic, {title}", logit, events, 2, "no_finite_mle")
    yield row(
        f"The same with an equality, {title}",
        logit,
        events,
        2,
        constraints=lambda p: p["coefficients"].sum() == 0,
    )
    yield row(f"Median regression, {title}", median, {"X": X, "y": random.laplace(eta)}, 2, "non_smooth")


def main():
    warnings.simplefilter("ignore", ml.FitWarning)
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
    rows += [*irregular_rows(100), *irregular_rows(20_000)]
    print_table(["Fit, with no start given", "First s", "Then ms", "Profiles, first s", "Then ms"], rows)


if __name__ == "__main__":
    main()
