"""Successes in a number of trials."""

from typing import Any

import numpy as np
from jax.scipy.special import gammaln
from scipy import special

from mbgeo.arrays import Array, Flags, Floats
from mbgeo.families.base import COUNTS
from mbgeo.families.proportions import OfProportions


class Binomial(OfProportions):
    """``n`` trials that each succeed with probability ``p``, the inverse link of ``eta``."""

    name, support = "binomial", COUNTS
    mean_name, has_trials = "prevalence", True

    def log_kernel(self, y: Array, trials: Array, eta: Array) -> Array:
        success, failure = self.log_chances(eta)
        return y * success + (trials - y) * failure

    def log_constant(self, y: Array, trials: Array) -> Array:
        return gammaln(trials + 1) - gammaln(y + 1) - gammaln(trials - y + 1)

    def exceedance(self, y: Array, mean: Floats, trials: Array) -> Floats:
        return (y < trials) * special.betainc(y + 1, np.maximum(trials - y, 1), mean)

    def variance(self, mean: Floats, trials: Array) -> Floats:
        return trials * mean * (1 - mean)

    def draw(self, rng: np.random.Generator, mean: Floats, trials: Any) -> Floats:
        return 1.0 * rng.binomial(np.round(trials).astype(int), mean)

    def empirical_link(self, y: Floats, trials: Floats) -> tuple[Floats, Floats]:
        share = (y + 0.5) / (trials + 1)
        return self.linked(share, share * (1 - share) / (trials + 1))

    def faults(self, y: Floats, trials: Floats) -> dict[str, Flags]:
        return super().faults(y, trials) | {
            "has trials that are not a whole number": np.abs(trials - trials.round()) > 1e-8,
            "has more successes than trials (which are 1 unless given as trials=)": y > trials,
        }
