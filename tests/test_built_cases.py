"""The reference cases, built from families and combinators alone, and fitted with no start."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from examples import with_thorough
from reference_models import REFERENCES, table_of

import mlejax as ml
from mlejax import families

LEVELS = {
    "race": ["white", "black", "other"],
    "sex": ["male", "female"],
    "mar": ["Single", "Married"],
    "Sat": ["Low", "Medium", "High"],
    "Infl": ["Low", "Medium", "High"],
    "Type": ["Tower", "Apartment", "Atrium", "Terrace"],
    "Cont": ["Low", "High"],
}
BIRTHS = "low ~ age + lwt + race + smoke + ptl + ht + ui"
ARTICLES = "fem + mar + kid5 + phd + ment"


class Case(NamedTuple):
    model: ml.Model
    convert: Callable = dict  # to the reference's parameters
    options: dict = {}  # noqa: RUF012


CASES = {
    "normal": Case(families.normal, lambda mean, sd: {"mu": mean, "sigma": sd}),
    "beta": Case(
        families.beta, lambda mean, precision: {"alpha": mean * precision, "beta": (1 - mean) * precision}
    ),
    "gamma_groundbeef": Case(
        families.gamma.columns(x="serving"), lambda scale, shape: {"shape": shape, "rate": 1 / scale}
    ),
    "weibull_groundbeef": Case(families.weibull.columns(x="serving")),
    "lognormal_groundbeef": Case(families.lognormal.columns(x="serving")),
    "student_t_newcomb": Case(families.student_t),
    "negbin_toxocara": Case(
        families.negative_binomial.columns(x="number"), lambda mean, size: {"mu": mean, "size": size}
    ),
    "gev_portpirie": Case(families.gev.columns(x="level")),
    "gpd_alae": Case(families.gpd.columns(x="excess")),
    "faithful_mixture": Case(
        ml.mixture(families.normal.columns(x="waiting"), families.normal),
        lambda mean_1, sd_1, mean_2, sd_2, weights: {
            "w": weights[0],
            "mu1": mean_1,
            "sigma1": sd_1,
            "mu2": mean_2,
            "sigma2": sd_2,
        },
    ),
    "weibull_lung": Case(
        ml.regression(ml.censored(families.weibull, event="event"), "time ~ age + sex + ecog"),
        lambda scale, shape: {"beta": scale, "sigma": 1 / shape},
    ),
    "interval_salinity": Case(ml.censored(families.lognormal.columns(x="left"), upper="right")),
    "zinb_biochemists": Case(
        ml.regression(
            ml.zero_inflated(families.negative_binomial), f"art ~ {ARTICLES}", formulas={"zero": ARTICLES}
        ),
        lambda mean, size, zero: {"beta": mean, "gamma": zero, "theta": size},
    ),
    "logistic_birthwt": Case(ml.regression(families.bernoulli, BIRTHS), lambda p: {"beta": p}),
    "probit_birthwt": Case(ml.regression(families.bernoulli, BIRTHS, links="probit"), lambda p: {"beta": p}),
    "poisson_offset_epil": Case(
        ml.regression(families.poisson, "y ~ trt * I(period > 0) + offset(log(weeks))"),
        lambda mean: {"beta": mean},
    ),
    "negbin_quine": Case(
        ml.regression(families.negative_binomial, "Days ~ Eth + Sex + Age + Lrn"),
        lambda mean, size: {"beta": mean, "theta": size},
    ),
    "ordered_logit_housing": Case(
        ml.regression(families.ordinal, "Sat ~ Infl + Type + Cont"),
        lambda location, cuts: {"beta": location, "cut": cuts},
        {"frequencies": "Freq"},
    ),
    "betabinomial_lirat": Case(
        ml.regression(families.beta_binomial.columns(trials="N"), "R ~ C(grp)"),
        lambda p, rho: {"beta": p, "rho": rho},
    ),
}


COSTLY = ["betabinomial_lirat", "interval_salinity", "ordered_logit_housing", "probit_birthwt", "gpd_alae"]


@pytest.mark.parametrize("name", with_thorough(CASES, COSTLY))
def test_a_case_has_the_references_estimates_and_every_kind_of_error(name):
    (model, convert, options), reference, table = CASES[name], REFERENCES[name], table_of(name)
    table = table.assign(**{key: pd.Categorical(table[key], LEVELS[key]) for key in table if key in LEVELS})
    fit = ml.fit(model, table, **options)
    assert fit.status == "ok"
    assert fit.loglik == pytest.approx(reference["loglik"], rel=0, abs=1e-8)

    # The delta method, with derivatives by a complex step.
    moved = [
        convert(**{**fit.params, key: value + 1e-30j * step.reshape(value.shape)})
        for key, value in fit.params.items()
        for step in np.eye(value.size)
    ]
    fits = {"se": fit, "sandwich_se": fit.robust()}
    fits |= {"cluster_se": fit.robust("subject")} if "cluster_se" in reference else {}
    for parameter, se in reference["se"].items():
        slopes = np.imag([np.ravel(each[parameter]) for each in moved]) / 1e-30
        error = (moved[0][parameter].real - reference["estimate"][parameter]) / se
        np.testing.assert_allclose(error, 0, atol=1e-6)
        for kind, each in fits.items():
            found = np.sqrt(np.diag(slopes.T @ each.cov @ slopes))
            np.testing.assert_allclose(found, reference[kind][parameter], rtol=1e-6, err_msg=kind)

    if name == "ordered_logit_housing":
        np.testing.assert_allclose(fit.confint()["location"], reference["profile95"]["beta"], atol=1e-7)
