"""The incomplete gamma and beta functions against mpmath, and densities built on JAX's own against scipy."""

from functools import cache

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
import scipy.optimize
import scipy.special
import scipy.stats
from jax.scipy import special, stats

import mlejax as ml
from mlejax.likelihood.density import trace_density
from mlejax.likelihood.derivatives import _split
from mlejax.likelihood.substitutes import substituted
from mlejax.modelling.data import bind
from mlejax.tracing import vector_gamma

POSITIVE, INF, NAN = ml.positive(), np.inf, np.nan
FUNCTIONS = {
    2: (ml.special.log_gammainc, ml.special.log_gammaincc),
    3: (ml.special.log_betainc, ml.special.log_betaincc),
}


@cache
def compiled(size):
    """Both tails, with their gradients by reverse mode and their Hessians by forward mode over that."""

    def tails(point):
        values = jnp.stack([function(*point) for function in FUNCTIONS[size]])
        return values, values

    def slopes(point):
        gradients, values = jax.jacrev(tails, has_aux=True)(point)
        return gradients, (values, gradients)

    return jax.jit(jax.jacfwd(slopes, has_aux=True))


def ours(point):
    hessians, (values, gradients) = jax.device_get(compiled(len(point))(np.array(point, float)))
    return values, gradients, hessians


def exact_tails(*point):
    """mpmath gives the tail on x's side of the centre. The other is its complement."""
    if len(point) == 2:
        a, x = point
        is_lower = x < a + 30
        kummer = is_lower and mpmath.hyp1f1(1, a + 1, x, maxterms=10**5)
        near = (
            x**a * mpmath.exp(-x) * kummer / mpmath.gamma(a + 1)
            if is_lower
            else mpmath.gammainc(a, x, regularized=True)
        )
    else:
        a, b, x = point
        is_lower = x < a / (a + b)
        a, b, x = (a, b, x) if is_lower else (b, a, 1 - x)
        near = x**a * (1 - x) ** b * mpmath.hyp2f1(a + b, 1, a + 1, x, maxterms=10**5) / a / mpmath.beta(a, b)
    return np.array([mpmath.log(near), mpmath.log1p(-near)][:: 1 if is_lower else -1])


def assert_matches_mpmath(point):
    size, scales = len(point), np.array(point, float)
    scales[2:] *= 1 - scales[2:]
    with mpmath.workdps(60):  # central differences, with digits to spare
        centre, steps = np.array([mpmath.mpf(x) for x in point]), np.diag(scales * 1e-16)
        values = exact_tails(*centre)

        def differences(step):
            above, below = exact_tails(*(centre + step)), exact_tails(*(centre - step))
            return (above - below) / 2, above + below - 2 * values

        first, second = zip(*map(differences, steps), strict=True)
        gradients, hessians = np.array(first).T / steps.diagonal(), np.empty((2, size, size))
        for j, k in zip(*np.tril_indices(size), strict=True):
            mixed = second[j] if j == k else (differences(steps[j] + steps[k])[1] - second[j] - second[k]) / 2
            hessians[:, j, k] = hessians[:, k, j] = mixed / steps[j, j] / steps[k, k]
    gradients, found = gradients.astype(float), ours(point)
    np.testing.assert_allclose(found[0], values.astype(float), rtol=1e-11, atol=1e-300, err_msg=str(point))
    np.testing.assert_allclose(found[1], gradients, rtol=1e-11, atol=1e-300, err_msg=str(point))
    # A curvature may be 0, so it is judged on the scale that it has in the logs of the arguments.
    roots = np.sqrt(np.abs(hessians.diagonal(axis1=1, axis2=2)) + np.abs(gradients) / scales)
    bounds = 1e-11 * (np.abs(hessians) + roots[:, :, None] * roots[:, None, :]) + 1e-300
    np.testing.assert_array_less(np.abs(found[2] - hessians), bounds, err_msg=str(point))


@pytest.mark.parametrize(
    "point",
    [
        *[(2.5, 800), (200, 1), (2.5, 60), (0.5, 1e12), (4, 1e-20), (1e-3, 1e-100), (1e-3, 1), (1e-3, 1.01)],
        *[(1, 3), (3, 4), (3, 3.999), (10, 10), (9.999, 80), (1e5, 1e5 - 900), (1e5, 1e5 + 2)],
        *[(1, 1, 0.3), (3, 3, 0.5), (2, 5, 0.9), (1e-3, 1e-3, 0.2), (1e-3, 2e3, 4e-4), (300, 2, 1e-9)],
        *[(2.5, 700, 0.8), (0.5, 0.5, 1 - 1e-12), (1e5, 2e5, 0.33), (2, 1e14, 1e-14), (5e4, 0.5, 0.5)],
    ],
    ids=str,
)
def test_extremes_match_mpmath(point):
    assert_matches_mpmath(point)


def test_random_points_match_mpmath():
    random = np.random.default_rng(0)
    for a in 10 ** random.uniform(-3, 4, 30):
        assert_matches_mpmath((a, (a + 1) * np.exp(3 * random.normal() / np.sqrt(a + 1))))
    for a, b in 10 ** random.uniform(-3, 3, (20, 2)):
        logit = np.log((a + 1) / (b + 1)) + 2 * random.normal() * np.sqrt(1 / (a + 1) + 1 / (b + 1))
        assert_matches_mpmath((a, b, scipy.special.expit(logit)))


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        ([(0.5, 0), (3, 0), (INF, 1), (0.5, 2, 0), (2, 0, 0.5), (INF, 2, 0.5), (0, 2, 0)], [-INF, 0]),
        ([(2, INF), (0, 1), (2, 0.5, 1), (0, 2, 0.5), (2, INF, 0.5), (2, 0, 1)], [0, -INF]),
        ([(-1, 1), (1, -1), (NAN, 1), (1, NAN), (0, 0), (-1, 0), (1, -1, 0.5), (1, 1, 1.1)], [NAN, NAN]),
    ],
)
def test_ends_and_invalid_arguments_are_constants(points, expected):
    for point in points:
        values, gradients, hessians = ours(point)
        np.testing.assert_array_equal(values, expected, err_msg=str(point))
        assert not gradients.any(), point
        assert not hessians.any(), point


def test_what_cannot_be_computed_is_nan():
    assert ours((1e9, 1e9))[0][0] == pytest.approx(np.log(scipy.special.gammainc(1e9, 1e9)), rel=1e-11)
    for point in [(1e13, 1e13), (1e13, 1e13, 0.5)]:  # too many terms
        assert all(np.isnan(part).all() for part in ours(point))
    assert np.isnan(ours((1e-14, 0.5))[0][1])  # 1 - P is lost in rounding


@pytest.mark.thorough
def test_broadcasting_vmap_and_forward_mode_agree():
    def total(a, x):
        return ml.special.log_gammaincc(a, x).sum()

    shapes, x = np.array([[0.3, 2], [40, 7]]), np.array([[0], [1.5], [90]])
    hessians = jax.jit(jax.vmap(jax.jacfwd(jax.jacfwd(total)), (0, None)))(shapes, x)
    expected = [np.diag([sum(ours((a, t))[2][1, 0, 0] for t in x[:, 0]) for a in row]) for row in shapes]
    np.testing.assert_allclose(hessians, expected, rtol=1e-12)


def assert_is_the_maximum(fit, loglik):
    """By scipy's log-likelihood: its value, and a Newton step and standard errors from its differences."""
    point, se = np.array(list(fit.params.values())), np.array(list(fit.se.values()))
    steps = np.diag(3e-4 * se)

    def gradient(at):
        return np.array([loglik(*(at + step)) - loglik(*(at - step)) for step in steps]) / (6e-4 * se)

    hessian = np.array([gradient(point + step) - gradient(point - step) for step in steps]).T / (6e-4 * se)
    covariance = np.linalg.inv(-hessian)
    assert fit.status == "ok"
    assert fit.loglik == pytest.approx(loglik(*point), rel=0, abs=1e-10)
    np.testing.assert_allclose(covariance @ gradient(point) / se, 0, atol=1e-6)
    np.testing.assert_allclose(se, np.sqrt(covariance.diagonal()), rtol=1e-5)


def censored_gamma(t, event, a, scale):
    return jnp.where(event, stats.gamma.logpdf(t, a, scale=scale), stats.gamma.logsf(t, a, scale=scale))


@pytest.mark.thorough
def test_a_censored_gamma_with_its_profile(compilations):
    t, event = np.array([1.2, 2.9, 3.4, 5.1, 6, 6, 0]), np.arange(7) < 4  # the last row says nothing

    def fit_times(t):
        return ml.fit(
            lambda a, scale: censored_gamma(t, event, a, scale), params={"a": POSITIVE, "scale": POSITIVE}
        )

    def profile(a):
        def loss(log_scale):
            gamma = scipy.stats.gamma(a, scale=np.exp(log_scale))
            return -gamma.logpdf(t[event]).sum() - gamma.logsf(t[~event]).sum()

        return -scipy.optimize.minimize_scalar(loss, (0, 1)).fun

    fit = fit_times(t)
    assert fit.status == "ok"
    assert [*fit.params.values(), fit.loglik] == pytest.approx([2.364044, 2.154387, -10.582959], abs=1e-6)
    assert list(fit.se.values()) == pytest.approx([1.5842, 1.7961], abs=1e-4)
    drops = [2 * (fit.loglik - profile(a)) for a in fit.confint()["a"]]
    assert drops == pytest.approx([scipy.stats.chi2.ppf(0.95, 1)] * 2, abs=1e-6)

    compilations.clear()
    assert fit_times(3 * t).params["scale"] == pytest.approx(3 * fit.params["scale"])
    assert compilations == []


@pytest.mark.thorough
def test_a_censored_beta():
    def logpdf(x, seen, a, b):
        return jnp.where(seen, stats.beta.logpdf(x, a, b), stats.beta.logsf(x, a, b))

    x = np.minimum(np.random.default_rng(0).beta(9, 12, 40), 0.5)  # shapes at which betaln needs its repair
    fit = ml.fit(
        ml.Model(logpdf, {"a": POSITIVE, "b": POSITIVE}), {"x": x, "seen": x < 0.5}, start={"a": 5, "b": 5}
    )
    beta = scipy.stats.beta
    assert_is_the_maximum(
        fit, lambda a, b: np.where(x < 0.5, beta.logpdf(x, a, b), beta.logsf(x, a, b)).sum()
    )


@pytest.mark.thorough
def test_a_student_cdf_with_its_degrees_of_freedom():
    def logpdf(z, df):
        half = 0.5 * special.betainc(df / 2, 0.5, df / (df + z**2))
        return jnp.log(jnp.where(z > 0, 1 - half, half))

    random = np.random.default_rng(0)
    x = random.normal(0, 3, 300)
    z = np.where(x + random.standard_t(2, 300) > 0, x, -x)
    fit = ml.fit(ml.Model(logpdf, {"df": POSITIVE}), z, start={"df": 4})
    assert_is_the_maximum(fit, lambda df: scipy.stats.t.logcdf(z, df).sum())


def test_each_way_to_write_a_log_stays_finite_in_the_tails():
    def logs(a):
        upper = [
            stats.gamma.logsf(800.0, a),
            stats.chi2.logsf(1600.0, 2 * a),
            jnp.log1p(-stats.gamma.cdf(800.0, a)),
            jnp.log(1 - special.gammainc(a, 800.0)),
            ml.special.log_gammaincc(a, 800.0),
        ]
        others = [
            jnp.log(stats.poisson.cdf(1, 320 * a)),
            jnp.log(1 - stats.poisson.cdf(199, a)),
            jnp.log(1 - stats.poisson.cdf(-1, a)),
            stats.gamma.logsf(-1.0, a),
            stats.beta.logsf(1e-30, a, 1.0),
        ]
        return jnp.stack(upper + others)

    expected = [ours((2.5, 800))[0][1]] * 5 + [np.log(801) - 800, ours((200, 2.5))[0][0], 0, 0, -1e-75]
    found = ml.Likelihood(ml.Model(logs, {"a": POSITIVE})).pointwise({"a": 2.5})
    np.testing.assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("tail", "names"),
    [
        (lambda t, a, scale: stats.gamma.logsf(t, a, scale=scale), ("gammainc",)),
        (lambda t, a, scale: stats.gamma.logcdf(t, a, scale=scale), ("gammainc",)),
        (lambda t, a, scale: stats.beta.cdf(t, a, scale), ("betainc",)),
        (lambda t, a, scale: ml.special.log_gammaincc(a, t / scale), ()),
        (lambda t, a, scale: a * scale * special.gammainc(2.0, t), ()),
    ],
)
def test_a_regression_keeps_its_linear_predictor_and_its_graph(tail, names):
    def trace():
        model = ml.Model(lambda t, X, a, b: tail(t, a, jnp.exp(X @ b)), {"a": POSITIVE, "b": ml.real(2)})
        return trace_density(*bind(model, {"t": np.full(5, 0.5), "X": np.ones((5, 2))}))

    graph = trace().graph
    a, b = graph.arguments[:2]
    (predictor,) = (step.outputs[0] for step in graph.steps if step.name == "dot_general")
    assert _split(graph, [a, b], False)[0] == [a, predictor]
    assert substituted(trace()) == names
    assert trace().graph == graph


def test_a_truncated_gamma_is_sampled_from_its_density():
    def logpdf(x, a):
        return stats.gamma.logpdf(x, a) - stats.gamma.logsf(2.0, a)

    model = ml.Model(logpdf, {"a": POSITIVE}, support=ml.interval(2, INF))
    draws = ml.simulate(model, {"a": 1.5}, n=2000, seed=0)[0]["x"]
    gamma = scipy.stats.gamma(1.5)
    assert scipy.stats.kstest(gamma.sf(draws) / gamma.sf(2), "uniform").pvalue > 0.01


def test_jaxs_betaln_is_accurate_in_a_density_and_is_left_as_it_was():
    b = np.array([0.01, 7.999, 8, 8.5, 30, 1e4])
    before = jax.make_jaxpr(lambda b: special.betaln(1.5, b))(b)
    likelihood = ml.Likelihood(ml.Model(lambda b, a: special.betaln(a, b), {"a": POSITIVE}), b)
    with mpmath.workdps(30):
        expected = [float(mpmath.log(mpmath.beta(1.5, value))) for value in b]
    np.testing.assert_allclose(likelihood.pointwise({"a": 1.5}), expected, rtol=1e-14)
    assert str(jax.make_jaxpr(lambda b: special.betaln(1.5, b))(b)) == str(before)


def test_the_vectorised_digamma_and_trigamma_agree_with_mpmath():
    random = np.random.default_rng(0)
    x = np.concatenate(
        [10 ** random.uniform(-100, 100, 50), random.uniform(-20, 20, 200), [-1e-9, -0.5, 1, 2]]
    )
    exact = np.array([[mpmath.polygamma(order, value) for value in x] for order in (0, 1)], float)
    np.testing.assert_allclose(vector_gamma.digamma(x, jnp.log), exact[0], rtol=1e-14, atol=1e-14)
    np.testing.assert_allclose(vector_gamma.trigamma(x), exact[1], rtol=1e-14)
    logs = [float(mpmath.loggamma(value).real) for value in x]
    np.testing.assert_allclose(vector_gamma.log_gamma(x, jnp.log), logs, rtol=1e-14, atol=1e-14)
    assert (vector_gamma.log_gamma(np.array([0, -3, np.inf]), jnp.log) == np.inf).all()
