"""Autodiff against finite differences: error, time, and what the error does to coverage.

python benchmarks/derivatives.py [--plot docs/derivatives.png] [--replicates 2000]
"""

import argparse
import timeit
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import matplotlib.pyplot as plt
import mpmath
import numpy as np
from differences import METHODS
from jax.scipy import stats
from reporting import print_machine, print_table
from scipy import special
from workloads import logistic

import mlejax as ml

NAMES = ["autodiff", *METHODS]
SIZES = (2, 5, 10, 20, 50)
SCALES = 10.0 ** np.arange(-8, 9, 2)
TRIALS, DEATHS = np.array([19, 42]) * 3_500_000, np.array([1582, 4319])
NORMAL = ml.Model(lambda x, v: stats.norm.logpdf(x, v[0], v[1]), {"v": ml.real(2)}, support=ml.real())
MARIA = ml.Model(
    lambda deaths, trials, after, v: stats.binom.logpmf(deaths, trials, v[0] + v[1] * after),
    {"v": ml.real(2)},
    support=ml.integers(),
)


@dataclass(frozen=True)
class Case:
    likelihood: ml.Likelihood
    loglik: Callable  # in NumPy, for the finite differences
    exact: Callable  # the gradient and Hessian, from a closed form or mpmath
    estimate: np.ndarray

    def derivatives(self, method, point):
        if method == "autodiff":
            return self.likelihood.score({"v": point}), self.likelihood.hessian({"v": point})
        return METHODS[method](self.loglik, point)


def logistic_case(size):
    random = np.random.default_rng(size)
    X = random.normal(size=(500, size))
    y = (random.random(500) < special.expit(X @ np.full(size, size**-0.5))).astype(float)
    model = ml.Model(lambda y, X, v: logistic(y, X, v), {"v": ml.real(size)})

    def loglik(v):
        eta = X @ v
        return y @ eta - np.logaddexp(0, eta).sum()

    def exact(v):
        p = special.expit(X @ v)
        return X.T @ (y - p), -X.T @ (X * (p * (1 - p))[:, None])

    data = {"y": y, "X": X}
    return Case(ml.Likelihood(model, data), loglik, exact, ml.fit(model, data).params["v"])


def normal_case(data):
    x = data["x"]

    def exact(v):
        z, n = (x - v[0]) / v[1], len(x)
        hessian = -np.array([[n, 2 * z.sum()], [2 * z.sum(), 3 * z @ z - n]]) / v[1] ** 2
        return np.array([z.sum(), z @ z - n]) / v[1], hessian

    def loglik(v):
        return -np.sum(((x - v[0]) / v[1]) ** 2) / 2 - len(x) * np.log(v[1])

    return Case(ml.Likelihood(NORMAL, data), loglik, exact, np.array([x.mean(), x.std()]))


def maria_case(data):
    deaths = data["deaths"]

    def loglik(v):
        risk = np.cumsum(v)
        constant = (
            special.gammaln(TRIALS + 1) - special.gammaln(deaths + 1) - special.gammaln(TRIALS - deaths + 1)
        )
        return np.sum(constant + deaths * np.log(risk) + (TRIALS - deaths) * np.log1p(-risk))

    def precise(p, mu):
        rows = zip(deaths.tolist(), TRIALS.tolist(), (p, p + mu), strict=True)
        return sum(k * mpmath.log(risk) + (n - k) * mpmath.log1p(-risk) for k, n, risk in rows)

    def exact(v):
        with mpmath.workdps(50):
            d = {
                (j, k): float(mpmath.diff(precise, v.tolist(), (j, k)))
                for j in range(3)
                for k in range(3 - j)
            }
        return np.array([d[1, 0], d[0, 1]]), np.array([[d[2, 0], d[1, 1]], [d[1, 1], d[0, 2]]])

    return Case(ml.Likelihood(MARIA, data), loglik, exact, np.diff(deaths / TRIALS, prepend=0))


def standard_errors(hessian):
    if not np.isfinite(hessian).all() or np.linalg.det(hessian) == 0:
        return np.full(len(hessian), np.nan)
    return np.sqrt(np.diag(np.linalg.inv(-hessian)))


def measure(case, method):
    """Errors of the gradient, Hessian and standard errors, free of units, and the seconds taken."""
    hessian = case.exact(case.estimate)[1]
    se, scale = standard_errors(hessian), np.sqrt(-np.diag(hessian))
    beside = case.estimate + se  # at the maximum itself the gradient is 0
    found = case.derivatives(method, case.estimate)[1]
    return (
        np.max(np.abs(case.derivatives(method, beside)[0] - case.exact(beside)[0]) / scale),
        np.max(np.abs(found - hessian) / np.outer(scale, scale)),
        np.max(np.abs(standard_errors(found) / se - 1)),
        min(timeit.repeat(lambda: case.derivatives(method, case.estimate), number=1, repeat=5)),
    )


def wald_coverage(model, truth, make_case, replicates, **design):
    """Of the second parameter. All methods have the same samples and estimates; only the Hessian differs."""
    cases = [
        make_case(data) for data in ml.simulate(model, {"v": truth}, replicates=replicates, seed=1, **design)
    ]
    misses = np.array([abs(case.estimate[1] - truth[1]) for case in cases])
    cells = []
    for method in NAMES:
        se = np.array([standard_errors(case.derivatives(method, case.estimate)[1])[1] for case in cases])
        failed = f" ({np.isnan(se).mean():.0%} fail)" if np.isnan(se).any() else ""
        cells.append(f"{np.mean(misses < 1.959964 * se):.1%}{failed}")
    return cells


def plot(by_scale, by_size, path):
    figure, axes = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
    styles = zip(NAMES, ["#000000", "#E69F00", "#0072B2", "#56B4E9", "#CC79A7"], "osD^v", strict=True)
    for m, (method, colour, marker) in enumerate(styles):
        style = {"color": colour, "marker": marker, "markersize": 5}
        errors = by_scale[:, m, 2]
        axes[0].loglog(SCALES, errors.clip(1e-16), label=method, **style)
        axes[0].plot(
            SCALES[np.isnan(errors)],
            np.full(np.isnan(errors).sum(), 10.0 ** (1.5 + 0.6 * m)),
            "x",
            color=colour,
        )
        axes[1].loglog(SIZES, by_size[:, m, 2].clip(1e-16), **style)
        axes[2].loglog(SIZES, 1e3 * by_size[:, m, 3], **style)
    error_label = "relative error of the standard errors"
    axes[0].set(title="Normal sample", xlabel="scale of the data", ylabel=error_label)
    axes[1].set(title="Logistic regression", xlabel="parameters", ylabel=error_label)
    axes[2].set(title="Logistic regression", xlabel="parameters", ylabel="ms for a gradient and Hessian")
    powers = range(-16, 1, 4)
    axes[0].set_yticks([*(10.0**k for k in powers), 1e3], [*(f"$10^{{{k}}}$" for k in powers), "fails"])
    axes[0].axhline(10, color="grey", linewidth=0.5)
    for ax in axes[1:]:
        ax.set_xticks(SIZES, map(str, SIZES))
        ax.set_xticks([], minor=True)
    figure.legend(loc="outside lower center", ncols=len(NAMES), frameon=False)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", default=Path(__file__).parent.parent / "docs" / "derivatives.png")
    parser.add_argument("--replicates", type=int, default=2000)
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # finite differences step outside the domain, which is their failure
    print_machine("numdifftools")

    sample, design = np.random.default_rng(0).normal(3, 1, 100), {"trials": TRIALS, "after": [0, 1]}
    cases = {f"Logistic, p = {size}": logistic_case(size) for size in SIZES}
    cases |= {f"Normal, scale {scale:.0e}": normal_case({"x": scale * sample}) for scale in SCALES}
    cases["Maria binomial"] = maria_case({"deaths": DEATHS, **design})
    results = np.array([[measure(case, method) for method in NAMES] for case in cases.values()])

    print("Errors of the gradient / Hessian / standard errors, then milliseconds once compiled\n")
    rows = [
        [title, *(f"{g:.0e} / {h:.0e} / {se:.0e}, {1e3 * seconds:.3g}" for g, h, se, seconds in row)]
        for title, row in zip(cases, results, strict=True)
    ]
    print_table(["Problem", *NAMES], rows)
    plot(results[len(SIZES) : -1], results[: len(SIZES)], options.plot)

    print(f"Coverage of 95% Wald intervals in {options.replicates:,} samples\n")
    rows = [
        [
            f"Normal sigma, scale {scale:.0e}",
            *wald_coverage(NORMAL, [3 * scale, scale], normal_case, options.replicates, n=100),
        ]
        for scale in (1, 3e-4, 1e-6)
    ]
    truth = cases["Maria binomial"].estimate
    rows.append(
        ["Maria excess risk", *wald_coverage(MARIA, truth, maria_case, options.replicates, data=design)]
    )
    print_table(["Problem", *NAMES], rows)


if __name__ == "__main__":
    main()
