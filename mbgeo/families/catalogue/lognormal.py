"""Positive values whose logs are normal, in terms of their mean."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy import special

from mbgeo.arrays import Array, Floats
from mbgeo.families.base import DISPERSION, POSITIVE, Family
from mbgeo.families.links import LOG
from mbgeo.kernels.parameters import Parameter, parameter


class Lognormal(Family):
    """Values with mean ``μ = exp(eta)``, whose logs have the variance ``dispersion``."""

    name, link, support = "lognormal", LOG, POSITIVE

    dispersion: Parameter = parameter(DISPERSION)

    def log_kernel(self, y: Array, trials: Array, eta: Array) -> Array:
        return -((jnp.log(y) - eta + self.dispersion / 2) ** 2) / (2 * self.dispersion)

    def log_constant(self, y: Array, trials: Array) -> Array:
        return -jnp.log(y) - jnp.log(2 * np.pi * self.dispersion) / 2

    def exceedance(self, y: Array, mean: Floats, trials: Array) -> Floats:
        gap = LOG.forward(mean) - LOG.forward(y) - self.dispersion / 2
        return special.ndtr(gap / np.sqrt(self.dispersion))

    def variance(self, mean: Floats, trials: Array) -> Floats:
        return np.expm1(self.dispersion) * mean**2

    def draw(self, rng: np.random.Generator, mean: Floats, trials: Any) -> Floats:
        return mean * rng.lognormal(0 * mean - self.dispersion / 2, np.sqrt(self.dispersion))

    def empirical_link(self, y: Floats, trials: Floats) -> tuple[Floats, Floats]:
        return np.log(y), np.zeros_like(y)

    def scatter(self, rows: Floats) -> Floats:
        return np.log1p(np.expm1(self.dispersion) / rows)
