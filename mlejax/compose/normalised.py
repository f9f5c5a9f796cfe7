"""A model whose density is known only up to a constant, made whole."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from mlejax.compose.building import beneath_observation
from mlejax.compose.kernels import has_independent_rows, rows_are_alike
from mlejax.errors import ModelError
from mlejax.modelling.domains import Integers, Interval
from mlejax.modelling.model import Model, altered
from mlejax.variates.integrand import Integrand
from mlejax.variates.quadrature import log_integral

NOT_INDEPENDENT = (
    "ml.normalised integrates each row by itself, but the rows are not independent: a term of logpdf "
    "depends on the response in other rows. Give lagged or averaged responses as columns of their own."
)


@beneath_observation
def normalised(model: Model) -> Model:
    """The model whose log-density is `model.logpdf`, less the log of its integral over the support.

    `model.logpdf` is a log-kernel: it may leave out any terms that do not involve the response. The
    integral, or for `ml.integers` the sum, is found numerically for each row's covariates, and has exact
    derivatives.
    """
    support, response = model.support, model.response
    if response is None:
        raise ModelError(
            "ml.normalised needs a response to integrate over, but logpdf has no data argument. Give it "
            "one, in place of closing over the data."
        )
    if support is None:
        raise ModelError(
            f"ml.normalised needs to know where to integrate over {response}. Give the model a support, "
            "such as support=ml.real(), ml.interval(lower, upper) or ml.integers()."
        )
    if not isinstance(support, Integers | Interval) or (isinstance(support, Interval) and support.shape):
        raise ModelError(f"ml.normalised integrates over one number, but the support is {support}.")
    if model.independent is False:
        raise ModelError(NOT_INDEPENDENT)
    if kernel_of(model):
        return model

    def log_density(log_kernel: Callable[..., Any], /, **values: Any) -> jax.Array:
        observed = jnp.asarray(values[response])

        def at(x: jax.Array) -> jax.Array:
            given = values | {response: x.astype(observed.dtype)}
            return jnp.asarray(model.signature.call(log_kernel, given))

        terms = at(observed)
        if observed.ndim != 1 or terms.shape != observed.shape:
            raise ModelError(
                f"ml.normalised needs one number of {response} and one term of logpdf for each row, not "
                f"their sum, but these have the shapes {observed.shape} and {terms.shape}."
            )
        return terms - _log_constants(at, len(observed), support)

    # As an argument of a partial, the user's function stays in sight of the check for changed globals.
    logpdf = partial(log_density, model.logpdf)
    vars(logpdf).update(signature=model.signature, __name__=model.name, kernel=model)
    source = model.source and model.source.normalised(response)
    # These describe the kernel's own distribution, which a narrower support would have truncated.
    dropped = dict.fromkeys(["sample", "quantile", "logcdf", "logsf", "mean"])
    return altered(model, logpdf=logpdf, source=source, **dropped)


def kernel_of(model: Model) -> Model | None:
    """The model that this one is the normalised form of, if it is one."""
    kernel = getattr(model.logpdf, "kernel", None)
    return kernel if isinstance(kernel, Model) else None


def _log_constants(
    at: Callable[[jax.Array], jax.Array], rows: int, support: Integers | Interval
) -> jax.Array:
    """One for each row, or a scalar if they share it."""
    ends = support.lower, support.upper, isinstance(support, Integers)
    whole = Integrand.of(at, rows, *ends)
    if not has_independent_rows(whole):
        raise ModelError(NOT_INDEPENDENT)
    if rows_are_alike(at, whole.graph, rows):
        return log_integral(at, *ends)[0]
    # The kernel sees whole columns, so that t - t.mean() and closed-over columns stay right.
    return log_integral(lambda x: at(jnp.broadcast_to(x, (rows,))), *ends)
