"""Special functions that stay accurate, with their derivatives, where JAX's do not."""

from mlejax.special.gamma import log_beta
from mlejax.special.incomplete import log_betainc, log_betaincc, log_gammainc, log_gammaincc

__all__ = ["log_beta", "log_betainc", "log_betaincc", "log_gammainc", "log_gammaincc"]
