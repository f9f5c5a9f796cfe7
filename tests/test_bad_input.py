"""Each mistake gets an error that names its cause."""

import math
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.stats
from examples import BETA, NORMAL, POISSON, load, normal
from jax import lax
from jax.scipy import stats

import mlejax as ml
from mlejax.likelihood.faults import faulty_derivatives
from mlejax.likelihood.problem import Problem
from mlejax.modelling.data import bind
from mlejax.modelling.layout import read_values

X = [2.0, 4, 4, 5, 7, 8]
LINE = ml.Model(lambda y, x, b: normal(y, b * x, 1.0), {"b": ml.real()})
GAMMA = ml.Model(lambda x, a: stats.gamma.logpdf(x, a), {"a": ml.positive()})


@pytest.mark.parametrize(
    "data",
    [
        X,
        pd.Series(X, index=list("abcdef")),
        pl.Series(X),
        jnp.array(X),
        np.array(X, dtype=np.int8),
        np.array(X, dtype=np.float32),
        np.array([(x, 0) for x in X], dtype=[("x", float), ("other", int)]),
        {"x": X, "unused": "text"},
        pd.DataFrame({"note": [None] * 6, "x": pd.array(X, dtype="Int64"), 3: X}),
        pl.DataFrame({"x": X, "note": list("abcdef")}),
        pa.table({"x": X}),
    ],
    ids=lambda data: type(data).__name__,
)
def test_every_kind_of_table_gives_the_same_fit(data):
    assert dict(ml.fit(NORMAL, data).params) == pytest.approx({"mu": 5, "sigma": 2})


def test_columns_can_be_renamed():
    model = NORMAL.columns(x="waiting time")
    fit = ml.fit(model, {"waiting time": X})
    assert fit.params["mu"] == pytest.approx(5)
    assert list(fit.simulate(seed=1)[0]) == ["waiting time"]


def test_boolean_columns_work_as_numbers_and_as_masks():
    data = {"x": X, "seen": np.arange(6) < 3}
    for logpdf in (
        lambda x, seen, mu: (1 - seen) * normal(x, mu, 1.0),
        lambda x, seen, mu: jnp.where(~seen, normal(x, mu, 1.0), 0),
    ):
        assert ml.fit(logpdf, data, start={"mu": 0}).params["mu"] == pytest.approx(20 / 3)


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (NORMAL, None, "No data were given for 'x'"),
        (NORMAL, {"X ": X}, "no column 'x'.*Did you mean 'X '"),
        (NORMAL, pd.DataFrame({"y": X}), r"no column 'x'; they have 'y'.*model\.columns"),
        (NORMAL, pd.DataFrame([[1, 2]], columns=["x", "x"]), "table cannot be read"),
        (NORMAL, "data.csv", "not a file name"),
        (LINE, X, "needs 'y' and 'x'"),
        (LINE, {"y": X, "x": [1, 2]}, "'y' has 6 and 'x' has 2"),
        (NORMAL, [], "'x' is empty"),
        (NORMAL, pd.DataFrame({"x": []}), "'x' is empty"),
        (NORMAL, [0.2, np.nan, 0.7], "'x' is missing.* row 1 "),
        (NORMAL, [1, None, 2, None], "missing.* rows 1 and 3"),
        (NORMAL, pd.DataFrame({"x": pd.array([1, None], dtype="Int64")}), "missing.* row 1"),
        (NORMAL, pd.Series([True, None], dtype="boolean"), "missing.* row 1"),
        (NORMAL, pl.DataFrame({"x": [1, None]}), "missing.* row 1"),
        (NORMAL, np.ma.masked_equal([1, -99], -99), "missing.* row 1"),
        (NORMAL, [1, 2, np.inf], "infinite in row 2"),
        (NORMAL, pd.DataFrame({"x": ["1.5", "2", "n/a"]}), "text, such as 'n/a' in row 2"),
        (NORMAL, [1, "two"], "text, such as 'two' in row 1"),
        (NORMAL, pd.DataFrame({"x": pd.to_datetime(["2020-01-01"])}), "datetime"),
        (NORMAL, [1j], "complex"),
        (NORMAL, [[1, 2], [3]], "different lengths"),
        (POISSON, [1, 2.5], r"'k' is outside the support ml\.integers\(0, None\) in row 1.*2\.5"),
        (BETA, [0.5, 1.2], "outside the support.* row 1"),
        (BETA, [0.5, 0.2, 1.0], "row 2.*at an end"),
        (GAMMA, [1, -1, 2], "-inf in row 1.*x = -1"),
    ],
)
def test_bad_data(model, data, message):
    with pytest.raises(ml.DataError, match=message):
        ml.fit(model, data)


def with_if(x, mu):
    if mu > 0:
        return -((x - mu) ** 2)
    return -(x**2)


@pytest.mark.parametrize(
    ("logpdf", "message"),
    [
        (lambda x, mu: -np.square(x - mu), "numpy or scipy. Use jax.numpy"),
        (lambda x, mu: scipy.stats.norm.logpdf(x, mu), "numpy or scipy. Use jax.numpy and jax.scipy"),
        (lambda x, mu: x * math.log(mu), "as math and float"),
        (with_if, r"(?s)Python's if.*jnp\.where.*if mu > 0"),
        (lambda x, mu: normal(x[x > 0], mu, 1.0), "mask"),
        (lambda x, mu: normal(x[:, None], mu * x, 1.0), r"shape \(6, 6\)"),
        (lambda x, mu: normal(x[1:], mu, 1.0), r"of shape \(6,\).*shape \(5,\)"),
        (lambda x, mu: normal(x, mu * jnp.ones(4), 1.0), r"(?s)shapes.*x \(6,\)"),
        (lambda x, mu: None, "return statement"),
        (lambda x, mu: normal(x.astype(jnp.float32), mu, 1.0), "float32"),
        (lambda x, mu: lax.map(lambda t: stats.beta.logsf(1 / t, mu**2 + 1, 2), x), "cannot differentiate"),
        (lambda x, mu: jnp.log(-(mu**2) - x), "No start with a finite log-likelihood"),
    ],
)
def test_bad_densities(logpdf, message):
    with pytest.raises(ml.ModelError, match=message) as caught:
        ml.fit(ml.Model(logpdf, {"mu": ml.real()}), X)
    assert caught.value.__cause__ is None


DOSES = {"y": X, "x": np.array([1.0, 2, 0, 3, 0, 4])}
SHIFT_AND_SLOPE = {"a": ml.real(), "b": ml.positive()}
IN_DOSE_ROWS = r"to b is not finite in rows 2 and 4 .* row 2 has x = 0 and y = 4"


def fault_in(logpdf, params=SHIFT_AND_SLOPE, data=DOSES):
    """At the origin of the free coordinates."""
    model = ml.Model(logpdf, params)
    _, bound = bind(model, data)
    problem = Problem.of(model, bound, read_values(params, None, "fixed"))
    return faulty_derivatives(problem, bound.columns.get("y", np.zeros(0)), np.zeros(problem.layout.size))


def test_a_fit_names_the_row_parameter_and_step_of_a_nan_gradient():
    with pytest.raises(ml.ModelError, match=rf"finite at the start.*{IN_DOSE_ROWS}.*sqrt\(0\)"):
        ml.fit(lambda y, x, a, b: normal(y, a + jnp.sqrt(x * b), 1.0), DOSES, params=SHIFT_AND_SLOPE)


@pytest.mark.parametrize(
    "total", [lambda terms: terms, pytest.param(jnp.sum, marks=pytest.mark.thorough)], ids=["terms", "sum"]
)
@pytest.mark.parametrize(
    ("effect", "message"),
    [
        (lambda x, b: jnp.sqrt(x * b).mean(), rf"The derivative .*{IN_DOSE_ROWS}.*sqrt\(0\)"),
        (lambda x, b: (x * b) ** 1.5, rf"second derivative .*{IN_DOSE_ROWS}.*0 \*\* 1\.5"),
        (lambda x, b: jax.scipy.special.xlogy(x * b, x * b), rf"{IN_DOSE_ROWS}.*xlogy\(0, 0\)"),
        (lambda x, b: jnp.exp(b * jnp.log(x)), rf"{IN_DOSE_ROWS}.*log\(0\)"),
        (lambda x, b: 1 / (1 + b / x), rf"{IN_DOSE_ROWS}.*1 / 0"),
        (lambda x, b: jnp.where(x > 0, jnp.sqrt(x * b), jnp.cbrt(x * b)), rf"{IN_DOSE_ROWS}.*cbrt\(0\)"),
    ],
    ids=["mean", "pow", "xlogy", "log", "division", "where"],
)
def test_faulty_derivatives_are_traced(effect, message, total):
    assert re.search(message, fault_in(lambda y, x, a, b: total(normal(y, a + effect(x, b), 1.0))))


def test_a_fault_in_no_one_row_names_only_the_entries_that_reach_it():
    fault = fault_in(lambda y, b: normal(y, b[0], 1.0) - jnp.linalg.norm(b[1:]), {"b": ml.real(3)})
    assert "to b[1] and b[2] is not finite, and the fault first arises in sqrt(0)" in fault


def test_a_fault_in_closed_over_data_has_its_rows():
    fault = fault_in(lambda a, b: normal(a, jnp.sqrt(DOSES["x"] * b), 1.0).sum(), data=None)
    assert "to b is not finite in rows 2 and 4" in fault


def test_one_faulty_row_in_a_million():
    design = np.ones((10**6, 3))
    design[777_777] = 0
    data = {"y": np.ones(10**6), "X": design}
    fault = fault_in(lambda y, X, b: normal(y, jnp.sqrt(X @ b), 1.0).sum(), {"b": ml.positive(3)}, data)
    assert "row 777777 (counting from 0), which has X = [0, 0, 0] and y = 1" in fault


def test_finite_derivatives_have_no_fault():
    assert fault_in(lambda y, x, a, b: normal(y, a + jnp.where(x > 0, jnp.sqrt(x * b), 0), 1.0)) is None
    # JAX's own derivative of this is NaN at x = 0, but the optimiser's is not.
    assert fault_in(lambda y, x, a, b: normal(y, (x / b) ** (a + 0.5), 1.0)) is None


def test_a_column_vector_against_a_row_is_refused_with_the_shapes():
    with pytest.raises(ml.ModelError, match=r"\(6, 6\).*y \(6, 1\) and x \(6,\).*ravel"):
        ml.fit(LINE, {"y": np.array(X)[:, None], "x": X})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": {"sigma": -1}}, r"sigma the value -1.0, outside its domain ml\.positive"),
        ({"start": {"sigma": 0}}, "sigma on the edge"),
        ({"start": {"mu": np.nan}}, "mu the value nan"),
        ({"start": {"mu": [1, 2]}}, r"shape \(2,\)"),
        ({"start": {"mu": "a"}}, "not a number"),
        ({"start": {"sigm": 1}}, "Did you mean 'sigma'"),
        ({"start": [0, 1]}, "must map names to values"),
        ({"start": {"mu": 0, "sigma": 1e-200}}, r"At the start \(mu = 0 and sigma = 1e-200\)"),
        ({"fixed": {"tau": 1}}, "fixed names 'tau'"),
        ({"params": {"mu": ml.real()}}, "already has its domains"),
        ({"solver": "nlm"}, "solver must be one of"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        ml.fit(NORMAL, X, **options)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: ml.Model(normal, {"mu": ml.real(), "sgima": ml.positive()}), "Did you mean 'sigma'"),
        (lambda: ml.Model(normal, {"mu": ml.real}), "with the parentheses"),
        (lambda: ml.Model(normal, {"mu": ml.integers()}), "must be continuous"),
        (lambda: ml.Model(normal, ["mu"]), "params must map"),
        (lambda: ml.Model("normal", NORMAL.params), "must be a Python function"),
        (lambda: ml.Model(normal, NORMAL.params, response="mu"), "not a data argument"),
        (lambda: ml.Model(normal, NORMAL.params, support="real"), "support must be a domain"),
        (lambda: ml.Model(normal, NORMAL.params, sample=lambda key, dims, sd: 0), "sample asks for 'sd'"),
        (lambda: NORMAL.columns(y="time"), "no data argument 'y'"),
        (lambda: ml.interval(1, 0), "lower < upper"),
        (lambda: ml.real(0), "whole numbers"),
        (lambda: ml.fit(normal, X), "start="),
        (lambda: ml.fit(X, NORMAL), "Model or a function first"),
        (lambda: ml.fit(NORMAL, X).derive(lambda p: p["m"]), r"(?s)KeyError.*\['mu', 'sigma'\]"),
        (lambda: ml.fit(NORMAL, X).derive(lambda p: np.exp(p["mu"])), "Use jax.numpy"),
    ],
)
def test_bad_declarations(declare, message):
    with pytest.raises(ml.ModelError, match=message):
        declare()


@pytest.mark.parametrize(
    ("density", "params", "support", "data"),
    [
        (lambda x, mu: stats.norm.pdf(x, mu), {"mu": ml.real()}, ml.real(), load("normal_known_sigma.csv")),
        (lambda x, mu, sigma: stats.norm.pdf(x, mu, sigma), NORMAL.params, ml.real(), X),
        pytest.param(
            lambda x, a, b: stats.beta.pdf(x, a, b),
            BETA.params,
            ml.unit(),
            load("beta.csv"),
            marks=pytest.mark.thorough,
        ),
        (lambda k, mean: stats.poisson.pmf(k, mean), POISSON.params, ml.integers(), X),
    ],
)
def test_a_density_in_place_of_its_log(density, params, support, data):
    with pytest.raises(ml.ModelError, match="a density, not a log-density"):
        ml.fit(ml.Model(density, params, support=support), data)
    with pytest.warns(ml.FitWarning, match="a density, not a log-density"):
        ml.fit(ml.Model(density, params), data)


def test_a_log_density_whose_terms_are_all_positive_is_left_alone():
    assert ml.fit(NORMAL, np.array(X) * 1e-6).status == "ok"
    kernel = ml.Model(lambda k, mean: k * jnp.log(mean) - mean, POISSON.params, support=ml.integers())
    assert ml.fit(kernel, [1582, 4319]).status == "ok"


def test_jax_work_from_before_the_import_never_costs_precision():
    script = """
import jax, jax.numpy as jnp, numpy as np, pytest
x = 1e8 + np.arange(1.0, 5)
rounded = jnp.array(x)
jax.jit(lambda mu: x - mu)(0.0)
import mlejax as ml
assert ml.fit(lambda mu: -((x - mu) ** 2), start={"mu": 0}).params["mu"] == 100000002.5
with pytest.raises(ml.ModelError, match="float32.*Import mlejax before"):
    ml.fit(lambda mu: -((rounded - mu) ** 2), start={"mu": 0})
"""
    subprocess.run([sys.executable, "-W", "error", "-c", script], check=True)


@pytest.mark.parametrize(
    ("logpdf", "codes", "message"),
    [
        (lambda x, g, mu: normal(x, mu[g], 1.0), [1, 1, 2, 2, 3, 3], "entry 3 of an axis of length 3"),
        (
            lambda x, g, mu: normal(x, mu[g], 1.0),
            [0, 0, 1, 1, 2, -9],
            "an entry before the first of an axis of length 3",
        ),
        (
            lambda x, g, mu: normal(x, mu[0] + mu[3] * g, 1.0),
            [0, 0, 1, 1, 2, 2],
            "entry 3 of an axis of length 3",
        ),
    ],
)
def test_an_index_out_of_range(logpdf, codes, message):
    with pytest.raises(ml.ModelError, match=message):
        ml.fit(ml.Model(logpdf, {"mu": ml.real(3)}), {"x": X, "g": codes})


def test_a_closed_over_pandas_column_gets_its_cure():
    x = pd.Series(X)
    for logpdf in (lambda mu: -((x - mu) ** 2), lambda mu: normal(x, mu, 1.0)):
        with pytest.raises(ml.ModelError, match="to_numpy"):
            ml.fit(logpdf, start={"mu": 0})
