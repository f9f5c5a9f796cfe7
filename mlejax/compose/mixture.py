from mlejax.modelling.model import Model


def mixture(*components: Model) -> Model:
    raise NotImplementedError
