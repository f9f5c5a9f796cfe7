"""Short sums, term by term. All rows take the same x, which makes them far cheaper than a march."""

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.variates.scouting import MOST_LISTED, NEGLIGIBLE, Outlook
from mlejax.variates.tallies import Tallies, Total

_BLOCK = 16

_State = tuple[jax.Array, Total, jax.Array]


def list_terms(tallies: Tallies, outlook: Outlook, total: Total) -> tuple[Total, jax.Array]:
    """The totals from the support's lower end, and the rows for which they are complete."""
    lower, upper = tallies.integrand.lower, tallies.integrand.upper

    def add_block(state: _State) -> _State:
        first, total, _ = state
        kernel, following = tallies.at(first + np.arange(_BLOCK)[:, None]), first + _BLOCK
        total = total.at_least(kernel.value.max(axis=0))
        sums = total.sums + tallies.terms(kernel, total.level).sum(axis=1)
        has_faded = kernel.value[-4:].max(axis=0) < total.level - NEGLIGIBLE
        is_done = (following > upper) | ((following > outlook.last) & has_faded)
        return following, total._replace(sums=sums), is_done

    def goes_on(state: _State) -> jax.Array:
        first, _, is_done = state
        return (outlook.is_listed & ~outlook.is_hopeless & ~is_done).any() & (first < lower + 2 * MOST_LISTED)

    state = jnp.asarray(lower, float), total, jnp.zeros_like(outlook.is_listed)
    _, total, is_done = jax.lax.while_loop(goes_on, add_block, state)
    return total, is_done & outlook.is_listed
