"""A model whose density is known only up to a constant, made whole."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.compose.building import beneath_observation
from mlejax.errors import ModelError
from mlejax.modelling.domains import Integers, Interval
from mlejax.modelling.independence import rows_are_independent
from mlejax.modelling.model import Model, altered
from mlejax.tracing.graph import Graph
from mlejax.tracing.program import trace
from mlejax.variates.integrand import Integrand, partner_slots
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
    if not _rows_are_independent(whole):
        raise ModelError(NOT_INDEPENDENT)
    if _rows_are_alike(at, whole.graph, rows):
        return log_integral(at, *ends)[0]
    # The kernel sees whole columns, so that t - t.mean() and closed-over columns stay right.
    return log_integral(lambda x: at(jnp.broadcast_to(x, (rows,))), *ends)


def _rows_are_alike(at: Callable[[jax.Array], jax.Array], graph: Graph, rows: int) -> bool:
    """Whether the response meets no column, and a single row would give the same formula."""
    makers = {slot: step for step in graph.steps for slot in step.outputs}

    def is_column(slot: int) -> bool:
        step = makers.get(slot)
        is_repeated = step and (step.elementwise or step.name == "broadcast_in_dim")
        return any(map(is_column, step.inputs)) if step and is_repeated else rows in graph.types[slot].shape

    if any(map(is_column, partner_slots(graph))):
        return False
    try:
        single = trace(at, jax.ShapeDtypeStruct((1,), float))
    except (TypeError, ValueError, IndexError):
        return False
    return single.result_types.shape == (1,) and _sizes_used(single.graph) == _sizes_used(graph)


def _sizes_used(graph: Graph) -> tuple[set[str], list[tuple[int, ...]]]:
    """Where the number of rows would show, if the kernel took len(y) or summed an array of y's shape."""
    with_response = graph.downstream(graph.arguments)
    steps = [step for step in graph.steps if not step.elementwise and with_response.isdisjoint(step.inputs)]
    shapes = [
        graph.types[slot].shape for step in steps if step.name != "broadcast_in_dim" for slot in step.inputs
    ]
    return set(map(repr, graph.literals.values())), shapes


def _rows_are_independent(integrand: Integrand) -> bool:
    """Certain for an elementwise kernel. Any other is tried with made-up numbers, and again after a fit."""
    if all(step.elementwise for step in integrand.steps):
        return True
    random = np.random.default_rng(0)
    partners = [random.uniform(0.2, 0.8, part.shape).astype(part.dtype) for part in integrand.partners]
    made_up = replace(integrand, partners=partners, lower=-math.inf, upper=math.inf)
    pure = random.uniform([[0.1], [0.5]], [[0.5], [0.9]], (2, integrand.rows))
    pure = np.floor(4 * pure) if integrand.discrete else pure
    with jax.ensure_compile_time_eval():
        return rows_are_independent(lambda x: np.asarray(_heights(made_up, x[None]))[0], *pure)


_heights = jax.jit(Integrand.height)
