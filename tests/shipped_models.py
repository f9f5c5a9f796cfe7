"""Studies of every kind of model, as a script defines them. Run as one, it prints their fingerprints."""

import functools
import json
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import scipy.stats
import sympy
import sympy.stats
from jax.scipy import stats

import mlejax as ml
from mlejax.replication.fingerprint import fingerprint

families = ml.families
KNOTS = jnp.array([0.5, 1.5])
POWER = 2
LINE = {"mu": ml.real()}


@dataclass
class Shifted:
    shift: float

    @functools.cached_property
    def twice(self):
        return 2 * self.shift

    def __call__(self, x, mu):
        return stats.norm.logpdf(x, mu + self.twice)


@functools.cache
def spread():
    return scipy.stats.t.ppf(0.9, 5) + scipy.stats.norm(0, 2).std()


@jax.custom_jvp
def square(x):
    return x * x


square.defjvp(lambda x, dx: (x[0] * x[0], 2 * x[0] * dx[0]))


@jax.jit
def jitted(x, mu):
    return -square(x - mu - KNOTS.sum()) / 2 - 0.5 * jnp.log(2 * jnp.pi)


def studies():
    random = np.random.default_rng(0)
    columns = {"dose": random.uniform(1, 2, 24), "arm": ["a", "b", "c"] * 8}
    frame = pd.DataFrame(columns).assign(kind=pd.Categorical(["u", "v"] * 12))
    x, a = sympy.symbols("x a", positive=True)
    halves = sympy.Piecewise((sympy.log(a) - a * x, x < 1), (sympy.log(a) - a * sympy.Max(x, 1), True))
    power = 2
    weibull, normal = families.weibull, families.normal

    def own(logpdf):
        return {"model": ml.Model(logpdf, LINE, support=ml.real()), "truth": {"mu": 1.0}, "n": 12}

    def regression(formula, data, size):
        truth = {"mean": [0.1] * size}
        return {"model": ml.regression(families.poisson, formula), "truth": truth, "data": data}

    def formula(model):
        return {"model": model, "truth": {"a": 1.5}, "n": 12}

    gamma = ml.Model.from_density(
        "x^(a - 1) * exp(-x) / gamma(a)", {"a": ml.positive()}, support=ml.positive()
    )
    series = "-x * Sum(a^k / factorial(k), (k, 0, 3))"
    return {
        "closure": own(lambda x, mu: stats.norm.logpdf(x, mu, spread() * power))
        | {"derived": {"twice": lambda p: power * p["mu"]}, "penalty": lambda p: 0.01 * p["mu"] ** 2},
        "object": own(Shifted(0.5)),
        "jit": own(jitted),
        "vmap": own(lambda x, mu: jax.vmap(stats.norm.logpdf, (0, None))(x, mu)),
        "text": formula(gamma),
        "series": formula(
            ml.normalised(ml.Model.from_sympy(series, {"a": ml.positive()}, support=ml.positive()))
        ),
        "piecewise": formula(ml.Model.from_sympy(halves, [a])),
        "variable": formula(ml.Model.from_sympy(sympy.stats.Exponential("x", a))),
        "pandas": regression("y ~ ns(dose, 2) + arm + kind + I(dose ** POWER)", frame, 7),
        "polars": regression("y ~ np.log(dose) + C(arm)", pl.DataFrame(columns), 4),
        "arrow": regression("y ~ dose + arm", pa.table(columns), 4) | {"cluster": "arm"},
        "mixture": {
            "model": ml.mixture(normal, normal),
            "truth": {"mean_1": 0, "sd_1": 1, "mean_2": 6, "sd_2": 1, "weights": [0.5, 0.5]},
            "n": 40,
        },
        "censored": {
            "model": ml.truncated(ml.censored(weibull, event="died"), lower=0.1),
            "truth": {"scale": 2, "shape": 1.5},
            "n": 30,
            "generator": ml.censoring(at=3.0),
        },
        "zeros": {"model": ml.zero_inflated(families.poisson), "truth": {"mean": 4, "zero": 0.3}, "n": 30},
        "binned": {
            "model": ml.binned(normal, upper="to", counts="count"),
            "truth": {"mean": 0, "sd": 1},
            "data": {"x": [-np.inf, -1, 0, 1], "to": [-1, 0, 1, np.inf], "count": [9, 9, 9, 9]},
        },
        "joint": {
            "model": ml.joint({"bench": weibull, "field": weibull}, separate=["scale"]),
            "truth": {"scale_bench": 1, "scale_field": 2, "shape": 1.5},
            "n": 15,
        },
    }


if __name__ == "__main__":
    print(json.dumps({name: fingerprint(study) for name, study in studies().items()}))
