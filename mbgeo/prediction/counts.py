"""Predictions of a generalised model, from a mixture of normals for the linear predictor."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtr, ndtri

from mbgeo.arrays import Array, Flags, Floats, chunks
from mbgeo.families import quadrature
from mbgeo.families.base import Family, Support
from mbgeo.families.derivatives import DENSITY, HESSIAN, KERNEL, SCORE, Order, evaluate
from mbgeo.families.links import LOG
from mbgeo.prediction.distributions import TAIL_CUT, Mixture, tail_error

DRAWS = 4000


def in_far_tail(linear: Mixture, largest: Array) -> Flags:
    """Where the mean of the inverse link depends on the tail beyond ``100 * TAIL_CUT``.

    That tail may add 1% of the mean, as after a back-transform, or a tenth of the ``largest``
    observation: a wide distribution about a modest rate does no harm.
    """
    found = np.zeros(linear.centres.shape[1], dtype=bool)
    if linear.family.link != LOG:  # a prevalence is bounded
        return found
    with np.errstate(over="ignore", invalid="ignore"):
        means = np.exp(linear.centres + linear.deviations**2 / 2)
        mean = (linear.weights * means).sum(axis=0)
        square = (linear.weights * np.exp(2 * (linear.centres + linear.deviations**2))).sum(axis=0)
        allowed = np.maximum(0.01 * mean, 0.1 * largest)
        # By Cauchy and Schwarz's bound on the tail's part, most targets need no quantile.
        wide = (np.sqrt(100 * TAIL_CUT * square) > allowed) | np.isinf(square)
        if wide.any():
            part = linear.take(wide)
            cap = part.quantile(1 - 100 * TAIL_CUT)
            scores = (part.centres - cap) / np.maximum(part.deviations, 1e-150)
            at_cap = np.exp(cap + log_ndtr(scores))
            beyond = means[:, wide] * ndtr(scores + part.deviations) - at_cap
            found[wide] = (part.weights * beyond).sum(axis=0) > allowed[wide]
    return found | np.isinf(mean)


@dataclass(frozen=True)
class Linked:
    """The inverse link of the linear predictor: a prevalence or a rate."""

    linear: Mixture
    largest: Array = 0.0  # see in_far_tail

    def expectation(self, function: Any) -> Floats:
        """The mean of a smooth function of the inverse link, which gets a row by component."""
        linear, link, total = self.linear, self.linear.family.link, 0.0
        # A wide normal needs finer steps, and the square of a rate further ones.
        widest = 1.0 if link.has_unit else np.nanmax(linear.deviations, initial=1)
        step = 0.6 / widest
        for score in np.arange(-6.5, 6.5 + 2 * widest * (link == LOG), step):
            value = function(link.inverse(linear.at_score(score)))
            total += step * np.exp(-(score**2) / 2) / np.sqrt(2 * np.pi) * value
        return (linear.weights * total).sum(axis=0)

    def mean(self, of: Callable[[Floats], Floats] = np.asarray) -> Floats:
        if (unsettled := in_far_tail(self.linear, self.largest)).any():
            raise tail_error("mean", unsettled.sum())
        return self.expectation(of)

    def variance(self, of: Callable[[Floats], Floats] = np.asarray) -> Floats:
        centre = self.mean(of)
        return self.expectation(lambda mean: (of(mean) - centre) ** 2)

    def quantile(self, probability: Array) -> Floats:
        return self.linear.family.link.inverse(self.linear.quantile(probability))

    def exceedance(self, threshold: Array) -> Floats:
        linked = self.linear.family.link.forward(threshold)
        return self.linear.exceedance(np.clip(linked, -1e100, 1e100))


@dataclass(frozen=True)
class Counts:
    """New observations. Their quantiles come from ``DRAWS`` stratified draws of each."""

    linear: Mixture
    trials: Floats
    largest: Array = 0.0  # see in_far_tail

    @property
    def _linked(self) -> Linked:
        return Linked(self.linear, self.largest)

    @property
    def family(self) -> Family:
        return self.linear.family

    @property
    def support(self) -> Support:
        return self.family.support

    @property
    def has_trials(self) -> bool:
        return self.family.has_trials

    def mean(self) -> Floats:
        return self.trials * self._linked.mean(self.family.expected)

    def variance(self) -> Floats:
        between = self.trials**2 * self._linked.variance(self.family.expected)
        return between + self._linked.expectation(
            lambda mean: self.family.variance(mean, self.trials)
        )

    def strata(self, count: int) -> Iterator[tuple[slice, Floats, Family]]:
        """Some targets at a time: equally likely means and their families, a row for each."""
        shares = (np.arange(count) + 0.5) / count
        # The golden ratio pairs components with normal scores evenly.
        scores = ndtri(shares[np.argsort(np.arange(count) * 0.6180339887498949 % 1)])[:, None]
        for rows in chunks(len(self.trials), max(500_000 // count, 1)):
            part = self.linear.take(rows)
            edges = np.nan_to_num(part.weights).cumsum(axis=0)[:-1]
            chosen = np.array([np.searchsorted(edge, shares) for edge in edges.T]).T
            centre, deviation = (
                np.take_along_axis(array, chosen, 0) for array in (part.centres, part.deviations)
            )
            family = jax.tree.map(itemgetter((chosen, 0)), self.family)
            yield rows, family.inverse_link(centre + deviation * scores), family

    def exceedance(self, threshold: Array) -> Floats:
        found, threshold = np.empty(len(self.trials)), threshold + np.zeros(len(self.trials))
        lowest, _, is_discrete, _ = self.family.support
        level = np.floor(threshold) if is_discrete else threshold
        for rows, means, family in self.strata(512):
            above = family.exceedance(level[rows].clip(lowest), means, self.trials[rows])
            found[rows] = np.where(level[rows] < lowest, 1 + 0 * above, above).mean(axis=0)
        return found

    def draws(self) -> Iterator[tuple[slice, Floats]]:
        """Sorted draws, some targets at a time."""
        rng = np.random.default_rng(0)
        for rows, means, family in self.strata(DRAWS):
            trials = self.trials[rows]
            drawn = family.draw(rng, np.nan_to_num(means), np.nan_to_num(trials))
            yield rows, np.sort(drawn, axis=0) + 0 * (means[0] + trials)

    def quantile(self, probability: Array) -> Floats:
        found = (draws[int(np.ceil(probability * DRAWS)) - 1] for _, draws in self.draws())
        return np.concatenate([np.empty(0), *found])

    def _derivatives(self, y: Floats, trials: Floats, eta: Floats, *orders: Order) -> Floats:
        """Derivatives of the log density in the linear predictor: by default the first two."""
        family = self.family
        return evaluate(family, y, trials, family.link.clipped(eta), *orders or (SCORE, HESSIAN))

    def component_log_density(self, values: Floats) -> Floats:
        found, linear = np.empty_like(self.linear.centres), self.linear
        family = self.family
        needs_unit = family.link.has_unit and family.is_log_concave
        spread = np.sqrt(np.nanmean(self.variance())) if needs_unit else 1.0
        for rows in chunks(len(values), max(20_000 // len(found), 1)):
            derivatives = partial(self._derivatives, values[rows], self.trials[rows])
            centres = linear.centres[:, rows]
            deviations = np.maximum(linear.deviations[:, rows], 1e-8)
            with np.errstate(invalid="ignore"):
                if family.is_log_concave:
                    nodes, logs = quadrature.rule(derivatives, centres, deviations, spread)
                else:
                    own = quadrature.own_peak(family, values[rows], self.trials[rows]) + 0 * centres
                    nodes, logs = quadrature.rule_for_two_peaks(
                        derivatives, centres, deviations, own
                    )
                whole, kernel = derivatives(centres, DENSITY, KERNEL)
                integral = logsumexp(logs + derivatives(nodes, KERNEL)[0], axis=0)
                found[:, rows] = whole - kernel + integral
        return found

    def log_density(self, values: Floats) -> Floats:
        return logsumexp(self.component_log_density(values), b=self.linear.weights, axis=0)
