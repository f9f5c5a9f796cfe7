"""What scaling.py measures, each in a fresh process."""

import time

import numpy as np
import pandas as pd
import psutil
from problems import PROBLEMS
from reporting import peak_megabytes, timed
from scipy.special import expit
from workloads import WORKLOADS, logistic

import mlejax as ml


def logistic_data(rows, columns):
    random = np.random.default_rng(0)
    X = random.standard_normal((rows, columns))
    y = random.logistic(size=rows) < X @ np.linspace(-1, 1, columns) / columns**0.5
    return ml.Model(logistic, {"coefficients": ml.real(columns)}), {"X": X, "y": y.astype(float)}


def large_fit(name, rows):
    """The seconds of a first and a second fit, and the megabytes of the data and of the peak."""
    if name == "weibull":
        model, data = ml.families.weibull, {"x": np.random.default_rng(0).weibull(1.7, rows)}
    else:
        model, data = logistic_data(rows, 5)
    megabytes = sum(column.nbytes for column in data.values()) / 1e6
    if name == "formula":
        model = ml.regression(ml.families.bernoulli, "y ~ 0 + a + b + c + d + e")
        data = pd.DataFrame(dict(zip("abcde", data["X"].T, strict=True), y=data["y"]), copy=False)
    status, first, then = timed(lambda: ml.fit(model, data).status, 1)
    assert status == "ok"
    return first, then, megabytes, peak_megabytes()


def wide_fit(count):
    """The status, the seconds with compilation, and the length of one more Newton step, worked in NumPy."""
    model, data = logistic_data(10 * count, count)
    fit, seconds, _ = timed(lambda: ml.fit(model, data), 0)
    X, chance = data["X"], expit(data["X"] @ fit.params["coefficients"])
    step = np.linalg.solve((X.T * chance * (1 - chance)) @ X, (data["y"] - chance) @ X)
    return fit.status, seconds, np.max(np.abs(step) / fit.se["coefficients"])


def growth_over_fits(count):
    """In megabytes, on new data each time, after a tenth as many fits have filled the caches."""
    random, resident = np.random.default_rng(0), []
    for fits in (count // 10, count):
        for _ in range(fits):
            WORKLOADS["mixture"].fit(PROBLEMS["mixture"].draw(random, 1)[0])
        resident.append(psutil.Process().memory_info().rss)
    return (resident[1] - resident[0]) / 1e6


def impossible_request(name):
    model, truth = WORKLOADS["weibull"].model, WORKLOADS["weibull"].truth
    request = {
        "wide": lambda: ml.fit(*logistic_data(10, 300_000)),
        "kept": lambda: ml.coverage(model, truth, n=100, replicates=4 * 10**9, keep=True),
        "simulated": lambda: ml.simulate(model, truth, n=10**6, replicates=10**7),
    }[name]
    started = time.perf_counter()
    try:
        request()
    except Exception as error:
        return time.perf_counter() - started, type(error).__name__, str(error)
    raise AssertionError("The request was granted.")
