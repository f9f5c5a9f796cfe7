"""Nine worked cases, against answers from R, mpmath and closed forms. Each case names its reference."""

import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from examples import NORMAL, load
from jax.scipy import stats

import mlejax as ml

CASES = json.loads(Path(__file__).with_name("reference_cases.json").read_text())


def mixture(waiting, w, mu1, sigma1, mu2, sigma2):
    return jnp.log(w * stats.norm.pdf(waiting, mu1, sigma1) + (1 - w) * stats.norm.pdf(waiting, mu2, sigma2))


def per_person(deaths, days, population, after, p, mu):
    return stats.binom.logpmf(deaths, days * population, p + mu * after)


def per_day(deaths, days, after, rate, mu):
    return stats.poisson.logpmf(deaths, days * (rate + mu * after))


REAL, POSITIVE = ml.real(), ml.positive()
PER_DAY = ml.Model(per_day, {"rate": POSITIVE, "mu": REAL}, support=ml.integers())
MODELS = {
    "beta_symmetric": ml.Model(lambda x, a: stats.beta.logpdf(x, a, a), {"a": POSITIVE}, support=ml.unit()),
    "normal_known_sigma": ml.Model(lambda x, mu: stats.norm.logpdf(x, mu, 1.0), {"mu": REAL}),
    "normal": NORMAL,
    "beta": ml.Model(
        lambda x, alpha, beta: stats.beta.logpdf(x, alpha, beta), {"alpha": POSITIVE, "beta": POSITIVE}
    ),
    "faithful_mixture": ml.Model(
        mixture, {"w": ml.unit(), "mu1": REAL, "sigma1": POSITIVE, "mu2": REAL, "sigma2": POSITIVE}
    ),
    "maria_binomial": ml.Model(per_person, {"p": ml.unit(), "mu": REAL}, support=ml.integers()),
    "maria_poisson": PER_DAY,
    "maria_updated": PER_DAY,
    "normal_far_start": NORMAL,
}
EXPOSURES = {"maria_binomial": 42 * 3_500_000, "maria_poisson": 42, "maria_updated": 72}
LOGLIK_TOLERANCES = {"maria_binomial": 1e-6}  # float64 log-gammas of 1e8 lose 2e-7


@pytest.mark.parametrize("name", CASES)
def test_case_matches_from_its_start_and_from_none(name):
    case = CASES[name]
    for start in (case["start"], None):
        fit = ml.fit(MODELS[name], load(case["data"]), start=start)
        assert fit.status == "ok"
        assert fit.loglik == pytest.approx(case["loglik"], rel=0, abs=LOGLIK_TOLERANCES.get(name, 1e-8))
        intervals = fit.confint()
        for parameter, se in case["se"].items():
            assert fit.params[parameter] == pytest.approx(case["estimate"][parameter], rel=0, abs=1e-6 * se)
            assert fit.se[parameter] == pytest.approx(se, rel=1e-6, abs=0)
            np.testing.assert_allclose(
                intervals[parameter], case["profile95"][parameter], rtol=0, atol=1e-6 * se
            )


@pytest.mark.parametrize("name", EXPOSURES)
def test_excess_deaths(name):
    case, expected = CASES[name], CASES[name]["excess_deaths"]
    excess = ml.fit(MODELS[name], load(case["data"]), start=case["start"]).derive(
        lambda p: EXPOSURES[name] * p["mu"]
    )
    within = {"rtol": 0, "atol": 1e-6 * expected["se"]}
    np.testing.assert_allclose([excess.value, excess.se], [expected["estimate"], expected["se"]], **within)
    np.testing.assert_allclose(excess.confint(method="wald"), expected["wald95"], **within)
    np.testing.assert_allclose(excess.confint(), expected["profile95"], **within)


@pytest.mark.parametrize("solver", ["bfgs", "lbfgs"])
@pytest.mark.parametrize("name", ["normal_far_start", "maria_binomial"])
def test_quasi_newton_solvers_reach_the_same_answer(name, solver):
    case = CASES[name]
    fit = ml.fit(MODELS[name], load(case["data"]), start=case["start"], solver=solver)
    assert fit.status == "ok"
    for parameter, se in case["se"].items():
        assert fit.params[parameter] == pytest.approx(case["estimate"][parameter], rel=0, abs=1e-6 * se)
        assert fit.se[parameter] == pytest.approx(se, rel=1e-6, abs=0)
