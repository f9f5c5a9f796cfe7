"""Profile and delta-method intervals, against closed forms and brute force."""

import warnings

import jax.numpy as jnp
import numpy as np
import pytest
from examples import GEYSER, NORMAL, load, normal, profile_limits
from jax.lax import while_loop
from jax.scipy import special as jspecial
from jax.scipy import stats as jstats
from scipy import optimize, stats

import mlejax as ml

X = np.array([2.0, 4, 4, 5, 7, 8])


@pytest.mark.parametrize("level", [0.01, 0.5, 0.95, 0.999999])
@pytest.mark.parametrize("seed", range(3))
def test_normal_intervals_at_any_level(level, seed):
    x = np.random.default_rng(seed).normal(size=6) * 10.0 ** (6 * seed - 6)
    fit, cut = ml.fit(NORMAL, x), stats.chi2.ppf(level, 1)
    intervals = fit.confint(level)
    np.testing.assert_allclose(
        intervals["mu"] - x.mean(), x.std() * np.sqrt(np.expm1(cut / 6)) * np.array([-1, 1]), rtol=1e-6
    )
    ratios = [
        optimize.brentq(lambda w: 6 * (w - 1 - np.log(w)) - cut, *ends) for ends in [(1, 99), (1e-9, 1)]
    ]
    np.testing.assert_allclose(intervals["sigma"], x.std() / np.sqrt(ratios), rtol=1e-6)
    np.testing.assert_allclose(
        fit.confint(level, "wald")["mu"],
        stats.norm(x.mean(), x.std() / np.sqrt(6)).interval(level),
        rtol=1e-6,
    )


def test_a_derived_quantity_of_two_parameters():
    fit = ml.fit(NORMAL, X)
    variation = fit.derive(lambda p: p["sigma"] / p["mu"])
    assert (variation.value, variation.se) == pytest.approx((0.4, 0.4 * np.sqrt((0.5 + 0.16) / 6)))
    expected = profile_limits(
        lambda c, mu: stats.norm.logpdf(X, mu, c * mu).sum(), fit.loglik, [(0.05, 0.4), (0.4, 5)], (0.5, 20)
    )
    np.testing.assert_allclose(variation.confint(), expected, rtol=1e-6)


@pytest.mark.thorough
def test_profile_intervals_follow_any_monotone_function():
    fit = ml.fit(NORMAL, X)
    several = fit.derive(
        lambda p: jnp.array([jnp.exp(3 * p["mu"]), 1 / p["sigma"], jstats.norm.cdf(p["sigma"]), 7.0])
    )
    mu, sigma = fit.confint().values()
    np.testing.assert_allclose(
        several.confint(), [np.exp(3 * mu), 1 / sigma[::-1], stats.norm.cdf(sigma), [7, 7]], rtol=1e-5
    )
    assert several.se.shape == (4,)


def test_a_derived_quantity_can_end_at_its_own_bound():
    fit = ml.fit(NORMAL, X - 4.5)
    np.testing.assert_allclose(
        fit.derive(lambda p: p["mu"] ** 2).confint(), [0, fit.confint()["mu"][1] ** 2], atol=1e-6
    )


def test_a_square_with_no_slope_has_an_interval_that_holds_zero():
    fit = ml.fit(NORMAL, X - 5)
    square = fit.derive(lambda p: p["mu"] ** 2)
    assert np.isnan(square.se)
    assert (*square.confint(), *square.confint().endings) == (
        0,
        pytest.approx(fit.confint()["mu"][1] ** 2),
        "edge",
        "crossed",
    )
    assert ml.fit(NORMAL, X - 4.5).derive(lambda p: p["mu"] ** 2).confint()[0] == 0


def test_an_unbounded_profile_is_shown_as_infinite():
    x = stats.t.ppf((np.arange(40) + 0.5) / 40, 5)
    model = ml.Model(
        lambda x, scale, df: jstats.t.logpdf(x, df, 0, scale), {"scale": ml.positive(), "df": ml.positive()}
    )
    fit = ml.fit(model, x)
    (lower,) = profile_limits(
        lambda df, scale: stats.t.logpdf(x, df, 0, scale).sum(),
        fit.loglik,
        [(0.5, fit.params["df"])],
        (0.1, 5),
    )
    intervals = fit.confint()
    np.testing.assert_allclose(intervals["df"], [lower, np.inf], rtol=1e-6)
    assert "upper limit of df" in " ".join(str(intervals).split())


@pytest.mark.filterwarnings("ignore::mlejax.FitWarning")
@pytest.mark.parametrize("known", [1.5, 1.99, 2.01, 3.0])
@pytest.mark.thorough
def test_profiles_near_and_on_a_boundary(known):
    model = ml.Model(
        lambda x, s, mu, v: normal(x, mu, jnp.sqrt(s**2 + v)), {"mu": ml.real(), "v": ml.positive()}
    )
    fit = ml.fit(model, {"x": X, "s": known})
    assert fit.status == ("ok" if known < 2 else "boundary")

    def loglik(mu, v):
        return stats.norm.logpdf(X, mu, np.sqrt(known**2 + v)).sum()

    intervals = fit.confint()
    np.testing.assert_allclose(
        intervals["mu"], profile_limits(loglik, fit.loglik, [(-5, 5), (5, 15)], (0, 100)), rtol=1e-6
    )
    expected = [0, *profile_limits(lambda v, mu: loglik(mu, v), fit.loglik, [(2, 100)], (0, 10))]
    np.testing.assert_allclose(intervals["v"], expected, rtol=1e-6)
    np.testing.assert_allclose(fit.derive(lambda p: 3 + p["v"]).confint(), 3 + np.array(expected), rtol=1e-6)


def test_a_profile_that_finds_a_higher_maximum_says_so():
    x = np.array([-2.0, -2.1, -1.9, 2, 2.1])
    fit = ml.fit(lambda loc: jstats.cauchy.logpdf(x, loc, 0.8), start={"loc": 2})
    with pytest.warns(ml.FitWarning, match="only a local maximum"):
        assert np.isnan(fit.confint(0.999)["loc"][0])


def test_intervals_have_the_parameters_shapes_and_name_their_method():
    intervals = ml.fit(GEYSER, load("faithful.csv")).confint(0.9)
    assert {name: limits.shape for name, limits in intervals.items()} == {
        "w": (2,),
        "mu": (2, 2),
        "sigma": (2, 2),
    }
    assert (intervals.method, intervals.level) == ("profile", 0.9)
    assert str(intervals).startswith("90% profile-likelihood intervals")
    assert list(intervals.to_frame().parameter) == ["w", "mu[0]", "mu[1]", "sigma[0]", "sigma[1]"]


def test_a_derived_interval_is_an_array_that_prints_as_a_table():
    interval = ml.fit(NORMAL, X).derive(lambda p: p["mu"], name="centre").confint(method="wald")
    lower, upper = interval
    assert (lower + upper) / 2 == pytest.approx(5)
    assert "95% Wald intervals" in str(interval)
    assert type(2 * interval) is type(np.diff(interval)) is np.ndarray
    assert interval.to_frame().parameter[0] == "centre"


@pytest.mark.parametrize(
    ("options", "message"), [({"level": 95}, "between 0 and 1"), ({"method": "Wald"}, "mean 'wald'")]
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ml.fit(NORMAL, X).confint(**options)


@pytest.mark.thorough
def test_quantities_that_span_many_powers_of_ten():
    fit = ml.fit(NORMAL, X)
    np.testing.assert_allclose(
        np.log(fit.derive(lambda p: jnp.exp(30 * p["mu"])).confint()), 30 * fit.confint()["mu"], rtol=1e-6
    )
    tail = fit.derive(lambda p: jstats.norm.cdf((p["mu"] - 25) / p["sigma"])).confint()
    expected = profile_limits(
        lambda z, s: stats.norm.logpdf(X, 25 + z * s, s).sum(), fit.loglik, [(-30, -10), (-10, -1)], (0.3, 40)
    )
    np.testing.assert_allclose(stats.norm.ppf(tail), expected, rtol=1e-6)


@pytest.mark.thorough
def test_functions_that_jax_cannot_differentiate():
    fit = ml.fit(NORMAL, X)
    interval = fit.derive(lambda p: jspecial.gammainc(p["sigma"], 2.0)).confint()
    np.testing.assert_allclose(interval, stats.gamma.cdf(2, fit.confint()["sigma"][::-1]), rtol=1e-6)
    with pytest.raises(ml.ModelError, match="no derivative in JAX"):
        fit.derive(lambda p: while_loop(lambda x: x > 1, lambda x: x / 2, p["mu"]))


@pytest.mark.parametrize("b", [4.0, 1.0])
def test_a_ratio_has_fiellers_interval(b):
    fit = ml.fit(lambda means: normal(np.array([3.0, b]), means, 1.0), start={"means": [0, 0]})
    cut = stats.chi2.ppf(0.95, 1)
    low, high = np.sort(np.roots([b**2 - cut, -6 * b, 9 - cut]))
    expected = [low, high] if b**2 > cut else [high, np.inf]
    np.testing.assert_allclose(
        fit.derive(lambda p: p["means"][0] / p["means"][1]).confint(), expected, rtol=1e-6
    )


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(15))
def test_a_derived_profile_can_leave_the_boundary(seed):
    def logpdf(y, zero, rate):
        return jnp.log(zero * (y == 0) + (1 - zero) * jstats.poisson.pmf(y, rate))

    def loglik(mean, zero):
        return np.log(zero * (y == 0) + (1 - zero) * stats.poisson.pmf(y, mean / (1 - zero))).sum()

    y = np.random.default_rng(seed).poisson(1.3, 30)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The maximum is on the boundary")
        fit = ml.fit(logpdf, y, params={"zero": ml.unit(), "rate": ml.positive()})
    expected = profile_limits(loglik, fit.loglik, [(0.3, y.mean()), (y.mean(), 4)], (0, 0.9))
    np.testing.assert_allclose(
        fit.derive(lambda p: p["rate"] * (1 - p["zero"])).confint(), expected, rtol=1e-4
    )
