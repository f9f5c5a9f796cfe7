"""One model fitted to many groups: against closed forms, least squares, and each group's rows alone."""

import datetime

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from jax.scipy.stats import norm
from scipy import optimize, stats

import mlejax as ml
from mlejax.replication.padding import padded_sizes

NORMAL = ml.families.normal
X = np.array([1.0, 2, 4, 3, 5, 10])


def labelled(seed, count, smallest=3, largest=30):
    random = np.random.default_rng(seed)
    return random, random.permutation(np.repeat(np.arange(count), random.integers(smallest, largest, count)))


@pytest.mark.parametrize("seed", range(3))
def test_normal_groups_of_any_scale_have_the_closed_form(seed):
    random, group = labelled(seed, 200)
    x = random.normal(5, 1, len(group)) * 10.0 ** random.uniform(-6, 6, 200)[group]
    fits, by = ml.fit_groups(NORMAL, x, group), pd.Series(x).groupby(group)
    n, mean, sd = by.size().to_numpy(), by.mean().to_numpy(), by.std(ddof=0).to_numpy()
    assert (fits.status == "ok").all()
    np.testing.assert_array_equal(fits.nobs, n)
    np.testing.assert_allclose(fits.estimates, np.column_stack([mean, sd]), rtol=1e-9)
    np.testing.assert_allclose(fits.se, np.column_stack([sd / n**0.5, sd / (2 * n) ** 0.5]), rtol=1e-7)
    np.testing.assert_allclose(fits.loglik, -n * (np.log(2 * np.pi * sd**2) + 1) / 2, rtol=1e-9)


@pytest.mark.thorough
def test_groups_in_trouble_are_counted_once_and_spoil_no_other():
    data = {"x": [7, 3, 3, 1, 2, 6, np.nan, 9], "g": ["one", "flat", "flat", *["fine"] * 3, "empty", None]}
    with pytest.warns(ml.FitWarning, match="3 of 4 groups are not ok") as caught:
        fits = ml.fit_groups(NORMAL, data, "g", missing="drop")
    assert len(caught) == 1
    assert list(fits) == ["empty", "fine", "flat", "one"]
    assert fits.status.tolist() == ["not_converged", "ok", "no_finite_mle", "no_finite_mle"]
    assert "no rows" in fits.messages["empty"]
    assert "without bound" in fits.messages["flat"]
    assert "Dropped 2 rows" in str(fits)
    np.testing.assert_allclose(fits.estimates[1], [3, (14 / 3) ** 0.5])

    half = np.sqrt(14 / 3 * np.expm1(stats.chi2.ppf(0.95, 1) / 3))
    limits = fits.confint().limits
    np.testing.assert_allclose(limits[1, 0], [3 - half, 3 + half], rtol=1e-5)
    assert np.isnan(limits[[0, 2, 3]]).all()
    variance = fits.derive(lambda p: p["sd"] ** 2, "variance").to_frame().iloc[1]
    np.testing.assert_allclose([variance.estimate, variance.se], [14 / 3, 14 / 3 * (2 / 3) ** 0.5])


DAYS = [datetime.date(2020, 1, day) for day in (9, 9, 9, 2, 2, 2)]


@pytest.mark.parametrize(
    ("table", "key"),
    [
        (pd.DataFrame({"x": X, "g": pd.Categorical(list("aaabbb"), ["unused", "b", "a"])}), "b"),
        (pd.DataFrame({"x": X, "g": pd.to_datetime(DAYS)}), "2020-01-02"),
        (pl.DataFrame({"x": X, "g": DAYS}), DAYS[-1]),
        (pl.DataFrame({"x": [*X, 0], "g": [2**60 + 1] * 3 + [2**60] * 3 + [None]}), 2**60),
        (pa.table({"x": X, "g": list("bbbaaa")}), "a"),
    ],
)
def test_labels_of_any_kind_are_sorted_and_keep_their_type(table, key):
    fits = ml.fit_groups(NORMAL, table, "g", missing="drop")
    np.testing.assert_allclose(fits.estimates[:, 0], [6, 7 / 3])
    assert key in fits
    assert "other" not in fits
    if isinstance(table, pd.DataFrame):
        assert fits.to_frame()["g"].dtype == table["g"].dtype


def test_keys_keep_their_names_and_find_their_fit():
    fits = ml.fit_groups(NORMAL, {"x": X, "n": [8] * 6, "status": list("aaabbb")}, ["n", "status"])
    first = fits.to_frame().iloc[0]
    assert first[["n", "status", "fit_n", "fit_status", "parameter"]].tolist() == [8, "a", 3, "ok", "mean"]
    assert fits[8, "b"].params["mean"] == pytest.approx(6)
    with pytest.raises(KeyError, match="no group"):
        fits[8]


@pytest.mark.parametrize(
    ("by", "message"),
    [
        ("G", "Did you mean 'g'"),
        ("g", "missing in row 2"),
        ([1, 1, 2], "3 labels, but column 'x' has 6"),
        (np.ones((6, 2)), "one label for each row"),
        (pd.Series([1, 1, 1, 2, 2, 2], index=range(5, -1, -1)), "in another order"),
    ],
)
def test_bad_labels_are_refused(by, message):
    with pytest.raises(ml.DataError, match=message):
        ml.fit_groups(NORMAL, pd.DataFrame({"x": X, "g": ["a", "a", None, "b", "b", "b"]}), by)


def test_a_closed_over_column_is_refused():
    model = ml.Model(lambda y, slope: norm.logpdf(y, slope * X), {"slope": ml.real()})
    with pytest.raises(ml.ModelError, match="6 rows from outside"):
        ml.fit_groups(model, X, list("aaabbb"))


def test_sampling_weights_are_scaled_within_each_group_and_make_errors_robust():
    x, weights = np.tile([1.0, 2, 4, 7], 2), np.outer([1, 1e9], [1, 2, 2, 5]).ravel()
    fits = ml.fit_groups(NORMAL, x, np.repeat([0, 1], 4), sampling_weights=weights, fixed={"sd": 1})
    np.testing.assert_allclose(fits.estimates, 4.8)
    np.testing.assert_allclose(fits.se, np.linalg.norm(weights[:4] * (x[:4] - 4.8)) / 10)
    np.testing.assert_allclose(fits.loglik, 0.4 * weights[:4] @ stats.norm.logpdf(x[:4], 4.8))


def test_a_giant_group_pads_no_tiny_one():
    sizes = np.array([3] * 1000 + [40, 900, 10**6])
    assert (padded_sizes(sizes) >= sizes).all()
    assert padded_sizes(sizes)[:-1].max() <= 1024


@pytest.mark.parametrize(
    ("covariate", "sizes"),
    [
        (lambda t: t - t.mean(), [5, 5]),
        pytest.param(lambda t: t / len(t), [5, 7], marks=pytest.mark.thorough),
        pytest.param(lambda t: jnp.roll(t, 1), [5, 7], marks=pytest.mark.thorough),
    ],
)
def test_terms_that_depend_on_other_rows_are_not_padded(covariate, sizes):
    group, (t, y) = np.repeat([0, 1], sizes), np.random.default_rng(0).normal(size=(2, sum(sizes)))
    model = ml.Model(lambda y, t, b: norm.logpdf(y, b * covariate(t)), {"b": ml.real()})
    fits = ml.fit_groups(model, {"y": y, "t": t}, group, start={"b": 0})
    for k in range(2):
        z = np.asarray(covariate(t[group == k]))
        assert fits.estimates[k, 0] == pytest.approx(z @ y[group == k] / (z @ z))


@pytest.mark.thorough
def test_each_group_has_the_basis_that_its_covariates_need():
    random, group = labelled(1, 12, 8)
    origin = np.array([0, 2000, 1.6e9, 1.7e9] * 3)
    t = random.uniform(0, 10, len(group)) + origin[group]
    y = random.normal(t - origin[group])
    fits = ml.fit_groups(ml.regression(NORMAL, "y ~ t"), {"y": y, "t": t}, group)
    assert (fits.status == "ok").all()
    for k, n in enumerate(np.bincount(group)):
        line = stats.linregress(t[group == k] - origin[k], y[group == k])
        expected = [line.slope, line.stderr * np.sqrt((n - 2) / n)]
        np.testing.assert_allclose([fits.estimates[k, 1], fits.se[k, 1]], expected, rtol=1e-5)


@pytest.mark.thorough
def test_separation_and_an_absent_level_are_each_groups_own():
    data = {
        "y": [0, 0, 1, 0, 1, 1, 0, 0, 1, 1, 1, 1, 0, 0, 1],
        "f": list("aaabbbaaabbbaaa"),
        "g": np.repeat([0, 1, 2], [6, 6, 3]),
    }
    with pytest.warns(ml.FitWarning, match="2 of 3"):
        fits = ml.fit_groups(ml.regression(ml.families.bernoulli, "y ~ f"), data, "g")
    assert fits.status.tolist() == ["ok", "no_finite_mle", "not_identified"]
    np.testing.assert_allclose(fits.estimates[:, 0], -np.log(2), rtol=1e-6)
    np.testing.assert_allclose(fits.se[:, 0], 1.5**0.5, rtol=1e-5)
    np.testing.assert_allclose(fits.se[:, 1], [3**0.5, np.nan, np.nan], rtol=1e-5)


@pytest.mark.thorough
def test_a_group_with_no_possible_start_leaves_the_others_fitted():
    def lognormal(x, mu):
        return norm.logpdf(jnp.log(x), mu) - jnp.log(x)

    with pytest.warns(ml.FitWarning, match="1 not_converged"):
        fits = ml.fit_groups(ml.Model(lognormal, {"mu": ml.real()}), [1, -2, 2, 8], list("aabb"))
    np.testing.assert_allclose(fits.estimates[:, 0], [np.nan, np.log(4)])
    assert "No start" in fits.messages["a"]


@pytest.mark.thorough
def test_a_boundary_has_its_profile_under_frequencies_and_a_constraint():
    data = {"x": [0, 1, 3, 9], "count": [12, 2, 2, 1], "g": [0, 1, 1, 2]}
    with pytest.warns(ml.FitWarning, match="2 boundary"):
        fits = ml.fit_groups(
            ml.families.poisson, data, "g", frequencies="count", constraints=lambda p: p["mean"] <= 5
        )
    np.testing.assert_allclose(fits.estimates[:, 0], [0, 2, 5], atol=1e-6)
    cut = stats.chi2.ppf(0.95, 1) / 2
    upper = optimize.brentq(lambda mean: 4 * (mean - 2) - 8 * np.log(mean / 2) - cut, 2, 5)
    np.testing.assert_allclose(fits.confint().limits[:2, 0, 1], [cut / 12, upper], rtol=1e-4)
