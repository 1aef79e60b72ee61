"""The one kriging engine.

A solver gives the simple kriging of the response and of each trend column, from all the data,
from a neighbourhood, or with a row left out. ``krige`` turns any of these into universal kriging.

For a target with trend columns x₀, variance k₀ and covariances k with the data, that is

    mean       k'K⁻¹y + d'β̂,    d = x₀ - X'K⁻¹k
    variance   k₀ - k'K⁻¹k + d'(X'K⁻¹X)⁻¹d

(Cressie 1993, as cited in gstat's manual of ``krige``). Leaving out the rows I needs no new
factorisation. With ``Q = K⁻¹``, their simple-kriging errors are ``Q[I, I]⁻¹ (Qy)[I]``, with the
covariance ``Q[I, I]⁻¹`` (Dubrule 1983, as cited in DiceKriging's manual of ``leaveOneOut.km``).
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import jax
import numpy as np

from mbgeo.arrays import Array, Flags, Floats, Ints, chunks
from mbgeo.families.response import Response
from mbgeo.kernels.locations import Locations
from mbgeo.kernels.process import Process
from mbgeo.solvers.base import Interpolation, Interpolator, Precision, Solver
from mbgeo.solvers.cokriging import LocalCokriging
from mbgeo.solvers.dense import Dense
from mbgeo.solvers.local import LocalInterpolator
from mbgeo.solvers.neighbourhood import Neighbourhood
from mbgeo.solvers.ordering import quick_tree

_SPANNED = 1e-11  # the smallest share of a trend column that must be its own


class Targets(NamedTuple):
    """Where to predict, with the trend's basis and known part there."""

    locations: Locations
    design: Floats
    offset: Floats
    noise: Floats | None  # known error variances; None leaves out the nugget too
    support: Floats | None = None  # one for all the targets, in place of their locations' own
    own: Ints | None = None  # for each target, its own row and any more to leave out, or -1
    trials: Floats | None = None
    trend_alone: Flags | None = None  # if given, all are of the trend without the field

    @property
    def size(self) -> int:
        return len(self.offset)

    def take(self, rows: Array) -> "Targets":
        taken = jax.tree.map(lambda array: array[rows], self._replace(support=None))
        return taken._replace(support=self.support)

    def error_variance(self, process: Process) -> Floats | float:
        if self.noise is None:
            return 0.0
        return self.noise + process.nugget(self.locations)


class Draw(NamedTuple):
    """A parameter vector, and any draws of the latent values that go with it, a row for each."""

    values: Floats
    latent: Floats | None = None


def krige(
    found: Interpolation, design: Floats, prior_gram: Floats, units: Floats
) -> tuple[Floats, Floats]:
    """Means for each response column, and the variance with the trend's uncertainty.

    The Gram matrix is shared, or each target has its own. A trend that it cannot estimate is NaN.
    ``units`` make the trend's columns comparable.
    """
    rank = design.shape[1]
    if not rank:
        return found.columns, found.variance
    gram = found.gram[..., :rank, :] + prior_gram
    if prior_gram.any():  # a column that a strong prior holds must not dwarf the others
        sizes = gram.reshape(-1, *gram.shape[-2:]).diagonal(0, 1, 2)
        sizes, held = (
            np.nan_to_num(sizes).max(axis=0, initial=0) * units**2,
            prior_gram.diagonal() > 0,
        )
        units = units / np.sqrt(np.maximum(sizes * held, sizes[~held].max(initial=1e-300)))
    lacking = design - found.columns[:, :rank]  # d
    inverse, null_space = _pseudo_inverse(gram[..., :rank] * np.outer(units, units))
    inverse = inverse * np.outer(units, units)
    null_space = units[:, None] * null_space
    design = design * units
    if gram.ndim == 2:
        weights, inestimable = lacking @ inverse, lacking @ null_space
        means = found.columns[:, rank:] + weights @ gram[:, rank:]
    else:
        weights, inestimable = ((lacking[:, None] @ m)[:, 0] for m in (inverse, null_space))
        means = found.columns[:, rank:] + (weights[:, None] @ gram[..., rank:])[:, 0]
    variance = found.variance + np.vecdot(weights, lacking)
    if null_space.any():
        variance[np.vecdot(inestimable, inestimable) > 1e-12 * np.vecdot(design, design)] = np.nan
    return means, variance


def _pseudo_inverse(information: Floats) -> tuple[Floats, Floats]:
    """The inverse within the estimable directions, and a basis of the null space."""
    sizes, directions = np.linalg.eigh(np.nan_to_num(information))
    seen = sizes > _SPANNED * sizes[..., -1:]
    weights = np.divide(1, sizes, out=np.zeros_like(sizes), where=seen)
    return (directions * weights[..., None, :]) @ directions.mT, directions * ~seen[..., None, :]


@dataclass(frozen=True)
class Kriger:
    """Data and a way to krige them. ``prior_rows`` are normal priors on the coefficients."""

    solver: Solver
    response: Response
    prior_rows: Floats
    neighbourhood: Neighbourhood
    local_trend: bool
    # For data that are not Gaussian: the solver, response and prior rows that stand in for them.
    stand_in: Callable[[Draw], tuple[Solver, Response, Floats]] | None = None
    _last: dict[bytes, Any] = field(default_factory=dict)

    def threads(self) -> AbstractContextManager[Any]:
        return self.solver.threads()

    def runs(self, targets: Targets, length: int) -> list[Array]:
        """The targets in parts. Where near ones share their work, each part is compact."""
        runs = list(chunks(targets.size, length))
        if len(runs) < 2 or (isinstance(self.solver, Dense) and not self.neighbourhood):
            return runs
        order = quick_tree(np.column_stack(targets.locations.axes)).indices
        return [order[rows] for rows in runs]

    def priors_at(self, values: Floats) -> Floats:
        """``prior_rows``, with those of any smooths."""
        return self.response.penalty.below(self.prior_rows, values, self.response.rank)

    def given(self, draw: Draw) -> "Kriger":
        """The kriging of the Gaussian data that go with a draw."""
        if self.stand_in is None:
            return self
        return Kriger(*self.stand_in(draw), self.neighbourhood, self.local_trend)

    def at(self, draw: Draw) -> Callable[[Targets], tuple[Floats, Floats]]:
        """Factorise for a draw, unless it was the last. The result gives means and variances."""
        key = b"".join(part.tobytes() for part in draw if part is not None)
        if (found := self._last.get(key)) is None:
            self._last.clear()
            kriger, values = self.given(draw), draw.values
            predict = kriger.of_columns(
                values, kriger.response.columns(values), kriger.priors_at(values)
            )
            found = self._last[key] = predict, self.solver.process(values.tolist())
        predict, process = found

        def moments(targets: Targets) -> tuple[Floats, Floats]:
            means, variance = predict(targets)
            mean = np.where(np.isnan(variance), np.nan, means[:, 0] + targets.offset)
            return mean, variance + targets.error_variance(process)

        return moments

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last": {}}

    def of_columns(
        self, values: Floats, columns: Floats, prior_rows: Floats
    ) -> Callable[[Targets], tuple[Floats, Floats]]:
        """Krige any responses, given after the trend's columns, without offset or noise."""
        rank = self.response.rank
        prior_gram = prior_rows[:, :rank].T @ prior_rows
        everywhere = _Global(self.solver, values, columns)
        process = self.solver.process(values.tolist())
        units = self._units(process, columns[: self.solver.count, :rank])
        kind = LocalCokriging if process.is_coregionalised else LocalInterpolator
        local = kind(self.solver, values, columns, self.neighbourhood, self.local_trend)

        def interpolate(targets: Targets) -> Interpolation:
            if targets.trend_alone is not None:
                nothing = np.zeros((targets.size, columns.shape[1]))
                return Interpolation(nothing, nothing[:, 0], everywhere.gram_without(None))
            if not self.neighbourhood:
                return everywhere(targets)
            found = local(targets.locations, targets.support, targets.own)
            if self.local_trend or not rank:
                return found
            return found._replace(gram=everywhere.gram_without(targets.own))

        def predict(targets: Targets) -> tuple[Floats, Floats]:
            means, variance = krige(interpolate(targets), targets.design, prior_gram, units)
            # Other variables in the same sample can explain part of a measurement's error too.
            least = -targets.error_variance(process) if process.is_coregionalised else 0
            return means, np.maximum(variance, least)

        return predict

    def _units(self, process: Process, design: Floats) -> Floats:
        """The spread of the data under each trend column: variables differ in their units."""
        if not process.is_coregionalised:
            return np.ones(design.shape[1])
        variance = process.total_variances()[self.solver.sites.stratum[: len(design)]]  # type: ignore[attr-defined]
        return ((1 / variance) @ design**2) ** -0.5


class _Global:
    """Interpolation from all the data. Each factorisation is made when first needed."""

    def __init__(self, solver: Solver, values: Floats, columns: Floats) -> None:
        self.solver, self.values, self.columns = solver, values, columns

    def __call__(self, targets: Targets) -> Interpolation:
        if targets.own is None:
            return self._interpolator(targets.locations, targets.support)
        # Leaving rows out is closed in terms of K⁻¹. The variance includes the row's own noise.
        covariance, solved = self._left_out(targets.own)
        row, process = targets.own[:, 0], self.solver.process(self.values.tolist())
        error = targets._replace(noise=self.solver.noise[row]).error_variance(process)
        errors = covariance @ solved
        gram = self._whole - solved.mT @ errors
        return Interpolation(self.columns[row] - errors[:, 0], covariance[:, 0, 0] - error, gram)

    def gram_without(self, own: Ints | None) -> Floats:
        if own is None:
            return self._gram
        covariance, solved = self._left_out(own)
        return self._whole - solved.mT @ covariance @ solved

    def _left_out(self, own: Ints) -> tuple[Floats, Floats]:
        """For each set of rows: its covariance given the rest, and its rows of ``K⁻¹ columns``."""
        real, identity = own >= 0, np.eye(own.shape[1])
        blocks = identity * np.where(real, self._diagonal[own], 1)[:, None]
        for a, b in combinations(range(own.shape[1]), 2):
            both = real[:, a] & real[:, b]
            blocks[both, a, b] = blocks[both, b, a] = self._precision.entries(
                own[both, a], own[both, b]
            )
        inverse = 1 / blocks if own.shape[1] == 1 else np.linalg.inv(blocks)
        return inverse, self._solved[own] * real[..., None]

    @cached_property
    def _interpolator(self) -> Interpolator:
        return self.solver.interpolator(self.values, self.columns)

    @cached_property
    def _precision(self) -> Precision:
        return self.solver.inverse(self.values)

    @cached_property
    def _diagonal(self) -> Floats:
        return self._precision.entries()

    @cached_property
    def _solved(self) -> Floats:
        return self._precision.times(self.columns[: self.solver.count])

    @cached_property
    def _whole(self) -> Floats:
        return self.columns[: self.solver.count].T @ self._solved

    @cached_property
    def _gram(self) -> Floats:
        whitened = np.asarray(self.solver.whiten(self.values, self.columns)[1])
        return whitened.T @ whitened
