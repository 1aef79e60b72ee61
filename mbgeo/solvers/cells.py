"""The sites for kriging from large data: neighbours at every scale around each target.

Space is cut into cells, small where sites are dense and large inside gaps. A cell's targets share
its nearest sites, and its nearest in ever thinner samples of them, which reach across any gap.
Under the automatic solver, a cell in a gap also gets sites along the rim.
The cells follow from the data alone, so a prediction does not depend on the other targets.

This choice of neighbours is our own. Given them, each cell's kriging is exact.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from mbgeo.arrays import Flags, Floats, Ints, numbered, spread
from mbgeo.kernels.locations import Locations
from mbgeo.solvers.neighbourhood import SearchSpace
from mbgeo.solvers.ordering import best_distinct, query, quick_tree

_THINNING = 4
_MARGIN = 1.4  # a cell's nearest sites must reach this many times as far as its corners
_DEEPEST = 40
_MOST_UNDER_AREA = 1500


@dataclass(frozen=True)
class Cells:
    space: SearchSpace
    order: Ints  # coarse to fine
    neighbors: int
    along_rims: bool = True  # whether a gap gets sites from its rim, beside the thinned samples

    @cached_property
    def _trees(self) -> list[KDTree]:
        points, count = self.space.sites[self.order], len(self.order)
        scales = max(int(np.log(count / 8) / np.log(_THINNING)), 0) + 1
        return [quick_tree(points[: count // _THINNING**scale]) for scale in range(scales)]

    @cached_property
    def _variables(self) -> list[tuple[Ints, KDTree]]:
        """Each correlated variable's places in ``order``, and a tree of them."""
        if len(parts := self.space.variables) == 1:
            return []
        position = np.argsort(self.order)
        return [(position[rows], quick_tree(self.space.sites[rows])) for rows in parts]

    @cached_property
    def _globe(self) -> float | None:
        """The radius of the sphere that all sites lie on, if they do."""
        radii = np.linalg.norm(self.space.sites[:, :3], axis=1)
        on_sphere = self.space.dimension >= 3 and np.ptp(radii) < 1e-12 * radii[0]
        return radii[0] if on_sphere else None

    @property
    def _nearest(self) -> int:
        return min(3 * self.neighbors, len(self.order))

    def _cells(self, points: Floats) -> tuple[Ints, Floats]:
        """Each point's cell, and the cells' centres."""
        tree, dimension = self._trees[0], self.space.dimension
        width = 0.75 * (tree.maxes - tree.mins)[:dimension].max() or 1.0
        unit = (points[:, :dimension] - tree.mins[:dimension]) / width
        cell = numbered(np.column_stack([np.floor(unit), points[:, dimension:]]))
        final, waiting = np.empty(len(points), dtype=np.intp), np.arange(len(points))
        centres, settled = [], 0
        for depth in range(_DEEPEST + 1):
            member = np.empty(cell.max() + 1, dtype=np.intp)
            member[cell] = np.arange(len(cell))
            centre = points[waiting[member]]
            centre[:, :dimension] = tree.mins[:dimension] + (np.floor(unit[member]) + 0.5) * width
            if self._globe:  # off the surface, a centre would seem to lie in a gap
                centre[:, :3] *= self._globe / np.linalg.norm(centre[:, :3], axis=1)[:, None]
            farthest = query(tree, centre, [self._nearest + 1])[0][:, 0]
            done = (farthest >= _MARGIN * width * np.sqrt(dimension) / 2) | (depth == _DEEPEST)
            arrived = done[cell]
            final[waiting[arrived]] = (settled + np.cumsum(done) - 1)[cell[arrived]]
            centres.append(centre[done])
            settled += done.sum()
            if arrived.all():
                break
            waiting, unit, width = waiting[~arrived], 2 * unit[~arrived], width / 2
            corner = (np.floor(unit) % 2).astype(np.intp) @ (1 << np.arange(dimension))
            child = cell[~arrived] << dimension | corner
            cell = (np.cumsum(np.bincount(child) > 0) - 1)[child]
        return final, np.concatenate(centres)

    def _sizes(self, centres: Floats, cell: Ints, targets: Locations) -> Ints:
        """For each cell, how many of the nearest sites it needs, and how many in all."""
        tree, nearest = self._trees[0], np.full(len(centres), self._nearest)
        ranks = np.r_[1, self._nearest // 4 + 1, 1 + spread(self._nearest, 16)]
        distances, near = query(tree, centres, ranks)
        closest, close, farthest = distances[:, [0, 1, -1]].T
        aside = np.linalg.norm(tree.data[near].mean(axis=1) - centres, axis=1)
        if targets.support is not None:  # an area needs every site under it and around it
            radius = np.zeros(len(centres))
            np.maximum.at(radius, cell, self._radii(targets))
            covered = tree.query_ball_point(
                centres, np.minimum(0.75 * farthest + radius, self.space.reach), return_length=True
            )
            nearest *= 2 ** np.ceil(np.log2(np.maximum(covered / self._nearest, 1))).astype(int)
        # Inside a gap no near site screens the far ones, so more of them count.
        in_gap = closest > close / 2
        if self.along_rims:
            in_gap |= (closest > close / 5) & (aside > 0.3 * farthest)
        far = np.where(
            in_gap, (10 if self.along_rims else 14) * self.neighbors, 3 * self.neighbors // 2
        )
        sizes = np.column_stack([nearest, nearest + far])
        # All the sites cost little more than most of them, and make the answer exact.
        return np.where(sizes > 0.8 * len(self.order), len(self.order), sizes)

    def _radii(self, targets: Locations) -> Floats:
        """How far each target's support reaches, or the one that they all have."""
        support = targets.support.reshape(-1, *targets.support.shape[-2:])
        owner = np.repeat(np.arange(len(support)), support.shape[1])
        centres = targets._replace(support=None).take(owner)
        nodes = centres.shifted(support.reshape(len(owner), -1).T)
        apart = np.linalg.norm(self.space.place(nodes) - self.space.place(centres), axis=1)
        return apart.reshape(len(support), -1).max(axis=1)

    def _neighbours(self, centres: Floats, nearest: int, wanted: int) -> Ints:
        """Site numbers for each cell, with the count of sites in empty places."""
        nearest = nearest if wanted < len(self.order) else wanted
        each = 3 * (wanted - nearest) // (2 * max(len(self._trees) - 1, 1)) + 1
        counts = [max(nearest, each)] + [each] * (len(self._trees) - 1)
        candidates, ranks = [], []
        for scale, (tree, count) in enumerate(zip(self._trees, counts, strict=True)):
            near = query(tree, centres, count)[1].reshape(len(centres), -1)
            candidates.append(np.where(near < tree.n, near, -1))
            ranks.append((np.arange(count) + 1) * (np.arange(count) >= nearest * (scale == 0)))
        if self.along_rims and wanted > 2 * nearest:
            candidates.append(rim := self._around(centres, nearest, wanted // 2))
            ranks.append(np.arange(rim.shape[1]) * each // (2 * rim.shape[1]))
        # A rare variable's nearest sites may lie beyond those of all the others.
        for positions, tree in self._variables:
            count = min(max((wanted - nearest) // (2 * len(self._variables)), 1), tree.n)
            near = query(tree, centres, nearest // len(self._variables) + count)[1]
            near = near.reshape(len(centres), -1)
            candidates.append(np.append(positions, -1)[near])
            ranks.append(np.maximum(np.arange(near.shape[1]) + count - near.shape[1], 0) // 4)
        found = best_distinct(np.concatenate(candidates, axis=1), np.concatenate(ranks), wanted)
        return np.where(found < 0, len(self.order), self.order[found])

    def _around(self, centres: Floats, nearest: int, count: int) -> Ints:
        """The sites nearest to points all around each cell. In a gap, those lie on its rim."""
        tree, dimension = self._trees[0], self.space.dimension
        offsets = np.zeros((count, centres.shape[1]))
        offsets[:, :dimension] = np.random.default_rng(0).standard_normal((count, dimension))
        offsets *= (np.geomspace(0.7, 5, count) / np.linalg.norm(offsets, axis=1))[:, None]
        points = centres[:, None] + query(tree, centres, [nearest])[0][..., None] * offsets
        near = query(tree, points, 4)[1].reshape(len(centres), -1)
        return np.where(near < tree.n, near, -1)

    def are_wide(self, areas: Locations) -> Flags:
        """Which areas span too many sites for one system."""
        radii = np.minimum(self._radii(areas), self.space.reach)
        points = self.space.place(areas._replace(support=None))
        return self._trees[0].query_ball_point(points, radii, return_length=True) > _MOST_UNDER_AREA

    def neighbourhoods(
        self, targets: Locations, support: Floats | None = None
    ) -> Iterator[tuple[Ints, Ints, Ints]]:
        """For each size of neighbourhood: its targets, the cell of each, and each cell's sites."""
        if not self.neighbors:  # low-rank effects alone make the map
            yield (
                np.arange(targets.size),
                np.zeros(targets.size, int),
                np.array([[len(self.order)]]),
            )
            return
        cell, centres = self._cells(self.space.place(targets))
        sizes, kinds = np.unique(
            self._sizes(centres, cell, targets.over(support)), axis=0, return_inverse=True
        )
        for kind, (nearest, wanted) in enumerate(sizes.tolist()):
            chosen = np.flatnonzero(kinds.ravel()[cell] == kind)
            used, owners = np.unique(cell[chosen], return_inverse=True)
            yield chosen, owners, self._neighbours(centres[used], nearest, wanted)
