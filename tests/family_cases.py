"""Each family in scipy and in mpmath, with the points at which to compare them."""

from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp
import numpy as np
from mpmath import exp, log, mpf, ncdf, npdf, pi, sqrt
from scipy import stats


class Case(NamedTuple):
    scipy: Callable  # from the parameters, as the manual gives it
    exact: Callable  # (x, *parameters) -> the density or probability, the lower tail, the upper tail
    usual: tuple  # parameters, with the number of trials first if there is one
    far: list  # x far into each tail, for those parameters
    limits: tuple = ()  # other points, each (x, *parameters)


def located(standard):
    def exact(x, loc, scale, *shapes):
        density, lower, upper = standard((x - loc) / scale, *shapes)
        return density / scale, lower, upper

    return exact


def logged(exact, convert):
    def of_log(x, *params):
        density, lower, upper = exact(log(x), *convert(*params))
        return density / x, lower, upper

    return of_log


def by_hazard(rate, total):
    return rate * exp(-total), -mp.expm1(-total), exp(-total)


def gamma_tails(a, x):
    return mp.gammainc(a, 0, x, regularized=True), mp.gammainc(a, x, regularized=True)


def beta_tails(a, b, x):
    if x > 0.5:
        return beta_tails(b, a, 1 - x)[::-1]
    lower = mp.betainc(a, b, 0, x, regularized=True)
    return lower, 1 - lower if lower < 1 - mpf(10) ** -20 else mp.betainc(b, a, 0, 1 - x, regularized=True)


normal = located(lambda z: (npdf(z), ncdf(z), ncdf(-z)))
logistic = located(lambda z: (exp(z) / (1 + exp(z)) ** 2, 1 / (1 + exp(-z)), 1 / (1 + exp(z))))


def symmetric(z, density, outer):
    return (density, outer, 1 - outer) if z < 0 else (density, 1 - outer, outer)


@located
def student_t(z, df):
    density = (1 + z**2 / df) ** (-(df + 1) / 2) / sqrt(df) / mp.beta(df / 2, 0.5)
    return symmetric(z, density, beta_tails(df / 2, mpf(0.5), df / (df + z**2))[0] / 2)


def inverse_gaussian(x, mean, shape):
    z, reflected = sqrt(shape / x) * (x / mean - 1), ncdf(-sqrt(shape / x) * (x / mean + 1))
    reflected *= exp(2 * shape / mean)
    return sqrt(shape / x**3) * npdf(z), ncdf(z) + reflected, ncdf(-z) - reflected


def power(z, shape):
    return (1 + shape * z) ** (-1 / shape) if shape else exp(-z)


@located
def gev(z, shape):
    density, upper, lower = by_hazard(power(z, shape) ** (1 + shape), power(z, shape))
    return density, lower, upper


def gpd(x, scale, shape):
    upper = power(x / scale, shape)
    return upper ** (1 + shape) / scale, 1 - upper, upper


def von_mises(x, mean, concentration):
    """By its Fourier series, with the ratios of Bessel functions from their recurrence."""
    ratios = [mpf(0)]
    for k in range(200, 0, -1):
        ratios.append(concentration / (2 * k + concentration * ratios[-1]))
    lower, coefficient = (x + pi) / (2 * pi), 1 / pi
    for k, ratio in enumerate(ratios[:0:-1], 1):
        coefficient *= ratio
        lower += coefficient / k * (mp.sin(k * (x - mean)) + mp.sin(k * (pi + mean)))
    return exp(concentration * mp.cos(x - mean)) / (2 * pi * mp.besseli(0, concentration)), lower, 1 - lower


def beta(x, mean, precision):
    a, b = mean * precision, (1 - mean) * precision
    return x ** (a - 1) * (1 - x) ** (b - 1) / mp.beta(a, b), *beta_tails(a, b, x)


def negative_binomial(x, mean, size):
    p = size / (size + mean)
    return mp.binomial(x + size - 1, x) * p**size * (1 - p) ** x, *beta_tails(size, x + 1, p)


def beta_binomial(x, trials, p, rho):
    """As Polya's urn."""

    def draws(share):
        return np.cumprod([mpf(1), *(share + j * rho / (1 - rho) for j in range(n))])

    x, n = int(x), int(trials)
    masses = [mp.binomial(n, k) for k in range(n + 1)] * draws(p) * draws(1 - p)[::-1] / draws(1)[n]
    return masses[x], mp.fsum(masses[: x + 1]), mp.fsum(masses[x + 1 :])


CASES = {
    "normal": Case(stats.norm, normal, (1.5, 2), [-1e4, -50, 1.5, 25, 1e6]),
    "logistic": Case(stats.logistic, logistic, (1.5, 2), [-1e4, -50, 1.5, 1e4]),
    "laplace": Case(
        stats.laplace,
        located(lambda z: symmetric(z, exp(-abs(z)) / 2, exp(-abs(z)) / 2)),
        (1.5, 2),
        [-1e4, -50, 1e4],
    ),
    "cauchy": Case(stats.cauchy, lambda *point: student_t(*point, mpf(1)), (1.5, 2), [-1e12, 1.5, 1e12]),
    "student_t": Case(
        lambda loc, scale, df: stats.t(df, loc, scale),
        student_t,
        (1.5, 2, 3.5),
        [-1e12, 1.45, 1.5, 1.5 + 1e-9, 1.56, 1e6],
        ((4, 1.5, 2, 0.1), (-7, 1.5, 2, 1e6), (4, 1.5, 2, 1e12)),
    ),
    "exponential": Case(
        lambda scale: stats.expon(0, scale), lambda x, s: by_hazard(1 / s, x / s), (2,), [1e-30, 0.013, 1e4]
    ),
    "gamma": Case(
        lambda scale, shape: stats.gamma(shape, 0, scale),
        lambda x, s, a: ((x / s) ** a * exp(-x / s) / x / mp.gamma(a), *gamma_tails(a, x / s)),
        (2, 3.5),
        [1e-30, 1e4],
        ((0.1, 2, 0.01), (1900, 2, 1000.5)),
    ),
    "weibull": Case(
        lambda scale, shape: stats.weibull_min(shape, 0, scale),
        lambda x, s, a: by_hazard(a / x * (x / s) ** a, (x / s) ** a),
        (2, 3.5),
        [1e-100, 1e4],
    ),
    "lognormal": Case(
        lambda meanlog, sdlog: stats.lognorm(sdlog, 0, np.exp(meanlog)),
        logged(normal, lambda *params: params),
        (1.5, 0.5),
        [1e-30, 1e30],
    ),
    "loglogistic": Case(
        lambda scale, shape: stats.fisk(shape, 0, scale),
        logged(logistic, lambda scale, shape: (log(scale), 1 / shape)),
        (2, 3.5),
        [1e-100, 2, 1e100],
    ),
    "inverse_gaussian": Case(
        lambda mean, shape: stats.invgauss(mean / shape, 0, shape),
        inverse_gaussian,
        (2, 3.5),
        [1e-6, 2, 200, 1e4],
        ((2.01, 2, 1e4), (50, 2, 0.01)),
    ),
    "gumbel": Case(stats.gumbel_r, lambda *point: gev(*point, 0), (1.5, 2), [-30, 1e4]),
    "gev": Case(
        lambda loc, scale, shape: stats.genextreme(-shape, loc, scale),
        gev,
        (1.5, 2, 0.25),
        [-6, 1e12],
        ((4, 1.5, 2, 0), (-3, 1.5, 2, 1e-9), (6.4, 1.5, 2, -0.4)),
    ),
    "gpd": Case(
        lambda scale, shape: stats.genpareto(shape, 0, scale),
        gpd,
        (2, 0.25),
        [1e-12, 1e12],
        ((4, 2, 0), (400, 2, -1e-9), (4.9, 2, -0.4)),
    ),
    "pareto": Case(
        lambda scale, shape: stats.pareto(shape, 0, scale),
        lambda x, s, a: by_hazard(a / x, a * log(x / s)),
        (2, 3.5),
        [2 + 1e-9, 1e100],
    ),
    "von_mises": Case(
        lambda mean, concentration: stats.vonmises(concentration, mean),
        von_mises,
        (0, 2.5),
        [-3.1, 0, 3.1],
        ((-2, 2.5, 0), (0.3, 2.5, 1.5), (-1, 0.5, 40), (2.5, 7, 40), (3, -3, 40)),
    ),
    "beta": Case(
        lambda mean, precision: stats.beta(mean * precision, (1 - mean) * precision),
        beta,
        (0.3, 7),
        [1e-30, 1 - 1e-12],
        ((0.2, 0.3, 0.1), (0.25, 0.3, 1000.5)),
    ),
    "bernoulli": Case(stats.bernoulli, lambda x, p: (1 - p, 1 - p, p), (0.3,), [0], ((0, 1e-12),)),
    "binomial": Case(
        stats.binom,
        lambda x, n, p: (mp.binomial(n, x) * p**x * (1 - p) ** (n - x), *beta_tails(x + 1, n - x, p)[::-1]),
        (40, 0.31),
        [0, 39],
        ((3, 1e9, 2e-9),),
    ),
    "beta_binomial": Case(
        lambda trials, p, rho: stats.betabinom(trials, p * (1 - rho) / rho, (1 - p) * (1 - rho) / rho),
        beta_binomial,
        (40, 0.3, 0.1),
        [0, 39],
        ((4, 25, 0.3, 0), (24, 25, 0.3, 1e-9), (4, 25, 0.3, 0.95)),
    ),
    "poisson": Case(
        stats.poisson,
        lambda x, m: (m**x * exp(-m) / mp.factorial(x), *gamma_tails(x + 1, m)[::-1]),
        (12.5,),
        [0, 1000],
        ((3, 1000), (0, 1e-12)),
    ),
    "negative_binomial": Case(
        lambda mean, size: stats.nbinom(size, size / (size + mean)),
        negative_binomial,
        (12.5, 3.5),
        [0, 1000],
        ((3, 12.5, 0.01), (20, 12.5, 10.5), (20, 12.5, 1e6), (3, 12.5, 1e12)),
    ),
    "geometric": Case(
        lambda mean: stats.geom(1 / (1 + mean), -1),
        lambda x, m: (m**x / (1 + m) ** (x + 1), *by_hazard(1, (x + 1) * mp.log1p(1 / m))[1:]),
        (12.5,),
        [0, 1e5],
        ((3, 1e12), (3, 1e-12)),
    ),
}
