"""Sums of a map over its cells, from joint draws that are reduced as they are made."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from mbgeo.analysis.mapping import Mapper
from mbgeo.arrays import Floats, Seed
from mbgeo.data import tables
from mbgeo.errors import DataError, ModelError, check_between, warn
from mbgeo.outputs.layout import Layout


class Summation(NamedTuple):
    """A row of weights for each total, with a column for each cell that has a value."""

    weights: sparse.csr_array
    labels: pd.Index

    @classmethod
    def of(cls, new: tables.Table, layout: Layout, area: Any, by: Any) -> "Summation":
        frame, kept = tables.as_frame(new), layout.kept
        sizes = _sizes(frame, layout, area)
        names = list(by) if isinstance(by, list | tuple) else [by] * (by is not None)
        for name in names:
            tables.check_column_name("by", name)
        keys = [tables.column(frame, name).reset_index(drop=True) for name in names]
        groups = pd.Series(kept).groupby(keys or np.full(len(kept), "total"), observed=True)
        level, counts = groups.ngroup().to_numpy(float, na_value=np.nan), groups.sum()
        if not counts.any():
            raise DataError("No cell has all that the model needs, so there is nothing to sum.")
        if (bad := kept & ~np.isnan(level) & ~((sizes >= 0) & (sizes < np.inf))).any():
            raise DataError(
                f"area is missing or negative in {tables.rows_where(frame.index, bad)}."
            )
        # The gaps of a raster are its mask. Those of a table are likelier to be mistakes.
        if (lost := ~kept | np.isnan(level)).any() and not tables.is_grid(new):
            where = tables.rows_where(frame.index, lost)
            warn(f"The totals leave out {where}, for a missing coordinate, covariate or label.")
        level, sizes = level[kept], sizes[kept]
        cells = np.flatnonzero(~np.isnan(level))
        entries = sizes[cells], (level[cells].astype(int), cells)
        weights = sparse.csr_array(entries, (len(counts), len(level)))
        return cls(weights[counts.to_numpy() > 0], counts.index[counts > 0])

    def table(self, batches: Iterable[Floats], level: float) -> pd.DataFrame:
        check_between("level", level, upper=1)
        sums = np.hstack([self.weights @ batch.T for batch in batches])
        lower, median, upper = np.quantile(sums, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=1)
        moments = {"mean": sums.mean(axis=1), "median": median, "std": sums.std(axis=1, ddof=1)}
        return pd.DataFrame(moments | {"lower": lower, "upper": upper}, self.labels)


def _sizes(frame: pd.DataFrame, layout: Layout, area: Any) -> Floats:
    if area is None:
        try:
            area = np.squeeze(layout.cell_areas())
        except (DataError, ModelError):
            raise ModelError(
                "These rows are no regular grid: give area=, as a number or a column."
            ) from None
    elif isinstance(area, str):
        area = tables.as_numbers(tables.column(frame, area))
    elif isinstance(area, pd.Series) and not area.index.equals(frame.index):
        raise ModelError("A Series of areas must have the index of the new data.")
    if np.shape(area) not in ((), (len(frame),)) or np.asarray(area).dtype.kind not in "fiub":
        raise ModelError("area must be a number, a column's name, or a number for each row.")
    return np.broadcast_to(np.asarray(area, dtype=float), len(frame))


def total(
    mapper: Mapper,
    new: tables.Table,
    area: Any,
    by: Hashable | list[Hashable] | None,
    level: float,
    draws: int,
    seed: Seed,
) -> pd.DataFrame:
    targets, layout = mapper.read_for_draws(new)
    summation = Summation.of(new, layout, area, by)
    mapper.warn_if_no_mean(targets)
    mapper = replace(mapper, scale=replace(mapper.scale, are_expected=True))
    return summation.table((batch for _, batch in mapper.batches(targets, draws, seed)), level)
