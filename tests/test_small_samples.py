"""r* and calibrated intervals, against exact ones and against Skovgaard's formula worked out by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm
from scipy import integrate, optimize, stats

import mlejax as ml
from mlejax import families

X = np.array([1.2, 2.9, 3.4, 5.1, 0.8, 2.2, 7.3, 4.0, 3.0, 2.5])
UNIFORM = ml.Model(
    lambda x, t: jnp.where(x <= t, -jnp.log(t), -jnp.inf), {"t": ml.positive()}, support=ml.positive()
)


def modified(r, u):
    return r + np.log(u / r) / r


def rstar_of_t(t, rows, columns):
    """For a coefficient of a normal linear model, from its t statistic."""
    ratio = t**2 / (rows - columns)
    r = np.sign(t) * np.sqrt(rows * np.log1p(ratio))
    return modified(r, np.sign(t) * np.sqrt(rows * ratio) / (1 + ratio) ** ((columns + 1) / 2))


def rstar_of_variance(ratio, rows, columns):
    """From the estimate's ratio to the true variance."""
    r = np.sign(ratio - 1) * np.sqrt(rows * (ratio - 1 - np.log(ratio)))
    return modified(r, np.sqrt(rows / 2) * (ratio - 1) * ratio ** (columns / 2))


def normal_statistics(x, level):
    limits = ml.fit(families.normal, x).confint(level, "rstar")
    return (x.mean() - limits["mean"]) / stats.sem(x), x.var() / limits["sd"] ** 2


def test_rstar_for_a_normal_sample_is_the_closed_form_at_any_level_location_and_scale():
    rng = np.random.default_rng(0)
    # At the lower levels sigma's interval leaves out the estimate, and near 0.3 a limit passes through it.
    for level in [0.999, 0.95, 0.6, 0.05, *np.linspace(0.25, 0.35, 11)]:
        scale = 10 ** rng.uniform(-6, 6)
        t, ratio = normal_statistics(scale * (rng.normal(size=10) + 100 * rng.normal()), level)
        expected = stats.norm.interval(level)[::-1]
        np.testing.assert_allclose(rstar_of_t(t, 10, 1), expected, atol=5e-4)
        np.testing.assert_allclose(rstar_of_variance(ratio, 10, 1), expected, atol=5e-4)


def errors_in_tails(n):
    t, ratio = normal_statistics(np.random.default_rng(n).normal(size=n), 0.95)
    chi2 = stats.chi2(n - 1)
    return np.array([*stats.t.sf(abs(t), n - 1), chi2.sf(n * ratio[0]), chi2.cdf(n * ratio[1])]) - 0.025


def test_rstar_is_within_a_tenth_of_a_point_of_the_exact_tails_at_ten_rows():
    assert np.abs(errors_in_tails(10)).max() < 0.001


@pytest.mark.thorough
def test_the_error_of_rstar_is_of_the_third_order():
    errors = [np.abs(errors_in_tails(n)).max() for n in (5, 20, 80)]
    assert errors[1] < errors[0] / 4**1.5
    assert errors[2] < errors[0] / 16**1.5


def test_rstar_of_a_function_is_the_function_of_rstar():
    fit = ml.fit(families.normal, X)
    precision = fit.derive(lambda p: p["sd"] ** -2).confint(method="rstar")
    np.testing.assert_allclose(precision[::-1], fit.confint(method="rstar")["sd"] ** -2, rtol=2e-4)


@pytest.mark.thorough
def test_rstar_outside_an_exponential_family_is_skovgaards_by_direct_integration():
    def terms(x, point):  # in the 90% quantile and the scale
        z = (x - point[0]) / point[1] - np.log(-np.log(0.9))
        return -np.log(point[1]) - z - np.exp(-z)

    def score(x, point):
        return np.array([terms(x, point + 1e-20j * axis).imag * 1e20 for axis in np.eye(2)])

    def information(point):
        return -np.array(
            [(score(X, point + h) - score(X, point - h)).sum(1) / 2e-5 for h in 1e-5 * np.eye(2)]
        )

    loc, scale = stats.gumbel_r.fit(X)
    fitted = np.array([stats.gumbel_r.ppf(0.9, loc, scale), scale])

    def covariance(other):
        def product(x):
            return np.multiply.outer(score(x, fitted), other(x)) * np.exp(terms(x, fitted))

        return len(X) * integrate.quad_vec(product, loc - 6 * scale, loc + 60 * scale)[0]

    def rstar(value):
        held = np.array([value, optimize.brentq(lambda s: score(X, np.array([value, s]))[1].sum(), 0.3, 9)])
        r = np.sign(fitted[0] - value) * np.sqrt(2 * np.sum(terms(X, fitted) - terms(X, held)))
        s, i = covariance(lambda x: score(x, held)), covariance(lambda x: score(x, fitted))
        q = covariance(lambda x: terms(x, fitted) - terms(x, held))
        ratio = np.linalg.det(information(fitted)) / information(held)[1, 1]
        return modified(r, np.linalg.solve(s, q)[0] * np.linalg.det(s) / np.linalg.det(i) * np.sqrt(ratio))

    quantile = ml.fit(families.gumbel, X).derive(lambda p: p["loc"] - p["scale"] * np.log(-np.log(0.9)))
    limits = quantile.confint(method="rstar")
    np.testing.assert_allclose([rstar(limit) for limit in limits], [1.959964, -1.959964], atol=5e-4)


@pytest.mark.thorough
def test_rstar_in_a_regression_with_a_collinear_column_is_the_closed_form():
    rng = np.random.default_rng(1)
    data = {"year": 2000 + np.arange(12.0), "x": rng.normal(size=12), "y": rng.normal(size=12)}
    fit = ml.fit(ml.regression(families.normal, "y ~ year + I(year**2) + x"), data)
    limits = fit.confint(method="rstar")
    t = (fit.params["mean"][:, None] - limits["mean"]) / (fit.se["mean"][:, None] * np.sqrt(12 / 8))
    np.testing.assert_allclose(rstar_of_t(t, 12, 4), [[1.959964, -1.959964]] * 4, atol=1e-3)
    ratio = (fit.params["sd"] / limits["sd"]) ** 2
    np.testing.assert_allclose(rstar_of_variance(ratio, 12, 4), [1.959964, -1.959964], atol=1e-3)


@pytest.mark.thorough
def test_simulated_expectations_give_the_closed_form_too():
    def logpdf(x, mean, sd):
        return norm.logpdf(x, mean, sd).sum()

    def sample(key, dims, mean, sd):
        return mean + sd * jax.random.normal(key, dims)

    model = ml.Model(logpdf, {"mean": ml.real(), "sd": ml.positive()}, sample=sample)
    limits = ml.fit(model, X).confint(method="rstar", seed=5)
    assert "simulated (seed 5)" in str(limits)
    t = (X.mean() - limits["mean"]) / stats.sem(X)
    np.testing.assert_allclose(rstar_of_t(t, 10, 1), [1.959964, -1.959964], atol=5e-4)


@pytest.mark.thorough
def test_a_study_of_rstar_finds_equal_tails_where_the_profile_does_not():
    options = {"n": 10, "replicates": 4000, "methods": ("profile", "rstar"), "seed": 1}
    table = ml.coverage(families.normal, {"mean": 0, "sd": 1}, **options).to_frame()
    rstar, profile = (table[table.method == method] for method in ("rstar", "profile"))
    assert (rstar.failed == 0).all()
    np.testing.assert_allclose(rstar[["below", "above"]], 0.025, atol=3.3 * np.sqrt(0.025 / 4000))
    assert profile.below.max() > 0.05


def test_calibration_gives_the_exact_intervals_of_a_normal_sample():
    limits = ml.fit(families.normal, X).confint(method="calibrated", replicates=3999, seed=1)
    t, chi2 = (X.mean() - limits["mean"]) / stats.sem(X), 10 * X.var() / limits["sd"] ** 2
    tails = [*stats.t.sf(abs(t), 9), stats.chi2.sf(chi2[0], 9), stats.chi2.cdf(chi2[1], 9)]
    np.testing.assert_allclose(tails, 0.025, atol=3.3 * np.sqrt(0.025 / 4000))
    assert "seed 1" in str(limits)


def test_the_end_of_a_uniform_has_a_one_sided_calibrated_interval_and_no_rstar():
    with pytest.warns(ml.FitWarning, match="calibrated"):
        fit = ml.fit(UNIFORM, [0.8, 2.1, 3.3, 4.6, 5.0])
    lower, upper = fit.confint(method="calibrated", replicates=3999, seed=1)["t"]
    assert lower == pytest.approx(5)
    assert (5 / upper) ** 5 == pytest.approx(0.05, abs=3.3 * np.sqrt(0.05 / 4000))
    with pytest.warns(ml.FitWarning, match="needs a regular maximum"):
        limits = fit.confint(method="rstar")
    assert np.isnan(limits["t"]).all()
    assert list(limits.endings["t"]) == ["inapplicable"] * 2


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore::mlejax.FitWarning")
@pytest.mark.parametrize("successes", [0, 1, 5, 12])
def test_calibration_of_a_proportion_is_clopper_and_pearsons(successes):
    fit = ml.fit(families.bernoulli, np.arange(12) < successes)
    exact = stats.binomtest(successes, 12).proportion_ci()
    np.testing.assert_allclose(fit.confint(method="calibrated", seed=1)["p"], exact, atol=0.006)


@pytest.mark.thorough
def test_calibration_frees_the_shape_from_a_scale_at_the_smallest_value():
    x = 2 * (1 + np.random.default_rng(3).pareto(3, 10))
    with pytest.warns(ml.FitWarning, match="support meets"):
        limits = ml.fit(families.pareto, x).confint(method="calibrated", replicates=3999, seed=1)
    total = np.log(x / x.min()).sum()
    chances = stats.chi2.cdf(2 * total * limits["shape"], 18)
    np.testing.assert_allclose(chances, [0.025, 0.975], atol=3.3 * np.sqrt(0.025 / 4000))
    beyond = stats.f.sf(90 * np.log(x.min() / limits["scale"][0]) / total, 2, 18)
    assert beyond == pytest.approx(0.05, abs=3.3 * np.sqrt(0.05 / 4000))


@pytest.mark.thorough
def test_rstar_says_when_the_support_moves_with_the_parameters():
    fit = ml.fit(families.gev, stats.genextreme.rvs(0.3, size=30, random_state=1))
    with pytest.warns(ml.FitWarning, match="support that does not depend"):
        assert np.isnan(fit.confint(method="rstar")["shape"]).any()


@pytest.mark.thorough
def test_data_far_beyond_a_boundary_have_the_interval_of_feldman_and_cousins():
    model = ml.Model(lambda x, mean: norm.logpdf(x, mean), {"mean": ml.positive()}, support=ml.real())
    with pytest.warns(ml.FitWarning, match="boundary"):
        fit = ml.fit(model, [-2.5])
    upper = fit.confint(method="calibrated", seed=1)["mean"][1]
    root = np.sqrt(upper**2 + 5 * upper)
    chance = norm.cdf(-2.5 - upper) + norm.sf(root)
    assert chance == pytest.approx(0.05, abs=3.3 * np.sqrt(0.05 / 40_000))


def test_methods_refuse_what_they_cannot_do():
    fit = ml.fit(families.normal, X)
    with pytest.raises(ValueError, match="at least 200 simulated"):
        fit.confint(method="calibrated", replicates=100)
    for method in ("rstar", "calibrated"):
        with pytest.raises(ml.ModelError, match="robust"):
            fit.robust().confint(method=method)
    with pytest.raises(ValueError, match="Did you mean 'rstar'"):
        fit.confint(method="r_star")
