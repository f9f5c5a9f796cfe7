"""The workloads as experienced users of other tools would write them.

Each peer simulates, fits from the true values, and gets standard errors. All draw with NumPy or R, which
are faster than `jax.random` here, and take logs of the data once, outside the optimiser.
"""

import math
import shutil
import subprocess
import tempfile
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numba
import numpy as np
from iminuit import Minuit
from jax.scipy.special import gammaln
from workloads import DESIGN, WORKLOADS

with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)
    import jaxopt


@dataclass(frozen=True)
class Timing:
    setup: float  # wall seconds to compile
    cpu: float  # seconds for each replicate
    wall: float
    estimates: np.ndarray  # on the samples that all tools share
    errors: np.ndarray


def draw(name, random, count):
    truth, shape = WORKLOADS[name].true_vector, (count, WORKLOADS[name].n)
    if name == "beta":
        return random.beta(*truth, shape)
    if name == "weibull":
        return truth[1] * random.weibull(truth[0], shape)
    if name == "mixture":
        first, z = random.random(shape) < truth[0], random.standard_normal(shape)
        return np.where(first, truth[1] + truth[3] * z, truth[2] + truth[4] * z)
    return (random.random(shape) < 1 / (1 + np.exp(-DESIGN @ truth))).astype(float)


def time_batches(name, fit_batch, shared_samples, replicates):
    """`fit_batch` takes as many samples as there are shared ones, and returns estimates and errors."""
    truth, size = WORKLOADS[name].true_vector, len(shared_samples)
    started = time.perf_counter()
    estimates, errors = fit_batch(shared_samples)
    first_call = time.perf_counter() - started

    random, batches, covered = np.random.default_rng(1), max(1, replicates // size), 0
    started, cpu_started = time.perf_counter(), time.process_time()
    for _ in range(batches):
        estimate, error = fit_batch(draw(name, random, size))
        covered += (np.abs(estimate - truth) < 1.96 * error).sum(axis=0)
    cpu, wall = time.process_time() - cpu_started, time.perf_counter() - started
    count = batches * size
    return Timing(max(0.0, first_call - wall / batches), cpu / count, wall / count, estimates, errors)


@numba.njit(fastmath=True)
def beta_cost(p, n, sum_log, sum_log1m):
    a, b = p
    return (
        n * (math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)) - (a - 1) * sum_log - (b - 1) * sum_log1m
    )


@numba.njit(fastmath=True)
def weibull_cost(p, log_x):
    shape, log_scale, total = p[0], math.log(p[1]), 0.0
    for value in log_x:
        total += math.exp(shape * (value - log_scale)) - (shape - 1) * (value - log_scale)
    return total - len(log_x) * (math.log(shape) - log_scale)


@numba.njit(fastmath=True)
def mixture_cost(p, x):
    first, second, total = p[0] / p[3], (1 - p[0]) / p[4], 0.0
    for value in x:
        u, v = (value - p[1]) / p[3], (value - p[2]) / p[4]
        total -= math.log(first * math.exp(-u * u / 2) + second * math.exp(-v * v / 2))
    return total


@numba.njit(fastmath=True)
def logistic_cost(p, y, design):
    eta = design @ p
    return np.sum(np.log1p(np.exp(eta)) - y * eta)


@numba.njit(fastmath=True)
def logistic_gradient(p, y, design):
    return (1 / (1 + np.exp(-(design @ p))) - y) @ design


def iminuit_numba(name, shared_samples, replicates):
    cost, prepare = {
        "beta": (beta_cost, lambda x: (len(x), np.log(x).sum(), np.log1p(-x).sum())),
        "weibull": (weibull_cost, lambda x: (np.log(x),)),
        "mixture": (mixture_cost, lambda x: (x,)),
        "logistic": (logistic_cost, lambda y: (y, DESIGN)),
    }[name]
    truth, data = WORKLOADS[name].true_vector, ()
    positive = (1e-9, None)
    limits = {"mixture": {0: (0, 1), 3: positive, 4: positive}, "logistic": {}}.get(
        name, {0: positive, 1: positive}
    )
    gradient = (lambda p: logistic_gradient(p, *data)) if name == "logistic" else None
    minuit = Minuit(lambda p: cost(p, *data), truth, grad=gradient)  # one object serves every sample
    minuit.errordef, minuit.strategy = Minuit.LIKELIHOOD, 0

    def fit_batch(samples):
        nonlocal data
        results = np.empty((2, len(samples), len(truth)))
        for i, sample in enumerate(samples):
            data = prepare(sample)
            minuit.reset()
            for position, limit in limits.items():
                minuit.limits[position] = limit
            minuit.migrad().hesse()
            results[:, i] = minuit.values, minuit.errors
        return results

    return time_batches(name, fit_batch, shared_samples, replicates)


def vmap_lbfgs(name, shared_samples, replicates):
    def beta(p, x):
        return gammaln(p[0] + p[1]) - gammaln(p[0]) - gammaln(p[1]) + (p[0] - 1) * x[0] + (p[1] - 1) * x[1]

    def weibull(p, log_x):
        z = log_x - jnp.log(p[1])
        return jnp.log(p[0] / p[1]) + (p[0] - 1) * z - jnp.exp(p[0] * z)

    def mixture(p, x):
        return WORKLOADS["mixture"].model.logpdf(x, p[0], p[1:3], p[3:])

    def logistic(p, y):
        return WORKLOADS["logistic"].model.logpdf(y, DESIGN, p)

    terms, prepare = {
        "beta": (beta, lambda x: (jnp.log(x), jnp.log1p(-x))),
        "weibull": (weibull, jnp.log),
        "mixture": (mixture, jnp.asarray),
        "logistic": (logistic, jnp.asarray),
    }[name]

    def cost(p, data):
        return -terms(p, data).sum()

    # Beta's shapes are optimised as logs, or a step below 0 keeps a whole batch to the last iteration.
    to_params, to_free = (jnp.exp, np.log) if name == "beta" else (jnp.asarray, np.asarray)
    solver = jaxopt.LBFGS(lambda free, data: cost(to_params(free), data), implicit_diff=False, unroll=False)

    def fit_one(sample):
        data = prepare(sample)
        estimate = to_params(solver.run(jnp.array(to_free(WORKLOADS[name].true_vector)), data).params)
        return estimate, jnp.sqrt(jnp.diag(jnp.linalg.inv(jax.hessian(cost)(estimate, data))))

    fit_all = jax.jit(lambda samples: jax.lax.map(fit_one, samples, batch_size=16))
    return time_batches(name, lambda samples: jax.device_get(fit_all(samples)), shared_samples, replicates)


def has_r():
    return shutil.which("Rscript") is not None


def r(name, shared_samples, replicates):
    with tempfile.TemporaryDirectory() as folder:
        for file, values in {
            "samples": shared_samples,
            "truth": WORKLOADS[name].true_vector,
            "X": DESIGN,
        }.items():
            np.savetxt(Path(folder, file), values)
        script = Path(__file__).with_name("peers.R")
        subprocess.run(["Rscript", script, name, str(replicates)], cwd=folder, check=True)
        cpu, wall = np.loadtxt(Path(folder, "seconds")) / replicates
        return Timing(0.0, cpu, wall, *np.hsplit(np.loadtxt(Path(folder, "fits")), 2))
