"""Models made from models that are made from models, against the same likelihoods written in scipy."""

import warnings

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import mlejax as ml
from mlejax.families import exponential, lognormal, normal, poisson, weibull

Z = np.array([-1.0, 0.0, 0.5, 2.0])


def test_a_censored_mixture_of_regressions():
    data = {"t": np.array([0.5, 2.0, 9.0, 4.0]), "seen": np.array([1, 0, 0, 1]), "z": Z}
    params = {"scale_1": [0.2, 0.4], "shape_1": 1.5, "meanlog_2": 1.0, "sdlog_2": 0.7, "weights": [0.3, 0.7]}
    first, second = stats.weibull_min(1.5, scale=np.exp(0.2 + 0.4 * Z)), stats.lognorm(0.7, scale=np.e)
    each = [np.where(data["seen"], part.pdf(data["t"]), part.sf(data["t"])) for part in (first, second)]
    for model in (
        ml.censored(ml.mixture(ml.regression(weibull, "t ~ z"), lognormal), event="seen"),
        ml.regression(
            ml.mixture(*(ml.censored(part, event="seen") for part in (weibull, lognormal))), "t ~ z"
        ),
    ):
        np.testing.assert_allclose(
            ml.Likelihood(model, data).pointwise(params), np.log([0.3, 0.7] @ np.array(each))
        )


def test_a_hurdle_whose_limit_is_a_column_takes_zeros():
    data = {"x": np.array([0, 2, 0, 5]), "least": np.array([1, 2, 3, 4])}
    likelihood = ml.Likelihood(ml.zero_inflated(ml.truncated(poisson, lower="least")), data)
    kept = 0.75 * stats.poisson.pmf(data["x"], 3) / stats.poisson.sf(data["least"] - 1, 3)
    np.testing.assert_allclose(
        likelihood.pointwise({"mean": 3, "zero": 0.25}), np.log(np.where(data["x"], kept, 0.25))
    )


def test_a_limit_binds_a_mixture_only_if_every_component_has_it():
    data, late = (
        {"x": np.array([0.5, 3.0]), "entry": np.array([1.0, 1.0])},
        ml.truncated(exponential, lower="entry"),
    )
    params = {"scale_1": 1, "scale_2": 2, "weights": [0.5, 0.5]}
    expected = (stats.expon.pdf(data["x"], 1) + stats.expon.pdf(data["x"], 0, 2)) / 2
    np.testing.assert_allclose(
        ml.Likelihood(ml.mixture(late, exponential), data).pointwise(params), np.log(expected)
    )
    with pytest.raises(ml.DataError, match="below its truncation limit"):
        ml.Likelihood(ml.mixture(late, late), data)


@pytest.mark.parametrize(
    "model", [ml.censored(normal, upper="b"), ml.truncated(normal, lower="b")], ids=["censored", "truncated"]
)
def test_a_transformed_response_is_refused_beside_ends_that_are_not(model):
    with pytest.raises(ml.ModelError, match="would not be transformed"):
        ml.regression(model, "log(a) ~ z")


def test_a_zero_inflated_mean_is_not_its_parameter():
    y, z = np.array([0, 0, 0, 3, 4, 0, 0, 7, 5, 6, 0, 9]), np.repeat([0, 1], 6)
    fit = ml.fit(ml.regression(ml.zero_inflated(poisson), "y ~ z", formulas={"zero": "z"}), {"y": y, "z": z})
    np.testing.assert_allclose(fit.predict({"z": [0, 1]}).value, y.reshape(2, 6).mean(axis=1))


@pytest.mark.thorough
def test_groups_of_mixtures_and_censored_groups_are_their_own_fits():
    random, group = np.random.default_rng(1), np.repeat([0, 1, 2], [40, 55, 60])
    x = np.exp(random.normal(random.choice([2, 0], 155), 0.3))
    data = {"x": np.minimum(x, 9), "seen": x < 9, "group": group}
    for model in ml.mixture(lognormal, lognormal), ml.censored(weibull, event="seen"):
        data["x"] = np.minimum(x, 9) if model.observation else x
        fits = ml.fit_groups(model, data, "group")
        for k in range(3):
            alone = ml.fit(model, {name: column[group == k] for name, column in data.items()})
            np.testing.assert_allclose(
                [fits.estimates[k], fits.se[k]], alone.to_frame()[["estimate", "se"]].T, rtol=1e-6
            )
            np.testing.assert_allclose(fits.robust().se[k], alone.robust().to_frame()["se"], rtol=1e-6)


def test_a_hurdle_has_the_samples_mean():
    y = np.array([0, 0, 1, 1, 2, 3, 0, 5])
    fit = ml.fit(ml.zero_inflated(ml.truncated(poisson, lower=1)), y)
    assert fit.predict().value == pytest.approx(y.mean())


def test_a_cure_model_predicts_from_its_own_survival_function():
    cure = ml.Model(
        lambda x, ill: jnp.log(ill) - x,
        {"ill": ml.unit()},
        support=ml.positive(),
        logsf=lambda x, ill: jnp.log1p(ill * jnp.expm1(-x)),
    )
    fit = ml.fit(ml.censored(cure, event="died"), {"x": [1, 2, 50, 50, 50], "died": [1, 1, 0, 0, 0]})
    assert fit.predict(survival=1).value == pytest.approx(0.6 + 0.4 / np.e)


def test_censoring_times_are_refused_beside_a_transformed_response():
    model = ml.regression(ml.censored(normal, event="seen"), "log(t) ~ z")
    with pytest.raises(ml.ModelError, match="censoring times would not be transformed"):
        ml.simulate(model, {"mean": [0, 1], "sd": 1}, data={"z": Z}, generator=ml.censoring(at=6))


@pytest.mark.thorough
def test_a_hypothesis_about_one_component_is_not_met_by_another():
    random = np.random.default_rng(1)
    fit = ml.fit(ml.mixture(normal, normal), np.append(random.normal(0, 1, 150), random.normal(5, 1, 50)))
    assert fit.test({"weights[0]": 0.25}).p_value < 1e-6  # though it is true of the other
    with warnings.catch_warnings(action="ignore", category=ml.FitWarning):
        assert not fit.test({"mean_1": 5}).p_value > 1e-6


def test_one_formula_is_not_shared_by_components_that_mean_different_things_by_it():
    curves = []
    for power in (1, 2):  # noqa: B007
        curves.append(ml.regression(normal, "y ~ I(z**power)"))
    with pytest.raises(ml.ModelError, match="different values of a variable"):
        ml.mixture(*curves)
    with pytest.raises(ml.DataError, match="The parts share mean"):
        ml.fit(ml.joint(dict(zip("ab", curves, strict=True))), dict.fromkeys("ab", {"y": Z, "z": Z}))  # noqa: RUF024


@pytest.mark.thorough
def test_heavy_rows_do_not_make_a_component_of_themselves():
    random = np.random.default_rng(2)
    y = np.append(random.normal(0, 1, 100), random.normal(3, 1, 100))
    fit = ml.fit(ml.mixture(normal, normal), y, sampling_weights=random.lognormal(0, 1, 200))
    assert min(fit.params["sd_1"], fit.params["sd_2"]) > 0.5
