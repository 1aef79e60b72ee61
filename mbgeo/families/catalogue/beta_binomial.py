"""Successes in trials, which vary more than the binomial's."""

from typing import Any

import numpy as np
from scipy import special

from mbgeo.arrays import Array, Floats
from mbgeo.families.base import DISPERSION
from mbgeo.families.catalogue.beta import Beta
from mbgeo.families.catalogue.binomial import Binomial
from mbgeo.families.derivatives import log_gamma
from mbgeo.kernels.parameters import Parameter, parameter


class BetaBinomial(Binomial):
    """Each row's probability is drawn from the beta family, with its ``dispersion``."""

    name, is_log_concave = "beta_binomial", False

    dispersion: Parameter = parameter(DISPERSION)

    @property
    def _chance(self) -> Beta:
        return Beta().changed(dispersion=self.dispersion, link_name=self.link_name)

    def log_kernel(self, y: Array, trials: Array, eta: Array) -> Array:
        a, b = self._chance.shapes_at(eta)
        return log_gamma(y + a) - log_gamma(a) + log_gamma(trials - y + b) - log_gamma(b)

    def log_constant(self, y: Array, trials: Array) -> Array:
        total = 1 / self.dispersion
        return super().log_constant(y, trials) + log_gamma(total) - log_gamma(trials + total)

    def exceedance(self, y: Array, mean: Floats, trials: Array) -> Floats:
        """Each probability follows from the one before."""
        a, b = self._chance.shapes_of(mean)
        log_mass, above = special.betaln(a, b + trials) - special.betaln(a, b), 1.0
        for k in range(1 + int(np.max(y, where=y < trials, initial=0))):
            above = above - (k <= y) * np.exp(log_mass)
            left = np.maximum(trials - k, 1)
            ratio = left * (k + a) / ((k + 1) * (left - 1 + b))
            log_mass = log_mass + np.log(
                ratio, out=np.zeros_like(ratio), where=k < y * (y < trials)
            )
        return (y < trials) * np.maximum(above, 0)

    def variance(self, mean: Floats, trials: Array) -> Floats:
        between = trials * (trials - 1) * self._chance.variance(mean, trials)
        return super().variance(mean, trials) + between

    def draw(self, rng: np.random.Generator, mean: Floats, trials: Any) -> Floats:
        return super().draw(rng, self._chance.draw(rng, mean, trials), trials)

    def scatter(self, rows: Floats) -> Floats:
        return self._chance.scatter(rows)
