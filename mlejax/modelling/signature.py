"""The arguments that a model's functions take, and calling them by name."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from mlejax.errors import ModelError, listing


@dataclass(frozen=True)
class Signature:
    """The arguments that a user's function takes by name."""

    names: tuple[str, ...]
    optional: frozenset[str]
    takes_any: bool  # it has **kwargs

    @classmethod
    def of(cls, function: Any, role: str, leading: tuple[str, ...] = ()) -> "Signature":
        """`leading` names the arguments that are passed first, by position."""
        # mlejax's own functions carry theirs, since Python's cannot hold a name such as lambda.
        if isinstance(own := getattr(function, "signature", None), Signature):
            return own
        try:
            arguments = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):
            raise ModelError(f"{role} must be a Python function, not {type(function).__name__}.") from None
        first, rest = arguments[: len(leading)], arguments[len(leading) :]
        if sum(a.kind in (a.POSITIONAL_ONLY, a.POSITIONAL_OR_KEYWORD) for a in first) < len(leading):
            raise ModelError(f"{role} must begin with the arguments {listing(leading)}.")
        if any(a.kind is a.POSITIONAL_ONLY for a in rest):
            raise ModelError(f"{role} is called by keyword, so its arguments cannot be positional-only.")
        named = [a for a in rest if a.kind in (a.POSITIONAL_OR_KEYWORD, a.KEYWORD_ONLY)]
        return cls(
            tuple(a.name for a in named),
            frozenset(a.name for a in named if a.default is not a.empty),
            any(a.kind is a.VAR_KEYWORD for a in rest),
        )

    @property
    def required(self) -> list[str]:
        return [name for name in self.names if name not in self.optional]

    def call(self, function: Callable[..., Any], values: Mapping[str, Any]) -> Any:
        try:
            return function(**values)
        except (AssertionError, TypeError, ValueError):
            # Wrappers such as jax.vmap and jnp.vectorize show a function's names, but take only positions.
            if not hasattr(function, "__wrapped__") or set(values) != set(self.names[: len(values)]):
                raise
        return function(*(values[name] for name in self.names[: len(values)]))

    def select(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if self.takes_any or name in self.names}
