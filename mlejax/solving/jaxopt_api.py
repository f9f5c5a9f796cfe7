"""The parts of jaxopt that are used, imported without its notice that it is unmaintained."""

import warnings

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", message="JAXopt is no longer maintained")
    from jaxopt import BFGS, LBFGS
    from jaxopt.base import IterativeSolver, OptStep

__all__ = ["BFGS", "LBFGS", "IterativeSolver", "OptStep"]
