"""Formulas, links and predictions. Figures marked R are from its glm, multinom and polr."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from examples import ROOT, doubtful_fit
from jax.scipy.stats import norm
from scipy import special, stats

import mlejax as ml
from mlejax import families

BIRTHS, SCHOOL, HOUSING = (
    pd.read_csv(ROOT / "tests" / "data" / f"{name}.csv") for name in ("birthwt", "quine", "housing")
)
HOUSING["Sat"] = pd.Categorical(HOUSING["Sat"], ["Low", "Medium", "High"], ordered=True)
LINE = ml.regression(families.normal, "y ~ x + g")
Z = stats.norm.ppf(0.975)


def line_data(seed):
    random = np.random.default_rng(seed)
    x, g = random.normal(size=30) * 10.0 ** random.integers(-6, 7), np.resize(list("abc"), 30)
    y = (x / x.std() + (g == "b") + random.normal(size=30)) * 10.0 ** random.integers(-6, 7)
    return {"y": y, "x": x, "g": g}, np.column_stack([np.ones(30), x, g == "b", g == "c"])


@pytest.mark.parametrize("seed", range(12))
def test_a_normal_regression_is_least_squares_in_any_units(seed):
    data, design = line_data(seed)
    fit, inverse = ml.fit(LINE, data), np.linalg.pinv(design / np.abs(design).max(axis=0))
    inverse /= np.abs(design).max(axis=0)[:, None]
    residuals = data["y"] - design @ inverse @ data["y"]
    assert fit.names == ("mean:Intercept", "mean:x", "mean:g[T.b]", "mean:g[T.c]", "sd")
    np.testing.assert_allclose(fit.params["mean"], inverse @ data["y"], rtol=1e-7)
    np.testing.assert_allclose(fit.se["mean"], residuals.std() * np.linalg.norm(inverse, axis=1), rtol=1e-7)
    white = np.linalg.norm(inverse * residuals, axis=1)
    np.testing.assert_allclose(fit.robust().se["mean"], white, rtol=1e-7)


def test_a_coefficient_answers_to_its_name():
    data, design = line_data(0)
    fit = ml.fit(LINE, data, fixed={"mean:g[T.c]": 0}, start={"mean:x": 1})
    expected = np.linalg.lstsq(design[:, :3], data["y"])[0]
    assert fit.params["mean:g[T.b]"] == pytest.approx(expected[2])
    assert fit.derive(lambda p: 2 * p["mean:x"]).value == pytest.approx(2 * expected[1])
    assert fit.confint(method="wald")["mean:x"].mean() == pytest.approx(expected[1])
    assert "Fixed: mean:g[T.c] = 0" in str(fit)
    with pytest.raises(ml.ModelError, match=r"Did you mean 'mean:g\[T.c\]'"):
        ml.fit(LINE, data, fixed={"mean:g[c]": 0})


def test_predictions_of_a_line_have_their_closed_forms():
    data, design = line_data(1)
    fit, new = ml.fit(LINE, data), {name: data[name][:3] for name in ("x", "g")}
    sd, mean = fit.params["sd"], design[:3] @ np.linalg.lstsq(design, data["y"])[0]
    leverage = np.diag(design @ np.linalg.pinv(design))[:3]
    found = fit.predict(new, quantile=[0.5, 0.975])
    np.testing.assert_allclose(found.value, mean[:, None] + [0, Z * sd])
    np.testing.assert_allclose(found.se, sd * np.sqrt(leverage[:, None] + [0, Z**2 / 60]))
    assert list(found.to_frame().columns) == ["row", "at", "estimate", "se", "lower", "upper"]
    np.testing.assert_allclose(fit.predict(new, survival=mean[0]).value, stats.norm.sf(mean[0], mean, sd))
    with pytest.raises(ml.DataError, match="level 'd', which the model has not seen"):
        fit.predict({"x": [0], "g": ["d"]})
    with pytest.raises(ml.DataError, match="no column 'g'"):
        fit.predict({"x": [0]})
    with pytest.raises(ValueError, match="between 0 and 1"):
        fit.predict(new, quantile=95)


def test_a_probability_has_the_interval_of_its_linear_predictor():
    fit = ml.fit(ml.regression(families.bernoulli, "low ~ age + lwt + race + smoke + ptl + ht + ui"), BIRTHS)
    logit, se = np.array([[-0.79133308525952, 0.03455869041339], [0.6845736019001, 0.5159530553603]])  # R
    found = fit.predict(BIRTHS.iloc[[0, 4]].drop(columns="low"))
    expected = special.expit([logit, logit - Z * se, logit + Z * se])
    np.testing.assert_allclose([found.value, found.lower, found.upper], expected, rtol=1e-6)


@pytest.mark.thorough
def test_a_spline_keeps_its_knots_for_new_rows():
    fit = ml.fit(
        ml.regression(families.bernoulli, "low ~ ns(lwt, 3) + race * smoke", links="cloglog"), BIRTHS
    )
    assert fit.loglik == pytest.approx(-105.3960372999, abs=1e-8)  # R
    found = fit.predict({"lwt": [100, 260], "race": ["white", "black"], "smoke": [1, 0]})
    np.testing.assert_allclose(found.value, [0.43074326978961, 0.04748706495038], rtol=1e-6)


def test_an_identity_link_keeps_a_mean_positive():
    fit = ml.fit(ml.regression(families.poisson, "Days ~ Eth + Sex", links={"mean": "identity"}), SCHOOL)
    np.testing.assert_allclose(fit.params["mean"], [19.845390199155, -9.254588482465, 3.305702182927])  # R
    rates = ml.fit(
        ml.regression(families.poisson, "y ~ x", links="identity"), {"y": [2, 4, 6], "x": [1, 2, 3]}
    )
    np.testing.assert_allclose(rates.predict({"x": [-1, 5]}, parameter="mean").value, [np.nan, 10])


@pytest.mark.parametrize(("link", "distribution"), [("logit", stats.logistic), ("probit", stats.norm)])
def test_a_row_that_is_fitted_very_badly_keeps_its_digits(link, distribution):
    x, y = np.array([50.0, -50, 12, -12]), np.array([0, 1, 0, 0])
    likelihood = ml.Likelihood(ml.regression(families.bernoulli, "y ~ 0 + x", links=link), {"x": x, "y": y})
    expected = distribution.logcdf(np.where(y, x, -x))
    np.testing.assert_allclose(likelihood.pointwise({"p": [1.0]}), expected, rtol=1e-12)


def test_each_parameter_of_a_users_density_can_have_a_formula():
    own = ml.Model(lambda y, mu, sigma: norm.logpdf(y, mu, sigma), {"mu": ml.real(), "sigma": ml.positive()})
    fit = ml.fit(ml.regression(own, "log(lwt) ~ 0 + race", formulas={"sigma": "0 + race"}), BIRTHS)
    groups = np.log(BIRTHS["lwt"]).groupby(BIRTHS["race"])
    np.testing.assert_allclose(fit.params["mu"], groups.mean())
    np.testing.assert_allclose(np.exp(fit.params["sigma"]), groups.std(ddof=0))


def test_a_likelihood_written_with_sums_is_refused_a_formula():
    def summed(y, mu):
        return -len(y) * (jnp.mean(y) - mu) ** 2 / 2

    with pytest.raises(ml.ModelError, match="cannot take a value of mu for each row"):
        ml.fit(ml.regression(ml.Model(summed, {"mu": ml.real()}), "lwt ~ age"), BIRTHS)


def test_simulated_data_are_a_table_that_the_formula_reads_and_a_study_covers_as_it_must():
    data, design = line_data(2)
    fit = ml.fit(LINE, data)
    (simulated,) = fit.simulate(seed=1)
    np.testing.assert_allclose(
        ml.fit(LINE, simulated).params["mean"], np.linalg.lstsq(design, simulated["y"])[0]
    )
    found = fit.coverage(replicates=4000, methods="wald", start="truth", seed=1).to_frame()["coverage"][:4]
    np.testing.assert_allclose(found, 2 * stats.t.cdf(Z * np.sqrt(26 / 30), 26) - 1, atol=0.017)


def test_missing_values_are_refused_with_their_rows_or_dropped_and_counted():
    data, design = line_data(3)
    holes = pd.concat([pd.DataFrame({"y": [1, None], "x": [1, 2], "g": [None, "z"]}), pd.DataFrame(data)])
    with pytest.raises(ml.DataError, match=r"'y' is missing \(NaN\) in row 1 .*drop"):
        ml.fit(LINE, holes)
    fit = ml.fit(LINE, holes.assign(unused=None), missing="drop")
    np.testing.assert_allclose(fit.params["mean"], np.linalg.lstsq(design, data["y"])[0], rtol=1e-7)
    assert fit.nobs == 30
    assert "Dropped 2 rows" in str(fit)
    with pytest.raises(ml.DataError, match=r"log\(x\) is nan in row 3 "):
        ml.fit(
            ml.regression(families.normal, "y ~ log(x)"),
            {"y": [None, 1, 2, 3], "x": [1, 1, 2, -1]},
            missing="drop",
        )


def test_collinear_columns_are_named():
    data, _ = line_data(0)
    model = ml.regression(families.normal, "y ~ x + I(2 * x) + I(g == 'b')")
    assert doubtful_fit(r"mean:x and mean:I\(2 \* x\)", model, data).status == "not_identified"


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("lwt ~ agee", {}, "no column 'agee'.*Did you mean 'age'"),
        ("lwt ~ log(agee)", {}, "no column 'agee'"),
        ("lwt ~ I(age^2)", {}, r"A power is written \*\*"),
        ("lwt ~ age + (1 | race)", {}, "Random effects"),
        ("lwt ~ .", {}, "has a dot"),
        ("lwt ~ 0", {}, "no terms"),
        ("lwt ~ C(age > 0)", {}, "only the level"),
        ("lwt ~ I((age > 20) + (ptl > 0))", {}, "adds booleans"),
        ("lwt ~ scale(`a $`) + scale(`a %`)", {}, "cannot tell"),
        ("lwt ~ C(age * 1e17)", {}, "too long to tell apart"),
        ("race ~ age", {}, "holds text"),
        ("lwt ~ age", {"links": "probit"}, "two finite ends"),
        ("lwt ~ age", {"links": "lg"}, "Did you mean 'log'"),
        ("lwt ~ age", {"links": {"sd": "log"}}, "formulas only for mean"),
        ("lwt ~ age", {"formulas": {"sigma": "age"}}, "the parameters are mean and sd"),
    ],
)
def test_a_faulty_formula_is_explained(formula, options, message):
    with pytest.raises((ml.DataError, ml.ModelError), match=message):
        ml.fit(ml.regression(families.normal, formula, **options), BIRTHS)


def test_a_stray_word_does_not_make_a_factor_of_numbers():
    with pytest.raises(ml.DataError, match=r"mostly numbers.*'\?' in row 7 "):
        ml.fit(LINE, {"y": range(9), "x": [*"1234567", "?", "9"], "g": list("abcabcabc")})


def test_multinomial_regression_matches_r():
    fit = ml.fit(ml.regression(families.categorical, "Sat ~ Infl + Cont"), HOUSING, frequencies="Freq")
    assert fit.loglik == pytest.approx(-1766.155394239, abs=1e-8)
    found = [fit.params["p:High:Infl[T.Low]"], fit.se["p:High:Infl[T.Low]"], fit.params["p"][0, 0]]
    np.testing.assert_allclose(found, [-1.5979695136435, 0.1639945020145, 0.2641646396293], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "loglik"), [("ordinal_probit", -1739.844421282), ("ordinal_cloglog", -1742.02658518)]
)
@pytest.mark.thorough
def test_other_ordinal_links_match_r(name, loglik):
    fit = ml.fit(
        ml.regression(getattr(families, name), "Sat ~ Infl + Type + Cont"), HOUSING, frequencies="Freq"
    )
    assert fit.loglik == pytest.approx(loglik, abs=1e-7)


def test_the_left_side_is_arithmetic():
    data, design = line_data(4)
    data["before"] = data["y"][::-1]
    for left, expected in {
        "y - before": data["y"] - data["before"],
        "y / before": data["y"] / data["before"],
    }.items():
        fit = ml.fit(ml.regression(families.normal, f"{left} ~ x + g"), data)
        np.testing.assert_allclose(fit.params["mean"], np.linalg.lstsq(design, expected)[0], rtol=1e-6)
    with pytest.raises(ml.DataError, match="A power is written"):
        ml.fit(ml.regression(families.normal, "y^2 ~ x + g"), data)


@pytest.mark.parametrize("term", ["I(x - x.mean())", "I(x / np.max(x))", "I(x > np.median(x))"])
def test_a_term_that_depends_on_other_rows_is_not_taken_to_new_ones(term):
    data, _ = line_data(0)
    fit = ml.fit(ml.regression(families.normal, f"y ~ {term} + g"), data)
    assert fit.predict().value.mean() == pytest.approx(data["y"].mean())
    with pytest.raises(ml.DataError, match="depends on the other rows"):
        fit.predict({"x": [1.0, 2.0], "g": ["a", "b"]})


def test_nor_is_such_a_density():
    own = ml.Model(
        lambda y, x, b: norm.logpdf(y, b * (x - x.mean())),
        {"b": ml.real()},
        mean=lambda x, b: b * (x - x.mean()),
    )
    with pytest.raises(ml.ModelError, match="depends on other rows"):
        ml.fit(own, {"y": [1, 2, 4, 3], "x": [1, 2, 3, 4]}).predict({"x": [5, 6]})


def test_a_cut_column_is_a_factor_and_a_spline_may_be_a_line():
    table = BIRTHS.assign(band=pd.cut(BIRTHS["age"], [0, 20, 30, 50]))
    names = ml.Likelihood(ml.regression(families.bernoulli, "low ~ band + ns(lwt, 1)"), table).names
    assert names == ("p:Intercept", "p:band[T.(20, 30]]", "p:band[T.(30, 50]]", "p:ns(lwt, 1)")


def test_a_level_with_one_row_has_no_robust_error():
    data, _ = line_data(0)
    data["g"] = np.array(["a"] + ["b", "c"] * 14 + ["c"])
    fit = ml.fit(ml.regression(families.normal, "y ~ 0 + g"), data).robust()
    assert np.isnan(fit.se["mean"]).tolist() == [True, False, False]
    assert "mean:g[a] has no robust error" in str(fit)


def test_a_direction_that_turns_is_followed():
    hours, model = np.linspace(0, 24, 120), ml.regression(families.von_mises, "y ~ hours")
    for seed, slope in enumerate(2 * np.pi / 24 * np.array([0, 1, -1.5, 3, 7])):
        y = (seed + slope * hours + np.random.default_rng(seed).vonmises(0, 5, 120)) % (2 * np.pi)
        fit = ml.fit(model, {"y": y, "hours": hours})
        assert abs(fit.params["mean:hours"] - slope) < 4 * fit.se["mean:hours"] < 0.04


def test_an_array_from_outside_the_data_is_refused():
    exposure = np.ones(len(SCHOOL))  # noqa: F841
    with pytest.raises(ml.DataError, match="array exposure from outside"):
        ml.fit(ml.regression(families.poisson, "Days ~ Sex + offset(exposure)"), SCHOOL)


@pytest.mark.parametrize("offset", [1e5, 1e6, 1e7])
def test_a_large_response_on_uncentred_powers_has_the_slopes_of_least_squares(offset):
    t, noise = np.random.default_rng(1).normal(size=(2, 120))
    model = ml.regression(ml.families.normal, "y ~ year + I(year**2)")
    fit = ml.fit(model, {"y": offset + t + noise, "year": 2000 + t})
    design = np.vander(t, 3, increasing=True)
    b, (squares,), *_ = np.linalg.lstsq(design, t + noise)
    se = np.sqrt(squares / 120 * np.linalg.inv(design.T @ design)[2, 2])
    assert fit.status == "ok"
    assert (fit.params["mean"][2], fit.se["mean"][2]) == pytest.approx((b[2], se), rel=1e-5)
