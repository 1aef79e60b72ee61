"""Model-based geostatistics in JAX."""

import os

import jax

if "JAX_ENABLE_X64" not in os.environ:
    jax.config.update("jax_enable_x64", True)

from mbgeo import convert, datasets, errors, priors
from mbgeo.data.grid import grid
from mbgeo.errors import MbgeoError, MbgeoWarning
from mbgeo.families.boxcox import BoxCox
from mbgeo.families.hurdle import Hurdle
from mbgeo.kernels.anisotropy import Anisotropy, Zonal
from mbgeo.kernels.coregionalization import Coregionalization
from mbgeo.kernels.families import (
    Cauchy,
    Circular,
    Cubic,
    Custom,
    Exponential,
    Gaussian,
    Linear,
    Matern,
    Microscale,
    NoField,
    Power,
    PoweredExponential,
    Spherical,
    Wave,
    Wendland,
)
from mbgeo.kernels.parameters import Estimate
from mbgeo.kernels.temporal import Gneiting, Periodic
from mbgeo.kernels.varying import Varying
from mbgeo.models.classical import idw, variogram
from mbgeo.models.exploration import explore, gallery
from mbgeo.models.field import field_distribution, simulate
from mbgeo.models.indicator import IndicatorModel
from mbgeo.models.loading import load
from mbgeo.models.model import Model
from mbgeo.models.multi import MultiModel
from mbgeo.outputs.prediction import Prediction
from mbgeo.results.fit import Fit
from mbgeo.results.posterior import Posterior
from mbgeo.solvers.choice import Vecchia
from mbgeo.studies.comparison import compare
from mbgeo.studies.likelihood_ratio import likelihood_ratio_test
from mbgeo.studies.study import study
from mbgeo.studies.trial import Estimator
from mbgeo.validation.folds import Periods, SpatialBlocks

__version__ = "0.4.0"

__all__ = [
    "Anisotropy",
    "BoxCox",
    "Cauchy",
    "Circular",
    "Coregionalization",
    "Cubic",
    "Custom",
    "Estimate",
    "Estimator",
    "Exponential",
    "Fit",
    "Gaussian",
    "Gneiting",
    "Hurdle",
    "IndicatorModel",
    "Linear",
    "Matern",
    "MbgeoError",
    "MbgeoWarning",
    "Microscale",
    "Model",
    "MultiModel",
    "NoField",
    "Periodic",
    "Periods",
    "Posterior",
    "Power",
    "PoweredExponential",
    "Prediction",
    "SpatialBlocks",
    "Spherical",
    "Varying",
    "Vecchia",
    "Wave",
    "Wendland",
    "Zonal",
    "compare",
    "convert",
    "datasets",
    "errors",
    "explore",
    "field_distribution",
    "gallery",
    "grid",
    "idw",
    "likelihood_ratio_test",
    "load",
    "priors",
    "simulate",
    "study",
    "variogram",
]
