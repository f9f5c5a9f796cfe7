"""Draws from a density alone, against scipy's distribution functions."""

import jax.numpy as jnp
import numpy as np
import pytest
from examples import BETA, GEYSER, NORMAL, POISSON, normal
from jax.scipy import special
from jax.scipy import stats as jstats
from scipy import stats

import mlejax as ml
from mlejax.modelling.data import Data
from mlejax.modelling.layout import read_all_values, read_values
from mlejax.simulation.sampler import make_sampler

PROBABILITIES = np.concatenate([[1e-7, 1e-4], np.linspace(0.001, 0.999, 996), [1 - 1e-4, 1 - 1e-7]])


def model_of(logpdf, support, *names):
    return ml.Model(logpdf, dict.fromkeys(names, ml.real()), support=support)


def quantiles(model, params, covariates=None):
    design = Data(covariates or {}, {}, len(PROBABILITIES))
    values = read_all_values(model.params, params, "params")
    sampler, _ = make_sampler(model, design, values, read_values(model.params, None, "fixed"))
    return np.asarray(sampler.table.quantile(PROBABILITIES))


def mixture_cdf(w, mu, sigma):
    return lambda x: w * stats.norm.cdf(x, mu[0], sigma[0]) + (1 - w) * stats.norm.cdf(x, mu[1], sigma[1])


GAMMA = model_of(lambda x, a, s: jstats.gamma.logpdf(x, a, scale=s), ml.positive(), "a", "s")
STUDENT = model_of(lambda x, df, loc: jstats.t.logpdf(x, df, loc), ml.real(), "df", "loc")
UNIFORM = model_of(lambda x, a, b: jstats.uniform.logpdf(x, a, b - a), ml.real(), "a", "b")
UNDERFLOWING = model_of(lambda x, mu: jnp.log(jstats.norm.pdf(x, mu, 1.0)), ml.real(), "mu")
LOGNORMAL = model_of(lambda x, s: normal(jnp.log(x), 0.0, s) - jnp.log(x), ml.positive(), "s")
GEV = model_of(lambda x, k: -(1 + 1 / k) * jnp.log1p(k * x) - (1 + k * x) ** (-1 / k), ml.real(), "k")
LAPLACE = model_of(lambda x, mu: -jnp.abs(x - mu) - jnp.log(2), ml.real(), "mu")
REFLECTED = model_of(lambda x, rate: jnp.log(rate) - rate * (5 - x), ml.interval(-np.inf, 5), "rate")
MIXTURES = [
    {"w": 0.36, "mu": [54.6, 80.1], "sigma": [5.9, 5.9]},
    {"w": 0.001, "mu": [-1e6, 1e3], "sigma": [0.01, 50]},
    {"w": 0.9, "mu": [1000, 1003], "sigma": [10, 1e-4]},
]
CONTINUOUS = [
    (NORMAL, {"mu": 0, "sigma": 1}, stats.norm.cdf),
    (NORMAL, {"mu": 3e-12, "sigma": 1e-15}, stats.norm(3e-12, 1e-15).cdf),
    (NORMAL, {"mu": -1e9, "sigma": 50}, stats.norm(-1e9, 50).cdf),
    (NORMAL, {"mu": 1, "sigma": 1e40}, stats.norm(1, 1e40).cdf),
    (UNDERFLOWING, {"mu": 123456.0}, stats.norm(123456).cdf),
    (STUDENT, {"df": 1, "loc": 1e4}, stats.cauchy(1e4).cdf),
    (STUDENT, {"df": 0.3, "loc": 0}, stats.t(0.3).cdf),
    (GAMMA, {"a": 0.05, "s": 1e-6}, stats.gamma(0.05, scale=1e-6).cdf),
    (GAMMA, {"a": 1e5, "s": 7}, stats.gamma(1e5, scale=7).cdf),
    (BETA, {"a": 0.5, "b": 0.6}, stats.beta(0.5, 0.6).cdf),
    (BETA, {"a": 1, "b": 1}, stats.uniform.cdf),
    (BETA, {"a": 3e4, "b": 2}, stats.beta(3e4, 2).cdf),
    (UNIFORM, {"a": 1000, "b": 1000.1}, stats.uniform(1000, 0.1).cdf),
    (LOGNORMAL, {"s": 12}, stats.lognorm(12).cdf),
    (GEV, {"k": 0.4}, stats.genextreme(-0.4).cdf),
    (GEV, {"k": -1.3}, stats.genextreme(1.3).cdf),
    (LAPLACE, {"mu": 0.7}, stats.laplace(0.7).cdf),
    (REFLECTED, {"rate": 3}, lambda x: np.exp(-3 * (5 - x))),
    *((GEYSER, truth, mixture_cdf(**truth)) for truth in MIXTURES),
]

BINOMIAL = model_of(lambda k, n, p: jstats.binom.logpmf(k, n, p), ml.integers(), "n", "p")
ZIPF = model_of(lambda k, s: -s * jnp.log(k) - jnp.log(special.zeta(s, 1.0)), ml.integers(1), "s")
TWO_SIDED = model_of(lambda k, a: jnp.log(jnp.tanh(a / 2)) - a * jnp.abs(k + 40), ml.integers(None), "a")
EVEN = model_of(
    lambda k, m: jnp.where(k % 2 == 0, jstats.poisson.logpmf(k // 2, m), -jnp.inf), ml.integers(), "m"
)
INFLATED = model_of(
    lambda k, m: jnp.logaddexp(
        jnp.where(k == 0, jnp.log(0.3), -jnp.inf), jnp.log(0.7) + jstats.poisson.logpmf(k, m)
    ),
    ml.integers(),
    "m",
)
DISCRETE = [
    *((POISSON, {"mean": mean}, stats.poisson(mean).cdf) for mean in (1e-3, 4.2, 700, 3e4, 1e8)),
    (BINOMIAL, {"n": 12, "p": 0.9}, stats.binom(12, 0.9).cdf),
    (BINOMIAL, {"n": 1.47e8, "p": 2e-5}, stats.binom(147_000_000, 2e-5).cdf),
    (ZIPF, {"s": 1.6}, lambda k: 1 - special.zeta(1.6, k + 1) / special.zeta(1.6, 1.0)),
    (TWO_SIDED, {"a": 0.01}, stats.dlaplace(0.01, loc=-40).cdf),
    (EVEN, {"m": 5000}, lambda k: stats.poisson.cdf(k // 2, 5000)),
    (INFLATED, {"m": 5e4}, lambda k: 0.3 * (k >= 0) + 0.7 * stats.poisson.cdf(k, 5e4)),
]


@pytest.mark.parametrize(("model", "params", "cdf"), CONTINUOUS)
def test_continuous_quantiles_are_right_to_1e8th_in_probability(model, params, cdf):
    np.testing.assert_allclose(cdf(quantiles(model, params)), PROBABILITIES, rtol=0, atol=1e-8)


@pytest.mark.parametrize(("model", "params", "cdf"), DISCRETE)
def test_discrete_quantiles_are_right_to_the_rounding_of_their_log_gammas(model, params, cdf):
    k = quantiles(model, params)
    assert np.all((cdf(k - 1) < PROBABILITIES + 1e-6) & (cdf(k) > PROBABILITIES - 1e-6))


@pytest.mark.parametrize("seed", range(10))
def test_random_mixtures_at_random_scales(seed):
    random = np.random.default_rng(seed)
    scale = 10 ** random.uniform(-9, 9)
    truth = {
        "w": random.uniform(),
        "mu": scale * np.sort(random.normal(0, 100, 2)),
        "sigma": scale * 10 ** random.uniform(-2, 2, 2),
    }
    np.testing.assert_allclose(
        mixture_cdf(**truth)(quantiles(GEYSER, truth)), PROBABILITIES, rtol=0, atol=1e-8
    )


def test_each_row_follows_its_own_covariates():
    x = np.random.default_rng(0).normal(5, 3, 1000)
    model = model_of(
        lambda y, x, b: jstats.gamma.logpdf(y, 0.7, scale=jnp.exp(b * (x - x.mean()))), ml.positive(), "b"
    )
    cdf = stats.gamma(0.7, scale=np.exp(2 * (x - x.mean()))).cdf
    np.testing.assert_allclose(cdf(quantiles(model, {"b": 2}, {"x": x})), PROBABILITIES, rtol=0, atol=1e-8)


def test_a_narrow_support_that_moves_with_a_covariate():
    x = np.linspace(1e3, 1e6, 1000)
    model = model_of(lambda y, x, b: jnp.where(jnp.abs(y - b * x) < 1, -jnp.log(2), -jnp.inf), ml.real(), "b")
    np.testing.assert_allclose(
        quantiles(model, {"b": 3}, {"x": x}), 3 * x + 2 * PROBABILITIES - 1, rtol=0, atol=1e-7
    )


def test_counts_with_their_own_numbers_of_trials():
    trials = np.random.default_rng(0).integers(0, 300, 1000).astype(float)
    model = model_of(lambda k, trials, p: jstats.binom.logpmf(k, trials, p), ml.integers(), "p")
    np.testing.assert_array_equal(
        quantiles(model, {"p": 0.3}, {"trials": trials}), stats.binom.ppf(PROBABILITIES, trials, 0.3)
    )


def test_rows_that_differ_by_a_closed_over_column_are_told_apart():
    trend = np.arange(1000.0)
    model = model_of(lambda y, b: normal(y, b * trend, 1.0), ml.real(), "b")
    np.testing.assert_allclose(
        stats.norm.cdf(quantiles(model, {"b": 2}), 2 * trend), PROBABILITIES, rtol=0, atol=1e-8
    )


def test_simulated_data_pass_a_kolmogorov_smirnov_test_and_are_uncorrelated():
    draws = np.array(
        [data["x"] for data in ml.simulate(BETA, {"a": 2.5, "b": 3.8}, n=200, replicates=1000, seed=1)]
    )
    assert stats.kstest(draws.ravel(), stats.beta(2.5, 3.8).cdf).pvalue > 1e-3
    for a, b in [(draws[1:], draws[:-1]), (draws[:, 1:], draws[:, :-1])]:
        assert stats.pearsonr(a.ravel(), b.ravel()).pvalue > 1e-3


def test_a_quantile_function_serves_as_a_sampler():
    model = ml.Model(
        lambda x, s: -x / s - jnp.log(s), {"s": ml.positive()}, quantile=lambda u, s: -s * jnp.log1p(-u)
    )
    (data,) = ml.simulate(model, {"s": 4}, n=20_000, seed=1)
    assert stats.kstest(data["x"], stats.expon(scale=4).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("logpdf", "support", "message"),
    [
        (lambda x, mu: -((x - mu) ** 2) / 2, ml.real(), "integrates to 2.50663"),
        (lambda x, mu: normal(x, mu, 1.0), ml.positive(), "integrates to 0.841345"),
        (lambda x, mu: jstats.norm.pdf(x, mu), ml.real(), "integrates to infinity"),
        (lambda x, mu: jstats.poisson.logpmf(x, mu), ml.integers(1), "sums to 0.632121"),
        (lambda x, mu: -mu * jnp.log(x), ml.unit(), "integrates to infinity"),
        (lambda x, mu: normal(x, mu, 1.0), None, "needs a support"),
        (lambda x, mu: normal(x, mu, 1.0).sum(), ml.real(), "not their sum"),
        (lambda x, mu: normal(x - x.mean(), mu, 1.0), ml.real(), "not independent"),
        (lambda x, mu: normal(x, mu + 0.5 * jnp.roll(x, 1), 1.0), ml.real(), "not independent"),
    ],
)
def test_what_cannot_be_simulated_is_refused(logpdf, support, message):
    with pytest.raises(ml.ModelError, match=message):
        ml.simulate(model_of(logpdf, support, "mu"), {"mu": 1}, n=20)


def test_a_covariate_taken_for_the_response_is_caught_by_the_integral():
    model = model_of(lambda x, y, b: normal(y, b * x, 1.0), ml.real(), "b")
    with pytest.raises(ml.ModelError, match=r"integrates to 0\.5 in row \d+.*'x' is the response"):
        ml.simulate(model, {"b": 2}, data={"y": np.arange(5.0)})


def test_too_many_distinct_rows_are_refused():
    model = model_of(lambda y, x, b: normal(y, b * x, 1.0), ml.real(), "b")
    with pytest.raises(ml.DataError, match="at most 20,000"):
        ml.simulate(model, {"b": 2}, data={"x": np.arange(20_001.0)})
