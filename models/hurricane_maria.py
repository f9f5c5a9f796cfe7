"""Excess deaths in Puerto Rico after Hurricane Maria.

The daily death rate is one constant before the storm, and higher by `mu` after it.

Data: Puerto Rico Department of Health, 2017, as quoted in the lecture notes "Parameter Estimation".
"""

from pathlib import Path

import pandas as pd
from jax.scipy.stats import binom, poisson

import mlejax as ml

folder = Path(__file__).parent / "data"
first_counts, updated_counts = pd.read_csv(folder / "maria.csv"), pd.read_csv(folder / "maria_updated.csv")


def per_person(deaths, days, population, after, p, mu):
    return binom.logpmf(deaths, days * population, p + mu * after)


def per_day(deaths, days, after, rate, mu):
    return poisson.logpmf(deaths, days * (rate + mu * after))


def report(title, fit, exposure):
    excess = fit.derive(lambda params: exposure * params["mu"])
    wald, profile = excess.confint(method="wald"), excess.confint()
    print(f"== {title} ==\n\n{fit}\n")
    print(f"Excess deaths: {excess.value:.0f}")
    print(f"  Wald {wald[0]:.0f} to {wald[1]:.0f}, profile {profile[0]:.0f} to {profile[1]:.0f}\n")


# The risks are near 2e-5, and R's nlm differences them with a step of 1e-4, where the likelihood
# underflows. So it returns its start, with a Hessian of -Inf. Exact derivatives take no such steps.
binomial_model = ml.Model(per_person, {"p": ml.unit(), "mu": ml.real()}, support=ml.integers())
binomial_fit = ml.fit(binomial_model, first_counts, start={"p": 2.379e-5, "mu": 5.842e-6})
report("Binomial: the risk for one person on one day", binomial_fit, exposure=42 * 3_500_000)

poisson_model = ml.Model(per_day, {"rate": ml.positive(), "mu": ml.real()}, support=ml.integers())
report("Poisson: deaths in one day", ml.fit(poisson_model, first_counts), exposure=42)
report("Poisson, with the updated counts", ml.fit(poisson_model, updated_counts), exposure=72)
