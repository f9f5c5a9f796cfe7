"""Long coverage studies on whatever device JAX finds, with the process's peak memory.

python benchmarks/scale.py [--replicates 1000000] [--methods wald profile] [workload ...]
"""

import argparse
import resource
import sys
import time

from reporting import print_machine, print_table
from workloads import WORKLOADS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--replicates", type=int, default=1_000_000)
    parser.add_argument("--methods", nargs="+", default=["wald"])
    options = parser.parse_args()
    print_machine("jaxopt")

    rows = []
    for name in options.workloads:
        seconds = []
        for replicates in (100, 100, options.replicates):
            started = time.perf_counter()
            study = WORKLOADS[name].study(replicates, methods=options.methods, seed=1)
            seconds.append(time.perf_counter() - started)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        cells = [
            f"{seconds[0] - seconds[1]:.1f}",
            f"{seconds[2]:.2f}",
            f"{options.replicates / seconds[2]:,.0f}",
        ]
        rows.append([WORKLOADS[name].title, *cells, f"{study.to_frame().failed.max():.1e}", f"{peak:,.0f}"])
    print_table(
        ["Workload", "Compile s", "Study s", "Replicates/s", "Share failed", "Peak host MB so far"], rows
    )


if __name__ == "__main__":
    main()
