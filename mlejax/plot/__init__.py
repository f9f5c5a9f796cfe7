"""Pictures of fits and studies. Each takes `ax=`, and returns the matplotlib axes that it drew on."""

from mlejax.plot.animations import Animation, animate_density, animate_path
from mlejax.plot.densities import density, observation
from mlejax.plot.forest import forest
from mlejax.plot.likelihoods import contours, loglik, profile
from mlejax.plot.probabilities import cdf, pp, qq
from mlejax.plot.studies import coverage, zipper

__all__ = [
    "Animation",
    "animate_density",
    "animate_path",
    "cdf",
    "contours",
    "coverage",
    "density",
    "forest",
    "loglik",
    "observation",
    "pp",
    "profile",
    "qq",
    "zipper",
]
