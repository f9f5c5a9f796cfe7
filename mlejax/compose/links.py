"""Links: how a linear predictor gives a parameter."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from scipy import special

from mlejax.errors import ModelError, listing, suggestion
from mlejax.families.tails import hazard_tails, normal_tails
from mlejax.modelling.domains import Domain, Interval, Simplex


class Link(NamedTuple):
    inverse: Callable[[jax.Array], jax.Array]
    forward: Callable[[Any], Any] | None  # in NumPy, for a start
    reach: tuple[float, float]  # the lowest and highest values of the inverse
    is_monotone: bool = True


def _by_tails(tails: Callable[[jax.Array], Any], forward: Callable[[Any], Any]) -> Link:
    """By way of the log-odds, from which the density can have both log(p) and log(1 - p) exactly."""
    return Link(lambda z: lax.logistic(jnp.subtract(*tails(z))), forward, (0, 1))


_ANYWHERE = (-math.inf, math.inf)
IDENTITY = Link(lambda z: z, lambda value: value, _ANYWHERE)
_LINKS = {
    "identity": IDENTITY,
    "log": Link(jnp.exp, np.log, (0, math.inf)),
    "inverse": Link(jnp.reciprocal, np.reciprocal, _ANYWHERE, is_monotone=False),
    "sqrt": Link(jnp.square, np.sqrt, (0, math.inf), is_monotone=False),
    "logit": Link(lax.logistic, special.logit, (0, 1)),
    "probit": _by_tails(normal_tails, special.ndtri),
    "cloglog": _by_tails(hazard_tails, lambda p: np.log(-np.log1p(-p))),
}
# Each level's log-odds against the first.
_SOFTMAX = Link(
    lambda z: jax.nn.softmax(jnp.concatenate([jnp.zeros_like(z[..., :1]), z], axis=-1)),
    lambda p: np.log(p[1:] / p[0]),
    (0, 1),
    is_monotone=False,
)


def read_link(link: Any, name: str, domain: Domain) -> Link:
    """`link` is a name, the inverse link as a JAX function, or None for the domain's own."""
    if isinstance(domain, Simplex) and link in (None, "logit"):
        return _SOFTMAX
    if not isinstance(domain, Interval) or len(domain.shape) > 1:
        raise ModelError(
            f"{name} is {domain}, which cannot follow a formula" + f" by the link {link!r}" * bool(link) + "."
        )
    lower, upper = domain.lower, domain.upper
    if callable(link):
        return Link(link, None, _ANYWHERE, is_monotone=False)
    if link is None:
        match math.isfinite(lower), math.isfinite(upper):
            case True, False:
                return _stretched(_LINKS["log"], lower, 1)
            case False, True:
                return _stretched(_LINKS["log"], upper, -1)
        link = "logit" if math.isfinite(lower) else "identity"
    if not isinstance(link, str) or link not in _LINKS:
        raise ModelError(
            f"There is no link {link!r}; there are {listing(map(repr, _LINKS), 8)}, or give the inverse link "
            f"as a function.{suggestion(link, _LINKS)}"
        )
    if _LINKS[link].reach != (0, 1):
        return _LINKS[link]
    if not math.isfinite(upper - lower):
        raise ModelError(
            f"The link {link!r} is for a parameter with two finite ends, but {name} is {domain}."
        )
    return _stretched(_LINKS[link], lower, upper - lower)


def _stretched(link: Link, origin: float, width: float) -> Link:
    inverse, forward, reach, _ = link
    if (origin, width) == (0, 1) or forward is None:
        return link
    lowest, highest = sorted(origin + width * end for end in reach)
    return Link(
        lambda z: origin + width * inverse(z),
        lambda value: forward((value - origin) / width),
        (lowest, highest),
    )
