"""A normal sample with both parameters unknown. The profile interval for sigma is not symmetric.

Data: 200 draws from N(5.5, 1.8²), from the lecture notes "Parameter Estimation".
"""

from pathlib import Path

import pandas as pd
from jax.scipy.stats import norm

import mlejax as ml

data = pd.read_csv(Path(__file__).parent / "data" / "normal.csv")


def normal(x, mu, sigma):
    return norm.logpdf(x, mu, sigma)


model = ml.Model(normal, {"mu": ml.real(), "sigma": ml.positive()}, support=ml.real())
fit = ml.fit(model, data)
print(fit, end="\n\n")
print(fit.confint(), end="\n\n")

# Both kinds of interval do well at this size. With ten observations neither does.
print(fit.coverage(n=[10, 200], seed=1))
