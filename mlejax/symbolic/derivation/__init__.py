"""The score, Hessian, information, sufficient statistics and estimate of a formula, as mathematics."""

from mlejax.symbolic.derivation.result import Derivation

__all__ = ["Derivation"]
