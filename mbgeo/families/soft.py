"""What one imprecise observation says about the true value behind it."""

from typing import NamedTuple

import numpy as np
from scipy import special

from mbgeo.arrays import Array, Floats


class Normal(NamedTuple):
    """Measurements with known error variances. A variance of 0 makes one exact."""

    values: Floats
    variances: Floats

    def at_most(self, threshold: float) -> Floats:
        exact = self.variances == 0
        scores = (threshold - self.values) / np.sqrt(np.where(exact, 1, self.variances))
        return np.where(exact, self.values <= threshold, special.ndtr(scores))

    def quantile(self, probability: Array) -> Floats:
        return self.values + special.ndtri(probability) * np.sqrt(self.variances)


class Binomial(NamedTuple):
    """The posterior of a proportion under Jeffreys' prior: Beta(y + ½, n - y + ½)."""

    counts: Floats
    trials: Floats

    @property
    def _shapes(self) -> tuple[Floats, Floats]:
        return self.counts + 0.5, self.trials - self.counts + 0.5

    def at_most(self, threshold: float) -> Floats:
        return special.betainc(*self._shapes, np.clip(threshold, 0, 1))

    def quantile(self, probability: Array) -> Floats:
        return special.betaincinv(*self._shapes, probability)


class Poisson(NamedTuple):
    """The posterior of a rate under Jeffreys' prior: Gamma(y + ½, exposure)."""

    counts: Floats
    exposure: Floats

    def at_most(self, threshold: float) -> Floats:
        return special.gammainc(self.counts + 0.5, max(threshold, 0) * self.exposure)

    def quantile(self, probability: Array) -> Floats:
        return special.gammaincinv(self.counts + 0.5, probability) / self.exposure


Soft = Normal | Binomial | Poisson
