"""One parameter's formula: from its coefficients to a value for each row."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.compose.links import IDENTITY, Link, read_link
from mlejax.errors import ModelError
from mlejax.families.angles import turning_slopes
from mlejax.modelling.domains import Domain, Interval, Labels, Shift, Simplex, Unsized
from mlejax.modelling.layout import Values
from mlejax.modelling.model import ByRow, Model

if TYPE_CHECKING:
    from mlejax.compose.formulas import Design

_INTERCEPT = "Intercept"
_MOST_ROWS = 2_000  # that a start is worked out from


@dataclass(frozen=True)
class Predictor:
    name: str
    domain: Domain  # of the parameter that it gives
    link: Link
    design: "Design | None"  # None for an intercept alone

    @classmethod
    def of(cls, model: Model, name: str, side: Any, link: Any, scope: Values) -> "Predictor | None":
        """None if the formula leaves nothing to estimate."""
        from mlejax.compose.formula_text import parse
        from mlejax.compose.formulas import Design

        domain = model.params[name]
        if name in model.by_row:
            raise ModelError(f"{name} already follows a formula. Give all the formulas in one ml.regression.")
        if isinstance(domain, Shift) and "1" not in list(side):  # or a factor would take a column too many
            side = type(side)([*parse("1")[1], *side])
        if not len(side):
            raise ModelError(f"The formula for {name} has no terms. To hold it at a value, use fixed=.")
        is_constant = list(side) == ["1"]
        if is_constant and isinstance(domain, Shift):
            return None
        return cls(
            name,
            domain,
            read_link(link, name, example_of(domain)),
            None if is_constant else Design.of(side, scope),
        )

    @cached_property
    def argument(self) -> str:
        """The data argument that holds the design. Parameters with one formula share it."""
        return f"~ {self.design and self.design.side}"

    @property
    def coefficients(self) -> Domain:
        """A vector parameter has a row of them for each entry."""
        own = self.domain.arguments if isinstance(self.domain, Unsized) else ()
        arguments = (*own, self.argument) if self.design else own

        def sized(*labels: Labels) -> Domain:
            domain = (
                self.domain.sized(*labels[: len(own)]) if isinstance(self.domain, Unsized) else self.domain
            )
            terms = (labels[-1] if self.design else (_INTERCEPT,))[self._skipped :]
            if not terms:
                raise ModelError(f"The formula for {self.name} has no coefficient to estimate.")
            if not domain.shape:
                return Interval(-np.inf, np.inf, (len(terms),), labels=terms)
            entries = (domain.labels or tuple(map(str, range(domain.shape[0]))))[
                isinstance(domain, Simplex) :
            ]
            names = tuple(f"{entry}:{term}" for entry in entries for term in terms)
            return Interval(-np.inf, np.inf, (len(entries), len(terms)), labels=names)

        return Unsized(arguments, sized)

    @property
    def by_row(self) -> ByRow:
        design = self.argument if self.design else None
        if self.link.is_monotone and not self.can_stray:
            return ByRow(self.domain, self.linear, self.link.inverse, design)
        return ByRow(self.domain, self._possible if self.can_stray else self.parameter, None, design)

    @property
    def can_stray(self) -> bool:
        """Whether the link reaches values that the parameter cannot take."""
        domain, (lowest, highest) = example_of(self.domain), self.link.reach
        return isinstance(domain, Interval) and (lowest < domain.lower or highest > domain.upper)

    def linear(self, values: Values) -> jax.Array:
        coefficients = jnp.asarray(values[self.name])
        if self.design is None:
            return coefficients[..., 0]
        matrix, offset = self._split(values[self.argument])
        linear = matrix @ coefficients.T
        return linear if offset is None else (linear.T + offset).T

    def parameter(self, values: Values) -> jax.Array:
        return self.link.inverse(self.linear(values))

    def kept_inside(self, value: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Whether each row's value is in the domain, and values that the density can be given."""
        domain: Any = example_of(self.domain)
        is_inside = (domain.lower < value) & (value < domain.upper)
        safe = jnp.where(is_inside, value, Interval(domain.lower, domain.upper).constrain(jnp.zeros(1)))
        return (is_inside.all(axis=-1) if domain.shape else is_inside), safe

    def start(self, value: Any, columns: Values) -> np.ndarray | None:
        """The coefficients that give every row about this value."""
        value = 0.0 if isinstance(self.domain, Shift) else value
        if value is None or self.link.forward is None:
            return None
        level = np.asarray(self.link.forward(np.asarray(value, float)))
        if self.design is None:
            return level[..., None]
        matrix, offset = self._split(columns[self.argument])
        if offset is not None:
            is_rate = self.link.inverse is jnp.exp
            level = level - (np.log(np.mean(np.exp(offset))) if is_rate else offset.mean())
        if (matrix[:, 0] == 1).all():
            constant = np.eye(1, matrix.shape[1])[0]
        else:
            rows = matrix[:: 1 + len(matrix) // _MOST_ROWS]
            constant = np.linalg.lstsq(rows, np.ones(len(rows)))[0]
        return level[..., None] * constant

    @property
    def is_linear(self) -> bool:
        return self.design is not None and self.link == IDENTITY

    def turning(self, angles: np.ndarray, columns: Values) -> tuple[np.ndarray, np.ndarray]:
        """Slopes to start from, for a response on a circle, and the angles that they leave."""
        matrix, offset = self._split(columns[self.argument])
        angles = angles if offset is None else angles - offset
        slopes = turning_slopes(angles, matrix)
        # `start` takes the offset's mean off again.
        return slopes, (angles - matrix @ slopes + (0 if offset is None else offset.mean())) % (2 * np.pi)

    @property
    def _skipped(self) -> int:
        """The intercept, where other parameters play its part."""
        return int(isinstance(self.domain, Shift))

    def _possible(self, values: Values) -> jax.Array:
        """NaN in a row where the link leaves the domain."""
        value = self.parameter(values)
        return value + jnp.where(example_of(self.domain).contains(value), 0.0, jnp.nan)

    def _split(self, design: Any) -> tuple[Any, Any]:
        if self.design and self.design.has_offset:
            return design[:, self._skipped : -1], design[:, -1]
        return (design[:, 1:] if self._skipped else design), None


def example_of(domain: Any) -> Any:
    """One of its kind, if it has no size yet."""
    return domain.sized(*[("0", "1")] * len(domain.arguments)) if isinstance(domain, Unsized) else domain
