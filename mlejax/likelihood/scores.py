"""The score of each term, on the user's scale."""

import jax
import jax.numpy as jnp

from mlejax.likelihood.problem import Problem
from mlejax.modelling.layout import Values


def term_scores(problem: Problem, params: Values, response: jax.Array) -> jax.Array:
    """The terms' shape, with a last axis for `layout.names`. Forward mode keeps a NaN in its own row."""
    layout, columns = problem.layout, problem.columns(response)

    def terms(scalars: jax.Array) -> jax.Array:
        return problem.density(layout.with_scalars(params, scalars), columns)

    return jax.jacfwd(terms)(jnp.concatenate(layout.scalars(params)))
