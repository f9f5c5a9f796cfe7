"""Constraints and penalties, against closed forms and the same models reparameterised."""

import jax.numpy as jnp
import numpy as np
import pytest
from examples import NORMAL, doubtful_fit, normal, profile_limits
from jax.scipy import stats as jstats
from scipy import optimize, stats

import mlejax as ml

SIX = np.array([2.0, 4, 4, 5, 7, 8])
Z = stats.norm.ppf(0.975)
MEANS = ml.Model(lambda x, mu: normal(x, mu, 1.0), {"mu": ml.real(4)}, support=ml.real())


def sum_to_zero(p):
    return p["mu"].sum() == 0


@pytest.mark.thorough
def test_a_linear_equality_projects_the_estimate_and_its_covariance():
    x = np.array([1.0, 2, 3, 10])
    fit = ml.fit(MEANS, x, constraints=sum_to_zero)
    assert (fit.status, fit.df, fit.aic) == ("ok", 3, pytest.approx(6 - 2 * fit.loglik))
    np.testing.assert_allclose(fit.params["mu"], x - 4, atol=1e-12)
    np.testing.assert_allclose(fit.cov, np.eye(4) - 1 / 4, atol=1e-12)
    np.testing.assert_allclose(
        fit.confint()["mu"], (x - 4)[:, None] + Z * 0.75**0.5 * np.array([-1, 1]), atol=1e-6
    )
    assert "Under 1 constraint" in str(fit)

    study = fit.coverage(replicates=400, methods="wald", seed=1)
    errors = np.array([study.data(i)["x"] for i in range(400)]) - (x - 4)
    covered = np.abs(errors - errors.mean(axis=1, keepdims=True)) < Z * 0.75**0.5
    np.testing.assert_array_equal(study.to_frame().coverage, covered.mean(axis=0))


def test_a_curved_equality_has_the_errors_of_the_model_on_the_curve():
    """On the unit circle the angle has the information |x|, which the circle's curvature supplies."""
    x = np.array([3.0, 4.0])
    fit = ml.fit(lambda u: normal(x, u, 1.0), start={"u": [0, 0]}, constraints=lambda p: p["u"] @ p["u"] == 1)
    np.testing.assert_allclose([fit.params["u"], fit.se["u"]], [x / 5, x[::-1] / 5 / np.sqrt(5)], rtol=1e-9)
    angles = np.arctan2(4, 3) + np.arccos(1 - Z**2 / 10) * np.array([1, -1])
    intervals = fit.confint()
    np.testing.assert_allclose(intervals["u"], [np.cos(angles), [np.sin(angles[1]), 1]], atol=1e-4)
    assert intervals.endings["u"].tolist() == [["crossed", "crossed"], ["crossed", "edge"]]


def test_an_equality_identifies_a_model_and_may_be_repeated():
    constraints = [lambda p: p["a"] == 2 * p["b"], lambda p: [p["a"] / 2 == p["b"], p["s"] == 2]]
    fit = ml.fit(
        lambda a, b, s: normal(SIX, a + b, s), start={"a": 0, "b": 9, "s": 1}, constraints=constraints
    )
    assert (fit.status, fit.df) == ("ok", 1)
    np.testing.assert_allclose(fit.to_frame().se, np.array([2, 1, 0]) / 3 * 2 / np.sqrt(6), atol=1e-12)


@pytest.mark.thorough
def test_probabilities_that_sum_to_one_can_reach_their_own_boundary():
    counts = np.array([2, 3, 0, 5])
    options = {"params": {"p": ml.unit(4)}, "constraints": lambda p: p["p"].sum() == 1}
    fit, p = doubtful_fit(r"p\[2\] reached", lambda p: counts * jnp.log(p), **options), counts / 10
    np.testing.assert_allclose(fit.params["p"], p, atol=1e-9)
    np.testing.assert_allclose(fit.se["p"], np.where(p, np.sqrt(p * (1 - p) / 10), np.nan), rtol=1e-6)
    np.testing.assert_allclose(fit.confint()["p"][2], [0, -np.expm1(-(Z**2) / 20)], atol=1e-6)


def at_most(limit):
    limit = np.array([limit])  # an array, so that all limits share a compilation
    return lambda p: p["mu"] <= limit


@pytest.mark.thorough
def test_an_inequality_that_does_not_bind_only_cuts_the_interval():
    fit, free = ml.fit(NORMAL, SIX, constraints=at_most(5.5)), ml.fit(NORMAL, SIX)
    assert fit.status == "ok"
    np.testing.assert_allclose(fit.cov, free.cov, atol=1e-7)
    intervals = fit.confint()
    np.testing.assert_allclose(intervals["mu"], [free.confint()["mu"][0], 5.5], rtol=1e-6)
    assert intervals.endings["mu"].tolist() == ["crossed", "edge"]


@pytest.mark.parametrize("unit", [1, 1e-9, 1e9])
def test_an_inequality_that_binds_is_a_boundary(unit):
    fit = doubtful_fit(
        r"constraints\[0\] holds as an equality", NORMAL, unit * SIX, constraints=at_most(4 * unit)
    )
    assert fit.status == "boundary"
    np.testing.assert_allclose(
        fit.to_frame()[["estimate", "se"]] / unit, [[4, np.nan], [5**0.5, (5 / 12) ** 0.5]]
    )
    top = stats.norm.logpdf(SIX, 4, 5**0.5).sum()
    lower = profile_limits(lambda mu, s: stats.norm.logpdf(SIX, mu, s).sum(), top, [(0, 4)], (0.1, 20))
    np.testing.assert_allclose(fit.confint()["mu"] / unit, [*lower, 4], rtol=1e-6)


@pytest.mark.filterwarnings("ignore::mlejax.FitWarning")
@pytest.mark.parametrize("seed", range(15))
def test_increasing_means_are_the_isotonic_regression(seed):
    x = np.random.default_rng(seed).normal(np.arange(4), 1.5)
    fit = ml.fit(MEANS, x, constraints=lambda p: jnp.diff(p["mu"]) >= 0)
    pooled = optimize.isotonic_regression(x)
    sizes = np.repeat(np.diff(pooled.blocks), np.diff(pooled.blocks))
    np.testing.assert_allclose([fit.params["mu"], fit.se["mu"]], [pooled.x, sizes**-0.5], atol=1e-9)
    assert fit.status == ("ok" if sizes.max() == 1 else "boundary")


@pytest.mark.thorough
def test_a_constraint_that_a_domain_implies_or_ends_at():
    model = ml.Model(lambda k, p: k * jnp.log(p), {"p": ml.simplex(3)})
    fit, p = ml.fit(model, [2, 3, 5], constraints=lambda p: p["p"].sum() == 1), np.array([0.2, 0.3, 0.5])
    np.testing.assert_allclose([*fit.se["p"], fit.df], [*np.sqrt(p * (1 - p) / 10), 2], rtol=1e-7)
    emptied = doubtful_fit("boundary", model, [6, 0, 4], constraints=lambda p: p["p"][1] == 0)
    np.testing.assert_allclose(emptied.params["p"], [0.6, 0, 0.4], atol=1e-7)


@pytest.mark.thorough
def test_a_profile_can_undo_a_tie_under_a_constraint():
    y = np.array([1.0, 2, 3])
    options = {"params": {"m": ml.ordered(3)}, "constraints": lambda p: p["m"][2] <= 0}
    fit = doubtful_fit("boundary", lambda m: normal(y, m, 1.0), **options)
    np.testing.assert_allclose(fit.confint()["m"][0], [1 - np.sqrt(1 + Z**2), 0], atol=1e-6)
    assert fit.trace.loglik[-1] == fit.loglik


@pytest.mark.thorough
def test_what_an_equality_determines_is_always_covered():
    options = {"constraints": lambda p: 3 * p["mu"] == 0.9, "methods": ("wald", "profile")}
    study = ml.coverage(NORMAL, {"mu": 0.3, "sigma": 1}, n=6, replicates=20, seed=1, **options)
    assert study.to_frame().coverage[:2].tolist() == [1, 1]


def test_constraints_that_cannot_be_met_are_refused():
    with pytest.raises(ml.ModelError, match=r"No values.*constraints\[0\]"):
        ml.fit(NORMAL, SIX, constraints=lambda p: (p["mu"] <= 4) & (p["mu"] >= 4.5))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"constraints": lambda p: p["mu"] - 1}, "must return a comparison"),
        ({"constraints": lambda p: (p["mu"] < 1) | (p["mu"] > 2)}, "must return a comparison"),
        ({"constraints": lambda p: p["mu"] != 1}, "must return a comparison"),
        ({"constraints": [sum_to_zero, lambda p: 0 < p["mu"] < 1]}, r"constraints\[1\] branches"),
        ({"constraints": {"type": "eq", "fun": len}}, "scipy's style"),
        ({"constraints": lambda p: p["mean"] == 1}, r"(?s)KeyError.*\['mu', 'sigma'\]"),
        ({"penalty": 0.5}, "penalty must be a function"),
    ],
)
def test_bad_conditions(options, message):
    with pytest.raises(ml.ModelError, match=message):
        ml.fit(NORMAL, SIX, **options)


def test_a_ridge_penalty():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(20, 3)), random.normal(size=20)
    fit = ml.fit(lambda b: normal(y, X @ b, 1.0), start={"b": np.zeros(3)}, penalty=lambda p: 2 * p["b"] ** 2)
    information = X.T @ X + 4 * np.eye(3)
    b, df = np.linalg.solve(information, X.T @ y), np.trace(np.linalg.solve(information, X.T @ X))
    loglik = stats.norm.logpdf(y, X @ b).sum()
    np.testing.assert_allclose(fit.params["b"], b)
    np.testing.assert_allclose([fit.information(), np.linalg.inv(fit.cov)], [information] * 2)
    np.testing.assert_allclose(fit.confint()["b"], fit.confint(method="wald")["b"], atol=1e-7)
    assert (fit.loglik, fit.penalty, fit.df) == pytest.approx((loglik - 2 * b @ b, 2 * b @ b, df))
    assert fit.aic == pytest.approx(2 * df - 2 * loglik)


@pytest.mark.thorough
def test_an_auxiliary_measurement_widens_the_interval():
    def loglik(s, b):
        return stats.poisson.logpmf(25, s + b) + stats.norm.logpdf(10, b, 2)

    model = ml.Model(
        lambda n, s, b: jstats.poisson.logpmf(n, s + b), {"s": ml.positive(), "b": ml.positive()}
    )
    fit = ml.fit(model, [25], penalty=lambda p: -normal(10.0, p["b"], 2.0))
    assert (fit.params["s"], fit.se["s"], fit.loglik) == pytest.approx((15, np.sqrt(25 + 4), loglik(15, 10)))
    expected = profile_limits(loglik, fit.loglik, [(1, 15), (15, 50)], (1, 30))
    np.testing.assert_allclose(fit.confint()["s"], expected, rtol=1e-6)


def test_a_lasso_penalty_is_soft_thresholding():
    fit = doubtful_fit(
        r"kink.*mu\[1\] and mu\[2\]", MEANS, [3, 0.5, -1, -4], penalty=lambda p: 2 * jnp.abs(p["mu"])
    )
    np.testing.assert_allclose(fit.params["mu"], [1, 0, 0, -2], atol=1e-8)
