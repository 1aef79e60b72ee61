"""Direct, cross and pseudo cross-variograms of several variables.

    cross    γ(h) = ½ E (A(x + h) - A(x)) (B(x + h) - B(x))
    pseudo   γ(h) = ½ E (A(x + h) - B(x))²

The pseudo cross-variogram needs no samples with both variables (Papritz, Künsch and Webster 1993).
Here A and B are residuals, each divided by its spread.
"""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from mbgeo.arrays import Floats, Ints
from mbgeo.kernels.locations import Locations
from mbgeo.variography.empirical import Binning, Bins
from mbgeo.variography.noise import Noise


def estimate(
    binning: Binning,
    sites: Locations,
    residuals: Floats,
    noise: Noise,
    by_sample: Ints,
    spreads: Floats,
    pseudo: bool | None,
) -> Bins:
    """The bins of every pair of variables. ``by_sample`` has each sample's row of each, or -1.

    By default a pair gets the pseudo cross-variogram if under half of the rarer one's samples
    have both. Each is computed in units of ``spreads``, so that no variable drowns another.
    """
    unit, parts = spreads[sites.stratum], []
    residuals, places = residuals / unit[:, None], Locations(sites.axes)
    noise = noise._replace(variance=noise.variance / unit**2)
    counts = (by_sample >= 0).sum(axis=0)
    for a, b in combinations_with_replacement(range(len(spreads)), 2):
        first, second = by_sample[(by_sample[:, [a, b]] >= 0).all(axis=1)][:, [a, b]].T
        few = 2 * len(first) < counts[[a, b]].min() if pseudo is None else pseudo
        if a == b:
            found = [binning.estimate(places.take(first), residuals[first], noise.take(first))]
        elif few:
            both = np.isin(sites.stratum, (a, b))
            apart = replace(binning, edges=np.maximum(binning.edges, 1e-300))
            found = [
                apart.estimate(sites.take(both), residuals[both], noise.take(both), across=True)
            ]
            differences = residuals[first] - residuals[second]
            found = _at_zero(differences, noise.take(first), noise.take(second)) + found
        else:  # 4ab = (a + b)² - (a - b)²
            signed = [residuals[first] + sign * residuals[second] for sign in (1, -1)]
            of_both = noise.take(first).of_products(noise.take(second))
            bins = binning.estimate(places.take(first), np.hstack(signed), of_both)
            found = [bins._replace(gamma=np.subtract(*np.hsplit(bins.gamma, 2)) / 4)]
        for bins in found:
            size, scale = len(bins.pairs), spreads[a] * spreads[b]
            parts.append(
                bins._replace(
                    gamma=scale * bins.gamma,
                    noise=scale * bins.noise,
                    stratum=np.full(size, a),
                    other=np.full(size, b),
                    spreads=np.tile(spreads[[a, b]], (size, 1)),
                    pseudo=np.full(size, few and a != b),
                )
            )
    return Bins(*map(np.concatenate, zip(*parts, strict=True)))  # type: ignore[arg-type]


def _at_zero(differences: Floats, first: Noise, second: Noise) -> list[Bins]:
    """The pairs within one sample, which alone show the cross-nugget."""
    weights = first.pair_weights(second, np.zeros(len(differences)))
    if not weights.any():
        return []
    zero, shares = np.zeros(1, dtype=np.intp), weights[None] / weights.sum()
    gamma, noise = shares @ differences**2 / 2, shares @ (first.variance + second.variance) / 2
    return [Bins(zero + weights.sum(), 0.0 * zero, gamma, noise, zero, zero, zero, 0.0 * zero)]
