"""Regressions from a data frame and a formula to standard errors, beside statsmodels and R.

python benchmarks/regression.py [rows ...]
"""

import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from reporting import print_machine, print_table, timed
from statsmodels.discrete.count_model import ZeroInflatedPoisson
from statsmodels.miscmodels.ordinal_model import OrderedModel

import mlejax as ml
from mlejax import families

TERMS = "a + b + c + d + group"


class Task(NamedTuple):
    model: ml.Model
    in_statsmodels: Callable | None
    in_r: str


TASKS = {
    "Logistic": Task(
        ml.regression(families.bernoulli, f"yes ~ {TERMS}"),
        lambda data: smf.logit(f"yes ~ {TERMS}", data).fit(disp=0),
        f"glm(yes ~ {TERMS}, binomial, data)",
    ),
    "Negative binomial": Task(
        ml.regression(families.negative_binomial, f"count ~ {TERMS}"),
        lambda data: smf.negativebinomial(f"count ~ {TERMS}", data).fit(disp=0, maxiter=500),
        f"MASS::glm.nb(count ~ {TERMS}, data)",
    ),
    "Zero-inflated Poisson": Task(
        ml.regression(ml.zero_inflated(families.poisson), f"inflated ~ {TERMS}"),
        lambda data: ZeroInflatedPoisson.from_formula(f"inflated ~ {TERMS}", data).fit(disp=0, maxiter=500),
        f"pscl::zeroinfl(inflated ~ {TERMS} | 1, data)",
    ),
    "Ordinal": Task(
        ml.regression(families.ordinal, f"grade ~ {TERMS}"),
        lambda data: OrderedModel.from_formula(f"grade ~ {TERMS}", data, distr="logit").fit(
            method="bfgs", disp=0
        ),
        f"MASS::polr(factor(grade) ~ {TERMS}, data, Hess = TRUE)",
    ),
    "Censored Weibull": Task(
        ml.regression(ml.censored(families.weibull, event="event"), f"time ~ {TERMS}"),
        None,
        f"survival::survreg(survival::Surv(time, event) ~ {TERMS}, data)",
    ),
}


def made_up(rows):
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(rows, 4)), columns=list("abcd"))
    data["group"] = random.choice(list("pqrst"), rows)
    linear = 0.5 + data[list("abcd")] @ [0.4, -0.3, 0.2, 0] + 0.3 * (data["group"] == "q")
    lifetime, followed = np.exp(linear) * random.weibull(1.5, rows), random.exponential(4, rows)
    return data.assign(
        yes=(random.logistic(size=rows) < linear).astype(int),
        count=random.poisson(np.exp(linear) * random.gamma(2, 0.5, rows)),
        inflated=random.poisson(np.exp(linear + 0.5)) * (random.random(rows) < 0.7),
        grade=np.digitize(linear + random.logistic(size=rows), [-0.5, 0.5, 1.5]),
        time=np.minimum(lifetime, followed),
        event=(lifetime < followed).astype(int),
    )


def in_r(call, file, repeats):
    """The log-likelihood and the best time, or NaN if R or its package is missing."""
    script = f"""data <- read.csv("{file}")
        seconds <- sapply(0:{repeats}, function(i) {{
          started <- Sys.time(); fit <<- {call}; vcov(fit); as.numeric(Sys.time() - started, "secs") }})
        cat(sprintf("%.10f", c(logLik(fit), min(seconds))))"""
    done = shutil.which("Rscript") and subprocess.run(["Rscript", "-e", script], capture_output=True)
    return map(float, done.stdout.split()) if done and done.returncode == 0 else (np.nan, np.nan)


def row(title, task, data, file):
    def ours():
        fit = ml.fit(task.model, data)
        assert fit.status == "ok"
        return fit.loglik, fit.se

    def theirs():
        result = task.in_statsmodels(data)
        return result.llf, result.bse

    repeats = 10 if len(data) < 10_000 else 2
    (loglik, _), first, own = timed(ours, repeats)
    (other, _), _, python = timed(theirs, repeats) if task.in_statsmodels else ((np.nan, 0), 0, np.nan)
    third, r = in_r(task.in_r, file, repeats)
    assert not np.nanmax(np.abs(np.subtract([loglik, other, third], loglik))) > 0.01
    times = [f"{1e3 * seconds:,.1f}" if np.isfinite(seconds) else "" for seconds in (own, python, r)]
    return [title, f"{len(data):,}", f"{first:.1f}", *times, f"{np.fmin(python, r) / own:.1f}"]


def main():
    warnings.simplefilter("ignore")
    print_machine("formulaic", "statsmodels")
    rows = []
    for size in map(int, sys.argv[1:] or [300, 200_000]):
        with tempfile.TemporaryDirectory() as folder:
            data, file = made_up(size), Path(folder) / "data.csv"
            data.to_csv(file, index=False)
            rows += [row(title, task, data, file) for title, task in TASKS.items()]
    print_table(["Regression", "Rows", "First s", "Then ms", "statsmodels ms", "R ms", "Ratio"], rows)


if __name__ == "__main__":
    main()
