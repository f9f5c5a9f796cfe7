"""Frequencies, sampling weights and robust errors."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy.stats import norm
from scipy import stats

import mlejax as ml

MEAN = ml.Model(lambda x, mu: norm.logpdf(x, mu, 1.0), {"mu": ml.real()}, support=ml.real())
X, WEIGHTS = np.array([1.0, 2, 4, 7]), np.array([1, 2, 2, 5])


def test_frequencies_and_sampling_weights_mean_different_things():
    counted = ml.fit(MEAN, {"x": X, "n": WEIGHTS}, frequencies="n")
    assert (counted.params["mu"], counted.se["mu"]) == pytest.approx((4.8, 0.316228), abs=1e-6)
    assert counted.nobs == 10
    for scale in (1, 1e-12, 1e12):
        sampled = ml.fit(MEAN, X, sampling_weights=scale * WEIGHTS)
        assert (sampled.params["mu"], sampled.se["mu"]) == pytest.approx((4.8, 1.301384), abs=1e-6)
    np.testing.assert_allclose(sampled.confint()["mu"], stats.norm.interval(0.95, 4.8, 1.301384), atol=1e-5)
    assert np.isnan([sampled.aic, sampled.bic]).all()


@pytest.mark.parametrize("seed", range(5))
def test_frequencies_are_the_rows_written_out(seed):
    random = np.random.default_rng(seed)
    x, counts = random.gamma(2, size=6), random.permutation([0, 1, 1, 3, 5, 10])
    x[counts == 0] = -1  # a row that does not count may be impossible
    cluster = np.array(list("aabbcc"))
    short = ml.fit(ml.families.gamma, x, frequencies=counts)
    long = ml.fit(ml.families.gamma, np.repeat(x, counts))
    assert (short.loglik, short.bic) == pytest.approx((long.loglik, long.bic))
    np.testing.assert_allclose(short.information(), long.information(), rtol=1e-6)
    np.testing.assert_allclose(short.robust().cov, long.robust().cov, rtol=1e-6)
    np.testing.assert_allclose(
        short.robust(cluster).cov, long.robust(np.repeat(cluster, counts)).cov, rtol=1e-6
    )


def test_a_table_of_frequencies_is_simulated_one_observation_at_a_time():
    fit = ml.fit(MEAN, X, frequencies=WEIGHTS)
    assert len(fit.simulate(seed=1)[0]["x"]) == 10
    assert fit.information("expected") == pytest.approx(10)


def test_a_study_uses_the_covariance_and_the_weights_of_its_fit():
    def widths(fit):
        study = fit.coverage(replicates=3, seed=1, start="truth")
        assert study.methods == ("wald",)
        return study.to_frame()["width"][0], [each["x"] for each in fit.simulate(3, seed=1)]

    z = stats.norm.ppf(0.975)
    width, samples = widths(ml.fit(MEAN, X, sampling_weights=WEIGHTS))
    errors = [np.linalg.norm(WEIGHTS * (x - np.average(x, weights=WEIGHTS))) / 10 for x in samples]
    assert width == pytest.approx(2 * z * np.mean(errors))

    width, samples = widths(ml.fit(MEAN, X).robust([0, 0, 1, 1]))
    assert width == pytest.approx(2 * z * np.mean([abs(x[:2].mean() - x.mean()) for x in samples]))


def test_nothing_that_would_ignore_a_robust_covariance_is_given():
    fit = ml.fit(MEAN, X).robust()
    doubled = fit.derive(lambda p: 2 * p["mu"])
    assert doubled.se == pytest.approx(X.std())
    assert doubled.confint().method == "wald"
    for ask in (
        lambda: fit.confint(method="profile"),
        lambda: doubled.confint(method="profile"),
        lambda: fit.profile("mu"),
        lambda: fit.coverage(methods="profile"),
    ):
        with pytest.raises(ml.ModelError, match="would ignore the robust covariance"):
            ask()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frequencies": [1, 2.5, 1, 1]}, "2.5 in row 1 .* sampling_weights"),
        ({"frequencies": [1, 2, 3]}, "equal lengths"),
        ({"frequencies": "n"}, "no column 'n'"),
        ({"frequencies": 2}, "one number for each row"),
        ({"sampling_weights": [1, -1, 1, 1]}, "negative in row 1"),
        ({"sampling_weights": [1, np.nan, 1, 1]}, "missing"),
        ({"sampling_weights": [0, 0, 0, 0]}, "Every row has the weight 0"),
    ],
)
def test_faulty_weights_are_refused(options, message):
    with pytest.raises(ml.DataError, match=message):
        ml.fit(MEAN, X, **options)


@pytest.mark.parametrize(
    ("cluster", "message"),
    [
        ([1, 1, 1, 1], "one cluster"),
        ([1, 2], "each of the 4 rows"),
        (["a", None, "b", "b"], "missing in row 1"),
    ],
)
def test_faulty_clusters_are_refused(cluster, message):
    with pytest.raises(ml.DataError, match=message):
        ml.fit(MEAN, X).robust(cluster)


def test_weights_need_a_term_of_its_own_for_each_row():
    with pytest.raises(ml.ModelError, match="their sum"):
        ml.fit(lambda x, mu: norm.logpdf(x, mu).sum(), X, start={"mu": 0}, frequencies=WEIGHTS)
    with pytest.raises(ml.ModelError, match="independent rows"):
        ml.fit(lambda x, b: norm.logpdf(x, b * jnp.roll(x, 1)), X, start={"b": 0}, frequencies=WEIGHTS)


def test_a_series_in_another_order_is_not_matched_by_position():
    table = pd.DataFrame({"x": X, "w": WEIGHTS})
    with pytest.raises(ml.DataError, match="in another order"):
        ml.fit(MEAN, table, sampling_weights=table["w"][::-1])
    with pytest.raises(ml.DataError, match="in another order"):
        ml.fit(MEAN, table).robust(table["w"][::-1])
    assert ml.fit(MEAN, table[::-1], frequencies=table["w"][::-1]).params["mu"] == pytest.approx(4.8)
