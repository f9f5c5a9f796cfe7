"""The size and power of tests, and sample sizes, against exact distributions."""

import warnings

import jax.numpy as jnp
import numpy as np
import pytest
from examples import BERNOULLI, NORMAL, with_thorough
from scipy import optimize, stats

import mlejax as ml
from mlejax.studies.sizing import Attempt, SizeSearch

F = ml.families
STANDARD = {"mu": 0.0, "sigma": 1.0}
RANDOM = np.random.default_rng(0)
DESIGN = {"x": RANDOM.normal(size=30), "g": np.tile(list("abc"), 10)}
COUNTS = ml.regression(F.poisson, "y ~ x + g")


@pytest.fixture(scope="module")
def t_tests():
    truths = [STANDARD, {"mu": 0.8, "sigma": 1}]
    return ml.power(NORMAL, truths, {"mu": 0}, n=10, alpha=[0.05, 0.2], replicates=3000, seed=1, keep=True)


def test_size_and_power_follow_the_noncentral_t(t_tests):
    table = t_tests.to_frame()
    assert " ".join(table) == "n case true_mu method alpha is_null power mcse failed"
    for row in table.itertuples():
        cut = stats.chi2.isf(row.alpha, 1)
        t = np.sqrt(9 * {"lr": np.expm1(cut / 10), "wald": cut / 10, "score": cut / (10 - cut)}[row.method])
        exact = stats.ncf.sf(t**2, 1, 9, 10 * row.true_mu**2) if row.true_mu else 2 * stats.t.sf(t, 9)
        assert abs(row.power - exact) < 4 * np.sqrt(exact * (1 - exact) / 3000)
        assert (row.is_null, row.failed) == (row.true_mu == 0, 0)
    assert "At n = 10 and mu = 0, the true hypothesis is rejected too often" in str(t_tests)


def test_each_statistic_is_its_function_of_students_t(t_tests):
    x = np.array([data["x"] for data in ml.simulate(NORMAL, STANDARD, n=10, replicates=3000, seed=1)])
    ratio = stats.ttest_1samp(x, 0, axis=1).statistic ** 2 / 9
    exact = {"lr": 10 * np.log1p(ratio), "wald": 10 * ratio, "score": 10 * ratio / (1 + ratio)}
    for method, rows in t_tests.results().query("case == 0").groupby("method"):
        np.testing.assert_allclose(rows.statistic, exact[method], rtol=1e-5, atol=1e-10)
        np.testing.assert_allclose(rows.p_value, stats.chi2.sf(exact[method], 1), atol=1e-6)


@pytest.mark.thorough
def test_a_boundary_halves_the_p_value_and_has_no_wald_test():
    model = ml.Model(
        lambda x, mu: -((x - mu) ** 2 + np.log(2 * np.pi)) / 2, {"mu": ml.positive()}, support=ml.real()
    )
    study = ml.power(model, {"mu": 0}, {"mu": 0}, n=10, replicates=200, seed=1, keep=True)
    assert study.methods == ("lr", "score")
    z = np.array(
        [data["x"].sum() for data in ml.simulate(model, {"mu": 0}, n=10, replicates=200, seed=1)]
    ) / np.sqrt(10)
    for _, rows in study.results().groupby("method"):
        np.testing.assert_allclose(rows.p_value, np.where(z > 0, stats.norm.sf(z), 1), atol=1e-5)
    with pytest.raises(ml.ModelError, match="on a boundary"):
        ml.power(model, {"mu": 0}, {"mu": 0}, n=10, methods="wald", seed=1)


CASES = {
    "an equality": (NORMAL, {"mu": 1, "sigma": 1}, lambda p: p["mu"] == p["sigma"] ** 2, {"n": 10}, {}),
    "every parameter": (NORMAL, STANDARD, {"mu": 0, "sigma": 1.2}, {"n": 10}, {}),
    "one side": (NORMAL, STANDARD, {"mu": 0}, {"n": 10}, {"constraints": lambda p: p["mu"] >= 0}),
    "a penalty": (NORMAL, STANDARD, {"mu": 0}, {"n": 10}, {"penalty": lambda p: (p["sigma"] - 1) ** 2}),
    "a term": (COUNTS, {"mean": [1, 0.3, 0, 0]}, "mean:g", {"data": DESIGN}, {}),
    "weights": (
        COUNTS,
        {"mean": [1, 0.3, 0, 0]},
        "mean:g",
        {"data": DESIGN},
        {"sampling_weights": np.arange(1, 31)},
    ),
    "huge counts": (F.poisson, {"mean": 900}, {"mean": 890}, {"n": 5}, {}),
    "separation": (BERNOULLI, {"p": 0.1}, {"p": 0.3}, {"n": 10}, {}),
    "infinity": (F.negative_binomial, {"mean": 3}, {"size": np.inf}, {"n": 40, "generator": F.poisson}, {}),
    "a stray": (F.negative_binomial, {"mean": 3, "size": 20}, {"mean": 3}, {"n": 40}, {}),
    "a kink": (F.laplace, {"loc": 0, "scale": 1}, {"loc": 0}, {"n": 11}, {}),
    "censoring": (
        ml.censored(F.weibull, event="e"),
        {"scale": 1e6, "shape": 1},
        {"shape": 1},
        {"n": 15, "generator": ml.censoring(at=1.5e6)},
        {},
    ),
}


@pytest.mark.parametrize("case", with_thorough(CASES, set(CASES) - {"an equality", "every parameter"}))
def test_a_replicates_p_value_is_that_of_a_single_fit(case):
    model, truth, hypothesis, design, settings = CASES[case]
    study = ml.power(model, truth, hypothesis, replicates=12, seed=1, keep=True, **design, **settings)
    with warnings.catch_warnings(action="ignore", category=ml.FitWarning):
        fits = [ml.fit(model, study.data(i), **settings) for i in range(12)]
        for method, rows in study.results().groupby("method"):
            single = [fit.test(hypothesis, method).p_value for fit in fits]
            np.testing.assert_allclose(rows.p_value, single, atol=1e-5)
            assert list(rows.result != "tested") == list(np.isnan(single))


@pytest.mark.thorough
def test_a_hypothesis_with_no_theory_is_refused():
    model = ml.Model(
        lambda x, t: jnp.where(x <= t, -jnp.log(t), -jnp.inf), {"t": ml.positive()}, support=ml.positive()
    )
    with pytest.raises(ml.ModelError, match="The support depends on"):
        ml.power(model, {"t": 1}, {"t": 1}, n=10)


@pytest.mark.thorough
def test_a_histogram_in_a_joint_fit_has_its_own_score_test():
    def spiked(x, w):
        return jnp.log(1 - w + 3 * w * x**2)

    model = ml.binned(ml.Model(spiked, {"w": ml.unit()}, support=ml.unit()), upper="to", counts="count")
    edges, counts = np.linspace(0, 1, 6), np.array([18, 17, 20, 21, 29])
    data = {"a": {"x": edges[:-1], "to": edges[1:], "count": counts}, "b": {"x": [1.0, 2.0, 4.0]}}
    test = ml.fit(ml.joint({"a": model, "b": F.normal}), data).test({"w": 0}, "score")
    scores = np.diff(edges**3) / np.diff(edges) - 1
    assert test.statistic == pytest.approx((counts @ scores) ** 2 / (counts @ scores**2), rel=1e-4)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"methods": "rao"}, ValueError, "There is no test 'rao'"),
        ({"methods": "lr", "robust": True}, ml.ModelError, "takes the model at its word"),
        ({"alpha": 5}, ValueError, "alpha must be a probability"),
        ({"hypothesis": {"mew": 0}}, ml.ModelError, "names 'mew'"),
        ({"generator": (F.gamma, {"shape": 1, "scale": 1})}, ml.ModelError, "no use for truth"),
        ({"fixd": {}}, TypeError, "Did you mean 'fixed'"),
    ],
)
def test_bad_options_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        ml.power(NORMAL, STANDARD, **{"hypothesis": {"mu": 0}, "n": 10} | options)


def search(share, goal, is_jagged=False):
    found = SizeSearch(lambda n: Attempt(n, "", share(n), 1e-6, 0.0), goal, 5, 10_000, is_jagged)
    return found.run(20), found.tried


def test_the_search_finds_the_size_of_a_z_test_in_few_steps():
    for effect, goal in zip(10 ** RANDOM.uniform(-1.3, 0, 200), RANDOM.uniform(0.65, 0.95, 200), strict=True):
        n, tried = search(lambda n, effect=effect: stats.norm.cdf(effect * np.sqrt(n) - 1.96), goal)
        exact = np.ceil(((1.96 + stats.norm.ppf(goal)) / effect) ** 2)
        assert exact <= n <= 1.02 * exact
        assert len(tried) <= 14


def test_the_search_passes_over_a_size_that_is_lucky():
    def wald(n):
        p = np.arange(n + 1) / n
        return stats.binom.pmf(np.arange(n + 1), n, 0.2)[abs(p - 0.2) < 1.96 * np.sqrt(p * (1 - p) / n)].sum()

    n, tried = search(wald, 0.915, is_jagged=True)
    assert wald(20) > 0.915
    assert n > 20
    assert all(wald(size) >= 0.915 for size in [*range(n, n + 4), *(size for size in tried if size > n)])


def test_a_sample_size_says_what_it_tried():
    options = {"smallest": 10, "largest": 10, "seed": 1, "replicates": 2000}
    missed = ml.sample_size(NORMAL, STANDARD, coverage=0.88, **options)  # mu has 90.4%, and sigma 84.9%
    assert (missed.n, missed.bounds, list(missed.to_frame().parameter)) == (None, (10, None), ["sigma"])
    assert "not reached" in str(missed)
    assert ml.sample_size(NORMAL, STANDARD, coverage=0.88, parameter="mu", **options).n == 10
    with pytest.raises(ml.ModelError, match="meet the hypothesis"):
        ml.sample_size(NORMAL, STANDARD, {"mu": 0}, power=0.8, **options)


@pytest.mark.thorough
def test_a_regressions_rows_are_repeated_to_reach_a_power():
    model, truth = ml.regression(F.normal, "y ~ arm"), {"mean": [0, 1], "sd": 1}
    found = ml.sample_size(model, truth, "mean:arm", power=0.8, data={"arm": [0, 1]}, fixed={"sd": 1}, seed=1)
    exact = optimize.brentq(lambda n: stats.ncx2.sf(stats.chi2.isf(0.05, 1), 1, n / 4) - 0.8, 5, 100)
    assert found.bounds[0] < exact < found.bounds[1]
    assert found.n == 32
    assert (found.to_frame().n % 2 == 0).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give one goal"),
        ({"power": 0.8}, "Give one goal"),
        ({"coverage": 94}, "between 0 and 1"),
        ({"coverage": 0.95}, "such as coverage=0.94"),
        ({"coverage": 0.9, "n": 10}, "finds n"),
        ({"coverage": 0.9, "method": ["wald", "profile"]}, "one method"),
        ({"coverage": 0.9, "largest": 2}, "largest must"),
    ],
)
def test_a_bad_goal_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ml.sample_size(NORMAL, STANDARD, **options)


@pytest.mark.thorough
def test_the_robust_score_test_of_a_slope_is_the_textbooks_whatever_the_spread():
    x, model = np.random.default_rng(0).normal(size=40), ml.regression(ml.families.normal, "y ~ x")
    options = {
        "data": {"x": x},
        "robust": True,
        "methods": "score",
        "replicates": 50,
        "keep": True,
        "seed": 1,
    }
    study = ml.power(model, {"mean": [1, 0.3], "sd": 1}, "mean:x", **options)
    y = np.array([study.data(i)["y"] for i in range(50)])
    scores = (y - y.mean(axis=1, keepdims=True)) * (x - x.mean())
    expected = scores.sum(axis=1) ** 2 / (scores**2).sum(axis=1)
    np.testing.assert_allclose(study.results().statistic, expected, rtol=1e-5)
    single = ml.fit(model, study.data(0)).robust().test("mean:x", "score")
    assert single.statistic == pytest.approx(expected[0], rel=1e-5)
