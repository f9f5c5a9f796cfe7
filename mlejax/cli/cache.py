"""Compiled programs, kept between runs in a folder of the user's own."""

import hashlib
import os
import platform
import stat
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import jax
from jax.experimental.compilation_cache.compilation_cache import reset_cache

MOST_BYTES = 64 * 2**20
_LEAST_SECONDS = "jax_persistent_cache_min_compile_time_secs"
_CPU_FACTS = ("model name", "flags", "Features", "CPU implementer", "CPU part")


@contextmanager
def compilation_cache(is_wanted: bool) -> Iterator[None]:
    settings: dict[str, Any] = {} if _LEAST_SECONDS.upper() in os.environ else {_LEAST_SECONDS: 0.0}
    folder = None
    if not is_wanted:
        settings = {"jax_enable_compilation_cache": False}
    elif not jax.config.values["jax_compilation_cache_dir"] and (folder := _private_folder()):
        settings |= {
            "jax_compilation_cache_dir": str(folder),
            "jax_compilation_cache_max_size": MOST_BYTES,
            "jax_persistent_cache_enable_xla_caches": "none",  # which have no bound
            "jax_raise_persistent_cache_errors": False,
        }
    before = {name: jax.config.values[name] for name in settings}
    _apply(settings)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", ".*persistent compilation cache")
            yield
    finally:
        _apply(before)
        faults = [each for each in caught if folder and _is_of_cache(str(each.message))]
        if folder and any("Timeout" not in str(each.message) for each in faults):
            _empty(folder)  # JAX never repairs an entry
        for each in caught:
            if each not in faults:
                warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)


def _apply(settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        jax.config.update(name, value)
    reset_cache()


def _is_of_cache(message: str) -> bool:
    return "persistent compilation cache" in message or "maximum cache size" in message


def _empty(folder: Path) -> None:
    with suppress(OSError):
        for entry in [*folder.glob("*-cache"), *folder.glob("*-atime")]:
            entry.unlink(missing_ok=True)


def _private_folder() -> Path | None:
    """Whoever can write to it, or swap it for another, can run code as this user."""
    try:
        given = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or ""
        base = (Path(given) if os.path.isabs(given) else Path.home() / ".cache").resolve()
        folder = base / "mlejax" / _processor()
        for each in (base, folder.parent, folder):
            each.mkdir(mode=0o700, exist_ok=True)
        folder = folder.resolve()
        if os.name == "posix":
            is_closed = not any(each.stat().st_mode & 0o022 for each in (folder, folder.parent))
            if not (is_closed and all(map(_is_safe, (folder, *folder.parents)))):
                return None
        return folder if os.access(folder, os.W_OK) else None
    except (OSError, RuntimeError, KeyError):  # the last two for a user or group that has no entry
        return None


def _is_safe(folder: Path) -> bool:
    facts = folder.stat()
    is_shared = facts.st_mode & stat.S_IWOTH or (
        facts.st_mode & stat.S_IWGRP and folder.group() != folder.owner()
    )
    return facts.st_uid in (0, os.getuid()) and (not is_shared or bool(facts.st_mode & stat.S_ISVTX))


def _processor() -> str:
    """Machines that share a home may not share instructions. Where those are unknown, each has its own."""
    facts = set()
    with suppress(OSError):
        facts = {
            line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith(_CPU_FACTS)
        }
    return hashlib.sha256(repr((platform.machine(), sorted(facts) or platform.node())).encode()).hexdigest()[
        :16
    ]
