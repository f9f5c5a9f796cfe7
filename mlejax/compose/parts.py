"""A model as one part of a mixture, where it meets responses that are outside its own support."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mlejax.compose import distribution
from mlejax.compose.building import call, with_response
from mlejax.compose.masking import seamless_where
from mlejax.compose.truncated import Limit
from mlejax.errors import ModelError
from mlejax.families.tails import Tails
from mlejax.modelling.domains import Integers, Interval
from mlejax.modelling.frozen import FrozenMapping
from mlejax.modelling.layout import Values
from mlejax.modelling.model import Model, altered

_NEGLIGIBLE = -1e100  # a log-density; below it, the square of its slope may overflow


def log_density(part: Model, whole: Any, values: Values) -> jax.Array:
    """-inf, with no slope, where the part cannot give a response that is in the support `whole`."""
    assert part.response
    x = values[part.response]
    is_inside = (part.support == whole and part.response not in part.column_rules) or _is_inside(part, x)
    terms = jnp.asarray(call(part, "logpdf", with_response(part, values, _masked(part, is_inside, x))), float)
    if not terms.ndim and jnp.ndim(x):
        raise ModelError(f"To be mixed, {part.name} must return one term for each row, and not their sum.")
    terms = terms if is_inside is True else jnp.where(is_inside, terms, -jnp.inf)
    return seamless_where(jnp.less, terms, _NEGLIGIBLE)(-jnp.inf, terms)


def mean(part: Model, values: Values) -> jax.Array:
    lengths = (len(values[name]) for name in part.column_names if np.ndim(values.get(name, 0)))
    return distribution.mean(part, max(lengths, default=1), values)


def start(part: Model, columns: Values, rows: Any = True) -> Values:
    """The part's own, from those of these rows that it can have given."""
    assert part.response
    rows = rows & _is_inside(part, columns[part.response])
    if part.start is None or not np.any(rows):
        return {}
    if not np.all(rows):
        columns = {name: column[rows] if column.ndim else column for name, column in columns.items()}
    return dict(call(part, "start", columns))


def tail_functions(tails: Callable[[Values], Tails]) -> Mapping[str, Callable[[Values], jax.Array]]:
    return {"logcdf": lambda values: tails(values)[0], "logsf": lambda values: tails(values)[1]}


def can_draw(part: Model) -> bool:
    """If not, the whole is quicker to draw from its density."""
    return bool(part.sample or part.quantile)


def with_shared_rules(whole: Model, parts: Sequence[Model]) -> Model:
    """What only some parts ask of the response does not bind the whole."""
    assert whole.response
    is_shared = len({part.column_rules.get(whole.response) for part in parts}) == 1
    return loosened(
        whole, is_shared, {name for name in whole.codings if all(name in part.codings for part in parts)}
    )


def loosened(model: Model, keeps_rule: bool = False, kept_limits: Collection[str] = ()) -> Model:
    """Without its rule for the response, and with truncation limits that refuse no row."""
    rules = {name: rule for name, rule in model.column_rules.items() if keeps_rule or name != model.response}
    codings = {
        name: replace(coding, binds=False)
        if isinstance(coding, Limit) and name not in kept_limits
        else coding
        for name, coding in model.codings.items()
    }
    return altered(model, column_rules=FrozenMapping(rules), codings=FrozenMapping(codings))


def hull(supports: Sequence[Any]) -> Any:
    """The least range that holds them all."""
    lower, upper = min(each.lower for each in supports), max(each.upper for each in supports)
    return replace(supports[0], lower=lower, upper=upper)


def _is_inside(part: Model, x: Any) -> Any:
    if not isinstance(part.support, Interval | Integers) or np.ndim(x) > 1:
        return True
    rule = part.column_rules.get(part.response or "")
    return part.support.contains(x) & ((x != 0) if rule and rule.excludes_zero else True)


def _masked(part: Model, is_inside: Any, x: Any) -> jax.Array:
    """The part's formulas are given an x that they can take, or their NaN would reach the gradient."""
    support: Any = part.support
    if is_inside is True:
        return x
    if isinstance(support, Integers):
        return jnp.where(is_inside, x, int(np.clip(1, support.lower, support.upper)))
    return jnp.where(is_inside, x, support.constrain(jnp.zeros(1)))
