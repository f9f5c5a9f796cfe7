"""Fits to so many rows that they are summed in blocks, and searched on a sample."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import NORMAL, doubtful_fit, logistic, normal
from scipy import optimize, special

import mlejax as ml
from mlejax.devices import aligned_copy, fetched, placed
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import bind
from mlejax.modelling.layout import read_values

thorough = pytest.mark.thorough
N = 40_001  # so that the last block overlaps the one before
RANDOM = np.random.default_rng(0)
T, NOISE, GROUP = RANDOM.normal(size=N), RANDOM.normal(size=N), RANDOM.integers(0, 3, N)
X = np.column_stack([np.ones(N), T])


def test_a_regression_has_the_estimates_and_errors_of_least_squares():
    y = np.sort(1 + 2 * T) + NOISE  # in order, so that no one block stands for the rest
    design = np.column_stack([np.ones(N), np.sort(T)])
    model = ml.Model(lambda y, X, b, s: normal(y, X @ b, s), {"b": ml.real(2), "s": ml.positive()})
    fit = ml.fit(model, {"y": y, "X": design})
    b, (squares,), *_ = np.linalg.lstsq(design, y)
    assert fit._problem.blocks
    np.testing.assert_allclose(fit.params["b"], b, rtol=1e-10)
    np.testing.assert_allclose(fit.cov[:2, :2], squares / N * np.linalg.inv(design.T @ design), rtol=1e-7)
    assert fit.loglik == pytest.approx(-N / 2 * (np.log(2 * np.pi * squares / N) + 1), rel=1e-13)
    assert len(fit.trace) <= 5


@thorough
def test_weights_profiles_and_the_sandwich_see_every_row():
    counts, x = GROUP + 1, 1e9 + NOISE
    fit = ml.fit(NORMAL, x, frequencies=counts)
    every = np.repeat(x - 1e9, counts)
    n, sd = len(every), every.std()
    reach = sd * np.sqrt(np.expm1(special.chdtri(1, 0.05) / n))
    assert fit._problem.blocks
    np.testing.assert_allclose(fit.confint()["mu"] - 1e9, every.mean() + reach * np.array([-1, 1]), atol=1e-6)
    assert fit.robust().se["mu"] == pytest.approx(sd / np.sqrt(n), rel=1e-4)
    assert fit.bootstrap("rows", replicates=200, seed=1).se["mu"] == pytest.approx(sd / np.sqrt(n), rel=0.2)


@thorough
def test_a_level_that_the_sample_misses_is_still_estimated():
    rare = np.isin(np.arange(N), [1, 2, 3]) * 1.0
    y = np.where(rare, np.arange(N) == 1, NOISE > 0) * 1.0
    fit = ml.fit(ml.Model(logistic, {"beta": ml.real(2)}), {"y": y, "X": np.column_stack([1 - rare, rare])})
    np.testing.assert_allclose(fit.params["beta"], special.logit([y[rare == 0].mean(), 1 / 3]), rtol=1e-7)


@thorough
def test_one_row_decides_whether_the_data_are_separated():
    model, y = ml.Model(logistic, {"beta": ml.real(2)}), 1.0 * (T > 0)
    design = np.column_stack([np.ones(N), T + np.sign(T)])
    assert doubtful_fit("no finite", model, {"y": y, "X": design}).status == "no_finite_mle"
    y[1] = 1 - y[1]
    fit = ml.fit(model, {"y": y, "X": design})
    root = optimize.root(lambda b: design.T @ (y - special.expit(design @ b)), [0, 5], tol=1e-12).x
    np.testing.assert_allclose(fit.params["beta"], root, rtol=1e-6)


@pytest.mark.parametrize("start", [None, pytest.param({"mu": 0.1, "sigma": 1.1}, marks=thorough)])
def test_a_density_is_refused_in_place_of_its_log(start):
    model = ml.Model(lambda x, mu, sigma: jnp.exp(normal(x, mu, sigma)), NORMAL.params, support=ml.real())
    with pytest.raises(ml.ModelError, match="not a log-density"):
        ml.fit(model, NOISE, start=start)


@thorough
def test_a_wrong_hessian_is_found_on_the_sample():
    @jax.custom_jvp
    def square(z):
        return z * z

    square.defjvp(lambda z, dz: (square(*z), (z[0] + jax.lax.stop_gradient(z[0])) * dz[0]))
    fit = ml.fit(ml.Model(lambda x, mu: -square(x - mu) / 2, {"mu": ml.real()}), NOISE)
    assert (fit.params["mu"], fit.se["mu"]) == pytest.approx((NOISE.mean(), N**-0.5), rel=1e-6)


@pytest.mark.parametrize("formula", ["y ~ t", pytest.param("y ~ I(t - t.mean())", marks=thorough)])
def test_a_fit_shares_no_memory_with_the_users_columns(formula):
    data = {"y": aligned_copy(1 + 2 * T + NOISE), "t": aligned_copy(T)}
    fit = ml.fit(ml.regression(ml.families.normal, formula), data)
    (design,) = fit.model.computed.values()
    sources = [column.values for read in fit._data.sources.values() for column in read.values()]
    for kept in [*fit._data.columns.values(), *sources, design.first_frame["t"].to_numpy()]:
        assert not any(np.shares_memory(kept, column) for column in data.values())
    np.testing.assert_array_equal(design.first_frame["t"], T)


@pytest.mark.parametrize(
    "values", [X, X.T, X[::3, 1], GROUP, GROUP > 0, T.astype(">f4"), np.array(2.5), np.zeros((0, 2))]
)
def test_arrays_of_any_layout_are_copied_and_placed_whole(values):
    copy = aligned_copy(values)
    assert (copy.dtype, copy.flags.c_contiguous, copy.size and copy.ctypes.data % 64) == (float, True, 0)
    np.testing.assert_array_equal(copy, values)
    np.testing.assert_array_equal(fetched(placed(values.astype(float))), values)


MEANS = {
    "a product": (True, lambda y, X, t, g, b: X @ b[:2]),
    "a sum over columns": (True, lambda y, X, t, g, b: (X * b[:2]).sum(axis=1) + X[:, 1] * b[2]),
    "a parameter for each group": (True, lambda y, X, t, g, b: b[g]),
    "a centred column": (False, lambda y, X, t, g, b: b[0] * (t - t.mean())),
    "a lag": (False, lambda y, X, t, g, b: b[0] * jnp.roll(y, 1)),
    "a running sum": (False, lambda y, X, t, g, b: b[0] * jnp.cumsum(t)),
    "a reversed column": (False, lambda y, X, t, g, b: b[0] * t[::-1]),
    "a sorted column": (False, lambda y, X, t, g, b: b[0] * jnp.sort(t)),
    "the first row": (False, lambda y, X, t, g, b: b[0] * t[0]),
    "another row": (False, lambda y, X, t, g, b: b[0] * t[g]),
    "the position": (False, lambda y, X, t, g, b: b[0] * jnp.arange(len(t))),
    "the position in NumPy": (False, lambda y, X, t, g, b: b[0] * np.arange(len(t))),
    "the length": (False, lambda y, X, t, g, b: b[0] * t / len(t)),
    "an outside column": (False, lambda y, X, t, g, b: b[0] * T),
    "a reshaped matrix": (False, lambda y, X, t, g, b: b[:2] @ X.reshape(2, -1)),
    "a projection": (False, lambda y, X, t, g, b: X @ (X.T @ t) * b[0]),
}


@pytest.mark.parametrize("name", MEANS)
def test_only_rows_that_are_apart_are_taken_in_blocks(name):
    is_apart, mean = MEANS[name]
    model = ml.Model(lambda y, X, t, g, b: normal(y, mean(y, X, t, g, b), 1), {"b": ml.real(3)})
    model, data = bind(model, {"y": NOISE, "X": X, "t": T, "g": GROUP})
    fixed = read_values(model.params, None, "fixed")
    assert bool(Problem.of(model, data, fixed).in_blocks(model, data, fixed).blocks) == is_apart


def test_what_cannot_fit_in_memory_is_refused_with_its_size():
    wide = ml.Model(lambda x, mu: normal(x, mu.sum(), 1), {"mu": ml.real(10**6)})
    truth = {"mu": 0, "sigma": 1}
    with pytest.raises(ml.ModelError, match=r"1,000,000 parameters needs at least 128\.0 TB"):
        ml.fit(wide, [1.0, 2.0])
    with pytest.raises(ValueError, match=r"would take 80\.0 TB"):
        ml.simulate(NORMAL, truth, n=10**6, replicates=10**7)
    with pytest.raises(ValueError, match=r"66\.0 GB"):
        ml.coverage(NORMAL, truth, n=10, replicates=10**9, keep=True)
