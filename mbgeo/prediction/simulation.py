"""Joint draws of the field, with and without data.

Conditioning is by kriging, as in fields' manual of ``sim.spatialProcess``. From an unconditional
draw S* of the field and y* of the data, a conditional one is ``S* + krige(y - y*)``.
"""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from mbgeo.arrays import Floats, Ints, chunks, least_distinct, pad
from mbgeo.errors import NumericalError, TooLargeError
from mbgeo.kernels.anisotropy import Zonal
from mbgeo.kernels.locations import Locations
from mbgeo.kernels.process import Process
from mbgeo.prediction.kriging import Kriger, Targets
from mbgeo.solvers.automatic import Automatic
from mbgeo.solvers.base import JITTER
from mbgeo.solvers.choice import (
    MAX_SITES,
    Approximation,
    make_solver,
    require_site_count,
    resolve,
)
from mbgeo.solvers.dense import MAX_EXACT

MAX_VALUES = 500_000_000
_SMOOTH_JITTER = 1e-5
_BATCH_VALUES = 20_000_000


def require_room(draws: int, locations: int) -> None:
    if draws * locations > MAX_VALUES:
        raise TooLargeError(
            f"{draws:,} draws at {locations:,} locations are past the limit of {MAX_VALUES:,} "
            "values. Take fewer draws at a time with different seeds, or use predict()."
        )


class FieldSampler:
    """Draws the field, without noise, at any locations. Repeated ones share a value."""

    def __init__(
        self, process: Process, values: Floats, locations: Locations, approximation: Approximation
    ) -> None:
        if locations.size > MAX_SITES:  # finding the repeats is slow
            require_site_count(least_distinct(locations.axes))
        _, first, back = np.unique(locations.keys(), axis=0, return_index=True, return_inverse=True)
        self._back: Ints = back.ravel()
        self.size = locations.size
        self._values = np.where([slot.field == "nugget" for slot in process.slots], 0.0, values)
        sites, numbers = locations.take(first), process.at(self._values)
        # Vecchia's small errors grow from block to block in a very smooth field without noise.
        very_smooth = any(term.is_very_smooth for term in numbers.terms())
        zonal = any(isinstance(getattr(t, "anisotropy", None), Zonal) for t in numbers.terms())
        if (very_smooth or zonal) and approximation == "auto" and sites.size <= MAX_EXACT:
            approximation = "exact"
        very_smooth &= resolve(approximation, sites.size) is not None
        solver = make_solver(process, sites, np.zeros(sites.size), approximation, values)
        self._solver = solver.for_drawing(_SMOOTH_JITTER if very_smooth else JITTER)
        if zonal and isinstance(self._solver, Automatic):
            self._solver = self._solver.refined(self._values)
        if very_smooth:
            self._require_variance(np.asarray(numbers.variance(locations)))

    def _require_variance(self, variance: Floats) -> None:
        rng, batches = np.random.default_rng(0), 4
        found = sum((self.draw(64, rng) ** 2).mean(axis=1) for _ in range(batches)) / batches
        if np.any(found > 1.7 * variance + 1e-100):  # chance gives that to no site in a billion
            raise NumericalError(
                "This kernel is too smooth for Vecchia's approximation to simulate at these "
                f"locations. Use at most {MAX_EXACT:,}, more neighbors, or a rougher kernel."
            )

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """As ``(locations, count)``."""
        return self.colour(rng.standard_normal((count, self._solver.count)).T)

    def colour(self, normals: Floats) -> Floats:
        """A draw for each column of standard normals, which needs a row for each location."""
        draws = self._solver.colour(self._values, normals[: self._solver.count])
        if not np.isfinite(draws).all():
            raise NumericalError("The kernel is not positive definite at these locations.")
        return draws[self._back]


class _AverageSampler:
    """Draws the field at lists of locations, of which some are averages over their nodes."""

    def __init__(self, process: Process, values: Floats, parts: list[Locations]) -> None:
        nodes, owners, weights = zip(*(part.nodes() for part in parts), strict=True)
        self._average = sparse.block_diag(
            [
                sparse.csr_array((weight, (owner, np.arange(len(owner)))), (part.size, len(owner)))
                for part, owner, weight in zip(parts, owners, weights, strict=True)
            ],
            "csr",
        )
        micro, self.size = process.is_microscale, self._average.shape[1]
        self._field = FieldSampler(
            process, values * ~micro, reduce(Locations.joined, nodes), "auto"
        )
        self._points = np.concatenate([np.broadcast_to(p.is_point, p.size) for p in parts])
        self._microscale = None
        if values[micro].any() and self._points.any():
            centres = reduce(Locations.joined, (part._replace(support=None) for part in parts))
            alone = values * (micro | ~process.is_variance)
            self._microscale = FieldSampler(process, alone, centres.take(self._points), "auto")

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        drawn = self._average @ self._field.draw(count, rng)
        if self._microscale is not None:
            drawn[self._points] += self._microscale.draw(count, rng)
        return drawn


def conditional(*arguments: Any) -> Floats:
    """All of ``conditional_batches`` at once."""
    return np.concatenate([batch for _, batch in conditional_batches(*arguments)])


def conditional_batches(
    kriger: Kriger,
    process: Process,
    values: Floats,
    targets: Targets,
    count: int,
    rng: np.random.Generator,
    approximation: Approximation,
) -> Iterator[tuple[slice, Floats]]:
    """Draws given the data, on the Gaussian scale, some rows of ``(count, targets)`` at a time.

    An unconditional draw is corrected by kriging its difference from the data. Kriging estimates
    the trend afresh for each, so the trend's uncertainty is in the draws.
    """
    solver, response, numbers = kriger.solver, kriger.response, process.at(values)
    sites = solver.sites.take(np.s_[: solver.count])
    parts = [sites.without_errors(), targets.locations.without_errors()]
    sampler: FieldSampler | _AverageSampler
    if all(part.support is None for part in parts):
        sampler = FieldSampler(process, values, Locations.joined(*parts), approximation)
    else:
        sampler = _AverageSampler(process, values, parts)
    measured_at, noise = sites._replace(support=None), solver.noise[: solver.count]
    if targets.noise is not None:
        measured_at, noise = measured_at.joined(targets.locations), np.r_[noise, targets.noise]
    # The data are the same for all draws, or each has its own.
    priors, prior_means = np.hsplit(kriger.priors_at(values), [response.rank])
    data, prior_means = (
        np.broadcast_to(a, (len(a), count)) for a in (response.latent(values), prior_means)
    )
    for rows in chunks(count, int(np.clip(_BATCH_VALUES // sampler.size, 1, 1024))):
        batch = rows.stop - rows.start
        drawn = sampler.draw(batch, rng)
        drawn[: len(noise)] += numbers.draw_errors(measured_at, batch, rng)
        if noise.any():
            normals = rng.standard_normal((len(noise), batch))
            drawn[: len(noise)] += np.sqrt(noise)[:, None] * normals
        measured, field = np.split(drawn, [sites.size])
        columns = np.column_stack([response.design, data[:, rows] - pad(measured, solver.size, 0)])
        wanted = prior_means[:, rows] + rng.standard_normal((len(priors), batch))
        kriged = kriger.of_columns(values, columns, np.column_stack([priors, wanted]))
        correction, variance = kriged(targets)
        field = correction if targets.trend_alone is not None else field + correction
        yield rows, np.where(np.isnan(variance), np.nan, field.T + targets.offset)
