"""Old Faithful's waiting times as a picture, old_faithful.png, in the current folder.

Data: Azzalini and Bowman (1990), by way of R's `datasets::faithful`.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import mlejax as ml

faithful = pd.read_csv(Path(__file__).parent / "data" / "faithful.csv")
normal = ml.families.normal.columns(x="waiting")
fit = ml.fit(ml.mixture(normal, normal), faithful)
study = fit.coverage(n=[100, 272, 1000], replicates=10_000, seed=1)

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(14, 4), layout="constrained")
ml.plot.density(fit, ax=left)
ml.plot.profile(fit, "sd_1", ax=middle)
ml.plot.coverage(study, "sd_1", ax=right)
figure.savefig("old_faithful.png", dpi=100)
plt.close(figure)
print(f"Wrote old_faithful.png, in which the short waits have the mean {fit.params['mean_1']:.4f}.")
