from mlejax.modelling.model import Model


def censored(
    model: Model, *, event: str | None = None, side: str = "right", upper: str | None = None
) -> Model:
    raise NotImplementedError
