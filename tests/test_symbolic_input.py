"""How formulas are read: text, assumptions and random variables, and what is refused."""

import numpy as np
import pytest
import sympy as sp
from scipy import special, stats
from sympy import stats as rv

import mlejax as ml

x, a, b = sp.symbols("x a b")
s, t = sp.symbols("s t", positive=True)


def value(formula, **values):
    return float(ml.Model.from_sympy(formula, list(values)).logpdf(**values))


@pytest.mark.parametrize(
    ("text", "values", "expected"),
    [
        ("beta * gamma - log(gamma(gamma))", {"beta": 2, "gamma": 4}, 8 - np.log(6)),
        ("lambda + S * N + E^I + e", {"lambda": 1, "S": 2, "N": 3, "E": 2, "I": 3, "e": 5}, 20),
        ("-a^2 + 2^a^2 + 2 * a^-1", {"a": 2}, 13),
        ("a / 2 / a - a - 1 - a", {"a": 3}, -6.5),
        ("1e-3 * a + 2.5e2 + 1/3", {"a": 1000}, 251 + 1 / 3),
        ("`dose (mg)` * yield + v0_", {"dose (mg)": 2, "yield": 3, "v0_": 1}, 7),
        ("\N{MICRO SIGN} \N{MINUS SIGN}\n  π", {"\N{MICRO SIGN}": 4}, 4 - np.pi),
        ("(1 < a <= 2) + (a == 3 or not a > 1) + (10 if (a > 0) & (a != 1) else 20)", {"a": 2}, 11),
        ("Phi(a) + lgamma(a) + choose(a + 3, 2) + max(a, 1, 3)", {"a": 2}, special.ndtr(2) + 13),
        ("lowergamma(9, a)", {"a": 1e-3}, special.gammainc(9, 1e-3) * 40320),
        ("log(factorial(1000) * a)", {"a": 1}, special.gammaln(1001)),
        ("log(a * 10^400)", {"a": 1}, 400 * np.log(10)),
        ("log((a - 3)^2) + (-1)^a", {"a": 1}, np.log(4) - 1),
        ("+".join(["a"] * 2000), {"a": 1}, 2000),
    ],
    ids=lambda text: ascii(text)[:30],
)
def test_text_means_what_it_would_in_a_book(text, values, expected):
    assert value(text, **values) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a + " * 2000 + "a", "8,001 characters, and the limit is 5,000"),
        ("exp(" * 41 + "a" + ")" * 41, "nested more than 40 deep"),
        ("(" * 2000 + "a" + ")" * 2000, "nested more than 40 deep"),
        ("-" * 4000 + "a", "nested more than 40 deep"),
        ("a^a^a^a^a", "tower of more than 3 powers"),
        ("a * 9^9^9", "beyond 1e±10000"),
        ("((2 * a)^9999)^9999", "beyond 1e±10000"),
        ("a * exp(exp(exp(99)))", "beyond 1e±10000"),
        ("a * factorial(10^9)", "beyond 1e±10000"),
        ("Sum(Sum(a[j] * a[k], (j, 0, 99)), (k, 0, 99))", "more than 2,000 terms"),
        ("2 a", r"cannot be read at the end of '2 a'.*with \*"),
        ("a * k!", "factorial"),
        ("a²", "superscript"),
        ("a(1 + x)", r"calls 'a'.*put \* after it"),
        ("a * logg(x)", "Did you mean 'log'"),
        ("betainc(a, 2, x)", "betainc takes 4 arguments"),
        ("a # comment", "character '#'"),
        ("a\x1b[0m", r"character '\\x1b'"),
        ("a.real", "not arithmetic"),
        ("a * (x > 0 & x < 1)", "a condition is needed"),
        ("a + 1 / 0", "not a real number"),
        ("", "cannot be read"),
    ],
    ids=lambda text: ascii(text)[:30],
)
def test_text_that_is_refused(text, message):
    with pytest.raises(ml.ModelError, match=message):
        ml.Model.from_sympy(text, ["a"])


def test_a_dummy_index_is_not_the_symbol_of_its_name():
    index = sp.Dummy("a")
    assert value(sp.Sum(index * a, (index, 1, 3)), a=10) == 60


def test_text_is_never_executed(tmp_path):
    with pytest.raises(ml.ModelError):
        ml.Model.from_sympy(f"__import__('os').mkdir({str(tmp_path / 'made')!r}) + a", ["a"])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "params", "options", "message"),
    [
        (sp.zeta(a) + sp.LambertW(x), [a], {}, "'LambertW' and 'zeta', which mlejax cannot compile"),
        (sp.Function("f")(a), [a], {}, "'f'"),
        (sp.besseli(2, a), [a], {}, "besseli of an order other than 0 or 1"),
        (sp.I * a, [a], {}, "I, which is not a real number"),
        (a * rv.Normal("z", 0, 1), [a], {}, "'RandomSymbol'"),
        (lambda x, a: a, [a], {}, "not a function. For a JAX function"),
        (s * x, ["S"], {}, "'S' is not in the formula.*Did you mean 's'"),
        ("Sum(a * x[i], (i, 2, n))", ["a"], {}, "takes them all, from 1 to n, not from 2 to n"),
        ("Sum(a * x[i], (i, 1, r))", ["a"], {}, "takes them all"),
        ("exp[-a * x]", ["a"], {}, "round brackets"),
        ("a * X[1 / 2]", ["a"], {}, "must be a whole number"),
        (a * x, [a, "a"], {}, "names 'a' twice"),
        (sp.Dummy("m") * sp.Dummy("m"), ["m"], {}, "two symbols named m"),
        ("-(t - a - x)^2", ["a"], {"support": ml.real()}, "which of 't' and 'x' is random"),
        ("pi * x", ["pi"], {}, "pi is a constant: rename it"),
        (a * x, None, {}, "params must list"),
        (sp.Symbol("n", integer=True) * x, ["n"], {}, "must be continuous"),
        ("a * u * v", ["a"], {"support": ml.real()}, "which of 'u' and 'v' is random"),
        ("a * u", ["a"], {"response": "x"}, "not among the formula's data"),
        ("a[1] + a[2]", ["a"], {}, "count from 0"),
        ("a[0] + a[2]", {"a": ml.real(2)}, {}, r"a\[2\], which ml.real\(2\) lacks"),
        ("a * x", {"a": ml.real(2)}, {}, "Each axis needs one index"),
        ("a[g]", ["a"], {}, "length of a is not known"),
        ("a * x[i] * x[i - 1]", ["a"], {}, "lagged"),
        ("n * log(a) - a * Sum(x[i], (i, 1, n))", ["a"], {}, "formula for one observation"),
        ("Integral(a - t, (t, 0, x))", ["a"], {}, "terms must be positive"),
        (rv.Normal("v", [a, 0], [[1, 0], [0, 1]]), [a], {}, "not one plain random number"),
        (rv.Binomial("k", 3, a, succ=2), [a], {}, "succ and fail"),
    ],
)
def test_a_formula_that_is_refused(formula, params, options, message):
    with pytest.raises(ml.ModelError, match=message):
        ml.Model.from_sympy(formula, params, **options)


def test_domains_follow_assumptions_unless_they_are_given():
    k, c = sp.Symbol("k", integer=True, positive=True), sp.Symbol("c", negative=True)
    w = sp.IndexedBase("w", positive=True)
    model = ml.Model.from_sympy(
        k * (a + s + t + c + w[0] * w[2]), {a: None, "s": None, t: ml.unit(), c: None, w: None}
    )
    domains = [ml.real(), ml.positive(), ml.unit(), ml.interval(-np.inf, 0), ml.positive(3)]
    assert dict(model.params) == dict(zip("astcw", domains, strict=True))
    assert (model.response, model.support) == ("k", ml.integers(1))
    # Drawn as a continuous number, this count would pass the check of its integral.
    assert ml.Model.from_sympy(t * sp.log(s) - s - sp.loggamma(t + 1), [s]).support is None


@pytest.mark.parametrize(
    ("formula", "data", "message"),
    [
        (
            -((x - a * sp.sqrt(t**2)) ** 2),
            {"x": [1, 2], "t": [1, -1]},
            "-1 in row 1.*symbol t put it in ml.positive",
        ),
        ("-(x - b[g] - a)^2", {"x": [1, 2], "g": [0, 0.5]}, "0.5 in row 1"),
        ("-(x - b[g] - a)^2", {"x": [1, 2], "g": [1, 2]}, "entry 2 of an axis of length 2"),
        ("-(x - b[g - 1] - a)^2", {"x": [1, 2], "g": [0, 1]}, "an entry before the first"),
        ("-(x - a * X[j])^2", {"x": [1, 2], "X": [3, 4], "j": [1, 0]}, r"the column X has the shape \(2,\)"),
        (-((t - a) ** 2), {"t": [1, 0]}, "0 in row 1.*Declare it nonnegative"),
        ("-(x - a * X[1])^2", {"x": [1, 2], "X": [3, 4]}, r"the column X has the shape \(2,\)"),
        ("-(x - a * X[2])^2", {"x": [1, 2], "X": np.eye(2)}, r"the column X has the shape \(2, 2\)"),
    ],
)
def test_data_that_the_formula_cannot_mean_are_refused(formula, data, message):
    params = {"a": ml.real()} | ({"b": ml.real(2)} if "g" in data else {})
    with pytest.raises(ValueError, match=message):
        ml.Likelihood(ml.Model.from_sympy(formula, params), data)


@pytest.mark.parametrize(
    ("variable", "support", "law"),
    [
        (rv.Gamma("x", s, t), ml.positive(), stats.gamma(2, scale=0.3)),
        (rv.Weibull("x", s, t), ml.positive(), stats.weibull_min(0.3, scale=2)),
        (rv.Normal("x", t, s), ml.real(), stats.norm(0.3, 2)),
        (rv.Uniform("x", t, s), ml.positive(), stats.uniform(0.3, 1.7)),
        (rv.Levy("x", s, t), ml.positive(), stats.levy(2, 0.3)),
        (rv.Geometric("x", t), ml.integers(1), stats.geom(0.3)),
        (rv.NegativeBinomial("x", s, t), ml.integers(), stats.nbinom(2, 0.3)),
        (rv.Binomial("x", 5, t), ml.integers(0, 5), stats.binom(5, 0.3)),
        (rv.Bernoulli("x", t), ml.integers(0, 1), stats.bernoulli(0.3)),
        (
            rv.FiniteRV("x", {1: t, 3: 1 - t}),
            ml.integers(1, 3),
            stats.rv_discrete(values=([1, 3], [0.3, 0.7])),
        ),
        (rv.ContinuousRV(x, s * sp.exp(-s * x), sp.Interval(0, sp.oo)), ml.positive(), stats.expon(0, 0.5)),
    ],
)
def test_a_random_variable_brings_its_density_and_support(variable, support, law):
    model, points = ml.Model.from_sympy(variable), np.array([1.0, 3.0])
    assert model.support == support
    points = points[support.contains(points)]
    expected = getattr(law, "logpmf" if "integers" in repr(support) else "logpdf")(points)
    np.testing.assert_allclose(model.logpdf(x=points, s=2, t=0.3), expected, rtol=1e-12)


def test_a_jax_function_has_no_derivation():
    with pytest.raises(ml.ModelError, match="no derivation"):
        ml.Model(lambda x, a: -a * x, {"a": ml.real()}).derivation()
