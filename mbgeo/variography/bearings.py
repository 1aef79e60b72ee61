"""The directions that the pairs of each bin really have.

Under a strong anisotropy, a few degrees change the semivariance, and tracks or drill holes fill a
cone unevenly. So a model is averaged over these, in place of the cone's axis.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from mbgeo.arrays import Floats
from mbgeo.variography.empirical import Binning
from mbgeo.variography.layout import scattered_rows

_SIDE = 4
_EACH = _SIDE**2  # unit vectors for each bin


def typical_bearings(points: Floats, binning: Binning) -> Floats:
    """Unit vectors as ``(directions, distance bins, vectors, axes)``, from a sample of pairs."""
    rings, count = binning.rings, len(binning.edges) - 1
    found = np.tile(rings.vectors[:, None, None], (1, count, _EACH, 1))
    seen = np.zeros(found.shape[:2])
    for lags in _sampled_lags(points, binning):
        distance = np.linalg.norm(lags, axis=1)
        inside = (distance > binning.edges[0]) & (distance <= binning.cutoff)
        lags, distance = lags[inside], distance[inside]
        ring = np.searchsorted(binning.edges, distance) - 1
        for k, in_cone in enumerate(rings.cones(tuple(lags.T), distance)):
            units, ring_of = lags[in_cone] / distance[in_cone, None], ring[in_cone]
            sizes = np.bincount(ring_of, minlength=count)
            for j in np.flatnonzero((sizes > seen[k]) & (seen[k] < _EACH)):
                found[k, j] = _evenly_among(units[ring_of == j], rings.vectors[k])
                seen[k, j] = sizes[j]
    return found


def _sampled_lags(points: Floats, binning: Binning) -> list[Floats]:
    """Those of random pairs; then of neighbours, for short bins that random pairs miss."""
    points = points[np.lexsort(points.T)]  # so that row order breaks no tie
    chosen = points[scattered_rows(points, 500)]
    first, second = np.triu_indices(len(chosen), 1)
    ends = [(chosen[first], chosen[second])]
    if len(chosen) < len(points):
        tree = KDTree(points, balanced_tree=False, compact_nodes=False)
        near = tree.query(chosen[:200], k=200)[1].ravel()
        ends.append((points[near], chosen[:200].repeat(200, axis=0)))
    rings = replace(binning.rings, time_edges=None)
    return [np.column_stack(rings.lag(tuple(a.T), tuple(b.T))[0]) for a, b in ends]


def _evenly_among(units: Floats, axis: Floats) -> Floats:
    """Quantiles by the turn from a cone's axis; in 3-D, by the dip within classes of that."""
    units = units * np.where(units @ axis < 0, -1, 1)[:, None]
    units = units[np.argsort(units[:, 0] * axis[1] - units[:, 1] * axis[0])]
    if units.shape[1] == 3:
        classes = np.arange(len(units)) * _SIDE // len(units) * (axis[2] == 0)
        units = units[np.lexsort((np.abs(units[:, 2]), classes))]
    return units[((np.arange(_EACH) + 0.5) * len(units) / _EACH).astype(int)]
