"""Special functions that stay accurate, with their derivatives, where JAX's do not."""

from mlejax.special.gamma import log_beta

__all__ = ["log_beta"]
