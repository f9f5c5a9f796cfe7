"""Coverage throughput on a CPU, beside iminuit + numba, vmap of jaxopt.LBFGS, and R if it is installed.

python benchmarks/throughput.py [--replicates 10000] [workload ...]
"""

import argparse
import time

import jax
import numpy as np
import peers
from reporting import print_machine, print_table
from workloads import WORKLOADS

import mlejax as ml

SHARED_SAMPLES = 128
ROUNDS = 3  # each tool's best counts


def time_mlejax(workload, samples, replicates):
    """The whole call counts: building the sampler, checking the starts, and the summary."""
    seconds = []
    for seed in range(2):
        started, cpu_started = time.perf_counter(), time.process_time()
        study = workload.study(replicates, seed=seed)
        seconds.append((time.process_time() - cpu_started, time.perf_counter() - started))
        assert study.to_frame().failed.max() < 1e-3
    (_, first_wall), (cpu, wall) = seconds
    fits = [ml.fit(workload.model, sample, start=workload.truth).to_frame() for sample in samples]
    estimates, errors = (np.array([fit[column] for fit in fits]) for column in ("estimate", "se"))
    return peers.Timing(first_wall - wall, cpu / replicates, wall / replicates, estimates, errors)


def compare(name, replicates):
    workload = WORKLOADS[name]
    responses = peers.draw(name, np.random.default_rng(0), SHARED_SAMPLES)
    samples = [{workload.model.response: response, **(workload.covariates or {})} for response in responses]
    tools = {
        "mlejax": lambda: time_mlejax(workload, samples, replicates),
        "iminuit + numba": lambda: peers.iminuit_numba(name, responses, replicates // 5),
        "vmap of jaxopt.LBFGS": lambda: peers.vmap_lbfgs(name, responses, replicates // 5),
    }
    if peers.has_r():
        tools["R glm.fit" if name == "logistic" else "R nlm"] = lambda: peers.r(
            name, responses, replicates // 5
        )
    rounds = [{tool: run() for tool, run in tools.items()} for _ in range(ROUNDS)]
    best = {tool: min((timings[tool] for timings in rounds), key=lambda timing: timing.cpu) for tool in tools}
    ours = best["mlejax"]
    rows = [
        [
            workload.title if tool == "mlejax" else "",
            tool,
            f"{timing.cpu * 1e6:,.1f}",
            f"{timing.wall * 1e6:,.1f}",
            f"{timing.cpu / ours.cpu:.1f}",
            f"{rounds[0][tool].setup:.1f}",
            f"{np.max(np.abs(timing.estimates - ours.estimates) / ours.errors):.0e}",
            f"{np.max(np.abs(timing.errors / ours.errors - 1)):.0e}",
        ]
        for tool, timing in best.items()
    ]
    return rows, min(timing.cpu for tool, timing in best.items() if tool != "mlejax") / ours.cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--replicates", type=int, default=10_000, help="for mlejax; each peer runs a fifth")
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    print_machine("jaxopt", "iminuit", "numba")

    tables, speedups = zip(*(compare(name, options.replicates) for name in options.workloads), strict=True)
    columns = [
        "Workload",
        "Tool",
        "CPU µs",
        "Wall µs",
        "CPU ratio",
        "Compile s",
        "Estimates differ, SEs",
        "SEs differ",
    ]
    print_table(columns, [row for table in tables for row in table])
    ratios = ", ".join(
        f"{name} {speedup:.1f}" for name, speedup in zip(options.workloads, speedups, strict=True)
    )
    print(f"Speed against the fastest peer: {ratios}; geometric mean {np.exp(np.mean(np.log(speedups))):.1f}")


if __name__ == "__main__":
    main()
