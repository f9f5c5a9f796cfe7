"""How often 95% intervals miss on each side in small samples: Wald, profile and r*, on the same data.

python benchmarks/small_samples.py [--replicates 100000] [--methods wald profile rstar] [problem ...]
"""

import argparse
import time
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from reporting import print_machine, print_table
from workloads import beta

import mlejax as ml
from mlejax import families


class Problem(NamedTuple):
    model: ml.Model
    truth: dict
    design: dict
    shown: dict  # a title for each quantity in the table
    derived: dict | None = None


def covariates(rows, count):
    columns = np.random.default_rng(0).normal(size=(count, rows))
    return {"data": {f"x{k + 1}": column for k, column in enumerate(columns)}}


PROBLEMS = {
    "gamma": Problem(
        families.gamma,
        {"shape": 2, "scale": 1},
        {"n": 10},
        {"shape": "Gamma shape", "mean": "Gamma mean"},
        {"mean": lambda p: p["shape"] * p["scale"]},
    ),
    "normal": Problem(families.normal, {"mean": 0, "sd": 1}, {"n": 10}, {"sd": "Normal sigma"}),
    "weibull": Problem(
        families.weibull,
        {"shape": 1.7, "scale": 3},
        {"n": 10},
        {"shape": "Weibull shape", "decile": "Weibull 10% quantile"},
        {"decile": lambda p: p["scale"] * (-np.log(0.9)) ** (1 / p["shape"])},
    ),
    "lognormal": Problem(
        families.lognormal,
        {"meanlog": 0, "sdlog": 1},
        {"n": 10},
        {"mean": "Lognormal mean"},
        {"mean": lambda p: jnp.exp(p["meanlog"] + p["sdlog"] ** 2 / 2)},
    ),
    "beta": Problem(
        ml.Model(beta, {"a": ml.positive(), "b": ml.positive()}, support=ml.unit()),
        {"a": 2.5, "b": 3.8},
        {"n": 12},
        {"a": "Beta's first shape"},
    ),
    "gumbel": Problem(
        families.gumbel,
        {"loc": 0, "scale": 1},
        {"n": 15},
        {"level": "Gumbel 100-year level"},
        {"level": lambda p: p["loc"] - p["scale"] * np.log(-np.log(0.99))},
    ),
    "cauchy": Problem(families.cauchy, {"loc": 0, "scale": 1}, {"n": 15}, {"loc": "Cauchy location"}),
    "linear": Problem(
        ml.regression(families.normal, "y ~ x1 + x2 + x3 + x4"),
        {"mean": [1, 1, -1, 0.5, 0], "sd": 1},
        covariates(20, 4),
        {"mean:x1": "Normal regression on 4, a slope", "sd": "Its sigma"},
    ),
    "lifetimes": Problem(
        ml.regression(families.weibull, "y ~ x1 + x2 + x3"),
        {"scale": [1, 0.5, -0.5, 0], "shape": 1.5},
        covariates(20, 3),
        {"scale:x1": "Weibull regression on 3, a slope", "shape": "Its shape"},
    ),
    "counts": Problem(
        ml.regression(families.poisson, "y ~ x1 + x2 + x3"),
        {"mean": [0.5, 0.5, -0.3, 0]},
        covariates(15, 3),
        {"mean:x1": "Poisson regression on 3, a slope"},
    ),
    "logistic": Problem(
        ml.regression(families.bernoulli, "y ~ x1 + x2"),
        {"p": [0, 1, -0.5]},
        covariates(25, 2),
        {"p:x1": "Logistic regression on 2, a slope"},
    ),
    "crowded": Problem(
        ml.regression(families.normal, "y ~ x1 + x2 + x3 + x4 + x5"),
        {"mean": [1, 1, -1, 0.5, 0, 0], "sd": 1},
        covariates(10, 5),
        {"mean:x1": "Normal regression on 5, a slope"},
    ),
}


def cell(row):
    failed = f" ({100 * row.failed:.1f} none)" if row.failed >= 0.0005 else ""
    return f"{100 * row.below:.1f} / {100 * row.above:.1f}{failed}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS), help=", ".join(PROBLEMS))
    parser.add_argument("--replicates", type=int, default=100_000)
    parser.add_argument("--methods", nargs="+", default=["wald", "profile", "rstar"])
    options = parser.parse_args()
    print_machine("jaxopt")

    rows = []
    for name in options.problems:
        model, truth, design, shown, derived = PROBLEMS[name]
        started = time.perf_counter()
        study = ml.coverage(
            model,
            truth,
            **design,
            derived=derived,
            replicates=options.replicates,
            methods=options.methods,
            seed=1,
        )
        seconds, table = time.perf_counter() - started, study.to_frame()
        for quantity, title in shown.items():
            own = table[table.parameter == quantity]
            rows.append([title, own.n.iloc[0], *map(cell, own.itertuples()), f"{seconds:.0f}"])
    print(
        "Per cent of intervals wholly below / above the truth. The seconds are for all of a model's "
        "quantities.\n"
    )
    print_table(["Quantity", "n", *options.methods, "Seconds"], rows)


if __name__ == "__main__":
    main()
