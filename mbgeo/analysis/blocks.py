"""Blocks and polygons as targets: a block's support, and averages that need joint draws."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mbgeo.arrays import Floats, chunks
from mbgeo.data import times
from mbgeo.data.areas import MOST_POINTS, POINTS_PER_RANGE, SIZE, SUPPORT
from mbgeo.data.crs import EARTH_RADIUS_KM
from mbgeo.data.grid import per_axis
from mbgeo.data.rows import Rows
from mbgeo.errors import ModelError, check_count
from mbgeo.inference.scales import reaches
from mbgeo.kernels.locations import TIME
from mbgeo.prediction import simulation
from mbgeo.prediction.kriging import Draw, Kriger, Targets
from mbgeo.problems.problem import Problem
from mbgeo.progress import tracked

DRAWS = 2000
_NODES_AT_ONCE = 512
_VALUES_AT_ONCE = 20_000_000


def shortest_range(problem: Problem, values: Floats, axis: int | None = None) -> float:
    """The shortest practical range, in space by default: how finely an average must be sampled."""
    process, found = problem.process, reaches(problem.process, values).items()
    own = (values[index] * reach for index, reach in found if process.axis_of(index) == axis)
    return min(own, default=np.inf)


def support(problem: Problem, values: Floats, block: ArrayLike, points: int | None) -> Floats:
    """The centres of equal cells within a block, relative to its own, and their weights.

    By default there are 4 a side, as in gstat, or more for a block that is wide against the range.
    """
    coordinates = problem.dataset.coordinates
    sides = per_axis("block", block, coordinates.names)
    lengths = EARTH_RADIUS_KM * np.radians(sides) if coordinates.geographic else sides
    if points is None:
        wanted = np.ceil(POINTS_PER_RANGE * lengths / shortest_range(problem, values))
        counts = np.clip(wanted, 4, round(MOST_POINTS ** (1 / len(sides))))
    else:
        check_count("block_points", points)
        counts = np.full(len(sides), points)
    axes = [side * ((np.arange(n) + 0.5) / n - 0.5) for side, n in zip(sides, counts, strict=True)]
    return np.column_stack([axis.ravel() for axis in np.meshgrid(*axes, 1 / counts.prod())])


def on_globe(rows: Rows, block: Floats) -> Rows:
    """The rows as areas. A block of degrees has its own shape at each latitude."""
    nodes = np.tile(block, (len(rows.noise), 1, 1))
    latitude = (rows.coordinates[:, 1:] + nodes[..., 1]).clip(-90, 90)
    weights = np.cos(np.radians(latitude)) + 1e-12
    nodes[..., 1], nodes[..., 2] = (
        latitude - rows.coordinates[:, 1:],
        weights / weights.sum(1)[:, None],
    )
    extras = {SUPPORT: nodes.reshape(len(nodes), block.size), SIZE: np.ones(len(nodes))}
    return rows._replace(extras=rows.extras | extras)


def through_period(problem: Problem, values: Floats, period: Any) -> Floats:
    """The offsets in time that stand for a period which begins at 0: from 8 to 64."""
    dataset = problem.dataset
    if dataset.time is None:
        raise ModelError("period= needs a model with time=.")
    length = times.duration("period", period, dataset.auxiliary.of_kernel.learnt[TIME].kind)
    shortest = shortest_range(problem, values, dataset.coordinates.dimension)
    count = int(np.clip(np.ceil(2 * POINTS_PER_RANGE * length / shortest), 8, 64))
    return length * (np.arange(count) + 0.5) / count


class Nodes(NamedTuple):
    """The points of some areas, area by area, and their weights as ``(areas, nodes)``."""

    points: Targets
    weights: Floats

    @classmethod
    def of(cls, problem: Problem, rows: Rows, block: Floats | None, target: str) -> "Nodes":
        support = rows.support_or(block)
        points = problem.targets(
            problem.dataset.at_nodes(rows, support), "trend" if target == "trend" else "observation"
        )
        return cls(points._replace(locations=points.locations.without_errors()), support[..., -1])

    @classmethod
    def in_runs(
        cls, problem: Problem, rows: Rows, block: Floats | None, target: str
    ) -> Iterator["Nodes"]:
        count, each = rows.support_or(block).shape[:2]
        for run in tracked(chunks(count, max(_NODES_AT_ONCE // each, 1)), "Averaging"):
            yield cls.of(problem, rows.take(run), block, target)

    @property
    def size(self) -> int:
        return len(self.weights)

    def average(self, values: Floats) -> Floats:
        """Over each area, of values at the points along the last axis."""
        return np.vecdot(values.reshape(*values.shape[:-1], *self.weights.shape), self.weights)


@dataclass(frozen=True)
class Averager:
    """Draws averages on the data's scale, which only joint draws within each area can give.

    The value at a point is ``inverse(latent, parameters)``, averaged over the microscale variation
    and, if ``noisy``, over the errors of a measurement.
    """

    problem: Problem
    kriger: Kriger
    inverse: Callable[[Floats, Floats], Floats]
    noisy: bool

    def draw(self, draw: Draw, nodes: Nodes, count: int, rng: np.random.Generator) -> Floats:
        """As ``(count, areas)``."""
        problem, points = self.problem, nodes.points
        process, kriger, given = problem.process, self.kriger.given(draw), draw.values
        values = process.without_microscale(given)
        variance = process.at(values).nugget_of(points.locations)
        if not self.noisy:
            variance = variance - process.at(given).nugget_of(points.locations)
        elif process.site_effect:  # a family's groups are among its errors
            if any(process.are_slopes):
                raise ModelError("An area has no one value of a random slope: use target='signal'.")
            variance = variance + process.at(values).intercept_variance
        variance = variance * (points.trend_alone is None)
        rule = np.polynomial.hermite_e.hermegauss(7 if np.any(variance) else 1)
        signal, found = points._replace(noise=None), []
        for run in chunks(count, max(_VALUES_AT_ONCE // max(points.size, 1), 1)):
            latent = simulation.conditional(
                kriger, process, values, signal, run.stop - run.start, rng, "auto"
            )
            expected = sum(
                weight * nodes.average(self.inverse(latent + score * np.sqrt(variance), values))
                for score, weight in zip(*rule, strict=True)
            )
            found.append(expected / rule[1].sum())
        return np.concatenate(found)
