"""The warning for new rows beyond the fitted range of a spline or a polynomial."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import compress
from typing import Any

import numpy as np

from mbgeo.arrays import Flags
from mbgeo.data import rasters, tables
from mbgeo.data.dataset import Dataset
from mbgeo.data.rows import Rows, in_batches, spread_to_nodes, varying
from mbgeo.errors import warn

_findings: ContextVar[list[str] | None] = ContextVar("findings", default=None)


def warn_of_extrapolation(dataset: Dataset, parts: Iterable[Rows]) -> None:
    """Warn once of a table, which may come in parts. Without a curve, they are never read."""
    formula = dataset.formula
    if not formula.curves:
        return
    total, count, passed = 0, 0, np.zeros(len(formula.curves), dtype=bool)
    for rows in parts:
        total += len(rows.kept)
        for beyond in _beyond(dataset, rows):
            count += int(beyond.any(axis=1).sum())
            passed |= beyond.any(axis=0)
    if count:
        ranges = " or ".join(
            f"{formula.unaliased(curve.code)} ({curve.lowest:.6g} to {curve.highest:.6g})"
            for curve in compress(formula.curves, passed)
        )
        _report([f"{count:,} of {total:,} rows lie beyond the fitted range of {ranges}."])


@contextmanager
def one_warning() -> Iterator[None]:
    """Join into one the warnings for the several variables of a call."""
    findings: list[str] = []
    token = _findings.set(findings)
    try:
        yield
    finally:
        _findings.reset(token)
    _report(findings)


def rows_by_tile(dataset: Dataset, lazy: Any) -> Iterator[Rows]:
    """The rows of a grid backed by Dask, with one tile in memory at a time."""
    from dask.array.core import slices_from_chunks

    grid = rasters.as_dataset(lazy).unify_chunks()
    corner = tables.as_frame(grid.isel(dict.fromkeys(grid.sizes, slice(1))))
    used = [*dataset.coordinates.as_given(corner).names, *dataset.columns_read()]
    unused = [name for name, band in grid.data_vars.items() if band.ndim and name not in used]
    reference = rasters.georeference(grid)
    for window in slices_from_chunks(tuple(grid.chunks.values())):
        tile = grid.isel(dict(zip(grid.chunks, window, strict=True)))
        sizes, tile = tile.sizes, tile.drop_vars(unused)
        tile = tile.expand_dims({name: sizes[name] for name in sizes if name not in tile.sizes})
        yield dataset.read_targets(tables.with_georeference(tables.as_frame(tile), reference))


def _beyond(dataset: Dataset, rows: Rows) -> Iterator[Flags]:
    """For batches of rows, the curves whose range each passes. An area does if any node does."""
    formula, axes, support = dataset.formula, dataset.coordinates.names, rows.support
    if not rows.inputs or not rows.kept.any():
        return
    if support is None or not varying(rows, formula, axes):
        yield formula.extrapolates(rows.inputs, rows.index, rows.kept)
        return
    for batch, its_support in in_batches(rows, support):
        nodes = spread_to_nodes(batch, its_support, formula, axes)
        beyond = formula.extrapolates(nodes.inputs, nodes.index, nodes.kept)
        yield beyond.reshape(*its_support.shape[:2], -1).any(axis=1)


def _report(findings: list[str]) -> None:
    if (gathered := _findings.get()) is not None:
        gathered += findings
    elif findings:
        warn(
            " ".join(dict.fromkeys(findings)) + " The data say nothing of a spline or a polynomial "
            "there. Mask those rows, or clip the covariate to that range."
        )
