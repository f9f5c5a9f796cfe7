"""The model of each case in reference_cases.json, written in the way that first comes to mind."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from examples import NORMAL, load
from jax.nn import sigmoid
from jax.scipy import stats

import mlejax as ml

HERE = Path(__file__).parent
REFERENCES = json.loads((HERE / "reference_cases.json").read_text())


class Case(NamedTuple):
    model: ml.Model
    columns: Callable | None = None  # makes the columns that the file lacks
    derived: Callable | None = None


def table_of(name):
    file = REFERENCES[name]["data"]
    return pd.read_csv(HERE / "data" / file) if (HERE / "data" / file).exists() else load(file)


def data_of(name):
    table, columns = table_of(name), CASES[name].columns
    return dict(table) | (columns(table) if columns else {})


def design(*columns):
    return {"X": np.column_stack(np.broadcast_arrays(*columns)).astype(float)}


# One sample


def mixture(waiting, w, mu1, sigma1, mu2, sigma2):
    return jnp.log(w * stats.norm.pdf(waiting, mu1, sigma1) + (1 - w) * stats.norm.pdf(waiting, mu2, sigma2))


def weibull(serving, shape, scale):
    return jnp.log(shape / scale) + (shape - 1) * jnp.log(serving / scale) - (serving / scale) ** shape


def lognormal(x, meanlog, sdlog):
    return stats.norm.logpdf(jnp.log(x), meanlog, sdlog) - jnp.log(x)


def negative_binomial(y, mu, size):
    return stats.nbinom.logpmf(y, size, size / (size + mu))


def gev(level, loc, scale, shape):
    t = 1 + shape * (level - loc) / scale
    return jnp.where(t > 0, -jnp.log(scale) - (1 + 1 / shape) * jnp.log(t) - t ** (-1 / shape), -jnp.inf)


def return_level_100(p):
    return p["loc"] + p["scale"] * ((-jnp.log(0.99)) ** -p["shape"] - 1) / p["shape"]


def gpd(excess, scale, shape):
    return -jnp.log(scale) - (1 + 1 / shape) * jnp.log1p(shape * excess / scale)


# Censoring


def censored_weibull(time, event, X, beta, sigma):
    z = (jnp.log(time) - X @ beta) / sigma
    return event * (z - jnp.log(sigma * time)) - jnp.exp(z)


def censored_lognormal(left, right, is_open, meanlog, sdlog):
    def cdf(x):
        return stats.norm.cdf(jnp.log(x), meanlog, sdlog)

    between = jnp.where(is_open, 1, cdf(right)) - cdf(left)
    return jnp.where((left == right) & ~is_open, lognormal(left, meanlog, sdlog), jnp.log(between))


# Regression


def per_person(deaths, days, population, after, p, mu):
    return stats.binom.logpmf(deaths, days * population, p + mu * after)


def per_day(deaths, days, after, rate, mu):
    return stats.poisson.logpmf(deaths, days * (rate + mu * after))


def logistic(low, X, beta):
    return stats.bernoulli.logpmf(low, sigmoid(X @ beta))


def probit(low, X, beta):
    return stats.bernoulli.logpmf(low, stats.norm.cdf(X @ beta))


def birthwt_design(d):
    return design(1, d.age, d.lwt, d.race == "black", d.race == "other", d.smoke, d.ptl, d.ht, d.ui)


def poisson_with_offset(y, X, weeks, beta):
    return stats.poisson.logpmf(y, weeks * jnp.exp(X @ beta))


def epil_design(d):
    treated, later = d.trt == "progabide", d.period > 0
    return design(1, treated, later, treated & later)


def absences(Days, X, beta, theta):
    return negative_binomial(Days, jnp.exp(X @ beta), theta)


def quine_design(d):
    return design(1, d.Eth == "N", d.Sex == "M", d.Age == "F1", d.Age == "F2", d.Age == "F3", d.Lrn == "SL")


def zero_inflated(art, X, beta, gamma, theta):
    q = sigmoid(X @ gamma)
    return jnp.log(q * (art == 0) + (1 - q) * jnp.exp(negative_binomial(art, jnp.exp(X @ beta), theta)))


def biochemists_design(d):
    return design(1, d.fem == "Women", d.mar == "Married", d.kid5, d.phd, d.ment)


def ordered_logit(Sat, X, Freq, beta, cut):
    low, medium = sigmoid(cut[0] - X @ beta), sigmoid(cut[1] - X @ beta)
    return Freq * jnp.log(jnp.where(Sat == 0, low, jnp.where(Sat == 1, medium - low, 1 - medium)))


def housing_columns(d):
    types = (d.Type == kind for kind in ("Apartment", "Atrium", "Terrace"))
    columns = design(d.Infl == "Medium", d.Infl == "High", *types, d.Cont == "High")
    return columns | {"Sat": d.Sat.map({"Low": 0, "Medium": 1, "High": 2})}


def beta_binomial(R, N, X, beta, rho):
    mean, precision = sigmoid(X @ beta), (1 - rho) / rho
    return stats.betabinom.logpmf(R, N, mean * precision, (1 - mean) * precision)


# Dependent rows


def ar1(x, phi, mean, sigma):
    first = stats.norm.logpdf(x[0], mean, sigma / jnp.sqrt(1 - phi**2))
    return first + stats.norm.logpdf(x[1:], mean + phi * (x[:-1] - mean), sigma).sum()


def arma11(x, phi, theta, mean, sigma):
    def step(forecast, y):
        m, v = forecast
        following = phi * y + theta * (y - m) / v, 1 + theta**2 - theta**2 / v
        return following, stats.norm.logpdf(y, m, sigma * jnp.sqrt(v))

    return jax.lax.scan(step, (0.0, (1 + 2 * phi * theta + theta**2) / (1 - phi**2)), x - mean)[1]


def random_slopes(Reaction, X, beta, sd0, sd1, rho, sigma):
    """Each subject has ten consecutive rows, for the same ten days."""
    G = jnp.array([[sd0**2, rho * sd0 * sd1], [rho * sd0 * sd1, sd1**2]])
    Z = X[:10]
    cov = Z @ G @ Z.T + sigma**2 * jnp.eye(10)
    return stats.multivariate_normal.logpdf(Reaction.reshape(-1, 10), Z @ beta, cov).sum()


REAL, POSITIVE, CORRELATION = ml.real(), ml.positive(), ml.interval(-1, 1)
LOGNORMAL = {"meanlog": REAL, "sdlog": POSITIVE}
PER_DAY = ml.Model(per_day, {"rate": POSITIVE, "mu": REAL}, support=ml.integers())

CASES = {
    "beta_symmetric": Case(
        ml.Model(lambda x, a: stats.beta.logpdf(x, a, a), {"a": POSITIVE}, support=ml.unit())
    ),
    "normal_known_sigma": Case(ml.Model(lambda x, mu: stats.norm.logpdf(x, mu, 1.0), {"mu": REAL})),
    "normal": Case(NORMAL),
    "beta": Case(
        ml.Model(
            lambda x, alpha, beta: stats.beta.logpdf(x, alpha, beta), {"alpha": POSITIVE, "beta": POSITIVE}
        )
    ),
    "faithful_mixture": Case(
        ml.Model(mixture, {"w": ml.unit(), "mu1": REAL, "sigma1": POSITIVE, "mu2": REAL, "sigma2": POSITIVE})
    ),
    "maria_binomial": Case(
        ml.Model(per_person, {"p": ml.unit(), "mu": REAL}, support=ml.integers()),
        derived=lambda p: 42 * 3_500_000 * p["mu"],
    ),
    "maria_poisson": Case(PER_DAY, derived=lambda p: 42 * p["mu"]),
    "maria_updated": Case(PER_DAY, derived=lambda p: 72 * p["mu"]),
    "normal_far_start": Case(NORMAL),
    "gamma_groundbeef": Case(
        ml.Model(
            lambda serving, shape, rate: stats.gamma.logpdf(serving, shape, scale=1 / rate),
            {"shape": POSITIVE, "rate": POSITIVE},
        )
    ),
    "weibull_groundbeef": Case(ml.Model(weibull, {"shape": POSITIVE, "scale": POSITIVE})),
    "lognormal_groundbeef": Case(
        ml.Model(lognormal, LOGNORMAL).columns(x="serving"),
        derived=lambda p: jnp.exp(p["meanlog"] + p["sdlog"] ** 2 / 2),
    ),
    "student_t_newcomb": Case(
        ml.Model(
            lambda x, loc, scale, df: stats.t.logpdf(x, df, loc, scale),
            {"loc": REAL, "scale": POSITIVE, "df": POSITIVE},
        )
    ),
    "negbin_toxocara": Case(
        ml.Model(negative_binomial, {"size": POSITIVE, "mu": POSITIVE}).columns(y="number")
    ),
    "gev_portpirie": Case(
        ml.Model(gev, {"loc": REAL, "scale": POSITIVE, "shape": REAL}), derived=return_level_100
    ),
    "gpd_alae": Case(ml.Model(gpd, {"scale": POSITIVE, "shape": REAL})),
    "weibull_lung": Case(
        ml.Model(censored_weibull, {"beta": ml.real(4), "sigma": POSITIVE}),
        lambda d: design(1, d.age, d.sex == "female", d.ecog),
    ),
    "interval_salinity": Case(
        ml.Model(censored_lognormal, LOGNORMAL),
        lambda d: {"is_open": d.right.isna(), "right": d.right.fillna(d.left)},
    ),
    "logistic_birthwt": Case(ml.Model(logistic, {"beta": ml.real(9)}), birthwt_design),
    "probit_birthwt": Case(ml.Model(probit, {"beta": ml.real(9)}, support=ml.integers(0, 1)), birthwt_design),
    "poisson_offset_epil": Case(ml.Model(poisson_with_offset, {"beta": ml.real(4)}), epil_design),
    "negbin_quine": Case(ml.Model(absences, {"beta": ml.real(7), "theta": POSITIVE}), quine_design),
    "zinb_biochemists": Case(
        ml.Model(zero_inflated, {"beta": ml.real(6), "gamma": ml.real(6), "theta": POSITIVE}),
        biochemists_design,
    ),
    "ordered_logit_housing": Case(
        ml.Model(ordered_logit, {"beta": ml.real(6), "cut": ml.ordered(2)}), housing_columns
    ),
    "betabinomial_lirat": Case(
        ml.Model(beta_binomial, {"beta": ml.real(4), "rho": ml.unit()}),
        lambda d: design(1, d.grp == 2, d.grp == 3, d.grp == 4),
    ),
    "ar1_lh": Case(ml.Model(ar1, {"phi": CORRELATION, "mean": REAL, "sigma": POSITIVE})),
    "arma11_lakehuron": Case(
        ml.Model(arma11, {"phi": CORRELATION, "theta": CORRELATION, "mean": REAL, "sigma": POSITIVE})
    ),
    "lmm_sleepstudy": Case(
        ml.Model(
            random_slopes,
            {"beta": ml.real(2), "sd0": POSITIVE, "sd1": POSITIVE, "rho": CORRELATION, "sigma": POSITIVE},
        ),
        lambda d: design(1, d.Days),
    ),
}
