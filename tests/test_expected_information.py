"""The expected information, against closed forms."""

import jax.numpy as jnp
import numpy as np
import pytest
from examples import BERNOULLI, NORMAL, POISSON, normal
from jax.scipy import stats
from reference_models import CASES, REFERENCES, data_of
from scipy.special import polygamma

import mlejax as ml
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import bind
from mlejax.modelling.layout import read_all_values, read_values
from mlejax.simulation.information import expected_information

REAL, POSITIVE = ml.real(), ml.positive()
PAIR = {"a": POSITIVE, "b": POSITIVE}
ROWS = 5


def information(model, params, data=None, fixed=None):
    """At any values, with no fit to compile. The responses only give the number of rows."""
    _, bound = bind(model, data or {model.response: np.ones(ROWS)})
    held = read_values(model.params, fixed, "fixed")
    values = read_all_values(model.params, params, "params", held)
    return expected_information(model, bound, Problem.of(model, bound, held), values)


def assert_close(actual, expected, tolerance=1e-8):
    """Each entry, relative to the diagonal entries of its row and column."""
    expected = np.atleast_2d(expected)
    scale = np.outer(*[np.sqrt(np.diag(expected))] * 2)
    np.testing.assert_allclose(actual / scale, expected / scale, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("family", "diagonal"), [(stats.norm, [1, 2]), (stats.cauchy, [0.5, 0.5]), (stats.laplace, [1, 1])]
)
def test_location_and_scale_in_any_units(family, diagonal):
    model = ml.Model(lambda x, mu, sigma: family.logpdf(x, mu, sigma), NORMAL.params, support=REAL)
    for mu, sigma in [(0, 1), (3e-40, 1e-40), (-1e40, 1e38), (1e7, 1)]:
        assert_close(information(model, {"mu": mu, "sigma": sigma}), ROWS * np.diag(diagonal) / sigma**2)


def test_a_peak_that_spans_few_floats():
    assert_close(information(NORMAL, {"mu": 1e12, "sigma": 1}), ROWS * np.diag([1, 2]))


def test_gamma_and_weibull_with_and_without_a_pole():
    gamma = ml.Model(lambda x, a, b: stats.gamma.logpdf(x, a, scale=b), PAIR, support=POSITIVE)
    weibull = ml.Model(
        lambda x, a, b: jnp.log(a / b) + (a - 1) * jnp.log(x / b) - (x / b) ** a, PAIR, support=POSITIVE
    )
    c = 1 - np.euler_gamma
    for a, b in [(0.1, 1e9), (0.5, 1e-9), (1, 1), (3, 2), (1e4, 1)]:
        params = {"a": a, "b": b}
        assert_close(information(gamma, params) / ROWS, [[polygamma(1, a), 1 / b], [1 / b, a / b**2]])
        assert_close(
            information(weibull, params) / ROWS,
            [[(c**2 + np.pi**2 / 6) / a**2, -c / b], [-c / b, (a / b) ** 2]],
        )


def test_mass_that_is_closer_to_an_end_than_any_float():
    model = ml.Model(lambda x, b: jnp.log(b) + (b - 1) * jnp.log1p(-x), {"b": POSITIVE}, support=ml.unit())
    assert_close(information(model, {"b": 0.1}, {"x": [0.5]}), 100)


def test_a_score_that_jumps():
    model = ml.Model(lambda x, mu: jnp.log(0.21) - (x - mu) * (0.3 - (x < mu)), {"mu": REAL}, support=REAL)
    assert_close(information(model, {"mu": 1.234}), ROWS * 0.21)


def test_counts_that_are_rare_or_too_many_to_list():
    geometric = ml.Model(lambda k, p: k * jnp.log1p(-p) + jnp.log(p), {"p": ml.unit()}, support=ml.integers())
    for mean in (1e-14, 0.3, 40, 1e5):
        assert_close(information(POISSON, {"mean": mean}), ROWS / mean)
    for p in (1e-9, 0.5):
        assert_close(information(geometric, {"p": p}), ROWS / p**2 / (1 - p))
        assert_close(information(BERNOULLI, {"p": p}), ROWS / p / (1 - p))


def test_poisson_regression_with_repeated_rows_and_a_fixed_coefficient():
    X = np.column_stack([np.ones(60), np.arange(60) % 7, np.arange(60) > 50])
    beta = np.array([0.5, 0.8, -2])
    model = ml.Model(
        lambda y, X, beta: stats.poisson.logpmf(y, jnp.exp(X @ beta)),
        {"beta": ml.real(3)},
        support=ml.integers(),
    )
    found = information(model, {"beta": beta}, {"y": np.ones(60), "X": X}, fixed={"beta[1]": 0.8})
    assert_close(found, (X.T * np.exp(X @ beta) @ X)[::2, ::2])


def test_a_probit_fit_has_the_standard_errors_of_glm():
    fit = ml.fit(CASES["probit_birthwt"].model, data_of("probit_birthwt"))
    se = np.sqrt(np.diag(np.linalg.inv(fit.information(kind="expected"))))
    np.testing.assert_allclose(se, REFERENCES["probit_birthwt"]["se_expected"]["beta"], rtol=1e-6)
    with pytest.raises(ValueError, match='"observed" or "expected"'):
        fit.information("fisher")


def test_a_simplex_gives_the_mean_of_its_observed_information():
    w = np.array([0.2, 0.3, 0.5])
    model = ml.Model(lambda k, w: jnp.log(w[k]), {"w": ml.simplex(3)}, support=ml.integers(0, 2))
    assert_close(information(model, {"w": w}), ROWS * np.diag(1 / w))

    def sample(key, dims, w):
        return (ml.variates.categorical(key, (*dims, 10), w)[..., None] == jnp.arange(3)).sum(axis=1)

    multinomial = ml.Model(lambda counts, w: counts @ jnp.log(w), model.params, sample=sample)
    with pytest.warns(ml.FitWarning, match="Monte Carlo"):
        found = information(multinomial, {"w": w}, {"counts": np.ones((2, 3))})
    assert_close(found, 20 * np.diag(1 / w), 0.02)


def test_dependent_rows_are_simulated_and_the_error_is_told():
    def walk(x, mu, sigma):
        return normal(jnp.diff(x, prepend=0), mu, sigma)

    def sample(key, dims, mu, sigma):
        return ml.variates.normal(key, dims, mu, sigma).cumsum()

    model, params = ml.Model(walk, NORMAL.params, support=REAL, sample=sample), {"mu": 1, "sigma": 2}
    with pytest.warns(ml.FitWarning, match=r"Monte Carlo figure, from 65,536 .* up to 0\.8%"):
        first, second = information(model, params), information(model, params)
    np.testing.assert_array_equal(first, second)
    assert_close(first, ROWS * np.diag([1, 2]) / 4, 0.03)


def uniform(x, a):
    return stats.uniform.logpdf(x, 0, a)


@pytest.mark.parametrize(
    ("logpdf", "options", "message"),
    [
        (lambda a: -(a**2), {}, "no data argument"),
        (lambda x, a: normal(x, a, 1.0), {}, "needs a support.*or a sample function"),
        (lambda x, a: normal(x, a, 1.0).sum(), {"support": REAL}, "not their sum.*sample function"),
        (lambda x, a: normal(x - x.mean(), a, 1.0), {"support": REAL}, "not independent.*sample function"),
        (lambda x, a: -x / a, {"support": POSITIVE}, "integrates to 2, not 1.*censored"),
        (uniform, {"support": POSITIVE}, "score for a does not have mean zero.*support depends"),
        (uniform, {"quantile": lambda u, a: a * u}, "score for a does not have mean zero"),
        (lambda x, a: stats.gamma.logpdf(x, 1.5, a), {"support": REAL}, "for a it is infinite"),
        (lambda x, a: normal(x, jnp.sqrt(a - 2), 1.0), {"support": REAL}, "no finite derivative"),
    ],
)
def test_refusals_name_their_cause(logpdf, options, message):
    model = ml.Model(logpdf, {"a": POSITIVE}, **options)
    bound, free = bind(model, np.ones(ROWS) if model.response else None)[1], {"a": np.array(np.nan)}
    with pytest.raises(ml.ModelError, match=message):
        expected_information(model, bound, Problem.of(model, bound, free), {"a": np.array(2.0)})
