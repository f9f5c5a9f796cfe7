"""Where a parameter or a response may lie, and the smooth map onto that set from free coordinates."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.errors import ModelError


class Axis(NamedTuple):
    """What the optimiser needs to know of a free coordinate."""

    logarithmic: bool = False  # it has no units, so a step of a few is a long one
    ends_below: bool = False  # minus infinity is a finite end of the domain
    ends_above: bool = False


_LINEAR = Axis()
_LOG = Axis(logarithmic=True, ends_below=True)
_LOGIT = Axis(logarithmic=True, ends_below=True, ends_above=True)


Labels = tuple[str, ...]


@dataclass(frozen=True, repr=False)
class Domain(ABC):
    """A set of arrays. NumPy methods take any leading axes; `constrain` takes one point."""

    if TYPE_CHECKING:

        @property
        def shape(self) -> tuple[int, ...]: ...

    # A name for each of `indices`. They are not compared, so that other names compile nothing.
    labels: Labels | None = field(default=None, kw_only=True, compare=False)

    @property
    @abstractmethod
    def axes(self) -> list[Axis]: ...

    @abstractmethod
    def constrain(self, free: jax.Array) -> jax.Array: ...

    @abstractmethod
    def unconstrain(self, value: np.ndarray) -> np.ndarray:
        """Free coordinates, which are infinite at the domain's edge."""

    @abstractmethod
    def contains(self, value: Any) -> Any:
        """Membership, counting the edge in."""

    @abstractmethod
    def guess(self, location: np.ndarray, scale: np.ndarray, fraction: np.ndarray) -> np.ndarray:
        """Free coordinates of a plausible start, from a location, scale and fraction for each."""

    @property
    def indices(self) -> list[tuple[int, ...]]:
        """The entries that are reported as scalars."""
        return list(np.ndindex(self.shape))

    def entries(self, name: str) -> dict[tuple[int, ...], str]:
        """What each of `indices` is called, in a parameter of this name."""
        if self.labels is None:
            return {index: label(name, index) for index in self.indices}
        return {index: f"{name}:{each}" for index, each in zip(self.indices, self.labels, strict=True)}

    def bounds(self, index: tuple[int, ...]) -> tuple[float, float]:
        return -math.inf, math.inf

    def to_scalars(self, value: Any) -> Any:
        return value.reshape(-1)

    def from_scalars(self, scalars: Any) -> Any:
        """The inverse of `to_scalars` along the first axis. Other axes are kept."""
        return scalars.reshape(self.shape + scalars.shape[1:])


@dataclass(frozen=True, repr=False)
class Interval(Domain):
    lower: float
    upper: float
    shape: tuple[int, ...] = ()

    def __repr__(self) -> str:
        named = {(-math.inf, math.inf): "real", (0, math.inf): "positive", (0, 1): "unit"}
        name = named.get((self.lower, self.upper))
        arguments = self.shape if name else (f"{self.lower:.15g}", f"{self.upper:.15g}", *self.shape)
        return f"ml.{name or 'interval'}({', '.join(map(str, arguments))})"

    @property
    def _ends(self) -> tuple[bool, bool]:
        return math.isfinite(self.lower), math.isfinite(self.upper)

    @property
    def axes(self) -> list[Axis]:
        return [Axis(any(self._ends), *self._ends)] * math.prod(self.shape)

    def bounds(self, index: tuple[int, ...]) -> tuple[float, float]:
        return self.lower, self.upper

    def constrain(self, free: jax.Array) -> jax.Array:
        free = free.reshape(self.shape)
        match self._ends:
            case True, True:
                share = jax.nn.sigmoid(free)
                return self.lower * (1 - share) + self.upper * share  # exact at both ends
            case True, False:
                return self.lower + jnp.exp(free)
            case False, True:
                return self.upper - jnp.exp(-free)
        return free

    def unconstrain(self, value: np.ndarray) -> np.ndarray:
        value = value.reshape(*value.shape[: value.ndim - len(self.shape)], math.prod(self.shape))
        below, above = self._ends
        if not (below or above):
            return value
        from_lower = np.log(value - self.lower) if below else np.zeros(value.shape)
        return from_lower - np.log(self.upper - value) if above else from_lower

    def contains(self, value: Any) -> Any:
        return (self.lower <= value) & (value <= self.upper)

    def guess(self, location: np.ndarray, scale: np.ndarray, fraction: np.ndarray) -> np.ndarray:
        located = Interval(self.lower, self.upper, location.shape[-1:]).unconstrain(location)
        match self._ends:
            case True, True:
                # Ends that are far apart beside the data are a loose fence, and say nothing of the value.
                is_loose = np.isfinite(located) & (self.upper - self.lower > 30 * scale)
                return np.where(is_loose, located, _logit(fraction))
            case True, False:
                return np.log(scale)
            case False, True:
                return -np.log(scale)
        return location


class Shift(Interval):
    """A real number that the other parameters absorb. It is left out unless a regression gives it slopes."""


@dataclass(frozen=True, repr=False)
class Ordered(Domain):
    """The first value, then the logs of the gaps."""

    shape: tuple[int]

    def __repr__(self) -> str:
        return f"ml.ordered({self.shape[0]})"

    @property
    def axes(self) -> list[Axis]:
        return [_LINEAR] + [_LOG] * (self.shape[0] - 1)

    def constrain(self, free: jax.Array) -> jax.Array:
        return jnp.cumsum(jnp.concatenate([free[:1], jnp.exp(free[1:])]))

    def unconstrain(self, value: np.ndarray) -> np.ndarray:
        return np.concatenate([value[..., :1], np.log(np.diff(value))], axis=-1)

    def contains(self, value: Any) -> Any:
        return (np.diff(value) >= 0).all(axis=-1)

    def guess(self, location: np.ndarray, scale: np.ndarray, fraction: np.ndarray) -> np.ndarray:
        free = self.unconstrain(np.sort(location))
        return np.where(np.isfinite(free), free, np.log(scale))


@dataclass(frozen=True, repr=False)
class Simplex(Domain):
    """Stick-breaking: the logit of the share that each weight takes of what is left."""

    shape: tuple[int]

    def __repr__(self) -> str:
        return f"ml.simplex({self.shape[0]})"

    @property
    def axes(self) -> list[Axis]:
        return [_LOGIT] * (self.shape[0] - 1)

    def bounds(self, index: tuple[int, ...]) -> tuple[float, float]:
        return 0.0, 1.0

    def constrain(self, free: jax.Array) -> jax.Array:
        left = jnp.cumprod(jnp.concatenate([jnp.ones(1), jax.nn.sigmoid(-free)]))
        return left * jnp.concatenate([jax.nn.sigmoid(free), jnp.ones(1)])

    def unconstrain(self, value: np.ndarray) -> np.ndarray:
        after = np.cumsum(value[..., :0:-1], axis=-1)[..., ::-1]
        return np.where(value[..., :-1] == after, 0.0, np.log(value[..., :-1]) - np.log(after))

    def contains(self, value: Any) -> Any:
        return (value >= 0).all(axis=-1) & (np.abs(value.sum(axis=-1) - 1) < 1e-8)

    def guess(self, location: np.ndarray, scale: np.ndarray, fraction: np.ndarray) -> np.ndarray:
        return _logit(fraction) - np.log(np.arange(self.shape[0] - 1, 0, -1))  # equal weights at 1/2


@dataclass(frozen=True, repr=False)
class Covariance(Domain):
    """The Cholesky factor's lower triangle, with logs on its diagonal."""

    shape: tuple[int, int]

    def __repr__(self) -> str:
        return f"ml.covariance({self.shape[0]})"

    @property
    def indices(self) -> list[tuple[int, ...]]:
        return [(row, column) for row in range(self.shape[0]) for column in range(row + 1)]

    @property
    def _on_diagonal(self) -> np.ndarray:
        return np.array([row == column for row, column in self.indices])

    @property
    def axes(self) -> list[Axis]:
        return [_LOG if diagonal else _LINEAR for diagonal in self._on_diagonal]

    def bounds(self, index: tuple[int, ...]) -> tuple[float, float]:
        return (0.0 if index[0] == index[1] else -math.inf), math.inf

    def to_scalars(self, value: Any) -> Any:
        return value[np.tril_indices(self.shape[0])]

    def from_scalars(self, scalars: Any) -> Any:
        return symmetric(scalars, self.shape[0])

    def constrain(self, free: jax.Array) -> jax.Array:
        triangle = self.from_scalars(free)
        factor = jnp.tril(triangle, -1) + jnp.diag(jnp.exp(jnp.diag(triangle)))
        return factor @ factor.T

    def unconstrain(self, value: np.ndarray) -> np.ndarray:
        try:
            entries = np.linalg.cholesky(value)[..., *np.tril_indices(self.shape[0])]
        except np.linalg.LinAlgError:  # singular, and so at the edge
            entries = np.zeros((*value.shape[:-2], len(self.indices)))
        return np.where(self._on_diagonal, np.log(entries), entries)

    def contains(self, value: Any) -> Any:
        rounding = 1e-12 * np.abs(value).max(axis=(-2, -1))
        symmetric = np.abs(value - np.swapaxes(value, -2, -1)).max(axis=(-2, -1)) <= rounding
        return symmetric & (np.linalg.eigvalsh(value)[..., 0] >= -rounding)

    def guess(self, location: np.ndarray, scale: np.ndarray, fraction: np.ndarray) -> np.ndarray:
        return np.where(self._on_diagonal, np.log(scale), 0.0)


@dataclass(frozen=True, repr=False)
class Unsized(Domain):
    """Stands for a domain whose size the data settle, such as a formula's coefficients."""

    arguments: tuple[str, ...]  # of the model's data
    sized: Callable[..., Any]  # gives the domain, from the labels of each of those

    def __repr__(self) -> str:
        return "<sized by the data>"

    def _refuse(self, *arguments: Any) -> Any:
        raise ModelError("This parameter has no size until the model meets its data.")

    constrain = unconstrain = contains = guess = _refuse  # type: ignore[assignment]
    axes = shape = property(_refuse)


@dataclass(frozen=True, repr=False)
class Integers:
    """A support only: a parameter must be continuous."""

    lower: float
    upper: float

    def __repr__(self) -> str:
        lower, upper = (int(end) if math.isfinite(end) else None for end in (self.lower, self.upper))
        return f"ml.integers({lower}, {upper})"

    def contains(self, value: Any) -> Any:
        return (self.lower <= value) & (value <= self.upper) & (value == value.round())


def label(name: str, index: tuple[int, ...]) -> str:
    return f"{name}[{','.join(map(str, index))}]" if index else name


def symmetric(lower_triangle: Any, size: int) -> Any:
    """The matrix whose lower triangle, row by row, lies along the first axis."""
    position = np.zeros((size, size), int)
    position[np.tril_indices(size)] = np.arange(len(lower_triangle))
    return lower_triangle[np.maximum(position, position.T)]


def real(*shape: int) -> Interval:
    """Any real number, or an array of them."""
    return interval(-math.inf, math.inf, *shape)


def positive(*shape: int) -> Interval:
    """A number above 0, or an array of them."""
    return interval(0, math.inf, *shape)


def unit(*shape: int) -> Interval:
    """A number between 0 and 1, or an array of them."""
    return interval(0, 1, *shape)


def interval(lower: float, upper: float, *shape: int) -> Interval:
    """A number between two ends, either of which may be infinite, or an array of them."""
    return Interval(*_ends(lower, upper), tuple(_length(length, 1) for length in shape))


def ordered(k: int) -> Ordered:
    """`k` real numbers in increasing order."""
    return Ordered((_length(k, 1),))


def simplex(k: int) -> Simplex:
    """`k` positive weights that sum to 1."""
    return Simplex((_length(k, 2),))


def covariance(k: int) -> Covariance:
    """A symmetric, positive-definite `k` by `k` matrix."""
    return Covariance((_length(k, 1), _length(k, 1)))


def integers(lower: int | None = 0, upper: int | None = None) -> Integers:
    """The support of a count, with both ends included. None leaves an end open."""
    ends = _ends(-math.inf if lower is None else lower, math.inf if upper is None else upper)
    if any(math.isfinite(end) and not end.is_integer() for end in ends):
        raise ModelError(f"ml.integers needs whole numbers or None as its ends, not {lower} and {upper}.")
    return Integers(*ends)


def _ends(lower: Any, upper: Any) -> tuple[float, float]:
    lower, upper = (end.item() if getattr(end, "shape", None) == () else end for end in (lower, upper))
    if not (isinstance(lower, Real) and isinstance(upper, Real) and lower < upper):
        raise ModelError(f"A domain needs two numbers with lower < upper, not {lower!r} and {upper!r}.")
    return float(lower), float(upper)


def _length(length: object, least: int) -> int:
    if not isinstance(length, Integral) or int(length) < least:
        raise ModelError(
            f"A shape is made of whole numbers of at least {least}, as in ml.real(3, 2), not {length!r}."
        )
    return int(length)


def _logit(fraction: np.ndarray) -> np.ndarray:
    return np.log(fraction) - np.log1p(-fraction)
