"""What the benchmarks share: timing and printing."""

import os
import platform
import resource
import sys
import time
from importlib.metadata import version
from pathlib import Path


def print_machine(*packages):
    import jax

    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    processor = next(
        (line.split(": ")[1] for line in lines if line.startswith("model name")), platform.machine()
    )
    versions = ", ".join(f"{name} {version(name)}" for name in ("jax", *packages))
    device = jax.devices()[0].device_kind
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    print(f"{processor}, {cores} cores, device {device}; Python {platform.python_version()}, {versions}\n")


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
    return result, seconds[0], min(seconds[1:] or seconds)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
