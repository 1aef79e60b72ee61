"""Expectation propagation for a generalised model, where Laplace's approximation fails.

Rare events say so little about each site that its posterior is far from Gaussian, and Laplace's
likelihood then rises without end in the variance. Here each unit's pseudo-datum matches the mean
and variance of that posterior, by quadrature, rather than its mode and curvature.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from mbgeo.arrays import Floats
from mbgeo.families import quadrature
from mbgeo.families.generalised import KERNEL
from mbgeo.inference.laplace import Expansion, Laplace, Mode
from mbgeo.inference.latent import Solution

_MOST_STEPS = 400


class _Tilted(NamedTuple):
    """Each unit's field, given its own rows exactly and the others' pseudo-data."""

    log_mass: Floats
    variance: Floats
    expansion: Expansion
    nodes: Floats
    weights: Floats


@dataclass(frozen=True, kw_only=True)
class Matching(Laplace):
    def _tilted(
        self, coefficients: Floats, centre: Floats, spread: Floats, dispersion: float
    ) -> _Tilted:
        rows = self.rows
        trend = rows.offset + rows.design @ coefficients

        def pooled(field: Floats) -> Floats:
            found = rows.derivatives(trend + field[rows.unit], dispersion, (1, 0), (2, 0))
            return rows.totals(found.T).T

        nodes, logs = quadrature.rule(pooled, centre, np.sqrt(spread))
        eta = np.clip(trend + nodes[:, rows.unit], -200, 200)
        level, slope, bend = rows.derivatives(eta, dispersion, KERNEL, (1, 0), (2, 0))
        logs = logs + rows.totals(level.T).T
        weights = np.exp(logs - (log_mass := logsumexp(logs, axis=0)))
        mean = (weights * nodes).sum(axis=0)
        variance = (weights * (nodes - mean) ** 2).sum(axis=0)
        slope, bend = ((weights[:, rows.unit] * part).sum(axis=0) for part in (slope, bend))
        # The rows share their unit's precision in proportion to their own curvature.
        precision = np.maximum(1 / variance - 1 / spread, 1e-7 / spread)
        bend = np.minimum(bend, -1e-200)
        bend *= (precision / -rows.totals(bend))[rows.unit]
        expansion = Expansion(coefficients, mean, slope, bend, np.zeros_like(bend))
        return _Tilted(log_mass, variance, expansion, trend + nodes[:, rows.unit], weights)

    def _iterate(self, values: Floats, start: Mode | None, accuracy: float) -> Solution | None:
        rows, invert, dispersion = self.rows, self.solver.varying_noise(values), values[-1]
        if start is None:
            prior = np.full(rows.units, values[self.process.is_variance].sum() + 1e-12)
            at = self._tilted(self.start, np.zeros(rows.units), prior, dispersion).expansion
        else:
            at = start.expansion
        share, previous = 0.8, np.inf
        for _ in range(_MOST_STEPS):
            if (step := self._newton(invert, at)) is None:
                return None
            spread = np.maximum(1 / step.precision - step.noise, 1e-12)
            centre = step.residual - step.pull / step.precision
            tilted = self._tilted(step.coefficients, centre, spread, dispersion)
            new, variance = tilted.expansion, spread * step.noise / (spread + step.noise)
            moves = (
                np.abs(new.field - step.field) / np.sqrt(variance + 1e-4),
                np.abs(tilted.variance / variance - 1),
            )
            size = max(
                *map(np.max, moves),
                np.abs(rows.design @ (new.coefficients - at.coefficients)).max(),
            )
            # Rounding, or in a very wide posterior the quadrature, sets a floor to the steps.
            if not size >= accuracy or (1e-2 if share == 0.1 else 1e-5) > size > previous:
                break
            share = max(share * 0.7, 0.1) if size > previous else min(share * 1.1, 1)
            gap = rows.predictor(*new[:2]) - rows.predictor(*at[:2])
            slope = (1 - share) * (at.slope + at.bend * gap) + share * new.slope
            at = new._replace(slope=slope, bend=(1 - share) * at.bend + share * new.bend)
            previous = size
        else:
            return None
        loglik = tilted.log_mass.sum() + rows.log_constant(dispersion) + step.log_density
        loglik += (step.pull**2 / step.precision - np.log(step.precision)).sum() / 2
        if not np.isfinite(loglik):
            return None
        scores = None
        if self.process.dispersion is not None:
            direct = rows.derivatives(tilted.nodes.clip(-200, 200), dispersion, (0, 1))[0]
            scores = (tilted.weights[:, rows.unit] * direct).sum(axis=0)
        return self._solution(loglik, at, step, scores)
