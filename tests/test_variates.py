"""Each sampler against scipy's distribution, by a chi-square test on 200,000 draws."""

from functools import cache

import jax
import numpy as np
import pytest
from scipy import stats

import mlejax as ml

DRAWS = 200_000
CASES = [
    ("uniform", (-2, 5), stats.uniform(-2, 7)),
    ("normal", (1e6, 3), stats.norm(1e6, 3)),
    ("exponential", (4,), stats.expon(scale=4)),
    ("weibull", (1.7, 3), stats.weibull_min(1.7, scale=3)),
    *(("gamma", (shape, 2), stats.gamma(shape, scale=2)) for shape in (0.02, 0.9, 1, 2.5, 1e4, 1e14)),
    *(("beta", shapes, stats.beta(*shapes)) for shapes in [(2.5, 3.8), (0.01, 0.5), (1e6, 3)]),
    *(("student_t", (df, 1, 2), stats.t(df, 1, 2)) for df in (0.5, 3, 1e8)),
    ("bernoulli", (0.2,), stats.bernoulli(0.2)),
    *(("poisson", (mean,), stats.poisson(mean)) for mean in (0.1, 9.99, 10, 37.5, 1e5, 1e9)),
    ("poisson", (1e14,), stats.norm(1e14, 1e7)),
    *(
        ("binomial", case, stats.binom(*case))
        for case in [(5, 0.5), (20, 0.5), (300, 0.99), (1000, 0.8), (10**9, 3e-9)]
    ),
    ("binomial", (147_000_000, 2e-5), stats.binom(147_000_000, 2e-5)),
    ("binomial", (1e15, 0.5), stats.norm(5e14, np.sqrt(1e15) / 2)),
    ("negative_binomial", (6, 1.5), stats.nbinom(1.5, 1.5 / 7.5)),
]


@cache
def compiled(name):
    return jax.jit(getattr(ml.variates, name), static_argnums=1)


def draw(name, *parameters, dims=(DRAWS,)):
    return np.asarray(compiled(name)(jax.random.key(11), dims, *(np.asarray(p, float) for p in parameters)))


@pytest.mark.parametrize(("name", "parameters", "law"), CASES)
def test_draws_follow_their_law(name, parameters, law):
    draws = draw(name, *parameters)
    edges = np.unique(law.ppf(np.linspace(0.001, 0.999, 60)))
    edges = edges[law.sf(edges) > 1e-4]
    counts = np.bincount(np.searchsorted(edges, draws), minlength=len(edges) + 1)
    assert np.isfinite(draws).all()
    assert stats.chisquare(counts, DRAWS * np.diff(law.cdf(edges), prepend=0, append=1)).pvalue > 1e-4


def test_categorical_takes_probabilities_for_each_row():
    probabilities = np.array([[0.2, 0.0, 0.8], [0.5, 0.3, 0.2]])
    draws = draw("categorical", probabilities, dims=(DRAWS, 2))
    shares = (draws[..., None] == np.arange(3)).mean(axis=0)
    assert np.all(np.abs(shares - probabilities) <= 4 * np.sqrt(probabilities * (1 - probabilities) / DRAWS))


@pytest.mark.parametrize(("name", "values"), [("poisson", [0.0, 3.0, 500.0]), ("gamma", [0.3, 1.0, 40.0])])
def test_parameters_broadcast_across_both_methods(name, values):
    means = draw(name, values, dims=(DRAWS, 3)).mean(axis=0)
    assert np.all(np.abs(means - values) <= 4 * np.sqrt(np.array(values) / DRAWS))


def test_certain_outcomes():
    np.testing.assert_array_equal(draw("binomial", [7, 7, 0], [0, 1, 0.4], dims=(3,)), [0, 7, 0])


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("gamma", (-1, 2)),
        ("poisson", (-1,)),
        ("poisson", (np.inf,)),
        ("binomial", (2.5, 0.5)),
        ("binomial", (3, 1.5)),
        ("normal", (0, -1)),
    ],
)
def test_invalid_parameters_give_nan(name, parameters):
    assert np.isnan(draw(name, *parameters)).all()


@pytest.mark.thorough
def test_draws_under_vmap_equal_those_made_one_at_a_time():
    keys, sample = (
        jax.random.split(jax.random.key(0), 3),
        lambda key: ml.variates.negative_binomial(key, (50,), 12.0, 0.8),
    )
    np.testing.assert_array_equal(
        jax.jit(jax.vmap(sample))(keys), jax.jit(lambda keys: jax.lax.map(sample, keys))(keys)
    )
