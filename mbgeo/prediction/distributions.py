"""Predictive distributions, one for each target. Methods take and give a value per target."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri, softmax

from mbgeo.arrays import Array, Floats
from mbgeo.errors import NumericalError
from mbgeo.families import boxcox, truncated
from mbgeo.families.base import Family
from mbgeo.families.gaussian import NORMAL

# A back-transformed moment is taken with the values past this upper tail probability lowered to
# that quantile. Cutting a hundred times deeper must not change it by more than 1%.
TAIL_CUT = 1e-8
_LOG_SPAN = 100.0  # a transformed value this many logs from the pivot is 0 or infinite


def tail_error(moment: str, targets: int) -> NumericalError:
    return NumericalError(
        f"The {moment} on the data's scale depends on tails rarer than {100 * TAIL_CUT:g} at "
        f"{targets:,} target(s), and may be infinite. Use median, quantile() or interval(), which "
        "always exist."
    )


class Distribution(Protocol):
    def mean(self) -> Floats: ...

    def variance(self) -> Floats: ...

    def quantile(self, probability: Array) -> Floats: ...

    def exceedance(self, threshold: Array) -> Floats: ...


@dataclass(frozen=True)
class Mixture:
    """Weighted normals, each back-transformed by its own Box-Cox exponent if there are any.

    Arrays are ``(components, targets)``. A plug-in prediction has one component.
    """

    weights: Floats
    centres: Floats
    deviations: Floats
    exponents: Floats | None = None
    log_pivot: float = 0.0
    family: Family = NORMAL  # of the observations, with a column for each of its parameters

    def take(self, targets: Array) -> "Mixture":
        weights = self.weights if self.weights.shape[1] == 1 else self.weights[:, targets]
        centres, deviations = self.centres[:, targets], self.deviations[:, targets]
        return replace(self, weights=weights, centres=centres, deviations=deviations)

    def average(self, values: Floats) -> Floats:
        return (self.weights * values).sum(axis=0)

    def at_score(self, score: Array) -> Floats:
        """Each component's value so many standard deviations from its centre."""
        latent = self.centres + score * self.deviations
        if self.exponents is None:
            return latent
        return boxcox.inverse(latent, self.exponents, self.log_pivot)

    def _working(self, values: Array) -> Floats:
        """The scale on which to solve for quantiles: the log where there is a transform."""
        if self.exponents is None:
            return values
        with np.errstate(divide="ignore"):
            logs = np.log(np.maximum(values, 0))
        return np.clip(logs, self.log_pivot - _LOG_SPAN, self.log_pivot + _LOG_SPAN)

    def scores(self, working: Floats) -> tuple[Floats, Floats]:
        """Each component's standard score, and the log of its derivative."""
        deviations = np.maximum(self.deviations, 1e-150)
        if self.exponents is None:
            return (working - self.centres) / deviations, -np.log(deviations)
        latent = boxcox.forward(working, self.exponents, self.log_pivot)
        with np.errstate(over="ignore"):
            scores = (latent - self.centres) / deviations
        return scores, self.exponents * working - np.log(deviations)

    def standard_scores(self, values: Floats) -> Floats:
        """Those of some values on the data's scale, under each component."""
        return self.scores(self._working(values))[0]

    def exceedance(self, threshold: Array) -> Floats:
        above = self.average(ndtr(-self.standard_scores(threshold)))
        above = np.where(
            self.deviations.any(axis=0), above, self.average(self.at_score(0) > threshold)
        )
        return above if self.exponents is None else np.where(threshold < 0, 1 + 0 * above, above)

    def component_log_density(self, values: Floats) -> Floats:
        working = self._working(values)
        scores, log_rate = self.scores(working)
        with np.errstate(over="ignore"):
            density = log_rate - (scores**2 + np.log(2 * np.pi)) / 2
        return density if self.exponents is None else density - working

    def component_log_likelihood(self, lower: Floats, upper: Floats) -> Floats:
        """The log probability between two limits, or the log density where they are equal."""
        with np.errstate(all="ignore"):
            ends = [self.standard_scores(end) for end in (lower, upper)]
            ends[0] = np.where(lower > (-np.inf if self.exponents is None else 0), ends[0], -np.inf)
            mass = truncated.log_mass(ends[0], np.where(np.isinf(upper), np.inf, ends[1]))
            return np.where(lower == upper, self.component_log_density(lower), mass)

    def log_density(self, values: Floats) -> Floats:
        each = self.component_log_density(values)
        return each[0] if len(each) == 1 else logsumexp(each, b=self.weights, axis=0)

    def reweighted(self, log_weights: Floats) -> "Mixture":
        return replace(self, weights=softmax(log_weights, axis=0))

    def quantile(self, probability: Array) -> Floats:
        """Newton's method on the probit of the distribution function, kept within a bracket."""
        wanted = np.broadcast_to(ndtri(probability), self.centres.shape[1])
        each = self.at_score(wanted)
        if len(each) == 1:
            return each[0]
        each = self._working(each)
        lower, upper, guess = each.min(axis=0), each.max(axis=0), self.average(each)
        side = np.where(wanted > 0, -1.0, 1.0)  # work in the nearer tail, which keeps its digits
        active = np.flatnonzero(upper > lower)
        for _ in range(100):
            if not len(active):
                break
            part, here = self.take(active), guess[active]
            scores, log_rate = part.scores(here)
            with np.errstate(all="ignore"):
                probit = side[active] * ndtri(part.average(ndtr(side[active] * scores)))
                derivative = part.average(np.exp(log_rate + (probit**2 - scores**2) / 2))
                miss = probit - wanted[active]
                step = here - miss / derivative
            low = lower[active] = np.where(miss < 0, here, lower[active])
            high = upper[active] = np.where(miss < 0, upper[active], here)
            guess[active] = np.where((step >= low) & (step <= high), step, (low + high) / 2)
            active = active[(np.abs(miss) > 1e-6) & (guess[active] != here)]
        if self.exponents is None:
            return guess
        beyond = np.abs(guess - self.log_pivot) > _LOG_SPAN - 1
        return np.exp(np.where(beyond, np.copysign(np.inf, guess - self.log_pivot), guess))

    def mean(self) -> Floats:
        if self.exponents is None:
            return self.average(self.centres)
        if len(self.centres) == 1 and not self.exponents.any():
            return np.exp(self.log_pivot + self.centres[0] + self.deviations[0] ** 2 / 2)
        return self._cut_moment("mean", 0.0, 1)

    def variance(self) -> Floats:
        if self.exponents is None:
            return self.average(self.deviations**2 + (self.centres - self.mean()) ** 2)
        if len(self.centres) == 1 and not self.exponents.any():
            return self.mean() ** 2 * np.expm1(self.deviations[0] ** 2)
        return self._cut_moment("variance", self.mean(), 2)

    def _cut_moment(self, name: str, about: Array, order: int) -> Floats:
        caps = np.array([self.quantile(1 - TAIL_CUT), self.quantile(1 - 100 * TAIL_CUT)])
        totals, step = np.zeros_like(caps), 0.25
        with np.errstate(invalid="ignore", over="ignore"):
            for score in np.arange(-7, 8, step):
                capped = np.minimum(self.at_score(score), caps[:, None]) - about
                weight = step * np.exp(-(score**2) / 2) / np.sqrt(2 * np.pi)
                totals += weight * (self.weights * capped**order).sum(axis=1)
            negligible = (1e-9 * caps[1]) ** order
            unsettled = np.isinf(caps[0]) | (totals[0] - totals[1] > 0.01 * totals[1] + negligible)
        if unsettled.any():
            raise tail_error(name, unsettled.sum())
        return totals[0]

    def crps(self, observed: Floats) -> Floats:
        """The continuous ranked probability score, ``∫ (F(t) - [t ≥ observed])² dt``."""
        if self.exponents is None and len(self.centres) == 1:
            score, deviation = np.clip(self.scores(observed)[0][0], -40, 40), self.deviations[0]
            spread = 2 * np.exp(-(score**2) / 2) / np.sqrt(2 * np.pi) - 1 / np.sqrt(np.pi)
            return (observed - self.centres[0]) * (2 * ndtr(score) - 1) + deviation * spread
        lowest, highest = self.quantile(1e-6), self.quantile(1 - 1e-6)
        if self.exponents is not None:  # the integral runs over logs, which cannot reach zero
            lowest = np.maximum(lowest, 1e-3 * self.quantile(0.5))
        # The integrand jumps at the observation, so each side of it gets its own rule.
        within = np.clip(observed, lowest, highest)
        total, jump = np.abs(observed - within), self._working(within)
        for side, end in ((1, self._working(lowest)), (-1, self._working(highest))):
            for node, weight in zip(*np.polynomial.legendre.leggauss(24), strict=True):
                at = jump + (end - jump) * (node + 1) / 2
                tail = self.average(ndtr(side * self.scores(at)[0]))
                stretch = 1 if self.exponents is None else np.exp(at)
                total += weight * np.abs(end - jump) / 2 * tail**2 * stretch
        return np.where(np.isinf(highest), np.inf, total)

    def working_moments(self) -> tuple[Floats, Floats]:
        """Each component's centre and deviation on one scale, whatever its exponent."""
        if self.exponents is None:
            return self.centres, self.deviations
        centres = self._working(self.at_score(0))
        return centres, self.deviations * np.exp(-self.exponents * centres)


@dataclass(frozen=True)
class Sample:
    """Draws, as ``(draws, targets)``."""

    draws: Floats

    def mean(self) -> Floats:
        return self.draws.mean(axis=0)

    def variance(self) -> Floats:
        return self.draws.var(axis=0, ddof=min(len(self.draws) - 1, 1))

    def quantile(self, probability: Array) -> Floats:
        return np.quantile(self.draws, probability, axis=0)

    def exceedance(self, threshold: Array) -> Floats:
        return np.where(np.isnan(self.draws[0]), np.nan, (self.draws > threshold).mean(axis=0))
