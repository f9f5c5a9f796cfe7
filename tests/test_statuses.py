"""Fits with no regular maximum, against closed forms, linear programmes and brute force."""

import warnings
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import NORMAL, doubtful_fit, normal, profile_limits, with_thorough
from jax.scipy import stats as jstats
from jax.scipy.special import gammaln
from scipy import optimize, special, stats

import mlejax as ml

REAL, POSITIVE = ml.real(), ml.positive()
SIX = np.array([2.0, 4, 4, 5, 7, 8])
quietly = pytest.mark.filterwarnings("ignore::mlejax.FitWarning")


def logit(y, X, beta):
    return jstats.bernoulli.logpmf(y, jax.nn.sigmoid(X @ beta))


LOGIT = ml.Model(logit, {"beta": ml.real(2)})
SEPARATED = {"X": np.column_stack([np.ones(9), np.arange(9) >= 5]), "y": np.arange(9) >= 3}


def test_separation_keeps_what_is_identified():
    fit = doubtful_fit(r"beta\[1\] goes to inf", LOGIT, SEPARATED)
    assert fit.status == "no_finite_mle"
    assert fit.loglik == pytest.approx(2 * np.log(0.4) + 3 * np.log(0.6), abs=1e-9)
    np.testing.assert_allclose(fit.params["beta"], [np.log(2 / 3), np.inf], rtol=1e-7)
    np.testing.assert_allclose(fit.se["beta"], [np.sqrt(1 / 2 + 1 / 3), np.nan], rtol=1e-6)

    intervals = fit.confint()
    own = profile_limits(
        lambda a, _: 2 * a - 5 * np.logaddexp(0, a), fit.loglik, [(-9, -0.4), (-0.4, 9)], (0, 1)
    )
    np.testing.assert_allclose(intervals["beta"], [own, [0.355373, np.inf]], atol=1e-6)
    assert intervals.endings["beta"].tolist() == [["crossed", "crossed"], ["crossed", "unbounded"]]

    limits = fit.derive(lambda p: jnp.array([jax.nn.sigmoid(p["beta"].sum()), jnp.exp(p["beta"][1])]))
    np.testing.assert_allclose([limits.value, limits.se], [[1, np.inf], [np.nan] * 2], atol=1e-9)
    with pytest.raises(ml.ModelError, match="no finite maximum"):
        fit.coverage()


@pytest.mark.parametrize("shift", [0, 100, 2000, 3e4, 1e7])
def test_separation_does_not_depend_on_centring(shift):
    x = np.array([0.0, 1, 2, 3, 4, 4, 5, 6, 7])
    data = {"X": np.column_stack([x**0, x + shift]), "y": np.arange(9) > 4}
    fit = doubtful_fit(r"beta\[1\] goes to inf", LOGIT, data)
    assert fit.loglik == pytest.approx(2 * np.log(0.5), abs=1e-5)


def test_functions_of_parameters_that_run_away():
    x, y = np.arange(9.0), np.arange(9) > 4
    fit = doubtful_fit("goes to inf", LOGIT, {"X": np.column_stack([x**0, x]), "y": y})

    def loglik(eta):
        return -np.logaddexp(0, (1 - 2 * y) * eta).sum()

    def effects(p):
        a, b = p["beta"]
        return jnp.array([-a / b, jax.nn.sigmoid(a + 7 * b), 1 / b])

    midpoint = profile_limits(lambda m, b: loglik(b * (x - m)), 0, [(2, 4), (5, 7)], (0, 50))
    (eta,) = profile_limits(lambda eta, b: loglik(eta + b * (x - 7)), 0, [(0, 20)], (0, 50))
    (slope,) = profile_limits(lambda b, a: loglik(a + b * x), 0, [(0.1, 9)], (-50, 0))
    derived = fit.derive(effects)
    np.testing.assert_allclose([derived.value[1:], derived.se[1:]], [[1, 0], [np.nan] * 2], atol=1e-6)
    np.testing.assert_allclose(
        derived.confint(), [midpoint, [special.expit(eta), 1], [0, 1 / slope]], atol=1e-5
    )


def test_a_start_far_along_the_slope_is_not_taken_for_a_ridge():
    assert doubtful_fit("goes to inf", LOGIT, SEPARATED, start={"beta": [0, 60]}).status == "no_finite_mle"


@quietly
@pytest.mark.parametrize("seed", range(30))
def test_the_verdict_on_separation_is_that_of_a_linear_programme(seed):
    random = np.random.default_rng(seed)
    x = np.round(2 * random.normal(size=9))
    y = random.logistic(size=9) < 1.5 * x
    signed = np.column_stack([np.ones(9), x]) * (2 * y - 1)[:, None]
    is_separated = optimize.linprog(-signed.sum(axis=0), -signed, np.zeros(9), bounds=(-1, 1)).fun < -1e-9
    fit = ml.fit(LOGIT, {"y": y, "X": np.column_stack([np.ones(9), x * 10 ** random.uniform(-9, 9)])})
    assert fit.status == ("no_finite_mle" if is_separated else "ok")
    assert not np.isnan(fit.confint()["beta"]).any()


def weibull(x, shape, scale, loc):
    z = (x - loc) / scale
    return jnp.where(z > 0, jnp.log(shape / scale) + (shape - 1) * jnp.log(z) - z**shape, -jnp.inf)


def test_a_three_parameter_weibull_names_what_ran_away():
    model = ml.Model(weibull, {"shape": POSITIVE, "scale": POSITIVE, "loc": REAL})
    x = np.array([2, 7.5, 8.6, 9.1, 9.4, 9.6, 9.8, 10])
    fit = doubtful_fit("shape goes to inf, scale goes to inf and loc goes to -inf", model, x)
    assert fit.loglik == pytest.approx(stats.gumbel_l.logpdf(x, *stats.gumbel_l.fit(x)).sum(), abs=0.01)
    spike = doubtful_fit("without bound as loc", model, x, start={"shape": 0.5, "scale": 5, "loc": 1.99})
    assert (fit.status, spike.status) == ("no_finite_mle",) * 2


def two_normals(x, w, mu, sigma):
    return jnp.logaddexp(jnp.log(w) + normal(x, mu[0], sigma[0]), jnp.log1p(-w) + normal(x, mu[1], sigma[1]))


def test_a_spike_is_named_and_a_search_never_prefers_it():
    model = ml.Model(two_normals, {"w": ml.unit(), "mu": ml.real(2), "sigma": ml.positive(2)})
    x = np.array([-1.2, -0.5, -0.1, 0.3, 0.9, 6.0])
    spike = doubtful_fit(r"without bound as sigma\[1\]", model, x, start={"w": 0.5, "mu": [0, 6], "sigma": 1})
    assert spike.status == "no_finite_mle"
    assert np.isnan(spike.to_frame().se).all()
    assert np.isnan(spike.confint()["w"]).all()
    assert doubtful_fit("", model, x, start={"mu[1]": 6}).status != "ok"

    found = ml.fit(model, [-1.2, -0.5, -0.1, 5.0, 5.4, 6.0])
    assert (found.status, sorted(found.params["mu"])) == ("ok", pytest.approx([-0.6, 16.4 / 3], abs=1e-6))


def generalised_pareto(x, scale, shape):
    return -jnp.log(scale) - (1 + 1 / shape) * jnp.log1p(shape * x / scale)


@pytest.mark.thorough
def test_a_short_tail_is_unbounded_or_blocks_a_profile_but_is_never_an_edge():
    model = ml.Model(generalised_pareto, {"scale": POSITIVE, "shape": REAL})
    shorter, short = (
        stats.genpareto.rvs(c, size=25, random_state=np.random.default_rng(1)) for c in (-1.3, -0.4)
    )
    assert doubtful_fit("without bound", model, shorter).status == "no_finite_mle"
    with pytest.warns(ml.FitWarning, match="lower limit of shape"):
        assert np.isnan(ml.fit(model, short).confint()["shape"][0])


def test_a_curve_with_no_plateau_has_one_sided_limits():
    dose = np.repeat([0, 1, 2, 4, 8.0], 2)
    y = 0.5 * dose + 0.01 * dose**2 + np.tile([0.3, -0.3], 5)
    params = {"top": REAL, "half": POSITIVE}
    fit = doubtful_fit(
        "top goes to inf", lambda top, half: normal(y, top * dose / (half + dose), 0.5), params=params
    )
    straight = stats.norm.logpdf(y, dose * (dose @ y) / (dose @ dose), 0.5).sum()
    (lowest,) = profile_limits(
        lambda top, half: stats.norm.logpdf(y, top * dose / (half + dose), 0.5).sum(),
        straight,
        [(5, 500)],
        (1, 2000),
    )
    np.testing.assert_allclose(fit.confint()["top"], [lowest, np.inf], rtol=1e-4)


def test_a_negative_log_likelihood_is_suspected():
    fit = doubtful_fit(
        "may be a negative log-likelihood", lambda x, mu: -normal(x, mu, 1.0), SIX, start={"mu": 1}
    )
    assert fit.status == "no_finite_mle"


def by_dispersion(y, mu, alpha):
    k = 1 / alpha
    return (
        gammaln(y + k) - gammaln(k) - gammaln(y + 1) + k * jnp.log(k / (k + mu)) + y * jnp.log(mu / (k + mu))
    )


DISPERSED = ml.Model(by_dispersion, {"mu": POSITIVE, "alpha": POSITIVE})
COUNTS = np.array([3, 4, 4, 5, 4, 3, 5, 4])


@pytest.mark.parametrize("start", [None, {"mu": 1, "alpha": 1}])
def test_a_boundary_behind_rounding_noise(start):
    fit = doubtful_fit("boundary: alpha", DISPERSED, COUNTS, start=start)
    assert (fit.status, fit.params["alpha"]) == ("boundary", 0)
    assert (fit.params["mu"], fit.loglik) == pytest.approx((4, -13.509298), abs=1e-6)
    assert fit.se["mu"] == pytest.approx(np.sqrt(4 / 8), rel=1e-5)
    intervals = fit.confint()
    np.testing.assert_allclose(intervals["alpha"], [0, 0.171435], atol=1e-6)
    assert intervals.endings["alpha"].tolist() == ["edge", "crossed"]


@quietly
@pytest.mark.parametrize("seed", range(20))
def test_a_negative_binomial_is_on_its_boundary_just_when_the_variance_is_below_the_mean(seed):
    random = np.random.default_rng(seed)
    y = random.poisson(10 ** random.uniform(0.3, 2), 8)
    fit = ml.fit(DISPERSED, y)
    assert fit.status == ("ok" if y.var() > y.mean() else "boundary")
    assert fit.params["mu"] == pytest.approx(y.mean(), rel=1e-6)
    assert not np.isnan(fit.confint().to_frame()[["lower", "upper"]]).any(axis=None)


def test_two_parameters_that_leave_together_keep_their_product():
    model = ml.Model(lambda y, n, p: jstats.nbinom.logpmf(y, n, p), {"n": POSITIVE, "p": ml.unit()})
    fit = doubtful_fit("n goes to inf", model, COUNTS)
    assert dict(fit.params) == {"n": np.inf, "p": 1}
    mean = fit.derive(lambda p: p["n"] * (1 - p["p"]) / p["p"])
    assert (mean.value, mean.se) == pytest.approx((4, np.sqrt(4 / 8)), rel=1e-5)


def test_a_climb_into_rounding_noise_soon_gives_up():
    model = ml.Model(lambda x, df: jstats.t.logpdf(x, df), {"df": POSITIVE})
    samples = np.random.default_rng(0).uniform(-1, 1, (20, 40))
    fit = doubtful_fit("df goes to inf", model, samples[0], start={"df": 4})
    assert fit.loglik == pytest.approx(stats.norm.logpdf(samples[0]).sum(), abs=1e-4)
    fitter = replace(fit._inference.fitter, responses=samples, rows=np.arange(20))
    assert fitter.optimise(np.ones((20, 1))).iterations.max() < 100


@pytest.mark.thorough
def test_a_profile_can_come_back_from_infinity():
    x = np.random.default_rng(0).uniform(-1, 1, 40)
    model = ml.Model(
        lambda x, scale, df: jstats.t.logpdf(x, df, 0, scale), {"scale": POSITIVE, "df": POSITIVE}
    )
    fit, sd = doubtful_fit("df goes to inf", model, x), np.sqrt(np.mean(x**2))
    assert (fit.params["scale"], fit.se["scale"]) == pytest.approx((sd, sd / np.sqrt(80)), rel=1e-5)
    top = stats.norm.logpdf(x, 0, sd).sum()
    expected = profile_limits(
        lambda s, u: stats.t.logpdf(x, 1 / u, 0, s).sum(), top, [(0.2, sd), (sd, 2)], (0, 1)
    )
    np.testing.assert_allclose(fit.confint()["scale"], expected, rtol=1e-5)


def test_a_uniform_ends_at_its_largest_value():
    model = ml.Model(lambda x, t: jstats.uniform.logpdf(x, 0, t), {"t": POSITIVE})
    for unit in (1, 1e-9, 1e9):
        fit = doubtful_fit(
            "support meets the data, in t.*calibrated", model, unit * np.array([0.8, 2.1, 3.3, 4.6, 5])
        )
        assert fit.status == "support_boundary"
        assert (fit.params["t"] / unit, fit.loglik) == pytest.approx((5, -5 * np.log(5 * unit)), abs=1e-8)
        assert np.isnan([fit.se["t"], *fit.confint()["t"], *fit.confint(method="wald")["t"]]).all()
    assert "calibrated" in str(fit.confint())


@pytest.mark.thorough
def test_other_errors_hold_a_parameter_where_the_support_meets_the_data():
    fit = doubtful_fit(
        "in loc", lambda loc, s: jstats.expon.logpdf(SIX, loc, s).sum(), params={"loc": REAL, "s": POSITIVE}
    )
    np.testing.assert_allclose(
        [*fit.params.values(), *fit.se.values()], [2, 3, np.nan, 3 / np.sqrt(6)], rtol=1e-7
    )
    expected = profile_limits(lambda s, _: -6 * np.log(s) - 18 / s, fit.loglik, [(1, 3), (3, 20)], (0, 1))
    np.testing.assert_allclose(fit.confint()["s"], expected, rtol=1e-6)


FOUR = np.array([1.0, 2, 3, 6])


def test_a_ridge_keeps_the_error_of_what_is_identified():
    fit = doubtful_fit(
        "do not identify a and b", lambda a, b: normal(FOUR, a + b, 1.0), params={"a": REAL, "b": REAL}
    )
    assert fit.status == "not_identified"
    assert np.isnan(fit.cov).all()
    total = fit.derive(lambda p: jnp.array([p["a"] + p["b"], p["a"] - p["b"]]))
    np.testing.assert_allclose([total.value[0], *total.se], [3, 0.5, np.nan], rtol=1e-7)
    np.testing.assert_allclose(
        total.confint(), [stats.norm(3, 0.5).interval(0.95), [-np.inf, np.inf]], rtol=1e-6
    )


@pytest.mark.thorough
def test_a_curved_ridge_that_ends_and_a_parameter_that_is_unused():
    domains = {"a": ml.unit(), "b": POSITIVE, "unused": REAL, "s": POSITIVE}
    fit = doubtful_fit(
        "identify a, b and unused:", lambda a, b, unused, s: normal(FOUR, a * b, s), params=domains
    )
    assert fit.se["s"] == pytest.approx(FOUR.std() / np.sqrt(8), rel=1e-6)
    lowest_mean = 3 - FOUR.std() * np.sqrt(np.expm1(stats.chi2.ppf(0.95, 1) / 4))
    intervals = fit.confint()
    np.testing.assert_allclose([intervals["a"], intervals["b"]], [[0, 1], [lowest_mean, np.inf]], rtol=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_a_redundant_dummy_changes_no_other_error(seed):
    random = np.random.default_rng(seed)
    X = np.column_stack(
        [np.ones(30), np.eye(3)[np.arange(30) % 3], random.normal(size=30) * 10.0 ** (3 * seed - 8)]
    )
    y = random.normal(size=30)
    fit = doubtful_fit(r"b\[2\] and b\[3\]:", lambda b: normal(y, X @ b, 1.0), params={"b": ml.real(5)})
    rest = np.linalg.pinv(X[:, 1:] / np.linalg.norm(X[:, 1:], axis=0))[-1] / np.linalg.norm(X[:, -1])
    assert (fit.params["b"][4], fit.se["b"][4]) == pytest.approx((rest @ y, np.linalg.norm(rest)), rel=1e-6)


@pytest.mark.thorough
def test_a_softmax_is_a_ridge_until_a_constraint_centres_it():
    counts = np.array([30, 20, 50])
    model = ml.Model(lambda k, b: k * jax.nn.log_softmax(b), {"b": ml.real(3)})
    fit = doubtful_fit("do not identify", model, counts)
    assert (fit.df, fit.derive(lambda p: p["b"][0] - p["b"][1]).se) == pytest.approx(
        (2, np.sqrt(1 / 30 + 1 / 20))
    )
    centring = np.eye(3) - 1 / 3
    centred = ml.fit(model, counts, constraints=lambda p: p["b"].sum() == 0)
    np.testing.assert_allclose(centred.cov, centring @ np.diag(1 / counts) @ centring, rtol=1e-7)


def test_a_component_with_no_weight_may_be_anything():
    def two_poissons(y, w, rate):
        return jnp.log(w * jstats.poisson.pmf(y, rate[0]) + (1 - w) * jstats.poisson.pmf(y, rate[1]))

    fit = doubtful_fit("", two_poissons, COUNTS, params={"w": ml.unit(), "rate": ml.positive(2)})
    assert fit.loglik == pytest.approx(stats.poisson.logpmf(COUNTS, 4).sum(), abs=1e-6)
    assert fit.confint()["w"].tolist() == [0, 1]


LAPLACE = ml.Model(lambda x, m, s: jstats.laplace.logpdf(x, m, s), {"m": REAL, "s": POSITIVE}, support=REAL)


def test_a_kink_has_a_profile_and_no_standard_errors():
    fit = doubtful_fit("kink at its maximum, in m", LAPLACE, [1, 2, 4, 7, 11])
    assert (fit.status, dict(fit.params)) == ("non_smooth", pytest.approx({"m": 4, "s": 3}, abs=1e-8))
    assert np.isnan(fit.to_frame().se).all()
    np.testing.assert_allclose(fit.confint()["m"], [0.594921, 8.341798], atol=1e-6)
    assert fit.trace.loglik[-1] == fit.loglik


def test_a_flat_top_is_a_kink_too():
    fit = doubtful_fit("kink", LAPLACE, [1, 2, 4, 7, 11, 12])
    assert 4 <= fit.params["m"] <= 7
    assert fit.params["s"] == pytest.approx(23 / 6)


CHECK_LOSSES = {
    "indicator": lambda u: u * (0.8 - (u < 0)),
    "where": lambda u: jnp.where(u > 0, 0.8 * u, -0.2 * u).sum(),
    "relu": lambda u: jax.nn.relu(u) - 0.2 * u,
}


@pytest.mark.parametrize("way", with_thorough(CHECK_LOSSES, ["where", "relu"]))
def test_quantile_regression_matches_its_linear_programme(way):
    loss = CHECK_LOSSES[way]
    model = ml.Model(lambda y, X, b: -loss(y - X @ b), {"b": ml.real(3)})
    for seed in range(8):
        random = np.random.default_rng(seed)
        X = np.column_stack([np.ones(41), random.normal(size=(41, 2))])
        y = X.sum(axis=1) + random.standard_t(2, 41)
        X, y = (np.round(X), np.round(y)) if seed % 2 else (X, y)  # ties put many rows on one vertex
        fit = doubtful_fit("kink", model, {"y": y, "X": X * 10 ** random.uniform(-6, 6, 3)})
        least = optimize.linprog(-y, A_eq=X.T, b_eq=np.zeros(3), bounds=(-0.2, 0.8)).fun
        assert fit.loglik == pytest.approx(least, abs=1e-7)


def test_a_study_gives_each_replicate_the_verdict_of_its_own_fit():
    def variance_component(x, mu, v):
        return normal(x, mu, jnp.sqrt(1 + v))

    model = ml.Model(variance_component, {"mu": REAL, "v": POSITIVE}, support=REAL)
    study = ml.coverage(model, {"mu": 0, "v": 0.5}, n=6, replicates=300, seed=1)
    on_boundary = sum(study.data(i)["x"].var() < 1 for i in range(300))
    assert study.statuses().iloc[0][["ok", "boundary"]].tolist() == [300 - on_boundary, on_boundary]
    assert f"{on_boundary} boundary" in str(study)


@pytest.mark.thorough
def test_a_study_of_kinks_has_profile_intervals_and_no_wald_ones():
    study = ml.coverage(LAPLACE, {"m": 0, "s": 1}, n=5, replicates=200, methods=("wald", "profile"), seed=1)
    x = np.array([study.data(i)["x"] for i in range(200)])
    ratio = np.abs(x).sum(axis=1) / np.abs(x - np.median(x, axis=1, keepdims=True)).sum(axis=1)
    table = study.to_frame().set_index(["parameter", "method"])
    assert table.coverage["m", "profile"] == np.mean(10 * np.log(ratio) < special.chdtri(1, 0.05))
    assert (table.failed["m", "wald"], set(study.failures().cause)) == (1, {"non_smooth"})


def test_an_exact_fit_is_unbounded_in_any_units():
    for unit in (1e-9, 1, 1e9):
        with warnings.catch_warnings(action="ignore", category=ml.FitWarning):
            assert ml.fit(NORMAL, np.full(6, 3.1 * unit)).status == "no_finite_mle"


@quietly
@pytest.mark.parametrize("seed", [16, 35, 38])
def test_a_profile_leaves_a_boundary_that_lies_behind_rounding_noise(seed):
    random = np.random.default_rng(seed)
    y = random.poisson(10 ** random.uniform(0.3, 2), 8)
    top = stats.poisson.logpmf(y, y.mean()).sum()

    def drop(mu):
        sizes = np.geomspace(1, 1e5, 20_000)[:, None]
        dispersed = stats.nbinom.logpmf(y, sizes, sizes / (sizes + mu)).sum(axis=1).max()
        return top - max(dispersed, stats.poisson.logpmf(y, mu).sum())

    limits = ml.fit(DISPERSED, y).confint()["mu"]
    np.testing.assert_allclose(list(map(drop, limits)), stats.chi2.ppf(0.95, 1) / 2, atol=1e-3)
