"""The sea level that Port Pirie exceeds once a century. Its profile interval is far from symmetric.

Data: annual maxima from 1923 to 1987, from Coles (2001), by way of the R package evd.
"""

from pathlib import Path

import pandas as pd

import mlejax as ml

data = pd.read_csv(Path(__file__).parent / "data" / "portpirie.csv")
fit = ml.fit(ml.families.gev.columns(x="level"), data)
print(fit, end="\n\n")

return_level = fit.derive(lambda p: ml.families.gev.quantile(1 - 1 / 100, **p), name="100-year level")
print(return_level.confint(method="wald"), end="\n\n")
print(return_level.confint(), end="\n\n")

print(fit.test({"shape": 0}))  # would the Gumbel distribution do?
