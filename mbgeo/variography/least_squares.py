"""Fitting a model to an empirical variogram by weighted least squares."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mbgeo.arrays import Array, Floats, Ints, bucket, chunks, pad
from mbgeo.errors import DataError, ModelError, check_choice
from mbgeo.inference import search
from mbgeo.inference.maximum import Estimates
from mbgeo.inference.optimiser import Quadratic
from mbgeo.inference.space import Space
from mbgeo.kernels.locations import Locations, unit_vector
from mbgeo.kernels.parameters import Kind
from mbgeo.kernels.process import Process
from mbgeo.variography.empirical import Binning, Bins

WEIGHTS = ("pairs/distance2", "pairs", "equal", "cressie")
_BATCH = 64


def bin_lags(bins: Bins, binning: Binning, process: Process) -> Locations:
    """For each bin, the lags to average the model over."""
    directions = binning.directions or (0.0,)
    # A bin blends all directions within its tolerance. An estimate of the anisotropy has to allow
    # for that, or it comes out too round.
    if process.estimates_anisotropy:
        turns = np.linspace(-0.8, 0.8, 5) * binning.tolerance
    else:
        turns = np.zeros(1)
    vectors = [
        [unit_vector(d if isinstance(d, str) else d + turn, binning.dimension) for turn in turns]
        for d in directions
    ]
    lags = bins.distance[:, None, None] * np.array(vectors)[bins.direction]
    axes = tuple(np.moveaxis(lags, -1, 0))
    if bins.spreads is None or bins.other is None:
        return Locations(axes, bins.stratum[:, None] if len(process.strata) > 1 else None)
    ratio = bins.pseudo * bins.spreads[:, 1] / bins.spreads[:, 0]
    other = Locations((), bins.other[:, None])
    return Locations(axes, bins.stratum[:, None], plus=other, weight=ratio[:, None])


@partial(jax.jit, static_argnames=("structure", "free"))
def _curves(
    structure: Any, values: Array, lags: Locations, free: tuple[int, ...]
) -> tuple[Array, Array]:
    def curve(row: Array) -> Array:
        return structure.unflatten(list(row)).semivariance(lags).mean(axis=-1)

    def with_slopes(row: Array) -> tuple[Array, Array]:
        gamma, slope = jax.linearize(curve, row)
        return gamma, jax.vmap(slope)(jnp.eye(len(row))[np.array(free, dtype=int)])

    return jax.vmap(with_slopes)(values)


def model_curves(process: Process, values: Floats, lags: Locations) -> tuple[Floats, Floats]:
    """For each parameter vector, the mean semivariance of each row of lags, and its slopes."""
    padded = lags.padded(bucket(lags.size))
    parts = [
        _curves(process.structure, pad(values[rows], _BATCH), padded, process.free)
        for rows in chunks(len(values), _BATCH)
    ]
    gamma, slopes = (
        np.concatenate(part)[: len(values), ..., : lags.size] for part in zip(*parts, strict=True)
    )
    return gamma, slopes


@dataclass(frozen=True)
class LeastSquares:
    """The weighted sum of squares of each replicate, relative to that of a model of zero."""

    process: Process
    bins: Bins
    lags: Locations
    weighting: str
    scalable: bool

    profiled = False
    has_exact_slopes = True
    sills_follow_ranges = False
    tolerance = 1e-9

    @property
    def replicates(self) -> int:
        return self.bins.gamma.shape[1]

    @cached_property
    def weights(self) -> Floats:
        pairs, distance = self.bins.pairs, self.bins.distance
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
        model, slopes = model_curves(self.process, values, self.lags)
        residuals, rate = self._misfit(model + self.bins.noise, self.bins.gamma.T[replicates])
        jacobian, unit = slopes * rate[:, None], self.unit[replicates]
        return Quadratic(
            (residuals**2).sum(axis=1) / unit,
            2 * np.vecdot(jacobian, residuals[:, None]) / unit[:, None],
            2 * jacobian @ jacobian.mT / unit[:, None, None],
        )


def fit(space: Space, bins: Bins, binning: Binning, weighting: str) -> Estimates:
    """The global least-squares fit to each replicate; the objective is its sum of squares."""
    check_choice("weights", weighting, WEIGHTS)
    process, dimension = space.process, space.dimension
    if process.is_coregionalised and weighting == "cressie":
        raise ModelError("Cressie's weights divide by the model, which a cross-variogram forbids.")
    slots = [slot for slot in space.slots if slot.role.kind is not Kind.CORRELATION]
    for stratum in range(len(process.strata)):
        wanted = sum(slot.stratum == stratum for slot in slots)
        if (found := (bins.stratum == stratum).sum()) < wanted:
            raise DataError(
                f"The variogram has {found} bin(s) with pairs, too few for {wanted} parameters. "
                "Use a longer cutoff or a smaller width, or fix some parameters."
            )
    scalable = space.is_scalable and not bins.noise.any()
    objective = LeastSquares(process, bins, bin_lags(bins, binning, process), weighting, scalable)
    everyone = np.arange(objective.replicates)
    effort = search.Effort(candidates=max(32 * dimension, 1), descents=max(2 * dimension, 1))
    best = search.explore(objective, space, effort, everyone, None)
    values = space.values(best.point)
    squares = objective.evaluate(values, everyone).value * objective.unit
    return Estimates(values, squares, best.converged)
