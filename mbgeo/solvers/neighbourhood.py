"""Which sites each target is kriged from."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from mbgeo.arrays import Floats, Ints, chunks, pad, power_of_two, spread
from mbgeo.errors import TooLargeError, check_between, check_count
from mbgeo.kernels.locations import Locations
from mbgeo.parallel import in_threads
from mbgeo.solvers.base import Solver
from mbgeo.solvers.ordering import grouped, quick_tree
from mbgeo.solvers.overlap import Overlap

MAX_NEIGHBOURS = 2000
_MOST_REMEMBERED = 128  # larger neighbourhoods cost far more to solve than to find
# With fewer targets or neighbours, sharing their sites would not repay its compilation.
_FEWEST_TARGETS, _FEWEST_NEIGHBOURS = 10_000, 20
_GROUP_SIZES = (32, 8)
_SITES_AT_ONCE = 200_000


class SearchSpace:
    """Where neighbours are sought: isotropic for the kernel, with strata far apart."""

    def __init__(self, solver: Solver, values: Floats, spacing: float = 0.0) -> None:
        self._process = solver.process(values.tolist())
        sites = solver.sites.take(np.s_[: solver.count])
        self.dimension, self._stratum = len(sites.axes), sites.stratum
        self.reach = np.inf if sites.stratum is None else 1e7 * max(map(np.ptp, sites.axes))
        self._spacing = spacing
        self.sites = self.place(sites)

    @property
    def variables(self) -> list[Ints]:
        """The rows of each correlated variable, or else all rows as one."""
        if not self._process.is_coregionalised:
            return [np.arange(len(self.sites))]
        return [np.flatnonzero(self._stratum == k) for k in np.unique(self._stratum)]

    @cached_property
    def trees(self) -> list[tuple[Ints, KDTree]]:
        """Each variable's rows, then the number that stands for none, and a tree of its sites."""
        none = len(self.sites)
        return [(np.r_[rows, none], quick_tree(self.sites[rows])) for rows in self.variables]

    def place(self, locations: Locations) -> Floats:
        return self._process.isotropic(locations, 2 * self.reach, self._spacing)


class Part(NamedTuple):
    """Positions of targets, and their sites: a row for each target, or for each group of them."""

    targets: Ints
    near: Ints | Overlap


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

    def parts(self, space: SearchSpace, points: Floats, own: Ints | None) -> Iterable[Part]:
        """The sites of all the targets, found in other threads while earlier parts are solved."""
        sizes = [self.size(tree, points, space.reach) for _, tree in space.trees]
        if sum(sizes) > MAX_NEIGHBOURS:
            raise TooLargeError(
                f"A neighbourhood holds more than {MAX_NEIGHBOURS:,} sites. Set neighbors, or "
                "leave out both neighbors and radius to use all the data."
            )

        def near(targets: Ints) -> Ints:
            found = []
            for (rows, tree), size in zip(space.trees, sizes, strict=True):
                # Each variable's rows are consecutive.
                mine = None if own is None else own[targets] - rows[0]
                mine = None if mine is None else np.where(mine < tree.n, mine, -1)
                found.append(rows[self.search(tree, points[targets], size, mine, space.reach)[1]])
            return np.hstack(found)

        def in_groups(groups: Ints) -> list[Part]:
            sites = near(groups.ravel()).reshape(*groups.shape, -1)
            overlap, fits = Overlap.of(sites, len(space.sites))
            together = Part(groups[fits], Overlap(*(array[fits] for array in overlap)))
            return [together, Part(groups[~fits].ravel(), sites[~fits].reshape(-1, sum(sizes)))]

        order, at_once = (
            grouped(points, min(_GROUP_SIZES)),
            power_of_two(_SITES_AT_ONCE // sum(sizes)),
        )
        if len(points) >= _FEWEST_TARGETS and sum(sizes) >= _FEWEST_NEIGHBOURS:
            for members in _GROUP_SIZES:
                groups = pad(order, -(-len(order) // members) * members, order[-1]).reshape(
                    -1, members
                )
                trial = groups[spread(len(groups), 32)]
                if len(in_groups(trial)[0].targets) > 0.6 * len(trial):
                    runs = (groups[run] for run in chunks(len(groups), at_once // members))
                    return chain.from_iterable(in_threads(in_groups, runs))
        runs = (order[run] for run in chunks(len(order), at_once))
        return in_threads(lambda targets: Part(targets, near(targets)), runs)


@dataclass(frozen=True)
class SharedNeighbourhood(Neighbourhood):
    """Searches once for several models with the same sites and metric, if they take turns."""

    _last: dict[Any, list[Part]] = field(default_factory=dict)

    def parts(self, space: SearchSpace, points: Floats, own: Ints | None) -> Iterable[Part]:
        if (self.count or np.inf) > _MOST_REMEMBERED:
            return super().parts(space, points, own)
        if (key := (points.tobytes(), own is None or own.tobytes())) not in self._last:
            self._last.clear()
            self._last[key] = list(super().parts(space, points, own))
        return self._last[key]
