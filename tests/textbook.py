"""Densities as textbooks print them, each at an ordinary point and at extreme ones."""

from typing import NamedTuple

from sympy import (
    Abs,
    Eq,
    Heaviside,
    Max,
    Min,
    Piecewise,
    besseli,
    beta,
    betainc_regularized,
    binomial,
    cos,
    cosh,
    erf,
    erfc,
    exp,
    factorial,
    gamma,
    log,
    lowergamma,
    pi,
    sqrt,
    symbols,
    uppergamma,
)

import mlejax as ml

x, a, b, c = symbols("x a b c")
REAL, POSITIVE, UNIT, COUNTS = ml.real(), ml.positive(), ml.unit(), ml.integers()


class Case(NamedTuple):
    density: object
    support: object
    domains: list  # of a, b and c
    points: list  # x, then the parameters
    digits: int = 90  # that mpmath needs, for the cancellation in the formula as it is written


def phi(z):
    return exp(-(z**2) / 2) / sqrt(2 * pi)


def Phi(z):
    return (1 + erf(z / sqrt(2))) / 2


z = (x - a) / b
LOCATION_SCALE, SHAPES = [REAL, POSITIVE], [POSITIVE, POSITIVE]
POISSON = a**x * exp(-a) / factorial(x)
LOGISTIC = exp(a + b) / (1 + exp(a + b))

CASES = {
    "normal": Case(phi(z) / b, REAL, LOCATION_SCALE, [(1, 0.5, 2), (1e8 + 90, 1e8, 1), (0, 3, 1e-9)]),
    "lognormal": Case(
        phi((log(x) - a) / b) / (b * x), POSITIVE, LOCATION_SCALE, [(2, 0.5, 1), (1e-200, 3, 0.1)]
    ),
    "gamma": Case(
        x ** (a - 1) * exp(-x / b) / (gamma(a) * b**a),
        POSITIVE,
        SHAPES,
        [(2, 3, 1.5), (900, 1000, 1), (1e-300, 1e-3, 1e9)],
    ),
    "inverse gamma": Case(
        b**a / gamma(a) * x ** (-a - 1) * exp(-b / x), POSITIVE, SHAPES, [(2, 3, 1.5), (1e-4, 500, 20)]
    ),
    "beta": Case(
        x ** (a - 1) * (1 - x) ** (b - 1) / beta(a, b),
        UNIT,
        SHAPES,
        [(0.3, 3, 3), (0.5, 2000, 3000), (1e-12, 2, 1e12)],
    ),
    "kumaraswamy": Case(
        a * b * x ** (a - 1) * (1 - x**a) ** (b - 1),
        UNIT,
        SHAPES,
        [(0.3, 2, 5), (1e-3, 200, 1e6), (0.5, 1e-9, 3)],
    ),
    "weibull": Case(
        a / b * (x / b) ** (a - 1) * exp(-((x / b) ** a)),
        POSITIVE,
        SHAPES,
        [(2, 1.7, 3), (9e8, 400, 1e9), (50, 3, 1)],
    ),
    "student t": Case(
        gamma((c + 1) / 2) / (sqrt(c * pi) * gamma(c / 2) * b) * (1 + z**2 / c) ** (-(c + 1) / 2),
        REAL,
        [REAL, POSITIVE, POSITIVE],
        [(1, 0, 2, 4), (1e9, 0, 1, 400), (1, 0, 1, 1e9)],
    ),
    "f": Case(
        sqrt((a * x) ** a * b**b / (a * x + b) ** (a + b)) / (x * beta(a / 2, b / 2)),
        POSITIVE,
        SHAPES,
        [(1.5, 3, 7), (1.1, 900, 2000)],
    ),
    "cauchy": Case(1 / (pi * b * (1 + z**2)), REAL, LOCATION_SCALE, [(1, 0.5, 2), (1e30, 0, 1e-9)]),
    "laplace": Case(exp(-Abs(x - a) / b) / (2 * b), REAL, LOCATION_SCALE, [(1, 0.5, 2), (-1e4, 0, 1)]),
    "logistic": Case(
        exp(-z) / (b * (1 + exp(-z)) ** 2), REAL, LOCATION_SCALE, [(0.5, 0.5, 2), (-900, 0, 1), (900, 0, 1)]
    ),
    "hyperbolic secant": Case(1 / (2 * b * cosh(pi * z / 2)), REAL, LOCATION_SCALE, [(1, 1, 2), (900, 0, 1)]),
    "gumbel": Case(exp(-z - exp(-z)) / b, REAL, LOCATION_SCALE, [(1, 0.5, 2), (-30, 0, 1), (900, 0, 1)]),
    "generalised pareto": Case(
        Max(0, 1 + a * x / b) ** (-1 / a - 1) / b, POSITIVE, LOCATION_SCALE, [(1, -0.3, 2), (1e9, 0.01, 1)]
    ),
    "pareto": Case(
        Heaviside(x - b) * a * b**a / x ** (a + 1), POSITIVE, SHAPES, [(3, 2, 1), (2e9, 300, 1e9)]
    ),
    "triangular": Case(
        Min(2 * x / a, 2 * (1 - x) / (1 - a)), UNIT, [UNIT], [(0.2, 0.4), (0.9, 0.4), (1e-200, 0.5)]
    ),
    "split normal": Case(
        2 / (b + c) * Piecewise((phi(z), x < a), (phi((x - a) / c), True)),
        REAL,
        [REAL, POSITIVE, POSITIVE],
        [(0, 1, 2, 3), (500, 1, 2, 3)],
    ),
    "inverse gaussian": Case(
        sqrt(b / (2 * pi * x**3)) * exp(-b * (x - a) ** 2 / (2 * a**2 * x)),
        POSITIVE,
        SHAPES,
        [(1, 2, 3), (1e-6, 2, 3)],
    ),
    "skew normal": Case(
        2 / b * phi(z) * Phi(c * z),
        REAL,
        [REAL, POSITIVE, REAL],
        [(1, 0.5, 2, 0), (-10, 0, 1, 4), (-3, 0, 1, 4)],
        450,
    ),
    "truncated normal": Case(
        phi(z) / b / (Phi((2 - a) / b) - Phi(-a / b)),
        ml.interval(0, 2),
        LOCATION_SCALE,
        [(1, 0.5, 2), (0.01, -40, 1), (1.99, 42, 1)],
        450,
    ),
    "exponentially modified normal": Case(
        c / 2 * exp(c / 2 * (2 * a + c * b**2 - 2 * x)) * erfc((a + c * b**2 - x) / (sqrt(2) * b)),
        REAL,
        [REAL, POSITIVE, POSITIVE],
        [(1, 0.5, 2, 1), (-38, 0, 1, 2), (900, 0, 1, 2)],
        450,
    ),
    "von mises": Case(
        exp(b * cos(x - a)) / (2 * pi * besseli(0, b)),
        REAL,
        LOCATION_SCALE,
        [(1, 0.5, 2), (1, 0.5, 1e-8), (1, 0.5, 31), (1e-3, 0, 1e6)],
    ),
    "noncentral chi-square on 4 df": Case(
        exp(-(x + a) / 2) * sqrt(x / a) * besseli(1, sqrt(a * x)) / 2,
        POSITIVE,
        [POSITIVE],
        [(3, 2), (0.5, 1), (4000, 4100)],
    ),
    "truncated gamma": Case(
        b**a * x ** (a - 1) * exp(-b * x) / lowergamma(a, 5 * b),
        ml.interval(0, 5),
        SHAPES,
        [(2, 3, 1.5), (4.9, 400, 1)],
    ),
    "gamma survival": Case(uppergamma(a, x / b) / gamma(a), POSITIVE, SHAPES, [(2, 3, 1.5), (900, 2.5, 1)]),
    "beta survival": Case(betainc_regularized(a, b, x, 1), UNIT, SHAPES, [(0.3, 2, 5), (0.9, 3, 400)], 500),
    "poisson": Case(POISSON, COUNTS, [POSITIVE], [(3, 2.5), (0, 900), (10_000, 9_900), (400, 1e-9)]),
    "zero-truncated poisson": Case(
        a**x / ((exp(a) - 1) * factorial(x)), ml.integers(1), [POSITIVE], [(3, 2.5), (900, 1000), (2, 1e-12)]
    ),
    "zero-inflated poisson": Case(
        Piecewise((b, Eq(x, 0)), (0, True)) + (1 - b) * POISSON,
        COUNTS,
        [POSITIVE, UNIT],
        [(0, 2.5, 0.3), (0, 900, 0.3), (1, 900, 0.3)],
    ),
    "binomial": Case(
        binomial(147_000_000, x) * a**x * (1 - a) ** (147_000_000 - x),
        COUNTS,
        [UNIT],
        [(4319, 3e-5), (0, 1e-12)],
    ),
    "negative binomial": Case(
        gamma(x + b) / (gamma(b) * factorial(x)) * (b / (b + a)) ** b * (1 - b / (b + a)) ** x,
        COUNTS,
        SHAPES,
        [(3, 2.5, 1.5), (900, 800, 300), (3, 2.5, 1e9)],
    ),
    "beta-binomial": Case(
        binomial(500, x) * beta(x + a, 500 - x + b) / beta(a, b),
        COUNTS,
        SHAPES,
        [(30, 2, 5), (200, 4000, 6000)],
    ),
    "bernoulli by its logit": Case(
        LOGISTIC**x * (1 - LOGISTIC) ** (1 - x),
        ml.integers(0, 1),
        [REAL, REAL],
        [(1, 0, 0), (0, 900, 1), (1, -900, 1)],
        500,
    ),
    "normal mixture": Case(
        c * phi(x) + (1 - c) * phi(z) / b, REAL, [REAL, POSITIVE, UNIT], [(1, 3, 2, 0.4), (900, 3, 2, 0.4)]
    ),
}
