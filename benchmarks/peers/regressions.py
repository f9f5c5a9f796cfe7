"""Large regressions from arrays, which is these tools' fastest way in. `X` has the intercept's column."""

import numpy as np
import pandas as pd
from comparison import Answers
from glum import GeneralizedLinearRegressor, NegativeBinomialDistribution
from lifelines import WeibullAFTFitter
from scipy.special import digamma, polygamma
from statsmodels.discrete.discrete_model import Logit, NegativeBinomial


def statsmodels_logistic(X, y):
    found = Logit(y, X, check_rank=False, hasconst=True).fit(disp=False)
    return Answers(found.params, found.bse)


def statsmodels_negative_binomial(X, y):
    found = NegativeBinomial(y, X, check_rank=False, hasconst=True).fit(disp=False, maxiter=500)
    size = 1 / found.params[-1]
    return Answers(np.append(found.params[:-1], size), np.append(found.bse[:-1], found.bse[-1] * size**2))


def glum_model(family):
    return GeneralizedLinearRegressor(family=family, alpha=0, fit_intercept=False, warm_start=True)


def glum_errors(model, X, y):
    return model.std_errors(X, y, dispersion=1, robust=False, expected_information=True)


def glum_logistic(X, y):
    model = glum_model("binomial").fit(X, y)
    return Answers(model.coef_, glum_errors(model, X, y))


def glum_negative_binomial(X, y):
    """glum needs the size, so it takes turns with Newton's method for that, as R's `glm.nb` does."""
    model = glum_model("poisson").fit(X, y)
    mean, frequencies = model.predict(X), np.bincount(y.astype(int))
    size, counts = (mean @ mean) / np.sum((y - mean) ** 2 - mean), np.arange(len(frequencies))
    for _ in range(25):
        model.set_params(family=NegativeBinomialDistribution(1 / size)).fit(X, y)
        total = size + model.predict(X)
        ratio = (y + size) / total
        score = frequencies @ (digamma(size + counts) - digamma(size))
        score += np.sum(np.log(size / total) + 1 - ratio)
        information = frequencies @ (polygamma(1, size) - polygamma(1, size + counts))
        information += np.sum((2 - ratio) / total - 1 / size)
        size += score / information
        if score**2 < 4 * information:  # Newton's error after so short a step is negligible
            break
    return Answers(np.append(model.coef_, size), np.append(glum_errors(model, X, y), information**-0.5))


def lifelines_weibull(X, time, event):
    table = pd.DataFrame(X).add_prefix("x").assign(time=time, event=event).drop(columns="x0")
    found = WeibullAFTFitter().fit(table, "time", "event")
    order = [("lambda_", name) for name in ["Intercept", *table.columns[:-2]]]
    shape, log_error = np.exp(found.params_["rho_"].item()), found.standard_errors_["rho_"].item()
    return Answers(
        np.append(found.params_[order], shape), np.append(found.standard_errors_[order], shape * log_error)
    )


PEERS = {
    "logistic": {"statsmodels": statsmodels_logistic, "glum": glum_logistic},
    "negative_binomial": {"statsmodels": statsmodels_negative_binomial, "glum": glum_negative_binomial},
    "weibull": {"lifelines": lifelines_weibull},
}
