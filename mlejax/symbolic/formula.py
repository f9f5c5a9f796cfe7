"""One row's log-density as mathematics, in the user's own symbols."""

from collections.abc import Mapping
from dataclasses import dataclass

import sympy

from mlejax.modelling.domains import Domain, Integers


@dataclass(frozen=True)
class Formula:
    """The logs of products, powers and gamma functions are expanded, and sums over an index written out."""

    log_density: sympy.Expr
    params: Mapping[str, sympy.Symbol | sympy.IndexedBase]
    data: Mapping[str, sympy.Symbol | sympy.IndexedBase]
    response: str | None
    domains: Mapping[str, Domain | Integers]  # of each parameter, and of the data that have one
