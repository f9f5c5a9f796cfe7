"""Models, data and helpers that several test files share."""

from pathlib import Path

import jax.numpy as jnp
import pandas as pd
import pytest
from jax.scipy import stats
from scipy import optimize
from scipy.stats import chi2

import mlejax as ml

ROOT = Path(__file__).parent.parent


def load(file):
    return pd.read_csv(ROOT / "models" / "data" / file)


def normal(x, mu, sigma):
    return stats.norm.logpdf(x, mu, sigma)


def geyser(waiting, w, mu, sigma):
    return jnp.logaddexp(
        jnp.log(w) + stats.norm.logpdf(waiting, mu[0], sigma[0]),
        jnp.log1p(-w) + stats.norm.logpdf(waiting, mu[1], sigma[1]),
    )


def logistic(y, X, beta):
    eta = X @ beta
    return y * eta - jnp.logaddexp(0, eta)


NORMAL = ml.Model(normal, {"mu": ml.real(), "sigma": ml.positive()}, support=ml.real())
GEYSER = ml.Model(geyser, {"w": ml.unit(), "mu": ml.ordered(2), "sigma": ml.positive(2)}, support=ml.real())
GEYSER_TRUTH = {"w": 0.36, "mu": [54.6, 80.1], "sigma": [5.9, 5.9]}
BETA = ml.Model(
    lambda x, a, b: stats.beta.logpdf(x, a, b), {"a": ml.positive(), "b": ml.positive()}, support=ml.unit()
)
BERNOULLI = ml.Model(lambda y, p: stats.bernoulli.logpmf(y, p), {"p": ml.unit()}, support=ml.integers(0, 1))
POISSON = ml.Model(
    lambda k, mean: stats.poisson.logpmf(k, mean), {"mean": ml.positive()}, support=ml.integers()
)


def with_thorough(names, thorough):
    """The names as a test's parameters, of which those in `thorough` are left to `make test-all`."""
    assert set(thorough) <= set(names)
    return [pytest.param(name, marks=[pytest.mark.thorough] if name in thorough else []) for name in names]


def profile_limits(loglik, top, brackets, nuisance, level=0.95):
    """Where the log-likelihood, maximised over one nuisance parameter in its bounds, meets the cut-off."""

    def excess(value):
        best = optimize.minimize_scalar(
            lambda other: -loglik(value, other), bounds=nuisance, options={"xatol": 1e-11}
        )
        return 2 * (top + best.fun) - chi2.ppf(level, 1)

    return [optimize.brentq(excess, *bracket, xtol=1e-12) for bracket in brackets]


def doubtful_fit(message, *arguments, **options):
    """A fit that must give exactly one warning, which matches `message`."""
    with pytest.warns(ml.FitWarning, match=message) as caught:
        fit = ml.fit(*arguments, **options)
    assert len(caught) == 1
    return fit
