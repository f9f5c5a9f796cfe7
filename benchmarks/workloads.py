"""The four coverage workloads, written for mlejax as a user would write them: a density and no sampler."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax.scipy import stats

import mlejax as ml


@dataclass(frozen=True)
class Workload:
    title: str
    model: ml.Model
    truth: dict[str, object]
    n: int
    covariates: dict[str, np.ndarray] | None = None

    @property
    def true_vector(self) -> np.ndarray:
        return np.hstack([self.truth[name] for name in self.model.params])

    def study(self, replicates: int, **options: object) -> ml.CoverageStudy:
        return ml.coverage(
            self.model, self.truth, n=self.n, data=self.covariates, replicates=replicates, **options
        )


def beta(x, a, b):
    return stats.beta.logpdf(x, a, b)


def weibull(x, shape, scale):
    return jnp.log(shape / scale) + (shape - 1) * jnp.log(x / scale) - (x / scale) ** shape


def geyser(waiting, w, mu, sigma):
    return jnp.logaddexp(
        jnp.log(w) + stats.norm.logpdf(waiting, mu[0], sigma[0]),
        jnp.log1p(-w) + stats.norm.logpdf(waiting, mu[1], sigma[1]),
    )


def logistic(y, X, coefficients):
    eta = X @ coefficients
    return y * eta - jnp.logaddexp(0, eta)


DESIGN = np.column_stack([np.ones(500), np.random.default_rng(0).normal(size=(500, 9))])

WORKLOADS = {
    "beta": Workload(
        "Beta(2.5, 3.8), n = 200",
        ml.Model(beta, {"a": ml.positive(), "b": ml.positive()}, support=ml.unit()),
        {"a": 2.5, "b": 3.8},
        200,
    ),
    "weibull": Workload(
        "Weibull(1.7, 3), n = 100",
        ml.Model(weibull, {"shape": ml.positive(), "scale": ml.positive()}, support=ml.positive()),
        {"shape": 1.7, "scale": 3.0},
        100,
    ),
    "mixture": Workload(
        "Old Faithful mixture, n = 272",
        ml.Model(geyser, {"w": ml.unit(), "mu": ml.ordered(2), "sigma": ml.positive(2)}, support=ml.real()),
        {"w": 0.3609, "mu": [54.61, 80.09], "sigma": [5.871, 5.868]},
        272,
    ),
    "logistic": Workload(
        "Logistic, n = 500, p = 10",
        ml.Model(logistic, {"coefficients": ml.real(10)}, support=ml.integers(0, 1)),
        {"coefficients": np.linspace(-0.5, 0.5, 10)},
        500,
        {"X": DESIGN},
    ),
}
