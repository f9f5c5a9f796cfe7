"""A normal mean with sigma known to be 1, where the likelihood gives the textbook interval exactly.

Data: 25 draws from N(10, 1), from the lecture notes "Parameter Estimation".
"""

from pathlib import Path
from statistics import NormalDist

import numpy as np
from jax.scipy.stats import norm

import mlejax as ml

x = np.loadtxt(Path(__file__).parent / "data" / "normal_known_sigma.csv", skiprows=1)

# The short form: a function of the parameters, and a start.
fit = ml.fit(lambda mu: norm.logpdf(x, mu, 1.0), start={"mu": 10.0})
print(fit, end="\n\n")
print(fit.confint(), end="\n\n")

margin = NormalDist().inv_cdf(0.975) / np.sqrt(len(x))
print(f"Textbook interval, mean ± z / sqrt(n): {x.mean() - margin:.4f} to {x.mean() + margin:.4f}")
