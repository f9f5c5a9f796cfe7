from mlejax.modelling.model import Model


def binned(model: Model, *, upper: str, counts: str) -> Model:
    raise NotImplementedError
