"""The problems as a user of mlejax writes them: as a density with no sampler, and as a family or formula."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import jax.numpy as jnp
import numpy as np
from comparison import Answers, Timing
from jax.scipy import stats
from jax.scipy.special import gammaln
from problems import COUNT_DESIGN, LOGISTIC_DESIGN, MARIA_AFTER, MARIA_DAYS, PROBLEMS

import mlejax as ml
from mlejax import families


@dataclass(frozen=True)
class Workload:
    name: str
    declared: ml.Model | Callable  # a function, where making it would import more than other workloads need
    truth: dict[str, object]
    covariates: dict[str, np.ndarray] | None = None
    response: str | None = None  # its column, where a formula names it
    as_problem: Callable | None = None  # the problem's parameters, where the model has others

    @cached_property
    def model(self):
        return self.declared if isinstance(self.declared, ml.Model) else self.declared()

    @property
    def n(self):
        return PROBLEMS[self.name].n

    @property
    def title(self):
        return f"{PROBLEMS[self.name].title}, n = {self.n}"

    def study(self, replicates, **options):
        return ml.coverage(
            self.model, self.truth, n=self.n, data=self.covariates, replicates=replicates, **options
        )

    def fit(self, response, **options):
        """With its standard errors, however lazily they are found."""
        data = {self.response or self.model.response: response, **(self.covariates or {})}
        fit = ml.fit(self.model, data, **options)
        assert fit.se is not None
        return fit

    def answers(self, fits, with_limits=False):
        return answers(fits, self.as_problem, with_limits)


def answers(fits, as_problem=None, with_limits=False):
    """In the peers' parameters. A fit that is not `ok` has nothing to compare, and gives NaN."""
    rows = []
    for fit in fits:
        if as_problem:
            derived = fit.derive(as_problem)
            row = [derived.value, derived.se]
        else:
            row = fit.to_frame()[["estimate", "se"]].to_numpy().T
        if with_limits and as_problem:
            row = [*row, *np.transpose(derived.confint())]
        elif with_limits:
            row = [*row, *np.vstack(list(fit.confint().values())).T]
        rows.append(np.where(fit.status == "ok", row, np.nan))
    return Answers(*np.stack(rows, axis=1))


def time_study(workload, replicates, methods=("wald",), clock=time.perf_counter):
    """The whole call counts: building the sampler, checking the starts, and the summary."""

    def run(count, seed):
        started, clock_started = time.perf_counter(), clock()
        failed = workload.study(count, methods=methods, seed=seed).to_frame().failed.max()
        return time.perf_counter() - started, clock() - clock_started, failed

    first, *_ = run(replicates // 10, seed=0)
    wall, seconds, failed = run(replicates, seed=1)
    note = f"{failed:.2%} gave no interval" if failed >= 1e-4 else ""
    return Timing(seconds / replicates, max(0.0, first - wall / 10), note=note)


def replicates_per_second(name, replicates, methods=("wald",)):
    return 1 / time_study(WORKLOADS[name], replicates, methods).seconds


def print_study(form, name, replicates):
    print(FORMS[form][name].study(replicates, seed=1))


def beta(x, a, b):
    return stats.beta.logpdf(x, a, b)


def weibull(x, scale, shape):
    return jnp.log(shape / scale) + (shape - 1) * jnp.log(x / scale) - (x / scale) ** shape


def geyser(waiting, w, mu, sigma):
    return jnp.logaddexp(
        jnp.log(w) + stats.norm.logpdf(waiting, mu[0], sigma[0]),
        jnp.log1p(-w) + stats.norm.logpdf(waiting, mu[1], sigma[1]),
    )


def logistic(y, X, coefficients):
    eta = X @ coefficients
    return y * eta - jnp.logaddexp(0, eta)


def student_t(x, loc, scale, df):
    return stats.t.logpdf(x, df, loc, scale)


def gev(x, loc, scale, shape):
    t = 1 + shape * (x - loc) / scale
    return jnp.where(t > 0, -jnp.log(scale) - (1 + 1 / shape) * jnp.log(t) - t ** (-1 / shape), -jnp.inf)


def negative_binomial(y, X, coefficients, size):
    mean = jnp.exp(X @ coefficients)
    ways = gammaln(y + size) - gammaln(size) - gammaln(y + 1)
    return ways + size * jnp.log(size / (size + mean)) + y * jnp.log(mean / (size + mean))


def maria(deaths, days, after, rate, mu):
    return stats.poisson.logpmf(deaths, days * (rate + mu * after))


def named_columns(design):
    return {f"x{i}": design[:, i] for i in range(1, design.shape[1])}


def formula(response, design):
    return f"{response} ~ {' + '.join(named_columns(design))}"


def truth(name, *keys):
    return dict(zip(keys, PROBLEMS[name].truth, strict=True))


def by_name(*workloads):
    return {workload.name: workload for workload in workloads}


real, positive = ml.real(), ml.positive()
shapes, geysers, slopes, counts = (
    PROBLEMS[name].truth for name in ("beta", "mixture", "logistic", "negative_binomial")
)
storm = {"days": MARIA_DAYS, "after": MARIA_AFTER}

WORKLOADS = by_name(
    Workload("beta", ml.Model(beta, {"a": positive, "b": positive}, support=ml.unit()), truth("beta", *"ab")),
    Workload(
        "weibull",
        ml.Model(weibull, {"scale": positive, "shape": positive}, support=positive),
        truth("weibull", "scale", "shape"),
    ),
    Workload(
        "mixture",
        ml.Model(geyser, {"w": ml.unit(), "mu": ml.ordered(2), "sigma": ml.positive(2)}, support=real),
        {"w": geysers[0], "mu": geysers[1:3], "sigma": geysers[3:]},
    ),
    Workload(
        "logistic",
        ml.Model(logistic, {"coefficients": ml.real(10)}, support=ml.integers(0, 1)),
        {"coefficients": slopes},
        {"X": LOGISTIC_DESIGN},
    ),
    Workload(
        "student_t",
        ml.Model(student_t, {"loc": real, "scale": positive, "df": positive}, support=real),
        truth("student_t", "loc", "scale", "df"),
    ),
    Workload(
        "gev",
        ml.Model(gev, {"loc": real, "scale": positive, "shape": real}, support=real),
        truth("gev", "loc", "scale", "shape"),
    ),
    Workload(
        "negative_binomial",
        ml.Model(negative_binomial, {"coefficients": ml.real(4), "size": positive}, support=ml.integers()),
        {"coefficients": counts[:-1], "size": counts[-1]},
        {"X": COUNT_DESIGN},
    ),
    Workload(
        "maria",
        ml.Model(maria, {"rate": positive, "mu": real}, support=ml.integers()),
        truth("maria", "rate", "mu"),
        storm,
    ),
)

FAMILIES = by_name(
    Workload(
        "beta",
        families.beta,
        {"mean": shapes[0] / shapes.sum(), "precision": shapes.sum()},
        as_problem=lambda p: jnp.array([p["mean"], 1 - p["mean"]]) * p["precision"],
    ),
    Workload("weibull", families.weibull, WORKLOADS["weibull"].truth),
    Workload(
        "mixture",
        ml.mixture(families.normal, families.normal),
        truth("mixture", "weights", "mean_1", "mean_2", "sd_1", "sd_2")
        | {"weights": [geysers[0], 1 - geysers[0]]},
        as_problem=lambda p: jnp.array([p["weights"][0], p["mean_1"], p["mean_2"], p["sd_1"], p["sd_2"]]),
    ),
    Workload(
        "logistic",
        lambda: ml.regression(families.bernoulli, formula("y", LOGISTIC_DESIGN)),
        {"p": slopes},
        named_columns(LOGISTIC_DESIGN),
        response="y",
    ),
    Workload("student_t", families.student_t, WORKLOADS["student_t"].truth),
    Workload("gev", families.gev, WORKLOADS["gev"].truth),
    Workload(
        "negative_binomial",
        lambda: ml.regression(families.negative_binomial, formula("y", COUNT_DESIGN)),
        {"mean": counts[:-1], "size": counts[-1]},
        named_columns(COUNT_DESIGN),
        response="y",
    ),
    Workload(
        "maria",
        lambda: ml.regression(families.poisson, "deaths ~ 0 + days + days:after", links="identity"),
        {"mean": PROBLEMS["maria"].truth},
        storm,
        response="deaths",
    ),
)

FORMS = {"density": WORKLOADS, "family": FAMILIES}
