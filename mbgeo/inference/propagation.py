"""The likelihood of censored Gaussian data, by expectation propagation.

A censored row gives way to a pseudo-datum, chosen so that its value gets the mean and variance
that its limits would give it. The likelihood is stationary in the pseudo-data, so its
derivatives are those of a Gaussian one. Unlike Laplace's method, this needs no nugget.

This is EP for the Gaussian probability of a box (Cunningham, Hennig and Lacoste-Julien 2011). The
likelihood has the form given in ``matching``, where a cavity of mean m and deviation s has the mass
``Z = Φ((upper - m) / s) - Φ((lower - m) / s)``.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mbgeo.arrays import Floats, Ints, pad
from mbgeo.families import truncated
from mbgeo.families.observations import Limits, PseudoData
from mbgeo.inference.latent import LatentLikelihood, Solution
from mbgeo.inference.likelihood import LOG_2PI, Likelihood, moments
from mbgeo.inference.sweeps import WEAKEST_SITE, Sweep, propagate
from mbgeo.solvers.regression import Regression


class Sites(NamedTuple):
    """The pseudo-data of the censored rows, each as its distance from the row's finite end."""

    gap: Floats
    precision: Floats
    # For the derivative in a Box-Cox exponent: that of the likelihood in each end.
    end_scores: Floats | None = None
    cavity: tuple[Floats, Floats] | None = None  # the mean and the deviation


@dataclass(frozen=True, kw_only=True)
class Propagation(LatentLikelihood):
    """``response`` holds a finite end for each censored row."""

    limits: Limits

    @property
    def hidden(self) -> Ints:
        """The rows that need a pseudo-datum."""
        return self.limits.rows

    def _spread(self, values: Floats) -> Floats:
        """The variance of a hidden value about its trend."""
        return values[self.process.is_sill].sum()

    def _moments(self, values: Floats, centre: Floats, deviation: Floats) -> tuple[Floats, ...]:
        """Those of ``truncated.moments``, in the units of each cavity."""
        return truncated.moments(
            *((self.limits.latent(self.response, values) - centre) / deviation)
        )

    def _iterate(self, values: Floats, start: Sites | None, accuracy: float) -> Solution | None:
        response, rows, rank = self.response, self.hidden, self.response.rank
        columns = response.columns(values)[: response.count]
        invert = self.solver.varying_noise(values)
        known, prior = self.solver.noise[: response.count], self.prior_rows.T @ self.prior_rows
        anchors = columns[rows, -1]
        prior = response.penalty.added_to(prior, values, rank)
        spread = self._spread(values) + 1e-300
        gap, precision = (start or Sites(np.zeros(len(rows)), np.ones(len(rows)) / spread))[:2]

        def sweep(sites: Floats) -> Sweep[Solution] | None:
            precision, gap = sites[0], sites[1] / sites[0]
            columns[rows, -1], noise = anchors + gap, known.copy()
            noise[rows] += 1 / precision
            inverse = invert(noise)
            solved, (logdet, gram) = inverse.solve(columns)
            if not np.isfinite(logdet):
                return None
            fit = Regression.of_gram(gram + prior)
            alpha, diagonal = solved[rows] @ np.append(-fit.coefficients, 1), inverse.diagonal[rows]
            trend = solved[rows, self.integrated]
            diagonal = diagonal - np.vecdot(
                trend @ self._integrated_covariance(gram + prior), trend
            )
            # The cavity: each row given all the others.
            centre, variance = anchors + gap - alpha / diagonal, 1 / diagonal - 1 / precision
            deviation = np.sqrt(variance := np.maximum(variance, 1e-13 / precision))
            # The tilted mean and variance ratio, in the cavity's units, and those of the site.
            log_mass, mean, ratio, densities = self._moments(values, centre, deviation)
            ratio = np.minimum(ratio, 1 - WEAKEST_SITE)
            site_ratio = 1 / (1 + variance * precision)
            site_mean = (1 - site_ratio) * (anchors + gap - centre) / deviation
            new_precision = (1 - ratio) / (ratio * variance)
            new_gap = centre + deviation * mean / (1 - ratio) - anchors

            loglik = log_mass.sum() + (LOG_2PI - np.log(diagonal) + alpha**2 / diagonal).sum() / 2
            loglik -= self._value(
                logdet + self._trend_logdet(values, gram + prior), fit.squares[0]
            )[0]
            if response.transformed:
                loglik += self._measured_jacobian(response.exponent(values))
            state = Sites(gap, precision, densities * [[-1], [1]] / deviation, (centre, deviation))
            return Sweep(
                np.array([new_precision, new_precision * new_gap]),
                np.array([mean - site_mean, ratio - site_ratio]),
                Solution(float(loglik), PseudoData(columns, noise, self.prior_rows), fit, state),
            )

        return propagate(sweep, np.array([precision, precision * gap]), accuracy)

    def _measured_jacobian(self, exponent: float) -> float:
        censored = self.response.observed[self.limits.rows].sum()
        return self._log_jacobian(np.array(exponent))[0] - (exponent - 1) * censored

    def gradient_and_information(self, values: Floats, solution: Solution) -> tuple[Floats, Floats]:
        response, rows, size = self.response, self.hidden, self.solver.size
        # Each pseudo-datum follows its row's finite end, as the exponent moves that.
        offset = response.offset.copy()
        offset[rows] -= solution.state.gap
        solver = replace(self.solver, noise=pad(solution.pseudo.noise, size, 0))
        response = replace(response, offset=offset)
        gaussian = Likelihood(self.process, solver, response, self.restricted)
        _, gradient, information = gaussian.evaluate(values[None], np.zeros(1, dtype=np.intp))
        if self.has_free_exponent:
            is_exponent = np.arange(len(values)) == response.exponent_slot
            nudged = [values + step * is_exponent for step in (1e-6, -1e-6)]
            with np.errstate(invalid="ignore"):
                widths = [
                    self.limits.latent(response, v) - self.response.latent(v)[rows, 0]
                    for v in nudged
                ]
                widening = np.nan_to_num((widths[0] - widths[1]) / 2e-6)
            gradient[0, is_exponent[list(self.process.free)]] += (
                response.observed[rows].sum() - (solution.state.end_scores * widening).sum()
            )
        return gradient[0], information[0]

    def completed(self, latent: Floats, values: Floats) -> tuple["Propagation", PseudoData]:
        response, rows, priors = self.response, self.limits.rows, self.prior_rows
        drawn = latent.reshape(-1, len(rows)).T
        repeated = np.r_[: response.rank, [response.rank] * drawn.shape[1]]
        columns = response.columns(values)[: response.count, repeated]
        columns[rows, response.rank :] = drawn
        return self, PseudoData(columns, self.solver.noise[: response.count], priors[:, repeated])

    def coefficients_of(self, latent: Floats, values: Floats, rng: np.random.Generator) -> Floats:
        found, prior, rank = [], self.prior_rows.T @ self.prior_rows, self.response.rank
        for drawn, row in zip(*(np.concatenate(array) for array in (latent, values)), strict=True):
            solver, response = self.gaussian(self.completed(drawn, row)[1])
            fit = Regression.of_gram(moments(solver, response, row).gram + prior)
            error = np.linalg.cholesky(fit.covariance) @ rng.standard_normal(rank)
            found.append(fit.coefficients[:, 0] + error)
        return np.reshape(found, (*latent.shape[:2], rank))

    def tilted(self, values: Floats, solution: Solution) -> tuple[Floats, Floats]:
        centre, deviation = np.array(solution.state.cavity)[:, : len(self.limits.rows)]
        nodes = np.zeros((15, self.response.count))
        normals, weights = np.polynomial.hermite_e.hermegauss(len(nodes))
        ends = (self.limits.latent(self.response, values) - centre) / deviation
        nodes[:, self.limits.rows] = truncated.from_normal(normals[:, None] + 0 * centre, *ends)[0]
        return nodes, weights[:, None] / weights.sum()

    def impute(
        self, values: Floats, solution: Solution, count: int, rng: np.random.Generator
    ) -> Floats:
        """Joint draws: each row's cavity between its limits, correlated as the pseudo-data say."""
        moves = self._draw_deviations(values, solution.pseudo.noise, max(count, 200), rng)
        moves = moves[self.limits.rows].T
        centre, deviation = np.array(solution.state.cavity)[:, : len(self.limits.rows)]
        ends = (self.limits.latent(self.response, values) - centre) / deviation
        normals = (moves / moves.std(axis=0))[:count]
        return centre + deviation * truncated.from_normal(normals, *ends)[0]
