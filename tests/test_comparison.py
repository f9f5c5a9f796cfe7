"""Ranking fits by information criteria."""

from functools import cache

import numpy as np
import pytest
from jax.scipy.stats import norm
from pytest import approx  # noqa: PT013
from scipy import stats

import mlejax as ml
from mlejax import families

Y = np.array([2.0, 4, 4, 5, 7, 8])


@cache
def fitted(family):
    return ml.fit(getattr(families, family), Y)


def test_the_scale_is_counted():
    (row,) = ml.compare(fitted("normal")).to_frame().itertuples()
    assert (row.df, row.aic, row.aicc, row.bic) == approx((2, 29.345029, 33.345029, 28.928548))
    assert (row.model, row.status, row.delta, row.weight) == ("normal", "ok", 0, 1)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("criterion", "costs"), [("aic", (4, 2)), ("aicc", (8, 3)), ("bic", np.log([36, 6]))]
)
def test_weights_against_scipy(seed, criterion, costs):
    y = np.random.default_rng(seed).gamma(1 + seed, 10.0 ** (3 * seed - 4), 6)
    logliks = stats.norm.logpdf(y, y.mean(), y.std()).sum(), stats.expon.logpdf(y, 0, y.mean()).sum()
    evidence = np.exp(np.array(logliks) - np.array(costs) / 2)
    fits = [ml.fit(family, y) for family in (families.normal, families.exponential)]
    table = ml.compare(fits, criterion=criterion)
    assert [table.weights["normal"], table.weights["exponential"]] == approx(evidence / evidence.sum())
    assert table.best is fits[np.argmax(evidence)]
    assert table.to_frame()[criterion].is_monotonic_increasing


def test_names_and_printing():
    normal, exponential = fitted("normal"), fitted("exponential")
    table = ml.compare(exponential, {"[b]old": normal}, exponential, mine=normal)
    assert list(table.fits) == ["[b]old", "mine", "exponential #1", "exponential #3"]
    assert "[b]old" in str(table)
    assert "29.35" in table._repr_html_()


def test_the_response_may_have_any_name():
    renamed = ml.fit(families.normal.columns(x="height"), {"height": Y.astype(int)})
    assert list(ml.compare(a=renamed, b=fitted("normal")).weights.values()) == approx([0.5, 0.5])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.log(Y), {}, "transformed response"),
        (Y * (1 + 1e-9), {}, "values of 'x' differ"),
        (np.append(Y[:5], np.nan), {"missing": "drop"}, "6 and 5 observations. Drop the rows"),
        (Y[:5], {"frequencies": [2, 1, 1, 1, 1]}, "frequencies differ"),
    ],
)
def test_different_data_are_refused(data, options, message):
    with pytest.raises(ml.DataError, match=message):
        ml.compare(fitted("normal"), ml.fit(families.normal, data, **options))


def test_different_dropped_rows_are_refused_even_if_their_values_agree():
    fits = [ml.fit(families.normal, np.where(np.arange(6) == k, np.nan, Y), missing="drop") for k in (1, 2)]
    with pytest.raises(ml.DataError, match="dropped different rows"):
        ml.compare(fits)


def test_what_has_no_common_scale_is_refused():
    with pytest.raises(ml.ModelError, match="poisson is a probability"):
        ml.compare(fitted("normal"), fitted("poisson"))
    with pytest.raises(ml.ModelError, match="sampling weights"):
        ml.compare(fitted("normal"), ml.fit(families.normal, Y, sampling_weights=Y))
    with pytest.raises(ml.ModelError, match=r"results of ml\.fit"):
        ml.compare(fitted("normal"), families.gamma)
    with pytest.raises(ml.ModelError, match="needs fits"):
        ml.compare([])
    with pytest.raises(ValueError, match="criterion must be"):
        ml.compare(fitted("normal"), criterion="dic")


def test_an_unbounded_likelihood_gets_no_weight():
    same = np.full(6, 3.0)
    with pytest.warns(ml.FitWarning):
        spike = ml.fit(families.normal, same)
    with pytest.warns(ml.FitWarning, match="No weight goes to normal"):
        table = ml.compare(spike, ml.fit(families.exponential, same))
    assert table.to_frame().weight.tolist() == approx([1, np.nan], nan_ok=True)


def test_a_robust_fit_is_not_compared_in_silence():
    with pytest.warns(ml.FitWarning, match="ignore the robust covariance of normal"):
        ml.compare(fitted("normal").robust(), fitted("exponential"))


@pytest.mark.thorough
def test_aicc_needs_spare_observations():
    fits = [ml.fit(family, Y[:3]) for family in (families.normal, families.exponential)]
    with pytest.warns(ml.FitWarning, match="no AICc"):
        table = ml.compare(fits, criterion="aicc")
    assert table.best is fits[1]
    assert np.isnan(table.to_frame().aicc[1])


@pytest.mark.thorough
def test_data_inside_a_function_are_taken_on_trust_and_said_to_be():
    closed = ml.fit(lambda mu: norm.logpdf(Y, mu, 2.0), start={"mu": 0})
    assert "inside logpdf" in ml.compare(closed, fitted("normal")).notes[0]
