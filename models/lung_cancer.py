"""Survival with advanced lung cancer: a Weibull regression, with 63 of 227 lifetimes censored.

Data: Loprinzi et al. (1994), by way of the R package survival.
"""

from pathlib import Path

import pandas as pd

import mlejax as ml

data = pd.read_csv(Path(__file__).parent / "data" / "lung.csv")
lifetimes = ml.censored(ml.families.weibull, event="event")
fit = ml.fit(ml.regression(lifetimes, "time ~ age + sex + ecog"), data)
print(fit, end="\n\n")
print(fit.test({"shape": 1}), end="\n\n")  # is the hazard constant?

patients = {"age": [60, 60], "sex": ["female", "male"], "ecog": [1, 1]}
print(fit.predict(patients, quantile=0.5), end="\n\n")
print(fit.predict(patients, survival=365), end="\n\n")

# A simulation has to be told how lifetimes come to be censored. This copies the study's own pattern.
print(fit.coverage(replicates=2_000, methods="wald", generator=ml.censoring(resample=True), seed=1))
