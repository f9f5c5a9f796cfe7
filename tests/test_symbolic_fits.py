"""Models made from formulas, fitted and studied."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import sympy as sp
from examples import doubtful_fit, with_thorough
from reference_models import CASES, REFERENCES, data_of
from scipy import optimize, special, stats
from sympy import stats as random_variables
from test_reference_cases import assert_close, assert_same_maximum

import mlejax as ml

REAL, POSITIVE, UNIT = ml.real(), ml.positive(), ml.unit()
x, mu, mu1, mu2, p, w = sp.symbols("x mu mu1 mu2 p w", real=True)
sigma, sigma1, sigma2, alpha, beta = sp.symbols("sigma sigma1 sigma2 alpha beta", positive=True)
waiting, deaths, days, population, after = sp.symbols("waiting deaths days population after")


def normal(x, mu, sigma):
    return sp.exp(-((x - mu) ** 2) / (2 * sigma**2)) / (sigma * sp.sqrt(2 * sp.pi))


risk, exposure = p + mu * after, days * population
LECTURE = {
    "normal": lambda: ml.Model.from_sympy(sp.log(normal(x, mu, sigma)), [mu, sigma]),
    "beta": lambda: ml.Model.from_sympy(random_variables.Beta("x", alpha, beta)),
    "faithful_mixture": lambda: ml.Model.from_density(
        w * normal(waiting, mu1, sigma1) + (1 - w) * normal(waiting, mu2, sigma2),
        {w: UNIT, mu1: None, sigma1: None, mu2: None, sigma2: None},
        support=REAL,
    ),
    "maria_binomial": lambda: ml.Model.from_density(
        sp.binomial(exposure, deaths) * risk**deaths * (1 - risk) ** (exposure - deaths), {p: UNIT, mu: REAL}
    ),
    "maria_poisson": lambda: ml.Model.from_density(
        "(days * (rate + mu * after))^deaths * exp(-days * (rate + mu * after)) / factorial(deaths)",
        {"rate": POSITIVE, "mu": REAL},
    ),
}


@pytest.mark.parametrize("name", with_thorough(LECTURE, LECTURE.keys() - {"normal"}))
def test_a_reference_case_matches_and_is_simulated_from_its_formula(name):
    reference, fit = REFERENCES[name], ml.fit(LECTURE[name](), data_of(name))
    assert_same_maximum(fit, name)
    for parameter, limits in fit.confint().items():
        assert_close(limits, reference["profile95"][parameter], reference["se"][parameter], parameter)
    if derived := reference.get("derived"):
        assert_close(fit.derive(CASES[name].derived).value, derived["estimate"], derived["se"], "the excess")

    study = ml.coverage(
        fit.model, fit.params, n=fit.nobs, data=data_of(name), replicates=2000, seed=1
    ).to_frame()
    # Wald intervals are within about a point of their level at these sizes.
    assert (abs(study.coverage - 0.95) < 0.01 + 4 * study.mcse).all()


def test_a_poisson_density_whose_parts_overflow():
    k, lam = sp.symbols("k lam")
    model = ml.Model.from_sympy(sp.log(lam**k * sp.exp(-lam) / sp.factorial(k)), {"lam": POSITIVE})
    fit = ml.fit(model, [180, 195, 210, 215])
    assert [fit.params["lam"], fit.se["lam"], fit.loglik] == pytest.approx(
        [200, 7.071068, -16.162291], abs=1e-6
    )
    with pytest.raises(ml.DataError, match="row 1"):
        ml.fit(model, [1, 2.5])


def test_an_extreme_value_density_starts_from_a_shape_of_zero():
    t = "((1 + xi * (x - loc) / scale)^(-1 / xi))"
    model = ml.Model.from_density(
        f"{t}^(xi + 1) * exp(-{t}) / scale", {"loc": REAL, "scale": POSITIVE, "xi": REAL}
    )
    data, start = [9.1, 9.8, 10.2, 10.5, 10.9, 11.4, 12.2, 13.1, 14.8, 18.5], {"loc": 11, "scale": 2, "xi": 0}
    fit = ml.fit(model, data, start=start)
    assert [*fit.params.values(), fit.loglik] == pytest.approx(
        [10.628321, 1.499686, 0.314643, -21.628275], abs=1e-6
    )
    assert ml.Likelihood(model, data).value(start) == pytest.approx(stats.gumbel_r.logpdf(data, 11, 2).sum())


def test_a_dose_of_zero_adds_nothing_to_a_dose_response_fit():
    curve = "(1 / (1 + (K / dose)^h))"
    model = ml.Model.from_density(f"{curve}^y * (1 - {curve})^(10 - y)", {"K": POSITIVE, "h": POSITIVE})
    dose, y = np.array([0, 1, 2, 4, 8]), np.array([0, 2, 4, 7, 9])
    fit = ml.fit(model, {"dose": dose, "y": y})

    def score(point):
        log_ratio = np.log(dose[1:] / point[0])
        residuals = y[1:] - 10 * special.expit(point[1] * log_ratio)
        return [residuals.sum(), residuals @ log_ratio]

    assert list(fit.params.values()) == pytest.approx(optimize.root(score, [2, 1]).x, rel=1e-7)


def test_a_random_variable_whose_support_moves_with_a_parameter():
    model = ml.Model.from_sympy(random_variables.Pareto("size", sigma, alpha))
    data = np.array([2.0, 2.5, 3.1, 4.8, 9.0])
    fit = doubtful_fit("support meets the data, in sigma", model, {"size": data})
    assert dict(fit.params) == pytest.approx({"alpha": 1 / np.log(data / 2).mean(), "sigma": 2}, rel=1e-6)


def test_a_probability_stops_at_one_even_in_a_row_that_succeeded():
    model = ml.Model.from_sympy(random_variables.Bernoulli("y", alpha * x), [alpha])
    fit = doubtful_fit("support meets the data", model, {"x": [1, 1, 1, 2, 2, 9], "y": [0, 0, 1, 0, 1, 1]})
    assert fit.params["alpha"] == pytest.approx(1 / 9, rel=1e-6)
    assert ml.Model.from_sympy(random_variables.Geometric("y", alpha)).params["alpha"] == UNIT


@pytest.mark.thorough
def test_an_index_may_be_out_of_range_where_its_branch_is_not_taken():
    ordinal = "(Phi(c[y] - X[y]) if y < 2 else 1) - (Phi(c[y - 1] - X[y - 1]) if y > 0 else 0)"
    model, y = ml.Model.from_density(ordinal, {"c": ml.ordered(2)}), np.repeat([0, 1, 2], [2, 5, 3])
    fit = ml.fit(model, {"y": y, "X": np.tile([1.0, 2.0], (10, 1))})
    np.testing.assert_allclose(fit.params["c"], stats.norm.ppf([0.2, 0.7]) + np.array([1, 2]))


def test_indices_and_a_long_predictor_give_least_squares():
    random = np.random.default_rng(0)
    X, group, y = random.normal(size=(30, 5)), np.arange(30) % 3, random.normal(size=30)
    text = "Sum(-(y[i] - a[group[i]] - Sum(b[j] * X[i, j], (j, 0, 4)))^2 / 2, (i, 1, n))"
    fit = ml.fit(ml.Model.from_sympy(text, {"a": ml.real(3), "b": None}), {"X": X, "group": group, "y": y})
    design = np.column_stack([np.eye(3)[group], X])
    np.testing.assert_allclose(
        np.hstack(list(fit.params.values())), np.linalg.lstsq(design, y)[0], atol=1e-10
    )
    np.testing.assert_allclose(fit.cov, np.linalg.inv(design.T @ design), atol=1e-10)


@pytest.mark.thorough
def test_a_kernel_with_its_sum_written_in_or_left_to_normalised():
    kernel, params = "lambda^k / factorial(k)^nu", {"lambda": POSITIVE, "nu": POSITIVE}
    written = ml.Model.from_density(f"{kernel} / Sum({kernel.replace('k', 'j')}, (j, 0, oo))", params)
    k, j = np.array([0, 3, 250]), np.arange(3000)
    expected = k * np.log(9) - 0.4 * special.gammaln(k + 1)
    expected -= special.logsumexp(j * np.log(9) - 0.4 * special.gammaln(j + 1))
    for model in (written, ml.normalised(ml.Model.from_density(kernel, params))):
        np.testing.assert_allclose(
            ml.Likelihood(model, k).pointwise({"lambda": 9, "nu": 0.4}), expected, rtol=1e-10
        )
        assert model.derivation().log_density.has(sp.Sum)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Sum(m^j * exp(-m - 1) / (factorial(j) * factorial(y - j)), (j, 0, y))", stats.poisson(3.5).logpmf),
        pytest.param(
            "Integral(m * exp(-m * t), (t, y, y + 1))",
            stats.geom(-np.expm1(-2.5), -1).logpmf,
            marks=pytest.mark.thorough,
        ),
        ("Integral(m * exp(-m * t), (t, y, oo))", stats.expon(0, 1 / 2.5).logsf),
        pytest.param(
            "1 - Sum(m^j * exp(-m) / factorial(j), (j, 0, Min(y, 3) - 1))",
            lambda y: stats.poisson(2.5).logsf(y.clip(0, 3) - 1),
            marks=pytest.mark.thorough,
        ),
        (  # a narrow bump, far along a range that is empty in one row
            "exp(-Integral(m + Abs(y) * exp(-(t - 173)^2 * 50), (t, 0, y)))",
            lambda y: -2.5 * y - (y > 173) * y * np.sqrt(np.pi / 50),
        ),
        pytest.param(
            "Integral((Abs(y - t - 0.3) < 0.01) * m, (t, -oo, oo))",
            lambda y: np.log(0.05) + 0 * y,
            marks=pytest.mark.thorough,
        ),
        ("Sum((-m)^j / factorial(j), (j, 0, 60)) * m^y / factorial(y)", stats.poisson(2.5).logpmf),
    ],
)
def test_sums_and_integrals_with_limits_from_the_data(text, expected):
    y = np.array([0, 2, 400])
    model = ml.Model.from_density(text, {"m": POSITIVE}, support=ml.integers())
    np.testing.assert_allclose(
        ml.Likelihood(model, y).pointwise({"m": 2.5}), expected(y), rtol=1e-9, atol=1e-9
    )


def test_a_second_model_of_one_formula_compiles_nothing(compilations):
    for data in ([1.0, 2.0, 4.0], [5.0, 7.0, 8.0]):
        compilations.clear()
        fit = ml.fit(ml.Model.from_density("exp(-x / s) / s", {"s": POSITIVE}), data)
        assert fit.params["s"] == pytest.approx(np.mean(data))
    assert not compilations


def test_a_model_survives_pickling():
    model = pickle.loads(pickle.dumps(LECTURE["maria_binomial"]()))
    assert_same_maximum(ml.fit(model, data_of("maria_binomial")), "maria_binomial")


def test_sympy_is_not_imported_until_it_is_needed():
    subprocess.run(
        [sys.executable, "-c", "import mlejax, sys; assert 'sympy' not in sys.modules"], check=True
    )
