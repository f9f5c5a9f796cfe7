"""From a distribution's formulas to a `Model`, with the guards that every family needs."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp

from mlejax.families.inversion import count_quantile, smooth_quantile
from mlejax.families.tails import Tails, beyond_ends
from mlejax.modelling.domains import Integers, Interval
from mlejax.modelling.frozen import FrozenMapping
from mlejax.modelling.model import ColumnRule, Model, altered
from mlejax.modelling.signature import Signature
from mlejax.special.logs import without_slope
from mlejax.variates.rejection import Dims, open_uniform

REAL, POSITIVE, UNIT = Interval(-jnp.inf, jnp.inf), Interval(0, jnp.inf), Interval(0, 1)
COUNTS = Integers(0, jnp.inf)

Start = dict[str, Any]


class Family:
    """A subclass writes its formulas for valid parameters, and for an x inside the support.

    The arguments of `logpdf` are x, then `trials` if there are any, then the parameters in their order. The
    other formulas are given the same ones, by name.
    """

    logpdf: Callable[..., jax.Array]
    tails: Callable[..., Tails]
    # A start that is complete is trusted. So where there can be several maxima, some of it is left out.
    start: Callable[..., Start]
    quantile: Callable[..., jax.Array]  # if it has a closed form
    mean: Callable[..., jax.Array]  # if it is not the first parameter
    sample: Callable[..., jax.Array]  # if inverting that closed form will not do

    def __init__(self, support: Interval | Integers, closed: Sequence[str] = (), **params: Interval) -> None:
        """`closed` names the parameters that may lie at a finite end of their domain, and x if it may."""
        self.support, self.closed, self.params = support, closed, params
        self.is_discrete = isinstance(support, Integers)

    def model(self, name: str) -> Model:
        given = list(inspect.signature(self.logpdf).parameters)[1:]
        start = partial(self.start)
        vars(start).update(
            signature=Signature.of(self.start, "start")
        )  # read once, not for each of many groups
        model = Model(
            _Function(name, self._logpdf, ["x", *given]),
            self.params,
            support=self.support,
            independent=True,
            sample=_Function(f"{name}.sample", self._sample, ["key", "dims", *given]),
            start=start,
            logcdf=_Function(f"{name}.logcdf", self._logcdf, ["x", *given]),
            logsf=_Function(f"{name}.logsf", self._logsf, ["x", *given]),
            quantile=_Function(f"{name}.quantile", self._quantile, ["probability", *given]),
            mean=_Function(f"{name}.mean", self._mean, given),
        )
        rules = {"trials": ColumnRule(COUNTS, "It is a number of trials.")} if "trials" in given else {}
        return altered(model, trusts_sampler=True, column_rules=FrozenMapping(rules))

    def wrapped(self, x: jax.Array) -> jax.Array:
        """The point between the support's ends that x stands for."""
        return x

    def _logpdf(self, x: jax.Array, **given: jax.Array) -> jax.Array:
        if self.is_discrete:
            is_inside = _is_count(x) & (x <= self._upper(given))
        else:
            is_inside = self._allows("x", self.support, x)
        # The guards are added, because a `where` around the term would hide its sufficient statistics.
        outside = jnp.where(is_inside, 0.0, jnp.where(jnp.isnan(x), x, -jnp.inf))
        return self.logpdf(self._masked(is_inside, x), **given) + outside + self._nan_if_invalid(given)

    def _logcdf(self, x: jax.Array, **given: jax.Array) -> jax.Array:
        return self._tails(x, given)[0] + self._nan_if_invalid(given)

    def _logsf(self, x: jax.Array, **given: jax.Array) -> jax.Array:
        return self._tails(x, given)[1] + self._nan_if_invalid(given)

    def _tails(self, x: jax.Array, given: dict[str, jax.Array]) -> Tails:
        x = self.wrapped(x)
        x = jnp.floor(x) if self.is_discrete else x
        is_below = x < 0 if self.is_discrete else x <= self.support.lower
        is_above = x >= self._upper(given)
        return beyond_ends(is_below, is_above, self.tails(self._masked(~(is_below | is_above), x), **given))

    def _log_odds(self, x: jax.Array, given: dict[str, jax.Array]) -> jax.Array:
        return jnp.subtract(*self._tails(x, given))

    def _quantile(self, probability: jax.Array, **given: jax.Array) -> jax.Array:
        if hasattr(self, "quantile"):
            x = self.quantile(probability, **given)
        else:
            solve = count_quantile if self.is_discrete else smooth_quantile
            x = solve(self._log_odds, self.support.lower, self._upper(given), probability, given)
        return x + jnp.where(UNIT.contains(probability), 0.0, jnp.nan) + self._nan_if_invalid(given)

    def _mean(self, **given: jax.Array) -> jax.Array:
        mean = self.mean(**given) if hasattr(self, "mean") else given[next(iter(self.params))]
        return mean + self._nan_if_invalid(given)

    def _sample(self, key: jax.Array, dims: Dims, **given: jax.Array) -> jax.Array:
        if hasattr(self, "sample"):
            return self.sample(key, dims, **given) + self._nan_if_invalid(given)
        return self._quantile(open_uniform(key, dims), **given)

    def _upper(self, given: dict[str, jax.Array]) -> Any:
        return given.get("trials", self.support.upper)

    def _masked(self, is_inside: jax.Array, x: jax.Array) -> jax.Array:
        """The formulas are given an x that they can take, or their NaN would reach the gradient."""
        return jnp.where(is_inside, x, 0.0 if self.is_discrete else 0.5)

    def _allows(self, name: str, domain: Interval | Integers, value: jax.Array) -> jax.Array:
        if name in self.closed:
            return domain.contains(value) & jnp.isfinite(value)
        return (value > domain.lower) & (value < domain.upper)

    def _nan_if_invalid(self, given: dict[str, jax.Array]) -> jax.Array:
        @without_slope  # which also keeps these comparisons from being taken for walls in the likelihood
        def nan_if_invalid(*values: jax.Array) -> jax.Array:
            checks = map(self._allows, self.params, self.params.values(), values)
            return jnp.where(reduce(jnp.logical_and, checks), 0.0, jnp.nan)

        guard = nan_if_invalid(*(given[name] for name in self.params))
        return guard + jnp.where(_is_count(given["trials"]), 0.0, jnp.nan) if "trials" in given else guard


def _is_count(n: jax.Array) -> jax.Array:
    return (n >= 0) & (n == jnp.floor(n)) & jnp.isfinite(n)


class _Function:
    """One of a model's functions, showing the family's own argument names."""

    def __init__(self, name: str, method: Callable[..., jax.Array], arguments: list[str]) -> None:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        self.__signature__ = inspect.Signature([inspect.Parameter(each, kind) for each in arguments])
        self.__name__, self.method = name, method

    def __call__(self, *arguments: Any, **keywords: Any) -> jax.Array:
        values = self.__signature__.bind(*arguments, **keywords).arguments
        # Copies, since JAX's derivative rules reject a NumPy array that `vmap` has passed through a `jit`.
        numbers = {name: jnp.array(values[name], float) for name in values if name not in ("key", "dims")}
        return self.method(**values | numbers)

    def __repr__(self) -> str:
        return f"{self.__name__}{self.__signature__}"
