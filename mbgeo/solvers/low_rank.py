"""The part of the covariance that a few columns carry: ``UU'``, for ``U = Cov(y, u)``.

The effects u are independent standard normals. The first are random intercepts and slopes, each
divided by its standard deviation. The others are the field at some *knots*, decorrelated in the
knots' order. So the leading columns are those of the leading knots, and ``K - UU'`` is a
covariance given u.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mbgeo.arrays import Array, Floats, Ints
from mbgeo.kernels.locations import Locations
from mbgeo.kernels.process import Process
from mbgeo.solvers import linalg
from mbgeo.solvers.base import JITTER

_TINY = 1e-100  # gives the root of a variance of zero a derivative


class Intercepts(NamedTuple):
    """A column for each level of one of the model's groupings."""

    grouping: int
    levels: int


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LowRank:
    """Which effects there are. ``at`` adds the ``whitener``, which depends on the parameters."""

    intercepts: tuple[Intercepts, ...] = field(default=(), metadata={"static": True})
    knots: Locations | None = None
    whitener: Array = None  # L⁻ᵀ, where LL' is the knots' covariance

    @property
    def rank(self) -> int:
        """The number of knots."""
        return 0 if self.knots is None else self.knots.size

    @property
    def width(self) -> int:
        """The number of columns."""
        return sum(term.levels for term in self.intercepts) + self.rank

    def at(self, process: Process) -> "LowRank":
        if self.knots is None:
            return self
        matrix = process.covariance(self.knots.as_rows(), self.knots.as_columns())
        factor = linalg.cholesky(
            matrix * (1 + JITTER * jnp.eye(self.rank)) + _TINY * jnp.eye(self.rank)
        )
        return LowRank(self.intercepts, self.knots, linalg.invert_lower(factor).T)

    def loadings(self, process: Process, locations: Locations, support: Array = None) -> Array:
        """U, along a new last axis. The signal is in no level, and a new level has no column."""
        shape = locations.axes[0].shape
        parts = [jnp.zeros((*shape, 0))]
        for grouping, levels in self.intercepts:
            labels = jnp.full(shape, -1) if locations.groups is None else locations.groups[grouping]
            deviation = jnp.sqrt(process.groups[grouping] + _TINY)
            deviation = jnp.asarray(deviation * locations.slope(grouping))[..., None]
            parts.append(jnp.where(labels[..., None] == jnp.arange(levels), deviation, 0.0))
        if self.knots is not None:
            cross = process.covariance(self.knots, locations.as_rows().over(support))
            parts.append(cross @ self.whitener)
        return jnp.concatenate(parts, axis=-1)


class Effects(NamedTuple):
    """The distribution of the effects, with each of some columns taken as the data."""

    low_rank: LowRank  # at the parameters
    means: Array  # (effects, columns)
    covariance: Array

    @classmethod
    def none(cls, columns: int) -> "Effects":
        return cls(LowRank(), np.zeros((0, columns)), np.zeros((0, 0)))

    def leading(self, rank: int) -> "Effects":
        """Those of the intercepts and of the first ``rank`` knots."""
        whole, low_rank = self.low_rank, LowRank(self.low_rank.intercepts)
        if rank and whole.knots is not None:
            knots = whole.knots.take(np.s_[:rank])
            low_rank = LowRank(whole.intercepts, knots, whole.whitener[:rank, :rank])
        kept = np.s_[: low_rank.width]
        return Effects(low_rank, self.means[kept], self.covariance[kept, kept])


def pivots(matrix: Floats, rank: int) -> Ints:
    """The first rows of a pivoted Cholesky factor: each is the least explained by those before."""
    variance = matrix.diagonal() + _TINY
    left, factor = variance * (1 + JITTER), np.empty((rank, len(matrix)))
    chosen = np.empty(rank, dtype=np.intp)
    for k in range(rank):
        chosen[k] = row = np.argmax(left / variance)  # in shares, as variables differ in units
        factor[k] = (matrix[row] - factor[:k, row] @ factor[:k]) / np.sqrt(left[row])
        left = np.maximum(left - factor[k] ** 2, JITTER * variance * (left > 0))
        left[row] = factor[k, row] = 0
    return chosen
