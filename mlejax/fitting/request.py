"""What a fit was given."""

from typing import Any, NamedTuple

from mlejax.modelling.data import Data
from mlejax.modelling.model import Model


class Request(NamedTuple):
    """The model with its sizes settled, its data, and the options of `fit`."""

    model: Model
    data: Data
    start: Any = None
    fixed: Any = None
    constraints: Any = None
    penalty: Any = None
    solver: str = "auto"
    dropped: int = 0  # rows that had a missing value
