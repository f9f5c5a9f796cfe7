"""A normal sample fitted from a start that is 150 standard deviations away, beside least squares.

Data: 100 draws from N(150, 20²).
"""

from pathlib import Path

import numpy as np
from jax.scipy.stats import norm

import mlejax as ml

x = np.loadtxt(Path(__file__).parent / "data" / "normal_far_start.csv", skiprows=1)
n = len(x)

model = ml.Model(lambda x, mu, sigma: norm.logpdf(x, mu, sigma), {"mu": ml.real(), "sigma": ml.positive()})
fit = ml.fit(model, x, start={"mu": 0, "sigma": 1})
print(fit.trace, end="\n\n")
print(fit, end="\n\n")

(intercept,), (squares,), *_ = np.linalg.lstsq(np.ones((n, 1)), x)
residual_sd = np.sqrt(squares / (n - 1))
print(f"Least squares: mean {intercept:.4f}, residual standard deviation {residual_sd:.4f}")
ratio = residual_sd / fit.params["sigma"]
print(f"The sigmas' ratio is {ratio:.6f}, and sqrt(n / (n - 1)) is {np.sqrt(n / (n - 1)):.6f}.")
print(
    "Both start from one sum of squared residuals. Maximum likelihood divides it by n. Least squares\n"
    "divides it by n - 1, since estimating the mean uses up a degree of freedom, and that makes its\n"
    "variance unbiased."
)
