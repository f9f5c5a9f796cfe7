"""Coverage against exact answers, to within four Monte Carlo errors."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from examples import BERNOULLI, BETA, GEYSER, GEYSER_TRUTH, NORMAL, POISSON, logistic, normal
from scipy import optimize, stats

import mlejax as ml

Z = stats.norm.ppf(0.975)
BOTH = ("wald", "profile")
STANDARD = {"mu": 0.0, "sigma": 1.0}


def row_of(study, parameter, method):
    table = study.to_frame()
    return table[(table.parameter == parameter) & (table.method == method)].squeeze()


def assert_shares(study, parameter, method, **expected):
    row = row_of(study, parameter, method)
    assert row.coverage + row.below + row.above + row.failed == pytest.approx(1)
    for column, share in expected.items():
        assert abs(row[column] - share) <= 4 * np.sqrt(share * (1 - share) / study.replicates), column


@pytest.fixture(scope="module")
def small_normal():
    derived = {"variance": lambda p: p["sigma"] ** 2}
    return ml.coverage(
        NORMAL, {"mu": 3, "sigma": 2}, n=10, replicates=100_000, methods=BOTH, derived=derived, seed=1
    )


@pytest.mark.thorough
def test_normal_mean_with_known_sigma_covers_exactly():
    study = ml.coverage(
        NORMAL, {"mu": 5}, fixed={"sigma": 2}, n=10, replicates=50_000, methods=BOTH, level=0.9, seed=1
    )
    for method in BOTH:
        assert_shares(study, "mu", method, coverage=0.9, below=0.05, above=0.05, failed=0)
        row, se = row_of(study, "mu", method), 2 / np.sqrt(10)
        assert row.width == pytest.approx(2 * stats.norm.ppf(0.95) * se)
        assert row.mcse == pytest.approx(np.sqrt(row.coverage * (1 - row.coverage) / 50_000))
        assert abs(row.bias) < 4 * se / np.sqrt(50_000)
        assert row.rmse == pytest.approx(se, rel=4 / np.sqrt(2 * 50_000))
    assert "All the intervals are within Monte Carlo error" in str(study)


def test_normal_mean_with_unknown_sigma_follows_students_t(small_normal):
    wald, profile = stats.t.sf([Z * np.sqrt(9 / 10), np.sqrt(9 * np.expm1(Z**2 / 10))], 9)
    assert_shares(small_normal, "mu", "wald", below=wald, above=wald, failed=0)
    assert_shares(small_normal, "mu", "profile", below=profile, above=profile, failed=0)


def test_normal_sigma_follows_the_chi_square_law(small_normal):
    law = stats.chi2(9, scale=1 / 10)  # of (estimate / sigma)²
    reach = Z / np.sqrt(20)
    assert_shares(
        small_normal, "sigma", "wald", below=law.cdf((1 + reach) ** -2), above=law.sf((1 - reach) ** -2)
    )
    assert_shares(
        small_normal,
        "variance",
        "wald",
        below=law.cdf(1 / (1 + 2 * reach)),
        above=law.sf(1 / (1 - 2 * reach)),
    )
    low, high = (
        optimize.brentq(lambda w: 10 * (w - 1 - np.log(w)) - Z**2, *ends) for ends in [(1e-3, 1), (1, 9)]
    )
    for name in ("sigma", "variance"):
        assert_shares(small_normal, name, "profile", below=law.cdf(low), above=law.sf(high), failed=0)
    assert row_of(small_normal, "variance", "wald").bias == pytest.approx(
        -0.4, abs=4 * 4 * law.std() / np.sqrt(1e5)
    )


def test_the_report_names_the_intervals_that_miss(small_normal):
    assert "Wald intervals cover too rarely for mu (90." in " ".join(str(small_normal).split())


def test_samples_at_the_boundary_count_as_failures_of_the_wald_interval():
    study = ml.coverage(BERNOULLI, {"p": 0.1}, n=10, replicates=50_000, methods=BOTH, seed=2)
    assert_shares(study, "p", "wald", coverage=0.6497, failed=0.3487)
    k = np.arange(11)
    deviance = 2 * (stats.binom.logpmf(k, 10, k / 10) - stats.binom.logpmf(k, 10, 0.1))
    assert_shares(
        study, "p", "profile", coverage=stats.binom.pmf(k, 10, 0.1)[deviance < Z**2].sum(), failed=0
    )
    assert abs(row_of(study, "p", "wald").bias) < 4 * np.sqrt(0.009 / 50_000)

    (failure,) = study.failures().itertuples()
    assert (failure.method, failure.cause) == ("wald", "boundary")
    assert all(study.data(replicate)["y"].sum() == 0 for replicate in failure.examples)


@pytest.mark.thorough
@pytest.mark.parametrize("sample", [None, lambda key, dims, mean: ml.variates.poisson(key, dims, mean)])
def test_a_poisson_count_with_a_huge_mean(sample):
    model = ml.Model(POISSON.logpdf, POISSON.params, support=ml.integers(), sample=sample)
    study = ml.coverage(model, {"mean": 1e8}, n=1, replicates=40_000, methods=BOTH, seed=3)
    for method in BOTH:
        assert_shares(study, "mean", method, below=0.025, above=0.025, failed=0)


def test_covariates_stay_fixed_and_a_known_sigma_makes_the_regression_exact():
    model = ml.Model(
        lambda y, x, a, b: normal(y, a + b * x, 3.0), {"a": ml.real(), "b": ml.real()}, support=ml.real()
    )
    x = np.linspace(1990, 2020, 25)
    study = ml.coverage(model, {"a": 1e6, "b": -40}, data={"x": x}, replicates=20_000, seed=4)
    assert_shares(study, "b", "wald", below=0.025, above=0.025, failed=0)
    assert row_of(study, "b", "wald").width == pytest.approx(2 * Z * 3 / np.sqrt(25 * x.var()))
    np.testing.assert_array_equal(study.data(7)["x"], x)


@pytest.mark.parametrize("batch_size", [7, pytest.param(300, marks=pytest.mark.thorough)])
def test_results_do_not_depend_on_the_batch_size(batch_size):
    usual, other = (
        ml.coverage(BERNOULLI, {"p": 0.1}, n=10, replicates=700, methods=BOTH, seed=5, batch_size=size)
        for size in (None, batch_size)
    )
    pd.testing.assert_frame_equal(usual.to_frame(), other.to_frame(), rtol=1e-10, atol=1e-13)
    pd.testing.assert_frame_equal(usual.failures(), other.failures())


def test_a_replicate_depends_on_the_seed_and_its_index_alone():
    short, long = (ml.coverage(NORMAL, STANDARD, n=10, replicates=count, seed=6) for count in (20, 9000))
    np.testing.assert_array_equal(short.data(19)["x"], long.data(19)["x"])
    np.testing.assert_array_equal(
        ml.simulate(NORMAL, STANDARD, n=10, replicates=9000, seed=6)[-1]["x"], long.data(8999)["x"]
    )
    unseeded = ml.coverage(NORMAL, STANDARD, n=10, replicates=20)
    assert unseeded.to_frame().equals(
        ml.coverage(NORMAL, STANDARD, n=10, replicates=20, seed=unseeded.seed).to_frame()
    )
    assert not unseeded.to_frame().equals(ml.coverage(NORMAL, STANDARD, n=10, replicates=20).to_frame())


@pytest.mark.parametrize("start", ["truth", pytest.param("search", marks=pytest.mark.thorough)])
def test_replicates_equal_single_fits_of_their_data(start):
    count, truth = 150, np.hstack(list(GEYSER_TRUTH.values()))
    study = ml.coverage(GEYSER, GEYSER_TRUTH, n=272, replicates=count, methods=BOTH, start=start, seed=7)
    fits = [
        ml.fit(GEYSER, study.data(i), start=GEYSER_TRUTH if start == "truth" else None) for i in range(count)
    ]
    for method in BOTH:
        tables = [fit.confint(method=method).to_frame() for fit in fits]
        estimate, lower, upper = (
            np.array([table[column] for table in tables]) for column in ("estimate", "lower", "upper")
        )
        rows = study.to_frame().query("method == @method")
        np.testing.assert_allclose(rows.bias, (estimate - truth).mean(axis=0), rtol=1e-7)
        np.testing.assert_allclose(rows.width, (upper - lower).mean(axis=0), rtol=1e-7)
        np.testing.assert_array_equal(rows.below, (upper < truth).mean(axis=0))
        np.testing.assert_array_equal(rows.above, (lower > truth).mean(axis=0))


def test_auto_start_searches_only_where_maxima_differ():
    assert ml.coverage(GEYSER, GEYSER_TRUTH, n=272, replicates=64, seed=1).start == "truth"
    blurred = ml.coverage(GEYSER, GEYSER_TRUTH | {"mu": [60, 70]}, n=272, replicates=64, seed=1)
    assert blurred.start == "search"
    assert "searched for its start" in str(blurred)


def test_several_sizes_give_a_row_each_with_the_documented_columns():
    table = ml.coverage(NORMAL, STANDARD, n=[10, 40], replicates=2000, seed=1).to_frame()
    assert " ".join(table) == "n parameter method level coverage mcse below above failed width bias rmse"
    assert list(zip(table.n, table.parameter, strict=True)) == [
        (10, "mu"),
        (10, "sigma"),
        (40, "mu"),
        (40, "sigma"),
    ]
    assert table.width[2] < 0.6 * table.width[0]


@pytest.mark.thorough
def test_a_fit_passes_on_its_design_and_settings():
    x = np.random.default_rng(0).normal(size=10)
    fit = ml.fit(NORMAL, x, fixed={"sigma": 2})
    direct = ml.coverage(NORMAL, fit.params, fixed={"sigma": 2}, n=10, replicates=500, methods=BOTH, seed=1)
    assert fit.coverage(replicates=500, seed=1).to_frame().equals(direct.to_frame())
    np.testing.assert_array_equal(fit.simulate(3, seed=1)[2]["x"], direct.data(2)["x"])


@pytest.mark.thorough
def test_separated_samples_are_counted_and_not_redrawn():
    X = np.column_stack([np.ones(8), np.arange(8) >= 4])
    model = ml.Model(logistic, {"beta": ml.real(2)}, support=ml.integers(0, 1))
    study = ml.coverage(model, {"beta": [0, 1]}, data={"X": X}, replicates=10_000, seed=1)
    p = np.array([0.5, 1 / (1 + np.exp(-1))])
    assert_shares(study, "beta[1]", "wald", failed=1 - np.prod(1 - p**4 - (1 - p) ** 4))
    assert set(study.failures().cause) == {"no_finite_mle"}
    statuses = study.statuses().iloc[0]
    assert statuses.no_finite_mle == round(10_000 * row_of(study, "beta[1]", "wald").failed)
    assert statuses.ok + statuses.no_finite_mle == 10_000


@pytest.mark.thorough
def test_draws_that_round_onto_an_end_are_counted():
    study = ml.coverage(BETA, {"a": 2, "b": 0.1}, n=20, replicates=5000, seed=1)
    # Floats below 1 are 1.1e-16 apart, and the nearest that is used is two of those steps away.
    fewest, most = 1 - stats.beta.sf([1.1e-16, 3.4e-16], 0.1, 2) ** 20
    assert fewest - 0.03 < row_of(study, "b", "wald").failed < most + 0.03
    assert set(study.failures().cause) == {"unusable_draw"}


def test_a_dependent_series_is_simulated_by_its_own_sampler():
    def autoregression(x, phi):
        return normal(x, phi * jnp.append(0.0, x[:-1]), 1.0)

    def sample(key, dims, phi):
        return jax.lax.scan(lambda last, e: (phi * last + e,) * 2, 0.0, jax.random.normal(key, dims))[1]

    model = ml.Model(autoregression, {"phi": ml.interval(-1, 1)}, sample=sample)
    study = ml.coverage(model, {"phi": 0.3}, n=100, replicates=50, seed=1)
    series = [study.data(i)["x"] for i in range(50)]
    least_squares = [x[1:] @ x[:-1] / (x[:-1] @ x[:-1]) for x in series]
    assert row_of(study, "phi", "wald").bias == pytest.approx(np.mean(least_squares) - 0.3)


@pytest.mark.parametrize(
    ("model", "truth", "sample", "message"),
    [
        (
            NORMAL,
            {"mu": 0, "sigma": 1.2},
            lambda key, dims, mu, sigma: ml.variates.normal(key, dims, mu, sigma**2),
            "score for sigma",
        ),
        (
            POISSON,
            {"mean": 100},
            lambda key, dims, mean: ml.variates.negative_binomial(key, dims, mean, 100),
            "times the variance",
        ),
        (
            POISSON,
            {"mean": 2},
            lambda key, dims, mean: ml.variates.gamma(key, dims, mean),
            "outside the support",
        ),
        (
            POISSON,
            {"mean": 2},
            lambda key, dims, mean: ml.variates.poisson(key, (), mean),
            r"each of the 10 rows",
        ),
        (
            POISSON,
            {"mean": 2},
            lambda key, dims: np.random.default_rng(0).poisson(2, dims),
            "no use of its key",
        ),
    ],
)
def test_a_wrong_sampler_is_refused(model, truth, sample, message):
    with pytest.raises(ml.ModelError, match=message):
        ml.coverage(ml.Model(model.logpdf, model.params, support=model.support, sample=sample), truth, n=10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": None}, "sample size"),
        ({"n": 0}, "n must be a whole number"),
        ({"n": 10.5}, "n must be a whole number"),
        ({"n": 10**12}, "n must be a whole number"),
        ({"replicates": 0}, "replicates must"),
        ({"level": 95}, "between 0 and 1"),
        ({"methods": ["profil"]}, "Did you mean 'profile'"),
        ({"start": "mle"}, "start must be one of"),
        ({"seed": -1}, "seed must"),
        ({"truth": {"mu": 0}}, "lacks sigma"),
        ({"truth": {"mu": 0, "sigma": -1}}, "outside its domain"),
        ({"derived": {"mu": lambda p: p["mu"]}}, "name of a parameter"),
        ({"derived": {"ratio": lambda p: p["sigma"] / p["mu"]}}, "not finite at the true values"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ml.coverage(NORMAL, **{"truth": STANDARD, "n": 10} | options)
