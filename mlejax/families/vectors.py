"""The multivariate normal family."""

from dataclasses import dataclass, replace
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from mlejax import variates
from mlejax.errors import DataError
from mlejax.families.family import Start
from mlejax.families.symmetric import LOG_ROOT_TWO_PI
from mlejax.modelling.domains import Covariance, Interval, Labels, Unsized
from mlejax.modelling.frozen import FrozenMapping
from mlejax.modelling.model import Model, altered
from mlejax.modelling.readers import Coding
from mlejax.modelling.tables import Column, Table
from mlejax.variates.rejection import Dims


@dataclass(frozen=True)
class Vectors(Coding):
    size: int | None = None
    hint = ' To join a table\'s columns, use model.columns(x=["a", "b"]).'

    @property
    def labels(self) -> Labels | None:
        return None if self.size is None else _positions(self.size)

    def read(self, table: Table, column: Column, name: str) -> tuple[Self, np.ndarray]:
        numbers = table.finite_numbers(column, name)
        if numbers.ndim != 2:
            raise DataError(
                f"Column {name!r} must be a matrix with a row for each observation, not of the shape "
                f"{numbers.shape}.{self.hint}"
            )
        return self.of_size(numbers.shape[1]), numbers

    def of_size(self, size: int) -> Self:
        return replace(self, size=size)


def _positions(size: int) -> Labels:
    return tuple(map(str, range(size)))


def _vector(names: Labels) -> Interval:
    return Interval(-np.inf, np.inf, (len(names),), labels=None if names == _positions(len(names)) else names)


def _matrix(names: Labels) -> Covariance:
    pairs = tuple(
        f"{names[row]},{names[column]}" for row, column in zip(*np.tril_indices(len(names)), strict=True)
    )
    return Covariance((len(names),) * 2, labels=_vector(names).labels and pairs)


def _multivariate_normal() -> Model:
    def multivariate_normal(x: Any, mean: Any, cov: Any) -> Array:
        factor = jnp.linalg.cholesky(jnp.asarray(cov, float))
        whitening = solve_triangular(factor, jnp.eye(len(factor)), lower=True)
        z = (jnp.asarray(x) - jnp.asarray(mean)) @ whitening.T
        return -(z**2).sum(axis=-1) / 2 - (jnp.log(jnp.diag(factor)) + LOG_ROOT_TWO_PI).sum()

    def sample(key: Array, dims: Dims, mean: Any, cov: Any) -> Array:
        factor = jnp.linalg.cholesky(jnp.asarray(cov, float))
        return jnp.asarray(mean) + variates.normal(key, (*dims, len(factor))) @ factor.T

    def start(x: np.ndarray) -> Start:
        return {"mean": x.mean(axis=0), "cov": np.atleast_2d(np.cov(x.T, bias=True))}

    model = Model(
        multivariate_normal,
        {"mean": Unsized(("x",), _vector), "cov": Unsized(("x",), _matrix)},
        support=Unsized(("x",), _vector),
        independent=True,
        sample=sample,
        start=start,
        mean=lambda mean: jnp.asarray(mean, float),
    )
    return altered(model, trusts_sampler=True, codings=FrozenMapping({"x": Vectors()}))


multivariate_normal = _multivariate_normal()
