"""Kriging from a small set of sites for each target, or for each group of targets."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import jax
import jax.numpy as jnp
import numpy as np
from scipy.spatial import KDTree

from mbgeo.arrays import Array, Floats, Ints, chunks, pad, power_of_two
from mbgeo.errors import TooLargeError, check_between, check_count
from mbgeo.kernels.locations import AREAS_AT_ONCE, Locations
from mbgeo.parallel import collect
from mbgeo.solvers import batched, linalg
from mbgeo.solvers.base import Interpolation, Solver
from mbgeo.solvers.ordering import quick_tree

MAX_NEIGHBOURS = 2000
_MOST_SHARED = 128  # larger neighbourhoods cost far more to solve than to find


@dataclass(frozen=True)
class Neighbourhood:
    """The nearest ``count`` sites, among those within ``radius``. Either may be ``None``."""

    count: int | None
    radius: float | None

    def __post_init__(self) -> None:
        if self.count is not None:
            check_count("neighbors", self.count)
        if self.radius is not None:
            check_between("radius", self.radius)

    def __bool__(self) -> bool:
        return self.count is not None or self.radius is not None

    def size(self, tree: KDTree, targets: Floats, farthest: float = np.inf) -> int:
        """The most sites that any of these targets uses."""
        size = min(self.count or tree.n, tree.n)
        if self.radius is not None and size > 64:
            within = tree.query_ball_point(targets, min(self.radius, farthest), return_length=True)
            size = min(size, power_of_two(max(within.max(initial=0), 16)))
        return size

    def search(
        self, tree: KDTree, targets: Floats, size: int, own: Ints | None, farthest: float = np.inf
    ) -> tuple[Floats, Ints]:
        """Distances and positions, with ``tree.n`` for none. ``own`` are sites to leave out."""
        bound = min(np.nextafter(self.radius or np.inf, np.inf), farthest)
        own = np.empty((len(targets), 0)) if own is None else own.reshape(len(targets), -1)
        found = tree.query(targets, size + own.shape[1], distance_upper_bound=bound)
        distances, positions = (np.reshape(part, (len(targets), -1)) for part in found)
        if not own.size:
            return distances, positions
        left_out = (positions[..., None] == own[:, None]).any(axis=2)
        kept = np.argsort(left_out, axis=1, kind="stable")[:, :size]
        return np.take_along_axis(distances, kept, 1), np.take_along_axis(positions, kept, 1)


@dataclass(frozen=True)
class SharedNeighbourhood(Neighbourhood):
    """Searches once for several models that have the same sites and metric, until ``forget``."""

    _found: dict[tuple[bytes, bytes, int], tuple[Floats, Ints]] = field(default_factory=dict)

    def search(
        self, tree: KDTree, targets: Floats, size: int, own: Ints | None, farthest: float = np.inf
    ) -> tuple[Floats, Ints]:
        key = targets.tobytes(), b"" if own is None else own.tobytes(), size
        found = self._found.get(key) or super().search(tree, targets, size, own, farthest)
        if size <= _MOST_SHARED:
            self._found[key] = found
        return found

    def forget(self) -> None:
        self._found.clear()


class SearchSpace:
    """Where neighbours are sought: isotropic for the kernel, with strata far apart."""

    def __init__(self, solver: Solver, values: Floats) -> None:
        self._process = solver.process(values.tolist())
        sites = solver.sites.take(np.s_[: solver.count])
        self.dimension, self._stratum = len(sites.axes), sites.stratum
        self.reach = np.inf if sites.stratum is None else 1e7 * max(map(np.ptp, sites.axes))
        self.sites = self.place(sites)

    @property
    def variables(self) -> list[Ints]:
        """The rows of each correlated variable, or else all rows as one."""
        if not self._process.is_coregionalised:
            return [np.arange(len(self.sites))]
        return [np.flatnonzero(self._stratum == k) for k in np.unique(self._stratum)]

    def place(self, locations: Locations) -> Floats:
        return self._process.isotropic(locations, 2 * self.reach)


@dataclass(frozen=True)
class LocalInterpolator:
    """Each target's own small kriging system. An empty neighbourhood gives NaN."""

    solver: Solver
    values: Floats
    columns: Floats
    neighbourhood: Neighbourhood
    with_gram: bool

    @cached_property
    def _space(self) -> SearchSpace:
        return SearchSpace(self.solver, self.values)

    @cached_property
    def _trees(self) -> list[tuple[Ints, KDTree]]:
        """Each variable's rows, then the number that stands for none, and a tree of its sites."""
        sites = self._space.sites
        return [
            (np.r_[rows, len(sites)], quick_tree(sites[rows])) for rows in self._space.variables
        ]

    def _near(self, points: Floats, sizes: list[int], own: Ints | None) -> Ints:
        parts = []
        for (rows, tree), size in zip(self._trees, sizes, strict=True):
            # Each variable's rows are consecutive.
            mine = None if own is None else np.where(own < rows[0] + tree.n, own - rows[0], -1)
            parts.append(
                rows[self.neighbourhood.search(tree, points, size, mine, self._space.reach)[1]]
            )
        return np.hstack(parts)

    def __call__(
        self, targets: Locations, support: Floats | None, own: Ints | None = None
    ) -> Interpolation:
        fitted, variance, gram = self._solve(targets, targets.as_rows(), support, own)
        return Interpolation(fitted[:, 0], variance[:, 0], gram)

    def _solve(
        self,
        targets: Locations,
        groups: Locations,
        support: Floats | None = None,
        own: Ints | None = None,
        *,
        joint: bool = False,
    ) -> Interpolation:
        """Krige each row of ``groups`` from the neighbourhood of the target beside it."""
        points, width = self._space.place(targets), self.columns.shape[1]
        sizes = [
            self.neighbourhood.size(tree, points, self._space.reach) for _, tree in self._trees
        ]
        size = sum(sizes)
        if size > MAX_NEIGHBOURS:
            raise TooLargeError(
                f"A neighbourhood holds more than {MAX_NEIGHBOURS:,} sites. Set neighbors, or "
                "leave out both neighbors and radius to use all the data."
            )
        solver, columns = jax.device_put((self.solver, self.columns))
        batch = batch_size(size + width, targets)
        # Nearby targets share sites, which then stay in the cache.
        order = quick_tree(points).indices

        def solve(rows: slice) -> Interpolation:
            chosen = pad(order[rows], batch)
            near = self._near(points[chosen], sizes, None if own is None else own[chosen])
            given = solver, self.values, columns, near, groups.take(chosen), support
            return condition(*given, self.with_gram, joint)

        with linalg.threads_for(size):
            parts = list(collect(map(solve, chunks(targets.size, batch))))
        back = np.argsort(order)
        return Interpolation(*(np.concatenate(part)[back] for part in zip(*parts, strict=True)))


def batch_size(order: int, targets: Locations) -> int:
    """How many systems of this order go into one call of ``condition``."""
    batch = batched.batch_size(order)
    return batch if targets.support is None else min(batch, AREAS_AT_ONCE)


@partial(jax.jit, static_argnames=("with_gram", "joint"))
def condition(
    solver: Solver,
    values: Array,
    columns: Array,
    near: Array,
    targets: Locations,
    support: Array,
    with_gram: bool = False,
    joint: bool = False,
) -> Interpolation:
    """Krige each row of ``targets`` from the sites in that row of ``near``.

    If ``joint``, the variances give way to the covariance that the sites explain within the row.
    """
    process, real = solver.process(values), near < solver.count
    sites = solver.sites.take(near)
    matrices = batched.covariances(solver, process, sites, solver.noise[near], real)
    cross = process.covariance(sites.as_columns(), targets.as_rows().over(support))
    sides = jnp.where(real[:, None], jnp.concatenate([cross, columns[near].mT], axis=1), 0)
    whitened = batched.solve(linalg.cholesky(matrices), sides)
    weights, data = jnp.split(whitened, [cross.shape[1]], axis=1)
    if joint:
        variance = batched.inner(weights, weights)
    else:
        variance = process.variance(targets.over(support)) - (weights * weights).sum(axis=-1)
    empty = ~real.any(axis=1).reshape(-1, *[1] * (variance.ndim - 1))
    gram = batched.inner(data, data) if with_gram else jnp.zeros(len(near))
    return Interpolation(batched.inner(weights, data), jnp.where(empty, jnp.nan, variance), gram)
