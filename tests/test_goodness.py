"""Goodness of fit and quantile residuals, against scipy and closed forms."""

import numpy as np
import pytest
from scipy import stats

import mlejax as ml
from mlejax.families import exponential, normal, poisson

RANDOM = np.random.default_rng(3)
X = RANDOM.gamma(6, size=40)
COUNTS = RANDOM.negative_binomial(8, 0.8, 200)


@pytest.mark.thorough
def test_a_normal_fit_has_lilliefors_p_values_and_not_those_of_known_parameters():
    found = ml.fit(normal, X).goodness_of_fit(3999, seed=1)

    def statistics(samples):
        u = stats.norm.cdf(np.sort(stats.zscore(samples, axis=1)))
        ranks = np.arange(1, 41)
        ks = np.maximum(ranks / 40 - u, u - (ranks - 1) / 40).max(axis=1)
        ad = -40 - (np.log(u) + np.log1p(-u[:, ::-1])) @ (2 * ranks - 1) / 40
        classes = (np.floor(8 * u)[..., None] == np.arange(8)).sum(axis=1)
        return np.array([ks, ad, stats.chisquare(classes, axis=1).statistic])

    observed, null = statistics(X[None]), statistics(np.random.default_rng(1).normal(size=(50_000, 40)))
    assert found.statistics["ks"] == pytest.approx(
        stats.kstest(X, stats.norm(X.mean(), X.std()).cdf).statistic
    )
    np.testing.assert_allclose(list(found.statistics.values()), observed[:, 0])
    np.testing.assert_allclose(
        list(found.p_values.values()), (null >= observed - 1e-9).mean(axis=1), atol=0.03
    )


def test_an_outlier_keeps_its_size():
    fit = ml.fit(normal, np.append(X[1:], 106), fixed={"mean": 6, "sd": 2})
    np.testing.assert_allclose(fit.residuals(), (np.append(X[1:], 106) - 6) / 2, rtol=1e-10)


@pytest.mark.thorough
def test_counts_have_pearsons_test_and_a_table_of_them_has_the_same():
    found = ml.fit(poisson, COUNTS).goodness_of_fit(1999, seed=1)
    expected = 200 * np.diff([0, *stats.poisson.cdf(np.arange(6), COUNTS.mean()), 1])
    pearson = stats.chisquare(np.bincount(np.minimum(COUNTS, 6)), expected, ddof=1)
    assert found.statistics["chi2"] == pytest.approx(pearson.statistic)
    assert found.p_values["chi2"] == pytest.approx(pearson.pvalue, abs=0.04)
    gaps = np.cumsum(np.bincount(COUNTS)) / 200 - stats.poisson.cdf(
        np.arange(COUNTS.max() + 1), COUNTS.mean()
    )
    assert found.statistics["ks"] == pytest.approx(np.abs(gaps).max(), abs=2 / 200)

    values, frequencies = np.unique(COUNTS, return_counts=True)
    table = ml.fit(poisson, values, frequencies=frequencies).goodness_of_fit(1999, seed=1)
    assert dict(table.p_values) == pytest.approx(dict(found.p_values))


def test_residuals_of_counts_and_censored_values_lie_in_their_ranges_and_are_normal():
    fit = ml.fit(poisson, COUNTS)
    u, mean = stats.norm.cdf(fit.residuals(seed=1)), COUNTS.mean()
    assert ((stats.poisson.cdf(COUNTS - 1, mean) < u) & (u < stats.poisson.cdf(COUNTS, mean))).all()

    lives = np.random.default_rng(1).exponential(2, 200)
    fit = ml.fit(ml.censored(exponential, event="died"), {"x": np.minimum(lives, 2), "died": lives < 2})
    residuals, scale = fit.residuals(seed=1), np.minimum(lives, 2).sum() / np.sum(lives < 2)
    exact = stats.norm.ppf(stats.expon.cdf(np.minimum(lives, 2), scale=scale))
    np.testing.assert_allclose(residuals[lives < 2], exact[lives < 2])
    assert (residuals > exact)[lives >= 2].all()
    assert stats.kstest(residuals, "norm").pvalue > 0.01
    with pytest.raises(ml.ModelError, match="Give a scheme"):
        fit.goodness_of_fit()


@pytest.mark.thorough
def test_a_histogram_has_pearsons_test():
    counts, edges = np.histogram(np.random.default_rng(1).normal(size=2000), 10, (-2, 2))
    fit = ml.fit(ml.binned(normal, upper="to", counts="n"), {"x": edges[:-1], "to": edges[1:], "n": counts})
    shares = np.diff(stats.norm.cdf(edges, *fit.params.values()))
    pearson, found = (
        stats.chisquare(counts, counts.sum() * shares / shares.sum(), ddof=2),
        fit.goodness_of_fit(seed=1),
    )
    assert dict(found.statistics) == pytest.approx({"chi2": pearson.statistic})
    assert found.p_values["chi2"] == pytest.approx(pearson.pvalue, abs=0.04)


@pytest.mark.thorough
def test_p_values_are_uniform_for_a_true_censored_regression():
    model = ml.regression(ml.censored(ml.families.weibull, event="died"), "t ~ z")
    scheme, truth = ml.censoring(at=2.0), {"scale": [0.3, 0.5], "shape": 1.5}
    samples = ml.simulate(
        model, truth, data={"z": np.linspace(-1, 1, 60)}, replicates=60, generator=scheme, seed=1
    )
    found = [
        ml.fit(model, data).goodness_of_fit(199, seed=k, generator=scheme) for k, data in enumerate(samples)
    ]
    assert stats.kstest([each.p_values["ad"] for each in found], "uniform").pvalue > 0.01


def test_weights_and_clusters_are_not_ignored():
    with pytest.raises(ml.ModelError, match="sampling weights or clusters"):
        ml.fit(normal, X).robust(np.arange(40) // 4).goodness_of_fit()


def test_a_continuous_fit_to_whole_numbers_simulates_fractions():
    (drawn,) = ml.fit(normal, np.round(X).astype(int)).simulate(seed=1)
    assert (drawn["x"] % 1 != 0).all()
