"""Families of proportions, and of the successes in a number of trials."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import gammaln
from scipy.special import betaln, digamma, expit

from mlejax import variates
from mlejax.families.family import COUNTS, POSITIVE, UNIT, Family, Start
from mlejax.families.tails import Tails, beta_tails, odds_tails
from mlejax.modelling.domains import Integers
from mlejax.special.asymptotic import log_rising_excess
from mlejax.special.forward import with_forward_partials
from mlejax.special.gamma import log_beta, log_rising
from mlejax.special.logs import log1p_flat, log_add_exp, log_flat_at_zero, times_log
from mlejax.variates.rejection import Dims

_MOST_ROWS = 5_000  # that a start is worked out from


class Beta(Family):
    def logpdf(self, x: Array, mean: Array, precision: Array) -> Array:
        a, b = _shapes(mean, precision)
        return times_log(a - 1, jnp.log(x)) + times_log(b - 1, jnp.log1p(-x)) - log_beta(a, b)

    def tails(self, x: Array, mean: Array, precision: Array) -> Tails:
        return beta_tails(*_shapes(mean, precision), x)

    def sample(self, key: Array, dims: Dims, mean: Array, precision: Array) -> Array:
        return variates.beta(key, dims, *_shapes(mean, precision))

    def start(self, x: np.ndarray) -> Start:
        return {"mean": x.mean(), "precision": np.mean(x * (1 - x)) / x.var()}


class Bernoulli(Family):
    def logpdf(self, x: Array, p: Array) -> Array:
        return _log_sequence(x, 1 - x, p)

    def tails(self, x: Array, p: Array) -> Tails:
        return log1p_flat(-p) + x, log_flat_at_zero(p) + x  # x is 0 here, or NaN

    def sample(self, key: Array, dims: Dims, p: Array) -> Array:
        return variates.bernoulli(key, dims, p)

    def start(self, x: np.ndarray) -> Start:
        return {"p": x.mean()}


class Binomial(Family):
    def logpdf(self, x: Array, trials: Array, p: Array) -> Array:
        return _log_binomial(x, trials, p)

    def mean(self, trials: Array, p: Array) -> Array:
        return trials * p

    def tails(self, x: Array, trials: Array, p: Array) -> Tails:
        return beta_tails(x + 1, trials - x, p)[::-1]

    def sample(self, key: Array, dims: Dims, trials: Array, p: Array) -> Array:
        return variates.binomial(key, dims, trials, p)

    def start(self, x: np.ndarray, trials: np.ndarray) -> Start:
        return {"p": x.mean() / trials.mean()}


class BetaBinomial(Family):
    """Each trial succeeds with the probability p, and any two have the correlation rho."""

    def logpdf(self, x: Array, trials: Array, p: Array, rho: Array) -> Array:
        """Written as a correction to the binomial, which is smooth down to rho = 0."""

        def excess(count: Array, share: Array) -> Array:
            return log_rising_excess(rho / (1 - rho) / (share + (share == 0)), count)

        correction = excess(x, p) + excess(trials - x, 1 - p) - excess(trials, jnp.ones(()))
        return _log_binomial(x, trials, p) + correction

    def mean(self, trials: Array, p: Array, rho: Array) -> Array:
        return trials * p

    def tails(self, x: Array, trials: Array, p: Array, rho: Array) -> Tails:
        return odds_tails(with_forward_partials(_beta_binomial_log_odds)(x, trials, p, rho))

    def sample(self, key: Array, dims: Dims, trials: Array, p: Array, rho: Array) -> Array:
        chance_key, count_key = jax.random.split(key)
        chance = variates.beta(chance_key, dims, *_shapes(p, (1 - rho) / rho))
        return variates.binomial(count_key, dims, trials, jnp.where(rho * p * (1 - p) == 0, p, chance))

    def start(self, x: np.ndarray, trials: np.ndarray) -> Start:
        """The top of the profile in rho. Unequal trials can give it two peaks, with one at 0."""
        pairs = (x + 1j * trials)[:: 1 + len(x) // _MOST_ROWS]  # complex, so that equal ones can be counted
        rows, counts = np.unique(pairs, return_counts=True)
        rho = expit(np.linspace(-np.log(1e4 * max(trials.max(), 1)), 5, 100))[:, None]
        successes, failures, precision = rows.real, rows.imag - rows.real, (1 - rho) / rho
        weights = counts / (1 + (rows.imag - 1).clip(0) * rho)
        p = (weights @ successes / (weights @ rows.imag))[:, None]
        for _ in range(5):  # Minka's fixed point, at a known precision
            a, b = _shapes(p, precision)
            up, down = (
                s * (digamma(s + k) - digamma(s)) @ counts[:, None]
                for s, k in ((a, successes), (b, failures))
            )
            p = up / (up + down)
        a, b = _shapes(p, precision)
        profile = (betaln(a + successes, b + failures) - betaln(a, b)) @ counts
        best = np.argmax(profile)
        # With one trial a row it is flat, which only a search can tell from a peak.
        return {"p": p[best, 0], "rho": rho[best, 0]} if np.ptp(profile) > 1e-6 else {}


def _shapes(mean: Any, precision: Any) -> tuple[Any, Any]:
    return mean * precision, (1 - mean) * precision


def _log_sequence(successes: Array, failures: Array, p: Array) -> Array:
    return times_log(successes, log_flat_at_zero(p)) + times_log(failures, log1p_flat(-p))


def _log_binomial(x: Array, trials: Array, p: Array) -> Array:
    fewer = jnp.minimum(x, trials - x)
    return _log_sequence(x, trials - x, p) + (log_rising(trials - fewer + 1, fewer) - gammaln(fewer + 1))


def _beta_binomial_log_odds(x: Array, trials: Array, p: Array, rho: Array) -> Array:
    """There is no closed form. So every probability is summed, each from its ratio to the one before."""

    def add_count(state: tuple[Array, ...]) -> tuple[Array, ...]:
        k, term, lower, upper = state
        success, failure = p * (1 - rho) + (k - 1) * rho, (1 - p) * (1 - rho) + (trials - k) * rho
        term += log_flat_at_zero(jnp.where(k <= trials, (trials - k + 1) / k * success / failure, 0.0))
        total = log_add_exp(jnp.where(k <= x, lower, upper), term)
        return k + 1, term, jnp.where(k <= x, total, lower), jnp.where(k <= x, upper, total)

    most = jnp.max(trials, where=jnp.isfinite(trials), initial=0.0)
    zeros = jnp.zeros_like(x + trials + p + rho)
    start: tuple[Array, ...] = (jnp.ones(()), zeros, zeros, zeros - jnp.inf)
    _, _, lower, upper = lax.while_loop(lambda state: state[0] <= most, add_count, start)
    return jnp.where(p == 1, -jnp.inf, lower - upper) + 0 * x  # for an x that is NaN


beta = Beta(UNIT, ["x"], mean=UNIT, precision=POSITIVE).model("beta")
bernoulli = Bernoulli(Integers(0, 1), ["p"], p=UNIT).model("bernoulli")
binomial = Binomial(COUNTS, ["p"], p=UNIT).model("binomial")
beta_binomial = BetaBinomial(COUNTS, ["p", "rho"], p=UNIT, rho=UNIT).model("beta_binomial")
