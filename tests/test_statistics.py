"""A log-likelihood from its sufficient statistics equals the sum of its terms."""

import jax.numpy as jnp
import numpy as np
import pytest
from examples import normal
from jax.scipy import stats

import mlejax as ml
from mlejax.likelihood.problem import Problem
from mlejax.likelihood.statistics import summed
from mlejax.modelling.data import bind
from mlejax.modelling.layout import read_values

PARAMS = {"a": ml.real(), "b": ml.positive()}


def total_program(model, data):
    _, bound = bind(model, data)
    problem = Problem.of(model, bound, read_values(model.params, None, "fixed"))
    return summed(problem.density, problem.layout, problem.fixed, dict(bound.columns)), problem.density, bound


@pytest.mark.parametrize(
    ("logpdf", "has_statistics"),
    [
        (lambda x, a, b: normal(x, a, b), True),
        (lambda x, t, a, b: t * jnp.log(b) - (x - a) * (x - a - b) / b**2 + a / t, True),
        ("(b - 1) * log(x) - x / a - loggamma(b)", True),
        ("t * log(b * x) - a * t * x", True),
        # Multiplied out, each of these would cancel.
        (lambda x, t, a, b: t * normal(x, a, b), False),
        (lambda x, t, a, b: normal(x, a * t, b), False),
        (lambda x, a, b: -((x - a) ** 4) / b, False),
    ],
)
@pytest.mark.parametrize("shift", [5, 1.7e9])
def test_the_total_is_the_sum_of_the_terms(logpdf, has_statistics, shift):
    random = np.random.default_rng(0)
    data = {"x": shift + random.normal(size=50), "t": random.gamma(2, size=50)}
    model = (ml.Model.from_sympy if isinstance(logpdf, str) else ml.Model)(logpdf, PARAMS)
    total, terms, bound = total_program(model, data)
    assert (total.result_types.shape == ()) == has_statistics
    arguments = {"a": shift + 0.25, "b": 1.5}, dict(bound.columns)
    assert total(*arguments).sum() == pytest.approx(float(terms(*arguments).sum()), rel=1e-12)


@pytest.mark.parametrize(
    ("logpdf", "has_statistics"),
    [
        (lambda x, a, b: stats.beta.logpdf(x, a, b), True),
        (lambda x, a, b: jnp.where(x > 0, a * jnp.log(x) - b * x, -jnp.inf), True),
        (lambda x, a, b: jnp.where(a <= 0, jnp.nan, normal(x, a, b)), True),
        (lambda x, a, b: jnp.where(x > a, -b * x, -jnp.inf), False),  # a wall
        (lambda x, a, b: jnp.where(x > 0.5, a * x, 0.0) - b, False),
    ],
)
@pytest.mark.parametrize(("a", "stray"), [(2.0, 0.5), (-1.0, 0.5), (2.0, -0.5)])
def test_a_guard_hides_no_statistics_and_still_guards(logpdf, has_statistics, a, stray):
    x = np.append(np.random.default_rng(0).beta(2, 3, 20), stray)
    total, terms, bound = total_program(ml.Model(logpdf, PARAMS), {"x": x})
    assert (total.result_types.shape == ()) == has_statistics
    found, expected = (float(each({"a": a, "b": 1.5}, dict(bound.columns)).sum()) for each in (total, terms))
    assert found == pytest.approx(expected, rel=1e-12) if np.isfinite(expected) else not found > -np.inf
