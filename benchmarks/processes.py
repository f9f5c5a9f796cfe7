"""Fresh Python processes, held to some of the cores. It needs Linux."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

FOLDER = Path(__file__).resolve().parent


def start(arguments, cores=(0, 1), **environment):
    """`cores` are positions among those that this process may use."""
    allowed = sorted(os.sched_getaffinity(0))
    # A child inherits the cores of the thread that starts it.
    os.sched_setaffinity(0, {allowed[core % len(allowed)] for core in cores})
    try:
        return subprocess.Popen(
            [sys.executable, *arguments],
            cwd=FOLDER,
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            text=True,
        )
    finally:
        os.sched_setaffinity(0, allowed)


def calling(function, *arguments):
    """Python's arguments to call "module.function", and print its result as a last line of JSON."""
    module = function.rpartition(".")[0]
    return ["-c", f"import json, {module}; print(json.dumps({function}(*{arguments!r})))"]


def output(process):
    text, _ = process.communicate()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return text


def result(process):
    return json.loads(output(process).splitlines()[-1])


def call(function, *arguments, **options):
    return result(start(calling(function, *arguments), **options))


def wall_seconds(arguments, each_on=((0, 1),), **environment):
    """From start to exit, of one process on each set of cores."""
    started = time.perf_counter()
    for process in [start(arguments, cores, **environment) for cores in each_on]:
        output(process)
    return time.perf_counter() - started
