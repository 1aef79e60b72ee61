"""The one metric in which to seek neighbours, for terms that may each have their own."""

import numpy as np

from mbgeo.arrays import Floats
from mbgeo.kernels.anisotropy import Anisotropy, Zonal
from mbgeo.kernels.base import Directional, Kernel, Stationary
from mbgeo.kernels.locations import Point

# Even a term with a twentieth of the local variation needs about a third of the say.
_FLATTENING = 0.25
_ZONAL_RATIO = 1e-3  # of the thin ellipse that stands for a zonal term


def isotropic(kernel: Kernel, points: Point, spacing: float) -> Floats:
    """Points in the largest term's metric or, given the sites' ``spacing``, in a blend of all."""
    terms = [term for term in kernel.terms() if isinstance(term, Directional)]
    if not kernel.is_anisotropic:
        return np.column_stack(points)
    if spacing and (len(terms) > 1 or isinstance(terms[0].anisotropy, Zonal)):
        return np.column_stack(points) @ _blend(terms, len(points), spacing)
    return _stretched(max(terms, key=lambda term: _variance(term, 0.0)), points)


def _stretched(term: Directional, points: Point) -> Floats:
    geometric = isinstance(term.anisotropy, Anisotropy)
    return np.column_stack(term.anisotropy.stretch(points) if geometric else points)  # type: ignore[union-attr]


def _stretch_matrix(term: Directional, dimension: int) -> Floats:
    units = tuple(np.eye(dimension))
    if not isinstance(term.anisotropy, Zonal):
        return _stretched(term, units)
    [along] = term.anisotropy.stretch(units)
    return _ZONAL_RATIO * np.eye(dimension) + (1 - _ZONAL_RATIO) * np.outer(along, along)


def _variance(term: Directional, default: float) -> float:
    if not isinstance(term, Stationary):
        return np.inf
    return default if term.variance is None else term.variance


def _blend(terms: list[Directional], dimension: int, spacing: float) -> Floats:
    """The mean log metric, weighted by each term's variation among neighbours."""
    sill = max(getattr(term, "variance", None) or 0 for term in terms) or 1.0
    logs, weights = [], []
    for term in terms:
        axes, stretches, _ = np.linalg.svd(_stretch_matrix(term, dimension))
        logs.append(axes * np.log(stretches) @ axes.T)
        lags = spacing * stretches.prod() ** (1 / dimension) * np.array([1, 5])
        if isinstance(term, Stationary):  # roughly, as an exponential of the same reach
            gamma = -_variance(term, sill) * np.expm1(-3 * lags / (term.range * term.reach()))
        else:
            gamma = term.slope * lags ** getattr(term, "power", 1)  # type: ignore[attr-defined]
        weights.append(np.ptp(gamma) ** _FLATTENING + 1e-100)
    sizes, axes = np.linalg.eigh(np.average(logs, axis=0, weights=weights))
    return axes * np.exp(sizes)
