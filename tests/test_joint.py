"""Several data sets with shared parameters."""

import numpy as np
import pytest
from jax.scipy.stats import norm
from scipy import stats

import mlejax as ml
from mlejax.families import exponential, normal, poisson

RANDOM = np.random.default_rng(0)
TWO = {"a": RANDOM.normal(0, 2, 7), "b": RANDOM.normal(3, 2, 11)}
POOLED = ml.joint({"a": normal, "b": normal}, separate=["mean"])
SD = np.sqrt(sum(x.var() * len(x) for x in TWO.values()) / 18)


def test_two_samples_share_their_spread():
    fit = ml.fit(POOLED, TWO)
    assert dict(fit.params) == pytest.approx({"mean_a": TWO["a"].mean(), "sd": SD, "mean_b": TWO["b"].mean()})
    assert dict(fit.se) == pytest.approx({"mean_a": SD / 7**0.5, "sd": SD / 6, "mean_b": SD / 11**0.5})
    assert fit.nobs == 18
    assert fit.robust().se["mean_a"] == pytest.approx(TWO["a"].std() / 7**0.5)
    assert fit.predict({"b": None}, quantile=stats.norm.cdf(1)).value == pytest.approx(TWO["b"].mean() + SD)
    holed = ml.fit(POOLED, TWO | {"a": [np.nan, *TWO["a"]]}, missing="drop")
    assert holed.loglik == pytest.approx(fit.loglik)


@pytest.mark.thorough
def test_a_study_draws_every_part():
    fit = ml.fit(POOLED, TWO)
    (simulated,) = fit.simulate(seed=1)
    assert ml.fit(POOLED, simulated).params["mean_b"] == pytest.approx(simulated["b"]["x"].mean())
    found = fit.coverage(replicates=4000, methods="wald", start="truth", seed=1).to_frame()
    exact = 2 * stats.t.cdf(stats.norm.ppf(0.975) * np.sqrt(16 / 18), 16) - 1
    np.testing.assert_allclose(found["coverage"][[0, 2]], exact, atol=0.017)


def test_parts_may_be_of_different_kinds_and_name_a_parameter_differently():
    own = ml.Model(lambda y, mu: norm.logpdf(y, mu, 0.5), {"mu": ml.positive()}, support=ml.real())
    lives = ml.censored(exponential, event="died")
    model = ml.joint({"lab": own, "field": lives}, rename={"mu": "scale"})
    data = {"lab": [2.0, 3.0], "field": {"x": [1.0, 4.0, 5.0], "died": [1, 1, 0]}}
    roots = np.roots([8, -20, 2, -10])  # of the score, 4 (5 - 2 s) - 2 / s + 10 / s^2
    assert ml.fit(model, data).params["scale"] == pytest.approx(roots.real.max())

    schemes = {"field": ml.censoring(at=3.0)}
    (drawn,) = ml.simulate(model, {"scale": 3}, n={"lab": 2, "field": 500}, generator=schemes, seed=1)
    assert len(drawn["lab"]["y"]) == 2
    assert stats.binomtest(drawn["field"]["died"].sum(), 500, 1 - np.exp(-1)).pvalue > 1e-3


def test_mistakes_are_named():
    with pytest.raises(ml.DataError, match="a mapping by part"):
        ml.fit(POOLED, {"x": [1, 2]})
    with pytest.raises(ml.DataError, match="In the data of 'b': No data"):
        ml.fit(POOLED, {"a": [1, 2]})
    with pytest.raises(ml.ModelError, match=r"share mean, but it is ml.real\(\) in one and ml.positive\(\)"):
        ml.joint({"a": normal, "b": poisson})
    with pytest.raises(ml.ModelError, match="join last"):
        ml.truncated(POOLED, lower=0)
    with pytest.raises(ml.ModelError, match="takes no weights"):
        ml.fit(POOLED, TWO, frequencies=np.ones(18))
    lines = ml.joint({"a": ml.regression(normal, "y ~ u"), "b": ml.regression(normal, "y ~ v")})
    table = {"y": [1, 2, 4], "u": [1, 2, 3], "v": [3, 1, 2]}
    with pytest.raises(ml.ModelError, match="Intercept and u in one and Intercept and v"):
        ml.fit(lines, {"a": table, "b": table})


@pytest.mark.parametrize("terms", ["poly(x, 2)", "center(x)", "g"])
def test_shared_coefficients_must_mean_the_same_in_every_part(terms):
    line, y = ml.regression(normal, f"y ~ {terms}"), [1, 2, 4, 3]
    data = {
        "a": {"y": y, "x": [1, 2, 3, 4], "g": list("ACAC")},
        "b": {"y": y, "x": [5, 6, 7, 9], "g": list("BCBC")},
    }
    with pytest.raises(ml.DataError, match="other levels, knots or centring"):
        ml.fit(ml.joint({"a": line, "b": line}), data)


def test_joint_counts_are_not_compared_with_joint_densities():
    data = {"a": [1, 2, 3], "b": [4, 6]}
    with pytest.raises(ml.ModelError, match="is a probability"):
        ml.compare(*(ml.fit(ml.joint({"a": model, "b": model}), data) for model in (poisson, exponential)))
