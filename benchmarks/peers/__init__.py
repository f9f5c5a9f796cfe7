"""The problems as experienced users of other tools would write them.

Each peer simulates, fits from the true values, and gets standard errors. All draw with NumPy or R, which
are faster than `jax.random` here, and do the work that depends on the data alone once, outside the optimiser.
"""

import importlib
import time
import warnings

import numpy as np
from comparison import Answers, Timing
from problems import PROBLEMS

from peers import r

# Each makes a function from a batch of samples to their answers. It is imported only when it is wanted.
FITTERS = {
    "iminuit + numba": "minuit.wald",
    "iminuit `minos`": "minuit.profile",
    "`scipy.optimize`": "optimize.fitter",
    "jaxopt LBFGS": "vmapped.jaxopt_lbfgs",
    "Optimistix BFGS": "vmapped.optimistix_bfgs",
    "Optimistix Newton": "vmapped.optimistix_newton",
}
SAFE_FOR_NEWTON = {"beta", "weibull", "logistic", "negative_binomial", "maria"}  # it has no line search
BATCH = 128


def for_wald(name):
    newton = ["Optimistix Newton"] * (name in SAFE_FOR_NEWTON)
    return ["iminuit + numba", *r.IF_INSTALLED, "jaxopt LBFGS", "Optimistix BFGS", *newton]


def shared_samples(name, count=BATCH):
    return PROBLEMS[name].draw(np.random.default_rng(0), count)


def measure(peer, name, samples, *, seconds=np.inf, replicates=np.inf, simulate=True, clock="cpu"):
    """The answers on `samples`, and a replicate's time over a run of so many seconds or replicates."""
    if peer == "R":
        return r.study(name, samples, seconds, replicates, simulate, clock)
    problem, (module, function) = PROBLEMS[name], FITTERS[peer].split(".")
    make_fitter = getattr(importlib.import_module(f"peers.{module}"), function)
    read_clock = time.process_time if clock == "cpu" else time.perf_counter
    with warnings.catch_warnings(action="ignore"):
        started = time.perf_counter()
        fit_batch = make_fitter(name)
        answers = Answers(*fit_batch(samples))
        first = time.perf_counter() - started

        random, count, covered = np.random.default_rng(1), 0, 0
        started, clock_started = time.perf_counter(), read_clock()
        while count < replicates and time.perf_counter() - started < seconds:
            estimate, error, *_ = fit_batch(problem.draw(random, len(samples)) if simulate else samples)
            covered += (np.abs(estimate - problem.truth) < 1.96 * error).sum(axis=0)
            count += len(samples)
    spent, wall = read_clock() - clock_started, time.perf_counter() - started
    return Timing(spent / count, max(0.0, first - wall * len(samples) / count), answers)


def seconds_each(peer, name, limit):
    """All that a peer's own process does. The samples that warm it up count among its replicates."""
    if "replicates" in limit:
        limit = {"replicates": limit["replicates"] - BATCH}
    return measure(peer, name, shared_samples(name), **limit).seconds
