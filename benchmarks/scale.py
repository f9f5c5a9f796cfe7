"""Long coverage studies on whatever device JAX finds, with the process's peak memory.

python benchmarks/scale.py [--replicates 1000000] [--methods wald profile] [workload ...]
python benchmarks/scale.py --memory [--counts 1e5 1e6 1e7] [workload ...]
"""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import jax
import processes
from reporting import peak_megabytes, print_machine, print_table
from workloads import WORKLOADS


def two_cores(name, options):
    """Replicates a second, in a tenth of the study."""
    arguments = name, options.replicates // 10, options.methods
    return processes.call("workloads.replicates_per_second", *arguments, JAX_PLATFORMS="cpu")


def print_speeds(options):
    rows, on_gpu = [], jax.default_backend() != "cpu"
    for name in options.workloads:
        seconds = []
        for replicates in (100, 100, options.replicates):
            started = time.perf_counter()
            study = WORKLOADS[name].study(replicates, methods=options.methods, seed=1)
            seconds.append(time.perf_counter() - started)
        cells = [
            f"{seconds[0] - seconds[1]:.1f}",
            f"{seconds[2]:.2f}",
            f"{options.replicates / seconds[2]:,.0f}",
            f"{study.to_frame().failed.max():.1e}",
            f"{peak_megabytes():,.0f}",
        ]
        if on_gpu:
            cells.append(f"{options.replicates / seconds[2] / two_cores(name, options):.0f}")
        rows.append([WORKLOADS[name].title, *cells])
    columns = ["Workload", "Compile s", "Study s", "Replicates/s", "Share failed", "Peak host MB so far"]
    print_table(columns + ["Times two CPU cores"] * on_gpu, rows)


def one_study(name, replicates, methods, checkpoint):
    started = time.perf_counter()
    WORKLOADS[name].study(replicates, methods=methods, seed=1, checkpoint=checkpoint)
    return f"{peak_megabytes():,.0f}", f"{time.perf_counter() - started:.1f}"


def print_memory(options):
    """Each study has a process of its own, since a peak never falls."""
    rows, fresh = [], multiprocessing.get_context("spawn")
    for name in options.workloads:
        for count in map(int, options.counts):
            row = [WORKLOADS[name].title, f"{count:,}"]
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / "study.npz"
                for checkpoint in (None, path):
                    with ProcessPoolExecutor(1, fresh) as process:
                        row += process.submit(one_study, name, count, options.methods, checkpoint).result()
                rows.append([*row, f"{path.stat().st_size / 1e3:.1f}"])
    columns = ["Peak MB", "Seconds", "Peak MB with a checkpoint", "Seconds with one", "Its kB"]
    print_table(["Workload", "Replicates", *columns], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--replicates", type=int, default=1_000_000)
    parser.add_argument("--methods", nargs="+", default=["wald"])
    parser.add_argument("--memory", action="store_true", help="peak memory at each of --counts replicates")
    parser.add_argument("--counts", nargs="+", type=float, default=[1e5, 1e6, 1e7])
    options = parser.parse_args()
    print_machine("jaxopt")
    (print_memory if options.memory else print_speeds)(options)


if __name__ == "__main__":
    main()
