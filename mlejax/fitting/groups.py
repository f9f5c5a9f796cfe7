from typing import Any

from mlejax.modelling.model import Model


def fit_groups(model: Model, data: Any, by: Any) -> Any:
    raise NotImplementedError
