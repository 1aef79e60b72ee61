"""How far an approximation lies from the exact answer, in expectation under the model.

Both measures ask what the sites that a neighbourhood leaves out would add. If they cut a variance
from v to v*, then a prediction is off by ``√(v - v*)``, and a log density by ``½ log(v / v*)``.
The nearest of those sites enter one by one. Further out, one site stands for m, with 1/m of its
noise, so that a few hundred reach across all the data. This device is our own.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import jax
import numpy as np
from scipy.linalg import lapack, solve_triangular
from scipy.spatial.distance import cdist

from mbgeo.arrays import Array, Floats, Ints, chunks, spread
from mbgeo.kernels.locations import Locations
from mbgeo.kernels.process import Process
from mbgeo.parallel import checked
from mbgeo.solvers.base import JITTER
from mbgeo.solvers.cells import Cells
from mbgeo.solvers.low_rank import pivots
from mbgeo.solvers.neighbourhood import SearchSpace
from mbgeo.solvers.vecchia import BlockVecchia

_TILE = 256  # the one shape in which covariances are compiled
_ONE_BY_ONE = 32
_CANDIDATES = 2048  # the sites among which knots are chosen
_BLOCKS = 32
_PROBES = 56


@checked
@jax.jit
def _tile(process: Process, first: Locations, second: Locations) -> Array:
    return process.covariance(first.as_rows(), second.as_columns())


@dataclass(frozen=True)
class Inspector:
    """Measures the errors of solvers that have the sites and the noise of this one."""

    solver: BlockVecchia
    values: Floats
    _knots: dict[int, tuple[Locations, Floats]] = field(default_factory=dict)

    @cached_property
    def _process(self) -> Process:
        return self.solver.process(self.values.tolist())

    @cached_property
    def _sites(self) -> Locations:
        """As points, and out of the groupings whose intercepts are columns, which are exact."""
        sites = self.solver.sites.take(np.s_[: self.solver.count])._replace(support=None)
        if sites.groups is None:
            return sites
        apart = {term.grouping for term in self.solver.low_rank.intercepts}
        groups = (0 * one - 1 if k in apart else one for k, one in enumerate(sites.groups))
        return sites._replace(groups=tuple(groups))

    @cached_property
    def _space(self) -> SearchSpace:
        return SearchSpace(self.solver, self.values, self.solver.spacing)

    @property
    def _order(self) -> Ints:
        """From coarse to fine."""
        return self.solver.order[: self.solver.count]

    @cached_property
    def _position(self) -> Ints:
        return np.argsort(self._order)

    @cached_property
    def _points(self) -> Floats:
        """In that order, where the kernel is isotropic."""
        return self._space.sites[self._order]

    def _covariance(self, first: Locations, second: Locations | None = None) -> Floats:
        """Without ``second``, only the lower triangle is filled."""
        other, tiles = first if second is None else second, {}
        found = np.zeros((first.size, other.size))
        columns = [(part, other.take(part).padded(_TILE)) for part in chunks(other.size, _TILE)]
        for i, rows in enumerate(chunks(first.size, _TILE)):
            here = first.take(rows).padded(_TILE)
            for part, there in columns[: i + 1 if second is None else None]:
                tiles[rows.start, part.start] = _tile(self._process, here, there)
        for (row, column), tile in tiles.items():
            block = found[row : row + _TILE, column : column + _TILE]
            block[:] = np.asarray(tile)[: block.shape[0], : block.shape[1]]
        return found

    @cached_property
    def _candidates(self) -> tuple[Locations, Floats]:
        rows = np.random.default_rng(0).permutation(self._sites.size)[:_CANDIDATES]
        sites = self._sites.take(rows).without_errors()
        lower = np.tril(self._covariance(sites))
        return sites, lower + np.tril(lower, -1).T

    def knots(self, rank: int) -> tuple[Locations, Floats]:
        """The first so many knots, and a Cholesky factor of their covariance."""
        if rank not in self._knots:
            sites, matrix = self._candidates
            rows = pivots(matrix, rank)
            among = matrix[np.ix_(rows, rows)]
            among += np.diag(JITTER * among.diagonal() + 1e-100)
            self._knots[rank] = sites.take(rows), lapack.dpotrf(among, lower=True)[0]
        return self._knots[rank]

    def _by_distance(self, centres: Floats, pool: int, left_out: Ints) -> Ints:
        """Some leading sites, from the nearest to any centre to the farthest."""
        distances = cdist(centres, self._points[:pool]).min(axis=0)
        distances[self._position[left_out]] = np.inf
        # One sort of packed keys is several times faster than argsort.
        keys = distances.astype(np.float32).view(np.int32).astype(np.int64) << 32 | np.arange(pool)
        return np.sort(keys)[: pool - len(left_out)] & 0xFFFFFFFF

    def _variances(
        self,
        near: Ints,
        pool: int,
        centres: Floats,
        targets: Locations,
        noise: Floats | float,
        knots: tuple[Locations, Floats] | None,
    ) -> Floats:
        """Three log determinants of the targets' covariance.

        They are given all sites and the knots; the ``near`` sites and the knots; and all sites.
        Only the first ``pool`` sites in the coarse-to-fine order count.
        """
        others = self._by_distance(centres, pool, near)
        edges = _thinning(len(others), np.clip(len(near) // 4, _ONE_BY_ONE, 4 * _ONE_BY_ONE))
        rows = np.r_[near, self._order[others[(edges[:-1] + edges[1:]) // 2]]]
        stands_for = np.r_[np.ones(len(near)), np.diff(edges)]
        sites, process = self._sites.take(rows), self._process
        nugget = process.nugget(sites)
        if sites.sample is not None:  # a site that stands for many shares its error with none
            alone = np.where(stands_for > 1, -2 - np.arange(len(rows)), sites.sample)
            sites = sites._replace(sample=alone)
            nugget = np.where(stands_for > 1, process.nugget_of(sites), nugget)
        matrix = self._covariance(everything := sites.joined(targets))
        errors = (nugget + self.solver.noise[rows]) / stands_for
        added = np.r_[errors, np.broadcast_to(noise, targets.size)]
        jitter = max(self.solver.jitter, JITTER)
        np.fill_diagonal(matrix, (1 + jitter) * matrix.diagonal() + added + 1e-200)
        whole = None
        if knots is not None:
            if targets.size == 1:
                whole = _log_determinants(matrix.copy(), len(near), 1)[0]
            cross = self._covariance(everything, knots[0])
            loadings = solve_triangular(knots[1], cross.T, lower=True, check_finite=False)
            matrix -= loadings.T @ loadings
        fine, coarse = _log_determinants(matrix, len(near), targets.size)
        return np.array([fine, coarse, fine if whole is None else whole])

    def _sample(self, shape: tuple[int, int] | None) -> Iterator[tuple[int, Ints, Ints, float]]:
        """Some blocks, each as its place in the order, its neighbours, its members and its weight.

        With a ``shape`` of so many members and neighbours, they imitate those of another solver.
        """
        count, size = self.solver.count, self.solver.members
        blocks = np.asarray(self.solver.blocks).reshape(-1, self.solver.blocks.shape[-1])
        real = np.flatnonzero(blocks[:, -size] >= 0)
        starts = self._position[blocks[real, -size]]
        # The middles of equal strata, from the finest level to the coarsest.
        sample = np.argsort(-starts)[spread(len(real), 2 * _BLOCKS + 1)[1::2]]
        for block, start in zip(blocks[real[sample]], starts[sample], strict=True):
            if shape is None:
                near, members = (part[part >= 0] for part in np.split(block, [-size]))
                yield start, near, members, len(real) / len(sample)
                continue
            points = self._points[start : start + shape[0]]
            close = self._by_distance(points[spread(len(points), 4)], start, self._order[:0])
            close = close[: 4 * sum(shape)]
            close = close[np.argsort(cdist(points, self._points[close]).min(axis=0))[: shape[1]]]
            members = self._order[start : start + shape[0]]
            yield start, self._order[close], members, count / len(members) / len(sample)

    def of_likelihood(
        self, rank: int, most: float = np.inf, shape: tuple[int, int] | None = None
    ) -> float:
        """The expected shortfall of the log-likelihood; or infinity once that passes ``most``."""
        knots, total = self.knots(rank) if rank else None, 0.0
        for start, near, members, weight in self._sample(shape):
            targets = self._sites.take(members)
            noise = self._process.nugget(targets) + self.solver.noise[members]
            centres = self._space.sites[members[spread(len(members), 4)]]
            fine, coarse, _ = self._variances(near, start, centres, targets, noise, knots)
            total += weight * (coarse - fine) / 2
            if not total <= most:
                return np.inf
        return float(total)

    @cached_property
    def _probes(self) -> Locations:
        """Where a map might be wanted: between pairs of sites, and anywhere in their box."""
        rng, sites = np.random.default_rng(0), self._sites
        points = np.column_stack(sites.axes)
        first, second = rng.integers(sites.size, size=(2, _PROBES))
        probes = points[first] + rng.random((_PROBES, 1)) * (points[second] - points[first])
        probes[::2] = rng.uniform(points.min(axis=0), points.max(axis=0), probes[::2].shape)
        if sphere := _sphere_through(points[spread(len(points), 256), :3]):
            centre, radius = sphere
            solid = probes[:, :3]
            solid[:] = centre + (solid - centre) * radius / cdist(solid, centre[None])
        return _as_signal(sites.take(first))._replace(axes=tuple(probes.T))

    def neighbourhoods(self, neighbors: int) -> list[tuple[Ints, Ints, Ints]]:
        """Those of the probes. Large ones cost much and vary little, so fewer probes get them."""
        probes = self._probes.take(np.s_[: max(_PROBES * 60 // max(neighbors, 60), 20)])
        return list(Cells(self._space, self._order, neighbors).neighbourhoods(probes))

    def of_map(
        self, neighbourhoods: list[tuple[Ints, Ints, Ints]], rank: int, most: float
    ) -> tuple[float, float]:
        """The mean squared error of the signal's map in its variances, or infinity past ``most``.

        With it comes the share of those variances that is left to the knots.
        """
        knots, errors, shares = self.knots(rank) if rank else None, [], []
        probes = sum(len(chosen) for chosen, _, _ in neighbourhoods)
        count, places = self._sites.size, self._space.place(self._probes)
        for chosen, owners, near in neighbourhoods:
            for k, sites in zip(chosen, near[owners], strict=True):
                given = sites[sites < count], count, places[[k]]
                fine, coarse, whole = self._variances(*given, self._probes.take([k]), 0, knots)
                errors.append(np.exp(coarse - whole) - np.exp(fine - whole))
                shares.append(-np.expm1(fine - whole))
                if not sum(errors) <= most * probes:
                    return np.inf, 1.0
        # A few places may hold most of the error, so two standard errors are added to its mean.
        return np.mean(errors) + 2 * np.std(errors) / probes**0.5, max(np.mean(shares), 0)


def _sphere_through(points: Floats) -> tuple[Floats, float] | None:
    """The centre and the radius of the globe, if they lie on one. Its centre need not be 0."""
    middle = points.mean(axis=0)
    design = np.c_[2 * (points - middle), np.ones(len(points))]
    solution, _, rank, _ = np.linalg.lstsq(design, ((points - middle) ** 2).sum(axis=1))
    radii = np.linalg.norm(points - (centre := middle + solution[:-1]), axis=1)
    return (centre, radii[0]) if rank == 4 and np.ptp(radii) < 1e-8 * radii[0] else None


def _as_signal(sites: Locations) -> Locations:
    """In no sample and no level, but with the same arrays."""
    return sites._replace(
        sample=None if sites.sample is None else np.full_like(sites.sample, -1),
        groups=jax.tree.map(lambda labels: np.full_like(labels, -1), sites.groups),
    )


def _thinning(count: int, single: int) -> Ints:
    """Cut so many ranks into runs: ``single`` ones at first, which then grow with the rank."""
    if count <= single:
        return np.arange(count + 1)
    growing = np.geomspace(single, count, int(single * np.log(count / single)) + 2)
    return np.union1d(np.arange(single), growing.round().astype(np.intp))


def _log_determinants(matrix: Floats, near: int, targets: int) -> tuple[float, float]:
    """Those of the last rows' covariance, given all the others and given the first ``near``."""
    lower, failed = lapack.dpotrf(matrix.T, lower=False, overwrite_a=True)
    if failed:
        return np.nan, np.nan
    left = lower[near:, -targets:]
    return 2 * np.log(lower.diagonal()[-targets:]).sum(), np.linalg.slogdet(left.T @ left)[1]
