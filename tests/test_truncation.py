"""Truncated and binned models, and what any model's density gives, against VGAM, scipy and closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from reference_models import table_of
from scipy import optimize, stats

import mlejax as ml
from mlejax.compose import distribution
from mlejax.families import negative_binomial, normal, poisson, weibull

INF, NAN = np.inf, np.nan
AUTHORS = table_of("zinb_biochemists").query("art > 0")
thorough = pytest.mark.thorough


def own_weibull(x, scale, shape):
    return jnp.log(shape / scale) + (shape - 1) * jnp.log(x / scale) - (x / scale) ** shape


POSITIVES = {"scale": ml.positive(), "shape": ml.positive()}
OWN_WEIBULL = ml.Model(own_weibull, POSITIVES, support=ml.positive())
OWN_POISSON = ml.Model(
    lambda x, mean: jax.scipy.stats.poisson.logpmf(x, mean), {"mean": ml.positive()}, support=ml.integers()
)


def delayed_entries():
    random = np.random.default_rng(1)
    z, entry = random.normal(size=80), random.uniform(0, 2, 80) * (random.random(80) < 0.7)
    life, end = np.exp(1 + 0.4 * z) * random.weibull(1.5, 80), entry + random.exponential(4, 80)
    return pd.DataFrame({"t": np.minimum(life, end), "died": life <= end, "z": z, "entry": entry})[
        life > entry
    ]


def test_a_zero_truncated_poisson_matches_vgam():
    fit = ml.fit(ml.regression(ml.truncated(poisson, lower=1), "art ~ ment"), AUTHORS)
    assert fit.loglik == pytest.approx(-1089.56236774, abs=1e-7)
    np.testing.assert_allclose(fit.params["mean"], [0.5394391093901, 0.0187082998827], rtol=1e-7)
    np.testing.assert_allclose(fit.se["mean"], [0.04219780566080, 0.00219253241484], rtol=1e-6)


@thorough
def test_a_zero_truncated_negative_binomial_matches_vgam():
    fit = ml.fit(ml.truncated(ml.regression(negative_binomial, "art ~ ment"), lower=1), AUTHORS)
    assert fit.loglik == pytest.approx(-1031.97724865, abs=1e-7)
    np.testing.assert_allclose(fit.params["mean"], [0.2141005095040, 0.0248324708583], rtol=1e-6)
    assert np.log(fit.params["size"]) == pytest.approx(0.5166355996790, rel=1e-6)


def test_delayed_entry_is_the_same_in_either_order():
    data, law = delayed_entries(), stats.weibull_min(1.5, scale=3)
    expected = np.where(data.died, law.logpdf(data.t), law.logsf(data.t)) - law.logsf(data.entry)
    for model in (
        ml.truncated(ml.censored(weibull, event="died"), lower="entry"),
        ml.censored(ml.truncated(weibull, lower="entry"), event="died"),
    ):
        terms = ml.Likelihood(model.columns(x="t"), data).pointwise({"scale": 3, "shape": 1.5})
        np.testing.assert_allclose(terms, expected, rtol=1e-12)


def test_limits_from_columns_and_twice_over_match_scipy():
    random = np.random.default_rng(2)
    lower = np.append(random.uniform(-40, 40, 30), [NAN, -INF])
    x = np.nan_to_num(lower, neginf=0) + random.uniform(0, 0.1, 32)
    upper = np.where(random.random(32) < 0.3, NAN, x + random.exponential(size=32))
    model = ml.truncated(ml.truncated(normal, lower="from", upper=45), lower=-50, upper="to")
    terms = ml.Likelihood(model, {"x": x, "from": lower, "to": upper}).pointwise({"mean": 0, "sd": 1})
    expected = stats.truncnorm.logpdf(x, np.fmax(lower, -50), np.fmin(upper, 45))
    np.testing.assert_allclose(terms, expected, rtol=1e-9, atol=1e-10)


def test_intervals_are_cut_to_the_limits():
    data = {"x": [NAN, 1, 2, 1.5], "to": [2, 9, NAN, 1.5]}
    model, law = (
        ml.censored(ml.truncated(weibull, 1, 4), upper="to"),
        stats.truncweibull_min(1.5, 0.5, 2, 0, 2),
    )
    terms = ml.Likelihood(model, data).pointwise({"scale": 2, "shape": 1.5})
    np.testing.assert_allclose(terms, [law.logcdf(2), 0, law.logsf(2), law.logpdf(1.5)], atol=1e-12)


@pytest.mark.thorough
def test_a_truncated_count_has_inclusive_ends_and_its_own_functions():
    model, k = ml.truncated(poisson, lower=1.5, upper=5), np.arange(2.0, 6)
    mass = stats.poisson.pmf(k, 3) / stats.poisson.pmf(k, 3).sum()
    assert model.support == ml.integers(2, 5)

    @jax.jit
    def functions(mean):
        tails = (function(x=k, mean=mean) for function in (model.logpdf, model.logcdf, model.logsf))
        return *map(jnp.exp, tails), model.quantile(np.cumsum(mass)[:3].repeat(2) + [0, 1e-6] * 3, mean=mean)

    *found, quantiles = functions(3.0)
    np.testing.assert_allclose(found, [mass, mass.cumsum(), 1 - mass.cumsum()], atol=1e-14)
    assert quantiles.tolist() == [2, 3, 3, 4, 4, 5]


def test_a_tail_of_mass_1e_minus_200_is_simulated():
    (data,) = ml.simulate(ml.truncated(normal, lower=30.3), {"mean": 0, "sd": 1}, n=20_000, seed=1)
    assert stats.kstest(data["x"], stats.truncnorm(30.3, INF).cdf).pvalue > 1e-3


def test_bad_limits_and_data_beyond_them_are_refused():
    with pytest.raises(ml.DataError, match=r"outside the support ml.integers\(1, None\) in row 1"):
        ml.fit(ml.truncated(poisson, lower=1), [2, 0, 3])
    with pytest.raises(ml.DataError, match=r"'t' is below its truncation limit 'entry' in rows 0 and 2"):
        ml.fit(ml.truncated(weibull, lower="entry").columns(x="t"), {"t": [1, 2, 3], "entry": [2, 2, 4]})
    for limits, message in [
        ({}, "needs a limit"),
        ({"lower": 3, "upper": 1}, "leaves nothing"),
        ({"lower": NAN}, "must be a number"),
        ({"upper": [1, 2]}, "name of a column"),
    ]:
        with pytest.raises(ml.ModelError, match=message):
            ml.truncated(normal, **limits)
    with pytest.raises(ml.ModelError, match="Give the model a support"):
        ml.truncated(ml.Model(own_weibull, POSITIVES), lower=1)


@thorough
@pytest.mark.parametrize("is_formula", [False, True])
def test_a_users_density_needs_no_special_code(is_formula):
    text = "log(shape/scale) + (shape - 1)*log(x/scale) - (x/scale)**shape"
    own = ml.Model.from_sympy(text, POSITIVES, support=ml.positive()) if is_formula else OWN_WEIBULL
    data = delayed_entries()
    fit = ml.fit(ml.regression(ml.truncated(ml.censored(own, event="died"), lower="entry"), "t ~ z"), data)

    def loglik(point):
        scale, shape = jnp.exp(point[0] + point[1] * data.z.to_numpy()), point[2]
        t, died, entry = (data[name].to_numpy(float) for name in ("t", "died", "entry"))
        at_entry = (entry > 0) * (np.where(entry > 0, entry, 1) / scale) ** shape
        return jnp.sum(
            died * (jnp.log(shape / t) + shape * jnp.log(t / scale)) - (t / scale) ** shape + at_entry
        )

    estimate = np.append(fit.params["scale"], fit.params["shape"])
    assert fit.status == "ok"
    assert fit.loglik == pytest.approx(float(loglik(estimate)), abs=1e-8)
    np.testing.assert_allclose(jax.grad(loglik)(estimate), 0, atol=1e-5)
    np.testing.assert_allclose(fit.information(), -jax.hessian(loglik)(estimate), rtol=1e-7)
    for limit in fit.confint()["shape"]:
        best = optimize.minimize(lambda beta, limit=limit: -float(loglik([*beta, limit])), estimate[:2])
        assert 2 * (fit.loglik + best.fun) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-5)


# From the density alone


@pytest.mark.thorough
def test_a_counts_tails_are_sums_and_none_is_minus_infinity():
    x = np.array([-1, 0, 2.5, 30, 150])
    tails = jax.jit(lambda mean: distribution.log_tails(OWN_POISSON, x, {"mean": mean}))(3.0)
    np.testing.assert_allclose(tails, [stats.poisson.logcdf(x, 3), stats.poisson.logsf(x, 3)], atol=1e-12)


@thorough
def test_a_support_that_a_parameter_moves():
    def uniform(x, t):
        return jnp.where(x <= t, -jnp.log(t), -jnp.inf)

    model = ml.Model(uniform, {"t": ml.positive()}, support=ml.positive())
    tails = distribution.log_tails(model, np.array([1.0, 5.0]), {"t": 4.0})
    np.testing.assert_allclose(tails, [[np.log(0.25), 0], [np.log(0.75), -INF]], atol=1e-10)
    fit = ml.fit(ml.censored(model, event="event"), {"x": [1, 2, 3, 4, 4, 4], "event": [1, 1, 1, 0, 0, 0]})
    assert (fit.params["t"], fit.se["t"]) == pytest.approx((8, np.sqrt(32 / 3)))


@thorough
def test_an_end_beside_a_pole_is_not_passed_over():
    x = np.array([1e-60, 1e-19, 1e-3, 1e30])
    tails = distribution.log_tails(OWN_WEIBULL, x, {"scale": 1.0, "shape": 0.1})
    np.testing.assert_allclose(tails, [np.log(-np.expm1(-(x**0.1))), -(x**0.1)], rtol=1e-9, atol=1e-9)


@thorough
def test_quantiles_have_two_derivatives():
    p = np.array([1e-30, 0.3, 0.9, 1 - 1e-12])

    def found(shape):
        return distribution.quantile(OWN_WEIBULL, p, {"scale": 2e6, "shape": shape})

    def exact(shape):
        return 2e6 * (-jnp.log1p(-p)) ** (1 / shape)

    for order in (lambda f: f, jax.jacrev, jax.hessian):
        np.testing.assert_allclose(jax.jit(order(found))(1.7), order(exact)(1.7), rtol=1e-7)


@thorough
def test_a_mean_is_nan_where_it_does_not_exist():
    model = ml.Model(
        lambda x, df, loc: jax.scipy.stats.t.logpdf(x, df, loc),
        {"df": ml.positive(), "loc": ml.real()},
        support=ml.real(),
    )
    mean = jax.jit(lambda df, loc: distribution.mean(model, 1, {"df": df, "loc": loc})[0])
    found = [mean(*point) for point in [(3.0, 2.0), (1.2, 100.0), (30.0, 1e9), (1.0, 0.0), (0.5, 1.0)]]
    np.testing.assert_allclose(found, [2, 100, 1e9, NAN, NAN], rtol=1e-10)
    positive = distribution.mean(ml.truncated(poisson, lower=1), 1, {"mean": 2.0})
    assert positive == pytest.approx(2 / -np.expm1(-2))


# Histograms

BINNED = ml.binned(normal, upper="to", counts="count")
WINDOW = {"x": np.array([-1, 0, 0.5, 1, 2]), "to": np.array([0, 0.5, 1, 2, 3]), "count": [70, 41, 28, 25, 0]}


@pytest.fixture(scope="module")
def window_fit():
    return ml.fit(BINNED, WINDOW)


def test_a_histogram_is_multinomial_within_its_range(window_fit):
    def shares(point):
        law = stats.norm(*point)
        return np.log((law.cdf(WINDOW["to"]) - law.cdf(WINDOW["x"])) / (law.cdf(3) - law.cdf(-1)))

    def scores(point):
        return np.array([(shares(point + step) - shares(point - step)) / 2e-5 for step in 1e-5 * np.eye(2)])

    counts, estimate = np.array(WINDOW["count"]), np.array(list(window_fit.params.values()))
    assert (window_fit.status, window_fit.nobs) == ("ok", 164)
    assert window_fit.loglik == pytest.approx(counts @ shares(estimate))
    np.testing.assert_allclose(scores(estimate) @ counts, 0, atol=1e-5)
    bends = [(scores(estimate + step) - scores(estimate - step)) @ counts / 2e-3 for step in 1e-3 * np.eye(2)]
    bread, meat = np.linalg.inv(bends), (scores(estimate) * counts) @ scores(estimate).T
    np.testing.assert_allclose(window_fit.cov, -bread, rtol=1e-4)
    np.testing.assert_allclose(window_fit.robust().cov, bread @ meat @ bread, rtol=1e-4)


@thorough
def test_simulated_histograms_hold_their_total_and_cover(window_fit):
    counts = np.array([data["count"] for data in window_fit.simulate(2000, seed=1)])
    mass = np.diff(stats.norm(*window_fit.params.values()).cdf([-1, *WINDOW["to"]]))
    assert (counts.sum(axis=1) == 164).all()
    assert stats.chisquare(counts.sum(axis=0), counts.sum() * mass / mass.sum()).pvalue > 1e-3
    study = window_fit.coverage(replicates=1000, methods="profile", seed=1).to_frame()
    assert (study.n == 164).all()
    np.testing.assert_allclose(study.coverage, 0.95, atol=0.025)


def test_each_group_has_its_own_histogram_and_range():
    data = {"x": [0, NAN, 1, 1, 2], "to": [1, 1, 2, NAN, 3], "count": [5, 7, 3, 2, 1], "g": [0, 1, 0, 1, 0]}
    terms = ml.Likelihood(ml.regression(BINNED, "x ~ g"), data).pointwise({"mean": [0, 0.5], "sd": 1})
    first = np.diff(stats.norm.cdf([0, 1, 2, 3])) / (stats.norm.cdf(3) - 0.5)
    shares = [first[0], stats.norm.cdf(0.5), first[1], stats.norm.sf(0.5), first[2]]
    np.testing.assert_allclose(terms, data["count"] * np.log(shares))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"to": [0, 0.7, 1, 2, 3]}, "rows 1 and 2 .* overlap"),
        ({"to": [0, 0.4, 1, 2, 3]}, "rows 1 and 2 .* gap"),
        ({"to": [0, 0, 1, 2, 3]}, "no width in row 1"),
        ({"count": [0.3, 0.4, 0.2, 0.1, 0]}, "as a density does not"),
        ({"count": [0] * 5}, "no data"),
        ({"x": [0], "to": [1], "count": [9]}, "single bin"),
    ],
)
def test_a_bad_histogram_is_refused(change, message):
    with pytest.raises(ml.DataError, match=message):
        ml.fit(BINNED, WINDOW | change)
