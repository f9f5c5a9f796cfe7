"""Estimates, standard errors and statuses, against closed forms and independent optimisers."""

import copy
import dataclasses
import pickle
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import BERNOULLI, BETA, GEYSER, NORMAL, load, logistic, normal
from jax.scipy import stats as jstats
from scipy import optimize, special, stats

import mlejax as ml

SIX = np.array([2.0, 4, 4, 5, 7, 8])


def test_the_summary_figures_of_a_normal_fit():
    fit = ml.fit(NORMAL, SIX)
    assert (fit.status, fit.nobs, fit.names, fit.messages) == ("ok", 6, ("mu", "sigma"), ())
    assert dict(fit.params) == pytest.approx({"mu": 5, "sigma": 2}, rel=1e-12)
    assert (fit.aic, fit.bic) == pytest.approx((29.345029, 28.928548), abs=1e-6)
    np.testing.assert_allclose(fit.cov, np.diag([4 / 6, 4 / 12]), atol=1e-7)
    np.testing.assert_allclose(fit.information(), np.diag([6 / 4, 12 / 4]), atol=1e-12)
    np.testing.assert_allclose(fit.corr, np.eye(2), atol=1e-7)


@pytest.mark.parametrize("seed", range(25))
def test_normal_fits_at_any_location_and_scale(seed):
    random = np.random.default_rng(seed)
    scale = 10 ** random.uniform(-9, 9)
    x = scale * (random.normal(size=6) + random.choice([0, 1, -1e3, 1e8]))
    for start in (None, {"mu": 0, "sigma": 1}, {"sigma": scale}):
        fit = ml.fit(NORMAL, x, start=start)
        assert fit.status == "ok"
        np.testing.assert_allclose(
            [fit.params["mu"] - x.mean(), fit.params["sigma"] - x.std()], 0, atol=1e-6 * x.std()
        )
        assert fit.se["mu"] == pytest.approx(x.std() / np.sqrt(6), rel=1e-6, abs=0)


def test_a_small_gradient_is_not_taken_for_convergence():
    x = 1e6 * np.array([0.4, 1.1, 1.9, 2.6, 4.3, 7.7])
    fit = ml.fit(lambda mean: -jnp.log(mean) - x / mean, start={"mean": 1e6})
    assert (fit.params["mean"], fit.se["mean"]) == pytest.approx((3e6, 3e6 / np.sqrt(6)), rel=1e-7)


@pytest.mark.parametrize("start", [None, {"a": 1, "b": 1}])
def test_jaxs_beta_density_has_the_right_errors_where_its_shapes_tie(start):
    fit = ml.fit(BETA, [0.12, 0.27, 0.41, 0.59, 0.73, 0.88], start=start)
    assert [*fit.params.values(), *fit.se.values()] == pytest.approx(
        [1.531043] * 2 + [0.832491] * 2, abs=1e-6
    )


def test_the_mixture_needs_no_start_in_any_units():
    waiting = load("faithful.csv").waiting.to_numpy()
    for factor, shift in [(1, 0), (1e-9, 0), (1e9, 0), (-1, 1e6)]:
        fit = ml.fit(GEYSER, shift + factor * waiting)
        assert fit.loglik + 272 * np.log(abs(factor)) == pytest.approx(-1034.00174983, abs=1e-7)
        assert sorted(fit.se["sigma"] / abs(factor)) == pytest.approx([0.4009615, 0.5373224], rel=1e-6)


def test_a_regression_matches_iteratively_reweighted_least_squares():
    random = np.random.default_rng(0)
    X = np.column_stack([np.ones(300), random.normal(size=(300, 7)) * np.logspace(-3, 3, 7) + 5])
    y = random.random(300) < 0.3
    beta = np.zeros(8)
    for _ in range(20):
        p = special.expit(X @ beta)
        information = X.T @ (X * (p * (1 - p))[:, None])
        beta += np.linalg.solve(information, X.T @ (y - p))
    fit = ml.fit(ml.Model(logistic, {"beta": ml.real(8)}), {"y": y, "X": X})
    np.testing.assert_allclose(fit.params["beta"], beta, rtol=1e-6)
    np.testing.assert_allclose(fit.se["beta"], np.sqrt(np.diag(np.linalg.inv(information))), rtol=1e-6)


@pytest.mark.thorough
def test_many_parameters_go_to_lbfgs_and_an_integer_column_can_index():
    group = np.repeat(np.arange(320), 3)
    x = np.random.default_rng(0).normal(group, 2.0)
    model = ml.Model(lambda x, group, means: normal(x, means[group], 2.0), {"means": ml.real(320)})
    fit = ml.fit(model, {"x": x, "group": group}, start={"means": 0})
    np.testing.assert_allclose(fit.params["means"], x.reshape(-1, 3).mean(axis=1), atol=1e-9)
    np.testing.assert_allclose(fit.se["means"], 2 / np.sqrt(3))


CATEGORICAL = ml.Model(lambda k, p: jnp.log(p)[k], {"p": ml.simplex(3)}, support=ml.integers(0, 2))


def test_a_simplex_has_the_multinomial_covariance():
    fit, p = ml.fit(CATEGORICAL, np.repeat([0, 1, 2], [2, 3, 5])), np.array([0.2, 0.3, 0.5])
    np.testing.assert_allclose(fit.params["p"], p)
    np.testing.assert_allclose(fit.cov, (np.diag(p) - np.outer(p, p)) / 10, rtol=1e-6)
    assert fit.aic == pytest.approx(4 - 2 * fit.loglik)


def test_a_covariance_matrix_has_wishart_errors():
    x = np.random.default_rng(0).multivariate_normal([1, -50], [[2, 30], [30, 900]], 80)
    model = ml.Model(
        lambda x, mean, cov: jstats.multivariate_normal.logpdf(x, mean, cov),
        {"mean": ml.real(2), "cov": ml.covariance(2)},
    )
    fit, cov = ml.fit(model, x), np.cov(x.T, bias=True)
    assert fit.names == ("mean[0]", "mean[1]", "cov[0,0]", "cov[1,0]", "cov[1,1]")
    np.testing.assert_allclose(fit.params["cov"], cov)
    np.testing.assert_allclose(
        fit.se["cov"], np.sqrt((cov**2 + np.outer(np.diag(cov), np.diag(cov))) / 80), rtol=1e-6
    )
    np.testing.assert_allclose(fit.information() @ fit.cov, np.eye(5), atol=1e-4)
    assert fit.confint(method="wald")["cov"].shape == (2, 2, 2)


@pytest.mark.parametrize(
    "domain",
    [
        ml.interval(-3, 9),
        pytest.param(ml.interval(1, np.inf), marks=pytest.mark.thorough),
        pytest.param(ml.interval(-np.inf, 20), marks=pytest.mark.thorough),
    ],
)
def test_a_domain_that_holds_the_maximum_changes_nothing(domain):
    fit = ml.fit(ml.Model(lambda x, mu: normal(x, mu, 2.0), {"mu": domain}), SIX)
    assert (fit.params["mu"], fit.se["mu"]) == pytest.approx((5, 2 / np.sqrt(6)))
    np.testing.assert_allclose(fit.confint()["mu"], stats.norm(5, 2 / np.sqrt(6)).interval(0.95))


def test_fixed_parameters():
    fit = ml.fit(NORMAL, SIX, fixed={"mu": 3})
    assert (fit.names, list(fit.confint(method="wald"))) == (("sigma",), ["sigma"])
    assert dict(fit.params) == pytest.approx({"mu": 3, "sigma": np.sqrt(8)})
    assert np.isnan(fit.se["mu"])
    assert "Fixed: mu = 3" in str(fit)

    nothing_free = ml.fit(NORMAL, SIX, fixed={"mu": 3, "sigma": 1})
    assert (nothing_free.status, nothing_free.loglik) == (
        "ok",
        pytest.approx(stats.norm.logpdf(SIX, 3).sum()),
    )
    assert len(nothing_free.confint()) == 0


def test_one_entry_of_an_array_can_be_fixed():
    t = np.arange(6.0)
    model = ml.Model(lambda y, t, b: normal(y, b[0] + b[1] * t, 1.0), {"b": ml.real(2)}, support=ml.real())
    fit = ml.fit(model, {"y": SIX, "t": t}, fixed={"b[0]": 2})
    assert fit.names == ("b[1]",)
    np.testing.assert_allclose(fit.params["b"], [2, t @ (SIX - 2) / (t @ t)])
    np.testing.assert_allclose(fit.se["b"], [np.nan, (t @ t) ** -0.5])
    assert np.isnan(fit.confint(method="wald")["b"]).tolist() == [[True, True], [False, False]]
    assert list(fit.coverage(replicates=10, methods="wald").to_frame().parameter) == ["b[1]"]


def test_the_short_form_takes_domains_and_a_scalar_total():
    fit = ml.fit(
        lambda mu, sigma: normal(SIX, mu, sigma).sum(), start={"mu": 0}, params={"sigma": ml.positive()}
    )
    assert dict(fit.params) == pytest.approx({"mu": 5, "sigma": 2})
    assert fit.nobs is None


@pytest.mark.parametrize("sigma", [0.1, 3, 3.4, 3.46, 10, 1000])
def test_a_sigma_that_was_left_real_keeps_its_sign(sigma):
    assert ml.fit(normal, SIX, start={"mu": 5.1, "sigma": sigma}).params["sigma"] == pytest.approx(2)


def test_a_start_is_honoured_and_the_trace_climbs_from_it():
    x = np.array([-9.0, -9.1, -8.9, 9, 9.1])
    fit = ml.fit(lambda loc: jstats.cauchy.logpdf(x, loc), start={"loc": 7})
    local = optimize.minimize_scalar(lambda loc: -stats.cauchy.logpdf(x, loc).sum(), bounds=(5, 12)).x
    assert fit.params["loc"] == pytest.approx(local, abs=1e-4)
    assert fit.trace.params["loc"][[0, -1]] == pytest.approx([7, fit.params["loc"]])
    assert np.all(np.diff(fit.trace.loglik) > -1e-12)

    own_start = ml.Model(
        lambda x, loc: jstats.cauchy.logpdf(x, loc), {"loc": ml.real()}, start=lambda x: {"loc": x.max()}
    )
    assert ml.fit(own_start, x).params["loc"] == pytest.approx(local, abs=1e-4)
    assert ml.fit(dataclasses.replace(own_start, start=None), x).params["loc"] < -8


def test_a_mixture_weight_on_the_boundary():
    def logpdf(x, w):
        return jnp.log((1 - w) * jstats.norm.pdf(x) + w * jstats.norm.pdf(x, 3))

    with pytest.warns(ml.FitWarning, match="boundary: w") as caught:
        fit = ml.fit(ml.Model(logpdf, {"w": ml.unit()}), [-0.3, 0.1, 0.4])
    assert (len(caught), fit.status, fit.params["w"]) == (1, "boundary", 0)
    assert fit.loglik == pytest.approx(stats.norm.logpdf([-0.3, 0.1, 0.4]).sum(), abs=1e-8)
    assert np.isnan(fit.se["w"])


@pytest.mark.parametrize("outcome", [0, 1])
def test_all_successes_or_none(outcome):
    with pytest.warns(ml.FitWarning, match="boundary"):
        fit = ml.fit(BERNOULLI, [outcome] * 12)
    assert fit.params["p"] == outcome
    assert np.isnan(fit.confint(method="wald")["p"]).all()
    np.testing.assert_allclose(np.sort(np.abs(fit.confint()["p"] - outcome)), [0, 0.147908], atol=1e-6)


def test_other_errors_hold_a_parameter_at_its_boundary():
    model = ml.Model(
        lambda x, mu, tau: normal(x, mu, jnp.sqrt(9 + tau**2)), {"mu": ml.real(), "tau": ml.positive()}
    )
    with pytest.warns(ml.FitWarning, match="boundary: tau"):
        fit = ml.fit(model, SIX)
    assert (fit.params["tau"], fit.se["mu"]) == (0, pytest.approx(3 / np.sqrt(6)))
    assert np.isnan(fit.derive(lambda p: p["mu"] + p["tau"]).se)
    assert fit.derive(lambda p: 2 * p["mu"]).se == pytest.approx(6 / np.sqrt(6))


def test_an_empty_category_is_a_boundary_of_the_simplex():
    with pytest.warns(ml.FitWarning, match="boundary"):
        fit = ml.fit(CATEGORICAL, np.repeat([0, 1, 2], [4, 0, 6]))
    np.testing.assert_allclose(fit.params["p"], [0.4, 0, 0.6], atol=1e-9)
    np.testing.assert_allclose(fit.se["p"], [np.sqrt(0.024), np.nan, np.sqrt(0.024)], rtol=1e-6)


def test_models_and_fits_cannot_be_changed():
    x = SIX.copy()
    fit = ml.fit(NORMAL, x)
    x[:] = 0
    assert fit.confint()["mu"].mean() == pytest.approx(5)
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.status = "ok"
    with pytest.raises(TypeError):
        NORMAL.params["mu"] = ml.unit()
    with pytest.raises(ValueError, match="read-only"):
        fit.cov[0, 0] = 1


def test_a_fixed_parameter_is_not_differentiated():
    assert ml.fit(lambda mu, k: -((SIX - mu) ** k), start={"mu": 0}, fixed={"k": 2}).params[
        "mu"
    ] == pytest.approx(5)
    fit = ml.fit(
        lambda a, s: jstats.gamma.logpdf(SIX, a, scale=s).sum() + jstats.gamma.logsf(6.0, a, scale=s),
        start={"s": 3},
        fixed={"a": 1},
    )
    assert (fit.params["s"], fit.se["s"]) == pytest.approx((6, 6 / np.sqrt(6)))


@pytest.mark.parametrize(
    "logpdf",
    [jax.jit(normal), jax.vmap(normal, (0, None, None)), jnp.vectorize(normal)],
    ids=["jit", "vmap", "vectorize"],
)
def test_a_density_may_be_wrapped_by_jax(logpdf):
    assert dict(ml.fit(ml.Model(logpdf, NORMAL.params), SIX).params) == pytest.approx({"mu": 5, "sigma": 2})


def test_a_column_does_not_replace_an_argument_bound_by_partial():
    fit = ml.fit(ml.Model(partial(normal, sigma=2.0), {"mu": ml.real()}), {"x": SIX, "sigma": SIX})
    assert fit.se["mu"] == pytest.approx(2 / np.sqrt(6))


def test_only_the_columns_that_index_become_integers():
    data = {"y": SIX, "group": np.arange(6) % 2, "size": np.full(6, 10**7)}
    fit = ml.fit(
        lambda y, group, size, mu: normal(y, mu[group] * size**3 / 1e21, 1.0), data, start={"mu": [0, 0]}
    )
    np.testing.assert_allclose(fit.params["mu"], [SIX[::2].mean(), SIX[1::2].mean()])


def test_results_can_be_copied_and_their_numbers_pickled():
    fit = copy.deepcopy(ml.fit(copy.deepcopy(NORMAL), SIX))
    model, params, intervals = pickle.loads(pickle.dumps((NORMAL, fit.params, fit.confint())))
    assert (model.params, params, str(intervals)) == (NORMAL.params, fit.params, str(fit.confint()))
