"""Exact derivatives, against closed forms, mpmath and JAX's general Hessian."""

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from examples import BETA, NORMAL, normal
from jax.scipy import special as jspecial
from jax.scipy import stats as jstats
from scipy import special, stats

import mlejax as ml
from mlejax.tracing import vector_log

RANDOM = np.random.default_rng(0)
DATA = {"y": RANDOM.gamma(2, size=9), "X": RANDOM.normal(size=(9, 3)), "g": np.arange(9) % 3}


def test_normal_derivatives_are_on_the_users_scale():
    x, point = np.array([1.0, 2, 6]), {"mu": 2.5, "sigma": 3}
    likelihood, r = ml.Likelihood(NORMAL, x), x - 2.5
    assert likelihood.names == ("mu", "sigma")
    np.testing.assert_allclose(likelihood.pointwise(point), stats.norm.logpdf(x, 2.5, 3))
    assert likelihood.value(point) == pytest.approx(stats.norm.logpdf(x, 2.5, 3).sum())
    np.testing.assert_allclose(likelihood.score(point), [r.sum() / 9, r @ r / 27 - 1], rtol=1e-14)
    cross = -2 * r.sum() / 27
    np.testing.assert_allclose(
        likelihood.hessian(point), [[-1 / 3, cross], [cross, 1 / 3 - r @ r / 27]], rtol=1e-14
    )


@pytest.mark.parametrize(("a", "b"), [(3, 3), (1, 1), (0.4, 6)])
def test_the_beta_hessian_is_right_where_jaxs_own_is_not(a, b):
    expected = 2 * (special.polygamma(1, a + b) - np.diag(special.polygamma(1, [a, b])))
    np.testing.assert_allclose(
        ml.Likelihood(BETA, [0.2, 0.7]).hessian({"a": a, "b": b}), expected, rtol=1e-12
    )


def recursion(y, X, g, a, b):
    return jax.lax.scan(lambda h, x: (a * x**2 + b[0] * h + 0.1, normal(x, b[1], jnp.sqrt(h))), 1.0, y)[1]


STRUCTURES = {
    "scalars": lambda y, X, g, a, b: jstats.t.logpdf(y, a, b[0], b[1]) + jnp.arctan2(b[2], y),
    "powers": lambda y, X, g, a, b: -((y / a) ** b[0]) + b[1] ** y + y ** b[2] + a**2.5,
    "two predictors and a scalar": lambda y, X, g, a, b: jstats.t.logpdf(y, a, X @ b, jnp.exp(X**2 @ b**2)),
    "gather": lambda y, X, g, a, b: normal(y, jnp.sin(b)[g] * a, a),
    "components": lambda y, X, g, a, b: jspecial.logsumexp(normal(y[:, None], b, a), axis=1),
    "centred": lambda y, X, g, a, b: normal(y * a - jnp.mean(y ** b[0]), b[1], b[2]),
    "branches": lambda y, X, g, a, b: jnp.where(
        y > a, -(jnp.maximum(b[0] * y, 1) ** 2), jnp.clip(b[1] * y, 0.3, 0.5) * a
    ),
    "joint": lambda y, X, g, a, b: jnp.log(jnp.sum(jnp.exp(X @ b))) * a - b @ b,
    "no data": lambda y, X, g, a, b: jnp.broadcast_to(a * b[0] ** 3, y.shape),
    "many channels": lambda y, X, g, a, b: sum(jnp.cos(a * (X**k @ b) / 3**k) for k in range(14)),
    "complex": lambda y, X, g, a, b: jnp.abs(1 - a * jnp.exp(1j * b[0] * y)) ** 2,
    "recursion": recursion,
}


@pytest.mark.parametrize("name", STRUCTURES)
def test_every_structure_agrees_with_jaxs_general_derivatives(name):
    likelihood = ml.Likelihood(ml.Model(STRUCTURES[name], {"a": ml.real(), "b": ml.real(3)}), DATA)

    def total(v):
        return STRUCTURES[name](**DATA, a=v[0], b=v[1:]).sum()

    general = jax.jit(lambda v: (jax.grad(total)(v), jax.hessian(total)(v)))
    for v in np.random.default_rng(1).uniform(0.3, 1.5, (5, 4)):
        score, hessian = general(v)
        np.testing.assert_allclose(likelihood.score({"a": v[0], "b": v[1:]}), score, rtol=1e-10, atol=1e-11)
        np.testing.assert_allclose(
            likelihood.hessian({"a": v[0], "b": v[1:]}), hessian, rtol=1e-10, atol=1e-11
        )


def test_a_zero_base_and_an_untaken_branch_give_no_nan():
    def logpdf(dose, k, s):
        return (dose / s) ** k + jnp.where(dose > 0, jnp.sqrt(s * (dose - 1)), 0.0)

    model, point = ml.Model(logpdf, {"k": ml.real(), "s": ml.real()}), {"k": 0.5, "s": 3}
    np.testing.assert_allclose(
        ml.Likelihood(model, [0, 2]).hessian(point), ml.Likelihood(model, [2]).hessian(point), equal_nan=False
    )


@jax.jit
def log_beta_and_its_derivatives(point):
    def log_beta(v):
        return ml.special.log_beta(v[0], v[1])

    return log_beta(point), jax.grad(log_beta)(point), jax.hessian(log_beta)(point)


@pytest.mark.parametrize(("a", "b"), [(3, 3), (1, 8), (0.01, 9.999), (10, 10), (2.5, 1e12), (4e9, 1e9)])
def test_log_beta_and_its_derivatives_match_mpmath(a, b):
    def exact(*orders):
        with mpmath.workdps(60):
            return float(mpmath.diff(lambda a, b: mpmath.log(mpmath.beta(a, b)), (a, b), orders))

    value, gradient, hessian = log_beta_and_its_derivatives(np.array([a, b], float))
    np.testing.assert_allclose([value, *gradient], [exact(0, 0), exact(1, 0), exact(0, 1)], rtol=1e-11)
    np.testing.assert_allclose(hessian, [[exact(2, 0), exact(1, 1)], [exact(1, 1), exact(0, 2)]], rtol=1e-10)


@pytest.mark.parametrize("name", ["log", "log1p"])
def test_vectorised_logarithms_match_numpys(name):
    random = np.random.default_rng(0)
    unusual = [0, 1, -1, -2, np.inf, -np.inf, np.nan, 1e-300, 1.7e308, 1 - 2**-53]
    x = np.concatenate(
        [
            np.exp(random.uniform(-700, 700, 10**4)),
            random.uniform(-1, 2, 10**4),
            -np.logspace(-99, 0),
            unusual,
        ]
    )
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(jax.jit(getattr(vector_log, name))(x), getattr(np, name)(x), rtol=1e-15)
