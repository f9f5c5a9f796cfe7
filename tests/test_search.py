"""Finding the highest maximum, in any units and from awkward starts."""

import jax.numpy as jnp
import numpy as np
import pytest
from examples import doubtful_fit, logistic, normal
from jax.scipy import stats as jstats
from scipy import optimize, special, stats

import mlejax as ml

REAL, POSITIVE = ml.real(), ml.positive()
GAMMA = ml.Model(
    lambda x, shape, scale: jstats.gamma.logpdf(x, shape, scale=scale), {"shape": POSITIVE, "scale": POSITIVE}
)


def summary(fit):
    """Estimates, standard errors and profile limits, with a column for each scalar."""
    intervals = fit.confint().to_frame()
    return np.array([intervals.estimate, fit.to_frame().se, intervals.lower, intervals.upper])


@pytest.mark.parametrize("factor", [1, 1e9, 1e-9])
def test_a_gamma_fit_in_any_units(factor):
    fit = ml.fit(GAMMA, factor * np.array([0.4, 1.1, 1.9, 2.6, 4.3, 7.7]))
    np.testing.assert_allclose(
        summary(fit)[:2] / [1, factor], [[1.439579, 2.083942], [0.754288, 1.301943]], atol=1e-6
    )


@pytest.mark.parametrize("seed", range(10))
def test_rescaling_and_permuting_a_sample(seed):
    random = np.random.default_rng(seed)
    x = random.gamma(10 ** random.uniform(-0.5, 2), size=6)
    fit = ml.fit(GAMMA, x)
    np.testing.assert_array_equal(summary(ml.fit(GAMMA, x)), summary(fit))
    for factor in (1e-9, 1, 1e9):
        other = ml.fit(GAMMA, factor * random.permutation(x))
        np.testing.assert_allclose(summary(other) / [1, factor], summary(fit), rtol=1e-6)
        assert other.loglik + 6 * np.log(factor) == pytest.approx(fit.loglik, abs=1e-8)


def by_matrix(y, t, u, intercept, slope, other):
    return logistic(y, jnp.column_stack([t**0, t, u]), jnp.array([intercept, slope, other]))


def by_scalars(y, t, u, intercept, slope, other):
    return normal(y, intercept + slope * t, jnp.exp(other * u))


@pytest.mark.parametrize("logpdf", [pytest.param(by_matrix, marks=pytest.mark.thorough), by_scalars])
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.thorough
def test_shifting_rescaling_and_permuting_a_covariate(logpdf, seed):
    random = np.random.default_rng(seed)
    t, u = np.round(64 * random.normal(size=(2, 50))) / 64  # so that a shift of 1e9 rounds nothing
    y = random.logistic(size=50) < t
    model = ml.Model(logpdf, dict.fromkeys(["intercept", "slope", "other"], REAL))
    fit = ml.fit(model, {"y": y, "t": t, "u": u})
    for shift, factor in [(2e3, 1e-9), (1e5, 1e9), (-1e7, 1), (1.7e9, 1)]:
        order = random.permutation(50)
        moved = ml.fit(model, {"y": y[order], "t": factor * (t[order] + shift), "u": u[order]})
        assert (moved.status, moved.loglik) == ("ok", pytest.approx(fit.loglik, abs=1e-5))
        np.testing.assert_allclose(summary(moved)[:, 1:] * [factor, 1], summary(fit)[:, 1:], atol=1e-5)
    centre = moved.derive(lambda p: p["intercept"] + 1.7e9 * p["slope"])
    assert (centre.value, centre.se) == pytest.approx(
        (fit.params["intercept"], fit.se["intercept"]), abs=1e-5
    )


@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (3600, 0), (1e9, 0), (1, 2000), (86400, 1.7e9)])
def test_a_curve_needs_no_start_in_any_units_of_time(unit, origin):
    def growth(y, t, top, middle, rate):
        return normal(y, top / (1 + jnp.exp(rate * (middle - t))), 3.0)

    t = np.arange(25.0)
    for seed in range(4):
        y = np.random.default_rng(seed).normal(100 * special.expit(0.4 * (t - 14)), 3)
        expected = optimize.curve_fit(
            lambda t, a, m, r: a * special.expit(r * (t - m)), t, y, [100, 14, 0.4]
        )[0]
        fit = ml.fit(
            growth, {"y": y, "t": origin + unit * t}, params=dict.fromkeys(["top", "middle", "rate"], REAL)
        )
        top, middle, rate = fit.params.values()
        assert (top, (middle - origin) / unit, rate * unit) == pytest.approx(expected, rel=1e-5)


@pytest.mark.thorough
def test_a_study_does_not_depend_on_centring():
    t = np.linspace(-2, 2, 33)
    model = ml.Model(lambda y, t, a, b: normal(y, a + b * t, 1.0), {"a": REAL, "b": REAL}, support=REAL)
    study = ml.coverage(model, {"a": 1 - 1e8, "b": 1}, data={"t": t + 1e8}, replicates=100, seed=1)
    slope = study.to_frame().iloc[1]
    assert (slope.failed, slope.width) == (0, pytest.approx(2 * stats.norm.ppf(0.975) / np.linalg.norm(t)))


CAUCHY = ml.Model(lambda x, loc: jstats.cauchy.logpdf(x, loc), {"loc": REAL})


def test_distinct_maxima_are_reported():
    x = np.array([-9.0, -9.1, -8.9, 9, 9.1])
    fit = ml.fit(CAUCHY, x)
    peaks = [
        optimize.minimize_scalar(lambda loc: -stats.cauchy.logpdf(x, loc).sum(), bounds=side).x
        for side in [(-12, -5), (5, 12)]
    ]
    np.testing.assert_allclose(fit.maxima.to_frame()["loc"], peaks, atol=1e-4)
    assert "other maxima: 1 lower" in str(fit)
    assert len(ml.fit(CAUCHY, x / 100).maxima) == 1
    assert "further piece" in " ".join(str(ml.fit(CAUCHY, [-3.0, -3.1, 3, 3.2, 40]).confint()).split())


@pytest.mark.parametrize("seed", range(20))
def test_the_highest_of_a_cauchys_peaks(seed):
    x = 10 * np.random.default_rng(seed).standard_cauchy(5)
    assert ml.fit(CAUCHY, x).loglik >= stats.cauchy.logpdf(x, x[:, None]).sum(axis=1).max() - 1e-9


def least_squares_loglik(y, *columns):
    return (
        -len(y) / 2 * np.log(2 * np.pi * np.e * np.linalg.lstsq(np.column_stack(columns), y)[1][0] / len(y))
    )


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore::mlejax.FitWarning")
@pytest.mark.parametrize("seed", [2, 8, 10, 15, 16, 20])
def test_a_broken_stick_finds_its_best_knot(seed):
    z = np.linspace(0, 10, 30)
    y = 1 + np.maximum(z - 6, 0) + np.random.default_rng(seed).normal(size=30)
    params = {"a": REAL, "b": REAL, "knot": ml.interval(0, 10), "s": POSITIVE}
    fit = ml.fit(lambda a, b, knot, s: normal(y, a + b * jnp.maximum(z - knot, 0), s), params=params)
    knots = np.append(z[:-1], np.linspace(0, 9.6, 300))
    assert fit.loglik > max(least_squares_loglik(y, z**0, np.maximum(z - knot, 0)) for knot in knots) - 1e-7
    assert (fit.status == "ok") == (np.abs(z - fit.params["knot"]).min() > 1e-6)


@pytest.mark.parametrize("frequency", [0.6, 2.3, 3.7, 5.5])
def test_a_frequency_is_found_by_a_scan(frequency):
    t = np.linspace(0, 10, 50) ** 1.1
    y = np.sin(frequency * t + 1) + np.random.default_rng(0).normal(0, 0.5, 50)
    params = {"a": REAL, "b": REAL, "w": POSITIVE, "s": POSITIVE}
    fit = ml.fit(lambda a, b, w, s: normal(y, a * jnp.sin(w * t) + b * jnp.cos(w * t), s), params=params)
    assert fit.params["w"] == pytest.approx(frequency, abs=0.1)


def test_a_start_on_a_plateau_is_rescued_and_the_fit_says_so():
    t = np.arange(1.0, 7)
    y = 200 * -np.expm1(-0.5 * t) + [3, -4, 2, 1, -3, 2]
    fit = ml.fit(
        lambda top, rate: normal(y, top * -jnp.expm1(-rate * t), 3.0), start={"top": 100, "rate": 900}
    )
    expected = optimize.curve_fit(lambda t, top, rate: top * -np.expm1(-rate * t), t, y, [200, 0.5])[0]
    assert (fit.status, list(fit.params.values())) == ("ok", pytest.approx(expected))
    assert "given start led to no maximum" in fit.notes[-1]


def test_a_long_bent_valley_is_followed_to_its_end():
    fit = ml.fit(lambda a, b: -(1e8 * (b - a**2) ** 2) - (1 - a) ** 2, start={"a": -3, "b": 9})
    assert (fit.status, dict(fit.params)) == ("ok", pytest.approx({"a": 1, "b": 1}))
    assert fit.se["a"] == pytest.approx(np.sqrt(0.5), rel=1e-4)  # the information's condition number is 1e9


def test_a_likelihood_of_steps_is_never_ok():
    t = np.arange(20.0)
    y = 2.0 * (t > 12) + np.random.default_rng(0).normal(size=20)
    fit = doubtful_fit(
        "when", lambda a, when: normal(y, a * jnp.floor(t / when), 1.0), start={"a": 1, "when": 9.7}
    )
    assert fit.status != "ok"
