"""The response and the trend, as the columns that solvers work on."""

from dataclasses import dataclass, field, replace

import jax
import numpy as np

from mbgeo.arrays import Array, Floats, namespace
from mbgeo.families import boxcox
from mbgeo.families.penalty import Penalty


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Response:
    """Observed values, with the basis of their trend. Rows of zeros may pad the arrays.

    ``observed`` is ``(rows, replicates)``, and holds logs where the model has a transform.
    ``offset`` is the known part of the trend, plus whatever was taken out to centre the values.
    """

    design: Array
    observed: Array
    offset: Array
    count: int
    log_pivot: float = 0.0
    # log|det| of the map from the basis to the user's columns, for REML's constant.
    log_volume: float = 0.0
    # Where the parameter vector has the Box-Cox exponent, if there is a transform.
    exponent_slot: int | None = field(default=None, metadata={"static": True})
    penalty: Penalty = field(default=Penalty(), metadata={"static": True})  # on the last columns

    @property
    def transformed(self) -> bool:
        return self.exponent_slot is not None

    def exponent(self, values: Array) -> Array:
        """That of a parameter vector, or a column of them."""
        slot = self.exponent_slot
        return values[slot] if values.ndim == 1 else values[..., slot, None]

    @property
    def rank(self) -> int:
        return self.design.shape[1]

    @property
    def fixed_rank(self) -> int:
        """The number of columns without a penalty, which come first."""
        return self.rank - len(self.penalty)

    def ridge(self, values: Array, size: int | None = None) -> Array:
        """What the penalty adds to the Gram matrix of ``columns``, or None."""
        return self.penalty.square_ridge(values, self.rank, size or self.rank + 1)

    def latent(self, values: Array) -> Array:
        """The values on the scale where they are Gaussian, given the parameter vector."""
        if not self.transformed:
            return self.observed - self.offset[:, None]
        bent = boxcox.forward(self.observed, self.exponent(values), self.log_pivot)
        return bent - self.offset[:, None]

    def columns(self, values: Array) -> Array:
        latent = self.latent(values)
        return namespace(latent).concatenate([self.design, latent], axis=1)

    def log_jacobian(self, exponent: Array, *, scale_free: bool = False) -> Array:
        """The transform's part of the log density, for each replicate.

        With the trend integrated out and λ free, the flat prior on the coefficients must follow
        the scale of the transformed data, or λ would depend on their unit: ``scale_free``.
        """
        total = self.observed.sum(axis=0)
        return (exponent - 1) * total - scale_free * exponent * self.fixed_rank * total / self.count

    def with_new_smooths(
        self, coefficients: Floats, values: Floats, count: int, rng: np.random.Generator
    ) -> Floats:
        """So many columns of coefficients, with the penalised ones drawn from their prior."""
        deviations = np.sqrt(values[list(self.penalty.slots), None])
        drawn = deviations * rng.standard_normal((len(deviations), count))
        return np.vstack([np.tile(coefficients[: self.fixed_rank, None], count), drawn])

    def replicate(self, index: int) -> "Response":
        if self.observed.shape[1] == 1:
            return self
        return replace(self, observed=self.observed[:, index : index + 1])

    def residuals(self, values: Floats, weights: Floats) -> Floats:
        """The residuals of weighted least squares, without padding."""
        design, latent = self.design[: self.count], self.latent(values)[: self.count]
        if self.penalty:  # those columns need not be independent
            root = np.sqrt(weights)[:, None]
            return latent - design @ np.linalg.lstsq(root * design, root * latent)[0]
        return latent - design @ weighted_coefficients(design, latent, weights)

    def fixed_coefficients(self, latent: Floats, weights: Floats) -> Floats:
        """Weighted least squares of each column, with the penalised coefficients at zero."""
        found = weighted_coefficients(self.design[: self.count, : self.fixed_rank], latent, weights)
        return np.pad(found, [(0, len(self.penalty)), (0, 0)])


def weighted_coefficients(design: Floats, values: Floats, weights: Floats) -> Floats:
    """Weighted least squares of each column, even where only poor rows see some coefficient."""
    if not np.ptp(weights):
        return np.linalg.solve(design.T @ design, design.T @ values)
    root = np.sqrt(weights)[:, None]
    return np.linalg.lstsq(root * design, root * values)[0]
