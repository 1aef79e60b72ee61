"""Proportions strictly between 0 and 1, such as shares of cover."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy import special

from mbgeo.arrays import Array, Floats
from mbgeo.families.base import DISPERSION, PROPORTIONS
from mbgeo.families.derivatives import log_gamma
from mbgeo.families.proportions import OfProportions
from mbgeo.kernels.parameters import Parameter, parameter


class Beta(OfProportions):
    """The shapes are ``μ / α`` and ``(1 - μ) / α``, so the variance is ``μ(1 - μ) α / (1 + α)``.

    The dispersion α is 1 over the precision of Ferrari and Cribari-Neto (2004).
    """

    name, support, is_log_concave = "beta", PROPORTIONS, False

    dispersion: Parameter = parameter(DISPERSION)

    def shapes_at(self, eta: Array) -> tuple[Array, Array]:
        first, second = (jnp.exp(jnp.maximum(log, -60)) for log in self.log_chances(eta))
        return first / self.dispersion, second / self.dispersion

    def shapes_of(self, mean: Floats) -> tuple[Floats, Floats]:
        first, second = np.maximum([mean, 1 - mean], 1e-26)
        return first / self.dispersion, second / self.dispersion

    def log_kernel(self, y: Array, trials: Array, eta: Array) -> Array:
        a, b = self.shapes_at(eta)
        return a * jnp.log(y) + b * jnp.log1p(-y) - log_gamma(a) - log_gamma(b)

    def log_constant(self, y: Array, trials: Array) -> Array:
        return log_gamma(1 / self.dispersion) - jnp.log(y * (1 - y))

    def exceedance(self, y: Array, mean: Floats, trials: Array) -> Floats:
        return 1 - special.betainc(*self.shapes_of(mean), np.minimum(y, 1))

    def variance(self, mean: Floats, trials: Array) -> Floats:
        return mean * (1 - mean) * self.dispersion / (1 + self.dispersion)

    def draw(self, rng: np.random.Generator, mean: Floats, trials: Any) -> Floats:
        return np.clip(rng.beta(*self.shapes_of(mean)), 1e-300, 1 - 2e-16)

    def empirical_link(self, y: Floats, trials: Floats) -> tuple[Floats, Floats]:
        return self.link.forward(y.clip(1e-4, 1 - 1e-4)), np.zeros_like(y)

    def scatter(self, rows: Floats) -> Floats:
        """At a mean of a half."""
        of_logit = 2 * special.polygamma(1, rows / self.dispersion / 2)
        return self.linked(np.array(0.5), of_logit / 16)[1]
