"""Refusing a model whose matrices cannot fit in memory, before any is made."""

import math
import os

import jax

from mlejax.devices import platform
from mlejax.errors import ModelError, in_bytes
from mlejax.modelling.model import Model

_MATRICES = 16  # Hessians, inverses and factors that a fit holds at once, at the least
_FEW = 1_000  # parameters, which fit anywhere


def require_room_for(model: Model) -> None:
    count = sum(math.prod(domain.shape) for domain in model.params.values())
    if count > _FEW and (needed := 8 * _MATRICES * count**2) > (available := _available()):
        raise ModelError(
            f"A fit of {count:,} parameters needs at least {in_bytes(needed)} for its information matrix and "
            f"that one's factors, and the device has {in_bytes(available)}. If they belong to separate "
            "groups, use ml.fit_groups."
        )


def _available() -> float:
    if platform() != "cpu":
        return (jax.devices(platform())[0].memory_stats() or {}).get("bytes_limit", math.inf)
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else math.inf
