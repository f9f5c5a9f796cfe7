"""Derivations agree with the textbooks, and say why where there is nothing to give."""

import math
import re
import threading
import time
import weakref
from functools import cache

import mpmath
import numpy as np
import pytest
import sympy
from sympy import EulerGamma, KroneckerDelta, Matrix, Sum, diag, exp, log, pi, polygamma

import mlejax as ml
from mlejax.symbolic.deadline import within
from mlejax.symbolic.derivation import information

x, z, m, t, d, g, n, i = sympy.symbols("x z m t d g n i")
mu, sigma, a, b, p, rate, nu = sympy.symbols("mu sigma a b p rate nu")
X, Z, D = (sympy.IndexedBase(name)[i] for name in "xzd")
REAL, POSITIVE, UNIT, COUNT = ml.real(), ml.positive(), ml.unit(), ml.integers()
LOCATION_SCALE = {"mu": REAL, "sigma": POSITIVE}
NORMAL = "-log(sigma) - log(2*pi)/2 - (x - mu)**2/(2*sigma**2)"

MODELS = {
    "normal": (NORMAL, LOCATION_SCALE, REAL),
    "normal mean": (NORMAL, {"mu": REAL}, REAL),
    "narrow normal": (NORMAL, {"mu": ml.interval(1000, 5000), "sigma": ml.interval(50, 500)}, REAL),
    "curved normal": ("-log(a) - (x - a)**2/(2*a**2)", {"a": POSITIVE}, REAL),
    "lognormal": ("-log(x*sigma) - (log(x) - mu)**2/(2*sigma**2)", LOCATION_SCALE, POSITIVE),
    "symmetric beta": ("(a - 1)*log(x*(1 - x)) + loggamma(2*a) - 2*loggamma(a)", {"a": POSITIVE}, UNIT),
    "gamma": ("(a - 1)*log(x) - x/b - a*log(b) - loggamma(a)", {"a": POSITIVE, "b": POSITIVE}, POSITIVE),
    "exponential": ("log(rate) - rate*x", {"rate": POSITIVE}, POSITIVE),
    "rayleigh": ("log(x/sigma**2) - x**2/(2*sigma**2)", {"sigma": POSITIVE}, POSITIVE),
    "inverse gaussian": (
        "log(b/x**3)/2 - b*(x - a)**2/(2*a**2*x)",
        {"a": POSITIVE, "b": POSITIVE},
        POSITIVE,
    ),
    "pareto": ("log(a) + a*log(0.5) - (a + 1)*log(x)", {"a": POSITIVE}, ml.interval(0.5, math.inf)),
    "poisson": ("x*log(rate*t) - rate*t - loggamma(x + 1)", {"rate": POSITIVE}, COUNT),
    "bernoulli": ("x*log(p) + (1 - x)*log(1 - p)", {"p": UNIT}, ml.integers(0, 1)),
    "binomial": ("x*log(p) + (m - x)*log(1 - p) - loggamma(x + 1) - loggamma(m - x + 1)", {"p": UNIT}, COUNT),
    "geometric": ("log(p) + (x - 1)*log(1 - p)", {"p": UNIT}, ml.integers(1)),
    "line": ("-log(sigma) - (x - a - b*z)**2/(2*sigma**2)", {"a": REAL, "b": REAL, "sigma": POSITIVE}, REAL),
    "logit": ("x*(a + b*z) - log(1 + exp(a + b*z))", {"a": REAL, "b": REAL}, ml.integers(0, 1)),
    "weibull": ("log(a/b) + (a - 1)*log(x/b) - (x/b)**a", {"a": POSITIVE, "b": POSITIVE}, POSITIVE),
    "cauchy": ("log(sigma) - log(sigma**2 + (x - mu)**2)", LOCATION_SCALE, REAL),
    "laplace": ("-log(2*sigma) - Abs(x - mu)/sigma", LOCATION_SCALE, REAL),
    "logistic": ("-(x - mu)/sigma - log(sigma) - 2*log(1 + exp(-(x - mu)/sigma))", LOCATION_SCALE, REAL),
    "censored": ("d*log(rate) - rate*x", {"rate": POSITIVE}, POSITIVE),
}


def derived(formula, params, support, **options):
    return ml.Model.from_sympy(formula, params, response="x", support=support).derivation(**options)


@cache
def named(name):
    return derived(*MODELS[name], seconds=60)  # a busy machine must not change an answer


def total(term):
    return Sum(term, (i, 1, n))


def assert_equal(found, expected):
    """At a point with no special relations, to 25 digits."""
    found, expected = Matrix(found), Matrix(expected)
    symbols = sorted(found.free_symbols | expected.free_symbols, key=str)
    point = {symbol: sympy.Rational(3 + 2 * k, 19) for k, symbol in enumerate(symbols)}
    assert found.shape == expected.shape
    assert max(abs(entry) for entry in (found - expected).xreplace(point).evalf(40, chop=1e-30)) < 1e-25


def on_data(expression, **columns):
    size = len(columns["x"])
    entries = {
        sympy.IndexedBase(name)[row + 1]: sympy.Rational(value)
        for name, column in columns.items()
        for row, value in enumerate(column)
    }

    def written_out(term, _):
        return sum(term.xreplace({i: sympy.Integer(row + 1)}).xreplace(entries) for row in range(size))

    return float(expression.replace(Sum, written_out).subs(n, size))


def test_the_normal_reads_as_in_a_textbook():
    normal = named("normal")
    assert normal.names == ("mu", "sigma")
    assert list(normal.score) == [(x - mu) / sigma**2, (x - mu) ** 2 / sigma**3 - 1 / sigma]
    cross = -2 * (x - mu) / sigma**3
    assert_equal(
        normal.hessian, [[-1 / sigma**2, cross], [cross, 1 / sigma**2 - 3 * (x - mu) ** 2 / sigma**4]]
    )
    assert normal.information == diag(1 / sigma**2, 2 / sigma**2)
    assert normal.sufficient_statistics == (total(X), total(X**2))
    assert normal.estimate["mu"] == total(X) / n
    assert normal.why_not == {}
    assert "mu:     (x - mu)/sigma**2" in repr(normal)
    assert "sigma:  sqrt(Sum((x[i] - mu)**2, (i, 1, n))/n)" in repr(normal)
    assert r"\frac{\partial \ell}{\partial \mu} = \frac{x - \mu}{\sigma^{2}}" in normal.latex()


def test_a_known_sigma_weights_the_mean_unless_it_is_constant():
    mean = named("normal mean")
    assert mean.information == Matrix([1 / sigma**2])
    assert on_data(mean.estimate["mu"], x=[1, 6], sigma=[1, 2]) == 2
    assert mean.constant("sigma").estimate == {"mu": total(X) / n}
    assert "with sigma the same in every row\n  mu:  Sum(x[i], (i, 1, n))/n" in repr(mean)
    with pytest.raises(ml.ModelError, match="Did you mean 'sigma'"):
        mean.constant("sigm")


def test_the_symmetric_beta_has_digamma_and_trigamma():
    beta = named("symmetric beta")
    assert_equal(beta.score, [log(x * (1 - x)) + 2 * polygamma(0, 2 * a) - 2 * polygamma(0, a)])
    assert beta.information == Matrix([2 * polygamma(1, a) - 4 * polygamma(1, 2 * a)])
    assert beta.estimate is None
    assert "digamma" in beta.why_not["estimate"]
    assert "2*trigamma(a) - 4*trigamma(2*a)" in repr(beta)
    assert r"\psi'\left(a\right)" in beta._repr_latex_()
    table = beta.to_frame().set_index("item")
    assert table.loc["information", "value"] == beta.information
    assert table.loc["estimate", "value"] is None
    assert table.loc["estimate", "why_not"] == beta.why_not["estimate"]


WEIBULL_CROSS = (EulerGamma - 1) / b
INFORMATION = {
    "narrow normal": diag(1 / sigma**2, 2 / sigma**2),
    "curved normal": [3 / a**2],
    "lognormal": diag(1 / sigma**2, 2 / sigma**2),
    "gamma": [[polygamma(1, a), 1 / b], [1 / b, a / b**2]],
    "exponential": [1 / rate**2],
    "rayleigh": [4 / sigma**2],
    "inverse gaussian": diag(b / a**3, 1 / (2 * b**2)),
    "pareto": [1 / a**2],
    "poisson": [t / rate],
    "bernoulli": [1 / (p * (1 - p))],
    "binomial": [m / (p * (1 - p))],
    "geometric": [1 / (p**2 * (1 - p))],
    "line": Matrix([[1, z, 0], [z, z**2, 0], [0, 0, 2]]) / sigma**2,
    "logit": Matrix([[1, z], [z, z**2]]) / (1 + exp(a + b * z)) / (1 + exp(-a - b * z)),
    "weibull": [[((1 - EulerGamma) ** 2 + pi**2 / 6) / a**2, WEIBULL_CROSS], [WEIBULL_CROSS, a**2 / b**2]],
    "cauchy": diag(1, 1) / (2 * sigma**2),
    "laplace": diag(1, 1) / sigma**2,  # where minus the Hessian would give 0 for mu
    "logistic": diag(3, 3 + pi**2) / (9 * sigma**2),
}


@pytest.mark.parametrize("name", INFORMATION)
def test_information(name):
    assert_equal(named(name).information, INFORMATION[name])


def test_the_information_of_a_t_in_its_degrees_of_freedom_agrees_with_quadrature():
    formula = "loggamma((nu + 1)/2) - loggamma(nu/2) - log(pi*nu)/2 - (nu + 1)/2*log(1 + x**2/nu)"
    found = derived(formula, {"nu": POSITIVE}, REAL, seconds=60).information[0].subs(nu, 7)

    def log_density(y, df):
        return -mpmath.log(mpmath.sqrt(df) * mpmath.beta(df / 2, 0.5) * (1 + y**2 / df) ** ((df + 1) / 2))

    def squared_score(y):
        df = mpmath.mpf(7)
        return mpmath.diff(lambda df: log_density(y, df), df) ** 2 * mpmath.exp(log_density(y, df))

    assert float(found) == pytest.approx(float(2 * mpmath.quad(squared_score, [0, mpmath.inf])), rel=1e-10)


def test_an_information_that_fails_its_check_is_not_given(monkeypatch):
    monkeypatch.setattr(information, "_candidates", lambda *_: [sympy.ImmutableMatrix([1])])
    assert derived(*MODELS["exponential"]).information is None


STATISTICS = {
    "symmetric beta": {log(X) + log(1 - X)},
    "gamma": {X, log(X)},
    "curved normal": {X, X**2},
    "inverse gaussian": {X, 1 / X},
    "binomial": {X},
    "line": {X, X**2, X * Z},
    "logit": {X, X * Z},
    "censored": {X, D},  # the indicator is random too
}


@pytest.mark.parametrize("name", STATISTICS)
def test_sufficient_statistics(name):
    assert set(named(name).sufficient_statistics) == set(map(total, STATISTICS[name]))


SAMPLE, COUNTS = np.array([0.75, 1.5, 2.25, 4.0, 1.0]), np.array([1, 4, 2, 7, 3])
TRIALS, EVENTS = np.array([5, 6, 9, 8, 4]), np.array([1, 0, 1, 1, 0])
LINE = np.polynomial.polynomial.polyfit(TRIALS, SAMPLE, 1)
ESTIMATES = {
    "normal": ({"x": SAMPLE}, [SAMPLE.mean(), SAMPLE.std()]),
    "narrow normal": ({"x": 1000 + 100 * SAMPLE}, [1000 + 100 * SAMPLE.mean(), 100 * SAMPLE.std()]),
    "curved normal": ({"x": SAMPLE}, [np.roots([1, SAMPLE.mean(), -np.mean(SAMPLE**2)]).max()]),
    "lognormal": ({"x": SAMPLE}, [np.log(SAMPLE).mean(), np.log(SAMPLE).std()]),
    "exponential": ({"x": SAMPLE}, [1 / SAMPLE.mean()]),
    "rayleigh": ({"x": SAMPLE}, [np.sqrt(np.mean(SAMPLE**2) / 2)]),
    "inverse gaussian": ({"x": SAMPLE}, [SAMPLE.mean(), 1 / np.mean(1 / SAMPLE - 1 / SAMPLE.mean())]),
    "pareto": ({"x": SAMPLE}, [1 / np.log(SAMPLE / 0.5).mean()]),
    "poisson": ({"x": COUNTS, "t": SAMPLE}, [COUNTS.sum() / SAMPLE.sum()]),
    "bernoulli": ({"x": EVENTS}, [EVENTS.mean()]),
    "binomial": ({"x": COUNTS, "m": TRIALS}, [COUNTS.sum() / TRIALS.sum()]),
    "geometric": ({"x": COUNTS}, [1 / COUNTS.mean()]),
    "line": ({"x": SAMPLE, "z": TRIALS}, [*LINE, np.std(SAMPLE - LINE[1] * TRIALS)]),
    "censored": ({"x": SAMPLE, "d": EVENTS}, [EVENTS.sum() / SAMPLE.sum()]),
}


@pytest.mark.parametrize("name", ESTIMATES)
def test_estimate(name):
    columns, expected = ESTIMATES[name]
    estimate = named(name).estimate
    assert tuple(estimate) == named(name).names
    assert [on_data(value, **columns) for value in estimate.values()] == pytest.approx(expected, rel=1e-12)


def test_a_parameter_for_each_group():
    model = ml.Model.from_sympy("-(x - mu[g])**2/2", {"mu": ml.real(2)}, response="x", support=REAL)
    data = {"x": SAMPLE, "g": EVENTS}
    groups = model.derivation(seconds=60)
    assert groups.names == ml.Likelihood(model, data).names
    assert groups.information == diag(KroneckerDelta(0, g), KroneckerDelta(1, g))
    assert on_data(groups.estimate["mu[1]"], **data) == pytest.approx(SAMPLE[EVENTS == 1].mean(), rel=1e-12)


def test_the_weights_of_a_simplex_keep_their_constraint():
    categorical = derived("log(w[x])", {"w": ml.simplex(3)}, ml.integers(0, 2), seconds=60)
    assert [on_data(value, x=[0, 2, 2, 1]) for value in categorical.estimate.values()] == [0.25, 0.25, 0.5]
    assert "simplex" in categorical.why_not["information"]


def test_a_normalising_integral_may_use_the_response_as_its_variable():
    formula = -a * x**4 - log(sympy.Integral(exp(-a * x**4), (x, -sympy.oo, sympy.oo)))
    quartic = derived(formula, {"a": POSITIVE}, REAL, seconds=60)
    assert quartic.sufficient_statistics == (total(X**4),)
    assert float(quartic.information[0].subs(a, 2).evalf(12)) == pytest.approx(1 / (4 * 2**2), rel=1e-9)


def test_a_branch_at_the_end_of_the_support_is_kept():
    formula = sympy.Piecewise((log(1 - p), sympy.Eq(x, 0)), (log(p) + log(rate) - rate * x, True))
    hurdle = derived(formula, {"p": UNIT, "rate": POSITIVE}, POSITIVE, seconds=60)
    assert [on_data(value, x=[0, 1, 2, 3]) for value in hurdle.estimate.values()] == [0.75, 0.5]


@pytest.mark.parametrize(
    ("formula", "params"),
    [
        (sympy.Piecewise((-log(t), x <= t), (-sympy.oo, True)), {"t": POSITIVE}),
        ("log(a) + a*log(m) - (a + 1)*log(x)", {"a": POSITIVE, "m": POSITIVE}),
        ("log(rate) - rate*(x - m)", {"rate": POSITIVE, "m": POSITIVE}),
    ],
    ids=["uniform", "pareto", "shifted exponential"],
)
def test_a_support_that_moves_leaves_only_the_derivatives(formula, params):
    moving = derived(formula, params, POSITIVE, seconds=60)
    assert list(moving.why_not) == ["information", "sufficient_statistics", "estimate"]
    assert all("support moves with a parameter" in reason for reason in moving.why_not.values())


@pytest.mark.parametrize(
    ("model", "item", "cause"),
    [
        (MODELS["censored"], "information", "mean .* is not zero"),
        (
            (
                sympy.Piecewise((-rate * x, sympy.Eq(d, 0)), (log(rate) - rate * x, True)),
                *MODELS["censored"][1:],
            ),
            "information",
            "mean .* is not zero",
        ),
        (("-(x - mu)**2/(2*sigma**2)", LOCATION_SCALE, REAL), "information", "mean .* is not zero"),
        (("x*log(rate) - rate", {"rate": POSITIVE}, COUNT), "information", "infinite"),
        (("-log(1 + (x - mu)**2)", {"mu": REAL}, None), "information", "needs the response's support"),
        (MODELS["cauchy"], "sufficient_statistics", "does not separate"),
        (MODELS["laplace"], "estimate", "No closed form was found"),
        (("-(x - a**2)**2", {"a": REAL}, REAL), "estimate", "several maxima"),
        (("-(x - a - b)**2", {"a": REAL, "b": REAL}, REAL), "estimate", "not identified"),
        (("(x - a)**2", {"a": REAL}, None), "estimate", "no root .* was confirmed as the maximum"),
    ],
)
def test_what_cannot_be_given_is_none_with_its_cause(model, item, cause):
    derivation = derived(*model, seconds=60)
    assert getattr(derivation, item) is None
    assert re.search(cause, derivation.why_not[item])


def test_with_no_support_the_information_is_given_where_any_support_gives_the_same():
    assert derived("-(x - mu)**2/8", {"mu": REAL}, None, seconds=60).information == Matrix([sympy.S(1) / 4])


def test_with_no_response_named_every_column_may_be_random():
    model = ml.Model.from_sympy("-log(1 + (x - a*z)**2)", {"a": REAL})
    assert model.derivation(seconds=60).sufficient_statistics is None


def test_a_hopeless_integral_runs_out_of_time_and_says_so():
    gompertz = derived(
        "log(a*b) + a + b*x - a*exp(b*x)", {"a": POSITIVE, "b": POSITIVE}, POSITIVE, seconds=0.2
    )
    assert gompertz.information is None
    assert "in 0.2 s" in gompertz.why_not["information"]
    assert gompertz.why_not["information"] in repr(gompertz)


@pytest.mark.parametrize("seconds", [0, -1, math.nan, math.inf, "5", True])
def test_seconds_must_be_a_time(seconds):
    with pytest.raises(ValueError, match="seconds must be a positive number"):
        derived(*MODELS["exponential"], seconds=seconds)


def test_the_sums_avoid_the_users_names_and_keep_their_symbols():
    chance = sympy.Symbol("i", positive=True)
    formula = x * log(chance) + (n - x) * log(1 - chance)
    binomial = derived(formula, {"i": UNIT}, COUNT, seconds=60).constant("n")
    rows, row = binomial.count, binomial.index
    assert (rows.name, row.name) == ("N", "j")
    assert binomial.estimate == {"i": Sum(sympy.IndexedBase("x")[row], (row, 1, rows)) / (n * rows)}
    assert chance in binomial.score.free_symbols


@pytest.mark.parametrize("name", ["a_b%$\\x", "waiting time", "}<script>\x1b[2J\n\\input{x}^~&#"])
def test_names_stay_text(name):
    theta, time, scale = sympy.Symbol(name), sympy.Symbol(f"{name} x"), sympy.Symbol(f"{name} t")
    formula = log(theta * scale) - theta * scale * time
    model = ml.Model.from_sympy(formula, {name: POSITIVE}, response=time.name, support=POSITIVE)
    derivation = model.derivation(seconds=60)
    assert derivation.information == Matrix([1 / theta**2])
    assert repr(derivation).replace("\n", "").isprintable()
    latex = derivation.latex()
    assert set(re.findall(r"\\([a-z]+)", latex)) <= {
        *("begin", "end", "text", "quad", "ell", "log", "left", "right", "frac", "partial", "mathcal"),
        *("sum", "widehat", "backslash"),
    }
    unescaped = re.sub(r"\\.|^& ", "", latex, flags=re.MULTILINE)
    assert not re.search(r"[%$#&<>~\x1b]", unescaped)
    assert unescaped.count("{") == unescaped.count("}")


@pytest.mark.parametrize(
    ("density", "support"),
    [
        ("exp(-abs(x - m)) / (2 - exp(m - 100) - exp(-100 - m))", ml.interval(-100, 100)),
        ("exp(-(x - m)^2 / 2) / sqrt(2 * pi) if x < 100 else 1 - Phi(100 - m)", ml.interval(-np.inf, 100)),
    ],
)
def test_a_distant_limit_is_not_overlooked(density, support):
    """Far from the limit, a wrong information would be right to rounding."""
    domain = support if "abs" in density else ml.real()
    information = ml.Model.from_density(density, {"m": domain}, support=support).derivation(1).information
    assert information is None


def test_an_index_that_was_declared_positive_keeps_its_first_entry():
    y, g = sympy.symbols("y g", positive=True)
    means = sympy.IndexedBase("means")
    score = ml.Model.from_sympy(-((y - means[g]) ** 2) / 2, {means: ml.real(2)}).derivation().score
    assert list(score.subs(sympy.Symbol("g"), 0)) == [y - means[0], 0]


def test_the_time_limit_is_not_swallowed_by_a_hook_for_garbage():
    stopped = threading.Event()

    def work():
        try:
            while True:
                watched = {0}
                reference = weakref.ref(watched, lambda _: None)
                time.sleep(0.02)
                del watched  # the hook is the first Python call after the limit
                sympy.Symbol(str(reference))
        finally:
            stopped.set()

    with pytest.raises(TimeoutError):
        within(0.01, work)
    assert stopped.wait(5)
