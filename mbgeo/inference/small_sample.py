"""What estimating the covariance does to tests of the coefficients.

Wald's test takes the covariance Φ of the coefficients as known. With W the inverse information of
the parameters θ, two things are added to it:

* The estimate moves with θ, which adds ``Λ = Σ Wᵢⱼ ∂ᵢβ̂ ∂ⱼβ̂'`` to its variance. The estimated Φ
  falls short by as much again, so tests use ``Φ + 2Λ`` (Kenward and Roger 1997, as cited in
  pbkrtest's manual, who take the expectation of Λ).
* Φ itself varies. For q hypotheses L, and ``Mᵢ = (LΦL')⁻¹ L ∂ᵢΦ L'``, the F distribution gets
  ``2q / Σ Wᵢⱼ tr(MᵢMⱼ)`` degrees of freedom. For one hypothesis that is Satterthwaite's rule.

The derivatives are differences, so they serve every likelihood and solver alike.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from mbgeo.arrays import Floats
from mbgeo.inference.latent import LatentLikelihood
from mbgeo.inference.likelihood import Likelihood
from mbgeo.inference.space import Space

_ENDLESS = 1e9  # degrees of freedom that are as good as infinite
_SCORES = np.linspace(-8, 8, 81)


class Allowance(NamedTuple):
    """The derivatives are along independent directions of θ, each one standard error long."""

    estimate: Floats
    covariance: Floats
    moves: Floats  # of the coefficients: (directions, coefficients)
    changes: Floats  # of their covariance

    @classmethod
    def none(cls, covariance: Floats) -> "Allowance":
        size = len(covariance)
        return cls(np.zeros(size), covariance, np.empty((0, size)), np.empty((0, size, size)))

    @classmethod
    def of(cls, likelihood: Likelihood, space: Space, values: Floats) -> "Allowance":
        """For the parameters that are free in ``space``, at the restricted likelihood's peak."""
        share = 1e-4
        if isinstance(likelihood, LatentLikelihood):  # whose values are iterated, and less precise
            likelihood, share = replace(likelihood, accuracy=1e-5), 0.03
        own = np.searchsorted(likelihood.process.free, space.free)
        curvature = likelihood.evaluate(values[None], np.zeros(1, dtype=np.intp)).curvature[0]
        information = np.nan_to_num(curvature[np.ix_(own, own)])

        # Where the data say next to nothing, a standard error is cut to twice a natural size.
        here, units = values[space.free], space.unit * np.exp(space.couplings @ values[space.free])
        widest = 2 * np.where(space.linear, units, np.maximum(here, units * space.variances))
        sizes, axes = np.linalg.eigh(information * np.outer(widest, widest))
        directions = widest[:, None] * axes / np.sqrt(np.maximum(sizes, 1))

        steps = share / np.sqrt(np.maximum(information.diagonal(), widest**-2))
        steps *= np.where(here + steps > [slot.role.valid[1] for slot in space.slots], -1, 1)
        nudged = np.tile(values, (len(own) + 1, 1))
        nudged[1:, space.free] += np.diag(steps)
        fits = likelihood.regress(nudged)[2]
        moves, changes = (
            np.tensordot(directions.T / steps, part[1:] - part[0], 1)
            for part in (fits.coefficients[..., 0], fits.covariance)
        )
        return cls(fits.coefficients[0, :, 0], fits.covariance[0], moves, changes)

    def on_scale_of(self, estimate: Floats) -> "Allowance":
        """For a logit, whose coefficients and their errors all grow together with the variance.

        That growth says nothing of whether one is zero, and is taken out.
        """
        weights = np.linalg.solve(self.covariance, self.estimate)
        weights /= weights @ self.estimate + len(weights)  # shrunk, where all are near zero
        growth, factor = self.moves @ weights, 1 + (estimate - self.estimate) @ weights
        moves = self.moves - np.outer(growth, self.estimate)
        changes = self.changes - 2 * growth[:, None, None] * self.covariance
        return Allowance(estimate, factor**2 * self.covariance, factor * moves, factor**2 * changes)

    def of_combinations(self, weights: Floats) -> "Allowance":
        """The same for the rows of ``weights @ coefficients``."""
        covariance, changes = (weights @ m @ weights.T for m in (self.covariance, self.changes))
        return Allowance(weights @ self.estimate, covariance, self.moves @ weights.T, changes)

    def each(self, weights: Floats) -> tuple[Floats, Floats]:
        """For each combination alone, the scale and the degrees of freedom of its t."""
        variance = np.vecdot(weights @ self.covariance, weights)
        spread = (np.vecdot(weights @ self.changes, weights) ** 2).sum(axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            degrees = np.nan_to_num(2 * variance**2 / spread, nan=_ENDLESS).clip(1, _ENDLESS)
        return np.sqrt(variance + 2 * ((self.moves @ weights.T) ** 2).sum(axis=0)), degrees

    def p_value(self, weights: Floats, misses: Floats) -> float:
        """That of the joint hypothesis, which some independent combinations miss by so much."""
        _, covariance, moves, changes = self.of_combinations(weights)
        relative = np.linalg.solve(covariance, changes)
        spread = np.einsum("kij,kji->", relative, relative)
        degrees = max(2 * len(misses) / max(spread, 1 / _ENDLESS), 1)
        statistic = misses @ np.linalg.solve(covariance + 2 * moves.T @ moves, misses)
        return float(special.fdtrc(len(misses), degrees, statistic / len(misses)))


def range_exceedance(size: Floats, count: int, degrees: Floats) -> Floats:
    """The chance that the largest t statistic among all pairs of ``count`` means is over ``size``.

    This is Tukey's studentised range, by quadrature over the largest mean and the error's scale.
    """
    half = degrees[:, None] / 2
    scale = np.sqrt(special.gammaincinv(half, special.ndtr(_SCORES)) / half)
    weights, below = special.softmax(-(_SCORES**2) / 2), special.ndtr(_SCORES)
    within = below - special.ndtr(_SCORES - (2**0.5 * size[:, None] * scale)[..., None])
    return count * (below ** (count - 1) - within ** (count - 1)) @ weights @ weights


def range_limit(level: float, count: int, degrees: Floats) -> Floats:
    """The size that those all stay below with this chance. It lies between two t quantiles."""
    shares = (1 - level) / np.array([[2], [count * (count - 1)]])
    ends = np.log(-special.stdtrit(degrees, shares))
    misses = np.log([range_exceedance(end, count, degrees) / (1 - level) for end in np.exp(ends)])
    for _ in range(4 * (count > 2)):  # the secant method, on logs
        with np.errstate(invalid="ignore", divide="ignore"):
            step = np.nan_to_num(
                misses[1] * (ends[1] - ends[0]) / (misses[1] - misses[0]), posinf=0, neginf=0
            )
        ends = np.array([ends[1], ends[1] - step])
        miss = np.log(range_exceedance(np.exp(ends[1]), count, degrees) / (1 - level))
        misses = np.array([misses[1], miss])
    return np.exp(ends[1])
