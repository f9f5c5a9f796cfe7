"""Densities on which JAX's derivatives are missing, NaN or wrong."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import doubtful_fit, normal
from jax.scipy import stats as jstats
from scipy import special

import mlejax as ml

SIX = np.array([2.0, 4, 4, 5, 7, 8])


def gev(x, loc, scale, shape):
    z, safe = (x - loc) / scale, jnp.where(shape == 0, 1.0, shape)
    general = -(1 + 1 / safe) * jnp.log1p(safe * z) - (1 + safe * z) ** (-1 / safe)
    return jnp.where(shape == 0, -z - jnp.exp(-z), general) - jnp.log(scale)


def test_a_special_case_with_no_slope_does_not_hold_the_fit():
    x = [9.1, 9.8, 10.2, 10.5, 10.9, 11.4, 12.2, 13.1, 14.8, 18.5]
    fit = ml.fit(gev, x, start={"loc": 11, "scale": 2, "shape": 0}, params={"scale": ml.positive()})
    assert fit.status == "ok"
    assert [*fit.params.values(), fit.loglik] == pytest.approx(
        [10.628321, 1.499686, 0.314643, -21.628275], abs=1e-6
    )


def square_with_curvature(share):
    """u², with a right first derivative and only this share of its second."""

    @jax.custom_jvp
    def square(u):
        return u**2

    square.defjvps(lambda du, _, u: 2 * du * (share * u + (1 - share) * jax.lax.stop_gradient(u)))
    return square


@pytest.mark.parametrize("share", [0.0, pytest.param(0.6, marks=pytest.mark.thorough), 0.99])
def test_a_wrong_hessian_is_replaced_and_the_fit_says_so(share):
    square = square_with_curvature(share)
    model = ml.Model(lambda x, mu: -square((x - mu) / 2e-6) / 2, {"mu": ml.real()})
    fit = ml.fit(model, 1e-6 * SIX, start={"mu": 0})
    assert (fit.status, fit.params["mu"], fit.se["mu"]) == (
        "ok",
        pytest.approx(5e-6),
        pytest.approx(2e-6 / 6**0.5),
    )
    assert fit.information() == pytest.approx(6 / 4e-12)
    assert "differences of the exact gradient" in fit.notes[0]


def test_a_missing_hessian_is_replaced():
    def logpdf(x, shape):  # inside a loop, JAX's own gammainc is out of reach
        return jstats.gamma.logpdf(x, shape) + jax.lax.map(lambda t: jstats.gamma.logsf(t, shape), x)

    def loglik(shape):
        return np.sum(
            (shape - 1) * np.log(SIX) - special.gammaln(shape) + np.log(special.gammaincc(shape, SIX))
        )

    fit = ml.fit(logpdf, SIX, start={"shape": 5}, params={"shape": ml.positive()})
    behind, here, ahead = (loglik(fit.params["shape"] + step) for step in (-1e-3, 0, 1e-3))
    assert ahead - behind == pytest.approx(0, abs=1e-9)
    assert fit.se["shape"] == pytest.approx(1e-3 / np.sqrt(2 * here - ahead - behind), rel=1e-6)
    assert "differences of the exact gradient" in fit.notes[0]


def test_a_wrong_gradient_is_never_ok():
    def logpdf(x, mu):
        return -(x - mu) * (x - jax.lax.stop_gradient(mu)) - (x - mu) ** 2 / 20

    assert (
        doubtful_fit("derivatives disagree|does not change", logpdf, SIX, start={"mu": 5}).status
        == "not_converged"
    )


def test_a_nan_in_the_branch_not_taken_is_kept_out():
    def logpdf(x, mu):
        return jnp.where(x > 0, normal(x, mu, 2.0), jnp.sqrt(-x * mu**2 - 1)).sum()

    fit = ml.fit(logpdf, SIX, start={"mu": 1})
    assert (fit.params["mu"], fit.se["mu"]) == pytest.approx((5, 2 / np.sqrt(6)))
    assert "forward-mode" in fit.notes[0]


def test_a_while_loop_is_differentiated_forwards():
    def logpdf(x, variance):
        sigma = jax.lax.while_loop(
            lambda s: s[1] < 30, lambda s: ((s[0] + variance / s[0]) / 2, s[1] + 1), (variance, 0)
        )[0]
        return normal(x, 5.0, sigma)

    fit = ml.fit(logpdf, SIX, start={"variance": 1}, params={"variance": ml.positive()})
    assert (fit.params["variance"], fit.se["variance"]) == pytest.approx((4, 4 * np.sqrt(2 / 6)))
    assert "forward-mode" in fit.notes[0]


@pytest.mark.parametrize(
    "log_bernoulli",
    [jstats.bernoulli.logpmf, lambda y, p: (y * jnp.log(p) + (1 - y) * jnp.log(1 - p)).sum()],
    ids=["jax", "by hand"],
)
def test_a_probability_that_rounds_to_0_or_1_in_a_row_that_it_predicts(log_bernoulli):
    t, y = np.array([1, 1, 1, 1, 100, -1000.0]), np.array([1, 1, 1, 0, 1, 0])
    fit = ml.fit(lambda b: log_bernoulli(y, jax.nn.sigmoid(b * t)), start={"b": 1})
    assert (fit.params["b"], fit.se["b"]) == pytest.approx((np.log(3), np.sqrt(1 + 1 / 3)))


def test_a_smooth_maximum_of_a_density_with_abs_is_ok():
    def huber(x, mu):
        return -jnp.where(jnp.abs(x - mu) < 1.5, (x - mu) ** 2 / 2, 1.5 * jnp.abs(x - mu) - 1.125)

    fit = ml.fit(huber, SIX, start={"mu": 40})
    assert (fit.status, fit.params["mu"], fit.se["mu"]) == (
        "ok",
        pytest.approx(14.5 / 3),
        pytest.approx(3**-0.5),
    )


def test_a_stall_at_a_nan_gradient_names_its_row():
    def logpdf(x, mu):
        return normal(x, mu, 1.0) + jnp.sqrt((x != 7) + (jnp.floor(mu / 3) == 0) * jnp.exp(mu - 9))

    fit = doubtful_fit(r"with respect to mu is not finite in row 4.*sqrt\(0\)", logpdf, SIX, start={"mu": 0})
    assert fit.status == "not_converged"
