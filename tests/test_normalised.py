"""Kernels known up to a constant, against closed forms, mpmath and scipy."""

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from jax.scipy.special import gammaln
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import mlejax as ml
from mlejax.variates.quadrature import log_integral

INF = np.inf
LOCATION_AND_SCALE = {"m": ml.real(), "s": ml.positive()}


def expansion(kernel, lower, upper, discrete=False):
    """The log of the integral of exp(kernel(x, a, b)), with its gradient and Hessian."""

    def gradient(p):
        value, slopes = jax.value_and_grad(
            lambda p: log_integral(lambda x: kernel(x, *p), lower, upper, discrete)[0]
        )(p)
        return slopes, (value, slopes)

    compiled = jax.jit(jax.jacfwd(gradient, has_aux=True))

    def at(*point):
        hessian, (value, slopes) = jax.device_get(compiled(np.array(point, float)))
        return value, slopes, hessian

    return at


def assert_matches(found, closed_form, point, units, tolerance):
    """Derivatives are compared in each parameter's natural unit, and in relative terms where large."""
    with mp.workdps(60):

        def exact(order):
            def moved(u, v):
                return closed_form(mp.mpf(point[0]) + u * units[0], mp.mpf(point[1]) + v * units[1])

            return float(mp.diff(moved, (0, 0), order, h=mp.mpf(10) ** -15))

        expected = [exact(order) for order in [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (1, 1), (0, 2)]]
    value, slopes, hessian = found(*point)
    scaled = [value, *slopes * units, *(hessian * np.outer(units, units)).ravel()]
    assert_allclose(scaled, expected, rtol=tolerance, atol=tolerance, err_msg=f"at {point}")


def log_uniform(random, low, high):
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def test_a_normal_kernel_is_integrated_at_any_location_and_scale():
    found, random = expansion(lambda x, m, s: -(((x - m) / s) ** 2) / 2, -INF, INF), np.random.default_rng(1)
    scales = [log_uniform(random, 1e-20, 1e20) for _ in range(60)]
    points = [(s * random.choice([-1, 1]) * log_uniform(random, 1e-3, 1e9), s) for s in scales]
    for m, s in [(1e8, 1), (0, 1e-9), *points]:
        assert_matches(found, lambda m, s: mp.log(s * mp.sqrt(2 * mp.pi)), (m, s), (s, s), 1e-10)


def test_poles_at_both_ends_are_integrated():
    found = expansion(lambda x, a, b: (a - 1) * jnp.log(x) + (b - 1) * jnp.log1p(-x), 0, 1)
    random = np.random.default_rng(2)
    for point in [(0.1, 0.1), (1, 1), *([log_uniform(random, 0.1, 1e3) for _ in "ab"] for _ in range(40))]:
        assert_matches(found, lambda a, b: mp.log(mp.beta(a, b)), point, point, 1e-9)
    assert np.isnan(found(0, 1)[0])
    assert np.isnan(found(2, -0.5)[0])


@pytest.mark.thorough
def test_short_long_and_heavy_tailed_sums():
    def kernel(x, a, b):  # Poisson's, or else Hurwitz's zeta
        return jnp.where(b == 0, x * a - gammaln(x + 1), -a * jnp.log(x + b + (b == 0)))

    found, random = expansion(kernel, 0, INF, True), np.random.default_rng(3)
    for mean in [1e-3, 1e6, *(log_uniform(random, 1e-3, 1e6) for _ in range(40))]:
        value, slopes, hessian = found(np.log(mean), 0)
        assert_allclose([value, slopes[0], hessian[0, 0]], mean, rtol=1e-9 if mean > 1e5 else 1e-10)
    for s, q in [(1.1, 1), (2, 1), (1.5, 300), (9, 2)]:
        assert_matches(found, lambda s, q: mp.log(mp.zeta(s, q)), (s, q), (s - 1, q), 1e-9)
    assert np.isnan(found(1, 1)[0])


@pytest.mark.thorough
def test_kinks_cusps_and_walls_that_move_have_their_derivatives():
    def kernel(x, m, p):
        return jnp.where(x < 3 * m + 2, -(jnp.abs(x - m) ** p), -INF)

    def closed_form(m, p):
        return mp.log((mp.gamma(1 / p) + mp.gammainc(1 / p, 0, (2 * m + 2) ** p)) / p)

    found = expansion(kernel, -INF, INF)
    for point in [(0, 1), (0.3, 1), (-0.9, 1.2), (0.3, 0.7), (1, 2), (-0.5, 3.5)]:
        assert_matches(found, closed_form, point, (1, 1), 1e-8)
    assert np.isnan(found(0.3, 0.1)[2]).all()  # too sharp a cusp for floats


@pytest.mark.thorough
def test_far_modes_narrow_spikes_and_heavy_tails_are_all_found():
    def kernel(x, m, s):
        return jnp.logaddexp(-jnp.log1p(x * x), -(((x - m) / s) ** 2) / 2)

    found = expansion(kernel, -INF, INF)
    for m, s in [(5, 1), (-1e6, 1), (0.7, 1e-5), (3, 1e4)]:
        assert_matches(found, lambda m, s: mp.log(mp.pi + s * mp.sqrt(2 * mp.pi)), (m, s), (s, s), 1e-9)


@pytest.mark.thorough
def test_a_second_mode_is_found_wherever_it_falls_on_the_ladder():
    def kernel(x, m, s):
        return jnp.logaddexp(-(((x - m) / s) ** 2) / 2, -(((x - m) / s - 40) ** 2) / 2)

    found = jax.jit(lambda m, s: log_integral(lambda x: kernel(x, m, s), -INF, INF, False))
    random = np.random.default_rng(9)
    s = np.exp(random.uniform(-20, 20, 200))
    m = s * random.choice([-1, 1], 200) * np.exp(random.uniform(-5, 12, 200))
    assert_allclose(found(m, s), np.log(2 * s * np.sqrt(2 * np.pi)), rtol=0, atol=1e-10)


def com_poisson(y, X, beta, nu):
    return y * (X @ beta) - nu * gammaln(y + 1)


def com_poisson_by_scipy(y, X):
    """The score is the statistics less their means, and the information is their variance."""
    k = np.arange(400.0)

    def parts(theta):
        terms = np.outer(X @ theta[:-1], k) - theta[-1] * special.gammaln(k + 1)
        constants = special.logsumexp(terms, axis=1)
        p = np.exp(terms - constants[:, None])
        statistics = np.dstack([X[:, None] * k[:, None], np.tile(-special.gammaln(k + 1), (len(y), 1))])
        centred = statistics - np.einsum("nk,nkj->nj", p, statistics)[:, None]
        rows = np.arange(len(y))
        return (
            (terms[rows, y] - constants).sum(),
            centred[rows, y].sum(0),
            np.einsum("nk,nki,nkj->ij", p, centred, centred),
        )

    start = np.append(np.log(y.mean()) * np.eye(X.shape[1])[0], 1)
    theta = optimize.root(
        lambda theta: parts(theta)[1], start, jac=lambda theta: -parts(theta)[2], tol=1e-13
    ).x
    loglik, _, information = parts(theta)
    return theta, np.sqrt(np.diag(np.linalg.inv(information))), loglik


def assert_fit_is(fit, estimates, errors, loglik):
    assert fit.status == "ok"
    assert_allclose(np.hstack(list(fit.params.values())), estimates, rtol=1e-8)
    assert_allclose(np.hstack(list(fit.se.values())), errors, rtol=1e-6)
    assert_allclose(fit.loglik, loglik, rtol=1e-11)


@pytest.mark.thorough
def test_a_conway_maxwell_poisson_fit_and_its_simulations():
    def kernel(y, log_rate, nu):
        return y * log_rate - nu * gammaln(y + 1)

    y = np.random.default_rng(4).binomial(12, 0.3, 200)
    model = ml.Model(kernel, {"log_rate": ml.real(), "nu": ml.positive()}, support=ml.integers())
    fit = ml.fit(ml.normalised(model.columns(y="eggs")), {"eggs": y})
    assert_fit_is(fit, *com_poisson_by_scipy(y, np.ones((200, 1))))
    assert "fit of kernel" in str(fit)

    draws = np.hstack([data["eggs"] for data in fit.simulate(replicates=100, seed=1)]).astype(int)
    k = np.arange(50)
    p = special.softmax(k * fit.params["log_rate"] - fit.params["nu"] * special.gammaln(k + 1))
    expected = len(draws) * np.append(p[:9], p[9:].sum())
    assert stats.chisquare(np.bincount(np.minimum(draws, 9)), expected).pvalue > 1e-3
    # In its natural parameters, an exponential family's expected information is the observed.
    assert_allclose(fit.information("expected"), fit.information(), rtol=1e-6)


@pytest.mark.thorough
def test_a_conway_maxwell_poisson_regression():
    random = np.random.default_rng(5)
    X = np.column_stack([np.ones(300), random.normal(size=(300, 2))])
    y = random.poisson(np.exp(X @ [1.2, 0.5, -0.3]))
    model = ml.normalised(
        ml.Model(com_poisson, {"beta": ml.real(3), "nu": ml.positive()}, support=ml.integers())
    )
    fit = ml.fit(model, {"y": y, "X": X}, start={"beta": [0, 0, 0], "nu": 1})
    assert_fit_is(fit, *com_poisson_by_scipy(y, X))


@pytest.mark.thorough
@pytest.mark.parametrize(("mu", "kappa"), [(1, 2), (-2, 0.3), (3.1412, 1e6)])
def test_a_von_mises_fit(mu, kappa):
    circle = ml.interval(-np.pi, np.pi)
    model = ml.Model(
        lambda x, mu, kappa: kappa * jnp.cos(x - mu),
        {"mu": ml.real(), "kappa": ml.positive()},
        support=circle,
    )
    x = np.random.default_rng(6).vonmises(mu, kappa, 150)
    fit = ml.fit(ml.normalised(model), x, start={"mu": mu, "kappa": kappa})

    with mp.workdps(40):
        mean = sum(mp.expj(angle) for angle in x) / len(x)
        length = abs(mean)
        k = mp.findroot(lambda k: mp.log(1 - mp.besseli(1, k) / mp.besseli(0, k)) - mp.log(1 - length), kappa)
        errors = [1 / mp.sqrt(len(x) * k * length), 1 / mp.sqrt(len(x) * (1 - length / k - length**2))]
        loglik = len(x) * (k * length - mp.log(2 * mp.pi * mp.besseli(0, k)))
    assert fit.status == "ok"
    errors = np.array(errors, float)
    assert_allclose((list(fit.params.values()) - np.array([mp.arg(mean), k], float)) / errors, 0, atol=1e-6)
    assert_allclose(list(fit.se.values()), errors, rtol=1e-6)
    assert_allclose(fit.loglik, float(loglik), rtol=1e-10)


def test_whole_columns_closed_over_columns_and_changed_values_stay_right():
    random = np.random.default_rng(7)
    y, t = random.normal(size=(2, 5))
    weights = random.uniform(1, 2, 5)

    def kernel(y, t, m, s):
        return -weights * ((y - m) / s / jnp.exp(t - t.mean())) ** 2 / 2

    model = ml.normalised(ml.Model(kernel, LOCATION_AND_SCALE, support=ml.real()))
    for _ in range(2):
        terms = ml.Likelihood(model, {"y": y, "t": t}).pointwise({"m": 0.3, "s": 2})
        assert_allclose(terms, stats.norm.logpdf(y, 0.3, 2 * np.exp(t - t.mean()) / weights**0.5), rtol=1e-11)
        weights *= 3


def test_rows_share_one_integral_only_where_that_is_right():
    def integrals(kernel):
        model = ml.normalised(ml.Model(kernel, LOCATION_AND_SCALE, support=ml.real()))
        jaxpr = jax.make_jaxpr(lambda y, m, s: model.logpdf(y=y, m=m, s=s))(np.zeros(7), 0.0, 1.0)
        return next(e.outvars[0].aval.size for e in jaxpr.eqns if e.primitive.name == "custom_jvp_call")

    assert integrals(lambda y, m, s: -((y - m) ** 2) / s) == 1
    assert integrals(lambda y, m, s: -((y - m) ** 2) / (s + len(y))) == 7
    assert integrals(lambda y, m, s: -((y - m) ** 2) / (s + jnp.ones_like(y).sum())) == 7


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ml.Model(lambda y, m: -y * m, {"m": ml.real()}), "Give the model a support"),
        (ml.Model(lambda y, m: -y * m, {"m": ml.real()}, support=ml.real(2)), "over one number"),
        (ml.Model(lambda y, m: -y * m, {"m": ml.real()}, support=ml.simplex(3)), "over one number"),
        (ml.Model(lambda m: -m * m, {"m": ml.real()}, support=ml.real()), "needs a response"),
        (ml.Model(lambda y, m: y, {"m": ml.real()}, support=ml.real(), independent=False), "not independent"),
        (lambda y, m: -y * m, "An ml.Model is needed"),
    ],
)
def test_a_model_that_cannot_be_normalised_is_refused(model, message):
    with pytest.raises(ml.ModelError, match=message):
        ml.normalised(model)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda y, m, s: -((y - y.mean() - m) ** 2) / s, "not independent"),
        (lambda y, m, s: -((y - m * jnp.roll(y, 1)) ** 2) / s, "not independent"),
        (lambda y, m, s: -((y - m) ** 2).sum() / s, "not their sum"),
        (lambda y, m, s: -jnp.stack([y - m, m - y]).max(axis=0) / s, "kink or a jump that a parameter moves"),
    ],
)
def test_a_kernel_that_would_be_silently_wrong_is_refused(kernel, message):
    model = ml.normalised(ml.Model(kernel, LOCATION_AND_SCALE, support=ml.real()))
    with pytest.raises(ml.ModelError, match=message):
        ml.fit(model, np.arange(9.0))


@pytest.mark.thorough
def test_an_infinite_integral_and_a_missed_peak_are_refused():
    def kernel(y, sign, s):  # nothing points to the spike, and no node lands on it
        return jnp.logaddexp(sign * (y / s) ** 2, 9 - (1e5 * jnp.sinh(y) - 1e5 * np.sinh(1.23456)) ** 2)

    model = ml.normalised(ml.Model(kernel, {"s": ml.positive()}, support=ml.real()))
    y = np.append(np.random.default_rng(8).normal(size=30), 1.23456)
    with pytest.raises(ml.ModelError, match=r"integral of exp\(logpdf\) over y in ml.real\(\) is infinite"):
        ml.fit(model, {"y": y, "sign": 1})
    with pytest.raises(ml.ModelError, match=r"cannot be trusted.*integrates to 1\.0\d+, not 1"):
        ml.fit(model, {"y": y, "sign": -1})


def test_a_truncated_model_drops_the_sampler_of_the_whole_one():
    model = ml.Model(
        lambda y, rate: -rate * y,
        {"rate": ml.positive()},
        support=ml.unit(),
        sample=lambda key, dims, rate: ml.variates.exponential(key, dims, 1 / rate),
        quantile=lambda p, rate: -jnp.log1p(-p) / rate,
    )
    truncated = ml.normalised(model)
    assert (truncated.sample, truncated.quantile) == (None, None)
