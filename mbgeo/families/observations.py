"""Rows that are not Gaussian, or not known exactly, and Gaussian data to stand in for them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np

from mbgeo.arrays import Array, Floats, Ints, namespace
from mbgeo.families import boxcox
from mbgeo.families.base import Family
from mbgeo.families.derivatives import DENSITY, KERNEL, Order, evaluate
from mbgeo.families.response import Response

_LEAST_WEIGHT = 1e-10


class PseudoData(NamedTuple):
    """Gaussian data for each of a solver's rows, and further rows that tell of the trend alone."""

    columns: Floats  # the trend's, then the response's
    noise: Floats
    prior_rows: Floats


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Observations:
    """Rows of a family, sorted by their ``unit``: the rows of one unit share one field value."""

    y: Array
    trials: Array
    design: Array
    offset: Array
    unit: Array
    spread: float = 1.0  # a natural size for the linear predictor

    @cached_property
    def _starts(self) -> Ints:
        return np.flatnonzero(np.diff(self.unit, prepend=-1))

    @property
    def units(self) -> int:
        return len(self._starts)

    @cached_property
    def per_unit(self) -> Ints:
        """The number of rows in each unit."""
        return np.diff(self._starts, append=len(self.unit))

    def totals(self, values: Floats) -> Floats:
        """Sums over the rows of each unit."""
        return values if self.units == len(values) else np.add.reduceat(values, self._starts)

    def medians(self, values: Floats) -> Floats:
        """The middle value among the rows of each unit."""
        if self.units == len(values):
            return values
        return values[np.lexsort((values, self.unit))[self._starts + self.per_unit // 2]]

    def predictor(self, coefficients: Array, field: Array) -> Array:
        return self.offset + self.design @ coefficients + field[self.unit]

    def derivatives(self, family: Family, eta: Floats, *orders: Order) -> Floats:
        return evaluate(family, self.y, self.trials, eta, *orders)

    def log_constant(self, family: Family) -> float:
        whole, kernel = self.derivatives(family, np.zeros(len(self.y)), DENSITY, KERNEL)
        return float((whole - kernel).sum())

    def constant_scores(self, family: Family) -> Floats:
        """For each of the family's parameters, the derivative of each row's constant."""
        orders = (Order(0, k, whole) for whole in (True, False) for k in range(len(family.roles())))
        return np.subtract(*np.split(self.derivatives(family, np.zeros(len(self.y)), *orders), 2))

    def pooled(self, weights: Floats) -> tuple[Floats, Floats, Floats | None]:
        """Each unit's noise variance and mean trend columns, and each row's gap from them."""
        noise = 1 / np.maximum(self.totals(weights), _LEAST_WEIGHT / self.spread**2)
        if self.units == len(weights):
            return noise, self.design, None
        means = np.add.reduceat(self._columns * weights, self._starts, axis=1) * noise
        return noise, means.T, (self._columns - means.take(self.unit, axis=1)).T

    @cached_property
    def _columns(self) -> Floats:
        return np.ascontiguousarray(self.design.T)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Limits:
    """The censored ``rows`` of a response and their ``ends``, as logs where it has a transform."""

    rows: Array
    ends: Array  # (2, rows); an open one is infinite

    def latent(self, response: Response, values: Array) -> Array:
        """The ends on the scale of ``response.latent``."""
        xp, ends = namespace(values, self.ends), self.ends
        if response.transformed:
            finite = xp.isfinite(ends)
            exponent = response.exponent(values)
            bent = boxcox.forward(xp.where(finite, ends, 0), exponent, response.log_pivot)
            ends = xp.where(finite, bent, ends)
        return ends - response.offset[self.rows]


def as_rows(gram: Floats) -> Floats:
    """Observations of variance 1 whose ``X'[X, y]`` is this."""
    if not gram.any():
        return gram[:0]
    sizes, directions = np.linalg.eigh(gram[:, :-1])
    seen = sizes > 1e-13 * max(sizes.max(initial=0), 1e-5)
    roots, directions = np.sqrt(sizes[seen]), directions[:, seen].T
    return np.column_stack([roots[:, None] * directions, directions @ gram[:, -1] / roots])
