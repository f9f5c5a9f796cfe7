"""Mixtures and zero-inflated models, against R, scipy, the EM algorithm and closed forms."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy.special import gammaln
from jax.scipy.stats import norm
from reference_models import REFERENCES
from scipy import optimize, special, stats

import mlejax as ml
from mlejax.compose import distribution
from mlejax.families import gamma, gumbel, normal, poisson

ROOT = Path(__file__).parents[1]
WAITING = pd.read_csv(ROOT / "models" / "data" / "faithful.csv").waiting.to_numpy(float)
FAITHFUL = REFERENCES["faithful_mixture"]
SHORT, LONG = FAITHFUL["estimate"]["mu1"], FAITHFUL["estimate"]["mu2"]
TWO = ml.mixture(normal, normal)


def doubtful_fit(*arguments, **options):
    with pytest.warns(ml.FitWarning):
        return ml.fit(*arguments, **options)


def means(fit):
    return fit.params["mean_1"], fit.params["mean_2"]


def em_for_normals(y, groups, design=None):
    """The log-likelihood at which EM ends, from these groups of rows."""
    design = np.ones((len(y), 1)) if design is None else design
    shares = np.array([groups == j for j in np.unique(groups)], float)
    for _ in range(500):
        logs = []
        for share in shares:
            root = np.sqrt(share)
            residuals = y - design @ np.linalg.lstsq(design * root[:, None], y * root)[0]
            variance = np.average(residuals**2, weights=share)
            logs.append(np.log(share.mean()) - (np.log(2 * np.pi * variance) + residuals**2 / variance) / 2)
        terms = np.logaddexp.reduce(logs)
        shares = np.exp(logs - terms)
    return terms.sum()


def test_no_excess_of_zeros_is_a_boundary():
    x = np.array([1, 2, 3, 2, 1, 0, 2, 3])
    fit = doubtful_fit(ml.zero_inflated(poisson), x)
    assert (fit.status, fit.params["zero"]) == ("boundary", 0)
    assert fit.loglik == pytest.approx(stats.poisson.logpmf(x, x.mean()).sum())


def test_a_model_that_cannot_give_zero_makes_a_hurdle():
    def positive_poisson(y, rate):
        return y * jnp.log(rate) - jnp.log(y) - gammaln(y) - jnp.log(jnp.expm1(rate))  # NaN at 0

    inner = ml.Model(positive_poisson, {"rate": ml.positive()}, support=ml.integers(1))
    fit = ml.fit(ml.zero_inflated(inner), [0, 1, 2, 5, 3, 0, 2, 5])
    rate = optimize.brentq(lambda rate: rate / -np.expm1(-rate) - 3, 1, 4)
    assert [fit.params["rate"], fit.params["zero"]] == pytest.approx([rate, 1 / 4])
    assert fit.se["zero"] == pytest.approx(np.sqrt(3 / 16 / 8))


@pytest.mark.thorough
def test_the_distribution_of_zero_inflated_counts():
    model, values, x = ml.zero_inflated(poisson), {"mean": 2.5, "zero": 0.3}, np.arange(-1.0, 9)
    cdf = 0.3 * (x >= 0) + 0.7 * stats.poisson.cdf(x, 2.5)
    assert np.exp(jax.jit(model.logcdf)(x=x, **values)) == pytest.approx(cdf)
    assert np.exp(jax.jit(model.logsf)(x=x, **values)) == pytest.approx(1 - cdf)
    quantiles = model.quantile(np.array([0.1, *cdf[1:], *(cdf[1:] + 1e-9), 1]), **values)
    assert quantiles.tolist() == [0, *x[1:], *(x[1:] + 1), np.inf]
    draws = jax.jit(lambda key: model.sample(key, (20_000,), **values))(jax.random.key(1))
    assert np.mean(np.asarray(draws)[:, None] <= x, axis=0) == pytest.approx(cdf, abs=0.012)


def test_the_distribution_of_unlike_components():
    model, x = ml.mixture(normal, gamma), np.array([-2, 0.5, 3, 40])
    values = {"mean_1": -1.0, "sd_1": 2.0, "scale_2": 1.5, "shape_2": 3.0, "weights": np.array([0.3, 0.7])}

    def expected(role, x):
        return 0.3 * getattr(stats.norm(-1, 2), role)(x) + 0.7 * getattr(stats.gamma(3, scale=1.5), role)(x)

    assert (list(model.params), model.support) == (list(values), ml.real())
    for role in ("pdf", "cdf", "sf"):
        assert jax.jit(getattr(model, f"log{role}"))(x=x, **values) == pytest.approx(
            np.log(expected(role, x))
        )
    draws = jax.jit(lambda key: model.sample(key, (5000,), **values))(jax.random.key(1))
    assert stats.kstest(draws, lambda x: expected("cdf", x)).pvalue > 0.01


def test_means_are_weighted():
    def logpdf(y, rate):
        return y * jnp.log(rate) - rate - gammaln(y + 1)

    part = ml.Model(logpdf, {"rate": ml.positive()}, support=ml.integers(), mean=lambda rate: rate)
    values = {"rate_1": 2.0, "rate_2": 10.0, "weights": np.array([0.25, 0.75]), "zero": 0.5}
    assert distribution.mean(ml.zero_inflated(ml.mixture(part, part)), 1, values) == 4


def test_users_components_keep_their_own_supports_and_arguments():
    def growth(y, x, slope):  # NaN below 0, and its covariate has the name of a family's response
        return norm.logpdf(jnp.log(y), slope * x) - jnp.log(y)

    model = ml.mixture(gumbel, ml.Model(growth, {"slope": ml.real()}, support=ml.positive()))
    y, x = np.array([-1, 0.5, 3, 900]), np.array([1, 2, 3, 4.0])

    def loglik(loc, scale, slope, first, second):
        with np.errstate(over="ignore"):
            parts = stats.gumbel_r.pdf(y, loc, scale), stats.lognorm.pdf(y, 1, scale=np.exp(slope * x))
        return np.log(first * parts[0] + second * parts[1]).sum()

    for loc, first in [(0.0, -1), (899.0, 1)]:  # at the second, the Gumbel's slope overflows in three rows
        y[0], point = first, np.array([loc, 1, 0.5, 0.4, 0.6])
        likelihood = ml.Likelihood(model, {"y": y, "x": x})
        params = {"loc_1": loc, "scale_1": 1, "slope_2": 0.5, "weights": [0.4, 0.6]}
        slopes = [(loglik(*point + step) - loglik(*point - step)) / 2e-6 for step in 1e-6 * np.eye(5)]
        assert likelihood.value(params) == pytest.approx(loglik(*point))
        assert likelihood.score(params) == pytest.approx(slopes, rel=1e-5)
        assert np.isfinite(likelihood.hessian(params)).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ml.mixture(normal), "two or more"),
        (lambda: ml.mixture([normal, normal]), "not a list"),
        (lambda: ml.mixture(poisson, normal), "cannot be added to a density"),
        (lambda: ml.mixture(poisson, ml.Model(lambda y, a: -a * y, {"a": ml.real()})), "does not say"),
        (lambda: ml.mixture(normal.columns(x="a"), normal.columns(x="b")), "share one response"),
        (lambda: ml.zero_inflated(gamma), "is for counts"),
        (lambda: ml.zero_inflated(ml.zero_inflated(poisson)), "already has"),
        (
            lambda: ml.fit(ml.mixture(normal, ml.Model(lambda y, a: -a * y.sum(), {"a": ml.real()})), [1, 2]),
            "not their sum",
        ),
    ],
)
def test_what_cannot_be_mixed_is_refused(make, message):
    with pytest.raises(ml.ModelError, match=message):
        make()


@pytest.mark.parametrize("unit", [1, 1e-9, 1e9])
def test_old_faithful_matches_r_in_any_units(unit):
    fit = ml.fit(TWO, WAITING * unit)
    assert (fit.status, len(fit.maxima)) == ("ok", 1)
    assert fit.loglik + len(WAITING) * np.log(unit) == pytest.approx(FAITHFUL["loglik"], abs=1e-8)
    names = {"mean_1": "mu1", "sd_1": "sigma1", "mean_2": "mu2", "sd_2": "sigma2", "weights[0]": "w"}
    for name, theirs in names.items():
        size = 1 if theirs == "w" else unit
        assert fit.params[name] / size == pytest.approx(FAITHFUL["estimate"][theirs], rel=1e-7)
        assert fit.se[name] / size == pytest.approx(FAITHFUL["se"][theirs], rel=1e-6)


@pytest.mark.parametrize(
    "start",
    [
        {"mean_1": 75},
        {"mean_2": 50},
        {"weights": [0.7, 0.3]},
        {"mean_1": 71, "sd_1": 30, "mean_2": 70, "sd_2": 3, "weights": [0.5, 0.5]},
    ],
)
def test_labels_follow_a_start(start):
    assert means(ml.fit(TWO, WAITING, start=start)) == pytest.approx((LONG, SHORT))


def test_the_search_matches_em_and_orders_the_components():
    for seed in range(8):
        random = np.random.default_rng(seed)
        groups = (random.random(len(WAITING)) < random.uniform(0.05, 0.5)).astype(int)
        y = random.normal(random.uniform(0, 8, 2)[groups], random.uniform(0.3, 3, 2)[groups])
        fit = ml.fit(TWO, y)
        assert fit.loglik > em_for_normals(y, groups) - 1e-6
        assert fit.params["mean_1"] < fit.params["mean_2"]
        assert (np.diff(np.sort(fit.maxima.loglik)) > 1e-6).all()


def test_a_needle_needs_more_than_chance_would_give_it():
    samples = np.random.default_rng(0).normal(size=(6, len(WAITING)))
    fits = [ml.fit(TWO, y) for y in samples]
    assert any("passed over as spurious" in note for fit in fits for note in fit.notes)
    for fit in fits:
        assert min(fit.params["sd_1"], fit.params["sd_2"]) > 1 / 30
        assert fit.maxima.loglik.max() == fit.loglik
    assert means(ml.fit(TWO, np.append(samples[0, 2:], [30, 30.01])))[1] == pytest.approx(30.005)


def test_a_spike_is_named_and_never_preferred():
    x = [-1.2, -0.5, -0.1, 0.3, 0.9, 6.0]
    start = {"mean_1": 0, "sd_1": 1, "mean_2": 6, "sd_2": 1, "weights": [0.5, 0.5]}
    spike = doubtful_fit(TWO, x, start=start)
    assert spike.status == "no_finite_mle"
    assert "sd_2" in spike.messages[0]
    assert doubtful_fit(TWO, x, start={"mean_2": 6}).loglik < 0
    assert means(ml.fit(TWO, [-1.2, -0.5, -0.1, 5.0, 5.4, 6.0])) == pytest.approx((-0.6, 16.4 / 3))


def test_a_weight_of_zero_is_a_boundary():
    fit = doubtful_fit(TWO, [-0.3, 0.1, 0.4], fixed={"mean_1": 0, "sd_1": 1, "mean_2": 3, "sd_2": 1})
    assert (fit.status, fit.params["weights"].tolist()) == ("boundary", [1, 0])
    assert fit.loglik == pytest.approx(-2.886816, abs=1e-6)


@pytest.mark.thorough
def test_replicates_take_the_labels_of_the_truth():
    """Each mean is that of a binomial number of unit normals, so its error is about 0.5, and not 3."""
    x = np.outer([-1, 1], [2.8, 2.9, 3.0, 3.1, 3.2]).ravel()
    fit = ml.fit(TWO, x, start={"mean_1": 1}, fixed={"sd_1": 1, "sd_2": 1, "weights": [0.5, 0.5]})
    assert means(fit) == pytest.approx((3, -3))
    for start in ("truth", "search"):
        study = fit.coverage(replicates=200, methods="wald", start=start, seed=1).to_frame()
        assert study.rmse.between(0.4, 0.65).all()


@pytest.mark.thorough
def test_overlapping_replicates_are_nearest_to_the_truth():
    """With one spread and equal weights, that puts them in the truth's order."""
    truth, fixed = {"mean_1": 1.0, "mean_2": -1.0}, {"sd_1": 1, "sd_2": 1, "weights": [0.5, 0.5]}
    derived = {
        "gap": lambda p: p["mean_1"] - p["mean_2"],
        "size": lambda p: jnp.abs(p["mean_1"] - p["mean_2"]),
    }
    for start in ("truth", "search"):
        study = ml.coverage(
            TWO, truth, n=8, fixed=fixed, derived=derived, replicates=300, start=start, seed=1
        )
        rmse = study.to_frame().set_index("parameter").rmse
        assert rmse["gap"] == pytest.approx(rmse["size"])


@pytest.mark.thorough
@pytest.mark.parametrize(
    "options",
    [
        {"fixed": {"weights": [0.64, 0.36]}},
        {"constraints": lambda p: p["mean_1"] >= p["mean_2"]},
        {"penalty": lambda p: (p["mean_1"] - 80) ** 2 / 1e4},
    ],
)
def test_labels_stay_where_the_components_are_told_apart(options):
    assert means(ml.fit(TWO, WAITING, **options)) == pytest.approx((LONG, SHORT), abs=0.01)


@pytest.mark.thorough
@pytest.mark.parametrize("origin", [0, 2000])
def test_crossing_lines_are_found_however_they_are_nested(origin):
    random = np.random.default_rng(1)
    t, groups = random.uniform(-5, 5, 200), random.random(200) < 0.4
    y = np.where(groups, 3 * t, -2 * t) + random.normal(0, 0.1, 200)
    data, line = {"y": y, "t": t + origin + 5}, ml.regression(normal, "y ~ t")
    for model in (ml.mixture(line, line), ml.regression(TWO, "y ~ t", formulas={"mean_2": "t"})):
        fit = ml.fit(model, data)
        assert fit.loglik == pytest.approx(em_for_normals(y, groups, np.column_stack([t**0, t])))
        assert [fit.params["mean_1:t"], fit.params["mean_2:t"]] == pytest.approx([3, -2], abs=0.02)
        assert ml.fit(model, data, start={"mean_2:t": 3}).params["mean_2:t"] == pytest.approx(3, abs=0.02)


@pytest.mark.thorough
def test_weights_and_their_formulas_move_with_three_components():
    random = np.random.default_rng(2)
    t = random.normal(size=600)
    shares = special.softmax(np.column_stack([0 * t, 1 + t, -t]), axis=1)
    groups = (random.random(600)[:, None] > shares.cumsum(axis=1)).sum(axis=1)
    data, three = {"x": random.poisson(np.array([2, 40, 200])[groups]), "t": t}, ml.mixture(*[poisson] * 3)
    for order in ([0, 1, 2], [1, 2, 0], [2, 0, 1]):
        start = {f"mean_{j + 1}": [2, 40, 200][k] for j, k in enumerate(order[:2])}
        assert ml.fit(three, data, start=start).params["weights"] == pytest.approx(
            np.bincount(groups)[order] / 600, abs=1e-4
        )
    formulas = {"mean_2": "1", "mean_3": "1", "weights": "t"}
    fit = ml.fit(ml.regression(three, "x ~ 1", formulas=formulas), data)

    def deviance(coefficients):  # the groups are far enough apart to be known
        odds = np.vstack([0 * t, coefficients.reshape(2, 2) @ [t**0, t]])
        return -special.log_softmax(odds, axis=0)[groups, np.arange(600)].sum()

    assert fit.params["weights"].ravel() == pytest.approx(
        optimize.minimize(deviance, np.zeros(4)).x, abs=1e-4
    )
    assert (fit.maxima.loglik[1:] < fit.loglik - 1).all()


@pytest.mark.thorough
def test_components_may_be_vectors_or_formulas():
    random = np.random.default_rng(3)
    groups = random.random(200) < 0.3
    x = random.normal(size=(200, 2)) + np.outer(groups, [12, -12])
    pair = ml.Model(
        lambda x, mu, cov: jax.scipy.stats.multivariate_normal.logpdf(x, mu, cov),
        {"mu": ml.real(2), "cov": ml.covariance(2)},
        support=ml.real(2),
        sample=lambda key, dims, mu, cov: jax.random.multivariate_normal(key, mu, cov, dims),
    )
    fit = ml.fit(ml.mixture(pair, pair), x)
    assert fit.params["mu_2"] == pytest.approx(x[groups].mean(axis=0))
    assert fit.params["cov_1"] == pytest.approx(np.cov(x[~groups].T, bias=True))
    drawn = fit.simulate(seed=1)[0]["x"]
    assert np.array_equal(drawn[:, 0] > 6, drawn[:, 1] < -6)

    text = "-(y - m)**2 / (2 * s**2) - log(s) - log(2 * pi) / 2"
    bell = ml.Model.from_sympy(text, {"m": ml.real(), "s": ml.positive()}, support=ml.real())
    fit = ml.fit(ml.mixture(bell, normal), WAITING)
    assert (fit.params["m_1"], fit.params["mean_2"]) == pytest.approx((SHORT, LONG))


def two_lines(y, t, w, a, b, s):
    first, second = (norm.logpdf(y, a[k] + b[k] * t, s[k]) for k in range(2))
    return jnp.logaddexp(jnp.log(w) + first, jnp.log1p(-w) + second)


LINE = ml.regression(normal, "y ~ t")
BY_HAND = ml.Model(two_lines, {"w": ml.unit(), "a": ml.real(2), "b": ml.real(2), "s": ml.positive(2)})


@pytest.mark.parametrize("model", [BY_HAND, pytest.param(ml.mixture(LINE, LINE), marks=pytest.mark.thorough)])
def test_the_units_and_the_origin_do_not_matter_to_a_mixture_of_lines(model):
    random = np.random.default_rng(0)
    t = random.normal(size=300)
    y = np.where(random.random(300) < 0.4, t, 6 - t) + random.normal(size=300)
    plain = ml.fit(model, {"y": y, "t": t})
    for unit, origin in [(1e9, 0), (1e3, 1e6), (1e-9, 1e6)]:
        fit = ml.fit(model, {"y": y * unit, "t": t + origin})
        assert fit.status == "ok"
        assert fit.loglik + 300 * np.log(unit) == pytest.approx(plain.loglik, abs=1e-6)
