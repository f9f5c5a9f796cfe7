import gc
import os
from pathlib import Path

import jax
import pytest

MAPS = Path("/proc/self/maps")

os.environ["MPLBACKEND"] = "agg"  # no test opens a window
gc.set_threshold(100_000)  # tracing makes millions of objects that live on, and each pass walks them again


@pytest.fixture(autouse=True, scope="module")
def room_for_compiled_programs():
    """Each holds memory maps, and Linux allows a process 65,530. The whole suite would need about that."""
    if MAPS.exists() and MAPS.read_text().count("\n") > 30_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture
def compilations():
    """A list that grows by one for each program that XLA compiles."""
    events = []

    def listen(name, seconds, **details):
        if name.endswith("backend_compile_duration"):
            events.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)
