"""A fit's bootstrap, as users get it."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlejax.fitting.result import Fit


class Bootstrap:
    @classmethod
    def of(
        cls, fit: "Fit", kind: str, cluster: Any, replicates: int, seed: int | None, generator: Any
    ) -> "Bootstrap":
        raise NotImplementedError
