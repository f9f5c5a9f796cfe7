"""The parametric, row and cluster bootstrap."""

import itertools
import shutil
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy.stats import norm
from scipy import stats

import mlejax as ml
from mlejax import families
from mlejax.resampling import percentiles

ROWS = 12
X = np.random.default_rng(3).gamma(2, size=ROWS)
TWO_SIDES = np.outer([-1, 1], [2.8, 2.9, 3.0, 3.1, 3.2]).ravel()


def quietly(call, *arguments, **options):
    with pytest.warns(ml.FitWarning):
        return call(*arguments, **options)


@pytest.fixture(scope="module")
def fit():
    return ml.fit(families.normal, X)


@pytest.fixture(scope="module")
def parametric(fit):
    return fit.bootstrap(replicates=39_999, seed=1)


@pytest.fixture(scope="module")
def rows(fit):
    return fit.bootstrap("rows", replicates=39_999, seed=1)


def test_a_normal_sample_s_parametric_bootstrap_has_the_exact_distributions(parametric):
    sd, root = X.std(), stats.chi(ROWS - 1, scale=X.std() / np.sqrt(ROWS))
    assert stats.kstest(parametric.draws["sd"], root.cdf).pvalue > 0.001
    assert parametric.se["mean"] == pytest.approx(sd / np.sqrt(ROWS), rel=0.015)
    assert parametric.se["sd"] == pytest.approx(root.std(), rel=0.015)
    assert parametric.bias["sd"] == pytest.approx(root.mean() - sd, abs=0.004 * sd)
    assert parametric.corrected["sd"] == pytest.approx(sd**2 / root.mean(), rel=0.004)
    np.testing.assert_allclose(parametric.confint()["sd"], root.interval(0.95), rtol=0.015)
    np.testing.assert_allclose(parametric.cov, np.cov([parametric.draws["mean"], parametric.draws["sd"]]))
    assert (parametric.failed, dict(parametric.statuses)) == (0, {"ok": 39_999})


def test_bca_and_the_corrected_interval_of_a_normal_sd_are_near_the_exact_one(parametric):
    exact = X.std() * np.sqrt(ROWS / stats.chi2.ppf([0.9, 0.1], ROWS - 1))
    np.testing.assert_allclose(parametric.confint(0.8, "bca")["sd"], exact, rtol=0.03)
    np.testing.assert_allclose(parametric.confint(0.8, "corrected")["sd"], exact, rtol=0.01)
    assert parametric.confint(0.8)["sd"][1] < 0.85 * exact[1]


def test_rows_agree_with_scipy(rows):
    assert rows.se["mean"] == pytest.approx(X.std() / np.sqrt(ROWS), rel=0.015)
    for method in ("percentile", "bca"):
        theirs = stats.bootstrap((X,), np.mean, n_resamples=200_000, method=method, random_state=1)
        np.testing.assert_allclose(
            rows.confint(method=method)["mean"], theirs.confidence_interval, atol=0.1 * rows.se["mean"]
        )


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_limits_equal_those_of_r_s_boot_on_the_same_draws(fit, tmp_path):
    variance = fit.bootstrap("rows", replicates=1234, seed=2).derive(lambda p: p["sd"] ** 2)
    np.savetxt(tmp_path / "draws", variance.draws)
    np.savetxt(tmp_path / "x", X)
    script = """t <- scan("draws", quiet = TRUE); x <- scan("x", quiet = TRUE); u <- (x - mean(x))^2
        b <- boot::boot(x, function(x, i) mean((x[i] - mean(x[i]))^2), R = length(t)); b$t[] <- t
        found <- boot::boot.ci(b, 0.8, c("perc", "bca"), L = u - mean(u))
        cat(sprintf("%.15g", c(found$percent[4:5], found$bca[4:5])))"""
    done = subprocess.run(["Rscript", "-e", script], capture_output=True, cwd=tmp_path, check=True)
    ours = [variance.confint(0.8, method) for method in ("percentile", "bca")]
    np.testing.assert_allclose(np.ravel(ours), np.array(done.stdout.split(), float), rtol=1e-8)


def test_a_replicate_depends_on_the_seed_and_its_number_alone(fit, parametric, rows, compilations):
    for kind, many in {"parametric": parametric, "rows": rows}.items():
        for count in (50, 5000):
            few = fit.bootstrap(kind, replicates=count, seed=1)
            np.testing.assert_allclose(few.draws["sd"], many.draws["sd"][:count], rtol=1e-12)
        assert fit.bootstrap(kind, seed=2).draws["sd"][0] != many.draws["sd"][0]
    unseeded = fit.bootstrap()
    np.testing.assert_array_equal(fit.bootstrap(seed=unseeded.seed).draws["sd"], unseeded.draws["sd"])
    assert not compilations


@pytest.mark.parametrize("method", ["percentile", "bca", "corrected", "rows_percentile", "rows_bca"])
def test_a_fit_s_methods_are_its_bootstrap_s(fit, method):
    kind, _, own = method.rpartition("_")
    direct = fit.confint(0.7, method, replicates=999, seed=5)
    through = fit.bootstrap(kind or "parametric", replicates=999, seed=5).confint(0.7, own)
    pd.testing.assert_frame_equal(direct.to_frame(), through.to_frame())
    assert "0 failed (seed 5)" in str(direct)


def test_a_limit_beyond_the_draws_is_not_shown_unless_more_may_be_drawn(fit):
    bootstrap = fit.bootstrap(replicates=199, seed=1)
    with pytest.warns(ml.FitWarning, match="lies beyond all the draws"):
        limits = bootstrap.confint(0.999)
    assert np.isnan(limits["sd"]).all()
    assert limits.endings["sd"].tolist() == ["inapplicable"] * 2
    exact = X.std() * np.sqrt(ROWS / stats.chi2.ppf([0.975, 0.025], ROWS - 1))
    np.testing.assert_allclose(bootstrap.confint(method="bca")["sd"], exact, rtol=0.1)


@pytest.mark.thorough
def test_a_quantity_that_is_undefined_at_the_estimates_has_no_bootstrap(rows):
    with pytest.warns(ml.FitWarning, match="NaN at the estimates"):
        undefined = rows.derive(lambda p: jnp.log(p["mean"] - X.mean() - 0.01))
    assert np.isnan([undefined.se, *quietly(undefined.confint)]).all()


def test_printing_and_frames(rows):
    assert "39,999 resamples of the 12 observations, with 0 failed (seed 1)" in str(rows)
    assert "<table>" in rows._repr_html_()
    frame = rows.to_frame().set_index("parameter")
    assert frame.loc["sd", ["se", "lower", "upper"]].tolist() == [rows.se["sd"], *rows.confint()["sd"]]


def test_clusters_of_unequal_size_are_drawn_whole(fit):
    cluster = np.repeat(["a", "b", "c"], [2, 3, 7])
    picks = itertools.product("abc", repeat=3)
    means, ways = np.unique(
        [np.concatenate([X[cluster == each] for each in sorted(pick)]).mean() for pick in picks],
        return_counts=True,
    )
    bootstrap = fit.bootstrap(cluster=cluster, replicates=2700, seed=1)
    seen = np.isclose(bootstrap.draws["mean"][:, None], means, rtol=1e-9).sum(axis=0)
    assert (bootstrap.kind, seen.sum()) == ("rows", 2700)
    assert stats.chisquare(seen, 100 * ways).pvalue > 0.001

    robust = fit.robust(cluster)
    np.testing.assert_array_equal(robust.bootstrap("rows", None, 2700, 1).draws["sd"], bootstrap.draws["sd"])
    with pytest.raises(ml.ModelError, match="ignore the robust covariance, the clusters"):
        robust.bootstrap()


def test_twelve_bernoulli_zeros_are_uninformative():
    fit = quietly(ml.fit, families.bernoulli, np.zeros(12))
    for kind in ("parametric", "rows"):
        with pytest.warns(ml.FitWarning, match="uninformative about p"):
            bootstrap = fit.bootstrap(kind, replicates=99, seed=1)
        limits = quietly(bootstrap.confint)
        assert np.isnan([*limits["p"], bootstrap.se["p"], bootstrap.corrected["p"]]).all()
        assert set(limits.endings["p"]) == {"inapplicable"}
        assert "uninformative" in str(bootstrap)


def test_a_refit_on_a_boundary_is_a_draw():
    bootstrap = ml.fit(families.bernoulli, np.arange(12) < 1).bootstrap(replicates=9999, seed=1)
    zeros = bootstrap.statuses["boundary"]
    assert zeros == np.sum(bootstrap.draws["p"] == 0)
    assert stats.binomtest(zeros, 9999, (11 / 12) ** 12).pvalue > 0.001
    np.testing.assert_allclose(
        bootstrap.confint()["p"], np.divide(stats.binom.interval(0.95, 12, 1 / 12), 12)
    )


@pytest.mark.thorough
def test_a_support_that_meets_the_data_points_to_calibration():
    model = ml.Model(lambda x, t: jnp.where(x <= t, -jnp.log(t), -jnp.inf), {"t": ml.positive()})
    fit = quietly(ml.fit, model, X, start={"t": 20.0})
    with pytest.warns(ml.FitWarning, match='method="calibrated"'):
        bootstrap = fit.bootstrap("rows", replicates=20, seed=1)
    assert np.isnan([*quietly(bootstrap.confint)["t"], bootstrap.corrected["t"]]).all()
    assert np.isclose(bootstrap.draws["t"][:, None], X).any(axis=1).all()


def two_means(x, mu):
    return jnp.logaddexp(norm.logpdf(x, mu[0]), norm.logpdf(x, mu[1])) - np.log(2)


def two_means_sample(key, dims, mu):
    first, second = jax.random.split(key)
    return jnp.where(jax.random.bernoulli(first, 0.5, dims), *mu) + jax.random.normal(second, dims)


def test_a_written_mixture_keeps_its_labels():
    model = ml.Model(two_means, {"mu": ml.real(2)}, sample=two_means_sample)
    bootstrap = ml.fit(model, TWO_SIDES, start={"mu": [3, -3]}).bootstrap(seed=1)
    np.testing.assert_allclose(bootstrap.se["mu"], 0.5, atol=0.1)
    # Components that overlap cross over on the way from the start.
    close = ml.fit(model, TWO_SIDES / 2.5, start={"mu": [1, -1]}).bootstrap(seed=1).draws
    assert (close["mu[0]"] > close["mu[1]"] - 1e-2).all()


@pytest.mark.thorough
def test_ml_mixture_keeps_its_labels():
    fixed = {"sd_1": 1, "sd_2": 1, "weights": [0.5, 0.5]}
    bootstrap = ml.fit(ml.mixture(families.normal, families.normal), TWO_SIDES, fixed=fixed).bootstrap(seed=1)
    np.testing.assert_allclose([bootstrap.se["mean_1"], bootstrap.se["mean_2"]], 0.5, atol=0.1)
    assert (bootstrap.draws["weights"] == 0.5).all()
    assert np.isnan(bootstrap.se["sd_1"])


DEPENDENT = {
    "lag": lambda y, t, a: -((y - a * jnp.roll(y, 1)) ** 2),
    "covariate": lambda y, t, a: -((y - a * (t - t.mean())) ** 2),
    "response": lambda y, t, a: -((y - y.mean() - a * t) ** 2),
    "scan": lambda y, t, a: -((y - jax.lax.scan(lambda m, y: (m + a * (y - m), m), 0.0, y)[1]) ** 2),
    "sum": lambda y, t, a: -((y - a) ** 2).sum(),
    "closed over": lambda y, t, a: -((y - a * X[::-1]) ** 2),
    "no rows": lambda a: -((X - a) ** 2),
}


@pytest.mark.parametrize(
    "name",
    [name if name == "covariate" else pytest.param(name, marks=pytest.mark.thorough) for name in DEPENDENT],
)
def test_dependent_rows_are_never_resampled(name):
    fit = ml.fit(DEPENDENT[name], None if name == "no rows" else {"y": X, "t": X**2}, start={"a": 0.3})
    with pytest.raises(ml.ModelError, match=r"other rows|their sum|no rows"):
        fit.bootstrap("rows")
    with pytest.raises(ml.ModelError, match=r"other rows|their sum|no rows"):
        fit.confint(method="rows_bca")


def test_bad_options(fit, rows):
    with pytest.raises(ValueError, match="Did you mean 'rows'"):
        fit.bootstrap("row")
    with pytest.raises(ValueError, match="replicates must be"):
        fit.bootstrap(replicates=0)
    with pytest.raises(ValueError, match="no interval method 'wald'"):
        rows.confint(method="wald")
    with pytest.raises(ml.ModelError, match="no generator"):
        fit.bootstrap("rows", generator=ml.censoring(at=1.0))
    with pytest.raises(ml.DataError, match="one label for each"):
        fit.bootstrap(cluster=[1, 2])


@pytest.mark.parametrize("seed", range(20))
def test_limits_hold_whatever_the_failed_refits_were(seed):
    random = np.random.default_rng(seed)
    whole = random.standard_cauchy((199, 3))
    whole[random.random(whole.shape) < 0.02] = np.inf
    known = np.where(random.random(whole.shape) < 0.02, np.nan, whole)
    ranks = np.sort(random.uniform(1, 199, (3, 2)))
    (low, high), (lower, upper) = percentiles.quantiles(whole, ranks).T, percentiles.quantiles(known, ranks).T
    assert not (lower > low).any()
    assert not (upper < high).any()
    exact = np.take_along_axis(np.sort(whole.T), ranks.astype(int) - 1, axis=1)
    np.testing.assert_array_equal(percentiles.quantiles(whole, np.floor(ranks)), exact)


def test_ties_with_the_estimate_count_half():
    draws = np.repeat([0.2, 0.3 - 1e-12, 0.3 + 1e-12, 0.4], [30, 35, 5, 30])
    assert percentiles.median_bias(draws[:, None], np.array([0.3])) == pytest.approx(0)


@pytest.mark.thorough
def test_a_study_compares_the_methods_on_shared_draws():
    methods = ("percentile", "corrected", "rows_bca")
    study = ml.coverage(
        families.normal, {"mean": 0, "sd": 1}, n=ROWS, replicates=64, resamples=399, methods=methods, seed=1
    )
    coverage = study.to_frame().query("parameter == 'sd'").set_index("method")["coverage"]
    low, high = stats.chi2.interval(0.95, ROWS - 1)
    percentile = np.diff(stats.chi2.cdf([ROWS**2 / high, ROWS**2 / low], ROWS - 1))[0]
    for method, exact in {"percentile": percentile, "corrected": 0.95}.items():
        assert stats.binomtest(round(64 * coverage[method]), 64, exact).pvalue > 0.001


@pytest.mark.thorough
def test_frequencies_resample_observations():
    counts = np.array([1e8, 3e8, 2e8, 5])
    bootstrap = ml.fit(families.poisson, np.arange(4), frequencies=counts).bootstrap("rows", seed=1)
    spread = np.cov(np.arange(4), aweights=counts, ddof=0)
    assert bootstrap.se["mean"] == pytest.approx(np.sqrt(spread / counts.sum()), rel=0.05)


@pytest.mark.thorough
def test_sampling_weights_go_with_their_rows():
    weights = np.arange(1.0, ROWS + 1)
    fit = ml.fit(families.normal, X, sampling_weights=weights)
    theirs = stats.bootstrap(
        (X, weights),
        lambda x, w, axis: np.average(x, axis, w),
        paired=True,
        n_resamples=99_999,
        random_state=1,
    )
    ours = fit.bootstrap("rows", replicates=39_999, seed=1)
    assert ours.se["mean"] == pytest.approx(theirs.standard_error, rel=0.02)
    np.testing.assert_allclose(
        ours.confint(method="bca")["mean"], theirs.confidence_interval, atol=0.15 * theirs.standard_error
    )


@pytest.mark.thorough
def test_a_histogram_is_resampled_as_a_multinomial():
    model = ml.binned(families.exponential, upper="to", counts="n")
    fit = ml.fit(model, {"x": [0, 1], "to": [1, np.inf], "n": [60, 40]})
    beyond = 100 * np.exp(-1 / fit.bootstrap("rows", seed=1).draws[fit.names[0]])
    np.testing.assert_allclose(beyond, np.round(beyond), atol=1e-5)
    assert (beyond.mean(), beyond.std()) == pytest.approx((40, np.sqrt(24)), abs=0.35)


@pytest.mark.thorough
def test_a_joint_model_s_parts_keep_their_sizes():
    model = ml.joint({"a": families.poisson, "b": families.poisson}, separate=["mean"])
    parts = {"a": np.array([1, 4, 9]), "b": np.arange(1, 21)}
    bootstrap = ml.fit(model, parts).bootstrap("rows", replicates=9999, seed=1)
    for name, x in parts.items():
        assert bootstrap.se[f"mean_{name}"] == pytest.approx(x.std() / np.sqrt(len(x)), rel=0.03)


@pytest.mark.thorough
def test_a_lost_level_is_unknown_for_its_own_coefficient_alone():
    data = {"y": np.random.default_rng(0).normal(size=30), "g": np.repeat(list("abc"), [14, 14, 2])}
    fit = ml.fit(ml.regression(families.normal, "y ~ g"), data)
    bootstrap = quietly(fit.bootstrap, "rows", replicates=999, seed=1)
    lost = np.isnan(bootstrap.draws["mean"]).sum(axis=0)
    assert lost.tolist() == [0, 0, bootstrap.statuses["not_identified"]]
    assert stats.binomtest(lost[2], 999, (28 / 30) ** 30).pvalue > 0.001
    limits = quietly(bootstrap.confint)
    assert limits.endings["mean"][:, 0].tolist() == ["crossed", "crossed", "failed"]
    assert np.isfinite(fit.predict({"g": ["a"]}, method="rows_percentile").lower).all()


@pytest.mark.thorough
def test_a_refit_that_runs_away_is_an_infinite_draw():
    data = {"y": [1, 0, 0, 1, 1, 1, 1, 0], "g": np.ones(8)}
    fit = ml.fit(lambda y, g, b: y * b * g - jax.nn.softplus(b * g), data, start={"b": 0.0})
    bootstrap = quietly(fit.bootstrap, "rows", seed=1)
    assert stats.binomtest(int(np.sum(bootstrap.draws["b"] == np.inf)), 1999, (5 / 8) ** 8).pvalue > 0.001
    assert (bootstrap.failed, bootstrap.se["b"], bootstrap.confint(0.98)["b"][1]) == (0, np.inf, np.inf)
    chance = bootstrap.derive(lambda p: jax.nn.sigmoid(p["b"]))
    assert chance.se == pytest.approx(np.sqrt(5 / 8 * 3 / 8 / 8), rel=0.05)


@pytest.mark.thorough
def test_a_cluster_that_is_left_out_is_no_wall():
    model = ml.Model(lambda x, t: jnp.where(x <= t, -jnp.log(t), -jnp.inf), {"t": ml.positive()})
    fit = quietly(ml.fit, model, np.arange(1.0, 7), start={"t": 20.0})
    draws = quietly(fit.bootstrap, cluster=[0, 0, 0, 1, 1, 2], replicates=270, seed=1).draws["t"]
    seen = np.isclose(draws[:, None], [3, 5, 6]).sum(axis=0)
    assert stats.chisquare(seen, [10, 70, 190]).pvalue > 0.001


@pytest.mark.thorough
def test_constraints_and_a_penalty_bind_every_refit():
    tied = ml.fit(families.normal, X, constraints=lambda p: p["mean"] == 2 * p["sd"]).bootstrap(seed=1)
    np.testing.assert_allclose(tied.draws["mean"], 2 * tied.draws["sd"])
    assert tied.corrected["mean"] == pytest.approx(2 * tied.corrected["sd"])
    shrunk = ml.fit(families.normal, X, fixed={"sd": 1}, penalty=lambda p: ROWS * p["mean"] ** 2 / 2)
    assert shrunk.bootstrap("rows", seed=1).se["mean"] == pytest.approx(X.std() / ROWS**0.5 / 2, rel=0.05)


@pytest.mark.thorough
def test_the_bca_interval_of_an_exponential_mean_is_nearly_exact():
    fit = ml.fit(families.exponential, X)
    exact = 2 * X.sum() / stats.chi2.ppf([0.975, 0.025], 2 * ROWS)
    limits = fit.confint(method="bca", replicates=199_999, seed=1)
    np.testing.assert_allclose(limits[fit.names[0]], exact, rtol=0.015)


@pytest.mark.thorough
def test_an_angle_stays_within_half_a_turn():
    fit = ml.fit(families.von_mises, np.random.default_rng(1).vonmises(3, 0.4, 15))
    assert np.abs(fit.bootstrap(seed=1).draws["mean"] - fit.params["mean"]).max() <= np.pi


@pytest.mark.thorough
def test_a_written_mixture_s_weight_moves_with_its_means():
    def logpdf(x, w, m1, m2):
        return jnp.logaddexp(jnp.log(w) + norm.logpdf(x, m1), jnp.log1p(-w) + norm.logpdf(x, m2))

    model = ml.Model(logpdf, {"w": ml.unit(), "m1": ml.real(), "m2": ml.real()}, support=ml.real())
    fit = ml.fit(model, TWO_SIDES[2:] / 2, start={"w": 0.4, "m1": -1, "m2": 1})
    draws = fit.bootstrap(replicates=499, seed=1).draws
    assert not (draws["m1"] > draws["m2"] + 1e-2).any()


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore::mlejax.FitWarning")
def test_repeated_rows_make_no_spikes_in_a_mixture():
    random = np.random.default_rng(0)
    x = np.append(random.normal(0, 1, 70), random.normal(2.8, 1, 50))
    draws = (
        ml.fit(ml.mixture(ml.families.normal, ml.families.normal), x).bootstrap("rows", None, 199, 1).draws
    )
    assert np.mean(np.minimum(draws["sd_1"], draws["sd_2"]) < 0.05) < 0.02
