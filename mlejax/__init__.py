"""Maximum-likelihood estimation on JAX, with exact derivatives and fast coverage studies.

Importing it turns on JAX's float64 for the whole process.
"""

import jax

if not jax.config.read("jax_enable_x64"):
    jax.config.update("jax_enable_x64", True)
    jax.clear_caches()  # an earlier trace keeps its NumPy constants in float32

from mlejax import families, plot, special, variates
from mlejax.compose.binned import binned
from mlejax.compose.censored import censored
from mlejax.compose.joint import joint
from mlejax.compose.mixture import mixture
from mlejax.compose.normalised import normalised
from mlejax.compose.regression import regression
from mlejax.compose.truncated import truncated
from mlejax.compose.zero_inflated import zero_inflated
from mlejax.errors import DataError, FitWarning, ModelError
from mlejax.fitting.bootstrap import Bootstrap, DerivedBootstrap
from mlejax.fitting.comparison import Comparison, compare
from mlejax.fitting.derived import Derived
from mlejax.fitting.fit import fit
from mlejax.fitting.group_fits import GroupFits, GroupIntervals
from mlejax.fitting.groups import fit_groups
from mlejax.fitting.hypotheses import lr_test
from mlejax.fitting.intervals import Intervals
from mlejax.fitting.maxima import Maxima
from mlejax.fitting.planning import power, sample_size
from mlejax.fitting.predictions import Prediction
from mlejax.fitting.profiles import Profile, Region
from mlejax.fitting.result import Fit
from mlejax.fitting.significance import HypothesisTest
from mlejax.likelihood.likelihood import Likelihood
from mlejax.modelling.domains import covariance, integers, interval, ordered, positive, real, simplex, unit
from mlejax.modelling.model import Model
from mlejax.sharing.files import load, save
from mlejax.sharing.report import report
from mlejax.sharing.saved import Saved
from mlejax.simulation.schemes import CensoringScheme, censoring
from mlejax.solving.solution import Status
from mlejax.studies.coverage import coverage
from mlejax.studies.goodness import GoodnessOfFit
from mlejax.studies.rejections import PowerStudy
from mlejax.studies.simulate import simulate
from mlejax.studies.sizing import SampleSize
from mlejax.studies.study import CoverageStudy

__version__ = "0.7.0"

__all__ = [
    "Bootstrap",
    "CensoringScheme",
    "Comparison",
    "CoverageStudy",
    "DataError",
    "Derived",
    "DerivedBootstrap",
    "Fit",
    "FitWarning",
    "GoodnessOfFit",
    "GroupFits",
    "GroupIntervals",
    "HypothesisTest",
    "Intervals",
    "Likelihood",
    "Maxima",
    "Model",
    "ModelError",
    "PowerStudy",
    "Prediction",
    "Profile",
    "Region",
    "SampleSize",
    "Saved",
    "Status",
    "binned",
    "censored",
    "censoring",
    "compare",
    "covariance",
    "coverage",
    "families",
    "fit",
    "fit_groups",
    "integers",
    "interval",
    "joint",
    "load",
    "lr_test",
    "mixture",
    "normalised",
    "ordered",
    "plot",
    "positive",
    "power",
    "real",
    "regression",
    "report",
    "sample_size",
    "save",
    "simplex",
    "simulate",
    "special",
    "truncated",
    "unit",
    "variates",
    "zero_inflated",
]
