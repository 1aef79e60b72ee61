"""Measurements with heavy-tailed errors, of which a few wild ones do not bend the map."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from scipy import special

from mbgeo.arrays import Array, Floats
from mbgeo.families.base import REAL, Family
from mbgeo.families.links import IDENTITY
from mbgeo.kernels.parameters import Kind, Parameter, Role, parameter

_SQUARED_SCALE = Role(Kind.NUGGET, search=(1e-5, np.inf))
# A mean needs more than one degree of freedom.
_DF = Role(Kind.SHAPE, (1.01, np.inf), (1.1, 100), typical=4, log_normal_prior=(1.5, 1.0))
_WILD = 12  # median absolute deviations


class StudentT(Family):
    """``eta`` plus ``√dispersion`` times Student's t with ``df`` degrees of freedom."""

    name, link, support, is_log_concave = "student_t", IDENTITY, REAL, False

    dispersion: Parameter = parameter(_SQUARED_SCALE)
    df: Parameter = parameter(_DF)

    def log_kernel(self, y: Array, trials: Array, eta: Array) -> Array:
        return -(self.df + 1) / 2 * jnp.log1p((y - eta) ** 2 / (self.df * self.dispersion))

    def log_constant(self, y: Array, trials: Array) -> Array:
        width = jnp.log(np.pi * self.df * self.dispersion) / 2
        return gammaln((self.df + 1) / 2) - gammaln(self.df / 2) - width + 0 * y

    def exceedance(self, y: Array, mean: Floats, trials: Array) -> Floats:
        return special.stdtr(self.df, (mean - y) / np.sqrt(self.dispersion))

    def variance(self, mean: Floats, trials: Array) -> Floats:
        with np.errstate(divide="ignore"):
            return self.dispersion * self.df / np.maximum(self.df - 2, 0) + 0 * mean

    def draw(self, rng: np.random.Generator, mean: Floats, trials: Any) -> Floats:
        return mean + np.sqrt(self.dispersion) * rng.standard_t(self.df + 0 * mean)

    def empirical_link(self, y: Floats, trials: Floats) -> tuple[Floats, Floats]:
        """Wild values are pulled in, so that they set no start, limit or prior."""
        centre = np.median(y, axis=0)
        gaps = np.abs(y - centre)
        reach = _WILD * np.where(
            np.median(gaps, axis=0), np.median(gaps, axis=0), gaps.mean(axis=0)
        )
        return y.clip(centre - reach, centre + reach), np.zeros_like(y)

    def scatter(self, rows: Floats) -> Floats:
        """About the variance that is left once wild values are pulled in."""
        return self.dispersion * (self.df + 3) / (self.df + 1) / rows

    def weight(self, y: Floats, mean: Floats) -> Floats:
        return 1 / (1 + (y - mean) ** 2 / (self.df * self.dispersion))
