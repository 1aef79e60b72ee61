"""Expectation propagation (EP) for a generalised model.

Binary rows and small counts say so little about the field that its posterior is far from Gaussian.
Here each unit's pseudo-datum matches the mean and variance of that posterior, by quadrature, rather
than its mode and curvature (Rasmussen and Williams 2006, as cited in GPstuff's manual). With
pseudo-data z of noise W⁻¹, and cavities of mean m and variance v,

    ℓ = log N(z; Xβ, K + W⁻¹) + Σ log Zᵢ - Σ log N(zᵢ - xᵢ'β; mᵢ, vᵢ + 1 / Wᵢ)

where ``Zᵢ = ∫ p(yᵢ | w) N(w; mᵢ, vᵢ) dw``. The iteration is in ``sweeps``.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mbgeo.arrays import Floats
from mbgeo.families import quadrature
from mbgeo.families.base import Family
from mbgeo.families.derivatives import HESSIAN, KERNEL, SCORE, Order
from mbgeo.families.observations import Observations
from mbgeo.inference import search
from mbgeo.inference.laplace import Expansion, Laplace, Mode, Step
from mbgeo.inference.latent import Solution, central_values
from mbgeo.inference.likelihood import Likelihood
from mbgeo.inference.space import Space
from mbgeo.inference.sweeps import WEAKEST_SITE, Sweep, propagate

_MEMORY = 6  # sweeps to extrapolate from
_WEAKEST = 1e-4  # a site's precision over its cavity's, where it would be negative
_RARE = 0.15  # the share of rows with an event


class Tilted(NamedTuple):
    """The tilted distributions: each unit's field, given its rows and the others' pseudo-data."""

    log_mass: Floats
    expansion: Expansion  # about its mean, of the Gaussian factor that gives the same moments
    eta: Floats  # the quadrature's nodes, by row
    weights: Floats  # and their weights

    def family_scores(self, rows: Observations, family: Family) -> Floats:
        """For each of the family's parameters, each row's expected derivative in it."""
        orders = (Order(0, k, with_constant=False) for k in range(len(family.roles())))
        at_nodes = rows.derivatives(family, self.eta, *orders)
        return (self.weights * at_nodes).sum(axis=1) + rows.constant_scores(family)


def tilt(
    rows: Observations, family: Family, coefficients: Floats, cavity: tuple[Floats, Floats]
) -> Tilted:
    """The product of each unit's likelihood and its cavity, given by a mean and a variance."""
    trend, (cavity_mean, cavity_variance) = rows.offset + rows.design @ coefficients, cavity

    def by_unit(values: Floats) -> Floats:
        return rows.totals(values.T).T

    def derivatives(field: Floats) -> Floats:
        return by_unit(rows.derivatives(family, trend + field[rows.unit], SCORE, HESSIAN))

    normal = cavity_mean, np.sqrt(cavity_variance)
    if family.is_log_concave:
        nodes, logs = quadrature.rule(derivatives, *normal, rows.spread)
    else:
        own = rows.medians(quadrature.own_peak(family, rows.y, rows.trials) - trend)
        nodes, logs = quadrature.rule_for_two_peaks(derivatives, *normal, own)
    eta = family.link.clipped(trend + nodes[:, rows.unit])
    level, scores, hessians = rows.derivatives(family, eta, KERNEL, SCORE, HESSIAN)
    logs = logs + by_unit(level)
    weights = np.exp(logs - (highest := logs.max(axis=0)))
    weights /= (mass := weights.sum(axis=0))
    mean = (weights * nodes).sum(axis=0)
    variance = (weights * (nodes - mean) ** 2).sum(axis=0)
    row_weights = weights[:, rows.unit]
    score = (row_weights * scores).sum(axis=0)
    hessian = np.minimum((row_weights * hessians).sum(axis=0), -1e-200)
    curvature = -rows.totals(hessian)
    # Where the rows hardly narrow the cavity, the difference of precisions loses its digits.
    score_variance = (weights * (by_unit(scores) - rows.totals(score)) ** 2).sum(axis=0)
    precision = np.where(
        curvature * cavity_variance < 1e-3,
        (curvature - score_variance) * cavity_variance / variance,
        1 / variance - 1 / cavity_variance,
    )
    precision = np.maximum(precision, WEAKEST_SITE / np.maximum(cavity_variance, 1))
    if not family.is_log_concave:  # an outlier may widen its cavity, which no noise can do
        precision = np.maximum(1 / variance - 1 / cavity_variance, _WEAKEST / cavity_variance)
    # The rows share their unit's precision in proportion to their own curvature.
    hessian *= (precision / curvature)[rows.unit]
    expansion = Expansion(coefficients, mean, score, hessian, np.zeros_like(hessian))
    return Tilted(highest + np.log(mass), expansion, eta, row_weights)


def cavity_of(step: Step) -> tuple[Floats, Floats]:
    """The mean and the variance of each unit's field, given the others' pseudo-data."""
    variance = np.maximum(1 / step.inverse_diagonal - step.noise, 1e-12)
    return step.residual - step.alpha / step.inverse_diagonal, variance


@dataclass(frozen=True, kw_only=True)
class Matching(Laplace):
    """EP for a family. The log of each site is a quadratic in its row's linear predictor."""

    @property
    def has_exact_gradient(self) -> bool:
        return super().has_exact_gradient and self.process.family.is_log_concave

    def _sites(self, at: Expansion) -> Floats:
        eta = self.rows.predictor(at.coefficients, at.field)
        return np.array([-at.hessian, at.score - at.hessian * eta])

    def _expansion(self, sites: Floats, coefficients: Floats, field: Floats) -> Expansion:
        score = sites[1] - sites[0] * self.rows.predictor(coefficients, field)
        return Expansion(coefficients, field, score, -sites[0], np.zeros_like(score))

    def cheaper(self, space: Space) -> Likelihood | None:
        """Weak pseudo-data move with the parameters, so they are frozen at a first peak."""
        if found := super().cheaper(space):
            return found
        # Frozen data cannot trade a dispersion against the field, but neither can rare events.
        are_rare = self.process.family.support.is_discrete and np.mean(self.rows.y > 0) <= _RARE
        if not (self._has_fixed_family or are_rare):
            return None
        start = space.point(central_values(space)[None])
        peak = search.descend(self, space, start, np.zeros(1, dtype=np.intp))
        solution = self.solve(space.values(peak.point)[0])
        return self.frozen(solution) if solution else None

    def tilted(self, values: Floats, solution: Solution) -> tuple[Floats, Floats]:
        _, step, family, _ = solution.state
        found = tilt(self.rows, family, step.coefficients, cavity_of(step))
        first = np.unique(self.rows.unit, return_index=True)[1]
        return found.eta[:, first], found.weights[:, first]

    def gradient_and_information(self, values: Floats, solution: Solution) -> tuple[Floats, Floats]:
        """Gaussian pseudo-data overstate what rare events say of the overall variance, which
        would shorten every step. The spread of the units' own scores corrects that direction.
        """
        gradient, information = super().gradient_and_information(values, solution)
        step, free = solution.state.step, list(self.process.free)
        scaling = (values * self.process.is_sill)[free]
        along = information @ scaling
        alpha, diagonal, variance = step.alpha, step.inverse_diagonal, cavity_of(step)[1]
        supposed = (variance * alpha) ** 2 @ diagonal / 2
        scores, trend = variance * (alpha**2 - diagonal) / 2, step.columns[:, :-2] * alpha[:, None]
        scores -= trend @ np.linalg.lstsq(trend, scores)[0]
        if (excess := supposed - scores @ scores) > 0 and (total := scaling @ along) > 0:
            information = information - min(excess / total, 0.95) * np.outer(along, along) / total
        return gradient, information

    def _iterate(self, values: Floats, start: Mode | None, accuracy: float) -> Solution | None:
        rows, invert = self.rows, self.solver.varying_noise(values)
        family = self.process.family.at(values)
        if start is None:
            prior = np.full(rows.units, values[self.process.is_sill].sum() + 1e-12)
            first = tilt(rows, family, self.start, (np.zeros(rows.units), prior)).expansion
        else:
            first = start.expansion

        def sweep(sites: Floats) -> Sweep[tuple[Expansion, Step, Tilted]] | None:
            step = self._newton(
                values, invert, self._expansion(sites, first.coefficients, first.field)
            )
            if step is None:
                return None
            tilted = tilt(rows, family, step.coefficients, cavity := cavity_of(step))
            wanted = self._sites(tilted.expansion)
            at, new = (self._expansion(s, step.coefficients, step.field) for s in (sites, wanted))
            # A unit's posterior variance; with little field, that of its rows alone.
            precision = 1 / step.noise
            scale = 1 / (precision + np.minimum(1 / cavity[1], precision.mean()))[rows.unit]
            mismatch = (new.score - at.score) * np.sqrt(scale), (new.hessian - at.hessian) * scale
            return Sweep(wanted, np.array(mismatch) * rows.per_unit[rows.unit], (at, step, tilted))

        if (found := propagate(sweep, self._sites(first), accuracy, memory=_MEMORY)) is None:
            return None
        at, step, tilted = found
        loglik = tilted.log_mass.sum() + rows.log_constant(family) + step.log_density
        loglik += (step.alpha**2 / step.inverse_diagonal - np.log(step.inverse_diagonal)).sum() / 2
        if not np.isfinite(loglik):
            return None
        family_scores = [*tilted.family_scores(rows, family)] if family.roles() else []
        return self._solution(values, loglik, Mode(at, step, family, family_scores))
