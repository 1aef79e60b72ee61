"""Ways to hold rows out."""

import numbers
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from mbgeo.arrays import Flags, Floats, Ints, Seed, generator, numbered
from mbgeo.errors import ModelError, check_between, check_count


@dataclass(frozen=True)
class SpatialBlocks:
    """Cross-validation folds made of whole squares, to test prediction far from any data.

    Random folds leave close neighbours of each held-out site in the training data. Here the region
    is cut into squares, which are dealt at random into folds with about equal numbers of rows.

    Args:
        size: The side of a square, in the unit of the model's distances. By default it is a fifth
            of the longest side of the data's bounding box.
        folds: The number of folds, at least 2.

    Example:
        >>> import mbgeo as mg
        >>> fit = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse()).fit()
        >>> validation = fit.cross_validate(mg.SpatialBlocks(size=800, folds=4))
        >>> validation.scheme, validation.to_frame()["fold"].nunique()
        ('spatial blocks', 4)
    """

    size: float | None = None
    folds: int = 5

    def __post_init__(self) -> None:
        check_count("folds", self.folds, 2)
        if self.size is not None:
            check_between("size", self.size)

    def labels(self, points: Floats, rng: np.random.Generator) -> Ints:
        """Return each point's fold, giving each square in turn to the fold with the fewest rows."""
        size = self.size or np.ptp(points, axis=0).max() / 5 * (1 + 1e-9)
        cells = (points - points.min(axis=0)) // size
        _, block, counts = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
        if len(counts) < 2:
            raise ModelError(f"One block of size {size:g} holds every site: use a smaller size.")
        fold, totals = np.empty(len(counts), dtype=np.intp), np.zeros(self.folds)
        for index in rng.permutation(len(counts)):
            fold[index] = totals.argmin()
            totals[fold[index]] += counts[index]
        return fold[block.ravel()]


@dataclass(frozen=True)
class Periods:
    """Cross-validation folds made of whole periods, for a model with ``time=``.

    Args:
        folds: The number of periods to hold out, which have about equal numbers of distinct times.
        forward: Whether each is forecast from the earlier rows alone. The periods then share the
            later half of the times.

    Example:
        >>> import mbgeo as mg
        >>> data = mg.datasets.meuse().assign(day=lambda table: table.index % 6)
        >>> known = {"kernel": mg.Exponential(variance=0.2, range=300, time_range=9), "nugget": 0.1}
        >>> fit = mg.Model("log(zinc) ~ 1", data, time="day", **known).fit()
        >>> fit.cross_validate(mg.Periods(3, forward=True)).scheme
        'forward in time'
    """

    folds: int = 5
    forward: bool = False

    def __post_init__(self) -> None:
        check_count("folds", self.folds, 1 if self.forward else 2)

    def splits(self, times: Floats | None) -> tuple[list[Any], str]:
        if times is None:
            raise ModelError("Folds by period need a model with time=.")
        distinct, rank = np.unique(times, return_inverse=True)
        if len(distinct) < 2:
            raise ModelError("All rows have one time, so there is no other period to predict from.")
        held = np.arange(len(distinct) // 2 * self.forward, len(distinct))
        periods = np.array_split(held, min(self.folds, len(held)))
        tests = [np.flatnonzero((rank >= period[0]) & (rank <= period[-1])) for period in periods]
        if not self.forward:
            return [(None, test) for test in tests], "by period"
        trains = [np.flatnonzero(rank < period[0]) for period in periods]
        return list(zip(trains, tests, strict=True)), "forward in time"


_BY_NAME = {"spatial": SpatialBlocks(), "period": Periods(), "forward": Periods(forward=True)}
_MOST_STATION_FOLDS = 10
# "loo", "station" or one of those names, a number of random folds, SpatialBlocks, Periods, a label
# for each row of the table, or (train, test) positions.
Folds: TypeAlias = str | int | SpatialBlocks | Periods | Iterable[Any]


class Fold(NamedTuple):
    """Boolean masks of the rows to train on and the rows to test on."""

    train: Flags
    test: Flags


def is_leave_one_out(folds: Folds) -> bool:
    return isinstance(folds, str) and folds == "loo"


def split(
    folds: Folds,
    points: Floats,
    index: pd.Index,
    kept: Flags,
    seed: Seed,
    together: Ints | None = None,
    times: Floats | None = None,
) -> tuple[list[Any], str]:
    """Turn a user's ``folds`` into ``(train, test)`` positions, and name the scheme.

    ``index`` is that of the user's table, and ``kept`` marks the rows of it that the model uses.
    Positions count those rows only. ``train`` is ``None`` where it is all rows outside ``test``.
    Leave-one-out and random folds do not separate rows that have the same label in ``together``.
    """
    rng, count = generator(seed), len(points)
    sets = np.arange(count) if together is None else together
    _, first, sets = np.unique(sets, return_index=True, return_inverse=True)
    folds = _BY_NAME.get(folds, folds) if isinstance(folds, str) else folds  # type: ignore[assignment]
    if isinstance(folds, Periods):
        return folds.splits(times)
    if is_leave_one_out(folds):
        labels, name = sets, "leave-one-out"
    elif isinstance(folds, str) and folds == "station":
        station = numbered(points)
        labels = (rng.permutation(station.max() + 1) % _MOST_STATION_FOLDS)[station]
        name = "by station"
    elif isinstance(folds, SpatialBlocks):
        labels, name = folds.labels(points, rng), "spatial blocks"
    elif isinstance(folds, numbers.Integral):
        check_count("folds", folds, 2)
        if int(folds) > len(first):
            raise ModelError(f"{len(first)} rows cannot fill {folds} folds.")
        labels, name = np.empty(len(first), dtype=np.intp), f"{folds}-fold"
        # Dealing in the order of the coordinates makes the folds independent of the rows' order.
        labels[np.lexsort((points if times is None else np.c_[times, points])[first].T)] = (
            rng.permutation(len(first)) % int(folds)
        )
        labels = labels[sets]
    elif isinstance(folds, Iterable) and not isinstance(folds, str):
        given = list(_aligned(folds, index))
        if given and isinstance(given[0], tuple | list):
            return _from_pairs(given, kept), "given folds"
        if len(given) != len(kept) or np.ndim(given[0]):
            raise ModelError(f"folds needs one label for each of the table's {len(kept)} rows.")
        labels, name = pd.factorize(pd.Series(given))[0][kept], "given folds"
    else:
        raise ModelError(
            "folds must be 'loo', 'spatial', 'station', 'period', 'forward', a number, "
            "SpatialBlocks(...), Periods(...), a label for each row "
            f"(such as data['region']), or (train, test) positions, not {folds!r}."
        )
    groups = pd.Series(np.arange(count)).groupby(labels).indices
    tests = [rows for label, rows in groups.items() if label != -1]  # -1 is a missing label
    if not tests or len(tests[0]) == count:
        raise ModelError("The folds must hold out some rows and keep others.")
    return [(None, rows) for rows in tests], name


def _aligned(labels: Any, index: pd.Index) -> Iterable[Any]:
    """Put a Series of labels in the table's order, if its index covers the table's rows."""
    if isinstance(labels, pd.Series) and labels.index.is_unique and index.isin(labels.index).all():
        return labels.reindex(index)
    return labels


def _from_pairs(pairs: list[Any], kept: Flags) -> list[tuple[Ints, Ints]]:
    """Check ``(train, test)`` positions in the table, and renumber them among the kept rows."""
    position, folds = np.where(kept, np.cumsum(kept) - 1, -1), []
    for pair in pairs:
        try:
            train, test = (np.unique(position[np.asarray(rows)]) for rows in pair)
        except (IndexError, ValueError) as error:
            raise ModelError(
                f"Each fold must be (train, test) positions in the table: {error}"
            ) from None
        folds.append((train[train >= 0], test[test >= 0]))
        if len(np.intersect1d(*folds[-1])) or not len(folds[-1][0]):
            raise ModelError("Each fold needs training rows, none of which it also tests.")
    if not (tested := [fold for fold in folds if len(fold[1])]):
        raise ModelError("The folds hold out no row that the model uses.")
    return tested


def as_flags(train: Ints | None, test: Ints, count: int) -> Fold:
    """Turn a fold's positions into masks over ``count`` rows."""
    tested = np.isin(np.arange(count), test)
    return Fold(~tested if train is None else np.isin(np.arange(count), train), tested)


def companions(labels: Ints) -> Ints:
    """List, for each row, its own index and then those of the other rows with its label.

    The lists are the rows of a matrix, padded with -1.
    """
    order = np.argsort(labels, kind="stable")
    _, starts, which, sizes = np.unique(
        labels[order], return_index=True, return_inverse=True, return_counts=True
    )
    start, size, step = starts[which, None], sizes[which, None], np.arange(sizes.max())
    found = order[start + (np.arange(len(order))[:, None] - start + step) % size]
    return np.where(step < size, found, -1)[np.argsort(order)]
