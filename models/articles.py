"""Articles by doctoral students in biochemistry. Are there more with none than the counts' spread explains?

Data: Long (1990), by way of the R package pscl.
"""

from pathlib import Path

import pandas as pd

import mlejax as ml
from mlejax.families import negative_binomial, poisson

data = pd.read_csv(Path(__file__).parent / "data" / "biochemists.csv")
terms = "fem + mar + kid5 + phd + ment"

fit = ml.fit(
    ml.regression(ml.zero_inflated(negative_binomial), f"art ~ {terms}", formulas={"zero": terms}), data
)
print(fit, end="\n\n")

simpler = {
    "poisson": ml.fit(ml.regression(poisson, f"art ~ {terms}"), data),
    "negative_binomial": ml.fit(ml.regression(negative_binomial, f"art ~ {terms}"), data),
}
print(ml.compare(zero_inflated=fit, **simpler), end="\n\n")

# The chance of being a student who never publishes, by the number of the mentor's own articles.
students = pd.DataFrame({"fem": "Women", "mar": "Single", "kid5": 0, "phd": 3.0, "ment": [0, 2, 5]})
print(fit.predict(students, parameter="zero"))
