"""Predictions of a hurdle model, from those of its two independent parts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from mbgeo.arrays import Array, Floats
from mbgeo.families.base import Support
from mbgeo.prediction.counts import DRAWS, Counts, Linked

_STRATA = 1000


@dataclass(frozen=True)
class Expected:
    """The chance of presence times the mean of a positive value. Quantiles are from strata."""

    presence: Counts
    positive: Counts

    def _moment(self, order: int) -> Floats:
        chance = Linked(self.presence.linear).expectation(lambda chance: chance**order)
        family = self.positive.family
        return chance * Linked(self.positive.linear).expectation(
            lambda mean: family.expected(mean) ** order
        )

    def mean(self) -> Floats:
        return self.presence.mean() * self.positive.mean()

    def variance(self) -> Floats:
        return np.maximum(self._moment(2) - self.mean() ** 2, 0)

    def _draws(self) -> Iterator[tuple[slice, Floats]]:
        shuffled = np.random.default_rng(0).permutation(_STRATA)
        parts = zip(self.presence.strata(_STRATA), self.positive.strata(_STRATA), strict=True)
        for (rows, chances, _), (_, means, family) in parts:
            yield rows, chances[shuffled] * family.expected(means)

    def quantile(self, probability: Array) -> Floats:
        found = (np.quantile(draws, probability, axis=0) for _, draws in self._draws())
        return np.concatenate([np.empty(0), *found])

    def exceedance(self, threshold: Array) -> Floats:
        limits = threshold + np.zeros(len(self.positive.trials))
        found = (((draws > limits[rows]) + 0 * draws).mean(axis=0) for rows, draws in self._draws())
        return np.concatenate([np.empty(0), *found])


@dataclass(frozen=True)
class WithZeros:
    """New observations, with the methods of ``Counts``."""

    presence: Counts
    positive: Counts

    has_trials: ClassVar[bool] = False

    @cached_property
    def _chance(self) -> Floats:
        return self.presence.mean()

    @property
    def trials(self) -> Floats:
        return self.positive.trials

    @property
    def support(self) -> Support:
        return self.positive.support._replace(includes_lower=True)

    def mean(self) -> Floats:
        return self._chance * self.positive.mean()

    def variance(self) -> Floats:
        absence = (1 - self._chance) * self.positive.mean() ** 2
        return self._chance * (self.positive.variance() + absence)

    def exceedance(self, threshold: Array) -> Floats:
        above = self._chance * self.positive.exceedance(threshold)
        return np.where(threshold < 0, 1 + 0 * above, above)

    def draws(self) -> Iterator[tuple[slice, Floats]]:
        """Sorted: the zeros, and then evenly spaced quantiles of the positive values."""
        shares = (np.arange(DRAWS)[:, None] + 0.5) / DRAWS
        for rows, positives in self.positive.draws():
            chance = self._chance[rows]
            within = 1 - (1 - shares) / np.maximum(np.nan_to_num(chance), 1e-9)
            drawn = np.take_along_axis(positives, (DRAWS * within.clip(0)).astype(int), 0)
            yield rows, drawn * (within > 0) + 0 * chance

    def quantile(self, probability: Array) -> Floats:
        return Counts.quantile(self, probability)  # type: ignore[arg-type]

    def log_density(self, values: Floats) -> Floats:
        of_positive = self.positive.log_density(np.where(values > 0, values, 1.0))
        return self.presence.log_density(1.0 * (values > 0)) + (values > 0) * of_positive


def joined(parts: list[Linked], kept: Array) -> Counts:
    """Consecutive runs of targets as one, of which only some are ``kept``."""
    centres, deviations = (
        np.hstack([getattr(part.linear, name) for part in parts])[:, kept]
        for name in ("centres", "deviations")
    )
    largest = np.concatenate([part.largest for part in parts])[kept]
    linear = replace(parts[0].linear, centres=centres, deviations=deviations)
    return Counts(linear, np.ones(len(largest)), largest)
