"""A fit as it is printed."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from mlejax.display.report import Report
from mlejax.errors import listing
from mlejax.modelling.data import SAMPLING_WEIGHTS
from mlejax.solving.solution import Outcome

if TYPE_CHECKING:
    from mlejax.fitting.result import Fit


def summary(fit: "Fit", kind: str = "Maximum-likelihood", remarks: Sequence[str] = ()) -> Report:
    observations = f" to {fit.nobs:,} observation{'s' * (fit.nobs != 1)}" if fit.nobs else ""
    subject = f" of {fit.model.name}" if "<" not in fit.model.name else ""
    criteria = f"Log-likelihood {fit.loglik:.4f}   AIC {fit.aic:.2f}"
    criteria += f"   BIC {fit.bic:.2f}" * bool(fit.nobs)
    if SAMPLING_WEIGHTS in fit._data.weights:
        criteria = f"Weighted log-likelihood {fit.loglik:.4f}, with sampling weights scaled to a mean of 1"
    if fit._outcome == Outcome.UNBOUNDED:
        criteria = "The log-likelihood has no upper bound."
    fixed = [
        f"{label} = {value[index]:.6g}"
        for name, value in fit._fixed.items()
        for index, label in fit.model.params[name].entries(name).items()
        if not np.isnan(value[index])
    ]
    notes = [criteria, *remarks] + [f"Fixed: {listing(fixed, 12)}"] * bool(fixed)
    if count := len(fit._problem.conditions.is_equality):
        notes.append(f"Under {count} constraint{'s' * (count > 1)}, which the standard errors respect.")
    if fit._problem.conditions.penalty and not fit.bias:
        notes.append(
            f"The log-likelihood and the errors include a penalty of {fit.penalty:.4f}. AIC and BIC "
            f"leave it out, and count {fit.df:.2f} effective parameters."
        )
    if dropped := fit._request.dropped:
        notes.append(f"Dropped {dropped:,} row{'s' * (dropped > 1)} with a missing value.")
    if fit._inference.sandwich:
        notes.append(fit._inference.sandwich.describe())
        if (is_lost := np.isnan(fit._table.se) & ~np.isnan(fit._plain.estimates.se[0])).any():
            notes.append(
                f"{listing(np.array(fit.names)[is_lost])} has no robust error, because it fits a single row "
                "or cluster exactly."
            )
    notes += [*fit.messages, *fit.notes]
    return fit._table.report([f"{kind} fit{subject}{observations}", f"Status: {fit.status}"], notes)
