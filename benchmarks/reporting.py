"""What the benchmarks share: timing and printing."""

import os
import platform
import time
from importlib.metadata import version
from pathlib import Path

import jax


def print_machine(*packages):
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    processor = next(
        (line.split(": ")[1] for line in lines if line.startswith("model name")), platform.machine()
    )
    versions = ", ".join(f"{name} {version(name)}" for name in ("jax", *packages))
    device = jax.devices()[0].device_kind
    print(
        f"{processor}, {os.cpu_count()} cores, device {device}; "
        f"Python {platform.python_version()}, {versions}\n"
    )


def print_table(columns, rows):
    """As Markdown, ready for the docs."""
    for row in [columns, ["---"] * len(columns), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def timed(call, repeats):
    """The result, and the seconds of the first call and of the best later one."""
    seconds = []
    for _ in range(1 + repeats):
        started = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - started)
    return result, seconds[0], min(seconds[1:])
