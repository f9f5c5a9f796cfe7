"""Waiting times between eruptions of Old Faithful, as a mixture of two normals.

Data: Azzalini and Bowman (1990), by way of R's `datasets::faithful`.
"""

from pathlib import Path

import jax.numpy as jnp
import pandas as pd
from jax.scipy.stats import norm

import mlejax as ml

faithful = pd.read_csv(Path(__file__).parent / "data" / "faithful.csv")


def geyser(waiting, w, mu, sigma):
    short = jnp.log(w) + norm.logpdf(waiting, mu[0], sigma[0])
    long = jnp.log1p(-w) + norm.logpdf(waiting, mu[1], sigma[1])
    return jnp.logaddexp(short, long)


def gap(params):
    return params["mu"][1] - params["mu"][0]


# Ordering the means keeps the components from swapping their labels.
model = ml.Model(geyser, {"w": ml.unit(), "mu": ml.ordered(2), "sigma": ml.positive(2)}, support=ml.real())
fit = ml.fit(model, faithful)
print(fit, end="\n\n")
print(fit.confint(), end="\n\n")
print(fit.derive(gap).confint(), end="\n\n")

# Do those intervals cover at n = 272? Simulate from the fit, and count.
print(fit.coverage(replicates=10_000, derived={"gap": gap}, seed=1))
