"""A Beta(a, a) sample, with the derivation that shows why its estimate has no closed form.

Data: 150 draws from Beta(2.5, 2.5), from the lecture notes "Parameter Estimation".
"""

from pathlib import Path

import pandas as pd
from sympy import gamma, sqrt, symbols

import mlejax as ml

data = pd.read_csv(Path(__file__).parent / "data" / "beta_symmetric.csv")

x, a = symbols("x a", positive=True)
density = gamma(2 * a) / gamma(a) ** 2 * x ** (a - 1) * (1 - x) ** (a - 1)
model = ml.Model.from_density(density, [a], support=ml.unit())

derivation = model.derivation()
print(derivation, end="\n\n")

fit = ml.fit(model, data)
print(fit, end="\n\n")
print(fit.confint(), end="\n\n")

# The Hessian has no x in it, so the observed information is the expected one.
se = 1 / sqrt(fit.nobs * derivation.information[0, 0].subs(a, fit.params["a"]))
print(f"The standard error from the trigamma formula is {se:.6f}, and from the fit {fit.se['a']:.6f}.")
