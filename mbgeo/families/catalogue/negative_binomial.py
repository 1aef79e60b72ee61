"""Counts that vary more than Poisson's."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from scipy import special

from mbgeo.arrays import Array, Floats
from mbgeo.families.base import COUNTS, DISPERSION, Family
from mbgeo.families.catalogue.gamma import Gamma
from mbgeo.families.catalogue.poisson import Poisson
from mbgeo.families.links import LOG, softplus
from mbgeo.kernels.parameters import Parameter, parameter


class NegativeBinomial(Family):
    """Poisson counts with a gamma rate: mean ``μ = exp(eta)``, variance ``μ + dispersion · μ²``."""

    name, link, support = "negative_binomial", LOG, COUNTS
    mean_name = "rate"

    dispersion: Parameter = parameter(DISPERSION)

    @property
    def _rate(self) -> Gamma:
        return Gamma().changed(dispersion=self.dispersion)

    def log_kernel(self, y: Array, trials: Array, eta: Array) -> Array:
        return y * eta - (y + 1 / self.dispersion) * softplus(eta + jnp.log(self.dispersion))

    def log_constant(self, y: Array, trials: Array) -> Array:
        shape = 1 / self.dispersion
        return gammaln(y + shape) - gammaln(shape) - gammaln(y + 1) + y * jnp.log(self.dispersion)

    def exceedance(self, y: Array, mean: Floats, trials: Array) -> Floats:
        odds = self.dispersion * mean
        return special.betainc(y + 1, 1 / self.dispersion, odds / (1 + odds))

    def variance(self, mean: Floats, trials: Array) -> Floats:
        return mean + self.dispersion * mean**2

    def draw(self, rng: np.random.Generator, mean: Floats, trials: Any) -> Floats:
        return Poisson().draw(rng, self._rate.draw(rng, mean, trials), trials)

    def empirical_link(self, y: Floats, trials: Floats) -> tuple[Floats, Floats]:
        return Poisson().empirical_link(y, trials)

    def scatter(self, rows: Floats) -> Floats:
        return self._rate.scatter(rows)
