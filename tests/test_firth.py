"""Firth's bias reduction, against closed forms and R's brglm2 0.9 (type "AS_mean", epsilon 1e-12)."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from examples import POISSON, doubtful_fit, logistic, with_thorough
from jax.scipy import stats
from reference_models import HERE
from scipy import optimize, special
from scipy.stats import chi2
from test_reference_cases import assert_close

import mlejax as ml
from mlejax.resampling.methods import METHODS

families = ml.families
REFERENCE = json.loads((HERE / "data" / "firth_iris.json").read_text())
IRIS = pd.read_csv(HERE / "data" / REFERENCE["data"])
DESIGN = np.column_stack([np.ones(150), IRIS.sepal_length, IRIS.sepal_width])
SEPALS = "setosa ~ sepal_length + sepal_width"
VARIANCE = ml.Model(
    lambda x, mean, variance: -(jnp.log(2 * jnp.pi * variance) + (x - mean) ** 2 / variance) / 2,
    {"mean": ml.real(), "variance": ml.positive()},
    support=ml.real(),
)
SAMPLE = np.random.default_rng(1).gamma(2.0, size=8)


def firth(model, data, **options):
    return ml.fit(model, data, bias="firth", **options)


def estimates(fit):
    return fit.to_frame()["estimate"].to_numpy()


def assert_matches_the_reference(fit, name):
    se = REFERENCE["se"]["beta"]
    assert (fit.status, fit.bias, fit.df) == ("ok", "firth", 3)
    assert_close(fit.params[name], REFERENCE["estimate"]["beta"], se, "the estimates")
    assert_close(fit.se[name], se, se, "the standard errors")
    assert_close(fit.confint()[name], REFERENCE["profile95"]["beta"], se, "the limits")
    assert fit.loglik == pytest.approx(REFERENCE["loglik"], rel=0, abs=1e-8)
    assert fit.loglik + fit.penalty == pytest.approx(REFERENCE["loglik_unpenalised"], rel=0, abs=1e-8)
    fisher = np.sqrt(np.diag(np.linalg.inv(fit.information("expected"))))
    assert_close(fisher, REFERENCE["se_fisher"]["beta"], se, "Fisher's standard errors")


@pytest.fixture(scope="module")
def iris():
    return firth(ml.regression(families.bernoulli, SEPALS), IRIS)


def test_separated_irises_match_the_reference(iris):
    assert_matches_the_reference(iris, "p")
    assert iris.aic == pytest.approx(6 - 2 * REFERENCE["loglik_unpenalised"])
    assert str(iris).startswith("Firth's bias-reduced fit")


def test_a_separated_fit_suggests_firth_and_has_its_intervals(iris):
    plain = doubtful_fit('bias="firth"', iris.model, IRIS)
    limits = plain.confint(method="firth")["p"]
    assert_close(limits, REFERENCE["profile95"]["beta"], REFERENCE["se"]["beta"], "the limits")


def by_hand(y, X, beta):
    p = 1 / (1 + jnp.exp(-X @ beta))
    return y * jnp.log(p) + (1 - y) * jnp.log(1 - p)


@pytest.mark.thorough
@pytest.mark.parametrize("logpdf", [logistic, by_hand])
def test_a_users_logistic_density_matches_the_reference(logpdf):
    model = ml.Model(logpdf, {"beta": ml.real(3)}, support=ml.integers(0, 1))
    assert_matches_the_reference(firth(model, {"y": IRIS.setosa, "X": DESIGN}), "beta")


@pytest.mark.thorough
def test_the_null_fit_keeps_the_whole_models_penalty(iris):
    y = IRIS.setosa.to_numpy()

    def objective(rest):
        eta = DESIGN[:, :2] @ rest
        weights = special.expit(eta) * special.expit(-eta)
        penalty = np.linalg.slogdet(DESIGN.T * weights @ DESIGN)[1] / 2
        return -(y @ eta - np.logaddexp(0, eta).sum() + penalty)

    null = optimize.minimize(objective, [20, -4], method="Nelder-Mead", options={"fatol": 1e-12})
    expected = 2 * (REFERENCE["loglik"] + null.fun)
    assert iris.test("p:sepal_width").statistic == pytest.approx(expected, abs=1e-7)


def test_what_would_refit_by_maximum_likelihood_is_refused(iris):
    for attempt in (iris.robust, iris.bootstrap, iris.goodness_of_fit, lambda: ml.lr_test(iris, iris)):
        with pytest.raises(ml.ModelError, match="no bias="):
            attempt()
    for name in sorted(METHODS.keys() - {"wald", "profile", "firth"}):
        for attempt in (iris.confint, iris.predict, iris.derive(lambda p: p["p"][0]).confint):
            with pytest.raises(ml.ModelError, match="no bias="):
                attempt(method=name)


@pytest.mark.parametrize("seed", range(6))
def test_a_normal_variance_is_unbiased_at_any_scale(seed):
    random = np.random.default_rng(seed)
    scale = 10.0 ** random.uniform(-8, 8)
    x = scale * (random.normal(size=8) + random.uniform(-100, 100))
    fit = firth(VARIANCE, x)
    assert fit.params["mean"] == pytest.approx(x.mean(), rel=0, abs=1e-7 * scale)
    assert fit.params["variance"] == pytest.approx(x.var(ddof=1), rel=1e-7, abs=0)
    assert fit.se["mean"] == pytest.approx(x.std(ddof=1) / 8**0.5, rel=1e-7, abs=0)


def variance_limits(x):
    """The plain profile's lower limit, and the restricted likelihood's upper."""
    squares = len(x) * x.var()

    def limit(count, bracket):
        ratio = optimize.brentq(lambda r: count * (np.log(r) + 1 / r - 1) - chi2.ppf(0.95, 1), *bracket)
        return ratio * squares / count

    return limit(len(x), (0.01, 1)), limit(len(x) - 1, (1, 100))


def test_an_interval_reaches_as_far_as_the_plain_or_the_restricted_likelihoods():
    fit = firth(VARIANCE, SAMPLE)
    np.testing.assert_allclose(fit.confint()["variance"], variance_limits(SAMPLE), rtol=1e-6)
    with pytest.raises(ml.ModelError, match="one curve"):
        fit.profile("variance")


@pytest.mark.thorough
def test_a_study_gives_each_sample_its_own_estimate_and_interval():
    truth, options = {"mean": 0.0, "variance": 1.0}, {"n": 8, "replicates": 300, "seed": 3}
    row = ml.coverage(VARIANCE, truth, methods=["firth"], **options).to_frame().iloc[1]
    lower, upper = np.array([variance_limits(d["x"]) for d in ml.simulate(VARIANCE, truth, **options)]).T
    assert (row.below, row.above, row.failed) == pytest.approx((np.mean(upper < 1), np.mean(lower > 1), 0))
    assert row.width == pytest.approx(np.mean(upper - lower), rel=1e-4)


@pytest.mark.thorough
def test_a_study_has_finite_intervals_for_separated_samples():
    model, data = ml.regression(families.bernoulli, "y ~ x"), {"x": np.linspace(-1, 1, 10)}
    study = ml.coverage(model, {"p": [0, 4]}, data=data, methods=["profile", "firth"], replicates=100, seed=1)
    plain, reduced = (rows for _, rows in study.to_frame().groupby("method", sort=False))
    assert np.isinf(plain.width).all()
    assert np.isfinite(reduced.width).all()
    assert not reduced.failed.any()


def rate(x, rate):
    return jnp.log(rate) - rate * x


def exponential_kernel(x, rate):
    return -rate * x


CLOSED_FORMS = {
    "rate": (
        lambda: ml.Model(rate, {"rate": ml.positive()}, support=ml.positive()),
        SAMPLE,
        {},
        [7 / SAMPLE.sum()],
    ),
    "normalised": (
        lambda: ml.normalised(ml.Model(exponential_kernel, {"rate": ml.positive()}, support=ml.positive())),
        SAMPLE,
        {},
        [7 / SAMPLE.sum()],
    ),
    "sympy": (
        lambda: ml.Model.from_sympy("log(a) - a*x", {"a": ml.positive()}, support=ml.positive()),
        SAMPLE,
        {},
        [7 / SAMPLE.sum()],
    ),
    "sd": (lambda: families.normal, SAMPLE, {}, [SAMPLE.mean(), np.sqrt(8 * SAMPLE.var() / 6.5)]),
    "fixed": (lambda: families.pareto, 1 + SAMPLE, {"fixed": {"scale": 1}}, [7 / np.log1p(SAMPLE).sum()]),
    "poisson": (lambda: POISSON, np.array([0, 3, 1, 7]), {}, [2.75]),
    "shares": (lambda: families.categorical, np.array([0, 1, 1, 2, 2, 2]), {}, [1 / 6, 1 / 3, 1 / 2]),
    "halves": (
        lambda: ml.regression(families.bernoulli, "y ~ 0 + g"),
        {"y": [0, 1, 0], "g": ["a", "a", "b"], "count": [3, 7, 5]},
        {"frequencies": "count"},
        np.log([7.5 / 3.5, 0.5 / 5.5]),
    ),
    "frequencies": (
        lambda: VARIANCE,
        SAMPLE,
        {"frequencies": np.arange(8)},
        [np.average(SAMPLE, weights=np.arange(8)), np.cov(SAMPLE, fweights=np.arange(8))],
    ),
    "regression": (
        lambda: ml.regression(VARIANCE, "x ~ 0 + g"),
        {"x": SAMPLE, "g": list("aabbccdd")},
        {},
        [*SAMPLE.reshape(4, 2).mean(axis=1), SAMPLE.reshape(4, 2).var(axis=1, ddof=1).mean()],
    ),
}


@pytest.mark.thorough
@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_closed_forms(name):
    model, data, options, expected = CLOSED_FORMS[name]
    np.testing.assert_allclose(estimates(firth(model(), data, **options)), expected, rtol=1e-7)


BIRTHS = pd.read_csv(HERE / "data" / "birthwt.csv")[::9]
DOSES = {"x": np.arange(1.0, 6), "y": [0, 0, 1, 6, 8], "trials": [4, 5, 3, 7, 8]}
GAMMA = ml.Model(
    lambda x, mean, shape: stats.gamma.logpdf(x, shape, scale=mean / shape),
    {"mean": ml.positive(), "shape": ml.positive()},
    support=ml.positive(),
)
BRGLM2 = {
    "probit": (families.bernoulli, SEPALS, "probit", IRIS, [11.69608059, -5.020405899, 4.895852506]),
    "cloglog": (families.bernoulli, SEPALS, "cloglog", IRIS, [20.33286236, -7.806669876, 6.630872761]),
    "trials": (families.binomial, "y ~ x", None, DOSES, [-7.304118591, 2.221977125]),
    "cloglog trials": (families.binomial, "y ~ x", "cloglog", DOSES, [-4.725024113, 1.273194456]),
    "gamma": (
        GAMMA,
        "lwt ~ age + smoke",
        None,
        BIRTHS,
        [4.717223639, 0.00947591065, -0.1906876666, 40.43788305],
    ),
    "offset": (
        families.poisson,
        "ptl ~ age + smoke + offset(log(lwt))",
        None,
        BIRTHS,
        [-12.42841896, 0.2077160079, 1.343770968],
    ),
    "sqrt": (families.poisson, "age ~ smoke", "sqrt", BIRTHS, [5.093359176, -0.4129478689]),
    "brmultinom": (
        families.categorical,
        "race ~ smoke + age",
        None,
        BIRTHS,
        [-1.286548845, -0.9984018541, 0.1132834284, -6.88648375, 1.484376059, 0.3251860813],
    ),
    "brnb": (
        families.negative_binomial,
        "Days ~ Eth + Sex",
        None,
        pd.read_csv(HERE / "data" / "quine.csv")[::5],
        [3.33286923956, -0.88370897309, -0.12496989658, 1.22389956922],
    ),
}


@pytest.mark.thorough
@pytest.mark.parametrize("name", with_thorough(BRGLM2, BRGLM2.keys() - {"cloglog trials"}))
def test_regressions_match_brglm2(name):
    """Its transformation of a dispersion is "inverse", which gives the shape or the size."""
    family, formula, link, data, expected = BRGLM2[name]
    fit = firth(ml.regression(family, formula, links=link), data)
    assert_close(estimates(fit), expected, np.sqrt(np.diag(fit.cov)), name)


@pytest.mark.thorough
def test_a_separated_ordinal_regression_solves_the_adjusted_score_in_its_cuts():
    x, y = np.linspace(-2, 2, 12), np.repeat([0, 1, 2], 4)
    point = estimates(firth(ml.regression(families.ordinal, "y ~ x"), {"x": x, "y": y}))

    def chances(theta):
        return jnp.diff(jax.nn.sigmoid(theta[1:] - theta[0] * x[:, None]), prepend=0.0, append=1.0)

    p, first, second = chances(point), jax.jacfwd(chances)(point), jax.hessian(chances)(point)
    scores = first / p[..., None]
    inverse = np.linalg.inv(np.einsum("ikr,iks->rs", first, scores))
    adjustment = np.einsum("rs,ikrs,ikt->t", inverse, second, scores) / 2
    np.testing.assert_allclose(scores[np.arange(12), y].sum(axis=0), -adjustment, atol=1e-7)


@pytest.mark.parametrize(
    ("model", "data", "options", "message"),
    [
        (VARIANCE, SAMPLE, {"bias": "Firth"}, 'must be "firth"'),
        (VARIANCE, SAMPLE, {"penalty": lambda p: p["mean"] ** 2}, "another penalty"),
        (VARIANCE, SAMPLE, {"constraints": lambda p: p["mean"] >= 0}, "constraints"),
        (VARIANCE, SAMPLE, {"sampling_weights": SAMPLE}, "sampling weights"),
        (ml.Model(rate, {"rate": ml.positive()}), SAMPLE, {}, "support"),
        (ml.censored(families.weibull, event="e"), {"x": SAMPLE, "e": SAMPLE > 1}, {}, "censored"),
    ],
)
def test_settings_with_no_adjustment_are_refused(model, data, options, message):
    with pytest.raises(ml.ModelError, match=message):
        ml.fit(model, data, **{"bias": "firth"} | options)


def autoregression(x, a):
    return stats.norm.logpdf(x - a * jnp.append(0, x[:-1]))


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (families.pareto, SAMPLE, "the support depends on scale"),
        (families.gpd, np.random.default_rng(1).beta(1, 2.5, 200), "does not have the moments"),
        (families.laplace, SAMPLE, "kink"),
        (POISSON, np.zeros(4), "on a boundary"),
        (ml.Model(autoregression, {"a": ml.real()}, support=ml.real()), SAMPLE, "not independent"),
        (ml.regression(families.poisson, "y ~ x + I(2 * x)"), DOSES, "do not identify"),
    ],
)
def test_conditions_that_fail_are_named(model, data, message):
    with pytest.raises(ml.ModelError, match=message):
        firth(model, data)


@pytest.mark.thorough
def test_a_peak_that_a_far_covariate_makes_does_not_cut_off_what_the_data_allow():
    x, y = np.array([0, 1, 2, 3, 4, 5, 6, 100.0]), np.arange(8) > 3
    fit = ml.fit(ml.regression(ml.families.bernoulli, "y ~ x"), {"x": x, "y": y}, bias="firth")
    assert sorted(fit.maxima.values[:, 1])[-1] == pytest.approx(1.069, abs=1e-3)  # brglm2's
    assert fit.params["p"][1] < 0.1
    assert fit.confint()["p"][1, 1] == np.inf  # the data are separated
