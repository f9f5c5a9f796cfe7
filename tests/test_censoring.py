"""Censored models, against R's survreg and fitdistcens, scipy and mpmath."""

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from jax.scipy.stats import norm
from reference_models import REFERENCES, table_of
from scipy import stats

import mlejax as ml
from mlejax.families import exponential, gamma, gpd, lognormal, normal, poisson, weibull

INF, NAN = np.inf, np.nan
LUNG = table_of("weibull_lung").assign(female=lambda table: 1 * (table.sex == "female"))
SIX_LIVES = {"x": [1.2, 2.9, 3.4, 5.1, 6, 6], "event": [1, 1, 1, 1, 0, 0]}
OWN_NORMAL = ml.Model(
    lambda x, mean, sd: norm.logpdf(x, mean, sd), {"mean": ml.real(), "sd": ml.positive()}, support=ml.real()
)
OWN_GAMMA = ml.Model(
    lambda x, shape, scale: jax.scipy.stats.gamma.logpdf(x, shape, scale=scale),
    {"shape": ml.positive(), "scale": ml.positive()},
    support=ml.positive(),
)
thorough = pytest.mark.thorough


def flat(values):
    return np.hstack(list(values.values()))


@pytest.fixture(scope="module")
def lung_fit():
    return ml.fit(ml.regression(ml.censored(weibull, event="event"), "time ~ age + female + ecog"), LUNG)


def test_nesting_and_renaming_in_any_order_give_one_model(lung_fit):
    inner = ml.regression(weibull, "t ~ age + female + ecog")
    model = ml.censored(inner, event="died").columns(t="time", died="event")
    assert ml.fit(model, LUNG).loglik == pytest.approx(lung_fit.loglik, abs=1e-9)


def test_an_open_end_is_not_dropped_as_missing():
    model = ml.censored(lognormal, upper="right").columns(x="left")
    fit = ml.fit(model, table_of("interval_salinity"), missing="drop")
    assert fit.nobs == 108
    assert fit.loglik == pytest.approx(REFERENCES["interval_salinity"]["loglik"], abs=1e-8)


@pytest.mark.thorough
@pytest.mark.parametrize("model", [gamma, pytest.param(OWN_GAMMA, marks=thorough)], ids=["family", "own"])
def test_a_censored_gamma_has_its_standard_errors(model):
    fit = ml.fit(ml.censored(model, event="event"), SIX_LIVES)
    assert fit.status == "ok"
    assert fit.loglik == pytest.approx(-10.582959, abs=1e-6)
    assert (fit.params["shape"], fit.params["scale"]) == pytest.approx((2.364044, 2.154387), abs=1e-6)
    assert (fit.se["shape"], fit.se["scale"]) == pytest.approx((1.5842, 1.7961), abs=1e-4)


def normal_term(lower, upper, sd):
    a, b = mpmath.mpf(lower) / sd, mpmath.mpf(upper) / sd
    if a == b:
        return mpmath.log(mpmath.npdf(a) / sd)
    return mpmath.log(mpmath.ncdf(-a) - mpmath.ncdf(-b) if a > 0 else mpmath.ncdf(b) - mpmath.ncdf(a))


@pytest.mark.parametrize("model", [normal, pytest.param(OWN_NORMAL, marks=thorough)], ids=["family", "own"])
def test_far_and_narrow_intervals_keep_their_digits_and_derivatives(model):
    random = np.random.default_rng(1)
    starts = random.normal(0, 15, 20)
    lower = np.append([40, -41, -INF, -INF, 3, 2, -40], starts)
    upper = np.append([41, -40, -40, INF, INF, 2, 40], starts + 10 ** random.uniform(-4, 1, 20))
    if model is normal:
        lower, upper = np.append(lower, [1, 30]), np.append(upper, [1 + 1e-15, 30 + 1e-11])
    likelihood = ml.Likelihood(ml.censored(model, upper="to"), {"x": lower, "to": upper})
    point = {"mean": 0.0, "sd": 1.0}
    with mpmath.workdps(60):
        terms = [float(normal_term(*ends, 1)) for ends in zip(lower, upper, strict=True)]
        _, slope, bend = map(
            float, mpmath.diffs(lambda sd: sum(map(normal_term, lower, upper, [sd] * len(lower))), 1, 2)
        )
    np.testing.assert_allclose(likelihood.pointwise(point), terms, rtol=1e-10, atol=1e-10)
    assert likelihood.score(point)[1] == pytest.approx(slope, rel=1e-9)
    assert likelihood.hessian(point)[1, 1] == pytest.approx(bend, rel=1e-8)


def test_counts_are_censored_as_in_r():
    x, law = np.array([0, 4, 2]), stats.poisson(3.0)

    def terms(data, **options):
        return ml.Likelihood(ml.censored(poisson, **options), data).pointwise({"mean": 3.0})

    data = {"x": x, "event": [False, False, True]}
    np.testing.assert_allclose(terms(data, event="event"), [*law.logsf(x[:2]), law.logpmf(2)])
    np.testing.assert_allclose(terms(data, event="event", side="left"), [*law.logcdf(x[:2]), law.logpmf(2)])
    expected = np.log([law.pmf([3, 4, 5]).sum(), law.cdf(2), law.pmf(2)])
    np.testing.assert_allclose(terms({"x": [2, NAN, 2], "to": [5, 2, 2]}, upper="to"), expected)


def test_ends_beyond_the_support_put_no_nan_in_the_derivatives():
    data = {"x": [0, 1, 0.5, 0, 1.5], "to": [9, 9, 0.5, 1, INF]}  # the support ends at 2
    likelihood = ml.Likelihood(ml.censored(gpd, upper="to"), data)

    def loglik(scale):
        law = stats.genpareto(-0.5, scale=scale)
        return law.logsf(1) + law.logpdf(0.5) + law.logcdf(1) + law.logsf(1.5)

    point = {"scale": 1.0, "shape": -0.5}
    assert likelihood.value(point) == pytest.approx(loglik(1))
    assert likelihood.score(point)[0] == pytest.approx((loglik(1 + 1e-6) - loglik(1 - 1e-6)) / 2e-6)
    assert np.isfinite(likelihood.hessian(point)).all()


def test_a_survival_function_alone_serves_right_censoring():
    model = ml.Model(
        lambda x, rate: jnp.log(rate) - rate * x, {"rate": ml.positive()}, logsf=lambda x, rate: -rate * x
    )
    value = ml.Likelihood(ml.censored(model, event="event"), SIX_LIVES).value({"rate": 0.2})
    assert value == pytest.approx(4 * np.log(0.2) - 0.2 * 24.6)
    with pytest.raises(ml.ModelError, match=r"no support.*logcdf= \(left\)"):
        ml.censored(model, event="event", side="left")


@thorough
@pytest.mark.parametrize(
    "logpdf",
    [lambda x, m: x * jnp.log(m) - m, lambda x, m: x * jnp.log(m) - jax.scipy.special.gammaln(x + 1) + 1],
)
def test_a_density_that_lacks_a_term_is_refused(logpdf):
    model = ml.censored(ml.Model(logpdf, {"m": ml.positive()}, support=ml.integers()), event="event")
    with pytest.raises(ml.ModelError, match=r"must be 1.*ml.normalised"):
        ml.fit(model, SIX_LIVES | {"x": [1, 2, 3, 0, 4, 4]})


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({"event": "s"}, {"x": [1, 2, 3], "s": [1, 2, 2]}, r"rows 1 and 2.*use s == 2"),
        ({"event": "s"}, {"x": [1, 2, 3], "s": [1, 0, NAN]}, r"'s' is missing \(NaN\) in row 2"),
        ({"upper": "to"}, {"x": [1, 5, 3], "to": [2, 4, NAN]}, "reversed in row 1 .*'x' is 5 and 'to' is 4"),
        ({"upper": "to"}, {"x": [1, INF], "to": [2, INF]}, "reversed in row 1"),
        ({"upper": "to"}, {"x": [1, -1], "to": [2, 3]}, "outside the support"),
    ],
)
def test_bad_data_are_refused_with_their_rows(options, data, message):
    with pytest.raises(ml.DataError, match=message):
        ml.fit(ml.censored(weibull, **options), data)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (ml.censored(weibull, event="a"), {"event": "b"}, "already censored"),
        (weibull, {}, "needs one column"),
        (weibull, {"event": "a", "upper": "b"}, "not both"),
        (weibull, {"event": "a", "side": "both"}, "side must be"),
        (weibull, {"event": [1, 0]}, "name of a column"),
        (ml.families.von_mises, {"event": "a"}, "no order"),
    ],
)
def test_bad_models_are_refused(model, options, message):
    with pytest.raises(ml.ModelError, match=message):
        ml.censored(model, **options)


@pytest.mark.parametrize(
    ("logpdf", "message"),
    [
        (lambda x, a: norm.logpdf(x, a * jnp.roll(x, 1)), "independent rows"),
        (lambda x, a: norm.logpdf(x, a).sum(), "one term for each row"),
    ],
)
def test_dependent_rows_are_refused(logpdf, message):
    model = ml.censored(ml.Model(logpdf, {"a": ml.real()}, support=ml.real()), event="event")
    with pytest.raises(ml.ModelError, match=message):
        ml.fit(model, SIX_LIVES)


# Simulation

LIVES, ROWS = ml.censored(exponential, event="event"), 20_000


def drawn(model, scheme, **options):
    return ml.simulate(model, {"scale": 2.0}, generator=scheme, seed=1, **{"n": ROWS} | options)[0]


def assert_share(mask, probability):
    assert stats.binomtest(int(mask.sum()), mask.size, probability).pvalue > 1e-3


def test_nothing_censored_is_simulated_without_a_scheme(lung_fit):
    for run in (lung_fit.simulate, lung_fit.coverage, lambda: drawn(LIVES, None)):
        with pytest.raises(ml.ModelError, match=r"generator=ml.censoring\(at="):
            run()
    with pytest.raises(ml.ModelError, match=r"Use ml\.censored"):
        drawn(exponential, ml.censoring(at=1))
    with pytest.raises(ml.ModelError, match="upper="):
        drawn(LIVES, ml.censoring(visits=[1, 2]))
    with pytest.raises(ml.DataError, match="3 rows"):
        drawn(LIVES, ml.censoring(at=[1, 2, 3]))


def test_fixed_times_censor_the_right_share():
    data = drawn(LIVES, ml.censoring(at=3.0))
    assert (data["x"] == 3).tolist() == (data["event"] == 0).tolist()
    assert_share(data["event"] == 0, np.exp(-1.5))
    ends = np.resize([1.0, INF], ROWS)
    by_column = drawn(LIVES, ml.censoring(at="end"), n=None, data={"end": ends})
    assert by_column["event"][1::2].all()
    assert_share(by_column["event"][::2] == 0, np.exp(-0.5))
    np.testing.assert_array_equal(drawn(LIVES, ml.censoring(at=ends))["x"], by_column["x"])


def test_visits_give_intervals():
    data = drawn(ml.censored(exponential, upper="to"), ml.censoring(visits=[4, 1, 2]))
    for lower, upper in [(-INF, 1), (1, 2), (2, 4), (4, INF)]:
        share = np.exp(-max(lower, 0) / 2) - np.exp(-upper / 2)
        assert_share((data["x"] == lower) & (data["to"] == upper), share)


def test_resampled_times_follow_the_reverse_kaplan_meier_estimate():
    # Censoring has the hazard 1/4 at 2, where an event comes first, and 1/2 at 4.
    seen = {"x": [1, 2, 2, 3, 4, 5], "event": [1, 1, 0, 1, 0, 1]}
    data = drawn(LIVES, ml.censoring(resample=True), data=seen)
    for time, probability in [(2, 1 / 4), (4, 3 / 8)]:
        assert_share(data["x"] == time, probability * np.exp(-time / 2))


@thorough
def test_random_times_follow_a_delayed_entry():
    model = ml.truncated(LIVES, lower="entry")
    data = drawn(
        model, ml.censoring(at=(exponential, {"scale": 6})), data={"entry": np.resize([0, 3.0], ROWS)}
    )
    assert_share(data["event"] == 1, 0.75)
    assert stats.kstest(data["x"] - data["entry"], stats.expon(scale=1.5).cdf).pvalue > 1e-3


@thorough
def test_left_censored_counts_are_simulated_as_they_are_read():
    model = ml.censored(poisson, event="event", side="left")
    (data,) = ml.simulate(model, {"mean": 3}, n=ROWS, generator=ml.censoring(at=2.5), seed=1)
    assert_share(data["event"] == 0, stats.poisson.cdf(2, 3))
    fit = ml.fit(model, data)
    assert fit.params["mean"] == pytest.approx(3, abs=4 * fit.se["mean"])


def test_a_fits_replicates_can_be_fitted_and_depend_on_the_seed_alone(lung_fit):
    options = {"generator": ml.censoring(resample=True), "seed": 2}
    few, many = lung_fit.simulate(2, **options), lung_fit.simulate(3, **options)
    np.testing.assert_array_equal(few[1]["time"], many[1]["time"])
    assert ml.fit(lung_fit.model, few[1]).status == "ok"


@thorough
@pytest.mark.parametrize(
    ("options", "scheme"),
    [({"event": "event"}, ml.censoring(at=3.0)), ({"upper": "to"}, ml.censoring(visits=[1, 2, 4]))],
)
def test_intervals_cover_under_censoring(options, scheme):
    model, truth = ml.censored(weibull, **options), {"scale": 2.5, "shape": 1.4}
    study = ml.coverage(model, truth, n=300, generator=scheme, replicates=2000, methods="profile", seed=1)
    np.testing.assert_allclose(study.to_frame().coverage, 0.95, atol=0.016)
