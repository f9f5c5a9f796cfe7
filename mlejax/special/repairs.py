"""A repair to JAX's `betaln`, for the time that a user's function is being traced.

Before jax 0.12 its helper for an argument of 8 or more is wrong by up to 9e-7, and so are `beta.logpdf`
and `betabinom.logpmf`. Those releases will not change, so it is safe to reach for the private name.
"""

import importlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax

from mlejax.special.gamma import log_rising_series

_lock = threading.RLock()  # or one thread could undo the repair while another is tracing


@contextmanager
def accurate_betaln() -> Iterator[None]:
    if jax.__version_info__ >= (0, 12):
        yield
        return
    module: Any = importlib.import_module("jax._src.third_party.scipy.betaln")
    with _lock:
        original, module.algdiv = module.algdiv, _log_gamma_ratio
        try:
            yield
        finally:
            module.algdiv = original


def _log_gamma_ratio(small: jax.Array, large: jax.Array) -> jax.Array:
    """log Gamma(large) - log Gamma(small + large). betaln uses it from 8 on, where it is good to 1e-15."""
    return -log_rising_series(large, small)
