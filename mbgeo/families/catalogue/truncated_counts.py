"""Counts that are seen only when they are not zero. ``exp(eta)`` is the rate before truncation."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from mbgeo.arrays import Array, Floats
from mbgeo.families.base import COUNTS, Family
from mbgeo.families.catalogue.negative_binomial import NegativeBinomial
from mbgeo.families.catalogue.poisson import Poisson

_FROM_ONE = COUNTS._replace(includes_lower=False)
_LEAST_RATE = 1e-12


class _WithoutZeros(Family):
    """Its ``super()`` is the family that has the zeros."""

    def log_kernel(self, y: Array, trials: Array, eta: Array) -> Array:
        eta = jnp.maximum(eta, np.log(_LEAST_RATE))
        of_zero = super().log_kernel(0.0, trials, eta)
        return super().log_kernel(y, trials, eta) - jnp.log(-jnp.expm1(of_zero))

    def exceedance(self, y: Array, mean: Floats, trials: Array) -> Floats:
        rate = np.maximum(mean, _LEAST_RATE)
        return super().exceedance(y, rate, trials) / super().exceedance(0, rate, trials)

    def expected(self, mean: Floats) -> Floats:
        rate = np.maximum(mean, _LEAST_RATE)
        return rate / super().exceedance(0, rate, 1)

    def variance(self, mean: Floats, trials: Array) -> Floats:
        rate, expected = np.maximum(mean, _LEAST_RATE), self.expected(mean)
        return expected * (super().variance(rate, trials) / rate + rate - expected)


def _share_after_first(rng: np.random.Generator, events: Floats) -> Floats:
    """Of a period with so many expected events and at least one: the share after the first."""
    return 1 + np.log1p(rng.random(events.shape) * np.expm1(-events)) / events


class TruncatedPoisson(_WithoutZeros, Poisson):
    name, support = "truncated_poisson", _FROM_ONE

    def draw(self, rng: np.random.Generator, mean: Floats, trials: Any) -> Floats:
        rate = np.maximum(mean, _LEAST_RATE)
        return 1 + Poisson().draw(rng, rate * _share_after_first(rng, rate), trials)


class TruncatedNegativeBinomial(_WithoutZeros, NegativeBinomial):
    name, support, is_log_concave = "truncated_negative_binomial", _FROM_ONE, False

    def draw(self, rng: np.random.Generator, mean: Floats, trials: Any) -> Floats:
        """A count is a Poisson number of clusters, whose sizes have the logarithmic series."""
        odds = self.dispersion * np.clip(mean, _LEAST_RATE, 1e12)
        share = _share_after_first(rng, np.log1p(odds) / self.dispersion)
        later = Poisson().draw(rng, rng.gamma(share / self.dispersion, odds), trials)
        return rng.logseries(odds / (1 + odds)) + later
