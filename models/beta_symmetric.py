"""A Beta(a, a) sample: one parameter, whose estimate has no closed form.

Data: 150 draws from Beta(2.5, 2.5), from the lecture notes "Parameter Estimation".
"""

from pathlib import Path

import jax.numpy as jnp
import pandas as pd

import mlejax as ml

data = pd.read_csv(Path(__file__).parent / "data" / "beta_symmetric.csv")


def symmetric_beta(x, a):
    return (a - 1) * jnp.log(x * (1 - x)) - ml.special.log_beta(a, a)


fit = ml.fit(ml.Model(symmetric_beta, {"a": ml.positive()}, support=ml.unit()), data)
print(fit, end="\n\n")
print(fit.confint())
