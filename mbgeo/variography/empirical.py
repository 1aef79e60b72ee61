"""Binned empirical variograms, and the variogram map.

Over the N pairs of a bin, whose residuals differ by d,

    classical         γ = Σ d² / 2N
    Cressie-Hawkins   γ = ½ (Σ |d|^½ / N)⁴ / (0.457 + 0.494 / N)

(Cressie 1993, as given in geoR's manual of ``variog``).
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from mbgeo.arrays import Array, Flags, Floats, Ints, chunks, least_distinct, namespace, pad
from mbgeo.errors import DataError, ModelError, TooLargeError, check_between, check_choice
from mbgeo.kernels import local_metric
from mbgeo.kernels.locations import Locations, Point, unit_vector
from mbgeo.variography.layout import SiteLayout
from mbgeo.variography.noise import Noise
from mbgeo.variography.pairs import Cells, Sums, sum_pairs

Direction: TypeAlias = float | str | tuple[float, float]

ESTIMATORS = ("classical", "cressie")
_DEFAULT_BINS = 15
_MOST_BINS = 10_000
_MOST_TIME_BINS = 8
_LEAST_PAIRS = 0.1  # by weight: a bin of nothing but poor rows shows only their noise


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Rings:
    """Distance bins, closed on the right, within a cone around each direction if there are any.

    With ``time_edges``, each class of lags in time has its own, and time is the sites' last axis.
    """

    edges: Array
    vectors: Array
    cosines: Array
    heights: Array  # the greatest vertical lag in each cone, if any is limited
    time_edges: Array = None  # the upper ones
    geographic: bool = field(default=False, metadata={"static": True})

    @property
    def count(self) -> int:
        return self.per_time * (1 if self.time_edges is None else len(self.time_edges))

    @property
    def per_time(self) -> int:
        return (len(self.edges) - 1) * max(len(self.vectors), 1)

    def searched(self, sites: Locations) -> Floats:
        points = np.column_stack(sites.axes)
        if self.time_edges is None:
            return points
        points[:, -1] *= self.edges[-1] / max(self.time_edges[-1], 1e-300)
        return points / np.sqrt(2)

    def lag(self, first: Point, second: Point) -> tuple[Point, Array]:
        lag, elapsed = tuple(a - b for a, b in zip(first, second, strict=True)), None
        if self.time_edges is not None:
            lag, elapsed = lag[:-1], abs(lag[-1])
        if self.geographic and len(self.vectors):
            lag = local_metric.east_and_north(first[:3], second[:3])
        return lag, elapsed

    def classify(self, lag: Point, distance: Array, elapsed: Array) -> list[tuple[Array, Array]]:
        edges, bins = self.edges, len(self.edges) - 1
        if bins <= 64:  # comparisons vectorise, unlike a search
            ring = sum((distance > edges[k]).astype(jnp.int32) for k in range(1, bins))
        else:
            ring = jnp.searchsorted(edges[1:-1], distance)
        inside = ((distance > edges[0]) | (edges[0] == 0)) & (distance <= edges[-1])
        if elapsed is not None:
            ring += self.per_time * sum(
                (elapsed > end).astype(jnp.int32) for end in self.time_edges
            )
            inside &= elapsed <= self.time_edges[-1]
        if not len(self.vectors):
            return [(ring, inside)]
        return [
            (ring + k * bins, inside & near) for k, near in enumerate(self.cones(lag, distance))
        ]

    def cones(self, lag: Point, distance: Array) -> list[Array]:
        xp = namespace(distance)
        cones = [
            xp.abs(sum(axis * vector[k] for k, axis in enumerate(lag))) >= cosine * distance
            for vector, cosine in zip(self.vectors, self.cosines, strict=True)
        ]
        if self.heights is None:
            return cones
        return [cone & (xp.abs(lag[2]) <= self.heights[k]) for k, cone in enumerate(cones)]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Squares:
    """Square cells of horizontal lags, centred on zero. Each pair counts in both senses."""

    width: float
    reach: int = field(metadata={"static": True})

    @property
    def count(self) -> int:
        return (2 * self.reach + 1) ** 2

    def searched(self, sites: Locations) -> Floats:
        return np.column_stack(sites.axes)

    def lag(self, first: Point, second: Point) -> tuple[Point, Array]:
        return tuple(a - b for a, b in zip(first, second, strict=True)), None

    def classify(self, lag: Point, distance: Array, elapsed: Array) -> list[tuple[Array, Array]]:
        east, north = (jnp.round(axis / self.width) for axis in lag[:2])
        inside = jnp.maximum(jnp.abs(east), jnp.abs(north)) <= self.reach
        cell = north * (2 * self.reach + 1) + east
        return [(self.count // 2 + cell, inside), (self.count // 2 - cell, inside & (cell != 0))]


class Bins(NamedTuple):
    """The bins that hold a pair. ``gamma`` has a column for each replicate."""

    pairs: Floats
    distance: Floats
    gamma: Floats
    noise: Floats
    direction: Ints
    stratum: Ints
    time_class: Ints
    elapsed: Floats  # the mean lag in time
    # Of a cross-variogram: the other variable, and the spreads of both. A pseudo one is marked.
    other: Ints | None = None
    spreads: Floats | None = None
    pseudo: Flags = None


@dataclass(frozen=True)
class Binning:
    """How pairs are grouped and averaged.

    Among drill holes, horizontal pairs lie at most ``bandwidth`` apart in depth, and the vertical
    cone opens to ``vertical_tolerance`` if the holes lean further than ``tolerance``.
    """

    edges: Floats
    directions: tuple[Direction, ...]
    tolerance: float
    estimator: str
    dimension: int
    bandwidth: float | None = None
    vertical_tolerance: float = 0.0
    follows_sites: bool = False  # whether the lags were chosen here, and not by the user
    time_edges: Floats | None = None
    geographic: bool = False

    @classmethod
    def of(
        cls,
        points: Floats,
        *,
        cutoff: float | None = None,
        width: float | None = None,
        edges: ArrayLike | None = None,
        estimator: str = "classical",
        directions: Direction | Sequence[Direction] | None = None,
        tolerance: float = 22.5,
        bandwidth: float | None = None,
        vertical_tolerance: float = 0.0,
        follow_sites: bool = True,
        anisotropic: bool = False,
        times: Floats | None = None,
        time_edges: ArrayLike | None = None,
        geographic: bool = False,
    ) -> "Binning":
        """Default lags follow sites in lines, and dense ones under an ``anisotropic`` kernel."""
        follow_sites = follow_sites and edges is None and width is None
        check_choice("estimator", estimator, ESTIMATORS)
        check_between("tolerance", tolerance, upper=90.000001)
        if edges is None:
            edges = _regular_edges(points, cutoff, width)
            if follow_sites and ((layout := SiteLayout.of(points)).in_lines or anisotropic):
                edges = layout.graded(edges)
                if layout.tilt is not None:  # a sample pairs with the one level with it
                    bandwidth, vertical_tolerance = 0.6 * layout.spacing, float(layout.tilt) + 5
        elif cutoff is not None or width is not None:
            raise ModelError("Give either edges, or cutoff and width.")
        if follow_sites and times is not None and least_distinct([*points.T]) < len(points):
            edges = np.insert(edges, 1, 1e-6 * np.asarray(edges)[1])  # each station with itself
        edges = np.asarray(edges)
        if (
            edges.dtype.kind not in "fiu"
            or edges.ndim != 1
            or len(edges) < 2
            or not np.all(np.diff(np.r_[-1e-300, edges, np.inf]) > 0)
        ):
            raise ModelError("edges must be two or more increasing distances, from 0 or above.")
        dimension = points.shape[1]
        return cls(
            edges.astype(float),
            _directions(directions, 2 if geographic else dimension),
            tolerance,
            estimator,
            dimension,
            bandwidth,
            vertical_tolerance,
            follow_sites,
            _time_edges(times, time_edges),
            geographic,
        )

    @property
    def cutoff(self) -> float:
        return float(self.edges[-1])

    @property
    def rings(self) -> Rings:
        vectors = [unit_vector(direction, self.dimension) for direction in self.directions]
        vertical = np.array([direction == "vertical" for direction in self.directions], dtype=bool)
        angles = np.maximum(self.tolerance, vertical * self.vertical_tolerance)
        heights = (
            None
            if self.bandwidth is None
            else np.where([v[-1] != 0 for v in vectors], np.inf, self.bandwidth)
        )
        # The slack keeps a lag on the very edge of a cone inside it, whatever the rounding.
        cosines = np.cos(np.radians(angles)) - 1e-12
        axes = np.array(vectors).reshape(-1, self.dimension)
        return Rings(self.edges, axes, cosines, heights, self.time_edges, self.geographic)

    def estimate(
        self, sites: Locations, residuals: Floats, noise: Noise, *, across: bool = False
    ) -> Bins:
        """The variogram of each column of residuals, within strata or ``across`` them."""
        rings = self.rings
        sums, gamma = self._average(sites, residuals, noise, rings, self.cutoff, across)
        filled: Flags = sums.pairs > _LEAST_PAIRS
        if not filled.any():
            raise DataError(f"No two sites lie within the cutoff of {self.cutoff:g}.")
        stratum, cell = np.divmod(np.flatnonzero(filled), rings.count)
        pairs = sums.pairs[filled]
        distance, known = sums.distance[filled] / pairs, sums.noise[filled] / pairs
        time_class, cell = np.divmod(cell, rings.per_time)
        labels = cell // (len(self.edges) - 1), stratum, time_class
        return Bins(pairs, distance, gamma[filled], known, *labels, sums.elapsed[filled] / pairs)

    def map(
        self, sites: Locations, residuals: Floats, noise: Noise, width: float
    ) -> tuple[Floats, Floats, Floats]:
        """The lags along each axis, and the pairs and semivariance by north and east lag."""
        check_between("width", width)
        if (reach := round(self.cutoff / width)) ** 2 > _MOST_BINS:
            raise TooLargeError(
                f"A variogram map has at most 201 cells a side: raise width={width:g}."
            )
        farthest = np.inf if self.dimension > 2 else (reach + 0.5) * width * np.sqrt(2)
        cells, side = Squares(float(width), reach), 2 * reach + 1
        sums, gamma = self._average(sites, residuals, noise, cells, farthest)
        pairs = (sums.pairs * (sums.pairs > _LEAST_PAIRS)).reshape(-1, side, side)
        with np.errstate(invalid="ignore"):  # strata are pooled
            pooled = np.nansum(pairs * gamma.reshape(pairs.shape), axis=0) / pairs.sum(axis=0)
        return width * np.arange(-reach, reach + 1.0), pairs.sum(axis=0), pooled

    def _average(
        self,
        sites: Locations,
        residuals: Floats,
        noise: Noise,
        cells: Cells,
        cutoff: float,
        across: bool = False,
    ) -> tuple[Sums, Floats]:
        robust, replicates = self.estimator == "cressie", residuals.shape[1]
        batch, spreads = 1 if replicates == 1 else 8 if replicates <= 8 else 32, []
        for columns in chunks(replicates, batch):
            values = pad(residuals[:, columns].T, batch).T
            sums = sum_pairs(sites, values, noise, cells, cutoff, robust=robust, across=across)
            spreads.append(sums.spread)
        pairs = np.where(sums.pairs > 0, sums.pairs, np.nan)[:, None]
        mean = np.concatenate(spreads, axis=1)[:, :replicates] / pairs
        return sums, (mean**4 / (0.457 + 0.494 / np.maximum(pairs, 1)) if robust else mean) / 2


def whole_pairs(pairs: Floats) -> Ints:
    """Counts to show, where pairs count by their weight. A bin that holds any has at least 1."""
    return np.maximum(np.rint(pairs), pairs > 0).astype(int)


def _regular_edges(points: Floats, cutoff: float | None, width: float | None) -> Floats:
    if cutoff is None:
        cutoff = float(np.linalg.norm(np.ptp(points, axis=0))) / 3
    check_between("cutoff", cutoff)
    width = cutoff / _DEFAULT_BINS if width is None else width
    check_between("width", width)
    if (count := np.ceil(cutoff / width - 1e-9)) > _MOST_BINS:
        raise TooLargeError(f"That makes {count:.0f} bins, past the limit of {_MOST_BINS:,}.")
    return np.r_[width * np.arange(count), cutoff]


def _directions(
    given: Direction | Sequence[Direction] | None, dimension: int
) -> tuple[Direction, ...]:
    is_list = isinstance(given, list | tuple | np.ndarray | range)
    directions: Any = [] if given is None else list(given) if is_list else [given]  # type: ignore[arg-type]
    if directions and dimension == 1:
        raise ModelError("Directions need two or three coordinates.")
    for direction in directions:
        unit_vector(direction, dimension)  # checks it
    return tuple(
        (float(d[0]), float(d[1])) if np.ndim(d) else d if d == "vertical" else float(d)
        for d in directions
    )


def _time_edges(times: Floats | None, given: ArrayLike | None) -> Floats | None:
    """By default half a step, and then ever wider classes that end between whole steps."""
    if times is None:
        if given is not None:
            raise ModelError("time_edges needs time=.")
        return None
    if given is not None:
        edges = np.atleast_1d(given)
        if (
            edges.dtype.kind not in "fiu"
            or edges.ndim > 1
            or not np.all(np.diff(edges, prepend=-1e-300) > 0)
            or not len(edges)
        ):
            raise ModelError("time_edges must be increasing lags, from 0 or above.")
        return edges.astype(float)
    gaps = np.diff(np.unique(times))
    step = np.median(gaps) if len(gaps) else 1.0
    most = max(np.ptp(times) / 3 / step, 2)
    # With a time for each row, so short a lag would have no pairs but neighbours along a track.
    least = most / 100 if len(gaps) > len(times) / 3 else 1
    steps = np.geomspace(max(least, 1), most, _MOST_TIME_BINS - (least <= 1))
    return step * (np.unique(np.r_[[0] * int(least <= 1), steps.round()]) + 0.5)
