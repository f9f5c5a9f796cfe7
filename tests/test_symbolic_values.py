"""Compiled formulas and their derivatives, against mpmath and against sympy's own evaluation."""

import random
from functools import partial

import jax
import mpmath
import numpy as np
import pytest
import sympy as sp
from examples import with_thorough
from textbook import CASES, POSITIVE, REAL, UNIT, a, b, c, x

import mlejax as ml
from mlejax.symbolic.text import parse


def in_mpmath(arguments, formula):
    tails = {"betainc_regularized": lambda *arguments: mpmath.betainc(*arguments, regularized=True)}
    return sp.lambdify(arguments, formula, [tails, {"binomial": mpmath.binomial}, "mpmath"])


def exact_expansion(density, point, least_unit=0):
    """By central differences, in so many digits that they are exact."""
    point, steps = (
        np.array(point),
        np.diag([mpmath.mpf(1e-20) * (max(abs(value), least_unit) or 1) for value in point]),
    )

    def slope(function, step):
        return lambda at: (function(at + step) - function(at - step)) / (2 * step.sum())

    def log_density(at):
        return mpmath.log(density(*at))

    score = [slope(log_density, step)(point) for step in steps]
    hessian = [[slope(slope(log_density, first), second)(point) for second in steps] for first in steps]
    return float(log_density(point)), np.array(score, float), np.array(hessian, float)


def assert_same_derivatives(found, exact, point):
    """Each to 1e-9 of itself, or of the change in the log-density when a parameter doubles."""
    units = np.where(np.equal(point, 0), 1, np.abs(point))
    for actual, expected, unit in zip(found, exact, (units, np.outer(units, units)), strict=True):
        np.testing.assert_allclose(
            np.reshape(actual, unit.shape) * unit, expected * unit, rtol=1e-9, atol=1e-9
        )


THOROUGH = [  # the costly ones, and near twins of others
    *("cauchy", "hyperbolic secant", "inverse gamma", "kumaraswamy", "pareto", "split normal"),
    *("beta survival", "beta-binomial", "exponentially modified normal", "f", "negative binomial"),
    *("skew normal", "student t", "truncated gamma", "truncated normal"),
]


@pytest.mark.parametrize("name", with_thorough(CASES, THOROUGH))
def test_a_textbook_density_agrees_with_mpmath_by_autodiff_and_by_algebra(name):
    density, support, domains, points, digits = CASES[name]
    params = [a, b, c][: len(domains)]
    model = ml.Model.from_density(density, dict(zip(params, domains, strict=True)), support=support)
    exact_density = in_mpmath([x, *params], density)
    derivation = model.derivation(seconds=60)
    is_algebraic = not density.has(sp.betainc_regularized, sp.lowergamma, sp.uppergamma)
    by_algebra = in_mpmath([x, *params], [derivation.score, derivation.hessian]) if is_algebraic else None

    for observed, *point in np.array(points, float):
        with mpmath.workdps(digits):
            at = [mpmath.mpf(value) for value in (observed, *point)]
            value, *exact = exact_expansion(partial(exact_density, at[0]), at[1:])
            if by_algebra:
                assert_same_derivatives([np.array(m.tolist(), float) for m in by_algebra(*at)], exact, point)
        likelihood, values = ml.Likelihood(model, [observed]), dict(zip("abc", point, strict=False))
        assert likelihood.value(values) == pytest.approx(value, rel=1e-10, abs=1e-10)
        assert_same_derivatives([likelihood.score(values), likelihood.hessian(values)], exact, point)


# Random expressions

u, v = sp.symbols("u v")  # real, where x and a are positive, and b is between 0 and 1
UNARY = [
    *(sp.exp, sp.log, sp.sqrt, sp.Abs, sp.erf, sp.erfc, sp.gamma, sp.factorial, sp.cosh, sp.sinh, sp.cos),
    *(sp.loggamma, sp.Heaviside),
    lambda e: 1 + e,
    lambda e: 1 - e,
    lambda e: 1 / e,
    lambda e: e**2,
    lambda e: e**3,
    lambda e: 1 - sp.exp(-e),
    lambda e: e / (1 + e),
    lambda e: sp.besseli(0, e),
    lambda e: sp.besseli(1, e),
]
BINARY = [
    *[sp.Add, sp.Mul] * 3,
    *(sp.beta, sp.binomial),
    lambda e, f: e - f,
    lambda e, f: e / f,
    lambda e, f: e**f,
    lambda e, f: e / (e + f),
    lambda e, f: sp.erf(e) - sp.erf(f),
    lambda e, f: sp.Max(e, f, evaluate=False),
    lambda e, f: sp.Piecewise((e, u < v), (f, True)),
]


def random_expression(generator, depth):
    if not depth:
        return generator.choice([x, a, b, u, v])
    if generator.random() < 0.45:
        return generator.choice(UNARY)(random_expression(generator, depth - 1))
    depths = generator.sample([depth - 1, generator.randrange(depth)], 2)
    return generator.choice(BINARY)(*(random_expression(generator, below) for below in depths))


def by_sympy(expression, point):
    """None unless every step is real, and tame enough that floats owe an accurate answer."""
    if expression.is_Piecewise:
        return by_sympy(next(value for value, test in expression.args if test.xreplace(point)), point)
    if not expression.args:
        return expression.xreplace(point)
    parts = [by_sympy(argument, point) for argument in expression.args]
    if None in parts or (expression.is_Pow and not expression.exp.is_Integer and parts[0] <= 0):
        return None
    try:
        value = expression.func(*parts).evalf(30)
    except ValueError:  # a pole of the gamma function
        return None
    return value if value.is_real and (value == 0 or 1e-4 < abs(value) < 1e4) else None


def check_random_expression(seed, depth=3):
    """Gives the number of points at which there was something to compare."""
    generator, numbers = random.Random(seed), np.random.default_rng(seed)
    expression = random_expression(generator, depth)
    domains = {a: POSITIVE, b: UNIT, v: REAL}
    params = {symbol: domain for symbol, domain in domains.items() if expression.has(symbol)}
    has_a_pole = any(0 in node.args for node in expression.atoms(sp.beta))
    if not params or has_a_pole or expression.has(sp.I, sp.zoo, sp.nan, sp.arg):
        return 0
    columns = {x: numbers.gamma(2, size=8), a: numbers.gamma(2, size=8), b: numbers.random(8)}
    columns |= {u: numbers.normal(0, 2, 8), v: numbers.normal(0, 2, 8)}
    if any(node.args[-1] == u for node in expression.atoms(sp.factorial, sp.binomial)):  # so it is a count
        columns[u] = np.abs(columns[u]).round()
    options = {"response": x, "support": POSITIVE} if expression.has(x) else {}
    values, logs = (
        make(expression, params, **options).logpdf(**{str(s): column for s, column in columns.items()})
        for make in (ml.Model.from_sympy, ml.Model.from_density)
    )
    compared = 0
    for row in range(8):
        expected = by_sympy(
            expression, {symbol: sp.Float(column[row], 30) for symbol, column in columns.items()}
        )
        if expected is not None:
            compared += 1
            assert np.resize(values, 8)[row] == pytest.approx(float(expected), rel=1e-9, abs=1e-11), (
                expression,
                row,
            )
            if expected:
                expected_log = float(sp.log(expected)) if expected > 0 else np.nan
                assert np.resize(logs, 8)[row] == pytest.approx(expected_log, abs=1e-9, nan_ok=True), (
                    expression
                )
    return compared


@pytest.mark.thorough
def test_random_expressions_and_their_logs_agree_with_sympy():
    assert sum(map(check_random_expression, range(250))) > 800


def by_the_limit(density, x, point):
    """The expansion a hair's breadth away from a point at which mpmath cannot evaluate a formula."""
    with mpmath.workdps(250):
        x, *point = (mpmath.mpf(value) or mpmath.mpf(10) ** -60 for value in (x, *point))
        return exact_expansion(
            partial(density, x), point, least_unit=1 if min(map(abs, point)) < 1e-50 else 0
        )


@pytest.mark.parametrize(
    ("text", "observed", "point"),
    [
        ("a + (1 - a) * (1 - exp(-b * x))", 0, (0.3, 2)),
        ("0.3 + 0.7 * (1 - exp(-(x / a)^b))", 0, (0.3, 2)),
        ("exp(-a) + Abs(x) / (Abs(x) + b)", 0, (1, 2)),
        ("1 + sinh(a * x) * exp(b)", 2, (0, 1)),
        ("b * (x - a)^2 * exp(-x) + exp(-b)", 2, (2, 1)),
        ("exp(-abs(x - a)^b)", 2, (2, 3)),
        ("Phi((log(5) - a) / b) - Phi((log(x) - a) / b)", 0, (1, 2)),
        ("exp(-((x^a - 1) / a - b)^2)", 3, (0, 1)),
        ("exp(-b / a * (exp(a * x) - 1))", 3, (1e-7, 1)),
        ("(1 + a * x / b)^(-1 / a - 1) / b if a != 0 else exp(-x / b) / b", 3, (0, 2)),
        ("1 - a * Phi(x - b) - (1 - a) * Phi(x)", 12, (0.3, 1)),
        ("1 - Phi(a * (x - 1)) - exp(2 * b) * Phi(-a * (x + 1))", 2, (12, 1)),
        pytest.param("betainc_regularized(a, b, 0, x)", 0.3, (2, 5), marks=pytest.mark.thorough),
    ],
)
def test_a_formula_keeps_its_derivatives_where_a_part_vanishes(text, observed, point):
    domains = {"a": UNIT if "(1 - a)" in text else REAL, "b": POSITIVE}
    likelihood = ml.Likelihood(ml.Model.from_density(text, domains), [observed])
    value, *exact = by_the_limit(in_mpmath([x, a, b], parse(text)), observed, point)
    values = dict(zip("ab", point, strict=True))
    assert likelihood.value(values) == pytest.approx(value, rel=1e-10, abs=1e-10)
    assert_same_derivatives([likelihood.score(values), likelihood.hessian(values)], exact, np.ones(2))


def test_a_factor_with_the_power_zero_needs_no_value():
    hurdle = "a^(x == 0) * ((1 - a) * exp(-(log(x) - b)^2) * x^a)^(x > 0)"
    likelihood = ml.Likelihood(ml.Model.from_density(hurdle, {"a": UNIT, "b": REAL}), [0, 1])
    np.testing.assert_allclose(likelihood.score({"a": 0.25, "b": 3}), [4 - 4 / 3, -6])


def test_a_branch_that_is_not_taken_puts_no_nan_in_a_gradient():
    pieces = "Piecewise((sqrt(x - a) * log(b * x), x > a), (x / b if b != 1 else 2 * a * x, True))"
    model = ml.Model.from_sympy(pieces, ["a", "b"])

    def total(point):
        return model.logpdf(x=np.array([-3.0, 5.0]), a=point[0], b=point[1]).sum()

    point, log5 = np.array([1.0, 1.0]), np.log(5)
    score, hessian = [-6 - log5 / 4, 2], [[-log5 / 32, -1 / 4], [-1 / 4, -2]]
    np.testing.assert_allclose(jax.jit(jax.grad(total))(point), score)
    np.testing.assert_allclose(jax.jit(jax.hessian(total))(point), hessian)
    np.testing.assert_allclose(ml.Likelihood(model, [-3, 5]).hessian({"a": 1, "b": 1}), hessian)
