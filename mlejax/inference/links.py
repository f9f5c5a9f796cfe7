"""A scale with no ends for a bounded quantity: the log of the distance from one end, or the logit."""

from typing import Any

import numpy as np


def link(value: Any, lower: Any, upper: Any, xp: Any = np) -> Any:
    below, above = xp.isfinite(lower), xp.isfinite(upper)
    linked = xp.log(xp.where(below, value - lower, 1.0)) - xp.log(xp.where(above, upper - value, 1.0))
    return xp.where(below | above, linked, value)


def unlink(linked: Any, lower: Any, upper: Any, xp: Any = np) -> Any:
    below, above = xp.isfinite(lower), xp.isfinite(upper)
    values = [
        lower + (upper - lower) / (1 + xp.exp(-linked)),
        lower + xp.exp(linked),
        upper - xp.exp(-linked),
    ]
    return xp.select([below & above, below, above], values, linked)


def link_slope(value: Any, lower: Any, upper: Any, xp: Any = np) -> Any:
    return xp.where(xp.isfinite(lower) | xp.isfinite(upper), 1 / (value - lower) + 1 / (upper - value), 1.0)
