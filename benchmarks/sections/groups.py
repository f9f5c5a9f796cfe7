"""One model fitted to each of many groups of unequal size, against loops."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import pandas as pd
from comparison import Answers, Case, print_comparison, time_call
from peers import minuit, r
from peers.regressions import statsmodels_logistic
from workloads import WORKLOADS

import mlejax as ml


def logistic(y, a, b, coefficients):
    eta = coefficients[0] + coefficients[1] * a + coefficients[2] * b
    return y * eta - jnp.logaddexp(0, eta)


MODELS = {
    "weibull": {"density": WORKLOADS["weibull"].model, "family": ml.families.weibull},
    "logistic": {
        "density": ml.Model(logistic, {"coefficients": ml.real(3)}, support=ml.integers(0, 1)),
        "formula": ml.regression(ml.families.bernoulli, "y ~ a + b"),
    },
}


def table(name, count):
    random = np.random.default_rng(0)
    group = np.repeat(
        np.arange(count), random.integers(*((10, 200) if name == "weibull" else (50, 300)), count)
    )
    if name == "weibull":
        scale, shape = random.lognormal(3, 1, count), random.uniform(0.8, 3, count)
        return pd.DataFrame({"group": group, "x": scale[group] * random.weibull(shape[group])})
    a, b = random.normal(size=(2, len(group)))
    y = random.logistic(size=len(group)) < random.normal(0, 0.3, count)[group] + 0.5 * a - 0.5 * b
    return pd.DataFrame({"group": group, "a": a, "b": b, "y": y.astype(int)})


def time_mlejax(model, data, looped):
    def fit_all():
        fits = ml.fit_groups(model, data, "group")
        fits.to_frame()
        return fits

    return time_call(fit_all, 2, lambda fits: Answers(fits.estimates[:looped], fits.se[:looped]))


def by_minuit(data):
    x = data["x"].to_numpy()
    samples = [x[rows] for rows in data.groupby("group").indices.values()]
    return minuit.fitter("weibull", from_moments=True)(samples)


def by_statsmodels(data):
    X, y = np.column_stack([np.ones(len(data)), data["a"], data["b"]]), data["y"].to_numpy()
    fits = [statsmodels_logistic(X[rows], y[rows])[:2] for rows in data.groupby("group").indices.values()]
    return np.stack(fits, axis=1)


def time_peers(name, data, scale):
    peer, loop = ("iminuit + numba", by_minuit) if name == "weibull" else ("statsmodels", by_statsmodels)
    timings = {peer: time_call(partial(loop, data), 1, lambda found: Answers(*found), scale)}
    if r.IF_INSTALLED:
        timings["R"] = in_r = r.run("groups.R", name=name, **data)
        in_r.seconds, in_r.is_projected = in_r.seconds * scale, True
    return timings


def case(name, count, looped, options):
    data = table(name, count)
    ours = {form: time_mlejax(model, data, looped) for form, model in MODELS[name].items()}
    theirs = {} if options.alone else time_peers(name, data[data["group"] < looped], count / looped)
    return Case(f"{name.capitalize()}, {len(data):,} rows", ours, theirs, 10)


def run(options):
    count, looped = options.size((10_000, 2000), (200, 100))
    cases = (case(name, count, looped, options) for name in options.chosen(MODELS))
    caption = f"Wall time for {count:,} groups. The loops fit {looped:,}, and their times are scaled up."
    print_comparison(cases, "ms", caption)
