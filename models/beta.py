"""A Beta(a, b) sample. The two shapes are strongly correlated, and their mean is known far better.

Data: 200 draws from Beta(2.5, 3.8), from the lecture notes "Parameter Estimation".
"""

from pathlib import Path

import jax.numpy as jnp
import pandas as pd

import mlejax as ml

data = pd.read_csv(Path(__file__).parent / "data" / "beta.csv")


def beta(x, a, b):
    return (a - 1) * jnp.log(x) + (b - 1) * jnp.log1p(-x) - ml.special.log_beta(a, b)


fit = ml.fit(ml.Model(beta, {"a": ml.positive(), "b": ml.positive()}, support=ml.unit()), data)
print(fit, end="\n\n")
print(fit.confint(), end="\n\n")
print(f"Correlation of a and b: {fit.corr[0, 1]:.3f}", end="\n\n")
print(fit.derive(lambda p: p["a"] / (p["a"] + p["b"]), name="mean").confint())
