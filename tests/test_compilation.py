"""New data of the same shape trace and compile nothing, and a changed function is never stale."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import normal

import mlejax as ml

KNOWN_SIGMA = 1.0


@pytest.mark.parametrize("has_sampler", [pytest.param(False, marks=pytest.mark.thorough), True])
def test_a_second_analysis_traces_and_compiles_nothing(compilations, has_sampler):
    traces = []

    def logpdf(y, x, b, sigma):
        traces.append("logpdf")
        return normal(y, b * x, sigma)

    def sample(key, dims, x, b, sigma):
        traces.append("sample")
        return ml.variates.normal(key, dims, b * x, sigma)

    params = {"b": ml.real(), "sigma": ml.positive()}
    model = ml.Model(logpdf, params, support=ml.real(), sample=sample if has_sampler else None)

    def analyse(seed, level, replicates):
        y, x = np.random.default_rng(seed).normal(size=(2, 17)) * seed
        fit = ml.fit(model, {"y": y, "x": x})
        fit.confint(level)
        fit.derive(lambda p: p["b"] / p["sigma"]).confint(level, "wald")
        fit.coverage(replicates=replicates, level=level, seed=seed)

    analyse(1, 0.95, 200)
    assert traces == ["logpdf"] + ["sample"] * has_sampler
    assert compilations
    traces.clear()
    compilations.clear()
    analyse(30, 0.8, 5000)
    assert (traces, compilations) == ([], [])


def test_the_short_form_over_new_data_compiles_nothing(compilations):
    def fit_mean(x):
        return ml.fit(lambda mu: jnp.logaddexp(normal(x, mu, 1.0), -np.inf), start={"mu": 0}).params["mu"]

    for x in np.random.default_rng(0).normal(size=(3, 19)):
        compilations.clear()
        assert fit_mean(x) == pytest.approx(x.mean())
    assert compilations == []


def test_whatever_a_density_reads_may_change_between_fits(monkeypatch):
    shift, settings, scales = np.zeros(4), SimpleNamespace(factor=1.0), {"factor": 1.0}

    def helper(x):
        return x * scales["factor"] + shift

    plain = ml.Model(lambda x, mu: normal(helper(x), mu, KNOWN_SIGMA), {"mu": ml.real()})
    with_object = ml.Model(lambda x, mu: normal(x * settings.factor, mu, 1.0), {"mu": ml.real()})
    x = np.array([1.0, 2, 3, 6])
    first = ml.fit(plain, x)
    assert ml.fit(with_object, x).params["mu"] == pytest.approx(3)

    shift += 10
    assert ml.fit(plain, x).params["mu"] == pytest.approx(13)
    scales["factor"] = settings.factor = 2.0
    assert ml.fit(plain, x).params["mu"] == pytest.approx(16)
    assert ml.fit(with_object, x).params["mu"] == pytest.approx(6)
    monkeypatch.setitem(globals(), "KNOWN_SIGMA", 4.0)
    assert ml.fit(plain, x).se["mu"] == pytest.approx(2)
    assert first.confint()["mu"].mean() == pytest.approx(3)


def test_functions_that_differ_only_inside_a_loop_or_a_rule_are_told_apart():
    def looped(factor):
        return lambda x, mu: jax.lax.scan(lambda _, value: (None, -((factor * value - mu) ** 2)), None, x)[1]

    def ruled(factor):
        square = jax.custom_jvp(lambda r: r * r)
        square.defjvp(lambda r, t: (square(r[0]), factor * r[0] * t[0]))
        return lambda x, mu: -square(x - mu)

    for factor in (1.0, 2.0):
        scores = [
            ml.Likelihood(ml.Model(f(factor), {"mu": ml.real()}), [3.0]).score({"mu": 0})[0]
            for f in (looped, ruled)
        ]
        assert scores == [6 * factor, 3 * factor]


def test_an_array_inside_a_library_object_may_change_too():
    scale = np.ones(4)
    density = jax.tree_util.Partial(normal, sigma=scale)
    model = ml.Model(lambda x, mu: density(x, mu), {"mu": ml.real()}, support=ml.real())
    first = ml.fit(model, [1.0, 2, 3, 6])
    scale *= 10
    assert (first.se["mu"], ml.fit(model, [1.0, 2, 3, 6]).se["mu"]) == pytest.approx((0.5, 5))
    with pytest.raises(ml.ModelError, match="has changed since this fit"):
        first.coverage()
