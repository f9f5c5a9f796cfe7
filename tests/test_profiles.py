"""Profile curves and two-parameter regions, against closed forms."""

import jax.numpy as jnp
import numpy as np
import pytest
from examples import NORMAL, doubtful_fit, normal
from scipy import stats

import mlejax as ml

X = np.array([2.0, 4, 4, 5, 7, 8])


@pytest.mark.parametrize("unit", [1, 1e-9, 1e9])
def test_the_profile_of_a_normal_mean(unit):
    fit = ml.fit(NORMAL, unit * X)
    profile = fit.profile("mu", points=9)
    drop = 3 * np.log1p((profile.values / unit - 5) ** 2 / 4)
    np.testing.assert_allclose(profile.loglik, fit.loglik - drop, atol=1e-7)
    np.testing.assert_allclose(profile.values[[0, -1]], fit.confint(0.995)["mu"], rtol=1e-4)
    np.testing.assert_allclose(profile.to_frame().root[[0, 4, 8]], [-2.807, 0, 2.807], atol=1e-3)


def test_a_profile_at_given_values_is_minus_infinity_where_they_are_impossible():
    fit, values = ml.fit(NORMAL, X), np.array([9.0, -1, 0.1, 2])
    expected = [stats.norm.logpdf(X, 5, sigma).sum() if sigma > 0 else -np.inf for sigma in values]
    np.testing.assert_allclose(fit.profile("sigma", values).loglik, expected, rtol=1e-6)


def test_the_profile_of_a_function():
    fit = ml.fit(NORMAL, X)
    profile = fit.profile(lambda p: p["sigma"] ** 2, [1, 4, 30, -2])
    expected = [*(stats.norm.logpdf(X, 5, np.sqrt(v)).sum() for v in (1, 4, 30)), -np.inf]
    np.testing.assert_allclose(profile.loglik, expected, rtol=1e-7)
    assert "Profile likelihood of derived" in str(profile)


@pytest.mark.parametrize("level", [0.5, 0.99])
def test_a_region_runs_anticlockwise_along_its_contour(level):
    fit = ml.fit(NORMAL, X)
    region = fit.region("mu", "sigma", level, points=16)
    logliks = stats.norm.logpdf(X[:, None], *region.points.T).sum(axis=0)
    np.testing.assert_allclose(2 * (fit.loglik - logliks), stats.chi2.ppf(level, 2), rtol=1e-5)
    angles = np.unwrap(np.arctan2(*(region.points - region.estimate).T[::-1]))
    assert (np.diff(angles) > 0).all()
    assert angles[-1] - angles[0] > 1.6 * np.pi
    assert list(region.to_frame()) == ["mu", "sigma", "ending"]


def test_a_region_maximises_over_the_other_parameters_and_stops_at_an_edge():
    t = np.arange(6.0)
    domains = {"a": ml.real(), "b": ml.interval(-np.inf, 1.3), "s": ml.positive()}
    fit = ml.fit(lambda a, b, s: normal(X, a + b * t, s), params=domains)
    region = fit.region("a", "b", points=24)
    a, b = region.points.T
    statistic = 6 * np.log(((X[:, None] - a - b * t[:, None]) ** 2).mean(axis=0) / fit.params["s"] ** 2)
    crossed = region.endings == "crossed"
    np.testing.assert_allclose(statistic[crossed], stats.chi2.ppf(0.95, 2), rtol=1e-5)
    assert set(region.endings) == {"crossed", "edge"}
    np.testing.assert_allclose(b[~crossed], 1.3, rtol=1e-6)
    assert (statistic[~crossed] < stats.chi2.ppf(0.95, 2)).all()


@pytest.mark.thorough
def test_a_region_around_an_estimate_on_the_boundary():
    x = np.array([-0.5, 3.0])
    fit = doubtful_fit(
        "boundary",
        lambda s, b: normal(x, jnp.array([s, b]), 1.0),
        params={"s": ml.positive(), "b": ml.real()},
    )
    s, b = fit.region("s", "b").points.T
    radius = np.sqrt(0.25 + stats.chi2.ppf(0.95, 2))
    segment = radius**2 * np.arccos(0.5 / radius) - 0.5 * np.sqrt(radius**2 - 0.25)
    assert (s @ np.roll(b, -1) - b @ np.roll(s, -1)) / 2 == pytest.approx(segment, rel=0.01)


def test_a_region_along_a_ridge_is_open():
    fit = doubtful_fit("identify", lambda a, b: normal(X, a, 1.0), start={"a": 0, "b": 0})
    region = fit.region("a", "b", points=4)
    assert region.endings.tolist() == ["crossed", "unbounded", "crossed", "unbounded"]
    np.testing.assert_allclose(region.points[1::2], [[5, np.inf], [5, -np.inf]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.profile("Sigma"), "Did you mean 'sigma'"),
        (lambda fit: fit.profile("mu", [1, np.nan]), "finite numbers"),
        (lambda fit: fit.profile(lambda p: jnp.ones(2) * p["mu"]), "one number"),
        (lambda fit: fit.region("mu", "mu"), "two different"),
        (lambda fit: fit.region("mu", "sigma", 95), "between 0 and 1"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(ValueError, match=message):
        call(ml.fit(NORMAL, X))
