"""How time and memory grow. Each measurement has a fresh process, since a peak never falls."""

import re
import time
from contextlib import suppress

import processes
import psutil
from comparison import figure, verdict
from reporting import print_table

JOBS = "sections.scaling_jobs"
TABLES = {"weibull": "Weibull family", "logistic": "Logistic density, p = 5", "formula": "Logistic formula"}
REQUESTS = {
    "wide": "a fit of 300,000 parameters",
    "kept": "a study that keeps 4e9 replicates",
    "simulated": "1e7 simulated samples of 1e6",
}
PATIENCE_SECONDS, PATIENCE_BYTES = 15, 2e9


def cores(options):
    for name, replicates in {"weibull": 1_000_000, "mixture": 200_000}.items():
        arguments = "workloads.replicates_per_second", name, options.size(replicates, 500)
        ratio = processes.call(*arguments) / processes.call(*arguments, cores=[0])
        yield (
            f"Two cores against one, {replicates:,} {name} replicates",
            f"{ratio:.2f} times",
            "at least 1.7",
            ratio >= 1.7,
        )


def rows(options):
    sizes, table = options.size([10**5, 10**6, 10**7], [10**3, 10**4, 10**5]), []
    for name, title in TABLES.items():
        measured = [processes.call(f"{JOBS}.large_fit", name, size) for size in sizes]
        table += [[title, f"{size:,}", *map(figure, row)] for size, row in zip(sizes, measured, strict=True)]
        _, seconds, data, peak = zip(*measured, strict=True)
        slowing, growth = seconds[2] / seconds[1], (peak[2] - peak[0]) / (data[2] - data[0])
        yield (
            f"{title}: time for the last tenfold",
            f"{slowing:.1f} times",
            "linear: at most 12",
            slowing <= 12,
        )
        yield f"{title}: growth of the peak", f"{growth:.1f} times the data's", "at most 3", growth <= 3
    print_table(["Fit", "Rows", "First s", "Then s", "Data MB", "Peak MB"], table)


def parameters(options):
    count = options.size(1000, 30)
    status, seconds, gap = processes.call(f"{JOBS}.wide_fit", count)
    found = f"`{status}` in {seconds:.1f} s, {gap:.0e} standard errors from the maximum"
    yield f"Logistic, {count:,} parameters, {10 * count:,} rows", found, "fits", status == "ok" and gap < 0.01


def loop(options):
    count = options.size(1000, 20)
    growth = processes.call(f"{JOBS}.growth_over_fits", count)
    yield f"Growth over {count:,} fits", f"{growth:.1f} MB", "none: under 5 MB", growth < 5


def refusal(name):
    """A request that is not refused is stopped before it can exhaust the machine."""
    process = processes.start(processes.calling(f"{JOBS}.impossible_request", name))
    started, watched = time.perf_counter(), psutil.Process(process.pid)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            if watched.memory_info().rss > PATIENCE_BYTES or time.perf_counter() - started > PATIENCE_SECONDS:
                process.kill()
                process.communicate()
                return "not refused, and stopped", False
        time.sleep(0.01)
    if process.returncode:
        return "the process died", False
    seconds, kind, message = processes.result(process)
    has_size = bool(re.search(r"\d\s*([kMGTPE]i?B|\w*bytes)", message))
    found = f"`{kind}` in {seconds:.2f} s, {'with' if has_size else 'without'} the size"
    return found, has_size and seconds < 1


def refusals(options):
    for name, title in REQUESTS.items():
        found, is_met = refusal(name)
        yield f"Asking for {title}", found, "refused in 1 s, with the size", is_met


CHECKS = {check.__name__: check for check in (cores, rows, parameters, loop, refusals)}


def run(options):
    table = [
        [*row, verdict(is_met)] for name in options.chosen(CHECKS) for *row, is_met in CHECKS[name](options)
    ]
    if table:
        print_table(["Check", "Measured", "Target", "Met"], table)
