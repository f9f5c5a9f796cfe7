"""Why no start was usable: the data, the derivatives, or the start itself."""

import numpy as np

from mlejax.errors import DataError, ModelError
from mlejax.fitting.terms import evaluate
from mlejax.likelihood.faults import faulty_derivatives, row_values
from mlejax.modelling.data import Data
from mlejax.modelling.layout import describe_point
from mlejax.modelling.model import Model
from mlejax.replication.fitter import Fitter
from mlejax.solving.starts import candidate_starts


def explain_bad_start(
    model: Model, data: Data, fitter: Fitter, sample: np.ndarray, given: np.ndarray, start: np.ndarray
) -> ValueError:
    """Blames the data for a row that is impossible at every start, and otherwise the start."""
    layout = fitter.problem.layout
    terms, params = evaluate(fitter, start)
    point = describe_point(model.params, params)
    if np.isfinite(terms).all():
        fault = faulty_derivatives(fitter.problem, fitter.responses[0], start) or (
            "Look for sqrt, log or a division at 0, in either branch of a jnp.where too."
        )
        return ModelError(
            f"logpdf is finite at the start ({point}), but its derivatives are not. {fault} Write that step "
            "so that no parameter meets a 0 or an infinity in it, give such rows their own branch of a "
            "jnp.where, or try another start."
        )

    hopeless = ~np.isfinite(terms)
    for candidate in fitter.problem.into_basis(candidate_starts(layout, sample)[0]):
        if hopeless.any():
            hopeless &= ~np.isfinite(evaluate(fitter, candidate)[0])
    if hopeless.any() and not hopeless.all():
        row = int(np.argmax(hopeless))
        number = row if data.table.kept is None else data.table.kept[row]
        values = row_values({model.column_names[name]: x for name, x in data.columns.items()}, row)
        return DataError(
            f"logpdf is {terms[row]} in {data.table.rows_named(hopeless)}, at every parameter value that "
            f"was tried{f'. Row {number} has {values}' if values else ''}. Such data are missing, outside "
            "the distribution's support, or at an end of it. Correct them. If the support depends on a "
            "parameter, give a start that covers them."
        )

    faulty = ~np.isfinite(terms)
    fault = f"logpdf is {terms[faulty][0]}" + (f" in {data.table.rows_named(faulty)}" if terms.ndim else "")
    if np.isnan(given).any():
        return ModelError(
            f"No start with a finite log-likelihood was found. At {point}, {fault}. Give start=, and check "
            "that each parameter has its domain and that the data are possible under the model."
        )
    return ModelError(f"At the start ({point}), {fault}. Choose a start at which all the data are possible.")
