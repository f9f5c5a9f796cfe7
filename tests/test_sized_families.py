"""The families whose size the data settle."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import mlejax as ml
from mlejax.families import categorical, multivariate_normal, ordinal

ANSWERS = list("bacaabcaba")
SHARES = np.array([0.5, 0.3, 0.2])


def test_a_categorical_fit_is_the_shares_under_their_names():
    fit = ml.fit(categorical, ANSWERS)
    assert fit.names == ("p:a", "p:b", "p:c")
    np.testing.assert_allclose([fit.params["p"], fit.se["p"]], [SHARES, np.sqrt(SHARES * (1 - SHARES) / 10)])
    (simulated,) = fit.simulate(n=5000, seed=1)
    assert stats.chisquare(pd.Series(simulated["x"]).value_counts()[list("abc")], 5000 * SHARES).pvalue > 1e-3
    with pytest.raises(ml.DataError, match=r"'d' in row 1 .* not among the model's levels"):
        ml.fit(fit.model, ["a", "d"])


def test_an_ordinal_fit_with_no_formula_has_only_its_cuts():
    fit = ml.fit(ordinal, {"x": pd.Categorical(ANSWERS, list("cab"), ordered=True)})
    assert fit.names == ("cuts:c|a", "cuts:a|b")
    np.testing.assert_allclose(fit.params["cuts"], special.logit([0.2, 0.7]))
    np.testing.assert_allclose(fit.predict().value, [[0.2, 0.5, 0.3]])


@pytest.mark.parametrize("column", [ANSWERS, pd.Series(ANSWERS, dtype="category")], ids=["text", "category"])
def test_the_alphabet_is_not_taken_for_an_order(column):
    with pytest.raises(ml.DataError, match="no order but the alphabet's"):
        ml.fit(ordinal, {"x": column})


def test_an_ordinal_probability_keeps_its_digits_in_both_tails():
    cuts, location = np.array([-1.0, 2.0]), np.array([-800.0, 800.0])
    expected = np.array([-799.0, -798.0]) + np.log1p(-np.exp(-3.0))
    np.testing.assert_allclose(
        jax.jit(lambda: ordinal.logpdf(1, location, cuts=cuts))(), expected, rtol=1e-14
    )


def test_the_true_values_size_a_model_that_has_no_data():
    (data,) = ml.simulate(ordinal, {"cuts": special.logit([0.5, 0.8])}, n=5000, seed=1)
    assert stats.chisquare(np.bincount(data["x"]), 5000 * SHARES).pvalue > 1e-3


def test_a_multivariate_normal_has_its_closed_forms():
    mean, cov = np.array([1.0, -2.0]), np.array([[4.0, 1.2], [1.2, 1.0]])
    model = multivariate_normal.columns(x=["a", "b"])
    table = pd.DataFrame(ml.simulate(model, {"mean": mean, "cov": cov}, n=2000, seed=1)[0])
    fit, spread = ml.fit(model, table), table.cov(ddof=0).to_numpy()
    assert fit.names == ("mean:a", "mean:b", "cov:a,a", "cov:b,a", "cov:b,b")
    assert fit.loglik == pytest.approx(stats.multivariate_normal(table.mean(), spread).logpdf(table).sum())
    se = np.sqrt((spread**2 + np.outer(np.diag(spread), np.diag(spread))) / 2000)
    np.testing.assert_allclose([fit.params["cov"], fit.se["cov"]], [spread, se])
    assert (np.abs(spread - cov) < 4 * se).all()
    with pytest.raises(ml.DataError, match=r'columns\(x=\["a", "b"\]\)'):
        ml.fit(multivariate_normal, table)
