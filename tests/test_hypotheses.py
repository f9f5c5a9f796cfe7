"""Tests of hypotheses. R's figures are from anova, drop1, MASS::glm.nb, lmtest and sandwich, in R 4."""

from functools import cache

import jax.numpy as jnp
import mpmath
import numpy as np
import pandas as pd
import pytest
from examples import ROOT
from jax.scipy.special import gammaln
from jax.scipy.stats import norm, poisson
from pytest import approx  # noqa: PT013
from scipy import special, stats

import mlejax as ml
from mlejax import families
from mlejax.inference import chi_bar
from mlejax.inference.restrictions import score_statistic, wald_statistic

pytestmark = pytest.mark.filterwarnings(
    "ignore:(There is no finite max|The maximum is|The log-likelihood has)"
)

QUINE = pd.read_csv(ROOT / "tests" / "data" / "quine.csv")
COUNTS = np.random.default_rng(3).negative_binomial(12, 0.75, 150)
NARROW = np.random.default_rng(4).binomial(8, 0.5, 150)  # less dispersed than a Poisson
X = np.random.default_rng(5).normal(0.3, 1.2, 40)


@cache
def absences(family="poisson"):
    return ml.fit(ml.regression(getattr(families, family), "Days ~ Eth + Sex + Age"), QUINE)


def inflated(y, mean, zero):
    count = jnp.log1p(-zero) + poisson.logpmf(y, mean)
    return jnp.where(y == 0, jnp.logaddexp(jnp.log(zero), count), count)


def two_normals(x, w, first, second):
    return jnp.logaddexp(jnp.log1p(-w) + norm.logpdf(x, first), jnp.log(w) + norm.logpdf(x, second))


INFLATED = ml.Model(inflated, {"mean": ml.positive(), "zero": ml.unit()}, support=ml.integers())
MIXTURE = ml.Model(two_normals, {"w": ml.unit(), "first": ml.real(), "second": ml.real()}, support=ml.real())
MIXED = np.append(X[:30], X[30:] + 4)


def dean_and_lawless(y):
    return np.sum((y - y.mean()) ** 2 - y) ** 2 / (2 * len(y) * y.mean() ** 2)


@pytest.mark.parametrize(
    ("method", "statistic", "p_value"),
    [
        (None, 132.586524859, 1.49841107219e-28),
        ("score", 129.493119269, 6.95513602577e-28),
        ("wald", 126.886788755, 2.53463422081e-27),
    ],
)
def test_a_factor_as_in_r(method, statistic, p_value):
    result = absences().test("mean:Age", method)
    assert (result.method, result.df) == (method or "lr", 3)
    assert (result.statistic, result.p_value) == approx((statistic, p_value), rel=1e-7, abs=0)


def test_the_forms_of_a_hypothesis_agree_and_print():
    names = [f"mean:Age[T.F{k}]" for k in (1, 2, 3)]
    for hypothesis in (names, dict.fromkeys(names, 0), lambda p: p["mean"][3:] == 0):
        result = absences().test(hypothesis)
        assert result.statistic == approx(132.586524859)
    assert "Likelihood-ratio test of mean:Age[T.F1] = 0" in str(result)
    assert "1.498e-28" in result._repr_html_()
    assert list(result.to_frame()) == ["hypothesis", "method", "statistic", "df", "p_value"]


def test_an_equality_counts_once_however_often_it_is_given():
    twice = [lambda p: p["mean"][3] == p["mean"][4], lambda p: 2 * p["mean"][4] == 2 * p["mean"][3]]
    for method, statistic in {"lr": 105.041613479, "score": 104.371288005}.items():
        result = absences().test(twice, method)
        assert (result.statistic, result.df) == (approx(statistic), 1)


def test_robust_fits_get_robust_tests():
    robust, clustered = absences().robust(), absences().robust(np.arange(146) % 40)
    assert robust.test("mean:Age").statistic == approx(10.6697938731657)
    assert clustered.test("mean:Age").p_value == approx(0.0138278591581)
    with pytest.raises(ml.ModelError, match="robust"):
        robust.test("mean:Age", "lr")
    with pytest.raises(ml.ModelError, match="robust"):
        ml.lr_test(robust, absences("negative_binomial"))
    with pytest.warns(ml.FitWarning, match="too few clusters"):
        assert np.isnan(absences().robust(np.arange(146) % 3).test("mean:Age").p_value)


def test_the_generalised_score_test_of_a_weighted_mean():
    weights, clusters = np.random.default_rng(0).uniform(1, 5, 40), np.arange(40) % 8
    fit = ml.fit(families.normal, X, fixed={"sd": 3}, sampling_weights=weights)
    totals = np.bincount(clusters, weights * X)
    expected = totals.sum() ** 2 / np.sum((weights * X) ** 2), totals.sum() ** 2 / (totals @ totals * 8 / 7)
    found = (each.test({"mean": 0}, "score").statistic for each in (fit, fit.robust(clusters)))
    assert tuple(found) == approx(expected)
    assert fit.test({"mean": 0}).method == "wald"


@pytest.mark.parametrize("seed", range(6))
def test_a_normal_mean_at_any_scale_with_frequencies(seed):
    random = np.random.default_rng(seed)
    scale, counts = 10.0 ** random.integers(-9, 10), random.integers(1, 5, 12)
    x, null = scale * random.normal(size=12), scale * random.normal() * 10 ** (seed // 2)
    every = np.repeat(x, counts)
    n, ratio = len(every), (every.mean() - null) ** 2 / every.var()
    fit = ml.fit(families.normal, x, frequencies=counts)
    for method, statistic in {"lr": np.log1p(ratio), "wald": ratio, "score": ratio / (1 + ratio)}.items():
        assert fit.test({"mean": null}, method).statistic == approx(n * statistic, rel=1e-6)


def test_poisson_against_negative_binomial():
    larger = absences("negative_binomial")
    for result in (ml.lr_test(absences(), larger), larger.test({"size": np.inf})):
        assert (result.df, result.weights) == (1, (0.5, 0.5))
        assert (result.statistic, result.p_value) == approx((1235.32894115, 6.40319408e-271), rel=1e-6, abs=0)
    with pytest.raises(ml.ModelError, match="boundary"):
        larger.test({"size": np.inf}, "wald")
    with pytest.raises(ml.ModelError, match="smaller first"):
        ml.lr_test(larger, absences())


@pytest.mark.thorough
def test_a_score_at_infinity_is_read_before_its_digits_cancel():
    def plain(y, mu, k):
        return (
            gammaln(y + k)
            - gammaln(k)
            - gammaln(y + 1)
            + k * jnp.log(k / (k + mu))
            + y * jnp.log(mu / (k + mu))
        )

    model = ml.Model(plain, {"mu": ml.positive(), "k": ml.positive()}, support=ml.integers())
    result = ml.fit(model, COUNTS).test({"k": np.inf}, "score")
    assert result.statistic == approx(dean_and_lawless(COUNTS), rel=2e-3)
    for method in ("lr", "score"):
        assert ml.fit(model, NARROW).test({"k": np.inf}, method).p_value == 1


@pytest.mark.thorough
def test_zero_inflation_by_van_den_broeks_score():
    n, mean = len(COUNTS), COUNTS.mean()
    zeros = n * np.exp(-mean)
    statistic = (np.sum(COUNTS == 0) - zeros) ** 2 / (zeros * (1 - zeros / n) - mean * zeros**2 / n)
    result = ml.fit(INFLATED, COUNTS).test({"zero": 0}, "score")
    assert (result.statistic, result.p_value) == approx((statistic, stats.norm.sf(statistic**0.5)), rel=1e-5)


@pytest.mark.thorough
def test_a_correlated_nuisance_on_its_edge_leaves_no_p_value():
    with pytest.warns(ml.FitWarning, match="zero at a boundary"):
        assert np.isnan(ml.fit(INFLATED, NARROW).test({"mean": 3.8}).p_value)


@pytest.mark.thorough
def test_a_lost_component_is_refused_unless_it_is_known():
    fit, single = ml.fit(MIXTURE, MIXED), ml.fit(families.normal, MIXED, fixed={"sd": 1})
    for method in ("lr", "wald", "score"):
        with pytest.raises(ml.ModelError, match="cannot identify second"):
            fit.test({"w": 0}, method)
    with pytest.raises(ml.ModelError, match="cannot identify"):
        ml.lr_test(single, fit)
    assert ml.lr_test(single, ml.fit(MIXTURE, MIXED, fixed={"second": 4})).weights == (0.5, 0.5)


@pytest.mark.thorough
def test_pairs_that_are_not_nested_or_not_on_one_data_set():
    y = np.exp(X)
    weibull, exponential = ml.fit(families.weibull, y), ml.fit(families.exponential, y)
    shape, _, scale = stats.weibull_min.fit(y, floc=0)
    gain = stats.weibull_min.logpdf(y, shape, 0, scale).sum() - stats.expon.logpdf(y, 0, y.mean()).sum()
    assert ml.lr_test(exponential, weibull).p_value == approx(stats.chi2.sf(2 * gain, 1), rel=1e-5)
    with pytest.raises(ml.ModelError, match="models are not nested"):
        ml.lr_test(ml.fit(families.gamma, y, fixed={"shape": 2}), weibull)
    with pytest.raises(ml.DataError, match="different data"):
        ml.lr_test(ml.fit(families.exponential, 2 * y), weibull)


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("Age", "Did you mean 'mean:Age'"),
        ({"mean:Ag[T.F1]": 0}, "Did you mean"),
        ({}, "A hypothesis is values by name"),
        (3, "A hypothesis is values by name"),
        ({"size": -1}, "outside"),
        ({"size": 0}, "no finite limit"),
        (lambda p: p["size"] > 1, "made of equalities"),
        (lambda p: p["size"] - 1, "The hypothesis must return a comparison"),
    ],
)
def test_bad_hypotheses(hypothesis, message):
    with pytest.raises(ml.ModelError, match=message):
        absences("negative_binomial").test(hypothesis)


def test_tails_against_mpmath():
    for statistic, df in [(1e-9, 1), (3.0, 2), (900.0, 1), (1300.0, 7)]:
        expected = mpmath.gammainc(df / 2, statistic / 2, regularized=True)
        assert chi_bar.p_value(statistic, df) == approx(float(expected), rel=1e-11, abs=0)
    assert chi_bar.p_value([0, 2.705543454], 1, [0.5, 0.5]) == approx([1, 0.05])


@pytest.mark.parametrize("edges", [1, 2, 3, 4])
def test_the_mixture_is_the_law_of_a_one_sided_statistic(edges):
    random, size, draws = np.random.default_rng(edges), edges + 1, 4000
    root = random.normal(size=(size, size)) + np.eye(size)
    variance, normals = root @ root.T, np.eye(edges, size)
    weights = chi_bar.mixture_weights(np.linalg.inv(variance)[:edges, :edges])
    statistics = [score_statistic(root @ z, variance, normals) for z in random.normal(size=(draws, size))]
    assert stats.kstest(chi_bar.p_value(statistics, size, weights), "uniform").pvalue > 0.001


def test_wald_statistics_in_a_batch():
    covs = np.array([np.diag([4.0, 1e-20]), np.ones((2, 2))])
    assert wald_statistic(np.array([[2, 3e-10], [1, 1]]), covs, 2) == approx([10, np.nan], nan_ok=True)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("link", "score", "ratio"),
    [("logit", 9.17089125514, 9.32599324886), ("probit", 9.42188564138, 9.69250391799)],
)
def test_rao_and_drop1_for_any_link(link, score, ratio):
    births = pd.read_csv(ROOT / "tests" / "data" / "birthwt.csv")
    fit = ml.fit(ml.regression(families.bernoulli, "low ~ lwt + race + smoke", links=link), births)
    assert [fit.test("p:race", method).statistic for method in ("score", "lr")] == approx([score, ratio])


@pytest.mark.thorough
@pytest.mark.parametrize("count", [2, 3, 5])
def test_several_means_at_their_ends(count):
    x = np.random.default_rng(count).normal(0.1, 1, (30, count))
    model = ml.Model(lambda x, mu: norm.logpdf(x, mu).sum(axis=1), {"mu": ml.positive(count)})
    result = ml.fit(model, x).test({"mu": 0})
    assert result.statistic == approx(30 * np.sum(x.mean(axis=0).clip(0) ** 2))
    assert result.weights == approx(special.comb(count, range(count + 1)) / 2**count, abs=0.08)


@pytest.mark.thorough
def test_an_inequality_makes_a_test_one_sided():
    fit = ml.fit(families.normal, X + 0.3, fixed={"sd": 1}, constraints=lambda p: p["mean"] >= 0)
    for method in ("lr", "score"):
        assert fit.test({"mean": 0}, method).p_value == approx(stats.norm.sf((X.mean() + 0.3) * 40**0.5))
    with pytest.raises(ml.ModelError, match="holds sd fixed"):
        fit.test({"sd": 2})


@pytest.mark.thorough
def test_a_penalty_is_one_more_measurement():
    fit = ml.fit(families.normal, X, fixed={"sd": 1}, penalty=lambda p: (p["mean"] - 2) ** 2 / 2)
    for method in ("lr", "wald", "score"):
        assert fit.test({"mean": 0}, method).statistic == approx((X.sum() + 2) ** 2 / 41)


@pytest.mark.thorough
def test_a_size_at_infinity_does_not_hinder_a_test_of_the_mean():
    fit, mean = ml.fit(families.negative_binomial, NARROW), NARROW.mean()
    statistic = 2 * 150 * (mean * np.log(mean / 3.8) - mean + 3.8)
    assert fit.test({"mean": 3.8}).p_value == approx(stats.chi2.sf(statistic, 1), rel=1e-5)


@pytest.mark.thorough
def test_a_moving_support_is_refused():
    with pytest.raises(ml.ModelError, match="support depends on scale"):
        ml.fit(families.pareto, 1 + np.exp(X)).test({"scale": 1})


@pytest.mark.thorough
def test_singular_information_is_refused():
    def skewed(x, loc, scale, slant):
        return np.log(2) + norm.logpdf(x, loc, scale) + norm.logcdf(slant * (x - loc) / scale)

    x = stats.skewnorm.rvs(3, size=200, random_state=1)
    fit = ml.fit(skewed, x, params={"scale": ml.positive()}, start={"loc": 0, "scale": 1, "slant": 2})
    with pytest.raises(ml.ModelError, match="cannot identify loc and slant"):
        fit.test({"slant": 0})


@pytest.mark.thorough
def test_a_fit_on_a_lower_peak_is_found_out():
    x = np.array([-10.2, -10, -9.9, 9.8, 10, 10.1, 10.3, 9.9])
    fit = ml.fit(families.cauchy, x, fixed={"scale": 0.3}, start={"loc": -10})
    with pytest.warns(ml.FitWarning, match="null fit is higher"):
        assert np.isnan(fit.test({"loc": 10}).p_value)


@pytest.mark.thorough
def test_a_zero_correlation_by_name():
    from jax.scipy.stats import multivariate_normal

    x = np.column_stack([X, X + MIXED[::-1]])
    params = {"mu": ml.real(2), "cov": ml.covariance(2)}
    fit = ml.fit(ml.Model(lambda x, mu, cov: multivariate_normal.logpdf(x, mu, cov), params), x)
    assert fit.test({"cov[0,1]": 0}).statistic == approx(-40 * np.log1p(-(np.corrcoef(x.T)[0, 1] ** 2)))


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("model", "null"), [(families.negative_binomial, {"size": np.inf}), (INFLATED, {"zero": 0})]
)
def test_the_size_of_boundary_tests(model, null):
    samples = np.random.default_rng(0).poisson(1.5, (400, 300))
    p_values = np.array(
        [[fit.test(null, m).p_value for m in ("lr", "score")] for fit in (ml.fit(model, y) for y in samples)]
    )
    # Ignoring the boundary would give 0.1, which is five standard errors away.
    assert np.mean(p_values < 0.2, axis=0) == approx([0.2, 0.2], abs=0.06)
    assert not np.isnan(p_values).any()


@pytest.mark.thorough
@pytest.mark.parametrize("degree", [3, 4])
def test_powers_of_a_calendar_year(degree):
    year = np.arange(1950.0, 2020)
    y = np.random.default_rng(0).poisson(5, 70)
    formula = "y ~ " + " + ".join(f"I(year**{k})" for k in range(1, degree + 1))
    fit = ml.fit(ml.regression(families.poisson, formula), {"y": y, "year": year})
    explained = np.polynomial.Polynomial.fit(year, y, degree)(year) - y.mean()
    result = fit.test(fit.names[1:], "score")
    assert (result.df, result.statistic) == (degree, approx(explained @ explained / y.mean(), rel=1e-5))
    assert ml.lr_test(ml.fit(families.poisson, y), fit).p_value == approx(fit.test(fit.names[1:]).p_value)


@pytest.mark.thorough
def test_two_boundaries_wherever_the_larger_fit_ends():
    def both(y, mean, size, zero):
        count = jnp.log1p(-zero) + families.negative_binomial.logpdf(y, mean, size)
        return jnp.where(y == 0, jnp.logaddexp(jnp.log(zero), count), count)

    model = ml.Model(
        both, {"mean": ml.positive(), "size": ml.positive(), "zero": ml.unit()}, support=ml.integers()
    )
    for y in np.random.default_rng(2).poisson(2, (30, 300)):
        # With the mean estimated, the scores' variances and covariance follow from the Poisson's moments.
        mean = y.mean()
        angle = np.arcsin(mean / np.sqrt(2 * (np.expm1(mean) - mean))) / (2 * np.pi)
        result = ml.lr_test(ml.fit(families.poisson, y), ml.fit(model, y))
        assert result.weights == approx((0.25 + angle, 0.5, 0.25 - angle), abs=1e-4)
