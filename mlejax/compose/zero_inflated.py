from mlejax.modelling.model import Model


def zero_inflated(model: Model) -> Model:
    raise NotImplementedError
