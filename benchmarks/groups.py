"""Wall time to fit one model to each of many groups, against loops in SciPy, statsmodels and R.

python benchmarks/groups.py [groups]

All but SciPy give standard errors too. The loops fit the first 500 groups, and their times are scaled up.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from reporting import print_machine, print_table
from scipy import stats

import mlejax as ml

LOOPED = 500
MODELS = {"weibull": ml.families.weibull, "logistic": ml.regression(ml.families.bernoulli, "y ~ a + b")}


def table(name, count):
    random = np.random.default_rng(0)
    group = np.repeat(
        np.arange(count), random.integers(*((10, 200) if name == "weibull" else (50, 300)), count)
    )
    if name == "weibull":
        scale, shape = random.lognormal(3, 1, count), random.uniform(0.8, 3, count)
        return pd.DataFrame({"group": group, "x": scale[group] * random.weibull(shape[group])})
    a, b = random.normal(size=(2, len(group)))
    y = random.logistic(size=len(group)) < random.normal(0, 0.3, count)[group] + 0.5 * a - 0.5 * b
    return pd.DataFrame({"group": group, "a": a, "b": b, "y": y.astype(int)})


def once(call, *arguments):
    started = time.perf_counter()
    return call(*arguments), time.perf_counter() - started


def by_mlejax(name, data):
    fits = ml.fit_groups(MODELS[name], data, "group")
    fits.to_frame()
    return fits


def by_scipy(data):
    return np.array([stats.weibull_min.fit(x, floc=0)[::-2] for _, x in data.groupby("group")["x"]])


def by_statsmodels(data):
    from statsmodels.discrete.discrete_model import Logit

    def fit(rows):
        design = np.column_stack([np.ones(len(rows)), rows["a"], rows["b"]])
        found = Logit(rows["y"].to_numpy(), design).fit(disp=False)
        return np.append(found.params, found.bse)

    fit(data[:200])  # so that imports are not timed
    return once(lambda: np.stack(data.groupby("group")[["a", "b", "y"]].apply(fit)))


def by_r(name, data):
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(Path(folder, "data.csv"), index=False)
        subprocess.run(["Rscript", Path(__file__).resolve().with_suffix(".R"), name], cwd=folder, check=True)
        return np.loadtxt(Path(folder, "fits")), float(Path(folder, "seconds").read_text())


def peers(name, data):
    if name == "weibull":
        yield "scipy.stats loop", *once(by_scipy, data)
    elif find_spec("statsmodels"):
        yield "pandas groupby, statsmodels", *by_statsmodels(data)
    if shutil.which("Rscript"):
        yield "R loop", *by_r(name, data)


def main(count):
    print_machine("scipy", "pandas")
    rows, looped = [], min(count, LOOPED)
    for name in MODELS:
        data = table(name, count)
        title = f"{name.capitalize()}, {count:,} groups, {len(data):,} rows"
        for call in ("first call", "compiled"):
            fits, seconds = once(by_mlejax, name, data)
            rows.append([title, f"mlejax, {call}", f"{seconds:.2f}", ""])
        for tool, found, seconds in peers(name, data[data["group"] < looped]):
            gaps = np.abs(found[:, : len(fits.names)] - fits.estimates[:looped]) / fits.se[:looped]
            rows.append([title, tool, f"{seconds * count / looped:.2f}", f"{gaps.max():.0e}"])
    print_table(["Fits", "Tool", "Seconds", "Largest gap, in standard errors"], rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000)
