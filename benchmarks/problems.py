"""The small problems that every tool solves. Only NumPy is imported, so that a peer's process stays light."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Problem:
    title: str
    truth: np.ndarray
    n: int
    sampler: Callable
    positive: tuple[int, ...] = ()  # positions in `truth`
    unit: tuple[int, ...] = ()
    design: np.ndarray | None = None
    guess: Callable | None = None  # a start from moments, for a fit that is not told the truth

    def draw(self, random, count, n=None):
        return self.sampler(random, self.truth, (count, n or self.n))

    @property
    def bounds(self):
        ends = dict.fromkeys(self.positive, (1e-9, None)) | dict.fromkeys(self.unit, (1e-9, 1 - 1e-9))
        return [ends.get(position, (None, None)) for position in range(len(self.truth))]


def design(random, rows, columns):
    return np.column_stack([np.ones(rows), random.normal(size=(rows, columns - 1))])


LOGISTIC_DESIGN = design(np.random.default_rng(0), 500, 10)
COUNT_DESIGN = design(np.random.default_rng(0), 200, 4)
MARIA_DAYS, MARIA_AFTER = np.array([19.0, 42.0]), np.array([0.0, 1.0])
MARIA_DESIGN = np.column_stack([MARIA_DAYS, MARIA_DAYS * MARIA_AFTER])


def draw_mixture(random, p, shape):
    first, z = random.random(shape) < p[0], random.standard_normal(shape)
    return np.where(first, p[1] + p[3] * z, p[2] + p[4] * z)


def draw_logistic(random, p, shape):
    return (random.random(shape) < 1 / (1 + np.exp(-LOGISTIC_DESIGN @ p))).astype(float)


def draw_gev(random, p, shape):
    return p[0] + p[1] * np.expm1(-p[2] * np.log(random.standard_exponential(shape))) / p[2]


def draw_counts(random, p, shape):
    chance = p[-1] / (p[-1] + np.exp(COUNT_DESIGN @ p[:-1]))
    return random.negative_binomial(p[-1], chance, shape).astype(float)


def guess_beta(x):
    mean = x.mean()
    return np.array([mean, 1 - mean]) * (mean * (1 - mean) / x.var() - 1)


def guess_weibull(x):
    mean = x.mean()
    return np.array([mean / 0.9, (x.std() / mean) ** -1.086])


def guess_gev(x):
    scale = 0.78 * x.std()
    return np.array([x.mean() - 0.577 * scale, scale, 0.05])


PROBLEMS = {
    "beta": Problem(
        "Beta(2.5, 3.8)",
        np.array([2.5, 3.8]),
        200,
        lambda random, p, shape: random.beta(*p, shape),
        positive=(0, 1),
        guess=guess_beta,
    ),
    "weibull": Problem(
        "Weibull(1.7, 3)",
        np.array([3.0, 1.7]),
        100,
        lambda random, p, shape: p[0] * random.weibull(p[1], shape),
        positive=(0, 1),
        guess=guess_weibull,
    ),
    "mixture": Problem(
        "Old Faithful mixture",
        np.array([0.3609, 54.61, 80.09, 5.871, 5.868]),
        272,
        draw_mixture,
        positive=(3, 4),
        unit=(0,),
    ),
    "logistic": Problem(
        "Logistic, p = 10", np.linspace(-0.5, 0.5, 10), 500, draw_logistic, design=LOGISTIC_DESIGN
    ),
    "student_t": Problem(
        "Student t, 4 df",
        np.array([1.0, 2.0, 4.0]),
        100,
        lambda random, p, shape: p[0] + p[1] * random.standard_t(p[2], shape),
        positive=(1, 2),
        guess=lambda x: np.array([x.mean(), 0.8 * x.std(), 6]),
    ),
    "gev": Problem(
        "GEV, shape 0.1", np.array([10.0, 2.0, 0.1]), 50, draw_gev, positive=(1,), guess=guess_gev
    ),
    "negative_binomial": Problem(
        "Negative binomial, p = 4",
        np.array([1.0, 0.4, -0.3, 0.2, 2.0]),
        200,
        draw_counts,
        positive=(4,),
        design=COUNT_DESIGN,
    ),
    "maria": Problem(
        "Maria Poisson",
        np.array([83.26, 19.57]),
        2,
        lambda random, p, shape: random.poisson(MARIA_DESIGN @ p, shape).astype(float),
        design=MARIA_DESIGN,
    ),
}
