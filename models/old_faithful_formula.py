"""Old Faithful's mixture of two normals, typed as a textbook prints it.

Data: Azzalini and Bowman (1990), by way of R's `datasets::faithful`.
"""

from pathlib import Path

import pandas as pd
from sympy import IndexedBase, Sum, exp, pi, sqrt, symbols

import mlejax as ml

faithful = pd.read_csv(Path(__file__).parent / "data" / "faithful.csv")

waiting, j = symbols("waiting j")
w, mu, sigma = symbols("w mu sigma", cls=IndexedBase)
normal = exp(-((waiting - mu[j]) ** 2) / (2 * sigma[j] ** 2)) / (sigma[j] * sqrt(2 * pi))

model = ml.Model.from_density(
    Sum(w[j] * normal, (j, 0, 1)),
    {w: ml.simplex(2), mu: ml.ordered(2), sigma: ml.positive(2)},
    support=ml.real(),
)
fit = ml.fit(model, faithful)
print(fit, end="\n\n")

# The formula is all that the simulation needs.
print(fit.coverage(replicates=2_000, methods="wald", seed=1))
