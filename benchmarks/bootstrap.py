"""Bootstraps of a distribution's fit, beside fitdistrplus::bootdist and scipy.stats.bootstrap around `fit`.

python benchmarks/bootstrap.py [replicates [rows ...]]

Each time runs from the data to the draws, with the first fit. "First" includes all compiling. SciPy's
bootstrap only resamples rows, so its parametric one is a loop over `rvs` and `fit`. Its gamma and beta fits
only solve the score equations, and its lognormal fit is a formula. "Gap" is the most by which another
tool's quartile of the draws differs from ours, in interquartile ranges.
"""

import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from reporting import print_machine, print_table, timed
from scipy import stats

import mlejax as ml
from mlejax import families

QUARTILES = [0.25, 0.5, 0.75]


class Task(NamedTuple):
    model: ml.Model
    truth: tuple[float, float]
    distribution: Callable  # SciPy's, from our parameters
    in_scipy: Callable  # the estimates, as ours
    in_r: str
    from_r: str  # likewise, from bootdist's columns


def scale_and_shape(family):
    def fit(x):
        shape, _, scale = family.fit(x, floc=0)
        return scale, shape

    return lambda scale, shape: family(shape, scale=scale), fit


def lognormal(x):
    sdlog, _, median = stats.lognorm.fit(x, floc=0)
    return np.log(median), sdlog


def beta(x):
    a, b, _, _ = stats.beta.fit(x, floc=0, fscale=1)
    return a / (a + b), a + b


TASKS = {
    "Gamma": Task(families.gamma, (1, 2), *scale_and_shape(stats.gamma), "gamma", "1 / rate, shape"),
    "Weibull": Task(families.weibull, (1, 2), *scale_and_shape(stats.weibull_min), "weibull", "scale, shape"),
    "Lognormal": Task(
        families.lognormal,
        (0, 1),
        lambda meanlog, sdlog: stats.lognorm(sdlog, scale=np.exp(meanlog)),
        lognormal,
        "lnorm",
        "meanlog, sdlog",
    ),
    "Beta": Task(
        families.beta,
        (0.3, 8),
        lambda mean, precision: stats.beta(mean * precision, (1 - mean) * precision),
        beta,
        "beta",
        "shape1 / (shape1 + shape2), shape1 + shape2",
    ),
    "Negative binomial": Task(  # SciPy's discrete distributions have no fit method
        families.negative_binomial,
        (8, 1.5),
        lambda mean, size: stats.nbinom(size, size / (size + mean)),
        None,
        "nbinom",
        "mu, size",
    ),
}


def in_r(task, x, kind, replicates):
    """The quartiles and the time, or NaN if R or its package is missing."""
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder) / "x", x)
        script = f"""library(fitdistrplus); x <- scan("x", quiet = TRUE); set.seed(1)
            started <- Sys.time()
            found <- bootdist(fitdist(x, "{task.in_r}"), "{"non" * (kind == "rows")}param", {replicates})
            seconds <- as.numeric(Sys.time() - started, "secs")
            draws <- with(found$estim, cbind({task.from_r}))
            cat(sprintf("%.10g", c(seconds, t(apply(draws, 2, quantile, 1:3 / 4, na.rm = TRUE)))))"""
        done = shutil.which("Rscript") and subprocess.run(
            ["Rscript", "-e", script], capture_output=True, cwd=folder
        )
    seconds, *quartiles = map(float, done.stdout.split()) if done and done.returncode == 0 else [np.nan] * 7
    return np.reshape(quartiles, (3, 2)), seconds


def in_scipy(task, x, kind, replicates):
    if task.in_scipy is None:
        return np.full((3, 2), np.nan), np.nan
    random, started = np.random.default_rng(1), time.perf_counter()
    if kind == "rows":
        options = {"n_resamples": replicates, "vectorized": False, "method": "percentile"}
        draws = stats.bootstrap((x,), task.in_scipy, random_state=random, **options).bootstrap_distribution.T
    else:
        samples = task.distribution(*task.in_scipy(x)).rvs((replicates, len(x)), random)
        draws = np.array([task.in_scipy(sample) for sample in samples])
    return np.quantile(draws, QUARTILES, axis=0), time.perf_counter() - started


def row(title, task, size, kind, replicates):
    x = task.distribution(*task.truth).rvs(size, np.random.default_rng(0))
    jax.clear_caches()
    found, first, own = timed(lambda: ml.fit(task.model, x).bootstrap(kind, None, replicates, seed=1), 3)
    assert not found.failed
    ours = np.quantile([found.draws[name] for name in found.names], QUARTILES, axis=1, method="nearest")
    quartiles, seconds = zip(*(tool(task, x, kind, replicates) for tool in (in_r, in_scipy)), strict=True)
    gap = np.nanmax(np.abs(quartiles - ours) / (ours[2] - ours[0]))
    assert not gap > 8 / np.sqrt(replicates)
    others = [*(f"{each:.2f}" for each in seconds), *(f"{each / own:,.1f}" for each in seconds)]
    cells = [title, str(size), kind, f"{first:.1f}", f"{own:.3f}", *others, f"{gap:.2f}"]
    return ["" if cell == "nan" else cell for cell in cells]


def main():
    warnings.simplefilter("ignore")
    replicates, *sizes = map(int, sys.argv[1:] or [10_000])
    print_machine("scipy")
    rows = [
        row(title, task, size, kind, replicates)
        for title, task in TASKS.items()
        for size in sizes or [30, 250]
        for kind in ("parametric", "rows")
    ]
    times = ["First s", "Then s", "bootdist s", "SciPy s", "Ratio to bootdist", "Ratio to SciPy"]
    print_table(["Model", "Rows", "Kind", *times, "Gap"], rows)


if __name__ == "__main__":
    main()
