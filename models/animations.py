"""The optimiser at work from mu = 0 and sigma = 1, as two GIFs in the current folder.

Data: 100 draws from N(150, 20²).
"""

from pathlib import Path

import numpy as np
from jax.scipy.stats import norm

import mlejax as ml

x = np.loadtxt(Path(__file__).parent / "data" / "normal_far_start.csv", skiprows=1)

model = ml.Model(lambda x, mu, sigma: norm.logpdf(x, mu, sigma), {"mu": ml.real(), "sigma": ml.positive()})
fit = ml.fit(model, x, start={"mu": 0, "sigma": 1})

ml.plot.animate_density(fit).save("density.gif")
ml.plot.animate_path(fit).save("path.gif")
print(f"Wrote density.gif and path.gif, which end at mu = {fit.params['mu']:.3f}.")
