"""The weighted sum of squares between a model and an empirical variogram.

It is ``Σ wⱼ (γ̂ⱼ - γ(hⱼ))²`` over bins of Nⱼ pairs at the distance hⱼ. The weights are ``Nⱼ / hⱼ²``,
``Nⱼ`` or 1, as in gstat's manual of ``fit.variogram``, or ``Nⱼ / γ(hⱼ)²`` (Cressie 1985, as given
in geoR's manual of ``variofit``).
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mbgeo.arrays import Array, Floats, Ints, bucket, chunks, pad
from mbgeo.inference.optimiser import Quadratic
from mbgeo.kernels.locations import Locations, unit_vector
from mbgeo.kernels.process import Process
from mbgeo.variography.bearings import typical_bearings
from mbgeo.variography.empirical import Binning, Bins

WEIGHTS = ("pairs/distance2", "pairs", "equal", "cressie")
_MILD_RATIO = 0.25


def bin_lags(bins: Bins, binning: Binning, process: Process, points: Floats) -> Locations:
    """For each bin, the lags to average the model over."""
    if binning.directions and _depends_on_bearings(process, binning.dimension):
        ring = np.searchsorted(binning.edges[1:-1], bins.distance * (1 - 1e-12))
        vectors = typical_bearings(points[:, : binning.dimension], binning)[bins.direction, ring]
    else:
        centres = [unit_vector(d, binning.dimension) for d in binning.directions or (0.0,)]
        vectors = np.array(centres)[bins.direction, None]
    lags = bins.distance[:, None, None] * vectors
    axes = tuple(np.moveaxis(lags, -1, 0))
    if binning.time_edges is not None:
        axes += (bins.elapsed[:, None] + 0 * axes[0],)
    if bins.spreads is None or bins.other is None:
        return Locations(axes, bins.stratum[:, None] if len(process.strata) > 1 else None)
    ratio = bins.pseudo * bins.spreads[:, 1] / bins.spreads[:, 0]
    other = Locations((), bins.other[:, None])
    return Locations(axes, bins.stratum[:, None], plus=other, weight=ratio[:, None])


def _depends_on_bearings(process: Process, dimension: int) -> bool:
    """A bin blends directions. A known, mild anisotropy can ignore that, as gstat does."""
    if process.estimates_anisotropy or (process.is_anisotropic and dimension == 3):
        return True
    return any(slot.field == "ratio" and slot.setting < _MILD_RATIO for slot in process.slots)


@partial(jax.jit, static_argnames=("structure", "free"))
def _curves(
    structure: Any, values: Array, lags: Locations, free: tuple[int, ...]
) -> tuple[Array, Array]:
    def curve(row: Array) -> Array:
        return structure.unflatten(list(row)).semivariance(lags).mean(axis=-1)

    def with_jacobian(row: Array) -> tuple[Array, Array]:
        gamma, derivative = jax.linearize(curve, row)
        return gamma, jax.vmap(derivative)(jnp.eye(len(row))[np.array(free, dtype=int)])

    return jax.vmap(with_jacobian)(values)


def model_curves(process: Process, values: Floats, lags: Locations) -> tuple[Floats, Floats]:
    """The mean semivariance of each row of lags and its derivatives, by parameter vector."""
    padded = lags.padded(bucket(lags.size))
    batch = 64 if lags.axes[0].shape[-1] == 1 else 16
    parts = [
        _curves(process.structure, pad(values[rows], batch), padded, process.free)
        for rows in chunks(len(values), batch)
    ]
    gamma, derivatives = map(np.concatenate, zip(*parts, strict=True))
    return gamma[: len(values), : lags.size], derivatives[: len(values), :, : lags.size]


@dataclass(frozen=True)
class LeastSquares:
    """The weighted sum of squares of each replicate, relative to that of a model of zero."""

    process: Process
    bins: Bins
    lags: Locations
    weighting: str
    scalable: bool
    speed: float = 0.0  # the distance that a unit of time counts as in the weights

    profiled = False
    has_exact_gradient = True
    sills_follow_ranges = False
    tolerance = 1e-9

    @property
    def replicates(self) -> int:
        return self.bins.gamma.shape[1]

    @cached_property
    def weights(self) -> Floats:
        pairs, distance = (
            self.bins.pairs,
            np.hypot(self.bins.distance, self.speed * self.bins.elapsed),
        )
        # A bin of repeated sites has distance 0, and would take all the weight.
        distance = np.where(distance > 0, distance, distance[distance > 0].min(initial=np.inf) / 2)
        choices = {"pairs/distance2": pairs / distance**2, "equal": np.ones_like(pairs)}
        units = 1 if self.bins.spreads is None else self.bins.spreads.prod(axis=1)
        return choices.get(self.weighting, pairs) / units**2

    @cached_property
    def unit(self) -> Floats:
        """What turns each replicate's value into its sum of squares."""
        sizes = np.ones_like(self.bins.gamma) if self.weighting == "cressie" else self.bins.gamma
        return self.weights @ sizes**2 / 1e3

    def _misfit(self, model: Floats, observed: Floats) -> tuple[Floats, Floats]:
        """Weighted residuals, and their derivative in the model."""
        root = np.sqrt(self.weights)
        if self.weighting != "cressie":
            return root * (model - observed), root + 0 * model
        with np.errstate(divide="ignore", invalid="ignore"):
            return root * (1 - observed / model), root * observed / model**2

    def scan(self, candidates: Floats, replicates: Ints | None = None) -> tuple[Floats, Floats]:
        chosen = np.arange(self.replicates)[None] if replicates is None else replicates[:, None]
        model = model_curves(self.process, candidates, self.lags)[0][:, None]
        observed = self.bins.gamma.T[chosen]
        factor = (model * observed) @ self.weights / np.maximum(model**2 @ self.weights, 1e-300)
        factor = factor if self.scalable else np.ones_like(factor)
        residuals = self._misfit(factor[..., None] * model + self.bins.noise, observed)[0]
        return np.nan_to_num((residuals**2).sum(axis=-1) / self.unit[chosen], nan=np.inf), factor

    def evaluate(self, values: Floats, replicates: Ints) -> Quadratic:
        model, derivatives = model_curves(self.process, values, self.lags)
        residuals, rate = self._misfit(model + self.bins.noise, self.bins.gamma.T[replicates])
        jacobian, unit = derivatives * rate[:, None], self.unit[replicates]
        return Quadratic(
            (residuals**2).sum(axis=1) / unit,
            2 * np.vecdot(jacobian, residuals[:, None]) / unit[:, None],
            2 * jacobian @ jacobian.mT / unit[:, None, None],
        )
