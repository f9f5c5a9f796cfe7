"""Runs an R script of this folder, which times its own work."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from comparison import Answers, Timing
from problems import PROBLEMS

IF_INSTALLED = ["R"] if shutil.which("Rscript") else []


def run(script, clock="wall", **inputs):
    """The script is given `inputs` as variables.

    It leaves `seconds`, as from `system.time`, and `fits`: a column of estimates and errors for each sample.
    """
    with tempfile.TemporaryDirectory() as folder:
        lines = []
        for name, value in inputs.items():
            if isinstance(value, str):
                lines.append(f"{name} <- {json.dumps(value)}")
                continue
            array = np.asarray(value, float)
            array.T.tofile(Path(folder, name))
            lines.append(f'{name} <- readBin("{name}", "double", {array.size})')
            lines += [f"dim({name}) <- c{array.shape}"] * (array.ndim == 2)
        lines += [
            Path(__file__).with_name(script).read_text(),
            'write.table(t(fits), "fits", row.names = FALSE, col.names = FALSE, na = "nan")',
            'write(c(sum(seconds[1:2]), seconds[3]), "seconds")',
        ]
        Path(folder, "script.R").write_text("\n".join(lines))
        subprocess.run(["Rscript", "script.R"], cwd=folder, check=True)
        cpu, wall = np.loadtxt(Path(folder, "seconds"))
        answers = Answers(*np.hsplit(np.loadtxt(Path(folder, "fits"), ndmin=2), 2))
        return Timing(cpu if clock == "cpu" else wall, answers=answers)


def study(name, samples, seconds, replicates, simulate, clock):
    problem = PROBLEMS[name]
    limits = {"most_seconds": seconds, "most_replicates": replicates, "simulate": simulate}
    design = {} if problem.design is None else {"X": problem.design}
    return run("studies.R", clock, name=name, truth=problem.truth, samples=samples, **limits, **design)
