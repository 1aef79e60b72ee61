"""Sums over all pairs of sites within a cutoff, in memory that does not grow with the pairs."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from scipy.spatial import KDTree

from mbgeo.arrays import Array, Floats, Ints, pad, power_of_two
from mbgeo.errors import TooLargeError
from mbgeo.kernels.locations import Locations, Point
from mbgeo.parallel import in_threads
from mbgeo.variography.noise import Noise

MAX_PAIRS = 2e10
_TILE = 128


class Cells(Protocol):
    """A pytree that sorts lags into numbered cells."""

    @property
    def count(self) -> int: ...

    def lag(self, first: Point, second: Point) -> tuple[Point, Array]:
        """That in space, and that in time or None."""

    def classify(self, lag: Point, distance: Array, elapsed: Array) -> list[tuple[Array, Array]]:
        """Cell numbers, and whether the lag falls in one. A lag may count several times."""

    def searched(self, sites: Locations) -> Floats:
        """Points of which two that are farther apart than the cutoff fall in no cell."""


class Sums(NamedTuple):
    """For each stratum's cells in turn: the number of pairs and their totals.

    Where the rows' noise differs, each pair counts by its weight.
    """

    pairs: Floats
    distance: Floats
    noise: Floats  # of the mean known error variance of the two sites
    spread: Floats  # (cells, replicates): of the squared difference, or the root of its size
    elapsed: Floats  # of the lag in time


def sum_pairs(
    sites: Locations,
    values: Floats,
    noise: Noise,
    cells: Cells,
    cutoff: float,
    *,
    robust: bool,
    across: bool = False,
) -> Sums:
    """Work through tiles of nearby sites, skipping those too far apart to hold a pair.

    A pair lies within one stratum, or with ``across`` in two, and the strata are then pooled.
    """
    points = cells.searched(sites)
    order = KDTree(points, leafsize=16).indices
    tiles = -(-len(order) // _TILE)
    boxes = pad(points[order[::-1]], tiles * _TILE)  # the padding repeats the last site
    boxes = np.concatenate([points[order], boxes[len(order) :]]).reshape(tiles, _TILE, -1)
    lowest, highest = boxes.min(axis=1), boxes.max(axis=1)

    def partners(tile: int) -> Ints:
        gaps = np.maximum(lowest[tile:] - highest[tile], lowest[tile] - highest[tile:]).clip(min=0)
        return tile + np.flatnonzero(np.linalg.norm(gaps, axis=1) <= cutoff * (1 + 1e-9))

    probes = range(0, tiles, max(tiles // 50, 1))
    if (total := np.mean([len(partners(t)) for t in probes]) * tiles * _TILE**2) > MAX_PAIRS:
        raise TooLargeError(
            f"About {total:.1e} pairs lie within the cutoff, past the limit of {MAX_PAIRS:.0e}. "
            "Use a shorter cutoff, or a random sample of the rows."
        )

    capacity = power_of_two(tiles)
    strata = 1 if sites.stratum is None or across else int(sites.stratum.max()) + 1
    is_noisy = noise.variance.any() or noise.far is not None
    arrays = (sites, values, noise if is_noisy else None)
    arrays = jax.tree.map(lambda a: pad(a[order], capacity * _TILE), arrays)
    arrays = jax.device_put(
        jax.tree.map(lambda a: a.reshape(capacity, _TILE, *a.shape[1:]), arrays)
    )

    def row(tile: int) -> Floats:
        others = partners(tile)
        padded = pad(others, capacity)
        return np.asarray(
            _sum_row(arrays, len(order), padded, len(others), cells, strata, robust, across)
        )

    sums = sum(in_threads(row, range(tiles), "Pairs"), np.zeros(()))
    known = sums[:, 2] if is_noisy else np.zeros(len(sums))
    has_time = sums.shape[1] > 2 + is_noisy + values.shape[1]
    elapsed = sums[:, 2 + is_noisy] if has_time else np.zeros(len(sums))
    return Sums(sums[:, 0], sums[:, 1], known, sums[:, -values.shape[1] :], elapsed)


@partial(jax.jit, static_argnames=("strata", "robust", "across"))
def _sum_row(
    arrays: tuple[Locations, Array, Noise | None],
    count: int,
    tiles: Array,
    length: int,
    cells: Cells,
    strata: int,
    robust: bool,
    across: bool,
) -> Array:
    """Sums over the pairs between the first of some tiles and each of them."""
    sites, values, noise = jax.tree.map(lambda array: array[tiles[0]], arrays)
    rows, outside = tiles[0] * _TILE + jnp.arange(_TILE), strata * cells.count

    def add(position: Array, sums: Array) -> Array:
        others, other_values, other_noise = jax.tree.map(lambda a: a[tiles[position]], arrays)
        columns = tiles[position] * _TILE + jnp.arange(_TILE)
        wanted, first_cell = (rows[:, None] < columns) & (columns < count), 0
        if across:
            wanted &= sites.stratum[:, None] != others.stratum
        elif sites.stratum is not None:
            wanted &= sites.stratum[:, None] == others.stratum
            first_cell = sites.stratum[:, None] * cells.count
        lag, elapsed = cells.lag(sites.as_rows().axes, others.axes)
        distance = jnp.sqrt(sum(axis * axis for axis in lag))
        gap = values[:, None] - other_values
        terms = [jnp.ones_like(distance), distance]
        terms += [] if noise is None else [(noise.variance[:, None] + other_noise.variance) / 2]
        terms += [] if elapsed is None else [elapsed]
        spread = jnp.sqrt(jnp.abs(gap)) if robust else gap * gap
        stacked = jnp.concatenate([jnp.stack(terms, axis=-1), spread], axis=-1)
        if noise is not None and noise.far is not None:
            weights = noise.take(np.s_[:, None]).pair_weights(other_noise, distance)[..., None]
            stacked = jnp.where(weights > 0, weights * stacked, 0.0)
        for cell, inside in cells.classify(lag, distance, elapsed):
            cell = jnp.where(wanted & inside, first_cell + cell, outside).astype(jnp.int32)
            sums = sums.at[cell].add(stacked, mode="promise_in_bounds", wrap_negative_indices=False)
        return sums

    has_time = cells.lag(sites.axes, sites.axes)[1] is not None
    width = 2 + (noise is not None) + has_time + values.shape[-1]
    return jax.lax.fori_loop(0, length, add, jnp.zeros((outside + 1, width)))[:-1]


def close_pairs(points: Floats, cutoff: float, most: int) -> Iterator[Ints]:
    """The positions of the first and of the second site of each pair within the cutoff."""
    tree = KDTree(points)
    if (count := (int(tree.count_neighbors(tree, cutoff)) - len(points)) // 2) > most:
        raise TooLargeError(
            f"{count:,} pairs lie within the cutoff, past the limit of {most:,} for listing them. "
            "Use a shorter cutoff or a sample of the rows, or the binned variogram."
        )
    pairs = tree.query_pairs(cutoff, output_type="ndarray")
    return iter(pairs[np.lexsort(pairs.T[::-1])].T)
