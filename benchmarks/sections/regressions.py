"""Large regressions with standard errors: a density on arrays, and a formula on a data frame."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import pandas as pd
from comparison import Case, print_comparison, time_call
from peers import r
from problems import design
from workloads import answers, formula, logistic, named_columns, negative_binomial

import mlejax as ml
from mlejax import families

COLUMNS = 20


def censored_weibull(time, event, X, coefficients, shape):
    z = shape * (jnp.log(time) - X @ coefficients)
    return event * (jnp.log(shape / time) + z) - jnp.exp(z)


def draw_lifetimes(random, eta):
    lifetime, followed = np.exp(eta) * random.weibull(1.5, len(eta)), random.exponential(4, len(eta))
    return {"time": np.minimum(lifetime, followed), "event": (lifetime < followed).astype(float)}


slopes = {"coefficients": ml.real(COLUMNS)}
# The title, the rows, the responses at a linear predictor, the density, and the family.
TASKS = {
    "logistic": (
        "Logistic",
        10**6,
        lambda random, eta: {"y": (random.logistic(size=len(eta)) < eta).astype(float)},
        ml.Model(logistic, slopes, support=ml.integers(0, 1)),
        families.bernoulli,
    ),
    "negative_binomial": (
        "Negative binomial",
        200_000,
        lambda random, eta: {"y": random.negative_binomial(2, 2 / (2 + np.exp(eta))).astype(float)},
        ml.Model(negative_binomial, slopes | {"size": ml.positive()}, support=ml.integers()),
        families.negative_binomial,
    ),
    "weibull": (
        "Censored Weibull",
        100_000,
        draw_lifetimes,
        ml.Model(censored_weibull, slopes | {"shape": ml.positive()}),
        ml.censored(families.weibull, event="event"),
    ),
}


def time_mlejax(model, data):
    def fit():
        found = ml.fit(model, data)
        assert found.se is not None
        return found

    return time_call(fit, 2, lambda found: answers([found]))


def time_peers(name, X, responses):
    from peers.regressions import PEERS

    timings = {}
    for peer, fit in PEERS[name].items():
        fit(X[:1000], *(column[:1000] for column in responses.values()))  # for its lazy imports
        repeats = 0 if peer == "lifelines" else 1
        timings[peer] = time_call(partial(fit, X, *responses.values()), repeats, lambda found: found)
    if name == "weibull" and r.IF_INSTALLED:
        timings["R `survreg`"] = r.run("survival.R", X=X, **responses)
    return timings


def case(name, options):
    title, rows, draw, density, family = TASKS[name]
    random = np.random.default_rng(0)
    X = design(random, options.size(rows, 20_000), COLUMNS)
    responses = draw(random, X @ np.append(0.5, np.linspace(-0.3, 0.3, COLUMNS - 1)))
    regression = ml.regression(family, formula(density.response, X))
    ours = {
        "density": time_mlejax(density, {"X": X, **responses}),
        "formula": time_mlejax(regression, pd.DataFrame(named_columns(X) | responses)),
    }
    theirs = {} if options.alone else time_peers(name, X, responses)
    return Case(f"{title}, {len(X):,} rows, p = {COLUMNS}", ours, theirs, 3)


def run(options):
    cases = (case(name, options) for name in options.chosen(TASKS))
    print_comparison(cases, "ms", "Wall time of a fit with standard errors. The peers are given arrays.")
