from typing import Any

from mlejax.modelling.model import Model


def truncated(model: Model, lower: Any = None, upper: Any = None) -> Model:
    raise NotImplementedError
